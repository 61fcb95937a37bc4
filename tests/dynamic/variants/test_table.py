from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasep_torch.dynamic.variants.table import read_table

ROWS = [
    ("2022-03-14", "North", "A", 5),
    ("2022-03-14", "North", "B", 0),
    ("2022-03-21", "North", "B", 2),
    ("2022-03-21", "South", "A", 1),
    ("2022-04-04", "South", "B", 3),
    ("2022-04-04", "South", "A", 4),
]
TABLE = pd.DataFrame(ROWS, columns=["date", "region", "variant", "count"])
LINE_LIST = TABLE.loc[TABLE.index.repeat(TABLE["count"])].drop(columns="count")
DATES = pd.to_datetime(TABLE["date"])


def totals(rows):
    counter = Counter()
    for date, region, variant, count in rows:
        counter[date, region, variant] += count
    return +counter


def totals_read(table, **chosen):
    counts = read_table(table, chosen).counts.stack()
    return totals((f"{date:%Y-%m-%d}", region, variant, count) for (date, region, variant), count in counts.items())


FORMS = {
    "synonyms": TABLE.set_axis(["Collection Date", " COUNTRY", "pango_lineage", "Sequences (n)"], axis=1),
    "index": TABLE.set_index(["date", "region"]),
    "index and column": TABLE.set_index("date", drop=False),
    "unnamed index": TABLE.drop(columns="date").set_axis(DATES.to_numpy()),
    "series": LINE_LIST.groupby(["date", "region", "variant"]).size(),
    "line list": LINE_LIST.assign(sample_id=range(len(LINE_LIST)), lab="x"),
    "nullable": TABLE.convert_dtypes(),
    "arrow": TABLE.assign(date=DATES).convert_dtypes(dtype_backend="pyarrow"),
    "text": TABLE.astype(str),
    "categories": TABLE.astype("category").astype({"variant": pd.CategoricalDtype(["C", "B", "A"])}),
    "blanks": TABLE.assign(variant=["A ", "B", " B", "\N{NO-BREAK SPACE}A", "B", "A"]),
    "digits": TABLE.assign(date=DATES.dt.strftime("%Y%m%d").astype(int)),
    "weeks": TABLE.assign(date=DATES.dt.to_period("W")),
    "ISO weeks": TABLE.assign(date=DATES.dt.strftime("%G-W%V")).rename(columns={"date": "week"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_counts(form):
    assert totals_read(FORMS[form]) == totals(ROWS)
    assert read_table(FORMS[form], {}).omissions == []


@settings(max_examples=20)
@given(st.lists(st.sampled_from(ROWS)).flatmap(lambda repeats: st.permutations(ROWS + repeats)))
def test_rows_add_up_in_any_order(rows):
    table = pd.DataFrame(rows, columns=TABLE.columns)
    assert totals_read(table) == totals(rows)
    counts = read_table(table, {}).counts
    assert counts.index.equals(read_table(TABLE, {}).counts.index)
    assert list(counts) == ["A", "B"]


def test_named_columns_settle_a_doubt():
    table = TABLE.rename(columns={"count": "Tally"}).assign(clade="x", n=1)
    assert totals_read(table, variant="variant", count="tally") == totals(ROWS)


def test_categories_give_the_order_and_numbers_stay_whole():
    assert list(read_table(FORMS["categories"], {}).counts) == ["B", "A"]
    assert list(read_table(TABLE.assign(variant=[1, 2, 2, 1, np.nan, 1]), {}).counts) == ["1", "2"]


@pytest.mark.parametrize("days", [[0, 0, 7, 7, 21, 21], ["0", "0", "7", "7", "21", "21"], DATES - DATES[0]])
def test_numbers_and_durations_are_days(days):
    assert list(read_table(TABLE.assign(date=days), {}).times) == [0, 7, 7, 21]


def test_all_that_is_left_out_is_reported():
    others = [
        (None, "North", "A", 9),
        ("2022-03-14", " ", "A", 9),
        ("Total", "North", np.nan, 9),
        ("2022-03-14", "North", "A", np.nan),
        ("2022-03-14", "West", "A", 0),
        ("2022-03-14", "North", "C", 0),
    ]
    table = pd.DataFrame(ROWS + others, columns=TABLE.columns)
    assert totals_read(table) == totals(ROWS)
    read = read_table(table, {})
    assert list(read.counts) == ["A", "B"]
    assert set(read.regions) == {"North", "South"}
    expected = ["position 6", "position 7", "position 8", "count as zeros: 1 of 12", ": West.", ": C."]
    assert all(part in sentence for part, sentence in zip(expected, read.omissions, strict=True))


@pytest.mark.parametrize(
    ("table", "chosen", "message"),
    [
        ("counts.csv", {}, "pass a pandas DataFrame"),
        (TABLE[:0], {}, "no rows"),
        (TABLE.assign(country="x"), {}, r"\['region', 'country'\] could each hold the region"),
        (TABLE.pivot_table("count", "date", "variant"), {}, r"No column holds the variant, among \['date', 'A', 'B'\]"),
        (TABLE, {"date": "when"}, "'when', which names 0 columns"),
        (TABLE, {"region": "variant", "variant": "variant"}, "two roles"),
        (TABLE.rename(columns={"count": "tally"}), {}, r"\['tally'\] could hold it"),
        (LINE_LIST.assign(share="12%"), {}, r"\['share'\] could hold it"),
        (TABLE.drop(columns="count"), {}, "no variant has two rows on one date"),
        (TABLE.assign(count=0.5), {}, "holds 0.5; pass numbers of sequences"),
        (TABLE.assign(count=-1), {}, "holds -1"),
        (TABLE.assign(count=np.inf), {}, "holds inf"),
        (TABLE.assign(count="<5"), {}, "holds '<5'"),
        (TABLE.assign(count=0), {}, "at least two"),
        (TABLE.assign(region=None), {}, "No whole row has a region"),
        (TABLE.replace("B", "Total"), {}, "count the others' sequences again"),
        (TABLE.replace("South", "north"), {}, "differ only in letter case"),
        (TABLE.assign(date=[202151, 202152, 202201] * 2), {}, "a year and a week"),
        (TABLE.assign(week=["2022-01", "2022-02"] * 3), {"date": "week"}, "a year and a week"),
        (TABLE.assign(date=[51, 52, 1] * 2, year=[2021, 2021, 2022] * 2), {}, "spread over the columns"),
        (pd.DataFrame({"date": 0, "variant": range(33), "count": 1}), {}, "33 variants.*lump the rare"),
    ],
)
def test_a_doubtful_table_is_refused(table, chosen, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_table(table, chosen)
