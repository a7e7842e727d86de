"""Meshes as Fluent and OpenFOAM keep them: faces, each with the cells on its two sides."""

from dataclasses import dataclass, replace

import numpy as np

from lvmodes.readers.damage import Damage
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

    def topology(self, fluid: np.ndarray) -> Topology:
        """The cells where `fluid` is true. The rows of its walls are numbers of faces."""
        self._check(len(fluid))
        if not fluid.any():
            raise Damage("it has no fluid cells")
        number = np.append(np.where(fluid, np.cumsum(fluid, dtype=np.int32) - 1, NO_CELL), NO_CELL)
        sides = number[self.sides]
        # A face turns one way for the cell on one side, and the other way for its neighbour.
        side, face = np.nonzero(sides != NO_CELL)
        owners = sides[side, face]
        counts = np.bincount(owners, minlength=int(fluid.sum()))
        if counts.min() <= self.dimension:
            raise Damage("some of its cells have too few faces")
        signed = np.where(side == 0, face, ~face)[np.argsort(owners, kind="stable")]
        cells = add_polyhedra(Cells.none(), self.faces, Ragged.sized(counts, signed), oriented=True)
        boundary = np.flatnonzero((sides[0] == NO_CELL) != (sides[1] == NO_CELL))
        rows = slice(None) if fluid.all() else np.flatnonzero(fluid)
        walls = self.faces.take(boundary)
        if not (on_thin_wall := self._on_thin_walls(walls)).any():
            return Topology.compact(self.dimension, cells, rows, walls, boundary)
        cells, walls, originals = self._part_at(on_thin_wall, cells, walls, sides, boundary)
        topology = Topology.compact(self.dimension, cells, rows, walls, boundary)
        return replace(topology, node_rows=originals[topology.node_rows])

    def _on_thin_walls(self, walls: Ragged) -> np.ndarray:
        """True at the nodes of the walls that stand twice, once for the fluid on either side."""
        keys = np.random.default_rng(0).integers(0, 2**64, self.node_count, np.uint64)
        sums = np.add.reduceat(keys[walls.values], walls.offsets[:-1])
        _, kind, counts = np.unique(sums, return_inverse=True, return_counts=True)
        on_wall = np.zeros(self.node_count, bool)
        on_wall[walls.take(np.flatnonzero(counts[kind] > 1)).values] = True
        return on_wall

    def _check(self, cell_count: int) -> None:
        nodes, sizes = self.faces.values, self.faces.sizes
        if (
            not len(nodes) == self.faces.offsets[-1] > 0
            or not 0 <= nodes.min() <= nodes.max() < self.node_count
            or not NO_CELL <= self.sides.min() <= self.sides.max() < cell_count
            or (sizes != 2 if self.dimension == 2 else sizes < 3).any()
        ):
            raise Damage("its faces name nodes or cells that do not exist")

    def _part_at(
        self,
        on_wall: np.ndarray,
        cells: Cells,
        walls: Ragged,
        sides: np.ndarray,
        boundary: np.ndarray,
    ) -> tuple[Cells, Ragged, np.ndarray]:
        """Give each side of a thin wall its own nodes, so that no value leaks through a leaflet.

        Around a node, the cells that inner faces join share one copy of it. Also returns the
        original of every node.
        """
        from scipy.sparse import coo_array, csgraph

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
