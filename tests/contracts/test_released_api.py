"""A call that the last release accepted is still accepted, with the same meaning for each position."""

import inspect
import json
from operator import attrgetter

import pytest

import tasep_torch as tt
from tests.support.paths import ROOT

RELEASED = json.loads((ROOT / "tests" / "data" / "released-api.json").read_text())


def test_every_released_name_is_still_public():
    assert set(RELEASED["names"].split()) <= set(tt.__all__)


@pytest.mark.parametrize("name", RELEASED["calls"])
def test_a_released_call_takes_its_released_arguments(name):
    signature = inspect.signature(attrgetter(name)(tt))
    released = RELEASED["calls"][name]
    by_position, _, by_name = released.replace("=", "").partition("*")

    # Each argument's value is its released name, so it shows where the argument lands.
    bound = signature.bind(*by_position.split(), **{argument: argument for argument in by_name.split()})
    assert all(parameter == value for parameter, value in bound.arguments.items())

    required = [argument for argument in released.split() if argument != "*" and not argument.endswith("=")]
    signature.bind(**dict.fromkeys(required))
