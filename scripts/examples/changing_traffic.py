"""An ODE drives the mix of the traffic, and its rate comes back from the unlabelled diagram, in both kinds of time."""

import numpy as np
from torch.distributions import Normal

import tasep_torch as tt

RATE = 4e-4  # at which the log-odds of a slow vehicle grow, in each unit of time
MIX_STEP = 10  # the time for which each row of the mix holds
MIX_END = 40_000  # after the last entry, since the last row of the mix holds for ever
LENGTH = 20
HOPS = {"parallel": [0.9, 0.6], "continuous": [1.2, 0.5]}  # probabilities, and rates
# The time between the diagram's rows. In continuous time they are snapshots, several to a fast vehicle's mean wait.
INTERVALS = {"parallel": 1, "continuous": 0.2}


def simulate_traffic(update):
    """A lane in which slow vehicles take over."""
    times = np.arange(0, MIX_END, MIX_STEP)
    log_odds = tt.solve_ode(tt.constant_growth, times, initial=[0, -2.5], theta=[RATE])
    model = tt.TASEP(LENGTH, alpha=0.8, hop=HOPS[update], mix=log_odds.softmax(-1), mix_step=MIX_STEP, update=update)
    return tt.simulate(model, particles=3000, seed=0)


def learn_rate(occupied, update):
    """Fit the ODE to a diagram that shows only which cells are occupied."""
    # A vehicle's trials hint at its species, which it drew from the mix of the moment when it entered.
    trials = tt.count_trials(occupied, update=update, interval=INTERVALS[update])
    times = tt.entry_times(occupied, update=update, interval=INTERVALS[update])
    return tt.fit_ode_mixture(
        tt.constant_growth,
        times,
        trials,
        components=tt.Species(2, hops=LENGTH, update=update),
        prior={"rate": Normal(0, 1e-3)},
        initial_prior=[0, Normal(0, 3)],
        seed=0,
    )


if __name__ == "__main__":
    for update, interval in INTERVALS.items():
        occupied = simulate_traffic(update).diagram(interval=interval) > 0
        print(f"In {update} time, where the true rate is {RATE}:")
        print(learn_rate(occupied, update))
