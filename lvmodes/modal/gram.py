"""The inner products between snapshots, summed over slabs of space in float64.

All that POD needs besides the modes follows from this matrix, errors included.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Protocol, Self

import numpy as np

from lvmodes.modal.centring import Centring
from lvmodes.modal.eigen import largest_eigenpairs

# Columns per matrix product: for a few hundred snapshots, the float64 copy stays in the cache.
_BLOCK_COLUMNS = 1024


class Gram(Protocol):
    """G = Z Z^T for the (R, J) matrix Z of `Centring.rows`, over the nodes added so far."""

    parts: list[np.ndarray]  # from which the constructor makes it again

    def __init__(self, *parts: np.ndarray) -> None: ...

    def diagonal(self) -> np.ndarray: ...

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """G @ vectors."""

    def add(self, other: Self) -> None:
        """Add the nodes of another slab."""

    @classmethod
    def of(cls, snapshots: np.ndarray, centring: Centring) -> Self:
        """The products of (K, n) snapshots."""

    @classmethod
    def eigenpairs(
        cls, grams: Sequence[Self], weights: Sequence[float], size: int, most: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `most` largest eigenvalues, falling, and their vectors (size, most).

        The matrix is the leading (size, size) block of the weighted sum of `grams`.
        """


class DenseGram:
    """The matrix itself: for more values in a snapshot than snapshots."""

    def __init__(self, *parts: np.ndarray) -> None:
        self.parts, (self.matrix,) = list(parts), parts

    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal()

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return self.matrix @ vectors

    def add(self, other: Self) -> None:
        self.matrix += other.matrix

    @classmethod
    def of(cls, snapshots: np.ndarray, centring: Centring) -> Self:
        cuts = list(column_blocks(snapshots)) or [slice(0)]
        blocks = (centring.rows(snapshots[:, columns]) for columns in cuts)
        return cls(reduce(operator.iadd, (rows @ rows.T for rows in blocks)))

    @classmethod
    def eigenpairs(
        cls, grams: Sequence[Self], weights: Sequence[float], size: int, most: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        total = weights[0] * grams[0].matrix[:size, :size]
        for gram, weight in zip(grams[1:], weights[1:], strict=True):
            total += weight * gram.matrix[:size, :size]
        return largest_eigenpairs(total, most)


class FactoredGram:
    """Z itself, which is smaller than G when there are more snapshots than values in one."""

    def __init__(self, *parts: np.ndarray) -> None:
        self.parts = list(parts)

    def diagonal(self) -> np.ndarray:
        return np.sum([np.einsum("kj,kj->k", factor, factor) for factor in self.parts], axis=0)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        factor = np.hstack(self.parts)
        return factor @ (factor.T @ vectors)

    def add(self, other: Self) -> None:
        self.parts += other.parts

    @classmethod
    def of(cls, snapshots: np.ndarray, centring: Centring) -> Self:
        return cls(centring.rows(snapshots))

    @classmethod
    def eigenpairs(
        cls, grams: Sequence[Self], weights: Sequence[float], size: int, most: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        pairs = zip(grams, np.sqrt(weights), strict=True)
        factor = np.hstack([root * part[:size] for gram, root in pairs for part in gram.parts])
        values, spatial = largest_eigenpairs(factor.T @ factor, most)
        positive = values > 0
        return values[positive], factor @ (spatial[:, positive] / np.sqrt(values[positive]))


def block_columns(size: int) -> int:
    """Enough columns of `size` snapshots to keep a matrix product busy."""
    return max(_BLOCK_COLUMNS, size)


def column_blocks(snapshots: np.ndarray) -> Iterator[slice]:
    """Cuts of the columns of (K, n) snapshots."""
    width = block_columns(len(snapshots))
    return (slice(start, start + width) for start in range(0, snapshots.shape[1], width))
