"""Snapshot stores: fields and a mask over (time, x, y[, z])."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError
from lvmodes.fields import VELOCITY, expand_velocity, parse_fields, quantity_of
from lvmodes.store.draft import Draft
from lvmodes.store.fingerprint import Fingerprint
from lvmodes.store.group import Store
from lvmodes.tiling import Region, Shape, slab_shape

KIND = "snapshots"
ALL_TIMES = slice(None)
# A chunk is one slab of one snapshot. It is large enough to make the cost per chunk negligible,
# unless the slab over all time, which is what pod holds, would then grow past 64 MB.
_CHUNK_NODES = (1024, 32768)
_SLAB_VALUES = 16_000_000
# Many small snapshots share files and chunks, since each costs more than its few values.
_SHARD_NODES, _FEWEST_SHARDS = 1 << 18, 128


class Snapshots(ABC):
    """Read access to a snapshot store, whoever wrote it."""

    path: Path
    times: np.ndarray
    time_is_step: bool  # no time is known: `times` counts solver steps
    period: float | None
    coordinates: dict[str, np.ndarray]
    fields: list[str]
    nan_marks_ghosts = False  # there is no mask
    counted_axes: Sequence[str] = ()  # those without a coordinate, which count nodes

    @property
    def shape(self) -> Shape:
        return tuple(len(axis) for axis in self.coordinates.values())

    @property
    def mixes_units(self) -> bool:
        """Whether some axes measure length while others count nodes."""
        return 0 < len(self.counted_axes) < len(self.shape)

    @abstractmethod
    def read(self, field: str, region: Region = (), times: slice = ALL_TIMES) -> np.ndarray:
        """One field over (time, *space), 0 at ghost nodes."""

    @abstractmethod
    def read_mask(self, region: Region = (), times: slice = ALL_TIMES) -> np.ndarray:
        """True in the fluid, over (time, *space)."""

    @abstractmethod
    def slab(self, most_nodes: int) -> Shape:
        """The shape, within `most_nodes`, in which to read space over all time."""

    @abstractmethod
    def fingerprint(self, workers: int) -> Fingerprint: ...

    def hold(self, fields: Sequence[str], memory: int) -> int:
        """Load `fields` whole if that speeds up several passes and fits. Returns the bytes held."""
        return 0

    def snapshots_per_chunk(self) -> int:
        """Reading fewer at a time decodes each chunk several times."""
        return 1

    def not_finite_at(self, time: float) -> DataError:
        return DataError(
            f"{self.path} has NaN or infinite values in the fluid at time {time:g}. Mend them, "
            "or mask them out."
        )

    def select(self, fields: str | Sequence[str]) -> list[str]:
        """The stored fields that a `--fields` list means."""
        has_third = VELOCITY[2] in self.fields or (len(self.shape) == 3 and min(self.shape) > 1)
        selected = []
        for name in expand_velocity(parse_fields(fields), 3 if has_third else 2):
            found = (
                [name]
                if name in self.fields
                else [
                    field
                    for field in self.fields
                    if name.lower() in (field.lower(), quantity_of(field).lower())
                ]
            )
            if not found:
                raise DataError(
                    f"{self.path} has no field {name}. "
                    f"Choose --fields from: {', '.join(self.fields)}."
                )
            selected += found
        return list(dict.fromkeys(selected))


class OwnSnapshots(Snapshots):
    def __init__(self, store: Store) -> None:
        self._store, self.path = store, store.path
        self.times, self.coordinates = store["time"].read(), store.coordinates()
        results = store.record["results"]
        self.fields, self.period = results["fields"], results["period"]
        self.time_is_step = results["time_is_step"]

    def read(self, field: str, region: Region = (), times: slice = ALL_TIMES) -> np.ndarray:
        return self._store[field].read((times, *region))

    def read_mask(self, region: Region = (), times: slice = ALL_TIMES) -> np.ndarray:
        return self.read("mask", region, times)

    def slab(self, most_nodes: int) -> Shape:
        chunk = self._store["mask"].chunk[1:]
        return chunk if math.prod(chunk) <= most_nodes else slab_shape(chunk, most_nodes)

    def snapshots_per_chunk(self) -> int:
        return self._store["mask"].chunk[0]

    def fingerprint(self, workers: int) -> Fingerprint:
        return self._store.fingerprint(workers)


class SnapshotWriter:
    """Fills a draft a snapshot at a time, in any order and from any thread.

    Unless told to write them `singly`, it keeps snapshots until it has all of their group, which
    must therefore come from one process. The results that finish the draft must hold `fields`,
    `period` and `time_is_step`.
    """

    def __init__(
        self,
        draft: Draft,
        times: np.ndarray,
        coordinates: Mapping[str, np.ndarray],
        fields: Sequence[str],
        singly: bool = False,
    ) -> None:
        self._draft, self._numbers = draft, range(len(times))
        self._waiting: dict[int, dict[int, tuple[dict[str, np.ndarray], object]]] = {}
        write_axes(draft, times, coordinates)
        dims, space = ("time", *coordinates), tuple(len(axis) for axis in coordinates.values())
        slab = slab_shape(space, slab_nodes(len(times)))
        fitting = min(_SHARD_NODES // math.prod(space), len(times) // _FEWEST_SHARDS)
        most = 1 if singly else max(fitting, 1)
        chunks = math.ceil(most / (_CHUNK_NODES[1] // math.prod(slab)))
        chunk, self.group_size = (most // chunks, *slab), most - most % chunks
        shape, shard = (len(times), *space), (self.group_size, *space)
        dtypes = dict.fromkeys(fields, "float32") | {"mask": "bool"}
        self._arrays = {
            name: draft.create(name, dims, shape, dtype, shard, chunk)
            for name, dtype in dtypes.items()
        }

    def groups(self, done: Container[int]) -> list[range]:
        """The runs of snapshots that share files, without those that are `done`."""
        firsts = self._numbers[:: self.group_size]
        return [self._group(first) for first in firsts if first not in done]

    def write(
        self, index: int, fields: Mapping[str, np.ndarray], mask: np.ndarray, facts: object
    ) -> None:
        """Write one snapshot. After a stop, `Draft.logged` gives back its `facts`."""
        group = self._group(index - index % self.group_size)
        members = self._waiting.setdefault(group.start, {})
        members[index] = {**fields, "mask": mask}, facts
        if len(members) < len(group) or not self._waiting.pop(group.start, None):
            return
        corner, shards = (group.start, *[0] * mask.ndim), []
        for name, array in self._arrays.items():
            parts = [members[number][0][name] for number in group]
            shards.append(
                array.write_shard(corner, np.stack(parts) if parts[1:] else parts[0][None])
            )
        self._draft.log(shards, {number: members[number][1] for number in group})

    def _group(self, first: int) -> range:
        return self._numbers[first : first + self.group_size]


def slab_nodes(snapshots: int) -> int:
    return int(np.clip(_SLAB_VALUES // snapshots, *_CHUNK_NODES))


def same_grid(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]) -> bool:
    """Whether two sets of coordinates agree, to a thousandth of the spacing."""
    return list(first) == list(second) and all(
        a.shape == b.shape and np.allclose(a, b, 0, 1e-3 * np.ptp(a) / len(a))
        for a, b in zip(first.values(), second.values(), strict=True)
    )


def write_axes(draft: Draft, times: np.ndarray, coordinates: Mapping[str, np.ndarray]) -> None:
    for name, values in {"time": times, **coordinates}.items():
        draft.put(name, [name], np.asarray(values, np.float64))
