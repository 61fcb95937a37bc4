import torch

from tasep_torch.mcmc.transport_map import TriangularMap
from tests.support.targets import seeded


def test_the_map_can_be_undone_and_knows_its_jacobian():
    x = seeded().normal(5, 2000)
    x[1] = x[1] * 0.1 + x[0] ** 2
    transport = TriangularMap.fit(x, curved_axes=3)
    there = transport.to_reference(x)
    back = transport.from_reference(there.points)
    torch.testing.assert_close(back.points, x)
    torch.testing.assert_close(back.log_volume, there.log_volume)

    def map_one(point):
        return transport.to_reference(point[:, None]).points[:, 0]

    jacobian = torch.autograd.functional.jacobian(map_one, x[:, 0])
    constant = transport.into_scores.slogdet().logabsdet
    torch.testing.assert_close(jacobian.slogdet().logabsdet, constant - there.log_volume[0])
