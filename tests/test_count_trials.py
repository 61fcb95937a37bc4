import numpy as np
import pytest
import torch

import tasep_torch as tt


def picture(rows):
    return np.array([[cell == "x" for cell in row] for row in rows.split()])


QUEUE = picture(".... x... .x.. xx.. x.x. x..x .x.. ..x. ...x ....")


@pytest.mark.parametrize(
    "form",
    [np.array, np.ndarray.tolist, torch.tensor, np.asfortranarray, lambda x: x * 2.0, lambda x: x.astype(">u2")],
)
def test_blocked_steps_are_not_trials(form):
    assert tt.count_trials(form(QUEUE)).tolist() == [4, 4]


def test_the_empty_rows_at_each_end_are_optional():
    assert tt.count_trials(QUEUE[1:-1]).tolist() == [4, 4]


def test_an_empty_lane_has_no_particles():
    assert tt.count_trials(np.zeros((5, 4))).tolist() == []


@pytest.mark.parametrize(
    ("diagram", "message"),
    [
        (picture("..... x.... ..x.. ...x. ....x"), "jumps from cell 0 to 2 between rows 1 and 2"),
        (picture("..... x.... .x... xx... .xx.."), "jumps from cell 0 to 2 between rows 3 and 4"),
        (picture("..... x.... .x... ..... ....."), "vanishes from cell 1 between rows 2 and 3"),
        (picture("..... x.... .x... ..x.. .x..."), "moves back from cell 2 to 1"),
        (picture("..... x.... .x... x.... .x..."), "moves back from cell 1 to 0"),
        (picture("..... ..x.. ...x. ....x ....."), "appears in cell 2"),
        (QUEUE[3:], "mid-traffic.*count_hops"),
        (QUEUE[:5], "mid-traffic.*count_hops"),
        (QUEUE.T, "one row for each step"),
        (QUEUE[:, ::-1], "moving to higher columns"),
        (QUEUE[0], "has shape"),
        (QUEUE[:0], "has shape"),
        (np.where(QUEUE, 1, np.nan), "NaN"),
        (QUEUE - 1.0, "negative"),
    ],
)
def test_impossible_diagrams_are_refused(diagram, message):
    with pytest.raises(ValueError, match=f"diagram.*{message}"):
        tt.count_trials(diagram)
