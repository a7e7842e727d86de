"""The region that scattered points fill, with its concavities and holes.

Each Delaunay simplex has an empty ball through its corners. In the fluid that ball is about as
large as those of its neighbours; across a gap or a hole it is much larger. The size is judged
locally, so graded meshes and boundary layers keep their cells.
"""

import numpy as np

from lvmodes.compiled import kernel
from lvmodes.readers.elements import TETRAHEDRON, TRIANGLE
from lvmodes.readers.mesh import Cells, Topology
from lvmodes.readers.points.delaunay import OUTSIDE, triangulate
from lvmodes.readers.ragged import Ragged
from lvmodes.vectors import cross, dot, minus, padded, row

_WIDE = 0.05  # the tangent of half of 0.1 sr, a fifth of the mean angle in a tetrahedron
_ALIKE = 2.5  # times the smallest ball at a point: the balls that count toward its usual size
_OPEN = 1.8  # times the usual size: a void spreads through balls that are larger
_HOLE = {2: 4.0, 3: 2.8}  # a void starts at one that is larger; random points leave none so large


def fill(points: np.ndarray) -> Topology:
    """The simplices of the fluid, on (n, 2 or 3) points that are all different."""
    dimension = points.shape[1]
    simplices, neighbours, radii = triangulate(points)
    ratios = _relative_sizes(
        simplices, radii, _wide_corners(padded(points, 0), simplices), len(points)
    )
    kept = simplices[~_voids(neighbours, ratios, _HOLE[dimension])]
    types = np.full(len(kept), TRIANGLE if dimension == 2 else TETRAHEDRON)
    return Topology.compact(dimension, Cells.standard(Ragged.of_table(kept), types), slice(None))


@kernel
def _wide_corners(points: np.ndarray, simplices: np.ndarray) -> np.ndarray:
    """Where a simplex fills a fair angle. A sliver fills none, and its ball says nothing."""
    size, wide = simplices.shape[1], np.empty(simplices.shape, np.bool_)
    for simplex in range(len(simplices)):
        for k in range(size):
            tip = row(points, simplices[simplex, k])
            a, b = (
                minus(row(points, simplices[simplex, k - 1]), tip),
                minus(row(points, simplices[simplex, k - 2]), tip),
            )
            c = minus(row(points, simplices[simplex, k - 3]), tip) if size == 4 else (1.0, 0.0, 0.0)
            la, lb, lc = np.sqrt(dot(a, a)), np.sqrt(dot(b, b)), np.sqrt(dot(c, c))
            # Van Oosterom and Strackee's tangent of half the solid angle.
            run = la * lb * lc + dot(a, b) * lc + dot(b, c) * la + dot(c, a) * lb
            wide[simplex, k] = abs(dot(a, cross(b, c))) > _WIDE * abs(run)
    return wide


@kernel
def _relative_sizes(
    simplices: np.ndarray, radii: np.ndarray, wide: np.ndarray, count: int
) -> np.ndarray:
    """Each ball's radius over the largest usual radius at its corners."""
    smallest, total, alike = np.full(count, np.inf), np.zeros(count), np.zeros(count)
    corners = range(simplices.shape[1])
    for simplex, radius in enumerate(radii):
        for k in corners:
            if wide[simplex, k]:
                smallest[simplices[simplex, k]] = min(smallest[simplices[simplex, k]], radius)
    for simplex, radius in enumerate(radii):
        for k in corners:
            if wide[simplex, k] and radius <= _ALIKE * smallest[simplices[simplex, k]]:
                total[simplices[simplex, k]] += radius
                alike[simplices[simplex, k]] += 1
    usual, ratios = total / np.maximum(alike, 1), np.empty(len(radii))
    for simplex, radius in enumerate(radii):
        largest = 0.0
        for k in corners:
            largest = max(largest, usual[simplices[simplex, k]])
        ratios[simplex] = radius / largest
    return ratios


@kernel
def _voids(neighbours: np.ndarray, ratios: np.ndarray, hole: float) -> np.ndarray:
    void, queue, queued = np.zeros(len(ratios), np.bool_), np.empty(len(ratios), np.int32), 0
    for simplex, ratio in enumerate(ratios):
        if not ratio <= hole or (ratio > _OPEN and neighbours[simplex].min() == OUTSIDE):
            void[simplex], queue[queued] = True, simplex
            queued += 1
    while queued:
        queued -= 1
        for other in neighbours[queue[queued]]:
            if other != OUTSIDE and not void[other] and ratios[other] > _OPEN:
                void[other], queue[queued] = True, other
                queued += 1
    return void
