"""Meshes as Fluent keeps them: faces, each with the cells on its two sides."""

from dataclasses import dataclass, replace

import numpy as np

from lvmodes.errors import DataError
from lvmodes.readers.mesh import Cells, Topology
from lvmodes.readers.polyhedra import add_polyhedra
from lvmodes.readers.ragged import Ragged

NO_CELL = -1


@dataclass(frozen=True)
class FaceMesh:
    """All numbers count from 0."""

    dimension: int
    node_count: int
    faces: Ragged  # the nodes of each
    sides: np.ndarray  # (2, face): c0 and c1, or NO_CELL
    two_sided: np.ndarray  # the faces of walls without thickness

    def topology(self, fluid: np.ndarray) -> tuple[Topology, np.ndarray]:
        """The cells where `fluid` is true, and the number of each of their boundary faces."""
        self._check(len(fluid))
        number = np.append(np.where(fluid, np.cumsum(fluid, dtype=np.int32) - 1, NO_CELL), NO_CELL)
        sides = number[self.sides]
        # A face turns one way for the cell on one side, and the other way for its neighbour.
        side, face = np.nonzero(sides != NO_CELL)
        owners = sides[side, face]
        counts = np.bincount(owners, minlength=int(fluid.sum()))
        if counts.min() <= self.dimension:
            raise DataError("some of its cells have too few faces")
        signed = np.where(side == 0, face, ~face)[np.argsort(owners, kind="stable")]
        empty = Cells.standard(Ragged.of([]), np.empty(0))
        cells = add_polyhedra(empty, self.faces, Ragged.sized(counts, signed), oriented=True)
        boundary = np.flatnonzero((sides[0] == NO_CELL) != (sides[1] == NO_CELL))
        rows = slice(None) if fluid.all() else np.flatnonzero(fluid)
        walls = self.faces.take(boundary)
        if not len(self.two_sided):
            return Topology.compact(self.dimension, cells, rows, walls), boundary
        cells, walls, originals = self._part_at_walls(cells, walls, sides, boundary)
        topology = Topology.compact(self.dimension, cells, rows, walls)
        return replace(topology, node_rows=originals[topology.node_rows]), boundary

    def _check(self, cell_count: int) -> None:
        nodes, sizes = self.faces.values, self.faces.sizes
        if (
            not len(nodes) == self.faces.offsets[-1] > 0
            or not 0 <= nodes.min() <= nodes.max() < self.node_count
            or not NO_CELL <= self.sides.min() <= self.sides.max() < cell_count
            or (sizes != 2 if self.dimension == 2 else sizes < 3).any()
        ):
            raise DataError("its faces name nodes or cells that do not exist")

    def _part_at_walls(
        self, cells: Cells, walls: Ragged, sides: np.ndarray, boundary: np.ndarray
    ) -> tuple[Cells, Ragged, np.ndarray]:
        """Give each side of a thin wall its own nodes, so that no value leaks through a leaflet.

        Around a node, the cells that inner faces join share one copy of it. Also returns the
        original of every node.
        """
        from scipy.sparse import coo_array, csgraph

        on_wall = np.zeros(self.node_count, bool)
        on_wall[self.faces.take(self.two_sided).values] = True

        def pairs(rows: Ragged, cell_of_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            places = np.flatnonzero(on_wall[rows.values])
            cell = cell_of_row[rows.owners()[places]].astype(np.int64)
            return places, cell * self.node_count + rows.values[places]

        every_cell = np.arange(cells.nodes.rows)
        known = np.unique(pairs(cells.nodes, every_cell)[1])
        inner = np.flatnonzero((sides != NO_CELL).all(axis=0))
        inner_faces = self.faces.take(inner)
        links = tuple(np.searchsorted(known, pairs(inner_faces, side[inner])[1]) for side in sides)
        graph = coo_array((np.ones(len(links[0]), bool), links), shape=(len(known), len(known)))
        copies, copy = csgraph.connected_components(graph, directed=False)
        originals = np.arange(self.node_count + copies)
        originals[self.node_count + copy] = known % self.node_count

        def parted(rows: Ragged, cell_of_row: np.ndarray) -> Ragged:
            places, keys = pairs(rows, cell_of_row)
            values = rows.values.copy()
            values[places] = self.node_count + copy[np.searchsorted(known, keys)]
            return Ragged(rows.offsets, values)

        cells = cells._replace(nodes=parted(cells.nodes, every_cell))
        return cells, parted(walls, sides[:, boundary].max(axis=0)), originals
