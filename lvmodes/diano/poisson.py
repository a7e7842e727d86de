"""A differentiable solver for the pressure Poisson equation, in 2 or 3 dimensions.

laplacian(p) = -rho sum_ij (du_i/dx_j) (du_j/dx_i)
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lvmodes.diano.coefficient import Coefficient, learnt_among
from lvmodes.diano.stencils import along, oucs2
from lvmodes.errors import UsageError

_SWEEPS_BETWEEN_CHECKS = 25  # a check costs a few sweeps, and makes a GPU wait


def jacobi(
    source: Tensor, mask: Tensor, spacing: Sequence[float], sweeps: int, tolerance: float = 0
) -> Tensor:
    """Point-Jacobi sweeps from zero towards laplacian(p) = `source`, over (..., *space).

    In every sweep p is 0 where `mask` is false, and one node beyond the box. The sweeps stop
    early once one changes every field by less than `tolerance` of its norm.
    """
    fluid = mask.expand_as(source)
    return _Sweeps.apply(source, fluid, tuple(spacing), sweeps, tolerance)  # type: ignore[no-untyped-call]


def relative_residual(
    pressure: Tensor, source: Tensor, mask: Tensor, spacing: Sequence[float]
) -> Tensor:
    """|laplacian(p) - source| / |source| over the fluid, for each field of (..., *space)."""
    space = list(range(-len(spacing), 0))
    residual = -source
    for axis, step in zip(space, spacing, strict=True):
        outside = torch.zeros_like(pressure.narrow(axis, 0, 1))
        residual = residual + pressure.diff(2, axis, outside, outside) / step**2
    top, bottom = (torch.linalg.vector_norm(part * mask, dim=space) for part in (residual, source))
    return top / bottom.clamp(min=torch.finfo(bottom.dtype).tiny)


class PressurePoisson(nn.Module):
    """Maps a velocity (batch, dimension, *space) and a mask (batch, *space) to the pressure.

    The nodes are the centres of the cells of a box with unit sides, unless `spacing` is given.
    One sweep gives the right-hand side alone, scaled. `learn` may name density.
    """

    def __init__(
        self,
        density: float = 1.06,
        sweeps: int = 150,
        tolerance: float = 1e-6,
        *,
        spacing: Sequence[float] | None = None,
        learn: Collection[str] = (),
    ) -> None:
        super().__init__()
        if not (density > 0 and sweeps > 0):
            raise UsageError("The density and the number of sweeps must be positive.")
        learn = learnt_among(["density"], learn)
        self.density = Coefficient(density, learnt="density" in learn, positive=True)
        self._sweeps, self._tolerance, self._spacing = sweeps, tolerance, spacing

    def forward(self, velocity: Tensor, mask: Tensor) -> Tensor:
        source = self.source(velocity, mask)
        return jacobi(source, mask, self._steps(mask), self._sweeps, self._tolerance)

    def source(self, velocity: Tensor, mask: Tensor) -> Tensor:
        """The right-hand side (batch, *space), from OUCS2 derivatives of the masked velocity."""
        if velocity.shape[1] != velocity.ndim - 2:
            raise UsageError(
                f"A velocity lies over (batch, dimension, *space), not {tuple(velocity.shape)}."
            )
        velocity = velocity * mask[:, None]
        derivatives = [
            along(torch.tensor(oucs2(velocity.shape[axis]) / step), velocity, axis)
            for axis, step in enumerate(self._steps(mask), 2)
        ]
        gradient = torch.stack(derivatives, 2)
        return -self.density().to(gradient) * (gradient * gradient.transpose(1, 2)).sum((1, 2))

    def residual(self, velocity: Tensor, mask: Tensor) -> Tensor:
        """How far the sweeps are from a solution: the relative residual (batch,)."""
        pressure, source = self(velocity, mask), self.source(velocity, mask)
        return relative_residual(pressure, source, mask, self._steps(mask))

    def _steps(self, mask: Tensor) -> Sequence[float]:
        return self._spacing or [1 / nodes for nodes in mask.shape[1:]]


class _Sweeps(torch.autograd.Function):
    """n sweeps from zero are a symmetric linear map of the source, and so their own adjoint.

    The backward pass sweeps the gradient, and needs no iterate of the forward pass.
    """

    @staticmethod
    def forward(
        ctx: Any,
        source: Tensor,
        mask: Tensor,
        spacing: tuple[float, ...],
        sweeps: int,
        tolerance: float,
    ) -> Tensor:
        pressure, ctx.sweeps = _sweep(source, mask, spacing, sweeps, tolerance)
        ctx.spacing = spacing
        ctx.save_for_backward(mask)
        return pressure

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (mask,) = ctx.saved_tensors
        return jacobi(gradients[0], mask, ctx.spacing, ctx.sweeps), None, None, None, None


def _sweep(
    source: Tensor, mask: Tensor, spacing: tuple[float, ...], sweeps: int, tolerance: float
) -> tuple[Tensor, int]:
    """The last iterate and its number.

    With a layer of ghosts behind each axis, the fields form one flat array in which each
    neighbour of all the nodes is one contiguous slice.
    """
    dimension, ghosts = len(spacing), (0, 1) * len(spacing)
    diagonal = 2 * sum(step**-2 for step in spacing)
    padded = pad(source * mask / -diagonal, ghosts).contiguous()
    forcing, fluid = padded.ravel(), pad(mask.to(source), ghosts).ravel()
    strides = [math.prod(padded.shape[padded.ndim - axis :]) for axis in range(dimension)][::-1]
    margin, size = strides[0], len(forcing)

    def blank() -> tuple[Tensor, list[tuple[Tensor, float]]]:
        nodes = forcing.new_zeros(size + 2 * margin)
        return nodes.narrow(0, margin, size), [
            (nodes.narrow(0, margin + side * stride, size), step**-2 / diagonal)
            for stride, step in zip(strides, spacing, strict=True)
            for side in (-1, 1)
        ]

    iterates, done = (blank(), blank()), 0
    while done < sweeps:
        (old, neighbours), (new, _) = iterates[done % 2], iterates[1 - done % 2]
        total = forcing
        for neighbour, weight in neighbours:
            total = torch.add(total, neighbour, alpha=weight, out=new)
        new.mul_(fluid)
        done += 1
        if tolerance and done % _SWEEPS_BETWEEN_CHECKS == 0:
            fields = torch.stack([new - old, new]).view(2, -1, margin * padded.shape[-dimension])
            change, norm = torch.linalg.vector_norm(fields, dim=2)
            if (change <= tolerance * norm).all():
                break
    return pad(iterates[done % 2][0].view(padded.shape), (0, -1) * dimension), done
