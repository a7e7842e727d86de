"""What `interpolate` would do with a series: its snapshots, times, grid and cost."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lvmodes.errors import DataError, UsageError, check_positive
from lvmodes.fields import parse_fields
from lvmodes.grid.cartesian import Grid, GridOptions
from lvmodes.grid.transfer import volume_of
from lvmodes.modal.sampling import check_period
from lvmodes.parallel import Crew
from lvmodes.progress import track
from lvmodes.readers.damage import reading
from lvmodes.readers.discovery import Series
from lvmodes.readers.file_names import Inputs
from lvmodes.readers.frame import Frame, Header
from lvmodes.readers.motion import MOTIONS
from lvmodes.readers.survey import Choice, Entry, Survey
from lvmodes.readers.timeline import Timing, arrange, blends, bridged
from lvmodes.readers.walls import Walls
from lvmodes.store.fingerprint import Fingerprint, digest_of_file

Item = TypeVar("Item")
Value = TypeVar("Value")

_MEMORY_PER_FILE_BYTE = 12  # a mesh is several times larger unpacked, and larger again while built
_POSITIVE = ("dt", "solver_dt", "resample", "stride", "length_scale", "velocity_scale")


@dataclass
class Settings:
    """The options of `lvmodes.interpolate` that decide its result, checked and as JSON has them."""

    shape: Any = None
    spacing: float | None = None
    bounds: Any = None
    fields: Any = None
    dt: float | None = None
    solver_dt: float | None = None
    period: float | None = None
    time_range: Any = None
    stride: int = 1
    resample: float | None = None
    zones: Any = None
    motion: str = "auto"
    displacement: str | None = None
    length_scale: float = 1
    velocity_scale: float = 1

    def __post_init__(self) -> None:
        def listed(kind: Callable[[Any], Any], values: Any) -> list[Any] | None:
            return None if values is None else [kind(value) for value in np.ravel(values)]

        self.shape, self.bounds = listed(int, self.shape), listed(float, self.bounds)
        self.time_range = listed(
            lambda time: time if time is None else float(time), self.time_range
        )
        self.fields = None if self.fields is None else parse_fields(self.fields)
        zones = self.zones.split(",") if isinstance(self.zones, str) else self.zones
        self.zones = zones and sorted({str(zone).strip() for zone in zones})
        check_positive({name: getattr(self, name) for name in _POSITIVE})
        if self.motion not in MOTIONS:
            raise UsageError(f"--motion is one of {', '.join(MOTIONS)}, not {self.motion!r}.")
        check_period(self.period)
        self.grid_options(), self.timing()

    def grid_options(self) -> GridOptions:
        return GridOptions(self.shape, self.spacing, self.bounds)

    def timing(self) -> Timing:
        return Timing(self.dt, self.solver_dt, self.time_range, self.stride)


class Checker:
    """Runs a check on each file in parallel. With `problems`, it lists faults and goes on."""

    def __init__(self, series: Series, crew: Crew, problems: list[str] | None = None) -> None:
        largest = max((file.stat().st_size for file in series.files if file.exists()), default=0)
        fitting = crew.resources.array_memory // (_MEMORY_PER_FILE_BYTE * largest + 1)
        self.workers = max(min(crew.resources.workers, fitting), 1)
        self._crew, self._problems = crew, problems

    def __call__(
        self,
        function: Callable[[Item], Value],
        items: Sequence[Item],
        doing: str = "Checking meshes",
    ) -> list[tuple[Item, Value]]:
        """The items that pass, each with its value."""
        attempt = function if self._problems is None else partial(_attempt, function)
        runs = self._crew.runs(range(len(items)), self.workers, quick=True)
        outcomes = self._crew.map(lambda run: [attempt(items[i]) for i in run], runs, self.workers)
        with track(doing, len(items)) as advance:
            return self._passed(items, chain.from_iterable(outcomes), advance)

    def entries(self, series: Series, fingerprint: Fingerprint | None = None) -> list[Entry]:
        """Read each frame's header, and for `fingerprint` its files, while they are cached."""
        hashers = {file: frame for frame in series.frames[::-1] for file in frame.files}
        hashed = [
            (frame, [file for file in frame.files if fingerprint and hashers[file] is frame])
            for frame in series.frames
        ]
        found = self(_read_header, hashed, "Checking files")
        entries = [Entry(frame, header) for (frame, _), (header, _) in found]
        if fingerprint:
            for (_, files), (_, digests) in found:
                fingerprint.learn(dict(zip(files, digests, strict=True)))
        heeded = (_attempt(entry.frame.heed, entry.header) for entry in entries)
        return [entry for entry, _ in self._passed(entries, heeded)]

    def _passed(
        self,
        items: Sequence[Item],
        outcomes: Iterable[Value | DataError],
        advance: Callable[[int], None] = lambda count: None,
    ) -> list[tuple[Item, Value]]:
        passed = []
        for item, outcome in zip(items, outcomes, strict=True):
            if not isinstance(outcome, DataError):
                passed.append((item, outcome))
            elif self._problems is None:
                raise outcome
            elif str(outcome) not in self._problems:
                self._problems.append(str(outcome))
            advance(1)
        if not passed and self._problems:
            raise DataError(self._problems.pop())
        return passed


def _attempt(function: Callable[[Item], Value], item: Item) -> Value | DataError:
    try:
        return function(item)
    except DataError as error:
        return error


def _read_header(task: tuple[Frame, list[Path]]) -> tuple[Header, list[str]]:
    frame, files = task
    with reading(frame.label):
        return frame.header(), [digest_of_file(file) for file in files]


class Plan:
    def __init__(
        self, entries: Sequence[Entry], settings: Settings, walls: Walls | None, check: Checker
    ) -> None:
        self.settings, scale = settings, settings.length_scale
        self.timeline = timeline = arrange(entries, settings.timing())
        self.blends = blends(timeline.times, settings.resample)
        _check_period(timeline.times, timeline.time_is_step, settings.period)
        choice = Choice(
            settings.fields, settings.zones, settings.motion, settings.displacement, check.workers
        )
        survey = Survey(timeline.entries, entries, choice, walls)
        self.snapshots = survey.snapshots(check)
        self.notes = [*survey.notes, *timeline.notes, *bridged(timeline.times, settings.resample)]
        extents = scale * np.array([snapshot.extent for snapshot in self.snapshots])
        self.extent = np.column_stack([extents[..., 0].min(0), extents[..., 1].max(0)])
        self.fields, mesh = self.snapshots[0].fields, self.snapshots[0].mesh()
        with reading(self.snapshots[0].label):
            self.volume = volume_of(mesh.wall or mesh) * scale ** len(self.extent)
        topology, cells = mesh.topology, len(mesh.topology.cells.shape)
        # Tetrahedra outnumber their nodes, and the nodes of polyhedra outnumber them.
        density = min(topology.node_count, cells) / self.volume
        if (settings.spacing or 0) > (longest := np.ptp(self.extent, axis=1).max()):
            raise UsageError(
                f"--spacing {settings.spacing:g} exceeds the whole fluid, which is {longest:.3g} "
                "long. Give it in the unit of the mesh, or convert that with --length-scale."
            )
        self.grid = Grid.chosen(settings.grid_options(), self.extent, density)
        self._mesh_bytes = topology.nbytes + 100 * (topology.node_count + cells)
        self._nodes_per_cell = len(topology.cells.nodes.values) / cells
        # Each snapshot is taken to fill the same share of its box as the first.
        boxes = np.ptp(extents, axis=2).prod(axis=1)
        nodes = np.minimum(
            self.volume * boxes / boxes[0] / self.grid.spacing.prod(), float(self.grid.size)
        )
        self._mean_fluid_nodes, self._fluid_nodes = float(nodes.mean()), float(nodes.max())

    @property
    def disk_bytes(self) -> float:
        """Ghost nodes compress to almost nothing."""
        nodes = self._mean_fluid_nodes + self.grid.size / 200
        return len(self.blends) * (4 * len(self.fields) + 1) * nodes

    @property
    def bytes_per_worker(self) -> float:
        weights = self._fluid_nodes * (36 + 8 * self._nodes_per_cell)
        values = (
            self.grid.size * (1 + 4 * 4 * math.ceil(len(self.fields) / 4)) + 8 * self._fluid_nodes
        )
        return 2 * self._mesh_bytes + 2 * weights + values * (5 if self.settings.resample else 1)

    @property
    def meshes(self) -> int:
        return len({snapshot.geometry for snapshot in self.snapshots})

    @property
    def cells(self) -> list[int]:
        return [extreme(snapshot.cells for snapshot in self.snapshots) for extreme in (min, max)]


def walls_of(wall: Inputs | None, series: Series) -> Walls | None:
    return None if wall is None else Walls(wall, len(series.frames))


def _check_period(times: np.ndarray, time_is_step: bool, period: float | None) -> None:
    if period and time_is_step and len(times) > 1 and period < 2 * np.diff(times).min():
        raise UsageError(
            f"The files hold no times, so --period {period:g} would count solver steps. "
            "Give --dt or --solver-dt too."
        )
