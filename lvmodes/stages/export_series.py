"""Each kind of store as the `Series` that the formats of `export` are written from."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError
from lvmodes.exporting.series import Fields, Series, Stack
from lvmodes.resources import Resources
from lvmodes.store.array import StoredArray
from lvmodes.store.group import Store
from lvmodes.store.modes import Modes
from lvmodes.store.opening import open_input_of
from lvmodes.store.snapshots import Snapshots

_READ_BYTES = (1_000_000, 256_000_000)  # the least that is worth a read, and the most
_READ_COPIES = 4  # decoding, transposing and masking, while the last read is still in use
_STEP_COPIES = 6  # of a step that is being encoded: two steps, each rearranged and compressed


class _Reader:
    """Reads stacks over (step, *space), with each axis put into ascending order."""

    def __init__(
        self,
        path: Path,
        coordinates: Mapping[str, np.ndarray],
        node_bytes: int,
        resources: Resources,
        together: int = 1,
    ) -> None:
        self.coordinates = {axis: np.unique(nodes) for axis, nodes in coordinates.items()}
        for axis, nodes in self.coordinates.items():
            if len(nodes) < len(coordinates[axis]) or not np.isfinite(nodes).all():
                raise DataError(
                    f"The {axis} of {path} has repeated or missing values. Give each node its own."
                )
        self._orders = {
            axis: np.argsort(nodes)
            for axis, nodes in enumerate(coordinates.values())
            if (np.diff(nodes) < 0).any()
        }
        step = node_bytes * math.prod(map(len, coordinates.values()))
        most = min(resources.array_memory // (2 * _READ_COPIES), _READ_BYTES[1])
        self._at_once = max(min(max(together, _READ_BYTES[0] // step), most // step), 1)
        self.workers = resources.workers_within(
            shared=_READ_COPIES * self._at_once * step,
            each=_STEP_COPIES * step,
            job=f"Exporting {path.name}",
            remedy="export fewer --fields",
        )

    def ascending(self, values: np.ndarray) -> np.ndarray:
        """`values` lies over (..., *space)."""
        for axis, order in self._orders.items():
            values = values.take(order, axis - len(self.coordinates))
        return values

    def stack(self, count: int, read: Callable[[slice], Sequence[np.ndarray]]) -> Stack:
        """`read` gives each field over (step, *space), for a cut of the steps."""

        def steps() -> Iterator[Fields]:
            for start in range(0, count, self._at_once):
                fields = read(slice(start, start + self._at_once))
                yield from zip(*map(self.ascending, fields), strict=True)

        return Stack(count=count, read=steps)

    def members(self, *arrays: StoredArray) -> Stack:
        """From arrays over (step, [field,] *space)."""
        shape = tuple(map(len, self.coordinates.values()))

        def read(cut: slice) -> list[np.ndarray]:
            parts = (array.read((cut,)) for array in arrays)
            return [f for part in parts for f in part.reshape(len(part), -1, *shape).swapaxes(0, 1)]

        return self.stack(arrays[0].shape[0], read)


def of_snapshots(source: Snapshots, fields: list[str], resources: Resources) -> Series:
    corner = (slice(0, 1),) * len(source.shape)
    dtype = np.result_type(np.float32, *(source.read(f, corner, slice(0, 1)) for f in fields))
    reader = _snapshot_reader(source, dtype.itemsize * len(fields) + 1, resources)

    def read(cut: slice) -> list[np.ndarray]:
        return [source.read(name, times=cut).astype(dtype, copy=False) for name in fields]

    return Series(
        name="tensor",
        fields=fields,
        dtype=dtype,
        coordinates=reader.coordinates,
        step_name=time_name(source.time_is_step),
        steps=source.times,
        values=reader.stack(len(source.times), read),
        mask=_masks(source, reader),
        tables={"period": np.array([source.period], float)} if source.period else {},
        workers=reader.workers,
    )


def of_modes(saved: Modes, resources: Resources) -> tuple[Series, list[str]]:
    """The mask is true at the nodes that are ever in the fluid."""
    store, notes = saved.store, []
    reader = _Reader(saved.path, saved.coordinates, 4 * len(saved.fields), resources)
    fluid = None
    if source := open_input_of(store, resources.workers):
        fluid = np.zeros(saved.shape, bool)
        for (mask,) in _masks(source, _snapshot_reader(source, 4, resources)).read():
            fluid |= mask
    else:
        notes.append(
            f"The snapshots that made {saved.path.name} are not beside it, so there is no mask "
            "and no node is hidden."
        )
    small = [
        name
        for name in store.record["arrays"]
        if name not in ("time", "mode", "field")
        and set(store[name].sizes) <= {"time", "mode", "field"}
    ]
    times = {time_name(saved.results["time_is_step"]): saved.times}
    return Series(
        name="modes",
        fields=saved.fields,
        dtype=np.dtype(np.float32),
        coordinates=reader.coordinates,
        step_name="mode",
        steps=np.arange(1.0, saved.rank + 1),
        values=reader.members(store["modes"]),
        mask=None if fluid is None else Stack(count=1, read=partial(iter, [[fluid]])),
        mean=list(reader.ascending(store["mean"].read())) if "mean" in store else None,
        phase_mean=reader.members(store["phase_mean"]) if "phase_mean" in store else None,
        tables=times | {name: store[name].read() for name in small},
        workers=reader.workers,
    ), notes


def of_latents(store: Store, resources: Resources) -> Series:
    """Of an operator store, or of the snapshots that one has rebuilt."""
    dims = [dim for dim in store["latent"].sizes if dim not in ("time", "channel")]
    coordinates = {dim.removeprefix("latent_"): store[dim].read() for dim in dims}
    channels = store["latent"].sizes.get("channel")
    fields = [f"latent_{i + 1}" for i in range(channels)] if channels else ["latent"]
    arrays = [store["latent"]]
    if "latent_velocity" in store:
        arrays.append(store["latent_velocity"])
        fields += [f"latent_velocity_{axis}" for axis in coordinates]
    reader, times = _Reader(store.path, coordinates, 4 * len(fields), resources), store["time"]
    return Series(
        name="latent",
        fields=fields,
        dtype=np.dtype(np.float32),
        coordinates=reader.coordinates,
        step_name=time_name(store.record["results"]["time_is_step"]),
        steps=times.read(),
        values=reader.members(*arrays),
        workers=reader.workers,
    )


def time_name(time_is_step: bool) -> str:
    return "step" if time_is_step else "time"


def _snapshot_reader(source: Snapshots, node_bytes: int, resources: Resources) -> _Reader:
    together = source.snapshots_per_chunk()
    return _Reader(source.path, source.coordinates, node_bytes, resources, together)


def _masks(source: Snapshots, reader: _Reader) -> Stack:
    return reader.stack(len(source.times), lambda cut: [source.read_mask(times=cut)])
