"""An ODE drives the mix of the traffic, and its rate comes back from the unlabelled diagram alone."""

import numpy as np
from torch.distributions import Normal

import tasep_torch as tt

RATE = 4e-4  # at which the log-odds of a slow vehicle grow, in each time step
MIX_STEP = 10  # the time steps for which each row of the mix holds

# Simulate traffic in which slow vehicles take over, and keep only which cells are occupied.
steps = np.arange(0, 15_000, MIX_STEP)
log_odds = tt.solve_ode(tt.constant_growth, steps, initial=[0, -2.5], theta=[RATE])
mix = log_odds.softmax(-1)
model = tt.TASEP(length=20, alpha=0.8, hop=[0.9, 0.6], mix=mix, mix_step=MIX_STEP)
occupied = tt.simulate(model, particles=3000, seed=0).diagram() > 0

# Each vehicle's trials hint at its species. It entered at the step in which the first cell filled.
trials = tt.count_trials(occupied)
first_cell = occupied[:, 0]
fills = first_cell[1:] & ~first_cell[:-1]
entry_times = fills.nonzero()[:, 0] + 1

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
