"""Lists of lists of indices, packed into two arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Ragged(NamedTuple):
    """Row i is `values[offsets[i] : offsets[i + 1]]`."""

    offsets: np.ndarray  # int64, from 0
    values: np.ndarray  # int32

    @classmethod
    def sized(cls, sizes: np.ndarray | Sequence[int], values: np.ndarray) -> "Ragged":
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:], dtype=np.int64)
        return cls(offsets, values.astype(np.int32, copy=False))

    @classmethod
    def of_table(cls, table: np.ndarray) -> "Ragged":
        return cls.sized(np.full(len(table), table.shape[1]), table.ravel())

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        return cls.sized([len(row) for row in rows], np.array([i for row in rows for i in row]))

    @classmethod
    def joined(cls, *parts: "Ragged") -> "Ragged":
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.sized(sizes, np.concatenate([part.values for part in parts]))

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def owners(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(self.rows, dtype=np.int32), self.sizes)

    def take(self, rows: np.ndarray) -> "Ragged":
        starts = self.offsets[rows]
        return slices(self.values, starts, self.offsets[rows + 1] - starts)


def slices(values: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> Ragged:
    """The rows `values[start : start + size]`."""
    shifts = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return Ragged.sized(sizes, values[shifts + np.arange(len(shifts))])
