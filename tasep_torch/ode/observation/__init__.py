"""How data arise from an ODE's path: an `Observer` predicts each column, and its `Noise` scatters the data about that.

A `Model` holds both, as `observer` and `observations`. To check a fit, solve the ODE at `observer.times`, which count
from the origin of its dynamics. With that path, [rows, states, series, draws], and θ, [parameters, draws]::

    predicted = observer.predict(path, theta)      # [draws, series, times, columns], with the times in the user's order
    observations.log_likelihood(predicted, sigma)  # sigma is [draws, columns]; each result is shaped like predicted
    observations.draw(predicted, sigma, random)
    observations.standard_residuals(predicted, sigma, random)

`Observations` can be saved in a result, and then knows the built-in kinds of noise by name. An `Observer` holds the
user's function, so a saved result must keep the predictions. `Observer(observe, times, origin)` serves any other times.

`noise` has the base class and the normal kinds, and `counts` the others. `terms` turns a kind of noise into residuals
and an energy, with the help of `peaks`, and `ode.likelihoods` adds them up. `reading` and `sigma` read the user's
arguments, and `probing` tries the observer on made-up paths.
"""

from .noise import Noise
from .observer import Observe, Observer
from .record import Observations

__all__ = ["Noise", "Observations", "Observe", "Observer"]
