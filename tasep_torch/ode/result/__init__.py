"""What a fit of an ODE returns, or raises.

`fit` has the result itself, on the summaries of `named_draws`. Its `timeline` gives states and observed columns at any
times. It takes them from `paths`, which are solved where f is at hand, and otherwise interpolated from the nodes that
`tabulation` chose when the fit was saved. `inference_data` is the way to ArviZ.
"""

from .band import Band
from .fit import ConvergenceError, ODEFit
from .sampler_report import SamplerReport

__all__ = ["Band", "ConvergenceError", "ODEFit", "SamplerReport"]
