import torch

from tasep_torch.mcmc.straightening import Straightening
from tasep_torch.mcmc.transport_map import TriangularMap
from tests.support.targets import seeded


def test_the_map_can_be_undone_and_knows_its_jacobian():
    x = seeded().normal(5, 2000)
    x[1] = x[1] * 0.1 + x[0] ** 2
    transport = TriangularMap.fit(x, torch.ones_like(x[0]), Straightening(x[:, 0], 0 * x[:, 0]), curved_axes=3)
    there = transport.to_reference(x)
    back = transport.from_reference(there.points)
    torch.testing.assert_close(back.points, x)
    torch.testing.assert_close(back.log_volume, there.log_volume)

    def map_one(point):
        return transport.to_reference(point[:, None]).points[:, 0]

    jacobian = torch.autograd.functional.jacobian(map_one, x[:, 0])
    torch.testing.assert_close(jacobian.slogdet().logabsdet, -there.log_volume[0])
