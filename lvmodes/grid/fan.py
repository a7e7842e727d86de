"""Any cell as a fan of simplices: each joins an apex inside the cell to a piece of one face.

A triangle or an edge is one piece. A larger face has a piece for each of its edges, which meet at
the mean of its corners. So neighbours cut their common face alike, even if it is warped, and the
simplices fill the mesh without gaps.

Points always have three coordinates. In 2D the first is 0, and each piece gets a third corner one
unit along that axis, so that a triangle stands as the base of a tetrahedron.
"""

from typing import NamedTuple

import numpy as np

from lvmodes.compiled import helper, kernel
from lvmodes.readers.mesh import Cells, Topology
from lvmodes.readers.ragged import Ragged
from lvmodes.vectors import Vector, cross, dot, minus, norm1, plus, row, scaled

WHOLE_CELL = -1  # the face of the one piece of a cell that is a simplex itself


class Fan(NamedTuple):
    """Room for the pieces of one cell at a time."""

    corners: np.ndarray  # (piece, 3, 3)
    face: np.ndarray  # (piece,)
    edge: np.ndarray  # (piece,): its first corner within the face

    @classmethod
    def empty(cls, topology: Topology) -> "Fan":
        size = topology.largest_cell
        return cls(np.zeros((size, 3, 3)), np.zeros(size, np.int32), np.zeros(size, np.int32))


@helper
def node_mean(nodes: Ragged, points: np.ndarray, i: int) -> Vector:
    total = (0.0, 0.0, 0.0)
    for place in range(nodes.offsets[i], nodes.offsets[i + 1]):
        total = plus(total, row(points, nodes.values[place]))
    return scaled(total, 1 / (nodes.offsets[i + 1] - nodes.offsets[i]))


@helper
def spokes(fan: Fan, piece: int, apex: Vector) -> tuple[Vector, Vector, Vector]:
    """From the apex to the three corners of a piece."""
    at = fan.corners
    return (
        minus((at[piece, 0, 0], at[piece, 0, 1], at[piece, 0, 2]), apex),
        minus((at[piece, 1, 0], at[piece, 1, 1], at[piece, 1, 2]), apex),
        minus((at[piece, 2, 0], at[piece, 2, 1], at[piece, 2, 2]), apex),
    )


@helper
def cut_faces(fan: Fan, cells: Cells, points: np.ndarray, cell: int) -> int:
    """Fill `fan` with the pieces of the faces of `cell`, and count them."""
    nodes, shape, count = cells.nodes.offsets[cell], cells.shape[cell], 0
    for face in range(cells.first_face[shape], cells.first_face[shape + 1]):
        first = cells.corners.offsets[face]
        size = cells.corners.offsets[face + 1] - first
        a = row(points, cells.nodes.values[nodes + cells.corners.values[first]])
        b = row(points, cells.nodes.values[nodes + cells.corners.values[first + 1]])
        last = row(points, cells.nodes.values[nodes + cells.corners.values[first + size - 1]])
        if size <= 3:
            _put(fan, count, face, 0, a, b, last if size == 3 else (1.0, a[1], a[2]))
            count += 1
            continue
        centre = plus(a, b)
        for corner in range(first + 2, first + size):
            centre = plus(
                centre, row(points, cells.nodes.values[nodes + cells.corners.values[corner]])
            )
        centre = scaled(centre, 1 / size)
        for corner in range(size):
            a, last = (
                last,
                row(points, cells.nodes.values[nodes + cells.corners.values[first + corner]]),
            )
            _put(fan, count, face, corner - 1 if corner else size - 1, a, last, centre)
            count += 1
    return count


@helper
def cut_simplex(fan: Fan, nodes: Ragged, points: np.ndarray, cell: int) -> Vector:
    """Make a triangle or a tetrahedron its own only piece. Returns the apex: its first node."""
    first, end = nodes.offsets[cell], nodes.offsets[cell + 1]
    a, b = row(points, nodes.values[first + 1]), row(points, nodes.values[first + 2])
    c = row(points, nodes.values[end - 1]) if end - first == 4 else (1.0, a[1], a[2])
    _put(fan, 0, WHOLE_CELL, 0, a, b, c)
    return row(points, nodes.values[first])


@helper
def _put(fan: Fan, piece: int, face: int, edge: int, a: Vector, b: Vector, c: Vector) -> None:
    fan.face[piece], fan.edge[piece] = face, edge
    for axis in range(3):
        fan.corners[piece, 0, axis] = a[axis]
        fan.corners[piece, 1, axis] = b[axis]
        fan.corners[piece, 2, axis] = c[axis]


@kernel
def measure(
    cells: Cells, points: np.ndarray, dimension: int, fan: Fan, centroids: np.ndarray
) -> tuple[float, int]:
    """The volume of the mesh, and how many cells their faces do not close.

    Fills `centroids`, over (cell, 3), unless it is empty.
    """
    total, open_cells = 0.0, 0
    for cell in range(len(cells.shape)):
        simplex = cells.nodes.offsets[cell + 1] - cells.nodes.offsets[cell] == dimension + 1
        if simplex:
            apex, pieces = cut_simplex(fan, cells.nodes, points, cell), 1
        else:
            apex, pieces = node_mean(cells.nodes, points, cell), cut_faces(fan, cells, points, cell)
        volume, area = 0.0, 0.0
        moment = leak = (0.0, 0.0, 0.0)
        for piece in range(pieces):
            a, b, c = spokes(fan, piece, apex)
            normal = cross(minus(b, a), minus(c, a))
            part = dot(normal, a)
            volume += part
            moment = plus(moment, scaled(plus(plus(a, b), scaled(c, dimension - 2.0)), part))
            leak, area = plus(leak, normal), area + norm1(normal)
        total += abs(volume) / (6 if dimension == 3 else 2)
        # Hanging nodes on a curved wall leave slits, but none as wide as this.
        open_cells += not simplex and norm1(leak) > 0.02 * area
        if len(centroids):
            shift = scaled(moment, 1 / (volume * (dimension + 1)))
            flat = not norm1(shift) < np.inf
            centre = node_mean(cells.nodes, points, cell) if flat else plus(apex, shift)
            centroids[cell, 0], centroids[cell, 1], centroids[cell, 2] = centre
    return total, open_cells


@kernel
def face_centroids(faces: Ragged, points: np.ndarray) -> np.ndarray:
    centroids = np.empty((len(faces.offsets) - 1, 3))
    for face in range(len(centroids)):
        first, end = faces.offsets[face], faces.offsets[face + 1]
        centre, moment, total = node_mean(faces, points, face), (0.0, 0.0, 0.0), 0.0
        b = minus(row(points, faces.values[end - 1]), centre)
        for corner in range(first, end if end - first > 3 else first):
            a, b = b, minus(row(points, faces.values[corner]), centre)
            area = np.sqrt(dot(cross(a, b), cross(a, b)))
            moment, total = plus(moment, scaled(plus(a, b), area)), total + area
        if total:
            centre = plus(centre, scaled(moment, 1 / (3 * total)))
        centroids[face, 0], centroids[face, 1], centroids[face, 2] = centre
    return centroids
