"""Frames from EnSight Gold cases."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError
from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage, reading
from lvmodes.readers.ensight.case import Step, read_case
from lvmodes.readers.ensight.parts import Geometry, Part, read_geometry, read_variable
from lvmodes.readers.frame import Array, Frame, Header, Zones, chosen_zones, listed
from lvmodes.readers.mesh import NO_FACES, Topology
from lvmodes.readers.ragged import Ragged
from lvmodes.readers.vtk_cells import VtkCells
from lvmodes.readers.welding import point_keys, welded
from lvmodes.store.fingerprint import digest_of


def frames_of(files: Sequence[Path]) -> list[Frame]:
    geometries: Memo[Geometry] = Memo(2, per_thread=True)
    keys: Memo[tuple[str, str]] = Memo(2, per_thread=True)
    return [
        EnsightFrame(file, step, geometries, keys) for file in files for step in read_case(file)
    ]


class EnsightFrame(Frame):
    """Its rows of cells and of nodes run over the parts of the highest dimension, in turn."""

    def __init__(
        self, case: Path, step: Step, geometries: Memo[Geometry], keys: Memo[tuple[str, str]]
    ) -> None:
        self.file, self._step, self._geometries, self._keys = case, step, geometries, keys
        self.place = "" if step.time is None else f" at time {step.time:g}"
        variables = [variable.file for variable in step.variables.values()]
        self.files = list(dict.fromkeys([case, step.geometry, step.connectivity, *variables]))

    def header(self) -> Header:
        step = self._step
        arrays = {name: variable.width for name, variable in step.variables.items()}
        return Header(
            self._digests(step.connectivity)[0], self._digests(step.geometry)[1], arrays, step.time
        )

    def topology(self, zones: Zones) -> Topology:
        known, volumes = self.zones(), self._parts(0)
        if zones is None and len(volumes) > 1:
            raise DataError(
                f"{self.file} has several parts and does not say which are fluid. Choose --zones "
                f"from: {listed(known)}."
            )
        names = chosen_zones(self.file, known, zones or [*known])
        with reading(self._step.connectivity):
            counts = [len(part.points) for part in volumes.values()]
            pieces = [
                VtkCells.of_blocks([*p.blocks.values()], len(p.points)) for p in volumes.values()
            ]
            cells = VtkCells.joined(pieces, counts)
            wanted = [
                np.full(block.nodes.rows, part.name in names and not kind.startswith("g_"))
                for part in volumes.values()
                for kind, block in part.blocks.items()
            ]
            dimension, solid = cells.solid()
            chosen, points = solid & np.concatenate(wanted), _points(volumes)
            topology = cells.topology(dimension, chosen, *self._walls(cells, chosen, points))
            return welded(topology, points, counts) if len(names) > 1 else topology

    def points(self) -> np.ndarray:
        moved = self._geometry(self._step.geometry).parts
        return _points({number: moved[number] for number in self._parts(0)})

    def zones(self) -> dict[str, str]:
        return {
            part.name: f"{sum(block.nodes.rows for block in part.blocks.values())} cells"
            for part in self._parts(0).values()
        }

    def arrays(self, names: Sequence[str], topology: Topology) -> dict[str, Array]:
        return {name: self._array(name, topology) for name in names}

    def _array(self, name: str, topology: Topology) -> Array:
        (file, width, nodal), geometry = (
            self._step.variables[name],
            self._geometry(self._step.connectivity),
        )
        sizes = {
            number: {"coordinates": len(part.points)}
            if nodal
            else {kind: block.nodes.rows for kind, block in part.blocks.items()}
            for number, part in geometry.parts.items()
        }
        tables = read_variable(file, width, sizes, geometry.binary)

        def over(parts: dict[int, Part]) -> np.ndarray:
            """A part can go without a variable, as a solid does without velocity."""
            rows = [
                tables[number, kind]
                if (number, kind) in tables
                else np.full((count, width), np.nan)
                for number in parts
                for kind, count in sizes[number].items()
            ]
            return np.concatenate(rows)

        with reading(file):
            if not any(number in self._parts(0) for number, _ in tables):
                raise Damage("it has no values in the fluid")
        on_walls = (
            over(self._parts(1))[topology.wall_rows] if not nodal and topology.walls.rows else None
        )
        return Array(over(self._parts(0)), nodal, on_walls)

    def _walls(
        self, cells: VtkCells, chosen: np.ndarray, points: np.ndarray
    ) -> tuple[Ragged, np.ndarray]:
        """The faces of the boundary parts, on the nodes of the fluid that they coincide with."""
        if all(variable.nodal for variable in self._step.variables.values()):
            return NO_FACES, np.empty(0, int)
        used = np.zeros(len(points), bool)
        used[cells.nodes.values[np.repeat(chosen, cells.nodes.sizes)]] = True
        nodes = np.flatnonzero(used)
        keys, first = np.unique(point_keys(points[nodes]), return_index=True)
        faces = [NO_FACES]
        for part in self._parts(1).values():
            own = point_keys(part.points)
            place = np.searchsorted(keys, own).clip(max=len(keys) - 1)
            # A node that is not the fluid's gets a number that no cell has, which drops its faces.
            number = np.where(keys[place] == own, nodes[first[place]], len(points))
            faces += [
                Ragged.sized(b.nodes.sizes, number[b.nodes.values]) for b in part.blocks.values()
            ]
        walls = Ragged.joined(*faces)
        return walls, np.arange(walls.rows)

    def _geometry(self, file: Path) -> Geometry:
        return self._geometries.get(file, lambda: read_geometry(file))

    def _parts(self, below: int) -> dict[int, Part]:
        """Those whose dimension lies `below` the highest by that much."""
        parts = self._geometry(self._step.connectivity).parts
        dimension = max(part.dimension for part in parts.values()) - below
        return {number: part for number, part in parts.items() if part.dimension == dimension}

    def _digests(self, file: Path) -> tuple[str, str]:
        def of_cells_and_points() -> tuple[str, str]:
            parts = self._geometry(file).parts.values()
            layout = repr([(part.name, len(part.points), list(part.blocks)) for part in parts])
            blocks = [block for part in parts for block in part.blocks.values()]
            cells = digest_of(
                layout.encode(), *(a for b in blocks for a in (*b.nodes, b.faces.offsets))
            )
            return cells, digest_of(*(np.ascontiguousarray(part.points.T) for part in parts))

        return self._keys.get(file, of_cells_and_points)


def _points(parts: dict[int, Part]) -> np.ndarray:
    return np.concatenate([part.points for part in parts.values()])
