"""A series of files of gridded arrays, one after another in time."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.parallel import ordered_map
from lvmodes.readers.array_files import open_arrays
from lvmodes.readers.file_names import places_in_series
from lvmodes.readers.tensor import TIME, Tensor
from lvmodes.spacing import odd_gaps

_CACHED_VALUES, _READ_VALUES = 1 << 16, 1 << 20


@dataclass(frozen=True)
class ImportSettings:
    """The options of `lvmodes.import_` that decide its result."""

    array: list[str] | None = None
    axes: list[str] | None = None
    fields: list[str] | None = None
    spacing: float | None = None
    bounds: list[float] | None = None
    dt: float | None = None
    period: float | None = None
    length_scale: float = 1
    velocity_scale: float = 1


class GriddedSeries:
    def __init__(self, files: list[Path], settings: ImportSettings, scratch: Path) -> None:
        self.settings, self._scratch, self.notes = settings, scratch, list[str]()
        with self._opened(files[0]) as first:
            self.arrays, self.axes, self.whole_bytes = first.names, first.axes, first.whole_bytes
            self.fields, self._space = first.fields(settings.fields), first.space
            nodes, dt = self._nodes(first), settings.dt or first.scalar("dt")
            period = first.scalar("period") or 0
        # An axis that runs backwards, like the rows of an image, is turned round.
        self._turns = tuple(slice(None, None, 1 if v[0] <= v[-1] else -1) for v in nodes.values())
        self.coordinates = {axis: np.sort(values) for axis, values in nodes.items()}
        counts, stored = {}, {}
        for file in files:
            with self._opened(file) as tensor:
                self._require_alike(tensor, files[0], nodes)
                counts[file] = tensor.sizes[TIME]
                if not settings.dt and (times := tensor.coordinate(TIME)) is not None:
                    stored[file] = times
        self.time_is_step = len(stored) < len(files) and not dt
        self.period = settings.period
        if len(stored) == len(files):
            # A stored period is in the unit of the stored times.
            self.period = settings.period or (period if 0 < period < np.inf else None)
            self.files = sorted(files, key=lambda file: stored[file][0])
            self.times = np.concatenate([stored[file] for file in self.files])
        else:
            self.files, self.times = _by_name(files, counts, dt)
        if not (np.diff(self.times) > 0).all() or not np.isfinite(self.times).all():
            raise DataError(f"The times of {files[0]} do not ascend. Correct them, or give --dt.")
        if self.time_is_step and len(self.times) > 1:
            self.notes.append("No time is stored, so the time axis counts frames. --dt sets it.")
        self._starts = np.cumsum([0, *(counts[file] for file in self.files)]).tolist()

    def file_of(self, index: int) -> Path:
        return self.files[np.searchsorted(self._starts, index, side="right") - 1]

    def snapshots(
        self, most: int, done: Collection[int], workers: int
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """The number and the variables of each snapshot that is not `done`.

        From a file that interleaves them, up to `most` are read at a time.
        """
        for file, first, end in zip(self.files, self._starts, self._starts[1:], strict=False):
            with self._opened(file) as tensor:
                step = math.prod(self._space.values()) * len(self.fields)
                size = min(most, -(-_READ_VALUES // step)) if tensor.reads_steps_singly else most
                for start in range(first, end, size):
                    if wanted := [i for i in range(start, min(start + size, end)) if i not in done]:
                        variables = tensor.read(slice(start - first, start - first + size))
                        if not tensor.reads_steps_singly:
                            variables = list(ordered_map(in_c_order, variables, workers))
                        for i in wanted:
                            yield i, [v[i - start][self._turns] for v in variables]
                        del variables

    @contextmanager
    def _opened(self, file: Path) -> Iterator[Tensor]:
        with open_arrays(file, self._scratch) as stored:
            yield Tensor(file, stored, self.settings.array, self.settings.axes)

    def _nodes(self, tensor: Tensor) -> dict[str, np.ndarray]:
        spacing, bounds = self.settings.spacing, self.settings.bounds
        nodes: dict[str, np.ndarray] = {}
        if bounds is not None and len(bounds) != 2 * len(tensor.space):
            raise UsageError(
                f"The grid is {len(tensor.space)}D: --bounds takes a pair for each axis."
            )
        for i, (axis, size) in enumerate(tensor.space.items()):
            if bounds is not None or spacing is not None:
                ends = bounds[2 * i : 2 * i + 2] if bounds else [0, (size - 1) * (spacing or 0)]
                nodes[axis] = np.linspace(ends[0], ends[1], size)
                with suppress(DataError):  # the file's own still say which way the axis runs
                    if (own := tensor.coordinate(axis)) is not None and own[0] > own[-1]:
                        nodes[axis] = nodes[axis][::-1]
            elif (stored := tensor.coordinate(axis)) is None:
                nodes[axis] = np.arange(size) * self.settings.length_scale
                note = f"No {axis} is stored, so it counts nodes. --spacing or --bounds sets it."
                self.notes += [note] * (note not in self.notes)
            elif (np.diff(stored) > 0).all() or (np.diff(stored) < 0).all():
                nodes[axis] = stored * self.settings.length_scale
            else:
                raise DataError(
                    f"The {axis} of {tensor.path} neither ascends nor descends. Sort it."
                )
        return nodes

    def _require_alike(self, tensor: Tensor, first: Path, nodes: dict[str, np.ndarray]) -> None:
        alike = tensor.space == self._space and tensor.fields(self.settings.fields) == self.fields
        if not alike or not all(map(np.allclose, self._nodes(tensor).values(), nodes.values())):
            raise DataError(
                f"{tensor.path} and {first} differ in their grid or their fields. Give the files "
                "of one series."
            )


def in_c_order(values: np.ndarray) -> np.ndarray:
    """`values` with their last axis contiguous. A copy is made in planes that stay in the cache."""
    if values.strides[-1] == values.itemsize:
        return values
    ordered = np.empty(values.shape, values.dtype)
    rows = max(_CACHED_VALUES * values.shape[-2] // values.size, 1)
    for start in range(0, values.shape[-2], rows):
        ordered[..., start : start + rows, :] = values[..., start : start + rows, :]
    return ordered


def _by_name(
    files: list[Path], counts: dict[Path, int], dt: float | None
) -> tuple[list[Path], np.ndarray]:
    """Single frames keep the numbers in their names, so that a missing one shows."""
    count = sum(counts.values())
    if len(files) == 1:
        return files, np.arange(count) * (dt or 1.0)
    places, _ = places_in_series(files)
    ordered, places = [files[i] for i in np.argsort(places)], np.sort(places)
    if not dt and count == len(files):
        return ordered, places
    for i in odd_gaps(places)[:1] if np.diff(places).all() else [np.diff(places).argmin()]:
        raise DataError(
            f"The numbers of {ordered[i]} and {ordered[i + 1].name} break the even order of the "
            "series. Add the missing files, or leave out the duplicate."
        )
    return ordered, np.arange(count) * (dt or 1.0)
