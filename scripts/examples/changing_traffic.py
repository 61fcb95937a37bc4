"""An ODE drives the mix of the traffic, and its rate comes back from the unlabelled diagram alone."""

import numpy as np
from torch.distributions import Normal

import tasep_torch as tt

RATE, MIX_STEP = 4e-4, 10

# Slow vehicles take over: their log-odds grow at a constant rate.
steps = np.arange(0, 15_000, MIX_STEP)
mix = tt.solve_ode(tt.constant_growth, steps, [0, -2.5], [RATE]).softmax(-1)
model = tt.TASEP(length=20, alpha=0.8, hop=[0.9, 0.6], mix=mix, mix_step=MIX_STEP)
occupied = tt.simulate(model, particles=3000, seed=0).diagram() > 0

trials = tt.count_trials(occupied)
entry_times = (occupied[1:, 0] & ~occupied[:-1, 0]).nonzero()[:, 0] + 1
fit = tt.fit_ode_mixture(
    tt.constant_growth,
    entry_times,
    trials,
    components=tt.Species(2, hops=20),
    prior={"rate": Normal(0, 1e-3)},
    initial_prior=[0, Normal(0, 3)],
    seed=0,
)
print(fit)
print(f"The true rate is {RATE}")
