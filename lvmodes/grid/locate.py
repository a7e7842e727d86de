"""Which simplex holds each grid node. Each simplex tests the nodes in its own box: no search."""

import math
from typing import NamedTuple

import numpy as np

from lvmodes.compiled import helper, kernel
from lvmodes.grid.fan import Fan, cut_faces, cut_simplex, node_mean, spokes
from lvmodes.readers.mesh import Cells
from lvmodes.vectors import Vector, cross, dot, minus, norm1, plus, row, scaled

_MOST_SLACK = 0.01  # of a simplex: how far outside it rounding may put a node that it keeps
_FLATTEST = 1e9  # length over thickness; flatter simplices have no reliable coordinates
_LONG_COLUMN = 4  # nodes; in a shorter one, testing each is cheaper than solving for the ends
_OFF_ALL_FACES = (0.5377, 0.8622, -0.3188)  # a direction that no mesh has

Gradients = tuple[Vector, Vector, Vector]


class Hits(NamedTuple):
    """The grid nodes in the fluid, in the order of their cells."""

    node: np.ndarray  # flat index in the grid
    cell: np.ndarray
    face: np.ndarray
    edge: np.ndarray
    weights: np.ndarray  # (hit, 3): of the corners of that piece; the apex has the rest


@kernel
def locate(
    cells: Cells,
    points: np.ndarray,
    dimension: int,
    fan: Fan,
    centroids: np.ndarray,
    tolerance: Vector,
    mask: np.ndarray,
) -> Hits:
    """Find the nodes of a grid that lie within `tolerance` of a cell, and set them in `mask`.

    Lengths count grid spacings from the first node. The apexes are the `centroids`, or without
    them the means of the cells' nodes.
    """
    room = mask.size  # untouched pages cost nothing
    hits = Hits(
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty((room, 3), np.float32),
    )
    found = 0
    for cell in range(len(cells.shape)):
        first, end = cells.nodes.offsets[cell], cells.nodes.offsets[cell + 1]
        low = high = row(points, cells.nodes.values[first])
        for place in range(first + 1, end):
            low, high = _widened(low, high, row(points, cells.nodes.values[place]))
        if _is_empty(*_box(low, high, tolerance, mask)):
            continue
        if len(centroids):
            apex, pieces = row(centroids, cell), cut_faces(fan, cells, points, cell)
        elif end - first == dimension + 1:
            apex, pieces = cut_simplex(fan, cells.nodes, points, cell), 1
        else:
            apex, pieces = node_mean(cells.nodes, points, cell), cut_faces(fan, cells, points, cell)
        folded = pieces > dimension + 1 and _is_folded(fan, pieces, apex)
        for piece in range(pieces):
            before = found
            found = _scan(fan, piece, pieces if folded else 0, apex, tolerance, mask, hits, found)
            for hit in range(before, found):
                hits.cell[hit], hits.face[hit], hits.edge[hit] = (
                    cell,
                    fan.face[piece],
                    fan.edge[piece],
                )
    return Hits(
        hits.node[:found],
        hits.cell[:found],
        hits.face[:found],
        hits.edge[:found],
        hits.weights[:found],
    )


@helper
def _scan(
    fan: Fan,
    piece: int,
    overlapping: int,
    apex: Vector,
    tolerance: Vector,
    mask: np.ndarray,
    hits: Hits,
    found: int,
) -> int:
    """Add the free nodes of one simplex. `overlapping` counts the pieces of a folded fan."""
    a, b, c = spokes(fan, piece, apex)
    low, high = _widened(*_widened(*_widened((0.0, 0.0, 0.0), (0.0, 0.0, 0.0), a), b), c)
    start, stop = _box(plus(apex, low), plus(apex, high), tolerance, mask)
    if _is_empty(start, stop):
        return found
    ga, gb, gc = _gradients(a, b, c)
    if not (norm1(ga) + norm1(gb) + norm1(gc)) * norm1(minus(high, low)) < _FLATTEST:
        return found
    gd = plus(plus(ga, gb), gc)
    sa, sb = _slack(ga, tolerance), _slack(gb, tolerance)
    sc, sd = _slack(gc, tolerance), _slack(gd, tolerance)
    for i in range(start[0], stop[0]):
        for j in range(start[1], stop[1]):
            foot = minus((float(i), float(j), float(start[2])), apex)
            fa, fb, fc = dot(ga, foot), dot(gb, foot), dot(gc, foot)
            span = (0.0, stop[2] - start[2] - 1.0)
            if span[1] >= _LONG_COLUMN:
                span = _clipped(_clipped(span, fa + sa, ga[2]), fb + sb, gb[2])
                span = _clipped(_clipped(span, fc + sc, gc[2]), 1 - fa - fb - fc + sd, -gd[2])
                if span[0] > span[1]:
                    continue
            for step in range(math.ceil(span[0]), int(span[1]) + 1):
                wa, wb, wc = fa + step * ga[2], fb + step * gb[2], fc + step * gc[2]
                k = start[2] + step
                if min(min(wa + sa, wb + sb), min(wc + sc, 1 - wa - wb - wc + sd)) < 0:
                    continue
                if mask[i, j, k]:
                    continue
                offset = (foot[0], foot[1], foot[2] + step)
                if overlapping and not _is_enclosed(fan, overlapping, apex, offset, tolerance):
                    continue
                mask[i, j, k] = True
                hits.node[found] = (i * mask.shape[1] + j) * mask.shape[2] + k
                hits.weights[found, 0], hits.weights[found, 1], hits.weights[found, 2] = wa, wb, wc
                found += 1
    return found


@helper
def _widened(low: Vector, high: Vector, point: Vector) -> tuple[Vector, Vector]:
    return (
        (min(low[0], point[0]), min(low[1], point[1]), min(low[2], point[2])),
        (max(high[0], point[0]), max(high[1], point[1]), max(high[2], point[2])),
    )


@helper
def _box(
    low: Vector, high: Vector, tolerance: Vector, mask: np.ndarray
) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """The first node in a box and the one past its last, along each axis."""
    low, high = minus(low, tolerance), plus(high, tolerance)
    nx, ny, nz = mask.shape
    return (
        (_within(np.ceil(low[0]), nx), _within(np.ceil(low[1]), ny), _within(np.ceil(low[2]), nz)),
        (
            _within(np.floor(high[0]) + 1, nx),
            _within(np.floor(high[1]) + 1, ny),
            _within(np.floor(high[2]) + 1, nz),
        ),
    )


@helper
def _within(index: float, size: int) -> int:
    return int(min(max(index, 0.0), float(size)))


@helper
def _is_empty(start: tuple[int, int, int], stop: tuple[int, int, int]) -> bool:
    return min(min(stop[0] - start[0], stop[1] - start[1]), stop[2] - start[2]) <= 0


@helper
def _gradients(a: Vector, b: Vector, c: Vector) -> Gradients:
    """Of the barycentric coordinates of the corners a, b and c, with the apex at the origin."""
    inverse = 1 / dot(a, cross(b, c))
    return scaled(cross(b, c), inverse), scaled(cross(c, a), inverse), scaled(cross(a, b), inverse)


@helper
def _slack(gradient: Vector, tolerance: Vector) -> float:
    steepness = (abs(gradient[0]), abs(gradient[1]), abs(gradient[2]))
    return min(dot(steepness, tolerance), _MOST_SLACK)


@helper
def _clipped(span: tuple[float, float], value: float, slope: float) -> tuple[float, float]:
    """The part of `span` in which value + slope * step >= 0, for a slope that is not zero."""
    if slope > 0:
        return max(span[0], -value / slope), span[1]
    return (span[0], min(span[1], -value / slope)) if slope < 0 else span


@helper
def _is_folded(fan: Fan, pieces: int, apex: Vector) -> bool:
    """Whether some simplices are inside out, as when the apex cannot see all of a concave cell."""
    signed = unsigned = 0.0
    for piece in range(pieces):
        a, b, c = spokes(fan, piece, apex)
        volume = dot(a, cross(b, c))
        signed, unsigned = signed + volume, unsigned + abs(volume)
    return unsigned > abs(signed) * (1 + 1e-9)


@helper
def _is_enclosed(fan: Fan, pieces: int, apex: Vector, offset: Vector, tolerance: Vector) -> bool:
    """A folded fan covers the points inside its cell an odd number of times.

    The point is nudged off the faces of the simplices, either way, so that the cell keeps its own.
    """
    nudge = scaled(_OFF_ALL_FACES, norm1(tolerance) / 3)
    nudge = (nudge[0] if tolerance[0] else 0.0, nudge[1], nudge[2])
    odd_ahead = odd_behind = False
    for piece in range(pieces):
        gradients = _gradients(*spokes(fan, piece, apex))
        odd_ahead ^= _is_inside(gradients, plus(offset, nudge))
        odd_behind ^= _is_inside(gradients, minus(offset, nudge))
    return odd_ahead or odd_behind


@helper
def _is_inside(gradients: Gradients, offset: Vector) -> bool:
    a, b, c = dot(gradients[0], offset), dot(gradients[1], offset), dot(gradients[2], offset)
    return a >= 0 and b >= 0 and c >= 0 and a + b + c <= 1
