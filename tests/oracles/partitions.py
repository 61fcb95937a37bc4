"""The collapsed posterior of a few particles' labels, by enumeration."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special


class Enumeration(NamedTuple):
    """A row for every way to label the particles."""

    labels: np.ndarray  # [labellings, particles]
    probability: np.ndarray  # [labellings]
    sizes: np.ndarray  # [labellings, species]
    failures: np.ndarray  # [labellings, species]


def enumerate_posterior(trials, hops, species, eta_mix, eta_hop):
    """Under a Dirichlet(eta_mix) prior on the shares, and a Beta(eta_hop, eta_hop) prior on each hop probability."""
    labels = np.array(list(itertools.product(range(species), repeat=len(trials))))
    is_member = labels[..., None] == np.arange(species)
    sizes = is_member.sum(1)
    total_hops = np.broadcast_to(hops, len(trials)) @ is_member
    failures = (np.array(trials) - hops) @ is_member
    log_joint = special.gammaln(sizes + eta_mix) + special.betaln(total_hops + eta_hop, failures + eta_hop)
    return Enumeration(labels, special.softmax(log_joint.sum(1)), sizes, failures)
