"""VTK's cell types: where their nodes lie, their faces, and the polynomials that they carry."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

TRIANGLE, POLYGON, TETRAHEDRON, POLYHEDRON = 5, 7, 10, 42
VERTICES_AND_LINES = (0, 1, 2, 3, 4, 21, 35, 68, 75)

Face = Sequence[int]


class Element(NamedTuple):
    dimension: int
    nodes: np.ndarray  # (n, dimension), in the unit cell
    faces: list[Face]  # all turning the same way; in 2D, edges
    exponents: list[tuple[int, ...]]  # of the monomials in its shape functions; none if linear


def ring(corners: Face) -> list[Face]:
    """The edges of a polygon."""
    return list(zip(corners, [*corners[1:], corners[0]], strict=True))


def _monomials(dimension: int, allowed: Callable[..., bool]) -> list[tuple[int, ...]]:
    return [powers for powers in itertools.product(range(3), repeat=dimension) if allowed(*powers)]


def _linear(nodes: str, faces: Sequence[Face], allowed: Callable[..., bool] | None) -> Element:
    positions = np.array([[float(digit) for digit in node] for node in nodes.split()])
    dimension = positions.shape[1]
    exponents = _monomials(dimension, allowed) if allowed else []
    return Element(dimension, positions, list(faces), exponents)


def _quadratic(
    linear: Element, extra_nodes: str, allowed: Callable[..., bool] | None = None
) -> Element:
    """Each word of `extra_nodes` adds a node midway between the corners that its digits name."""
    between = [[int(digit) for digit in word] for word in extra_nodes.split()]
    number = {frozenset(corners): len(linear.nodes) + i for i, corners in enumerate(between)}
    faces: list[Face] = []
    for face in linear.faces:
        middles = [number[frozenset(edge)] for edge in ring(face)]
        corners = [(middles[i - 1], corner, middles[i]) for i, corner in enumerate(face)]
        if len(face) == 2:
            faces += [(face[0], middles[0]), (middles[0], face[1])]
        elif len(face) == 3:
            faces += [*corners, middles]
        elif (centre := number.get(frozenset(face))) is not None:
            faces += [(*corner, centre) for corner in corners]
        else:
            faces.append([node for corner in corners for node in corner[1:]])
    nodes = np.vstack([linear.nodes, *(linear.nodes[corners].mean(axis=0) for corners in between)])
    exponents = _monomials(linear.dimension, allowed) if allowed else []
    return Element(linear.dimension, nodes, faces, exponents)


def _prism(sides: int) -> Element:
    walls = [(a, b, b + sides, a + sides) for a, b in ring(range(sides))]
    faces = [range(sides)[::-1], range(sides, 2 * sides), *walls]
    return Element(3, np.zeros((2 * sides, 3)), faces, [])


def _renumbered(element: Element, order: Sequence[int]) -> Element:
    faces: list[Face] = [[order[node] for node in face] for face in element.faces]
    return element._replace(nodes=element.nodes[list(order)], faces=faces)


def _multilinear(*powers: int) -> bool:
    return max(powers) < 2


def _second_degree(*powers: int) -> bool:
    return sum(powers) <= 2


def _serendipity(*powers: int) -> bool:
    return powers.count(2) < 2


def _any(*powers: int) -> bool:
    return True


_TRIANGLE = _linear("00 10 01", ring(range(3)), None)
_QUAD = _linear("00 10 11 01", ring(range(4)), _multilinear)
_TETRAHEDRON = _linear("000 100 010 001", [(0, 1, 3), (1, 2, 3), (2, 0, 3), (0, 2, 1)], None)
_HEXAHEDRON = _linear("000 100 110 010 001 101 111 011", _prism(4).faces, _multilinear)
_WEDGE = _linear("000 100 010 001 101 011", _prism(3).faces, lambda i, j, k: max(i + j, k) < 2)
_PYRAMID = _linear(
    "000 100 110 010 001", [(3, 2, 1, 0), *((a, b, 4) for a, b in ring(range(4)))], None
)
_HEXAHEDRON_EDGES = "01 12 23 30 45 56 67 74 04 15 26 37"
_HEXAHEDRON_CENTRES = "0473 1265 0154 3762 0321 4567 01234567"
_WEDGE_EDGES = "01 12 20 34 45 53 03 14 25"

ELEMENTS = {
    TRIANGLE: _TRIANGLE,
    8: _renumbered(_QUAD, (0, 1, 3, 2)),
    9: _QUAD,
    TETRAHEDRON: _TETRAHEDRON,
    11: _renumbered(_HEXAHEDRON, (0, 1, 3, 2, 4, 5, 7, 6)),
    12: _HEXAHEDRON,
    13: _WEDGE,
    14: _PYRAMID,
    15: _prism(5),
    16: _prism(6),
    22: _quadratic(_TRIANGLE, "01 12 20", _second_degree),
    23: _quadratic(_QUAD, "01 12 23 30", _serendipity),
    24: _quadratic(_TETRAHEDRON, "01 12 20 03 13 23", _second_degree),
    25: _quadratic(_HEXAHEDRON, _HEXAHEDRON_EDGES, _serendipity),
    26: _quadratic(_WEDGE, _WEDGE_EDGES, lambda i, j, k: i + j <= 2 and i + j + k <= 3),
    27: _quadratic(_PYRAMID, "01 12 23 30 04 14 24 34"),
    28: _quadratic(_QUAD, "01 12 23 30 0123", _any),
    29: _quadratic(_HEXAHEDRON, f"{_HEXAHEDRON_EDGES} {_HEXAHEDRON_CENTRES}", _any),
    32: _quadratic(_WEDGE, f"{_WEDGE_EDGES} 0143 1254 2035", lambda i, j, k: i + j <= 2),
}
TYPE_COUNT = max(ELEMENTS) + 1
