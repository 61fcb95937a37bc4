"""The poster's picture: three Gaussian clusters whose weights follow three competing species."""

import numpy as np
import torch
from torch.distributions import LogNormal

import tasep_torch as tt

system = tt.competitive_lotka_volterra(3)
growth_rates = [1, 0.7, 0.5]
capacities = [3, 4, 5]
competition = [0.5, 0.3, 0.6, 0.4, 0.7, 0.5]
theta = torch.tensor(growth_rates + capacities + competition)
starts = torch.tensor([[0.5, 0.3, 0.2], [0.3, 4, 0.5], [1, 0.3, 5]])  # one for each series

# Draw 100 unlabelled items at each of 21 times, in each of 3 series.
series, times, _ = np.indices((3, 21, 100)).reshape(3, -1)
components = tt.Gaussians(3)
clusters = {"mean": [-2.5, 0, 3], "sd": [1, 0.8, 1.2]}
sample = tt.draw_ode_mixture(
    system, times, starts, theta, components=components, parameters=clusters, series=series, sigma=0.05, seed=0
)

# Recover the ODE's parameters and the clusters from the items alone.
fit = tt.fit_ode_mixture(
    system,
    times,
    sample.data,
    components=components,
    series=series,
    prior=LogNormal(torch.tensor([0.0] * 3 + [1.0] * 3 + [-0.5] * 6), 1),
    initial_prior=LogNormal(starts.log(), 0.2),
    seed=0,
)
print(fit)
print(f"Labels right: {(fit.labels == sample.labels).double().mean():.1%}")
fit.plot(until=25).savefig("competing-clusters.png")
