"""A series of `.vtu` files, with the conventions of SimVascular's solvers (docs/inputs.md)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lvmodes.errors import DataError, UsageError, about
from lvmodes.parallel import Memo
from lvmodes.readers.mesh import Mesh, Topology
from lvmodes.readers.names import Column, find_columns
from lvmodes.readers.snapshot import DAMAGED_REMEDY, Choice, EachFile, Field, Snapshot
from lvmodes.readers.vtk_cells import VtkCells
from lvmodes.readers.vtk_xml import VtuFile

_DOMAIN_ARRAYS = ("Domain_ID", "Mesh_ID")
_ROUNDING = 1e-6  # relative: below this a plane is flat, and a third component is padding


class _Header(NamedTuple):
    time: float | None
    connectivity: str
    points: str
    domains: str | None  # the name of the cell array that tells fluid from solid


class VtuSeries:
    def __init__(self, files: Sequence[Path]) -> None:
        self.files = list(files)
        self.notes: list[str] = []

    def survey(self, choice: Choice, each: EachFile) -> list[Snapshot]:
        self._choice = choice
        self._headers = dict(zip(self.files, each(_header, self.files), strict=True))
        self._topologies: Memo[Topology] = Memo(choice.workers)
        self._points: Memo[np.ndarray] = Memo(choice.workers)
        self._extents: Memo[np.ndarray] = Memo(len(self.files))
        # A solver with one mesh writes the domains only into the first file of each launch.
        self._domain_files = {
            h.connectivity: file for file, h in self._headers.items() if h.domains
        }
        self._moving_points = len({h[1:3] for h in self._headers.values()}) > len(
            {h.connectivity for h in self._headers.values()}
        )
        self._components = self._velocity_components(self.files[-1])
        self._displaced: dict[Path, bool] = {}
        snapshots = each(self._snapshot, self.files)
        if any(self._displaced.values()):
            self.notes.append("The mesh is moved by its Displacement.")
        return snapshots

    def _snapshot(self, file: Path) -> Snapshot:
        header, topology = self._headers[file], self._topology(file)
        with _opened(file) as vtu:
            displacement = _displacement(vtu, topology, self._choice.motion)
        moves = displacement is not None and self._moves(topology, displacement)
        self._displaced[file] = moves
        self._check_motion(file, vtu, moves)
        geometry = header.connectivity + header.points
        geometry += vtu.digest("PointData", "Displacement") if moves else ""

        def extent() -> np.ndarray:
            mesh = self._place(file, displacement if moves else None)
            with about(file, DAMAGED_REMEDY):
                return mesh.extent

        with about(file, "Name the fields to read with --fields."):
            columns = self._columns(vtu)
        return Snapshot(
            file=file,
            time=header.time,
            step=None,
            geometry=geometry,
            extent=self._extents.get(geometry, extent),
            fields=list(columns),
            mesh=partial(self._mesh, file),
            values=partial(self._values, file, columns),
        )

    def _moves(self, topology: Topology, displacement: np.ndarray) -> bool:
        """A coupled-momentum run displaces only the wall, and its fluid mesh stays where it is."""
        if self._choice.motion == "moving" or not topology.interior.any():
            return bool(displacement.any())
        return any(axis[topology.interior].any() for axis in displacement.T)

    def _check_motion(self, file: Path, vtu: VtuFile, moves: bool) -> None:
        arrays, motion = vtu.widths("PointData"), self._choice.motion
        hinted = motion == "moving" or (motion == "auto" and "FS_Displacement" in arrays)
        if hinted and "Displacement" not in arrays and not self._moving_points:
            raise DataError(
                f"{file} lacks the Displacement of the mesh, which alone says where the fluid "
                "is. Have the mesh equation write it, or give --motion fixed."
            )
        if moves and self._moving_points and motion == "auto":
            raise DataError(
                f"{file} has a Displacement, but the points differ between files too. Give "
                "--motion fixed if they are displaced already, else --motion moving."
            )

    def _mesh(self, file: Path) -> Mesh:
        if not self._displaced[file]:
            return self._place(file, None)
        topology = self._topology(file)
        with _opened(file) as vtu:
            displacement = _displacement(vtu, topology, "moving")
        return self._place(file, displacement)

    def _place(self, file: Path, displacement: np.ndarray | None) -> Mesh:
        header, topology = self._headers[file], self._topology(file)
        key = header.connectivity, header.points
        points = self._points.get(key, lambda: _reference_points(file, topology))
        return Mesh(topology, points if displacement is None else points + displacement)

    def _topology(self, file: Path) -> Topology:
        key = self._headers[file].connectivity
        return self._topologies.get(key, lambda: self._read_topology(file))

    def _read_topology(self, file: Path) -> Topology:
        with _opened(file) as vtu:
            cells = _cells(vtu)
            dimension, solid = cells.solid()
        chosen = solid & self._fluid(file, solid)
        return cells.topology(dimension, chosen)

    def _fluid(self, file: Path, solid: np.ndarray) -> np.ndarray:
        """Which cells lie in the chosen domains. Only the solver's input says which is fluid."""
        zones, source = self._choice.zones, self._domain_files.get(self._headers[file].connectivity)
        if source is None:
            if zones:
                raise DataError(
                    f"{file} has no {' or '.join(_DOMAIN_ARRAYS)} to choose --zones by, nor has "
                    "another file of its mesh. Include the first file of the run."
                )
            return solid
        name = str(self._headers[source].domains)
        with _opened(source) as vtu:
            domains = vtu.table("CellData", name)[:, 0]
        numbers, counts = np.unique(domains[solid], return_counts=True)
        known = {f"{number:.0f}": number for number in numbers}
        listing = ", ".join(f"{zone} ({n} cells)" for zone, n in zip(known, counts, strict=True))
        if zones is None and len(known) > 1:
            powers = " Domain n of the solver's input is stored as 2^n." * (name == "Domain_ID")
            raise DataError(
                f"{source} has several domains and does not say which is fluid. Choose --zones "
                f"from its {name}: {listing}.{powers}"
            )
        if zones and not set(zones) <= set(known):
            raise UsageError(f"Choose --zones from the {name} of {source}: {listing}.")
        return np.isin(domains, [known[zone] for zone in zones or known])

    def _velocity_components(self, file: Path) -> int:
        """A plane cut from a 3D flow has three. A 2D run pads the third with zeros."""
        if self._topology(file).dimension == 3:
            return 3
        with _opened(file) as vtu:
            try:
                column = find_columns(["w"], _widths(vtu), 3)["w"]
            except DataError:
                return 2
            return 3 if _leaves_plane(_table(vtu, column.array)) else 2

    def _columns(self, vtu: VtuFile) -> dict[str, Column]:
        return find_columns(self._choice.fields, _widths(vtu), self._components)

    def _values(self, file: Path, columns: dict[str, Column]) -> dict[str, Field]:
        topology, fields = self._topology(file), {}
        with _opened(file) as vtu:
            for array in {column.array for column in columns.values()}:
                nodal = array in vtu.widths("PointData")
                table = _table(vtu, array)[topology.node_rows if nodal else topology.cell_rows]
                for name, column in columns.items():
                    if column.array == array:
                        fields[name] = Field(table[:, column.component], nodal)
                whole_velocity = "velocity" in (self._choice.fields or ["velocity"])
                drops_w = whole_velocity and "w" not in columns and columns["u"].array == array
                if drops_w and table.shape[1] == 3 and _leaves_plane(table):
                    break
            else:
                return {name: fields[name] for name in columns}
        raise DataError(
            f"{file} has velocity across its plane, and {self.files[-1].name} has none. Give "
            "--fields u,v,w to keep it, or --fields u,v."
        )


@contextmanager
def _opened(file: Path) -> Iterator[VtuFile]:
    with about(file, DAMAGED_REMEDY):
        yield VtuFile(file)


def _header(file: Path) -> _Header:
    with _opened(file) as vtu:
        stored = vtu.field_data.get("TimeValue")
        times = vtu.read(stored) if stored else np.empty(0)
        # Through its text, so that a float32 time of 0.1 is not 0.10000000149.
        time = float(str(times[0])) if len(times) else None
        domains = next((name for name in _DOMAIN_ARRAYS if name in vtu.widths("CellData")), None)
        return _Header(time, vtu.digest("Cells"), vtu.digest("Points"), domains)


def _cells(vtu: VtuFile) -> VtkCells:
    pieces = [piece for piece in vtu.pieces if piece.cells]
    parts = [
        VtkCells.checked(
            {name: vtu.read(array) for name, array in piece.arrays.get("Cells", {}).items()},
            piece.points,
            piece.cells,
        )
        for piece in pieces
    ]
    return VtkCells.joined(parts, [piece.points for piece in pieces])


def _reference_points(file: Path, topology: Topology) -> np.ndarray:
    with _opened(file) as vtu:
        points = vtu.table("Points", "Points")[topology.node_rows].astype(np.float64)
        if points.shape[1] < topology.dimension:
            raise DataError("its points have too few coordinates")
    if (
        points.shape[1] > topology.dimension
        and np.ptp(points[:, 2]) > _ROUNDING * abs(points).max()
    ):
        raise DataError(
            f"{file} holds a surface, not a volume or a flow in the x-y plane. Give the files of "
            "the volume mesh."
        )
    return points[:, : topology.dimension]


def _displacement(vtu: VtuFile, topology: Topology, motion: str) -> np.ndarray | None:
    """The capital matters: svpost's `displacement` belongs to a mesh that never moves."""
    if motion == "fixed" or vtu.widths("PointData").get("Displacement", 0) < topology.dimension:
        return None
    return vtu.table("PointData", "Displacement")[topology.node_rows, : topology.dimension]


def _widths(vtu: VtuFile) -> dict[str, int]:
    return vtu.widths("CellData") | vtu.widths("PointData")


def _table(vtu: VtuFile, array: str) -> np.ndarray:
    return vtu.table("PointData" if array in vtu.widths("PointData") else "CellData", array)


def _leaves_plane(velocity: np.ndarray) -> bool:
    return bool(abs(velocity[:, -1]).max() > _ROUNDING * abs(velocity).max())
