"""The components are found with no ODE. The yardstick is what the true labels would give."""

import numpy as np
import pytest
import torch
from scipy import special
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tasep_torch.dynamic.groups import Groups
from tasep_torch.dynamic.mixture import Mixture
from tasep_torch.dynamic.start.free_weights import fit_free_weights
from tests.support.mixtures import Poissons

GROUP_COUNT = 48


def draw_labels(generator, component_count, item_count):
    """Each item's group and label. Every third component is present only for a while, and the last is rare."""
    group = generator.integers(GROUP_COUNT, size=item_count)
    lag = np.linspace(0, 1, GROUP_COUNT)[:, None] - generator.random(component_count)
    is_transient = np.arange(component_count) % 3 == 1
    scores = generator.normal(0, 0.5, component_count) + np.where(is_transient, 1 - (5 * lag) ** 2 / 2, lag)
    scores[:, -1] = -1.5
    labels = (scores[group] + generator.gumbel(size=(item_count, component_count))).argmax(1)
    return group, labels


def fit(components, data, group):
    items = components.bind(components.read(data), Groups(GROUP_COUNT, torch.from_numpy(group)))
    return fit_free_weights(Mixture.of(items), tt.Random(0, torch.device("cpu")))


def assert_means_match(found, data, labels):
    """Within six standard errors, since overlap adds to the error that labels would leave."""
    members = [data[labels == label] for label in range(len(found))]
    errors = [(mean - own.mean(0)) / own.std(0) * len(own) ** 0.5 for mean, own in zip(found, members, strict=True)]
    assert np.abs(errors).max() < 6


@pytest.mark.parametrize(("count", "dimensions"), [(2, 1), (12, 1), (32, 1), (12, 3)])
def test_gaussians_of_unequal_sizes_and_widths(count, dimensions):
    generator = np.random.default_rng(count)
    group, labels = draw_labels(generator, count, 200 * count)
    means = generator.uniform(0, 10, (count, dimensions))
    means[:, 0] = generator.uniform(5, 9, count).cumsum()
    shapes = generator.uniform(0.4, 1.3, (count, 1, 1)) * np.tri(dimensions)
    points = means[labels] + np.einsum("nij,nj->ni", shapes[labels], generator.normal(size=(len(labels), dimensions)))
    assert_means_match(fit(tt.Gaussians(count), points, group).parameters["mean"].numpy(), points, labels)


def test_species():
    generator = np.random.default_rng(0)
    group, labels = draw_labels(generator, 8, 3000)
    hops = 200
    trials = hops + generator.negative_binomial(hops, 0.95 * 0.75**labels)
    assert_means_match(hops / fit(tt.Species(8, hops), trials, group).parameters["hop"].numpy(), trials, labels)


def test_a_family_with_no_start():
    generator = np.random.default_rng(0)
    group, labels = draw_labels(generator, 8, 2000)
    counts = generator.poisson((2.5 * (labels + 1)) ** 2)
    assert_means_match(fit(Poissons(8), counts, group).parameters["rate"].numpy(), counts, labels)


class Slopes(tt.Components):
    """Lines through the origin, whose items form no clusters."""

    def priors(self, items):
        return {"slope": Normal(0, 5), "sd": LogNormal(0, 1)}

    def log_density(self, items, parameters):
        line = parameters["slope"][..., None] * items[:, 0]
        return Normal(line, parameters["sd"][..., None], validate_args=False).log_prob(items[:, 1])


def test_a_family_that_k_means_cannot_see():
    generator = np.random.default_rng(0)
    group, labels = draw_labels(generator, 3, 600)
    slopes = np.array([-2, 0.5, 3])
    x = generator.normal(size=len(labels))
    pairs = np.stack([x, slopes[labels] * x + generator.normal(0, 0.3, len(x))], 1)
    standard_errors = 0.3 / np.sqrt(np.bincount(labels, x**2))
    assert (abs(fit(Slopes(3), pairs, group).parameters["slope"].numpy() - slopes) < 6 * standard_errors).all()


class Misled(tt.Gaussians):
    def start(self, items, random):
        """Two components share the first cluster, and one covers the other two. EM alone stays there."""
        return {"mean": items.new_tensor([-0.5, 0.5, 25]), "sd": items.new_tensor([1, 1, 5])}


def test_split_and_merge_leave_a_false_peak():
    generator = np.random.default_rng(0)
    group, labels = draw_labels(generator, 3, 600)
    points = generator.normal(np.array([0, 20, 30])[labels])
    assert_means_match(fit(Misled(3), points, group).parameters["mean"].numpy(), points, labels)


def test_a_component_too_rare_for_the_first_search():
    """Of its 6 items, that search of 20,000 sees two or so."""
    generator = np.random.default_rng(0)
    group, labels = draw_labels(generator, 2, 60_000)
    labels[:6] = 2
    points = generator.normal(np.array([0, 5, 12])[labels])
    assert_means_match(fit(tt.Gaussians(3), points, group).parameters["mean"].numpy(), points, labels)


def test_no_gaussian_collapses_on_a_rounded_value():
    generator = np.random.default_rng(0)
    group, labels = draw_labels(generator, 2, 1000)
    points = generator.normal(8.0 * labels, 1.5).round()
    assert fit(tt.Gaussians(4), points, group).parameters["sd"].min() >= 0.5


def test_the_weights_of_counts_are_their_shares_with_half_an_item_more():
    counts = np.random.default_rng(0).poisson(2, (GROUP_COUNT, 5))
    scores = fit(tt.Counts(), counts, np.arange(GROUP_COUNT)).scores
    np.testing.assert_allclose(scores, special.log_softmax(np.log(counts + 0.5), 1))
