"""A proposal draws from the density that it states, and a pilot finds the far parts of a target."""

import math
from dataclasses import replace

import pytest
import torch
from scipy import stats

from tasep_torch.mcmc.importance_sampling import learn_proposal
from tasep_torch.mcmc.proposal import Proposal
from tasep_torch.mcmc.straightening import Straightening
from tasep_torch.mcmc.student_mixture import StudentMixture
from tasep_torch.mcmc.transport_map import TriangularMap
from tasep_torch.mcmc.watch import Watch
from tests.support.targets import Energy, first_proposal, seeded, student
from tests.support.tolerances import assert_mean


def test_a_mixture_has_the_density_of_its_students():
    random = seeded()
    roots = random.normal(2, 3, 3).tril(-1) + (0.5 + random.uniform(2, 3)).diag_embed()
    mixture = StudentMixture(roots.new_tensor([0.3, 0.7]), random.normal(2, 3), roots, degrees_of_freedom=5)
    points = 3 * random.normal(3, 50)
    expected = sum(
        weight * stats.multivariate_t(mean, root @ root.T, df=5).pdf(points.T.cpu().numpy())
        for weight, mean, root in zip([0.3, 0.7], mixture.means.cpu().numpy(), roots.cpu().numpy(), strict=True)
    )
    assert mixture.log_density(points).exp().cpu().numpy() == pytest.approx(expected)


@pytest.mark.parametrize("scouting", [0.03, 0.9])
def test_a_proposal_draws_from_its_density(scouting):
    """So its importance weights for any other density have a mean of one."""
    random = seeded()
    x = 0.4 * random.normal(3, 2000)
    x[1] += 0.7 * x[0] + 0.5 * x[0] ** 2 + 0.3
    weights = torch.ones_like(x[0])
    straightening = Straightening(0 * x[:, 0], log_scale=x.new_tensor([1, 1, 0])).options(x.std(1))[1]
    proposal = Proposal.of(student(3, random, 0.5), straightening)
    proposal = proposal.with_map(TriangularMap.fit(x, weights, straightening, curved_axes=2))
    proposal = replace(proposal.with_components_at(x[:, :2]).with_mixture_fitted(x, weights), scouting=scouting)

    points = proposal.draw(200_000, random)
    for mean, sd in (0.0, 0.3), (0.5, 0.2), (-0.5, 0.7):
        log_normal = torch.distributions.Normal(mean, sd).log_prob(points).sum(0)
        assert_mean((log_normal - proposal.log_density(points)).exp(), 1)


def test_a_faint_plateau_is_found_among_many_narrow_coordinates():
    """The first coordinate follows its prior with a chance of 1 in 1,000, which gives it 90% of its variance."""

    def energy(x):
        peak = -((x[0] / 0.01) ** 2) / 2 - math.log(0.01)
        plateau = -(x[0] ** 2) / 2 + math.log(1e-3 / (1 - 1e-3))
        return (x[1:] / 0.01).square().sum(0) / 2 - torch.logaddexp(peak, plateau)

    random = seeded()
    pilot = learn_proposal(Energy(energy), first_proposal(8, random, 0.01), 8192, random, Watch(random.normal(8, 1)))
    assert pilot.trusted
    assert pilot.sd.error[0] < 0.05
    assert pilot.sd.value[0].item() == pytest.approx(math.sqrt(1.1e-3), rel=4 * pilot.sd.error[0].item())
