"""The chain's probabilities, against the evidence summed over every labelling."""

import numpy as np
import pytest
import torch
from scipy import special

import tasep_torch as tt
from tests.oracles.partitions import enumerate_posterior
from tests.oracles.species import enumerate_gamma_labels
from tests.support.tolerances import assert_mean


@pytest.mark.parametrize(("eta_mix", "eta_hop"), [(1, 1), (3, 0.1), (0.5, 2)])
@pytest.mark.parametrize(
    ("trials", "hops"), [([20, 21, 23, 31, 36, 44, 70], 20), ([3, 9, 4, 12, 2, 30], [3, 0, 1, 10, 2, 4])]
)
def test_probabilities_match_enumeration(trials, hops, eta_mix, eta_hop):
    evidence = []
    for count in range(1, 5):
        labels, _, sizes, failures = enumerate_posterior(trials, hops, count, eta_mix, eta_hop)
        hopped = np.broadcast_to(hops, len(trials)) @ (labels[..., None] == np.arange(count))
        each = special.gammaln(sizes + eta_mix) - special.gammaln(eta_mix)
        each += special.betaln(hopped + eta_hop, failures + eta_hop) - special.betaln(eta_hop, eta_hop)
        evidence.append(special.logsumexp(each.sum(1)) - np.log(special.poch(count * eta_mix, len(trials))))
    options = {"most_species": 4, "eta_mix": eta_mix, "eta_hop": eta_hop}
    found = torch.stack([tt.identify(trials, hops, **options, seed=seed).count_probabilities for seed in range(12)])
    for count, exact in enumerate(special.softmax(evidence)):
        assert_mean(found[:, count], exact, 1e-4)


@pytest.mark.parametrize(("eta_mix", "eta_hop"), [(1, 1), (3, 0.1)])
def test_probabilities_match_enumeration_in_continuous_time(eta_mix, eta_hop):
    times = [3.0, 4.1, 9.0, 14.0, 50.0, 2.0]
    hops = [5, 5, 4, 5, 5, 0]
    evidence = []
    for count in range(1, 5):
        _, log_density = enumerate_gamma_labels(times, hops, count, eta_mix, eta_hop)
        evidence.append(special.logsumexp(log_density))
    options = {"update": "continuous", "most_species": 4, "eta_mix": eta_mix, "eta_hop": eta_hop, "steps": 100_000}
    found = torch.stack([tt.identify(times, hops, **options, seed=seed).count_probabilities for seed in range(12)])
    for count, exact in enumerate(special.softmax(evidence)):
        assert_mean(found[:, count], exact, 1e-4)
