import math
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import interpolate
from torch.nn import functional

import tasep_torch as tt
from tasep_torch.ode.solving.graph import evaluate
from tasep_torch.ode.solving.signals import trace_with_signals
from tasep_torch.ode.solving.tracing import Untraceable, trace

GENERATOR = torch.Generator().manual_seed(0)
X = 2 * torch.randn(12, 3, generator=GENERATOR, dtype=torch.float64)
THETA = 0.2 + 3 * torch.rand(12, 3, generator=GENERATOR, dtype=torch.float64)
MOMENTS = torch.tensor([0.3, 4.1, 8.7], dtype=torch.float64)
TIMES = [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.7, 5, 6.2, 7, 8.5, 9.9]

DAYS = torch.arange(11, dtype=torch.float64)
TABLE = torch.rand(11, 3, generator=GENERATOR, dtype=torch.float64)
PLACES = torch.tensor([2, 0, 2])
BUFFER = torch.zeros(3, 3, dtype=torch.float64)
SPLINE = interpolate.CubicSpline(DAYS, TABLE[:, 0])


def assigned(tensor, places, value):
    tensor[places] = value
    return tensor


def interpolated(t):
    right = torch.searchsorted(DAYS, t, right=True).clamp(1, 10)
    return torch.lerp(TABLE[right - 1], TABLE[right], t - DAYS[right - 1])


def windows(t):
    return sum(day for day in range(10) if day <= t < day + 0.6)


def caught(t, x):
    try:
        return x * (1 + (float(t) > 9.5))
    except Exception:
        return x


def function_of(spelling):
    return eval(f"lambda t, x, k: {spelling}", globals() | {"F": functional})


def assert_same(traced, f, times=TIMES, x=X, rtol=1e-12, atol=1e-13):
    columns = dict(zip([*traced.state, *traced.theta], torch.cat([x, THETA], 1).T.numpy(), strict=True))
    for time in times:
        found = [np.broadcast_to(slope, len(x)) for slope in evaluate(traced.slopes, {traced.time: time} | columns)]
        wanted = f(x.new_tensor(time), x.clone(), THETA.clone()).double()
        np.testing.assert_allclose(np.stack(found, 1), wanted, rtol=rtol, atol=atol)


SPELLINGS = """
k.log1p() + x.expm1() + k.log10() + k.log2() + x.exp2() + k.rsqrt()
x.tan() + x.sinh() + x.cosh() + x.tanh() + x.hypot(k)
x.erf() + x.erfc() + x.lgamma() + k.lgamma()
F.softplus(9 * x) + F.softplus(x, 2) + F.gelu(x) + F.gelu(x, approximate="tanh") + F.silu(x)
F.elu(x) + F.selu(x) + F.leaky_relu(x, 0.2) + F.relu(x)
x.softmax(-1) + x.log_softmax(-1) + x.logsumexp(-1, True) + x.logaddexp(k)
x.clamp_min(0) + x.clamp_max(k) + x.clamp(max=t) + x.clip(-1, 1) + torch.max(x, k)
x.max(-1, keepdim=True).values + x.amin(-1, True) + x.max(-1, True).indices + x.min(-1, True)[1] + x
x.sign() + x.heaviside(k) + torch.heaviside(t - 2, t) + x.round() + t.round() + x.frac() + x.ceil()
x * torch.logical_and(x > 0, k.floor()) + torch.logical_or(t > 2, x < 0) + torch.logical_not(x > 1)
x * ((x > 0) ^ (k > 1)) + ~(x > 1) + ((t >= 1) & (t <= 3) | (t == 7)) + (t != 5)
x * (x > 0).any(-1, True) + (x > -1).all(-1, True) + (x > 0).sum(-1, True)
x * ((t > 9) + (t > 9.5))
x * ((t > 9).double() + (t > 9.5).double()) + ((t > 9).int() + (t > 9.5)) + ((t > 1) + 1)
x * ((t > 9).to(x) + (t > 9.5).type_as(x))
x * (t >= math.nan) + (k <= math.nan) + (t == math.nan) + (t != math.nan)
x * ((49 * t.floor()) // 49) + (49 * t.long() % 49) + (49 * t.floor() / 49).floor() + (-t).long() // 2
x.long() + torch.div(x, 0.7, rounding_mode="trunc") + x.fmod(k) + x % k
x * torch.stack([t > 2, t.long(), t]) + torch.cat([x[..., :1] > 0, x[..., 1:]], -1)
x.masked_fill(x < 0, 2) + x.masked_fill(t > 2, t) + torch.where(t < 2, 0.5, x)
assigned(x.clone(), x < 0, 0) + assigned(x.clone(), x[..., 0] < 0, t)
assigned(torch.zeros(x.shape, dtype=x.dtype), (..., 1), x[..., 0] > 0) + assigned(x.clone(), (..., [2, 0]), k[..., 1:])
x * assigned(torch.zeros(3, dtype=torch.int64), 1, 2.7 * t)
x * assigned(torch.zeros_like(x > 0), (..., 0), k[..., 1].floor()).logical_not()
x.index_add(-1, PLACES, k, alpha=2) + x.scatter_add(-1, PLACES.expand(x.shape), k)
x * x.norm(dim=-1, keepdim=True) + torch.linalg.norm(k, 1, -1, True) + x.norm(math.inf, -1, True)
x @ torch.outer(TABLE[0], t * TABLE[1]) + x.diff(prepend=k[..., :1]) + x.cumprod(-1) + x.mean(-1, True)
torch.einsum("...i,ij,...j->...j", x, TABLE[:3], k) + (torch.diag_embed(k) @ x[..., None])[..., 0]
x * torch.tensor([t, 1, t.sin()], dtype=x.dtype) + torch.full_like(x, t) + x.new_tensor([[t, 0, 0]])[0]
x.mul_(2).add_(k).sub_(x[..., :1].clone()).clamp_(min=0)
x @ assigned(BUFFER, (0, 1), t)
x * TABLE[t.long()] + TABLE[-1 - t.long(), 1] + DAYS[(t // 3).long() % 2]
x * TABLE[torch.bucketize(t, DAYS[1:])] + TABLE[(t - k[..., 0]).clamp(min=0).long()] + interpolated(t)
x * (DAYS > 3)[t.long()] + windows(t)
""".strip().splitlines()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_trace_is_f(spelling):
    f = function_of(spelling)
    traced = trace(f, MOMENTS, X[:3], THETA[:3])
    assert not BUFFER.isnan().any()
    assert_same(traced, f)


def test_float32_is_traced_without_its_rounding():
    layer = torch.nn.Linear(3, 3)
    f = function_of("assigned(torch.zeros(x.shape), ..., x.float()) * torch.tensor([t, 1, 2])")
    with torch.no_grad():
        for each in (f, lambda t, x, k: layer(x.float())):
            assert_same(trace(each, MOMENTS, X[:3], THETA[:3]), each, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["tanh", "sinh", "log1p", "expm1", "erf"])
def test_small_arguments_keep_their_digits(name):
    f = function_of(f"x.{name}()")
    x = torch.logspace(-20, -0.5, 12, dtype=torch.float64)[:, None] * torch.tensor([1, -1, 0.0317])
    assert_same(trace(f, MOMENTS, x[:3], THETA[:3]), f, [0], x, atol=0)


@pytest.mark.parametrize(
    "spelling",
    [
        "x + 1e-9 * torch.randn_like(x) * (t > 9)",
        "x + 1e-9 * random.random()",
        "x - x.mean()",
        "caught(t, x)",
        "x * (t.long() & 8)",
        "x * t.round(decimals=1)",
        "x * math.sin(t)",
        "x * [1, 2][int(t > 9)]",
        "x * assigned(torch.zeros(3, dtype=torch.bool), 0, t > 9)",
    ],
)
def test_what_a_graph_cannot_hold_is_refused(spelling):
    random.seed(0)
    with pytest.raises(Untraceable):
        trace(function_of(spelling), MOMENTS, X[:3], THETA[:3])


def _compound(parts):
    unary = st.sampled_from(
        ["-{}", "abs({})", "{}.tanh()", "{}.sin()", "{}.floor()", "{}.long().double()", "{}.bool().double()"]
    )
    binary = st.sampled_from(
        [
            *["({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "({} % (1 + abs({})))"],
            *["torch.maximum({}, {})", "(({} > 1) + ({} <= 2)).double()", "torch.where({} < 1, {}, t)"],
        ]
    )
    return st.builds(str.format, unary, parts.map("({})".format)) | st.builds(str.format, binary, parts, parts)


@settings(max_examples=60, deadline=None)
@given(st.recursive(st.sampled_from(["t", "x", "k", "x.roll(1, -1)", "TABLE[t.long()]"]), _compound, max_leaves=6))
def test_random_expressions_trace(spelling):
    f = function_of(f"x + {spelling}")
    assert_same(trace(f, MOMENTS, X[:3], THETA[:3]), f, [0.37, 2.21, 7.93], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "spelling",
    [
        "math.sin(3 * t) * x + k * math.exp(-t)",
        "x * float(np.interp(float(t), DAYS.numpy(), TABLE[:, 1].numpy())) - k * (t > k)",
        "x + float(SPLINE(float(t))) * torch.tensor([1, 0, 2], dtype=x.dtype)",
        "x * [3, 0, 1][int(t) % 3] + torch.where(t > 2.2, k, x)",
        "assigned(assigned(torch.zeros(x.shape, dtype=x.dtype), (..., 0), math.cos(t)), (..., 1), x[..., 0])",
    ],
)
def test_what_f_does_with_the_time_outside_torch_is_sampled(spelling):
    f = function_of(spelling)
    traced = trace_with_signals(f, MOMENTS, X[:3], THETA[:3], np.linspace(0, 10, 101))
    assert_same(traced, f, np.linspace(0.001, 9.999, 73) ** 0.99, atol=1e-10)


def test_a_signal_in_float32_is_fitted_through_its_noise():
    f = function_of("x * torch.tensor(math.sin(t))")
    assert_same(trace_with_signals(f, MOMENTS, X[:3], THETA[:3], np.linspace(0, 10, 101)), f, atol=1e-6)


@pytest.mark.parametrize(
    "spelling", ["x + k if float(t) < 9.5 else x - k", "x * (math.sin(t) if (x < 99).all() else math.cos(t))"]
)
def test_signals_are_refused_if_the_calls_can_change(spelling):
    f = function_of(spelling)
    with pytest.raises(Untraceable):
        trace_with_signals(f, MOMENTS, X[:3], THETA[:3], np.linspace(0, 10, 101))


def test_a_sampled_f_is_solved_with_a_warning_unless_its_switches_are_given():
    def brief(t, x, k):
        return (1e3 if 3.0001 < float(t) < 3.0011 else 0) + math.cos(t) + 0 * x

    with pytest.warns(RuntimeWarning, match="compiled from samples over time.*switches="):
        tt.solve_ode(brief, [0, 7], [0], [0])
    assert float(tt.solve_ode(brief, [0, 7], [0], [0], switches=[3.0001, 3.0011])[-1]) == pytest.approx(
        1 + math.sin(7), 1e-8
    )


def test_a_sampled_f_is_solved_to_the_tolerance():
    times = np.linspace(0, 20, 41)
    path = tt.solve_ode(lambda t, x, k: math.sin(t) - k * x, times, [-0.5], [1], switches=[]).cpu()
    np.testing.assert_allclose(path[:, 0], (np.sin(times) - np.cos(times)) / 2, rtol=0, atol=5e-9)


@pytest.mark.parametrize("hours", [1, 24, 0.1])
def test_a_daily_table_is_solved_to_its_very_end(hours):
    path = tt.solve_ode(lambda t, x, k: TABLE[(t / hours).long()] + 0 * x, [0, 11 * hours], [0, 0, 0], [0])
    np.testing.assert_allclose(path[-1].cpu(), hours * TABLE.sum(0), rtol=1e-8)
