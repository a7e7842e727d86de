"""A differentiable solver for linear advection and diffusion in 1, 2 or 3 dimensions.

    df/dt + sum_i V_i df/dx_i = sum_i nu_i d2f/dx_i2

The operators of the axes commute, so a step is exactly one 1D step along each axis in turn.
Each is a matrix, and many steps are its power.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lvmodes.diano.coefficient import Coefficient, learnt_among
from lvmodes.diano.stencils import along, central_second, oucs2
from lvmodes.errors import DivergenceError, UsageError

_MOST_SUB_STEPS = 1e9  # their rounding errors add up to about that of float32


def propagator(
    nodes: int, spacing: float, velocity: Tensor, viscosity: Tensor, dt: float, periodic: bool
) -> Tensor:
    """The float64 matrix (nodes, nodes) that advances a line by `dt`, with RK4 in sub-steps.

    Unless `periodic`, the upstream end keeps its value and nothing diffuses through the other.
    """
    velocity, viscosity = velocity.double(), viscosity.double()
    speed, device = velocity.item(), velocity.device
    upwind = oucs2(nodes, periodic)
    first = torch.tensor(upwind if speed >= 0 else -np.flip(upwind), device=device)
    second = torch.tensor(central_second(nodes, periodic), device=device)
    rate = viscosity / spacing**2 * second - velocity / spacing * first
    if speed and not periodic:
        rate[0 if speed > 0 else -1] = 0

    # RK4 is stable up to a Courant number of 1.36, or a diffusion number of 0.69.
    stiffness = dt * (abs(speed) / spacing + 2 * viscosity.item() / spacing**2)
    if not (math.isfinite(speed) and math.isfinite(viscosity.item())):
        raise DivergenceError("the latent velocity or viscosity is not finite")
    if stiffness > _MOST_SUB_STEPS:
        raise UsageError(
            f"A latent velocity of {speed:g} and viscosity of {viscosity.item():g} need "
            f"{stiffness:.2g} sub-steps for a dt of {dt:g}, which is too many. Lower them or dt, "
            "or the learning rate if they were learnt."
        )
    sub_steps = max(math.ceil(stiffness), 1)
    sub_step = identity = torch.eye(nodes, dtype=torch.float64, device=device)
    for order in (4, 3, 2, 1):  # on a linear equation, RK4 is the Taylor series to this order
        sub_step = torch.addmm(identity, rate, sub_step, alpha=dt / sub_steps / order)
    return torch.linalg.matrix_power(sub_step, sub_steps)


class Transport(nn.Module):
    """Advances fields (..., *space) in time. `velocity` has one entry for each axis of space.

    The nodes are the centres of the cells of a box with unit sides, unless `spacing` is given.
    Only the `axes` of space take part; by default all. `learn` may name velocity and viscosity.
    """

    def __init__(
        self,
        velocity: Sequence[float],
        viscosity: float,
        dt: float = 0.01,
        *,
        axes: Collection[int] | None = None,
        spacing: Sequence[float] | None = None,
        periodic: bool = False,
        learn: Collection[str] = (),
    ) -> None:
        super().__init__()
        if not (viscosity >= 0 and dt > 0):
            raise UsageError("Diffusion cannot run backwards: give viscosity >= 0 and dt > 0.")
        learn = learnt_among(["velocity", "viscosity"], learn)
        self.velocity = Coefficient(list(velocity), learnt="velocity" in learn)
        self.viscosity = Coefficient(viscosity, learnt="viscosity" in learn, positive=True)
        self._dimension, self._dt = len(velocity), dt
        self._axes = range(self._dimension) if axes is None else sorted(axes)
        self._spacing, self._periodic = spacing, periodic

    def forward(self, field: Tensor, steps: int | Tensor = 1) -> Tensor:
        """`field` after `steps` of `dt`. A tensor (batch,) gives each example its own number."""
        velocity, viscosity = self.velocity(), self.viscosity()
        for axis in self._axes:
            nodes = field.shape[axis - self._dimension]
            spacing = self._spacing[axis] if self._spacing else 1 / nodes
            step = propagator(nodes, spacing, velocity[axis], viscosity, self._dt, self._periodic)
            field = along(_power(step, steps), field, axis - self._dimension)
        return field


def _power(matrix: Tensor, exponents: int | Tensor) -> Tensor:
    """`matrix` to one power, or to each of several, by repeated squaring."""
    counts = torch.as_tensor(exponents)
    if counts.is_floating_point():
        raise UsageError("steps takes integers. For a part of a step, lower dt.")
    if int(counts.min()) < 0:
        raise UsageError("Diffusion cannot run backwards: give steps >= 0.")
    if not counts.ndim:
        return torch.linalg.matrix_power(matrix, int(counts))
    bits = counts.to(matrix.device)[:, None, None]
    powers = torch.eye(len(matrix)).to(matrix).expand(len(bits), -1, -1)
    for bit in range(int(bits.max()).bit_length()):
        matrix = matrix @ matrix if bit else matrix
        powers = torch.where((bits >> bit) % 2 == 1, powers @ matrix, powers)
    return powers
