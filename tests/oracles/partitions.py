"""The collapsed posterior of a few particles' labels, by enumeration."""

import itertools

import numpy as np
from scipy import special


def enumerate_posterior(trials, hops, species, eta_mix, eta_hop):
    """Every labelling, its probability, and its species' sizes and failures."""
    labels = np.array(list(itertools.product(range(species), repeat=len(trials))))
    members = labels[..., None] == np.arange(species)
    sizes, failures = members.sum(1), (np.array(trials) - hops) @ members
    hopped = np.broadcast_to(hops, len(trials)) @ members
    log_joint = special.gammaln(sizes + eta_mix) + special.betaln(hopped + eta_hop, failures + eta_hop)
    return labels, special.softmax(log_joint.sum(1)), sizes, failures
