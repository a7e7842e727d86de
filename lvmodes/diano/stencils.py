"""Finite differences along one axis, as dense float64 matrices for a spacing of 1.

Latent grids are small, so a product with a matrix is faster than a banded solve.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from lvmodes.errors import UsageError

FEWEST_NODES = 5  # the closures reach this far

_IMPLICIT = (69, 162, 39)  # on f'[j-1], f'[j], f'[j+1]
_EXPLICIT = (-7, -146, 45, 106, 2)  # on f[j-2] to f[j+2]
_END_CLOSURE = np.array([-3, 4, -1]) / 2
_INFLOW_BETA, _OUTFLOW_BETA = 0.02, 0.09


@cache
def oucs2(nodes: int, periodic: bool = False) -> np.ndarray:
    """The first derivative by the upwind compact scheme OUCS2, for flow towards higher indices.

    It is of fifth order inside and of second order at the ends. The closures are rows of the
    linear system: overwriting rows of its solution would let one end leak into the other.
    """
    if nodes < FEWEST_NODES:
        raise UsageError(f"OUCS2 needs {FEWEST_NODES} nodes along an axis, and there are {nodes}.")
    implicit, explicit = _circulant(_IMPLICIT, nodes), _circulant(_EXPLICIT, nodes)
    if not periodic:
        ends = [0, 1, -2, -1]
        implicit[ends], explicit[ends] = np.eye(nodes)[ends], 0
        explicit[0, :3], explicit[-1, -3:] = _END_CLOSURE, -_END_CLOSURE[::-1]
        explicit[1, :5] = _next_to_end(_INFLOW_BETA)
        explicit[-2, -5:] = -_next_to_end(_OUTFLOW_BETA)[::-1]
    return np.linalg.solve(implicit, explicit)


@cache
def central_second(nodes: int, periodic: bool = False) -> np.ndarray:
    """The second derivative, with no flux through the faces half a spacing beyond the ends."""
    matrix = _circulant((1, -2, 1), nodes)
    if not periodic:
        for end, other in ((0, -1), (-1, 0)):
            matrix[end, other] -= 1
            matrix[end, end] += 1
    return matrix


def along(matrix: Tensor, values: Tensor, axis: int) -> Tensor:
    """Apply `matrix` (n, n), or one per example (batch, n, n), along one axis of `values`."""
    values = values.to(torch.result_type(values, 1.0))  # integers would truncate the matrix
    lines = values.movedim(axis, -1)
    rows = lines.reshape(*matrix.shape[:-2], -1, lines.shape[-1])
    return torch.matmul(rows, matrix.to(values).mT).view(lines.shape).movedim(-1, axis)


def _next_to_end(beta: float) -> np.ndarray:
    return np.array([-2, -3, 6, -1, 0]) / 6 + 2 * beta / 3 * np.array([1, -4, 6, -4, 1])


def _circulant(stencil: tuple[int, ...], nodes: int) -> np.ndarray:
    shifts = range(-(len(stencil) // 2), len(stencil) // 2 + 1)
    diagonals = [np.roll(np.eye(nodes), shift, axis=1) for shift in shifts]
    return np.tensordot(stencil, diagonals, 1)
