"""The poster's picture: three Gaussians whose weights follow three competing species."""

import numpy as np
import torch
from torch.distributions import LogNormal

import tasep_torch as tt

system = tt.competitive_lotka_volterra(3)
theta = torch.tensor([1, 0.7, 0.5, 3, 4, 5, 0.5, 0.3, 0.6, 0.4, 0.7, 0.5])
starts = torch.tensor([[0.5, 0.3, 0.2], [0.3, 4, 0.5], [1, 0.3, 5]])
series, times, _ = np.indices((3, 21, 100)).reshape(3, -1)

shared = {"components": tt.Gaussians(3), "series": series, "seed": 0}
clusters = {"mean": [-2.5, 0, 3], "sd": [1, 0.8, 1.2]}
sample = tt.draw_ode_mixture(system, times, starts, theta, parameters=clusters, sigma=0.05, **shared)

prior = LogNormal(torch.tensor([0.0] * 3 + [1.0] * 3 + [-0.5] * 6), 1)
fit = tt.fit_ode_mixture(system, times, sample.data, prior=prior, initial_prior=LogNormal(starts.log(), 0.2), **shared)
print(fit)
print(f"Labels right: {(fit.labels == sample.labels).double().mean():.1%}")
fit.plot(until=25).savefig("competing-clusters.png")
