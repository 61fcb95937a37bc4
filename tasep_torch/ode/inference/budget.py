"""The progress of a search, and its share of a fit's time."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...core.progress import tally

# Of the time that is left when each begins. Together they leave the sampler half.
SEARCH_SHARE = 0.35
POLISH_SHARE = 0.2


@contextmanager
def within_budget(what: str, deadline: float, share: float) -> Iterator[Callable[[], bool]]:
    """It gives a function to call at each step, which shows the progress and says whether there is time for more."""
    began = time.monotonic()
    end = began + share * (deadline - began)
    with tally(what, "steps") as bar:

        def goes_on() -> bool:
            bar.update()
            return time.monotonic() < end

        yield goes_on
