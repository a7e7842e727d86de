"""A modal store as a function: snapshots to chronos, and chronos back to snapshots."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from lvmodes.store.array import StoredArray


class Arrays(Protocol):
    """A finished store, or a draft."""

    def __getitem__(self, name: str) -> StoredArray: ...


class Model(ABC):
    """Works on fluctuations: (n, field, *space) snapshots less their centre, over their scale."""

    frozen: np.ndarray  # (r,): the value of each chronos that leaves its mode out
    held_bytes: int  # the memory that the model takes
    snapshot_bytes = 0  # and that which it needs for each snapshot that it is given at once
    concurrent = False  # several threads may use it, and a few snapshots at a time are enough

    @abstractmethod
    def encode(self, fluctuations: np.ndarray) -> np.ndarray:
        """The (n, r) chronos."""

    @abstractmethod
    def decode(self, chronos: np.ndarray) -> np.ndarray:
        """The fluctuations, in float32."""


class Basis:
    """m stored fields over (member, field, *space). Beyond `room` bytes, each use reads them."""

    def __init__(self, array: StoredArray, room: int) -> None:
        self._array, member = array, 4 * math.prod(array.shape[1:])
        self._at_once = int(np.clip(room // member, 1, array.shape[0]))
        self._kept = array.read() if self._at_once == array.shape[0] else None
        self.held_bytes, self.held = self._at_once * member, self._kept is not None

    def project(self, fields: np.ndarray) -> np.ndarray:
        """The (n, m) inner products with n sets of fields."""
        rows = fields.reshape(len(fields), -1)
        return np.hstack([_products(rows, members) for _, members in self._parts()])

    def combine(self, amplitudes: np.ndarray) -> np.ndarray:
        """The n sums of the members with (n, m) weights."""
        sums = (amplitudes[:, cut].astype(np.float32) @ members for cut, members in self._parts())
        return reduce(operator.iadd, sums).reshape(-1, *self._array.shape[1:])

    def _parts(self) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, self._array.shape[0], self._at_once):
            cut = slice(start, start + self._at_once)
            members = self._array.read((cut,)) if self._kept is None else self._kept
            yield cut, members.reshape(len(members), -1)


class PodModel(Model):
    def __init__(self, arrays: Arrays, room: int) -> None:
        self._modes = Basis(arrays["modes"], room)
        self.frozen, self.held_bytes = np.zeros(arrays["modes"].shape[0]), self._modes.held_bytes
        self.concurrent = self._modes.held

    def encode(self, fluctuations: np.ndarray) -> np.ndarray:
        return self._modes.project(fluctuations)

    def decode(self, chronos: np.ndarray) -> np.ndarray:
        return self._modes.combine(chronos)


@dataclass(frozen=True)
class Centres:
    """What a model takes from each snapshot: nothing, `mean`, or the mean of its phase."""

    array: StoredArray | None = None
    phases: np.ndarray | None = None  # (K,): each snapshot's member of `array`, if it has members

    @cached_property
    def _mean(self) -> np.ndarray | None:
        return self.array.read() if self.array else None

    def of(self, cut: slice) -> np.ndarray | None:
        """For a cut of the snapshots, an array that broadcasts against them."""
        if self.array is None or self.phases is None:
            return self._mean
        return np.vstack([self.array.read((slice(p, p + 1),)) for p in self.phases[cut]])


def _products(rows: np.ndarray, members: np.ndarray) -> np.ndarray:
    """rows @ members', in runs that are short enough for float32 sums."""
    run = 8192
    total = np.zeros((len(rows), len(members)))
    for start in range(0, rows.shape[1], run):
        total += rows[:, start : start + run] @ members[:, start : start + run].T
    return total
