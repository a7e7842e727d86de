"""What every format is written from: fields on a grid, step after step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from lvmodes.parallel import ordered_map
from lvmodes.progress import track

Value = TypeVar("Value")
Fields = Sequence[np.ndarray]  # each over space


@dataclass(frozen=True, kw_only=True)
class Stack:
    """An array that may not fit into memory. Each call of `read` yields its steps in order."""

    count: int
    read: Callable[[], Iterator[Fields]]


@dataclass(frozen=True, kw_only=True)
class Series:
    name: str  # of the array of all its values: tensor, modes or latent
    fields: list[str]
    dtype: np.dtype
    coordinates: dict[str, np.ndarray]  # of the nodes, ascending
    step_name: str  # time, step (where no time is known) or mode
    steps: np.ndarray
    values: Stack
    mask: Stack | None = None  # true in the fluid: at each step, or once for all
    mean: Fields | None = None
    phase_mean: Stack | None = None
    tables: dict[str, np.ndarray] = field(default_factory=dict)  # small arrays, such as chronos
    workers: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.coordinates.values()))


def encoded(
    encode: Callable[..., Value], steps: Iterator[tuple[Fields, ...]], count: int, workers: int
) -> Iterator[Value]:
    """`encode(*step)` for each of `count` steps, in order, while the next ones are being read."""
    with track("Exporting", count) as advance:
        for value in ordered_map(lambda step: encode(*step), steps, workers):
            yield value
            advance(1)


def interleaved(fields: Fields) -> np.ndarray:
    """([z,] y, x, field) in C order, as VTK and MATLAB have it, from fields over (x, y[, z])."""
    first = fields[0]
    block = np.empty((*first.shape[::-1], len(fields)), first.dtype)
    # A plane at a time stays in the cache, and is three times as fast as all at once.
    for cut in [np.s_[:, y] for y in range(first.shape[1])] if first.ndim == 3 else [()]:
        for index, values in enumerate(fields):
            block[cut][..., index] = values[cut].T
    return block
