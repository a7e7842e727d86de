"""Derivatives on a masked grid, from fluid nodes alone: a ghost's zero is no velocity."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

REACH = 4  # the most nodes between a derivative and a value that it depends on
_LOANS = REACH - 2
# Where the two other nodes of a stencil may lie, best first.
_ONE_SIDED = ((1, 2), (-1, -2), (1, 1), (-1, -1))


class _Sums(NamedTuple):
    """For each of `nodes`, a weighted sum over its `sources`. All are flat indices."""

    nodes: np.ndarray  # (n,)
    sources: np.ndarray  # (terms, n)
    weights: np.ndarray  # (terms, n)

    def apply(self, values: np.ndarray, out: np.ndarray) -> None:
        """Both lie over (snapshot, node)."""
        out[:, self.nodes] = (self.weights * values.take(self.sources, axis=1)).sum(axis=1)


class Gradient:
    """Differentiates fields on one mask. Linear fields come out exactly, up to the wall.

    A stencil is central where it can be, else one-sided, with three nodes or failing that two.
    A node with no fluid neighbour along an axis borrows the mean derivative of the nodes around
    it. `known` is the mask without the nodes for which even that fails.
    """

    def __init__(self, mask: np.ndarray, axes: Sequence[np.ndarray]) -> None:
        self.known = mask.copy()
        self._axes, self._fluid = axes, np.pad(mask, 2)
        self._walls: list[list[_Sums]] = []
        self._loans: list[list[_Sums]] = []
        for axis in range(mask.ndim):
            before, after = (self._shifted(axis, offset) for offset in (-1, 1))
            self._walls.append(self._one_sided(axis, np.flatnonzero(mask & (before ^ after))))
            self._loans.append(self._borrowed(mask & (before | after), mask & ~(before | after)))

    def __call__(self, field: np.ndarray, axis: int) -> np.ndarray:
        """d field / d axis, meaningful where `known`. `field` lies over ([snapshot,] *space)."""
        derivative = _central(field, self._axes[axis], field.ndim - self.known.ndim + axis)
        values, flat = (array.reshape(-1, self.known.size) for array in (field, derivative))
        for sums in self._walls[axis]:
            sums.apply(values, flat)
        for sums in self._loans[axis]:
            sums.apply(flat, flat)
        return derivative

    def _shifted(self, axis: int, offset: int) -> np.ndarray:
        """Whether the node `offset` further along `axis` is fluid."""
        starts = [2 + offset * (other == axis) for other in range(self.known.ndim)]
        return self._fluid[
            *(slice(s, s + n) for s, n in zip(starts, self.known.shape, strict=True))
        ]

    def _one_sided(self, axis: int, nodes: np.ndarray) -> list[_Sums]:
        shape, positions = self.known.shape, self._axes[axis]
        stride, stencils = int(np.prod(shape[axis + 1 :])), []
        for near, far in _ONE_SIDED:
            index = np.unravel_index(nodes, shape)
            fits = self._shifted(axis, near)[index] & self._shifted(axis, far)[index]
            here, line, nodes = nodes[fits], index[axis][fits], nodes[~fits]
            a, b = (positions[line + offset] - positions[line] for offset in (near, far))
            # The slope at 0 of the line through 0 and a, or of the parabola through b as well.
            on_a, on_b = (1 / a, 0 * a) if near == far else (b / a / (b - a), a / b / (a - b))
            sources = here + stride * np.array([[0], [near], [far]])
            stencils.append(_Sums(here, sources, np.array([-on_a - on_b, on_a, on_b])))
        return stencils

    def _borrowed(self, having: np.ndarray, lacking: np.ndarray) -> list[_Sums]:
        shape, nodes, loans = having.shape, np.flatnonzero(lacking), []
        offsets = np.array(list(itertools.product((-1, 0, 1), repeat=len(shape))))
        for _ in range(_LOANS if len(nodes) else 0):
            around = offsets.T[:, :, None] + np.array(np.unravel_index(nodes, shape))[:, None]
            sources = np.ravel_multi_index(tuple(around), shape, mode="clip")
            lends = having.take(sources)
            found = lends.any(axis=0)
            sources, lends = sources[:, found], lends[:, found]
            # A weight of 0 would still carry a ghost's NaN over, so those point at a lender.
            sources = np.where(lends, sources, (sources * lends).max(axis=0))
            loans.append(_Sums(nodes[found], sources, lends / lends.sum(axis=0)))
            having.put(nodes[found], True)
            nodes = nodes[~found]
        self.known.put(nodes, False)
        return loans


def has_derivative(nodes: np.ndarray) -> bool:
    """Whether an axis has two or more nodes, all ascending or all descending."""
    return len(nodes) > 1 and abs(np.sign(np.diff(nodes)).sum()) == len(nodes) - 1


def _central(field: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    """Second-order central differences. The ends of the axis are left for the caller to set."""
    gaps = np.diff(positions)
    if not np.allclose(gaps, gaps[0], 1e-6, 0):
        return np.ascontiguousarray(np.gradient(field, positions, axis=axis))
    stride = int(np.prod(field.shape[axis + 1 :]))
    values, derivative = field.ravel(), np.zeros(field.size, field.dtype)
    np.subtract(values[2 * stride :], values[: -2 * stride], out=derivative[stride:-stride])
    derivative *= float(0.5 / gaps.mean())
    return derivative.reshape(field.shape)
