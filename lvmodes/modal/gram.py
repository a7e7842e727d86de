"""The inner products between snapshots, summed over slabs of space in float64.

All that POD needs besides the modes follows from this matrix, errors included.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol, Self

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from lvmodes.modal.centring import Centring

# Columns per matrix product: for a few hundred snapshots, the float64 copy stays in the cache.
_BLOCK_COLUMNS = 1024
# Above this size SciPy's eigensolver, which needs a third of the memory, is worth its import.
_LARGE_MATRIX = 1000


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
        matrix = np.zeros((len(snapshots) + centring.count,) * 2)
        for columns in column_blocks(snapshots):
            rows = centring.rows(snapshots[:, columns])
            matrix += rows @ rows.T
        return cls(matrix)

    @classmethod
    def eigenpairs(
        cls, grams: Sequence[Self], weights: Sequence[float], size: int, most: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        total = weights[0] * grams[0].matrix[:size, :size]
        for gram, weight in zip(grams[1:], weights[1:], strict=True):
            total += weight * gram.matrix[:size, :size]
        return _largest_eigenpairs(total, most)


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
        values, spatial = _largest_eigenpairs(factor.T @ factor, most)
        positive = values > 0
        return values[positive], factor @ (spatial[:, positive] / np.sqrt(values[positive]))


def block_columns(size: int) -> int:
    """Enough columns of `size` snapshots to keep a matrix product busy."""
    return max(_BLOCK_COLUMNS, size)


def column_blocks(snapshots: np.ndarray) -> Iterator[slice]:
    """Cuts of the columns of (K, n) snapshots."""
    width = block_columns(len(snapshots))
    return (slice(start, start + width) for start in range(0, snapshots.shape[1], width))


def _largest_eigenpairs(matrix: np.ndarray, most: int | None) -> tuple[np.ndarray, np.ndarray]:
    size = len(matrix)
    if size <= _LARGE_MATRIX:
        values, vectors = np.linalg.eigh(matrix)
    else:
        threads = min((pool["num_threads"] for pool in threadpool_info()), default=1)
        from scipy.linalg import eigh

        subset = (max(size - most, 0), size - 1) if most else None
        # SciPy brings its own BLAS, which has not heard of the limit on NumPy's.
        with threadpool_limits(threads):
            values, vectors = eigh(matrix.T, subset_by_index=subset, overwrite_a=True)
    return values[::-1][:most], vectors[:, ::-1][:, :most]
