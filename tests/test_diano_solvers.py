"""The differentiable solvers, against exact solutions."""

import math

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck
from torch.func import functional_call

from lvmodes import UsageError
from lvmodes.diano.poisson import PressurePoisson, jacobi, relative_residual
from lvmodes.diano.stencils import central_second, oucs2
from lvmodes.diano.transport import Transport, propagator


def centres(*shape):
    axes = [(torch.arange(n, dtype=torch.float64) + 0.5) / n for n in shape]
    return torch.meshgrid(axes, indexing="ij")


def order(sizes, errors):
    return -np.polyfit(np.log(sizes), np.log(errors), 1)[0]


def drifting_blob(shape, start, velocity, viscosity, time, variance=0.004):
    """The exact solution in free space, from a Gaussian at `start`."""
    spread = variance + 2 * viscosity * time
    axes = zip(centres(*shape), start, velocity, strict=True)
    distance = sum((x - x0 - v * time) ** 2 for x, x0, v in axes)
    return (variance / spread) ** (len(shape) / 2) * torch.exp(-distance / (2 * spread))


def test_oucs2_is_of_fifth_order_inside_and_of_second_at_the_ends():
    sizes, inside, overall = [32, 64, 128], [], []
    for n in sizes:
        x = np.linspace(0, 1, n + 1)
        error = np.abs(n * oucs2(n + 1) @ np.sin(9 * x + 1) - 9 * np.cos(9 * x + 1))
        overall.append(error.max())
        wave = 2 * np.pi * x[:-1]
        inside.append(np.abs(n * oucs2(n, True) @ np.sin(wave) - 2 * np.pi * np.cos(wave)).max())
    assert order(sizes, inside) == pytest.approx(5, abs=0.05)
    assert order(sizes, overall) == pytest.approx(2, abs=0.15)


@given(st.integers(5, 70))
def test_oucs2_is_exact_for_parabolas_up_to_both_ends(nodes):
    x = np.arange(nodes)
    np.testing.assert_allclose(oucs2(nodes) @ (3 + x - x**2 / 2), 1 - x, atol=1e-10)


def test_oucs2_has_the_known_dispersion_and_damping():
    modified = np.fft.fft(oucs2(64, True)[:, 0]) / 1j
    assert modified[16].real / (np.pi / 2) == pytest.approx(0.9926, abs=1e-4)
    assert modified[32].imag == pytest.approx(-1.481, abs=1e-3)


@pytest.mark.parametrize("speed", [1.0, -1.0])
def test_advection_converges_at_fifth_order(speed):
    sizes, errors = [48, 96, 192], []
    for n in sizes:
        before, after = (
            drifting_blob([n], [0.5 - 0.05 * speed], [speed], 0, t, 0.002) for t in (0, 0.1)
        )
        errors.append((Transport([speed], 0, dt=1e-4)(before, 1000) - after).abs().max().item())
    assert order(sizes, errors) == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_diffusion_converges_at_second_order(dimension):
    sizes, errors = [8, 16, 32], []
    for n in sizes:
        mode = math.prod(torch.cos(torch.pi * x) for x in centres(*[n] * dimension))
        exact = mode * math.exp(-0.05 * dimension * math.pi**2)
        errors.append((Transport([0] * dimension, 0.05)(mode, 100) - exact).abs().max().item())
    assert order(sizes, errors) == pytest.approx(2, abs=0.05)


def test_time_stepping_converges_at_fourth_order():
    rate = 0.002 * 16**2 * central_second(16, True) - 16 * oucs2(16, True)
    counts, errors = [16, 32, 64], []
    for steps in counts:
        solver = Transport([1], 0.002, dt=0.5 / steps, periodic=True)
        marched = solver(torch.eye(16, dtype=torch.float64), steps).numpy().T
        errors.append(np.abs(marched - scipy.linalg.expm(0.5 * rate)).max())
    assert order(counts, errors) == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize(
    ("shape", "velocity"), [((64, 49), (1, -0.5)), ((48, 41, 56), (-1, 0.5, 0.8))]
)
def test_advection_and_diffusion_follow_a_drifting_gaussian(shape, velocity):
    before, after = (drifting_blob(shape, [0.5] * len(shape), velocity, 0.01, t) for t in (0, 0.1))
    assert (Transport(velocity, 0.01)(before, 10) - after).abs().max() < 0.01
    assert (before - after).abs().max() > 0.5


@pytest.mark.parametrize("axis", [0, 1])
def test_a_line_equation_leaves_the_other_axis_alone(axis):
    lines = torch.randn(2, 9, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    marched = Transport([0.7, 0.7], 0.02, axes=[axis])(torch.outer(*lines), 3)
    lines[axis] = Transport([0.7], 0.02)(lines[axis], 3)
    torch.testing.assert_close(marched, torch.outer(*lines))


@pytest.mark.parametrize("nodes", [8, 13, 16, 32, 64, 128, 256])
@pytest.mark.parametrize("speed", [-20.0, -1.0, 1.0, 20.0])
def test_marching_is_stable_for_either_sign_of_the_velocity(nodes, speed):
    noise = torch.randn(8, nodes, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for viscosity in (0, 1e-4, 0.01):
        for periodic in (False, True):
            solver = Transport([speed], viscosity, periodic=periodic)
            for steps in (1, 30, 3000):
                assert solver(noise, steps).abs().max() < 3 * noise.abs().max()


def test_the_inflow_value_fills_the_line_and_reversal_mirrors_the_step():
    ramp = torch.linspace(2, 5, 20, dtype=torch.float64)
    torch.testing.assert_close(Transport([1], 0.01)(ramp, 2000), torch.full_like(ramp, 2))
    forth, back = (
        propagator(20, 0.05, torch.tensor(v), torch.tensor(0.01), 0.01, False) for v in (1.0, -1.0)
    )
    torch.testing.assert_close(forth, back.flip(0, 1))


@given(st.lists(st.integers(0, 70), min_size=1, max_size=4))
def test_each_example_takes_its_own_number_of_steps(steps):
    solver = Transport([0.4, -1], 0.01)
    fields = torch.randn(len(steps), 2, 6, 7, generator=torch.Generator().manual_seed(0)).double()
    for field, count, marched in zip(
        fields, steps, solver(fields, torch.tensor(steps)), strict=True
    ):
        for _ in range(count):
            field = solver(field)
        torch.testing.assert_close(marched, field)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("shape", [(7,), (6, 5), (5, 5, 6)])
def test_gradients_through_transport(shape, periodic):
    velocity = [0.9, -1.3, 0.4][: len(shape)]
    solver = Transport(velocity, 0.02, 0.2, periodic=periodic, learn=["velocity", "viscosity"])

    def march(field, faster, thicker):
        changes = {"velocity.change": faster, "viscosity.change": thicker}
        return functional_call(solver, changes, (field, torch.tensor([1, 3])))

    torch.manual_seed(0)
    inputs = [0.01 * torch.randn(size).double() for size in ((2, *shape), len(shape), ())]
    assert gradcheck(march, [part.requires_grad_() for part in inputs], fast_mode=True)


def test_fitting_the_bare_solver_recovers_velocity_and_viscosity():
    velocity, viscosity = [0.8, -0.35], 0.012
    before, after = (
        drifting_blob((64, 64), (0.4, 0.55), velocity, viscosity, t) for t in (0, 0.15)
    )
    solver = Transport([0.3, 0.2], 0.03, learn=["velocity", "viscosity"])
    optimiser = torch.optim.LBFGS(solver.parameters(), max_iter=60, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        error = (solver(before, 15) - after).square().sum()
        error.backward()
        return error

    optimiser.step(loss)
    assert solver.velocity().tolist() == pytest.approx(velocity, rel=0.02)
    assert solver.viscosity().item() == pytest.approx(viscosity, rel=0.02)


def interior(*shape):
    """The nodes of the unit box whose walls lie one spacing beyond them."""
    axes = [torch.arange(1, n + 1, dtype=torch.float64) / (n + 1) for n in shape]
    return torch.meshgrid(axes, indexing="ij"), [1 / (n + 1) for n in shape]


@pytest.mark.parametrize("dimension", [2, 3])
def test_jacobi_converges_at_second_order(dimension):
    sizes, errors = [6, 12, 24], []
    for n in sizes:
        axes, spacing = interior(*[n - 1, 3 * n // 2 - 1, n - 1][:dimension])
        exact = math.prod(torch.sin(torch.pi * x) for x in axes)
        source, mask = -dimension * math.pi**2 * exact, torch.ones_like(exact, dtype=bool)
        solved = jacobi(source, mask, spacing, 10_000, 1e-9)
        errors.append(((solved - exact).norm() / exact.norm()).item())
        assert relative_residual(solved, source, mask, spacing) < 1e-6
    assert order(sizes, errors) == pytest.approx(2, abs=0.05)


def test_the_mask_is_a_wall_in_every_sweep():
    torch.manual_seed(0)
    source, mask = torch.randn(2, 9, 8, 7).double(), torch.zeros(9, 8, 7, dtype=bool)
    box = (..., slice(2, 7), slice(0, 5), slice(3, 7))
    mask[box] = True
    masked = jacobi(source, mask, [0.1, 0.2, 0.3], 9)
    torch.testing.assert_close(masked[box], jacobi(source[box], mask[box], [0.1, 0.2, 0.3], 9))
    torch.testing.assert_close(masked[1], jacobi(source[1], mask, [0.1, 0.2, 0.3], 9))
    assert not masked[:, ~mask].any()


@given(st.integers(0, 100), st.sampled_from([(6, 7), (5, 8, 6)]))
def test_the_source_of_a_linear_velocity_is_minus_rho_times_the_trace_of_its_square(seed, shape):
    gradient = torch.from_numpy(np.random.default_rng(seed).normal(size=(len(shape),) * 2))
    velocity = torch.tensordot(gradient, torch.stack(centres(*shape)), 1)[None]
    source = PressurePoisson(1.06).source(velocity, torch.ones(1, *shape, dtype=bool))
    torch.testing.assert_close(source, -1.06 * torch.trace(gradient @ gradient).expand(1, *shape))


def test_the_pressure_of_a_gaussian_vortex_converges_to_the_exact_one():
    sizes, errors = [24, 48], []
    for n in sizes:
        (x, y), spacing = interior(n - 1, n - 1)
        bell = torch.exp(-((x - 0.5) ** 2 + (y - 0.5) ** 2) / 0.02)
        velocity = torch.stack([(0.5 - y) * bell, (x - 0.5) * bell])[None]
        exact = -2 * 0.005 * bell**2  # from dp/dr = rho v^2 / r
        solver = PressurePoisson(2, 20_000, 1e-8, spacing=spacing)
        solved = solver(velocity, torch.ones(1, n - 1, n - 1, dtype=bool))
        errors.append(((solved - exact).norm() / exact.norm()).item())
    assert errors[-1] < 0.02
    assert order(sizes, errors) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("sweeps", [1, 12])
@pytest.mark.parametrize("shape", [(6, 5), (5, 6, 5)])
def test_gradients_through_poisson(shape, sweeps):
    torch.manual_seed(0)
    solver, mask = PressurePoisson(sweeps=sweeps, learn=["density"]), torch.rand(2, *shape) < 0.8

    def solve(velocity, denser):
        return functional_call(solver, {"density.change": denser}, (velocity, mask))

    inputs = [torch.randn(size).double().requires_grad_() for size in ((2, len(shape), *shape), ())]
    assert gradcheck(solve, inputs, fast_mode=True)


def test_poisson_takes_no_more_memory_for_more_sweeps():
    def allocated(sweeps):
        """All the bytes that the forward and the backward pass ask for."""
        velocity = torch.ones(1, 3, 8, 8, 8, requires_grad=True)
        solver, mask = PressurePoisson(sweeps=sweeps, tolerance=0), torch.ones(1, 8, 8, 8) > 0
        with torch.profiler.profile(profile_memory=True) as profile:
            solver(velocity, mask).sum().backward()
        return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())

    assert allocated(200) == allocated(2) > 0


def test_impossible_requests_are_refused():
    with pytest.raises(UsageError, match="5 nodes"):
        Transport([1], 0.01)(torch.zeros(4))
    with pytest.raises(UsageError, match="backwards"):
        Transport([1], -0.01)
    with pytest.raises(UsageError, match="backwards"):
        Transport([1], 0.01)(torch.zeros(8), -1)
    with pytest.raises(UsageError, match="dimension"):
        PressurePoisson()(torch.zeros(1, 2, 6, 6, 6), torch.ones(1, 6, 6, 6, dtype=bool))


def test_learn_takes_symbols_and_refuses_other_names():
    for learn in (["V", "nu"], "V, nu"):
        assert len(list(Transport([1], 0.01, learn=learn).parameters())) == 2
    assert len(list(PressurePoisson(learn=["rho"]).parameters())) == 1
    with pytest.raises(UsageError, match="takes velocity, viscosity; not 'density'"):
        Transport([1], 0.01, learn=["rho"])
    with pytest.raises(UsageError, match="takes density"):
        PressurePoisson(learn=["velocity"])


def test_integer_fields_are_not_truncated():
    front, transport = (torch.arange(8) < 4).long(), Transport([1], 0.01)
    torch.testing.assert_close(transport(front), transport(front.float()))
    velocity, fluid = torch.arange(72).view(1, 2, 6, 6) % 5, torch.ones(1, 6, 6, dtype=bool)
    poisson = PressurePoisson()
    torch.testing.assert_close(poisson(velocity, fluid), poisson(velocity.float(), fluid))


def test_steps_are_integers_of_any_type_and_sub_steps_have_a_limit():
    ramp, solver = torch.linspace(0, 1, 8), Transport([1], 0.01)
    for steps in (np.int64(3), torch.tensor(3)):
        torch.testing.assert_close(solver(ramp, steps), solver(ramp, 3))
    with pytest.raises(UsageError, match="integers"):
        solver(ramp, 2.5)
    with pytest.raises(UsageError, match="sub-steps"):
        Transport([1e30], 0.01)(ramp)


@pytest.mark.parametrize(
    ("speed", "ends"), [(-1e-9, [0.065, 1]), (0, [0.065, 0.935]), (1e-9, [0, 0.935])]
)
def test_the_held_end_jumps_at_zero_velocity_as_documented(speed, ends):
    ramp = torch.linspace(0, 1, 16)
    assert Transport([speed], 0.01)(ramp, 61)[[0, -1]].tolist() == pytest.approx(ends, abs=5e-4)
    joined, still = (Transport([v], 0.01, periodic=True)(ramp, 61) for v in (speed, 0))
    torch.testing.assert_close(joined, still)
