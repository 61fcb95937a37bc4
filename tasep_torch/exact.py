"""Exact results for the totally asymmetric simple exclusion process (TASEP), to plot beside simulations.

Arguments mean what they do in the models. Rates and densities broadcast against each other, while a length, a size or
a count is one number. Results are float64 tensors on the CPU, except where a function says that it returns floats.
The tensors pass gradients to rates and densities. On a phase boundary, where a formula has a kink or a jump, a
gradient means nothing.

In the formulas, α is the entry rate, β the exit rate, p the hop rate, q = 1 − p, L the length, N the number of
particles, ℓ their size, ρ their density, and J the current. Under the parallel update each rate is a probability.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from .core.checks import Data, Update, as_tensor, number, whole_number
from .core.devices import in_parts
from .core.gradients import tracked, without_gradient
from .lattice.models import TASEP, Ring
from .species.negative_binomial import log_binomial

TRACY_WIDOM_MEAN = -1.7710868074
"""The mean of the GUE Tracy-Widom law, which `step_scaling` leads to."""
TRACY_WIDOM_VARIANCE = 0.8131947928
"""The variance of the GUE Tracy-Widom law."""
TRACY_WIDOM_SKEWNESS = 0.2240842
"""The skewness of the GUE Tracy-Widom law."""

_LONGEST_OPEN_LATTICE = 100_000  # the cost of its current grows as the square of the length
_FLOAT32_ROUNDING = 1e-6  # by which the end of a float32 grid of densities may pass a full ring
_LEAST_FAILURE_PROBABILITY = 1e-14  # stands in for q = 0, whose logarithm is not finite
# With every probability 1, two formulas are 0 / 0. This, over twice this, gives their limit of 1/2.
_TINY = 1e-300
_LOG_OF_NO_WEIGHT = -1e300  # with −∞, gradients would be NaN


class _Rates(NamedTuple):
    """Of one species on an open lattice, broadcast to one shape."""

    alpha: torch.Tensor
    beta: torch.Tensor
    hop: torch.Tensor
    continuous: bool


class _StepWeights(NamedTuple):
    """Of a walk on a half line, as tensors or as arrays."""

    up: Any
    down: Any
    level: Any
    stays_at_origin: Any
    returns: Any


def _values(name: str, data: Data) -> torch.Tensor:
    """In float64 on the CPU, with any gradient that the data require."""
    plain = as_tensor(name, data).cpu().double()
    with_gradient = tracked(name, data)
    return plain if with_gradient is None else with_gradient


def _checked_rates(alpha: Data, beta: Data | None, hop: Data, update: Update) -> _Rates:
    """A model checks them, so that the same values are refused in the same words."""
    one_species = _values("hop", hop)[..., None]
    model = TASEP(1, alpha, one_species, beta=hop if beta is None else beta, update=update)
    alpha, beta, hop = (model.flat_tensor(name).reshape(model.batch) for name in ("alpha", "beta", "hop"))
    return _Rates(alpha, beta, hop, model.continuous)


def _checked_hop(hop: Data, update: Update) -> torch.Tensor:
    return _checked_rates(alpha=hop, beta=None, hop=hop, update=update).hop


def _checked_back(back: Data, update: Update) -> torch.Tensor:
    model = TASEP(1, 1, back=_values("back", back)[..., None], update=update)
    return model.flat_tensor("back").reshape(model.batch)


def open_current(
    length: int | None,
    alpha: Data,
    beta: Data | None = None,
    hop: Data = 1.0,
    *,
    update: Update = "parallel",
    particle_size: int = 1,
) -> torch.Tensor:
    """The stationary current of an open lattice with one species.

    A finite lattice has the matrix-product solution of Derrida, Evans, Hakim and Pasquier (1993) in continuous time,
    and of de Gier and Nienhuis (1999) under the parallel update. Long particles are solved only for an infinite
    lattice in continuous time, by Shaw, Zia and Lee (2003). On an infinite lattice::

        parallel:    J = m (p − m) / (p − m²),           m = min(α, β, 1 − √q)
        continuous:  J = p m (1 − m) / (1 + (ℓ − 1) m),  m = min(α / p, β / p, 1 / (1 + √ℓ))

    Args:
        length: The number of sites, at most 100,000, or None for the limit of a long lattice.
        alpha: [...], the entry probability or rate.
        beta: [...], the exit probability or rate. The same as `hop` if left out.
        hop: [...], the probability or rate of a hop.
        update: "parallel" steps, or "continuous" time.
        particle_size: The sites that a particle covers.

    Returns:
        [...], the particles that cross one bond in a unit of time.

    Raises:
        ValueError: If particles are long, unless time is continuous and `length` is None.

    Example:
        >>> tt.exact.open_current(None, alpha=[0.2, 0.8], update="continuous")
        tensor([0.1600, 0.2500], dtype=torch.float64)
    """
    rates = _checked_rates(alpha, beta, hop, update)
    size = whole_number("particle_size", particle_size)
    if size > 1 and not (rates.continuous and length is None):
        raise ValueError("Long particles have an exact current only for update='continuous' and length=None.")
    if length is None:
        return _infinite_open_current(rates, size)
    return _finite_open_current(rates, whole_number("length", length, high=_LONGEST_OPEN_LATTICE))


def _infinite_open_current(rates: _Rates, size: int) -> torch.Tensor:
    """The slower end sets the current, until that reaches the most that the bulk can carry."""
    p = rates.hop
    slower_end = torch.minimum(rates.alpha, rates.beta)
    if rates.continuous:
        m = (slower_end / p).clamp(max=1 / (1 + math.sqrt(size)))
        return p * m * (1 - m) / (1 + (size - 1) * m)
    m = _below_critical_rate(slower_end, p)
    return m * (p - m + _TINY) / (p - m**2 + 2 * _TINY)


def _below_critical_rate(rate: torch.Tensor, p: torch.Tensor) -> torch.Tensor:
    """min(rate, 1 − √q). Where the root is not used, its infinite slope at p = 1 stays out of the gradient."""
    is_below = rate <= 1 - (1 - p).sqrt()
    return torch.where(is_below, rate, 1 - torch.where(is_below, 1, 1 - p).sqrt())


def _finite_open_current(rates: _Rates, length: int) -> torch.Tensor:
    p = rates.hop
    flows = (rates.alpha > 0) & (rates.beta > 0)
    # A shut end gets any rate but 0, since its current is replaced below.
    entering = p / torch.where(flows, rates.alpha, 1) - 1
    leaving = p / torch.where(flows, rates.beta, 1) - 1
    if rates.continuous:  # the limit of a small hop probability, in which q is 1
        current = p / _partition_ratio(length, entering, leaving, q=torch.ones_like(p))
    else:
        current = p / (_partition_ratio(length, entering, leaving, q=1 - p) + p)
    # The slower end's rate is 0 on a shut lane, and is the current of one that is nearly shut.
    return torch.where(flows, current, torch.minimum(rates.alpha, rates.beta))


def _partition_ratio(length: int, entering: torch.Tensor, leaving: torch.Tensor, q: torch.Tensor) -> torch.Tensor:
    """Z(L) / Z(L − 1), for the normalisation Z of the matrix product.

    Z(L) is the total weight of the walks of L steps on a half line that end at the origin, where they began. A step
    down weighs q and a step up 1. Giving about √q to each instead keeps walks that will not return from overflowing.
    """
    up = q.detach().clamp(min=_LEAST_FAILURE_PROBABILITY).sqrt()  # only the product counts, so this needs no gradient
    weights = _StepWeights(
        up=up, down=q / up, level=1 + q, stays_at_origin=entering + leaving + 1 + q, returns=q - entering * leaving
    )
    # The weight of the walks at each height, over that of those at the origin, for which the first row stands.
    walks = torch.cat([(1 / up)[None], q.new_zeros(length // 2 + 2, *q.shape)])
    if weights.returns.requires_grad:  # to keep every step would take memory as the square of the length
        for stretch in in_parts(np.arange(length - 1), math.isqrt(length)):
            walks = checkpoint(_advance, walks, weights, len(stretch), torch.cat, use_reentrant=False)
    else:  # NumPy's small steps take a third of the time
        in_numpy = _StepWeights._make(weight.numpy() for weight in weights)
        walks = torch.from_numpy(_advance(walks.numpy(), in_numpy, length - 1, np.concatenate))
    return weights.stays_at_origin + weights.returns * walks[1]


def _advance(walks: Any, weights: _StepWeights, steps: int, join: Callable[[list[Any]], Any]) -> Any:
    """In torch or in NumPy."""
    up, down, level, stays_at_origin, returns = weights
    origin = walks[:1]
    too_high = walks[-1:]
    for _ in range(steps):
        stepped = level * walks[1:-1] + up * walks[:-2] + down * walks[2:]
        walks = join([origin, stepped / (stays_at_origin + returns * walks[1]), too_high])
    return walks


def bulk_density(
    alpha: Data, beta: Data | None = None, hop: Data = 1.0, *, update: Update = "parallel"
) -> torch.Tensor:
    """The stationary density in the middle of a long open lattice with one species.

    It follows from the same solutions as `open_current`. The low-density phase, where α < β, has::

        parallel:    ρ = m (1 − m) / (p − m²),  m = min(α, β, 1 − √q)
        continuous:  ρ = m / p,                 m = min(α, β, p / 2)

    The high-density phase, where α > β, has 1 − ρ. Both are 1/2 in the maximal-current phase. On the coexistence line
    α = β a shock wanders along the lattice, and the result is the mean over its places, which is 1/2.

    Args:
        alpha: [...], the entry probability or rate.
        beta: [...], the exit probability or rate. The same as `hop` if left out.
        hop: [...], the probability or rate of a hop.
        update: "parallel" steps, or "continuous" time.

    Returns:
        [...], the share of sites that hold a particle.

    Example:
        >>> tt.exact.bulk_density([0.2, 0.9], [0.9, 0.2], update="continuous")
        tensor([0.2000, 0.8000], dtype=torch.float64)
    """
    rates = _checked_rates(alpha, beta, hop, update)
    p = rates.hop
    slower_end = torch.minimum(rates.alpha, rates.beta)
    if rates.continuous:
        low_density = (slower_end / p).clamp(max=0.5)
    else:
        m = _below_critical_rate(slower_end, p)
        low_density = m * (1 - m + _TINY) / (p - m**2 + 2 * _TINY)
    is_low = (rates.alpha == 0) | (rates.alpha < rates.beta)
    return torch.where(is_low, low_density, torch.where(rates.alpha > rates.beta, 1 - low_density, 0.5))


def open_profile(length: int) -> torch.Tensor:
    """The stationary density at each site of an open lattice, in continuous time with α = β = p = 1.

    From Derrida, Domany and Mukamel (1992). At site i, counted from 1, and with j = L − i + 1::

        ρ = 1/2 + (L − 2i + 1) / 4 · C(2i, i) C(2j, j) (L!)² / (2L + 1)!

    Args:
        length: The number of sites.

    Returns:
        [length], the share of time that each site holds a particle.

    Example:
        >>> tt.exact.open_profile(2)
        tensor([0.6000, 0.4000], dtype=torch.float64)
    """
    length = whole_number("length", length)
    site = torch.arange(1, length + 1, dtype=torch.float64, device="cpu")
    log_binomials = _log_central_binomial(site) + _log_central_binomial(length - site + 1)
    log_weight = log_binomials + 2 * math.lgamma(length + 1) - math.lgamma(2 * length + 2)
    return 0.5 + (length - 2 * site + 1) / 4 * log_weight.exp()


def _log_central_binomial(n: torch.Tensor) -> torch.Tensor:
    """ln C(2n, n)."""
    return (2 * n + 1).lgamma() - 2 * (n + 1).lgamma()


def ring_current(ring: Ring) -> torch.Tensor:
    """The stationary current of a finite ring on which each particle has its own hop rate.

    From the product form of Evans (1996, 1997): the gaps between particles are independent, but for their fixed sum.
    A gap of n > 0 empty sites ahead of a particle has the weight (q / p)ⁿ / q, with q = 1 in continuous time, and a gap
    of 0 has the weight 1. All particles share one mean speed v, and J = v N / L.

    With one species that also hops back, at the rate b, this is the ASEP. All arrangements stay equally likely, so the
    current is the same with p − b in place of p.

    Args:
        ring: A `Ring`, or a batch of them, with one species or with `species` given, and with no site rates. One
            species may have `back`.

    Returns:
        [...], in the ring's batch shape, the particles that cross one bond in a unit of time.

    Raises:
        ValueError: If the ring has site rates or another move, or draws its species from `mix`.

    Example:
        >>> tt.exact.ring_current(tt.Ring(10, 4, hop=[0.9, 0.6], species=[0, 1, 0, 1]))
        tensor(0.2172, dtype=torch.float64)
    """
    _check_product_form(ring)
    members = np.arange(math.prod(ring.batch))
    length = ring.flat("length", members)
    particles = ring.flat("particles", members)
    hop = ring.flat_tensor("hop")
    empty_sites = length - particles * ring.flat("particle_size", members)
    species = np.zeros((len(members), particles.max()), int) if ring.species is None else ring.flat("species", members)

    speeds = [
        _ring_speed(hop[member, species[member, : particles[member]]], empty_sites[member], ring.continuous)
        for member in members
    ]
    net_share = 1 if ring.back is None else 1 - ring.flat_tensor("back")[:, 0] / hop[:, 0]
    current = torch.stack(speeds) * net_share * torch.from_numpy(particles / length)
    others = {name: source for name, source in ring.sources.items() if name not in ("hop", "back")}
    if "back" in ring.sources and ring.species_count > 1:
        others["back"] = ring.sources["back"]
    why = f"ring_current has no formula in {' or '.join(others)}, and so no gradient; detach that tensor."
    return without_gradient(current.reshape(ring.batch), others.values(), why)


def _check_product_form(ring: object) -> None:
    if not isinstance(ring, Ring) or ring.has_site_rates or (ring.species is None and ring.species_count > 1):
        raise ValueError(
            "Pass a Ring with no site_rates or species_site_rates, and with one species or with species given."
        )
    members = np.arange(ring.member_count)
    is_asep = ring.move_rates(members).keeps_particles & (ring.species_count == 1)
    if not (is_asep | ring.only_hops_forward(members)).all():
        raise ValueError(
            "ring_current has no formula for overtake, attach or detach, nor for back with several species; "
            "call measure."
        )


def _ring_speed(hop: torch.Tensor, empty_sites: int, continuous: bool) -> torch.Tensor:
    """The speed that all share. It is the slowest particle's rate, times the chance that its gap is not empty."""
    if empty_sites == 0 or len(hop) == 0:
        return 0 * hop.sum()
    why = "ring_current has no gradient where a hop is certain; keep hop below 1."
    is_certain = (hop == 1) & (not continuous)
    if is_certain.all():  # nothing is left to chance
        speed = hop.new_tensor(min(empty_sites / len(hop), 1.0))
    else:
        *others, slowest = hop.sort(descending=True).values
        # Entry n is the logarithm of the weight of all the ways to share n empty sites among the particles so far.
        log_without = hop.new_full([empty_sites + 1], _LOG_OF_NO_WEIGHT)
        log_without[0] = 0
        for p in others:
            log_without = _add_particle(log_without, p, continuous)
        log_with = _add_particle(log_without, slowest, continuous)
        speed = -slowest * (log_without[-1] - log_with[-1]).expm1()
    return without_gradient(speed, [hop] if is_certain.any() else [], why)


def _add_particle(log_weights: torch.Tensor, p: torch.Tensor, continuous: bool) -> torch.Tensor:
    """Convolve the weights with those of one more gap. Those are geometric, so a running sum does it."""
    gaps = torch.arange(len(log_weights), device="cpu")
    log_q = 0 if continuous else (1 - p).clamp(min=_LEAST_FAILURE_PROBABILITY).log()
    log_ratio = log_q - p.log()
    running_sum = (log_weights - log_ratio * gaps).logcumsumexp(0)
    with_open_gap = running_sum[:-1] + log_ratio * gaps[1:] - log_q
    return torch.cat([log_weights[:1], torch.logaddexp(log_weights[1:], with_open_gap)])


def fundamental_diagram(
    density: Data, hop: Data = 1.0, *, back: Data | None = None, update: Update = "parallel", particle_size: int = 1
) -> torch.Tensor:
    """The stationary current of a long ring with one species, as a function of its density.

    The parallel update was solved by Schadschneider and Schreckenberg (1993)::

        parallel:    J = (1 − √(1 − 4 p ρ (1 − ρ))) / 2
        continuous:  J = (p − b) ρ (1 − ρ), with b the rate of a hop back

    Long particles move as short ones do on a ring that is shorter by the factor s = 1 − (ℓ − 1) ρ. Their current is s
    times J at the density ρ / s.

    Args:
        density: [...], particles for each site, from 0 to 1 / `particle_size`.
        hop: [...], the probability or rate of a hop.
        back: [...], the rate of a hop to an empty site behind, in continuous time.
        update: "parallel" steps, or "continuous" time.
        particle_size: The sites that a particle covers.

    Returns:
        [...], the particles that cross one bond in a unit of time, less those that cross it backward.

    Example:
        >>> tt.exact.fundamental_diagram([0.1, 0.5], hop=0.75)
        tensor([0.0728, 0.2500], dtype=torch.float64)
    """
    p = _checked_hop(hop, update)
    if back is not None:
        p = p - _checked_back(back, update)
    rho = _values("density", density)
    size = whole_number("particle_size", particle_size)
    if not ((rho >= 0) & (rho * size <= 1 + _FLOAT32_ROUNDING)).all():
        raise ValueError("density must be from 0 to 1 / particle_size.")
    rho = rho.clamp(max=1 / size)
    shrink = 1 - (size - 1) * rho
    mean_field = p * rho * (1 - size * rho).clamp(min=0) / shrink**2
    on_shorter_ring = mean_field if update == "continuous" else (1 - (1 - 4 * mean_field).sqrt()) / 2
    return shrink * on_shorter_ring


def ring_current_variance(length: int, particles: int) -> float:
    """The variance of the current through one bond of a ring, in continuous time with every rate 1.

    This is the diffusion constant of Derrida, Evans and Mukamel (1993)::

        N (L − N) C(2L, 2N) / (L (L − 1) (2L − 1) C(L, N)²)

    Args:
        length: The number of sites, at least 2.
        particles: How many there are, from 0 to `length`.

    Returns:
        The variance of the particles that cross one bond in a long time, over that time, as a float.

    Example:
        >>> round(tt.exact.ring_current_variance(10, 5), 4)
        0.0425
    """
    length = whole_number("length", length, low=2)
    particles = whole_number("particles", particles, low=0, high=length)
    numerator = particles * (length - particles) * math.comb(2 * length, 2 * particles)
    denominator = length * (length - 1) * (2 * length - 1) * math.comb(length, particles) ** 2
    return numerator / denominator


def trials_probability(trials: Data, hops: int, hop: Data) -> torch.Tensor:
    """The probability that a particle needs this many trials for its hops, whatever the traffic around it.

    A trial is a parallel step in which the site ahead is empty. The number x of trials that h hops take has the
    negative binomial law, on which `fit_em`, `fit_gibbs` and `identify` rest::

        P(x) = C(x − 1, h − 1) pʰ qˣ⁻ʰ

    Args:
        trials: [...], numbers of trials. One that is below `hops`, or is not whole, has the probability 0.
        hops: How many hops the particle makes.
        hop: [...], the probability that a trial succeeds.

    Returns:
        [...], the probabilities.

    Example:
        >>> tt.exact.trials_probability([1, 2, 3], hops=2, hop=0.5)
        tensor([0.0000, 0.2500, 0.2500], dtype=torch.float64)
    """
    trials = as_tensor("trials", trials).cpu().double()
    hops = whole_number("hops", hops)
    p = _checked_hop(hop, "parallel")
    failures = trials - hops
    possible = (failures >= 0) & (failures.frac() == 0)
    failures = failures.clamp(min=0)
    log_orders = log_binomial(failures.new_tensor(hops), failures)
    # At p = 1, ln q is not finite. Only no failure has a probability there, and only one more has a slope.
    is_certain = p == 1
    if_certain = p**hops * ((failures == 0) + (failures == 1) * hops * (1 - p))
    p = torch.where(is_certain, 0.5, p)
    log_probability = log_orders + hops * p.log() + failures * (-p).log1p()
    return torch.where(possible, torch.where(is_certain, if_certain, log_probability.exp()), 0)


def step_scaling(length: int, particles: int, hop: float = 1.0, *, update: Update = "parallel") -> tuple[float, float]:
    """The centre and scale of the time T at which the last particle of a `Step` makes its last hop.

    T is a last-passage time. Johansson (2000) showed that (T − centre) / scale tends to the GUE Tracy-Widom law as N
    grows with γ = L / N fixed::

        centre = N (1 + √(qγ))² / p + L − 1
        scale  = N^(1/3) (q / γ)^(1/6) ((√γ + √q) (1 + √(qγ)))^(2/3) / p

    In continuous time q is 1, and the centre lacks the term L − 1.

    Args:
        length: The hops that each particle makes.
        particles: How many particles leave the jam.
        hop: The probability or rate of a hop.
        update: "parallel" steps, or "continuous" time.

    Returns:
        The centre and the scale, as floats.

    Example:
        >>> centre, scale = tt.exact.step_scaling(200, 200, update="continuous")
        >>> round(centre + scale * tt.exact.TRACY_WIDOM_MEAN)  # about the mean of T
        774
    """
    p = float(_checked_hop(number("hop", hop, 0, math.inf), update))
    length = whole_number("length", length)
    particles = whole_number("particles", particles)
    gamma = length / particles
    q = 1 if update == "continuous" else 1 - p

    centre = particles * (1 + math.sqrt(q * gamma)) ** 2 / p
    if update == "parallel":
        centre += length - 1
    product = (math.sqrt(gamma) + math.sqrt(q)) * (1 + math.sqrt(q * gamma))
    width = (q / gamma) ** (1 / 6) * product ** (2 / 3) / p
    return centre, width * particles ** (1 / 3)


def slow_bond_bounds(rate: Data) -> tuple[torch.Tensor, torch.Tensor]:
    """Bounds on the largest current through one slow bond, on an infinite line whose other bonds have rate 1.

    Time is continuous. From Seppäläinen (2001), for a bond of rate r::

        r / (1 + 3r) ≤ J ≤ min(1/4, 2r (1 + r) / (r² + 2r + 2))

    Args:
        rate: [...], the slow bond's rate, from 0 to 1.

    Returns:
        The lower and the upper bound, each [...].

    Example:
        >>> tt.exact.slow_bond_bounds(0.5)
        (tensor(0.2000, dtype=torch.float64), tensor(0.2500, dtype=torch.float64))
    """
    r = _values("rate", rate)
    if not ((r >= 0) & (r <= 1)).all():
        raise ValueError("rate must be from 0 to 1, since the other bonds have rate 1.")
    lower = r / (1 + 3 * r)
    upper = 2 * r * (1 + r) / (r**2 + 2 * r + 2)
    return lower, upper.clamp(max=0.25)
