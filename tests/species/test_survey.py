"""A short slice of `tests.surveys.species`."""

import pytest

from tests.surveys.species import survey

# Checks that a right answer can fail by chance, with the share of cases that may.
BY_CHANCE = {
    "The same with the species as numbered, and not paired": 0.1,
    "EM reaches the maximum next to the truth": 0.1,
    "EM labels within two points of the rule that knows the truth": 0.1,
    "identify counts species of five or more particles": 0.2,
    # A diagram may not show beyond doubt what it is, and a window of nearly certain hops may look like a whole lane.
    "count_hops on a window, with the options given": 0.2,
    "count_hops on a window with all cells marked": 0.2,
    "count_hops on a lane, by default": 0.2,
    "count_hops on a window, by default": 0.2,
    "count_hops on a ring, by default": 0.2,
}


@pytest.mark.parametrize(("part", "cases"), [("fits", 15), ("misfits", 3), ("diagrams", 10)])
def test_the_survey_passes(part, cases):
    for check, passed in survey(part, cases, most_particles=1500).items():
        failed = [case for case, ok in passed.items() if not ok]
        assert len(failed) <= BY_CHANCE.get(check, 0) * len(passed), (check, failed)
