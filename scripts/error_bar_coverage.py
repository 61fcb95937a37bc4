"""Do `measure`'s error bars cover the exact current, in each phase and in the slow cases?"""

import argparse

import numpy as np

import tasep_torch as tt
from tasep_torch import exact


def lane(alpha, beta, hop=1.0, update="continuous"):
    def case(length, runs):
        model = tt.TASEP(length, np.full(runs, alpha), hop, beta=beta, update=update)
        return model, exact.open_current(length, alpha, beta, hop, update=update)

    return case


def jammed_ring(length, runs):
    return tt.Ring(length, [length // 2] * runs, 0.75), exact.ring_current(tt.Ring(length, length // 2, 0.75))


def rare_slow_species(length, runs):
    """Particles as long as the lane pass one at a time, so their mean times add."""
    model = tt.TASEP(length, [1] * runs, [1, 0.002], [0.999, 0.001], particle_size=length, update="continuous")
    return model, 1 / (1 + length * (0.999 + 0.001 / 0.002))


CASES = {
    "low density": lane(0.2, 0.7),
    "high density": lane(0.7, 0.2),
    "maximal current": lane(1, 1),
    "coexistence": lane(0.2, 0.2),
    "coexistence, parallel": lane(0.2, 0.2, 0.75, "parallel"),
    "jammed ring": jammed_ring,
    "rare slow species": rare_slow_species,
}


def scores(case, length, runs, precision):
    """Errors over their bars. Each member of a batch has random numbers of its own."""
    model, current = CASES[case](length, runs)
    stats = tt.measure(model, precision=precision, seed=0)
    return ((stats.current - current) / stats.current_error).cpu()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=100)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--precision", type=float, default=1e-3)
    options = vars(parser.parse_args())
    print(f"{'':24}{'within ±2':>10}{'mean score':>12}{'rms score':>11}")
    for name in CASES:
        # The rare species would need a hundred times the rows of any other case.
        found = scores(name, **options | ({"precision": 0.01} if "rare" in name else {}))
        inside, rms = (found.abs() < 2).double().mean(), found.square().mean().sqrt()
        print(f"{name:24}{inside:10.1%}{found.mean():12.2f}{rms:11.2f}", flush=True)
