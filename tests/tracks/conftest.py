"""What the tests of tracks share."""

import pytest

from tests.support.tracks import TRACKS, labels_of


@pytest.fixture(scope="session")
def expected():
    """The labels of the plain table, which any other form of the same traffic should get too."""
    return labels_of(TRACKS)
