"""From the frames of any format to snapshots: the mesh where it is, and fields by their names."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from lvmodes.errors import DataError, UsageError, about
from lvmodes.fields import quantity_of
from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage, reading
from lvmodes.readers.frame import Frame, Header, Zones
from lvmodes.readers.mesh import Mesh, Topology
from lvmodes.readers.motion import Motion
from lvmodes.readers.names import Column, find_columns
from lvmodes.readers.planes import flat_axes, leaves_plane, plane_note, plane_order
from lvmodes.readers.snapshot import Field, Snapshot
from lvmodes.readers.walls import Walls
from lvmodes.store.fingerprint import digest_of
from lvmodes.vectors import padded

Item = TypeVar("Item")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Choice:
    """The user's choices. None leaves them to the files."""

    fields: list[str] | None  # as `lvmodes.fields.parse_fields` gives them
    zones: Zones
    motion: str
    displacement: str | None
    workers: int  # how many meshes are in use at a time


class Entry(NamedTuple):
    frame: Frame
    header: Header
    number: int = 0  # its place in time, among all the frames


class _Findings(NamedTuple):
    """What the check of one entry gives back: small, since it may come from another node."""

    geometry: str
    extent: np.ndarray
    cells: int
    columns: dict[str, Column]
    moves: bool


class Each(Protocol):
    """Calls a function on each of some items, in parallel, and pairs them with the values."""

    def __call__(
        self, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> list[tuple[Item, Value]]: ...


class Survey:
    """Checks `entries`, chosen from `series`, as far as it can without their values."""

    def __init__(
        self, entries: Sequence[Entry], series: Sequence[Entry], choice: Choice, walls: Walls | None
    ) -> None:
        self._entries, self._choice, self._walls = entries, choice, walls
        self._topologies: Memo[Topology] = Memo(choice.workers)
        self._points: Memo[np.ndarray] = Memo(choice.workers)
        self._extents: Memo[np.ndarray] = Memo(len(entries))
        self._found_columns: Memo[dict[str, Column]] = Memo(2)  # with and without w
        self._motion = Motion(
            choice.motion,
            choice.displacement,
            [entry.header for entry in entries],
            [entry.header for entry in series],
        )
        self._last = last = entries[-1]  # the first is often a fluid at rest
        if walls and last.frame.has_cells:
            raise UsageError(f"--wall is for lists of points, and {last.frame.file} has cells.")
        self.notes = list(next((e.header.notes for e in entries if e.header.notes), ()))
        self._order = [0, 1, 2]
        self._columns(last, 2)  # before the mesh, which costs more
        with reading(last.frame.label):
            topology = self.topology(last)
            if topology.dimension == 2:
                points = last.frame.points()[topology.node_rows]
                self._order = plane_order(last.frame.file, points, 2)
            self._axes = self._order[: topology.dimension]
            self._components = 3 if topology.dimension == 3 or self._crosses_plane(last) else 2
        self.notes += plane_note(self._order)
        if not walls and not last.frame.has_cells:
            self.notes.append(
                "The points have no cells, so the fluid is taken to end at the outermost of them, "
                "and gaps under three times their longest spacing are closed. --wall gives it its "
                "true boundary."
            )

    def snapshots(self, each: Each) -> list[Snapshot]:
        checked = each(self._check, self._entries)
        found = [self._snapshot(entry, findings) for entry, findings in checked]
        for snapshot in found:
            if differing := set(snapshot.fields) ^ set(found[0].fields):
                name, pair = min(differing), (found[0], snapshot)
                having, lacking = pair if name in found[0].fields else pair[::-1]
                raise DataError(
                    f"{lacking.label} has no {quantity_of(name)} ({name}), which {having.label} "
                    "has. Leave it out, or give the --fields that all files have."
                )
        self.notes += self._motion.notes(any(findings.moves for _, findings in checked))
        return found

    def topology(self, entry: Entry) -> Topology:
        read = partial(entry.frame.topology, self._choice.zones)
        return self._topologies.get(entry.header.connectivity, read)

    def _check(self, entry: Entry) -> _Findings:
        frame, header, number = entry
        geometry, displacement = header.connectivity + header.points, None
        with reading(frame.label):
            columns = self._columns(entry, self._components)
            if header.cloud:
                cells, corners = header.cloud
                extent = self._in_plane(entry, corners, 3 - len(flat_axes(padded(corners, 0)))).T
                if self._walls:
                    geometry += self._walls.key(number)
                    extent = self._walls.extent(number, self._axes, extent)
            else:
                topology = self.topology(entry)
                arrays = [column.array for column in columns.values()]
                frame.check(arrays, topology, self._choice.motion)
                if (displacement := self._motion.of(frame, header, topology)) is not None:
                    geometry += digest_of(np.ascontiguousarray(displacement))
                cells = len(topology.cells.shape)
                extent = self._extents.get(geometry, partial(self._extent, entry, displacement))
        return _Findings(geometry, extent, cells, columns, moves=displacement is not None)

    def _extent(self, entry: Entry, displacement: np.ndarray | None) -> np.ndarray:
        mesh = self._placed(entry, displacement)
        extent = mesh.extent
        if displacement is not None:
            self._motion.check(entry.frame, self._placed(entry, None).points, mesh)
        return extent

    def _snapshot(self, entry: Entry, found: _Findings) -> Snapshot:
        return Snapshot(
            label=entry.frame.label,
            geometry=found.geometry,
            extent=found.extent,
            cells=found.cells,
            fields=list(found.columns),
            mesh=partial(self._mesh, entry, found.moves),
            values=partial(self._values, entry, found.columns),
        )

    def _columns(self, entry: Entry, components: int) -> dict[str, Column]:
        if not entry.header.arrays:
            raise DataError(f"{entry.frame.label} is a mesh without values. Give the result files.")
        arrays, order = entry.header.arrays, self._order
        with about(entry.frame.label, "Name the arrays with --fields, as in velocity=NAME."):
            return self._found_columns.get(
                (*arrays.items(), components, *order),
                partial(find_columns, self._choice.fields, arrays, components, order),
            )

    def _crosses_plane(self, entry: Entry) -> bool:
        """A plane cut from a 3D flow has a third component. A 2D run pads it with zeros."""
        try:
            columns = self._columns(entry, 3)
        except DataError:
            return False
        return "w" in columns and leaves_plane(self._read(entry, columns))

    def _mesh(self, entry: Entry, moves: bool) -> Mesh:
        with reading(entry.frame.label):
            topology = self.topology(entry)
            return self._placed(entry, self._motion.read(entry.frame, topology) if moves else None)

    def _placed(self, entry: Entry, displacement: np.ndarray | None) -> Mesh:
        topology = self.topology(entry)

        def reference() -> np.ndarray:
            return self._in_plane(
                entry, entry.frame.points()[topology.node_rows], topology.dimension
            )

        points = self._points.get(entry.header[:2], reference)
        if displacement is not None:
            points = points + displacement.take(self._axes, axis=1)
        wall = self._walls.mesh(entry.number, self._axes) if self._walls else None
        return Mesh(topology, points, wall)

    def _in_plane(self, entry: Entry, points: np.ndarray, dimension: int) -> np.ndarray:
        """`points` along the axes of the store."""
        order = plane_order(entry.frame.file, points, dimension)
        if order[:dimension] != self._axes:
            raise DataError(
                f"{entry.frame.label} and {self._last.frame.label} differ in their dimension or "
                "their plane. Give the files of one run."
            )
        return points.take(self._axes, axis=1).astype(np.float64)

    def _values(self, entry: Entry, columns: dict[str, Column]) -> dict[str, Field]:
        wanted = [name.partition("=")[0] for name in self._choice.fields or ["velocity"]]
        third = None
        if "velocity" in wanted and "w" not in columns:
            with suppress(DataError):
                third = self._columns(entry, 3).get("w")
        with reading(entry.frame.label):
            fields = self._read(entry, columns | {"w": third} if third else columns)
        if third and leaves_plane(fields):
            raise DataError(
                f"{entry.frame.label} has velocity across its plane, and "
                f"{self._last.frame.label} has none. Give --fields u,v,w to keep it, or u,v."
            )
        return {name: fields[name] for name in columns}

    def _read(self, entry: Entry, columns: dict[str, Column]) -> dict[str, Field]:
        topology = self.topology(entry)
        names = list(dict.fromkeys(column.array for column in columns.values()))
        arrays, fields = entry.frame.arrays(names, topology), {}
        for name, (array, component) in columns.items():
            table, nodal, on_walls = arrays[array]
            values = table[topology.node_rows if nodal else topology.cell_rows, component]
            if len(values) != (topology.node_count if nodal else len(topology.cells.shape)):
                raise Damage(f"its array {array} does not fit its mesh")
            fields[name] = Field(
                values, nodal, None if on_walls is None else on_walls[:, component]
            )
        return fields
