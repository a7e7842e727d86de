"""Snapshots as an operator sees them: inputs and targets, their scales, and their baselines."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.fields import VELOCITY, quantity_of, velocity_along
from lvmodes.modal.sampling import phase_numbers
from lvmodes.modal.scores import Baselines
from lvmodes.parallel import Memo
from lvmodes.stages.naming import fields_tag
from lvmodes.store.snapshots import Snapshots


@dataclass(frozen=True)
class Roles:
    """The fields that go in and those that come out. They differ only when velocity is fused."""

    inputs: list[str]
    targets: list[str]

    @classmethod
    def chosen(cls, source: Snapshots, task: str, fields: str | Sequence[str] | None) -> "Roles":
        """By default the vorticity, else the velocity, else a store's only quantity."""
        if task == "fuse":
            # A plane without w has u and v, whatever its axes.
            along = velocity_along(source.coordinates) if "w" in source.fields else VELOCITY
            velocity = source.select(along[: len(source.shape)])
            named = source.select("p" if fields is None else fields)
            others = [name for name in named if name not in VELOCITY]
            if len(others) != 1 or (named != others and not set(velocity) <= set(named)):
                raise UsageError(
                    f"--task fuse maps the whole velocity to one other field, and --fields names "
                    f"{','.join(named)}. Name only the field to predict, such as p."
                )
            return cls(velocity, others)
        names = source.select(_default_quantity(source) if fields is None else fields)
        return cls(names, names)

    def tag(self, source: Snapshots) -> str | None:
        """For a store's name: nothing if the fields are the default."""
        default = "pressure" if self.fuses else _default_quantity(source)
        with suppress(DataError):  # the store need not hold the default
            if self.targets == source.select(default):
                return None
        return fields_tag(self.targets, source.fields) or "velocity"

    @property
    def fuses(self) -> bool:
        return self.inputs != self.targets

    @property
    def quantities(self) -> list[str]:
        """Those of the targets."""
        return list(dict.fromkeys(map(quantity_of, self.targets)))

    def squares(self, values: np.ndarray) -> np.ndarray:
        """The sum of squares of each of `quantities`, from `values` over (target, *space)."""
        by_field = np.square(values, dtype=np.float64).reshape(len(values), -1).sum(axis=1)
        return np.bincount([self.quantities.index(quantity_of(f)) for f in self.targets], by_field)


def _default_quantity(source: Snapshots) -> str:
    stored = {quantity_of(field).lower() for field in source.fields}
    return (
        stored.pop() if len(stored) == 1 else "vorticity" if "vorticity" in stored else "velocity"
    )


class Frame(NamedTuple):
    """One snapshot in physical units, 0 at ghost nodes."""

    inputs: np.ndarray  # (field, *space)
    targets: np.ndarray
    mask: np.ndarray


class Frames:
    """Reads frames, and keeps as many as fit in `memory` bytes.

    A fused target loses its mean over the fluid: the velocity does not determine that level.
    """

    def __init__(self, source: Snapshots, roles: Roles, memory: int) -> None:
        self.source, self.roles = source, roles
        self.has_targets = set(roles.targets) <= set(source.fields)  # else they read as 0
        frame_bytes = math.prod(source.shape) * (4 * len({*roles.inputs, *roles.targets}) + 1)
        self._kept = Memo[Frame](max(memory // frame_bytes, 2))

    def __len__(self) -> int:
        return len(self.source.times)

    def __getitem__(self, index: int) -> Frame:
        return self._kept.get(int(index), lambda: self._read(int(index)))

    def magnitudes(self, training: np.ndarray) -> dict[str, dict[str, float]]:
        """Each quantity's `rms` in the fluid and its `peak`, over the `training` snapshots."""
        names = np.array([quantity_of(field) for field in self.roles.inputs + self.roles.targets])
        squares, peaks, nodes = np.zeros(len(names)), np.zeros(len(names)), 0
        for frame in map(self.__getitem__, training):
            values = np.concatenate([frame.inputs, frame.targets]).reshape(len(names), -1)
            squares += np.square(values, dtype=np.float64).sum(axis=1)
            peaks, nodes = np.maximum(peaks, np.abs(values).max(axis=1)), nodes + frame.mask.sum()
        if flat := [name for name in names if not peaks[names == name].any()]:
            raise DataError(
                f"{self.source.path} has no {flat[0]} to learn from in its training snapshots. "
                "Choose other --fields."
            )
        return {
            str(name): {
                "rms": float(np.sqrt(squares[names == name].mean() / nodes)),
                "peak": float(peaks[names == name].max()),
            }
            for name in names
        }

    def baselines(
        self, scored: np.ndarray, training: np.ndarray, period: float | None
    ) -> list[Baselines]:
        """For each quantity, the errors of 0, the training mean and the phase mean as guesses."""
        phases = phase_numbers(self.source.times, period)[0] if period else None
        energy = np.array([self.roles.squares(self[index].targets) for index in scored])
        about_mean = self._about_means(np.zeros(len(self), int), scored, training)
        about_phase = None if phases is None else self._about_means(phases, scored, training)
        assert about_mean is not None
        return [
            Baselines(
                energy[:, i], about_mean[:, i], None if about_phase is None else about_phase[:, i]
            )
            for i in range(energy.shape[1])
        ]

    def _about_means(
        self, groups: np.ndarray, scored: np.ndarray, training: np.ndarray
    ) -> np.ndarray | None:
        """(scored, quantity), from the training mean of each one's group; None if one has none."""
        distances = np.empty((len(scored), len(self.roles.quantities)))
        for group in np.unique(groups[scored]):
            members = training[groups[training] == group]
            if not len(members):
                return None
            mean = sum(self[index].targets.astype(np.float64) for index in members) / len(members)
            for place in np.flatnonzero(groups[scored] == group):
                distances[place] = self.roles.squares(self[scored[place]].targets - mean)
        return distances

    def _read(self, index: int) -> Frame:
        now = slice(index, index + 1)

        def stacked(fields: list[str]) -> np.ndarray:
            values = np.concatenate([self.source.read(field, times=now) for field in fields])
            if not np.isfinite(values).all():
                raise self.source.not_finite_at(self.source.times[index])
            return values

        mask = self.source.read_mask(times=now)[0]
        inputs = targets = stacked(self.roles.inputs).astype(np.float32, copy=False)
        if not self.has_targets:
            targets = np.zeros_like(inputs[:1])
        elif self.roles.fuses:
            levelled = stacked(self.roles.targets).astype(np.float64)
            fluid = levelled[0, mask]
            if fluid.size:  # the mean of equal values can be rounded off them
                levelled -= np.clip(fluid.mean(), fluid.min(), fluid.max())
            targets = (levelled * mask).astype(np.float32)
        return Frame(inputs, targets, mask)
