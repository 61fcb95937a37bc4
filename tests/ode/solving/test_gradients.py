import math

import numpy as np
import pytest
import torch

import tasep_torch as tt

LOOSE = {"tolerance": 1e-6, "device": "cpu"}


def leaf(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def decay(t, x, theta):
    return -theta * x


def test_gradients_with_doses_match_the_closed_form():
    start = leaf([2.0])
    rates = leaf([[0.3], [1.1]])
    path = tt.solve_ode(decay, [0, 1, 3], start, rates, doses=[(1, 0, 5)], device="cpu")
    exact = start * torch.exp(-3 * rates) + 5 * torch.exp(-2 * rates)
    found, wanted = (torch.autograd.grad(end.sum(), [start, rates]) for end in (path[:, -1], exact))
    torch.testing.assert_close(found, wanted, rtol=1e-7, atol=0)
    with torch.no_grad():
        assert torch.equal(path, tt.solve_ode(decay, [0, 1, 3], start, rates, doses=[(1, 0, 5)], device="cpu"))


def test_the_weights_of_a_module_get_the_gradient_of_finite_differences():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2)).double()

    def loss():
        return tt.solve_ode(lambda t, x, theta: network(x) * (t > 0.5), [0, 2], [1, -1], [0], device="cpu").sum()

    loss().backward()
    weight = network[0].weight
    with torch.no_grad():
        weight[1, 0] += 1e-4
        above = loss()
        weight[1, 0] -= 2e-4
        below = loss()
    assert float(weight.grad[1, 0]) == pytest.approx(float(above - below) / 2e-4, abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_gets_its_gradient():
    layer = torch.jit.script(torch.nn.Linear(1, 1, bias=False).double())
    tt.solve_ode(lambda t, x, theta: layer(x), [0, 1], [1], [0], **LOOSE)[-1].backward()
    torch.testing.assert_close(layer.weight.grad, layer.weight.detach().exp(), rtol=1e-6, atol=0)


def test_a_wide_module_in_float32_is_differentiable_from_zero():
    torch.manual_seed(0)
    layer = torch.nn.Linear(40, 40)
    tt.solve_ode(lambda t, x, theta: layer(x.float()), [0, 1], np.zeros(40), [0], device="cpu").sum().backward()
    affine = torch.cat([torch.cat([layer.weight, layer.bias[:, None]], 1), torch.zeros(1, 41)]).double()
    (exact,) = torch.autograd.grad(affine.matrix_exp()[:-1, -1].sum(), layer.weight)
    torch.testing.assert_close(layer.weight.grad, exact, rtol=0, atol=1e-5)


@pytest.mark.parametrize("is_on", [lambda t: (t >= 31) & (t < 31.5), lambda t: 31 <= float(t) < 31.5])
def test_a_pulse_is_not_stepped_over(is_on):
    rate = leaf(200.0)
    path = tt.solve_ode(
        lambda t, x, theta: theta[..., :1] * is_on(t) - theta[..., 1:] * x,
        [0, 72],
        0,
        [rate, 0.04],
        switches=[],
        **LOOSE,
    )
    path[-1].backward()
    assert float(rate.grad) == pytest.approx((math.exp(-0.04 * 40.5) - math.exp(-0.04 * 41)) / 0.04, 1e-6)


def test_a_path_at_rest_has_accurate_gradients():
    start = leaf([0.0, 0.0])
    tt.solve_ode(lambda t, x, theta: x.flip(-1) * theta, [0, 10], start, [1, -1], **LOOSE)[-1, 0].backward()
    np.testing.assert_allclose(start.grad, [math.cos(10), math.sin(10)], atol=1e-6)

    push = leaf([0.0, 0.0])
    tt.solve_ode(lambda t, x, theta: x.flip(-1) * theta + push, [0, 10], [0, 0], [1, -1], **LOOSE)[-1, 0].backward()
    np.testing.assert_allclose(push.grad, [math.sin(10), 1 - math.cos(10)], atol=1e-6)


def test_a_kink_at_a_parameter_and_a_guard_that_never_acts_are_differentiable():
    lag = leaf([1.0])
    tt.solve_ode(lambda t, x, theta: (t - theta).relu() * (x > 0), [0, 3], [1], lag, **LOOSE)[-1].backward()
    assert float(lag.grad) == pytest.approx(-2, 1e-6)


HELD = leaf(1.0)


@pytest.mark.filterwarnings("ignore:Converting a tensor")
@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda t, x, theta: -x * (t > theta), "f jumps"),
        (lambda t, x, theta: -x * (t > HELD), "f jumps"),
        (lambda t, x, theta: -theta * x * (x > 0.5), "f jumps"),
        (lambda t, x, theta: (t + theta / 2) % 2 - x, "f jumps"),
        (lambda t, x, theta: -x * torch.tensor([HELD]), "out of autograd's sight"),
        (lambda t, x, theta: -x * float(theta.mean()), "out of autograd's sight"),
        (lambda t, x, theta: -theta * torch.from_numpy(x.detach().numpy()), "out of autograd's sight"),
        (torch.no_grad()(decay), "out of autograd's sight"),
        (lambda t, x, theta: torch.from_numpy(-theta.numpy() * x.numpy()), "f fails on tensors that require grad"),
    ],
)
def test_a_gradient_that_would_be_wrong_raises_but_the_values_stand(f, reason):
    path = tt.solve_ode(f, [0, 2], [1], leaf([1.0]), tolerance=1e-4)
    assert path.isfinite().all()
    with pytest.raises(RuntimeError, match=reason):
        path.sum().backward()


@pytest.mark.parametrize("arguments", [{"times": leaf([0.0, 1.0])}, {"doses": [(0.5, 0, HELD)]}])
def test_times_and_doses_that_require_grad_are_refused(arguments):
    path = tt.solve_ode(decay, **{"times": [0, 1], "initial": [1], "theta": [1]} | arguments, **LOOSE)
    with pytest.raises(RuntimeError, match="detach them"):
        path.sum().backward()


def test_the_paths_beside_a_failed_one_keep_their_gradients():
    rates = leaf([[0.1], [1.0]])
    with pytest.warns(RuntimeWarning, match="1 of 2 paths failed"):
        paths = tt.solve_ode(lambda t, x, theta: theta * x * x, [0, 0.5, 2], [1], rates, **LOOSE)
    (gradient,) = torch.autograd.grad(paths[0, -1], rates, retain_graph=True)
    np.testing.assert_allclose(gradient, [[2 / 0.8**2], [0]], rtol=1e-6)
    with pytest.raises(RuntimeError, match="a path failed"):
        paths[1, 1].backward()


def test_a_weight_that_f_detaches_asks_for_no_gradient():
    assert not tt.solve_ode(lambda t, x, theta: -x * HELD.detach(), [0, 1], [1], [1]).requires_grad


def test_a_step_that_ends_just_short_of_a_mark_is_no_stall():
    start = 1.7e9
    rate = torch.tensor([1e-5], dtype=torch.float64, requires_grad=True)
    initial = torch.ones(1, dtype=torch.float64, requires_grad=True)
    tt.solve_ode(lambda t, x, k: 1.0 * (t < start + 600) - k * x, [start, start + 86_400], initial, rate)[-1].backward()
    assert initial.grad.item() == pytest.approx(torch.tensor(-0.864, dtype=torch.float64).exp().item(), rel=1e-7)
