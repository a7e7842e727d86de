"""The one mesh type. A cell of any kind is a list of nodes and a shape: the faces between them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lvmodes.compiled import kernel
from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage
from lvmodes.readers.elements import ELEMENTS, TYPE_COUNT
from lvmodes.readers.ragged import Ragged

_STANDARD_SHAPES = [ELEMENTS[kind].faces if kind in ELEMENTS else [] for kind in range(TYPE_COUNT)]
_STANDARD_FACES = Ragged.of([face for faces in _STANDARD_SHAPES for face in faces])
NO_FACES = Ragged.of([])
_NO_ROWS = np.empty(0, np.int64)
_MOST_DERIVED = 8
_FARTHEST = 1e30  # no unit gives more, and volumes would soon overflow


class Cells(NamedTuple):
    """Connectivity, as the compiled loops take it.

    The first shapes are VTK's cell types, by number. Each polygon or polyhedron has its own.
    """

    nodes: Ragged  # of each cell
    shape: np.ndarray  # of each cell, int32
    first_face: np.ndarray  # shape s has the faces from first_face[s] up to first_face[s + 1]
    corners: Ragged  # of each face, as positions among its cell's nodes

    @classmethod
    def standard(cls, nodes: Ragged, types: np.ndarray) -> "Cells":
        first_face = np.cumsum([0, *map(len, _STANDARD_SHAPES)])
        return cls(nodes, types.astype(np.int32), first_face, _STANDARD_FACES)

    @classmethod
    def none(cls) -> "Cells":
        return cls.standard(NO_FACES, np.empty(0))

    def with_shapes(self, nodes: Ragged, first_face: np.ndarray, corners: Ragged) -> "Cells":
        """These cells, followed by more that have a shape each."""
        shapes = len(self.first_face) - 1 + np.arange(nodes.rows, dtype=np.int32)
        return Cells(
            Ragged.joined(self.nodes, nodes),
            np.concatenate([self.shape, shapes]),
            np.concatenate([self.first_face[:-1], self.first_face[-1] + first_face]),
            Ragged.joined(self.corners, corners),
        )


@dataclass(frozen=True, eq=False)
class Topology:
    """The fluid cells of a file, on nodes that are numbered without gaps."""

    dimension: int
    cells: Cells
    walls: Ragged  # the nodes of the boundary faces on which the file can hold values
    node_rows: np.ndarray | slice  # where the nodes lie in the file's arrays
    cell_rows: np.ndarray | slice
    wall_rows: np.ndarray
    node_count: int

    @classmethod
    def compact(
        cls,
        dimension: int,
        cells: Cells,
        cell_rows: np.ndarray | slice,
        walls: Ragged = NO_FACES,
        wall_rows: np.ndarray = _NO_ROWS,
    ) -> "Topology":
        """Renumber the nodes, leaving out those that no cell has, and the walls that touch them."""
        if not len(cells.shape):
            raise Damage("it has no fluid cells")
        used = np.zeros(max(cells.nodes.values.max(), walls.values.max(initial=0)) + 1, bool)
        used[cells.nodes.values] = True
        if used.all():
            return cls(dimension, cells, walls, slice(len(used)), cell_rows, wall_rows, len(used))
        kept = np.setdiff1d(np.arange(walls.rows), walls.owners()[~used[walls.values]])
        walls, number = walls.take(kept), np.cumsum(used, dtype=np.int32) - 1
        cells = cells._replace(nodes=Ragged(cells.nodes.offsets, number[cells.nodes.values]))
        walls, node_rows = Ragged(walls.offsets, number[walls.values]), np.flatnonzero(used)
        return cls(dimension, cells, walls, node_rows, cell_rows, wall_rows[kept], len(node_rows))

    @property
    def nbytes(self) -> int:
        cells = self.cells
        return sum(a.nbytes for a in (*cells.nodes, cells.shape, cells.first_face, *cells.corners))

    @cached_property
    def derived(self) -> Memo[Any]:
        """What later steps work out from the connectivity alone. It lives as long as this does."""
        return Memo(_MOST_DERIVED)

    @cached_property
    def largest_cell(self) -> int:
        """The most corners that the faces of one cell have together."""
        cells = self.cells
        return int(np.diff(cells.corners.offsets[cells.first_face]).max())

    @cached_property
    def interior(self) -> np.ndarray:
        """True at the nodes that lie on no boundary face."""
        keys = np.random.default_rng(0).integers(0, 2**64, self.node_count, np.uint64)
        return _unpaired_faces(self.cells, keys) == 0


@dataclass(frozen=True, eq=False)
class Mesh:
    topology: Topology
    points: np.ndarray  # (node, dimension), float64
    wall: "Mesh | None" = None  # the true outline, where the cells only join scattered points

    def scaled(self, factor: float) -> "Mesh":
        if factor == 1:
            return self
        return Mesh(self.topology, factor * self.points, self.wall and self.wall.scaled(factor))

    @cached_property
    def extent(self) -> np.ndarray:
        """The lowest and the highest coordinate along each axis: (dimension, 2)."""
        if self.wall:
            return self.wall.extent
        extent = np.array([(axis.min(), axis.max()) for axis in self.points.T])
        if not np.abs(extent).max() < _FARTHEST:
            raise Damage(f"some coordinates of the mesh are NaN or infinite, or over {_FARTHEST:g}")
        if not np.ptp(extent, axis=1).all():
            raise Damage("the cells are flat: they enclose nothing")
        return extent


@kernel
def _unpaired_faces(cells: Cells, keys: np.ndarray) -> np.ndarray:
    """Per node, the XOR of a hash of each face around it. A face that two cells share cancels."""
    unpaired = np.zeros_like(keys)
    for cell in range(len(cells.shape)):
        nodes, shape = cells.nodes.offsets[cell], cells.shape[cell]
        for face in range(cells.first_face[shape], cells.first_face[shape + 1]):
            corners = range(cells.corners.offsets[face], cells.corners.offsets[face + 1])
            key = np.uint64(0)
            for corner in corners:
                key += keys[cells.nodes.values[nodes + cells.corners.values[corner]]]
            for corner in corners:
                unpaired[cells.nodes.values[nodes + cells.corners.values[corner]]] ^= key
    return unpaired
