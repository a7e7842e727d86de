"""A series of files of gridded arrays, one after another in time."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.fields import AXES, VELOCITY, expand_velocity, parse_fields
from lvmodes.parallel import ordered_map
from lvmodes.readers.array_files import Stored, open_arrays
from lvmodes.readers.file_names import TIMES_FROM_NAMES, places_in_series, replaced, uneven
from lvmodes.readers.tensor import LAYOUT, TIME, VARIABLE, Tensor, leaf
from lvmodes.spacing import odd_gaps, usual_gap

_CACHED_VALUES, _READ_VALUES = 1 << 16, 1 << 20
_MISSING = 1.5  # usual gaps: a longer one is no jitter of a clock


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
        with open_arrays(files[0], scratch) as arrays:
            first = self._tensor(files[0], arrays)
            self.arrays, self.axes, self.whole_bytes = first.names, first.axes, first.whole_bytes
            self.fields, self._space = first.fields(settings.fields), first.space
            self._check_fields(first, arrays)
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
                with suppress(*[DataError] * bool(settings.dt)):
                    if (times := tensor.coordinate(TIME)) is not None:
                        stored[file] = times
        self.period, self.time_is_step = settings.period, False
        if len(stored) == len(files) and (not settings.dt or _distinct(stored)):
            self.files, self.times = _by_time(stored)
            if settings.dt:
                self._replace_times(settings.dt)
            elif 0 < period < np.inf:  # it is in the unit of the stored times
                self.period = settings.period or period
        else:
            self._count_times(files, counts, dt)
        if not (np.diff(self.times) > 0).all() or not np.isfinite(self.times).all():
            raise DataError(
                f"The times of {files[0]} do not ascend. Sort them, or if they repeat, give --dt."
            )
        self.notes += uneven(self.times)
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
            yield self._tensor(file, stored)

    def _tensor(self, file: Path, stored: Mapping[str, Stored]) -> Tensor:
        names = self.settings.array or _arrays_named(stored, self.settings)
        return Tensor(file, stored, names, self.settings.axes)

    def _check_fields(self, first: Tensor, stored: Mapping[str, Stored]) -> None:
        if LAYOUT in stored and not self.settings.array:
            own = first.fields(None)
            if own != self.fields and sorted(own) == sorted(self.fields):
                raise UsageError(f"{first.path} holds {','.join(own)} in order. Drop --fields.")
        if self.settings.velocity_scale != 1 and not set(VELOCITY) & set(self.fields):
            raise UsageError(
                f"--velocity-scale multiplies u, v and w, and the fields are "
                f"{', '.join(self.fields)}. Name them with --fields."
            )
        masks = [name for name in stored if leaf(name) == "mask" and name not in first.names]
        if masks and LAYOUT not in stored:
            self.notes.append(
                f"The array {masks[0]} is not used, since it may mark the fluid or the rest. Only "
                "NaN marks ghost nodes."
            )

    def _replace_times(self, dt: float) -> None:
        gaps, usual = np.diff(self.times), usual_gap(self.times)
        for i in np.flatnonzero((gaps < 0) | (gaps > _MISSING * usual))[:1]:
            raise DataError(
                f"--dt needs evenly spaced snapshots in order, but the times of {self.files[0]} go "
                f"from {self.times[i]:g} to {self.times[i + 1]:g}. Sort them, add the missing "
                "snapshots, or leave out --dt."
            )
        given = dt * np.arange(len(self.times))
        self.notes += replaced(self.times, given)
        self.times = given

    def _count_times(self, files: list[Path], counts: dict[Path, int], dt: float | None) -> None:
        self.files, self.times, named = _by_name(files, counts, dt)
        self.time_is_step = not dt and not named
        if len(self.times) == 1 or self.settings.dt:
            return
        if dt:  # it may also be the solver's step, or the delay between two laser pulses
            source = f"The dt in {files[0].name}, {dt:g}, is taken as the time between snapshots."
        elif named:
            source = TIMES_FROM_NAMES
        else:
            source = "No time is stored, so the time axis counts frames."
        self.notes.append(f"{source} --dt sets it.")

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


def _arrays_named(stored: Mapping[str, Stored], settings: ImportSettings) -> list[str] | None:
    """Where each field has an array of its own, `fields` chooses among them and renames none."""
    if not settings.fields or not settings.axes or VARIABLE in settings.axes or LAYOUT in stored:
        return None
    fields = {name: "p" if leaf(name) == "pressure" else leaf(name) for name in stored}
    wanted = expand_velocity(parse_fields(settings.fields), len(set(AXES) & set(settings.axes)))
    found = [[name for name in stored if fields[name] == field.lower()] for field in wanted]
    if max(map(len, found)) > 1 or not (all(found) or {"u", "v"} <= set(fields.values())):
        return None
    return [names[0] if names else field for names, field in zip(found, wanted, strict=True)]


def _distinct(stored: dict[Path, np.ndarray]) -> bool:
    times = np.concatenate(list(stored.values()))
    return bool(np.isfinite(times).all()) and len(np.unique(times)) == len(times)


def _by_time(stored: dict[Path, np.ndarray]) -> tuple[list[Path], np.ndarray]:
    files = sorted(stored, key=lambda file: stored[file][0])
    return files, np.concatenate([stored[file] for file in files])


def _by_name(
    files: list[Path], counts: dict[Path, int], dt: float | None
) -> tuple[list[Path], np.ndarray, bool]:
    """Single frames keep the numbers in their names, so that a missing one shows.

    Also returns whether those numbers are times.
    """
    count = sum(counts.values())
    if len(files) == 1:
        return files, np.arange(count) * (dt or 1.0), False
    places, are_times = places_in_series(files)
    ordered, places = [files[i] for i in np.argsort(places)], np.sort(places)
    if not dt and count == len(files):
        return ordered, places, are_times
    for i in odd_gaps(places)[:1] if np.diff(places).all() else [np.diff(places).argmin()]:
        raise DataError(
            f"The numbers of {ordered[i]} and {ordered[i + 1].name} break the even order of the "
            "series. Add the missing files, or leave out the duplicate."
        )
    return ordered, np.arange(count) * (dt or 1.0), False
