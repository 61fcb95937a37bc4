"""Exact results for TASEP, to plot beside runs. Arguments mean what they do in the models.

Rates and densities broadcast, and a length, a size or a count is one number. `length=None` is the limit of a long
lattice. Results are float64 tensors on the CPU.
"""

import math

import numpy as np
import torch

from .core.checks import Data, as_tensor, number, whole_number
from .lattice.models import TASEP, Ring
from .species.negative_binomial import log_binomial

TRACY_WIDOM_MEAN, TRACY_WIDOM_VARIANCE, TRACY_WIDOM_SKEWNESS = -1.7710868074, 0.8131947928, 0.2240842

_ROUNDING = 1e-6  # of a float32 grid's end


def _open(alpha: Data, beta: Data, hop: Data, update: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    model = TASEP(1, alpha, as_tensor("hop", hop)[..., None], beta=hop if beta is None else beta, update=update)
    return *np.broadcast_arrays(model.alpha, model.beta, model.hop[..., 0]), model.continuous  # type: ignore[arg-type, return-value]


def open_current(
    length: int | None,
    alpha: Data,
    beta: Data = None,
    hop: Data = 1.0,
    *,
    update: str = "parallel",
    particle_size: int = 1,
) -> torch.Tensor:
    """The current of an open lane with one species. Long particles are solved only in the continuous limit.

    Derrida, Evans, Hakim and Pasquier (1993); de Gier and Nienhuis (1999); Shaw, Zia and Lee (2003).
    """
    alpha, beta, p, continuous = _open(alpha, beta, hop, update)
    if (size := whole_number("particle_size", particle_size)) > 1 and not (continuous and length is None):
        raise ValueError("Long particles have an exact current only for update='continuous' and length=None.")
    if length is None and continuous:
        low = np.minimum(np.minimum(alpha, beta) / p, 1 / (1 + math.sqrt(size)))
        return torch.tensor(p * low * (1 - low) / (1 + (size - 1) * low), device="cpu")
    if length is None:
        low = np.minimum(np.minimum(alpha, beta), 1 - np.sqrt(1 - p))
        return torch.tensor(low * (p - low + 1e-300) / (p - low**2 + 2e-300), device="cpu")
    length = whole_number("length", length, high=100_000)
    is_open = (alpha > 0) & (beta > 0)
    entering, leaving = (p / np.where(is_open, rate, 1) - 1 for rate in (alpha, beta))
    growth = _growth_of_walks(length, entering, leaving, np.ones_like(p) if continuous else 1 - p)
    return torch.tensor(np.where(is_open, p / (growth if continuous else growth + p), 0), device="cpu")


def _growth_of_walks(length: int, entering: np.ndarray, leaving: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The last ratio of the weights of walks on a half line. The continuous ones are the limit of a small hop.

    A step down weighs q and a step up 1. Giving √q to each instead keeps walks that will not return from overflowing.
    """
    root = np.sqrt(q)
    walks = np.zeros((length // 2 + 3, *q.shape))
    for _ in range(length):
        growth = entering + leaving + 1 + q + (q - entering * leaving) * walks[1]
        stepped = (1 + q) * walks[1:-1] + root * (walks[:-2] + walks[2:])
        stepped[0] += 1  # from the origin, whose weight is kept at 1
        walks[1:-1] = stepped / growth
    return growth


def bulk_density(alpha: Data, beta: Data = None, hop: Data = 1.0, *, update: str = "parallel") -> torch.Tensor:
    """In the middle of a long open lane. On the line where a shock wanders, its mean, which is 1/2."""
    alpha, beta, p, continuous = _open(alpha, beta, hop, update)
    low = np.minimum(np.minimum(alpha, beta), p / 2 if continuous else 1 - np.sqrt(1 - p))
    sparse = low / p if continuous else low * (1 - low + 1e-300) / (p - low**2 + 2e-300)
    density = np.select([alpha == 0, alpha < beta, alpha > beta], [0, sparse, 1 - sparse], 0.5)
    return torch.tensor(density, device="cpu")


def open_profile(length: int) -> torch.Tensor:
    """Each cell's density in continuous time, with every rate 1."""
    site = torch.arange(1, whole_number("length", length) + 1, dtype=torch.float64, device="cpu")

    def log_central(n: torch.Tensor) -> torch.Tensor:
        return (2 * n + 1).lgamma() - 2 * (n + 1).lgamma()

    weight = (
        log_central(site) + log_central(length - site + 1) + 2 * math.lgamma(length + 1) - math.lgamma(2 * length + 2)
    )
    return 0.5 + (length - 2 * site + 1) / 4 * weight.exp()


def ring_current(ring: Ring) -> torch.Tensor:
    """Of a ring, or a batch, with one species or given ones, and no site rates. Evans (1996, 1997)."""
    if not isinstance(ring, Ring) or ring.site_rates is not None or (ring.species is None and ring.hop.shape[-1] > 1):
        raise ValueError("Pass a Ring with no site_rates, and with one species or with species given.")
    members = np.arange(math.prod(ring.batch))
    lengths, counts, sizes, hops = (
        ring.flat(name, members) for name in ("length", "particles", "particle_size", "hop")
    )
    species = np.zeros((len(members), counts.max()), int) if ring.species is None else ring.flat("species", members)
    speeds = [
        _ring_speed(hop[kinds[:count]], length - count * size, ring.continuous)
        for length, count, size, hop, kinds in zip(lengths, counts, sizes, hops, species, strict=True)
    ]
    return torch.tensor((speeds * counts / lengths).reshape(ring.batch), device="cpu")


def _ring_speed(hop: np.ndarray, holes: int, continuous: bool) -> float:
    """Gaps are independent but for their sum. A particle moves at its own rate whenever its gap is not empty."""
    if not (holes and len(hop)):
        return 0.0
    if not continuous and (hop == 1).all():
        return min(holes / len(hop), 1.0)
    gaps = np.arange(holes + 1)
    log_total = np.where(gaps == 0, 0.0, -np.inf)
    for p in np.sort(hop)[::-1]:
        log_q = 0 if continuous else math.log(max(1 - p, 1e-14))
        step, without = log_q - math.log(p), log_total
        # A gap of n > 0 weighs (q / p)^n / q.
        opened = np.logaddexp.accumulate(log_total - step * gaps)[:-1] + step * gaps[1:] - log_q
        log_total = np.logaddexp(log_total, np.concatenate([[-np.inf], opened]))
    return -p * math.expm1(without[-1] - log_total[-1])


def fundamental_diagram(
    density: Data, hop: Data = 1.0, *, update: str = "parallel", particle_size: int = 1
) -> torch.Tensor:
    """The current of a long ring with one species. Schadschneider and Schreckenberg (1993)."""
    _, _, p, continuous = _open(hop, hop, hop, update)
    rho = as_tensor("density", density).cpu().double().numpy()
    if not ((rho >= 0) & (rho * whole_number("particle_size", particle_size) <= 1 + _ROUNDING)).all():
        raise ValueError("density must be from 0 to 1 / particle_size.")
    rho = np.minimum(rho, 1 / particle_size)
    # A long particle is a short one on a shorter ring.
    shrink = 1 - (particle_size - 1) * rho
    pairs = p * rho / shrink * np.maximum(1 - rho / shrink, 0)
    return torch.tensor(shrink * (pairs if continuous else (1 - np.sqrt(1 - 4 * pairs)) / 2), device="cpu")


def ring_current_variance(length: int, particles: int) -> float:
    """Through one bond, in continuous time with every rate 1. Derrida, Evans and Mukamel (1993)."""
    length, n = whole_number("length", length, 2), whole_number("particles", particles, 0, length)
    return (
        n
        * (length - n)
        * math.comb(2 * length, 2 * n)
        / (length * (length - 1) * (2 * length - 1) * math.comb(length, n) ** 2)
    )


def trials_probability(trials: Data, hops: int, hop: Data) -> torch.Tensor:
    """That a particle needs this many trials for its hops, whatever the traffic around it."""
    failures = as_tensor("trials", trials).cpu().double() - whole_number("hops", hops)
    p = torch.tensor(_open(hop, hop, hop, "parallel")[2], device="cpu")
    log_density = (
        log_binomial(failures.new_tensor(hops), failures.clamp(min=0))
        + hops * p.log()
        + torch.special.xlog1py(failures, -p)
    )
    return torch.where((failures >= 0) & (failures.frac() == 0), log_density.exp(), 0)


def step_scaling(length: int, particles: int, hop: float = 1.0, *, update: str = "parallel") -> tuple[float, float]:
    """The centre and scale at which a `Step`'s last exit time tends to the Tracy-Widom law. Johansson (2000)."""
    p = number("hop", hop, 0, math.inf)
    continuous = _open(p, p, p, update)[3]
    ratio, q = whole_number("length", length) / whole_number("particles", particles), 1 if continuous else 1 - p
    centre = particles * (1 + math.sqrt(q * ratio)) ** 2 / p + (0 if continuous else length - 1)
    width = (q / ratio) ** (1 / 6) * ((math.sqrt(ratio) + math.sqrt(q)) * (1 + math.sqrt(q * ratio))) ** (2 / 3) / p
    return centre, width * particles ** (1 / 3)


def slow_bond_bounds(rate: Data) -> tuple[torch.Tensor, torch.Tensor]:
    """On the largest current through one bond of this rate among bonds of rate 1. Seppäläinen (2001)."""
    r = as_tensor("rate", rate).cpu().double()
    if not ((r >= 0) & (r <= 1)).all():
        raise ValueError("rate must be from 0 to 1, since the other bonds have rate 1.")
    return r / (1 + 3 * r), (2 * r * (1 + r) / (r**2 + 2 * r + 2)).clamp(max=0.25)
