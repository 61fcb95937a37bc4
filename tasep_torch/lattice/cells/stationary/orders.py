"""The orders that overtaking can give to the particles of a ring that keeps them.

An order lists their species from a leader backward. `overtake` is one member's table, among any species.
"""

import numpy as np

_FEWEST_WITH_A_CHOICE = 3  # particles


def is_left_to_chance(overtake: np.ndarray, particles: int) -> bool:
    """Whether one order can lead to several, which then cannot reach one another. All the species must be present.

    If a passes b for good, and b passes c for good, then in "a b c" either may happen first. Unless a passes c, that
    is never undone. Species that pass one another for good in a circle freeze into any number of stripes.
    """
    passes = overtake > 0
    for_good = passes & ~passes.T
    has_a_race = ((for_good @ for_good) & ~passes).any()
    return bool(particles >= _FEWEST_WITH_A_CHOICE and (has_a_race or has_a_circle(for_good)))


def has_a_circle(links: np.ndarray) -> bool:
    return bool(np.linalg.matrix_power(links, len(links)).any())


def unlike_orders(species: np.ndarray, overtake: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[lattices, particles], each from a random leader. The even rings are sorted and the odd ones shuffled, as far as
    their own moves could take them."""
    lattices, particles = species.shape
    present = np.unique(species)
    passes = overtake[np.ix_(present, present)] > 0
    orders = species.copy()
    if (passes | passes.T | np.eye(len(present), dtype=bool)).all():
        # Which way round the sorted species are stable is not known, so every way is tried.
        ranks = random.random((lattices // 2, len(overtake)))
        by_rank = np.take_along_axis(ranks, species[0::2], 1).argsort(1)
        orders[0::2] = np.take_along_axis(species[0::2], by_rank, 1)
        orders[1::2] = random.permuted(species[1::2], axis=1)
    elif passes.any():
        _overtake(orders[0::2], overtake > overtake.T, random)
        _overtake(orders[1::2], (overtake > 0) / 2, random)
    from_leader = random.integers(particles, size=(lattices, 1)) + np.arange(particles)
    return np.take_along_axis(orders, from_leader % particles, 1)


def _overtake(orders: np.ndarray, chances: np.ndarray, random: np.random.Generator) -> None:
    """In place, for long enough that a particle with nothing in its way would make a lap."""
    particles = orders.shape[1]
    every_other = 2 * np.arange(particles // 2)
    for turn in range(2 * particles):
        ahead = (every_other + turn) % particles
        behind = (ahead + 1) % particles
        leaders = orders[:, ahead]
        followers = orders[:, behind]
        swaps = random.random(leaders.shape) < chances[followers, leaders]
        orders[:, ahead] = np.where(swaps, followers, leaders)
        orders[:, behind] = np.where(swaps, leaders, followers)
