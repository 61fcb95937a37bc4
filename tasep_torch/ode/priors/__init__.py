"""Priors in standard coordinates: unconstrained, centred on the prior, and scaled to its width.

Searches and samplers work in these coordinates alone, which is why units change nothing. A torch distribution is asked
only for its `support` and `log_prob`. An *energy* is minus a log density, up to a constant.

`reading` turns what the user passed into a `Prior`, which `joint` defines as independent parts side by side. `parts`
holds the two kinds of part, `scales` measures a distribution's centre and width, and `supports` removes its bounds.
"""

from .joint import Prior
from .parts import Known, Unknown, limit_unknowns
from .reading import PriorLike, SinglePrior, noise_prior_of, part_of, prior_of
from .scales import CentreAndWidth

__all__ = [
    "CentreAndWidth",
    "Known",
    "Prior",
    "PriorLike",
    "SinglePrior",
    "Unknown",
    "limit_unknowns",
    "noise_prior_of",
    "part_of",
    "prior_of",
]
