"""What is unclear is refused with an option that settles it, and what is left out is reported."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tasep_torch as tt
from tests.support.paths import SHARED
from tests.support.tracks import TRACKS, labels_of

CASES = SHARED / "cases" / "tracks"
SECONDS = TRACKS.time + 9 * 3600 + 55 * 60
PACKED = SECONDS // 3600 * 10_000 + SECONDS // 60 % 60 * 100 + SECONDS % 60


def following_its_advice(source):
    with pytest.raises(ValueError, match="The columns of") as refusal:
        tt.identify_tracks(source)
    name, value = re.search(r"in Python, (\w+)='(.*?)'", str(refusal.value)).groups()
    return tt.identify_tracks(source, seed=0, **{name: value})


@pytest.mark.parametrize(
    "table",
    [
        TRACKS.assign(time=PACKED),
        TRACKS.assign(time=PACKED * 1000),
        TRACKS.assign(time=TRACKS.time // 3, tick=TRACKS.time),
        TRACKS.assign(id="car", plate=TRACKS.id),
        pd.concat([TRACKS.assign(day="Monday"), TRACKS.assign(day="Friday", x=TRACKS.x + 1)]).sort_values("time"),
        pd.concat([TRACKS, TRACKS.assign(x=TRACKS.x + 1)]),
    ],
    ids=["hhmmss", "hhmmssfff", "a coarse clock", "a class as the id", "two days", "two exports"],
)
def test_the_option_that_an_error_names_settles_it(table):
    found = following_its_advice(table)
    assert len(found.ids) == 60 * len(table) // len(TRACKS)
    assert found.speed.tolist() == pytest.approx([30, 20], rel=0.03)


def test_runs_never_meet(expected):
    found = labels_of(pd.concat([TRACKS.assign(run=1), TRACKS.assign(run=2, time=TRACKS.time + 0.5)]))
    for run in 1, 2:
        assert (found[f"{run}/" + expected.index].to_numpy() == expected).mean() > 0.95


@pytest.mark.parametrize("row", [0, 10, -1, slice(10, 12), slice(10, 13), slice(5, None, 17)])
@pytest.mark.parametrize("code", [-9999, 99999])
def test_a_missing_value_code_is_reported_and_harmless(row, code, expected):
    table = TRACKS.copy()
    table.iloc[row, 2] = code
    assert str(code) in tt.identify_tracks(table).reading
    assert (labels_of(table) == expected).mean() > 0.96


def test_every_row_is_accounted_for():
    table = pd.concat([TRACKS, TRACKS.head(3), TRACKS.head(2).assign(x=np.nan)])
    first, *others = tt.identify_tracks(table).reading.splitlines()
    assert first.startswith(f"Read {len(TRACKS):,} rows of 60 vehicles")
    assert first.endswith("id from 'id', time from 'time', position from 'x'.")
    assert others == ["Left out 2 rows without an id, a time or a position.", "Left out 3 rows that repeat another."]


@pytest.mark.parametrize("column", ["lane", "link"])
def test_a_position_that_starts_again_on_each_edge(column, expected):
    found = labels_of(TRACKS.assign(x=TRACKS.x % 250, **{column: TRACKS.x // 250}))
    assert (found == expected)[(found >= 0) & (expected >= 0)].mean() > 0.97
    assert (found >= 0).mean() > 0.7


def test_positions_that_are_held_between_fixes():
    rows = [
        (car, 60 * car + t / 5, speed * 3 * ((t + car) // 15))
        for car, speed in enumerate([14, 9] * 10)
        for t in range(300)
    ]
    found = tt.identify_tracks(pd.DataFrame(rows, columns=["id", "time", "x"]), seed=0)
    assert found.speed.tolist() == pytest.approx([14, 9], rel=0.01)


# These may be refused by name, or until their columns are given.
REFUSED = "pneuma_one_row_each.csv", "one_object_for_each_vehicle.json", "ngsim_without_header.txt", "real/uo-050"


@pytest.mark.skipif(not CASES.exists(), reason="no shared cases")
def test_the_shared_cases():
    for name, case in json.loads((CASES / "expected.json").read_text())["cases"].items():
        try:
            found = tt.identify_tracks(CASES / name, seed=0)
        except ValueError:
            assert case.get("or_a_message_that") or name.startswith(REFUSED), name
            continue
        assert len(found.ids) == case["ids"], name
        if "species" not in case:
            continue
        is_labelled = found.labels.numpy() >= 0
        assert found.species_count == case["species"], name
        assert is_labelled.mean() >= case["least_labelled"], name
        assert not case["speeds"] or found.speed.tolist() == pytest.approx(case["speeds"], rel=0.12), name
        if case["labels"]:
            truth = np.array([case["labels"][str(each)] for each in found.ids])
            assert (found.labels.numpy() == truth)[is_labelled].mean() >= case["least_right"], name


@settings(max_examples=300)
@given(seed=st.integers(0, 2**32), columns=st.sets(st.sampled_from(["y", "lane", "link", "run"])))
def test_any_small_table_gets_a_result(seed, columns):
    random = np.random.default_rng(seed)
    vehicles, steps = random.integers(1, 12, 2)
    moves = random.choice([[0, 0], [0, 1], [1, 1], [2.5, 3], [-1, 1], [1, 1000]]) * random.choice([1, 0.37])
    x = random.choice(moves, (vehicles, steps)).cumsum(1) + random.integers(3) * np.arange(vehicles)[:, None]
    vehicle, step = np.indices(x.shape).reshape(2, -1)
    table = pd.DataFrame({"id": vehicle, "time": step + random.integers(3) * vehicle, "x": x.ravel()})
    table = table.assign(**{name: random.integers(2, size=len(table)) * random.integers(2) for name in sorted(columns)})
    found = tt.identify_tracks(table.sample(frac=random.uniform(0.7, 1), random_state=0), seed=0, device="cpu")
    assert len(found.labels) == len(found.ids)
    assert torch.equal(found.probability.isnan(), found.labels < 0)
    assert found.speed.isfinite().all()
    assert repr(found).startswith("Read")
