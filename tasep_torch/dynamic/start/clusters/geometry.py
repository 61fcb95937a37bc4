"""Memberships that are guessed from where the items lie, whatever their family. EM then makes the best of them."""

import math
from typing import NamedTuple

import torch
from torch.nn.functional import normalize, one_hot

from ....core.random import Random

_LLOYD_ITERATIONS = 6
_POWER_ITERATIONS = 6
_REMOTENESS = 4  # the power of its squared distance by which a remote item is drawn, so that a few outweigh the bulk
_TINY = 1e-12  # keeps a chance or a divisor positive where all items are equal


class Standardised(NamedTuple):
    points: torch.Tensor  # [items, dimensions], each dimension with a mean of zero and an sd of one
    mean: torch.Tensor  # [dimensions]
    sd: torch.Tensor  # [dimensions]


def standardise(rows: torch.Tensor) -> Standardised:
    points = rows.reshape(len(rows), -1).double()
    sd, mean = torch.std_mean(points, 0)
    sd = sd.where(sd > 0, 1)
    return Standardised((points - mean) / sd, mean, sd)


def k_means(points: torch.Tensor, count: int, random: Random) -> torch.Tensor:
    """The membership of so many clusters, [clusters, items]."""
    centres = _spread_out_centres(points, count, random)
    for _ in range(_LLOYD_ITERATIONS):
        nearest = _squared_distances(points, centres).argmin(1)
        # Each old centre counts as one more point of its cluster, so that none is ever empty.
        sizes = nearest.bincount(minlength=count)[:, None] + 1
        centres = centres.index_add(0, nearest, points) / sizes
    return one_hot(nearest, count).T.contiguous().double()


def _spread_out_centres(points: torch.Tensor, count: int, random: Random) -> torch.Tensor:
    """Greedy k-means++: a few points are drawn by their squared distance from the centres, and the best joins them."""
    tries = 2 + int(math.log(count))
    centres = [points[random.choice(torch.ones_like(points[:, 0]), 1)]]
    distance = _squared_distances(centres[0], points)[0]
    while len(centres) < count:
        drawn = points[random.choice(distance + _TINY, tries)]
        distances = _squared_distances(drawn, points).minimum(distance)
        best = distances.sum(1).argmin()
        centres.append(drawn[best][None])
        distance = distances[best]
    return torch.cat(centres)


def _squared_distances(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    squares = first.square().sum(1, keepdim=True) + second.square().sum(1)
    return squares.addmm_(first, second.T, alpha=-2).clamp_(min=0)


def cuts(points: torch.Tensor, times: torch.Tensor, membership: torch.Tensor, random: Random) -> torch.Tensor:
    """Ways to cut each component in two, [ways, components, items], which say whether an item is on the far side.

    They part it across its longest axis, into early and late, into core and rim, and from one of its remote items.
    """
    shares = normalize(membership, p=1, dim=1)
    centres = shares @ points
    distances = _squared_distances(centres, points)
    remote = points[random.choice(shares * (distances**_REMOTENESS + _TINY), 1)[:, 0]] - centres

    def along(axes: torch.Tensor) -> torch.Tensor:
        return torch.addmm(-(axes * centres).sum(1, keepdim=True), axes, points.T)

    longest = remote
    for _ in range(_POWER_ITERATIONS):
        longest = normalize((shares * along(longest)) @ points, dim=1)
    return torch.stack(
        [
            along(longest) > 0,
            times > (shares @ times)[:, None],
            distances > (shares * distances).sum(1, keepdim=True),
            along(remote) > remote.square().sum(1, keepdim=True) / 2,
        ]
    )
