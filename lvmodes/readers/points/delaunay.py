"""Delaunay triangulation by Bowyer and Watson's insertion, in 2D and 3D.

SciPy's Qhull takes ten times as long, and a moving mesh needs one for each snapshot. The points of
a mesh lie on common spheres, so each is first moved by a small random share of its spacing; the
simplices then stand on the true points.
"""

import numpy as np

from lvmodes.compiled import helper, kernel
from lvmodes.vectors import Vector, cross, dot, minus, padded, plus, row, scaled

OUTSIDE = -1
_JITTER = 1e-4  # of the distance to the nearest point
_FAR = 50.0  # sizes of the cloud, to the corners of the simplex that starts around it
_LARGEST_CAVITY = 1 << 15
_FREE = -2


def triangulate(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corners of the simplices, their neighbours, and the radii of their circumspheres."""
    from scipy.spatial import KDTree

    count, dimension = points.shape
    centred = (points - points.mean(axis=0)) / np.ptp(points, axis=0).max()
    tree, rng = KDTree(centred, balanced_tree=False, compact_nodes=False), np.random.default_rng(0)
    # Rounds of growing size, each in the tree's order: no long walks, and no long thin simplices.
    order = tree.indices[np.argsort(-rng.geometric(0.85, count), kind="stable")]
    spacing = np.empty(count)
    spacing[tree.indices] = tree.query(centred[tree.indices], [2])[0][:, 0]
    moved = (centred + _JITTER * spacing[:, None] * rng.uniform(-1, 1, points.shape))[order]
    around = _FAR * (np.vstack([np.zeros(dimension), (dimension + 2) * np.eye(dimension)]) - 1)
    places = padded(np.vstack([moved, around]), 0)
    corners, neighbours = _insert_all(places, dimension)
    kept = np.flatnonzero((corners[:, 0] != _FREE) & (corners.max(axis=1) < count))
    number = np.full(len(corners) + 1, OUTSIDE, np.int32)
    number[kept] = np.arange(len(kept))
    corners = corners[kept]
    return order.astype(np.int32)[corners], number[neighbours[kept]], _radii(places, corners)


@kernel
def _insert_all(points: np.ndarray, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of corners, and of the neighbour across from each. Unused rows start with `_FREE`."""
    size, count = dimension + 1, len(points) - dimension - 1
    room = (2 if dimension == 2 else 8) * count + 4 * _LARGEST_CAVITY
    corners, neighbours = np.empty((room, size), np.int32), np.empty((room, size), np.int32)
    visit = np.full(room, -1, np.int32)
    members, rim = np.empty(_LARGEST_CAVITY, np.int32), np.empty((2 * _LARGEST_CAVITY, 7), np.int32)
    ridges = np.empty((16 * _LARGEST_CAVITY, 2), np.int64)
    free, freed, used, last = np.empty(room, np.int32), 0, 1, 0
    corners[0], neighbours[0] = np.arange(count, count + size), OUTSIDE
    for point in range(count):
        if used + 2 * _LARGEST_CAVITY > len(corners):
            corners, neighbours = np.vstack((corners, corners)), np.vstack((neighbours, neighbours))
            visit, free = np.hstack((visit, np.full_like(visit, -1))), np.hstack((free, free))
        members[0] = _walk(points, corners, neighbours, last, row(points, point), used)
        emptied, faces = _dig(points, corners, neighbours, visit, members, rim, point)
        if not faces:
            continue  # rounding hid part of the cavity from the point, which is left out
        for i in range(emptied):
            corners[members[i], 0], free[freed + i] = _FREE, members[i]
        freed += emptied
        for face in range(faces):
            if freed:
                freed -= 1
                last = free[freed]
            else:
                last, used = used, used + 1
            rim[face, 6] = last
        _link(corners, neighbours, rim, faces, ridges)
    return corners[:used], neighbours[:used]


@helper
def _measure(
    points: np.ndarray, corners: np.ndarray, simplex: int, point: Vector
) -> tuple[tuple[float, float, float, float], float]:
    """The volumes with `point` in place of each corner, and its power: positive in the sphere.

    All is measured from `point`, so that the far corners of the first simplex cost no accuracy.
    """
    a = minus(row(points, corners[simplex, 0]), point)
    b = minus(row(points, corners[simplex, 1]), point)
    c = minus(row(points, corners[simplex, 2]), point)
    if corners.shape[1] == 3:
        d, volumes = a, (cross(b, c)[0], cross(c, a)[0], cross(a, b)[0], 0.0)
    else:
        d = minus(row(points, corners[simplex, 3]), point)
        ab, cd = cross(a, b), cross(c, d)
        volumes = dot(b, cd), -dot(a, cd), dot(d, ab), -dot(c, ab)
    first = volumes[0] * dot(a, a) + volumes[1] * dot(b, b)
    return volumes, first + volumes[2] * dot(c, c) + volumes[3] * dot(d, d)


@helper
def _walk(
    points: np.ndarray,
    corners: np.ndarray,
    neighbours: np.ndarray,
    simplex: int,
    point: Vector,
    most: int,
) -> int:
    """Cross the faces that `point` lies beyond, until there is none."""
    size, previous = corners.shape[1], OUTSIDE
    for step in range(most):
        crossed, volumes = False, _measure(points, corners, simplex, point)[0]
        for k in range(size):
            face = (k + step) % size
            other = neighbours[simplex, face]
            if other != previous and volumes[face] < 0:
                previous, simplex, crossed = simplex, other, True
                break
        if not crossed:
            break
    return simplex


@helper
def _dig(
    points: np.ndarray,
    corners: np.ndarray,
    neighbours: np.ndarray,
    visit: np.ndarray,
    members: np.ndarray,
    rim: np.ndarray,
    point: int,
) -> tuple[int, int]:
    """List the simplices whose spheres hold `point`, and the faces around them; count both.

    A row of `rim` has the corners of a new simplex, its outer neighbour, the point's place among
    the corners, and later its row. `visit` marks a simplex as in the cavity or, by 1 less, beside.
    """
    size, place, inside = corners.shape[1], row(points, point), 2 * point + 1
    visit[members[0]], count, done, faces = inside, 1, 0, 0
    while done < count:
        simplex = members[done]
        volumes = _measure(points, corners, simplex, place)[0]
        done += 1
        if count + size > len(members) or faces + size > len(rim):
            return 0, 0
        for k in range(size):
            other = neighbours[simplex, k]
            if other != OUTSIDE and visit[other] < inside - 1:
                visit[other] = inside - (_measure(points, corners, other, place)[1] <= 0)
                if visit[other] == inside:
                    members[count] = other
                    count += 1
            if other == OUTSIDE or visit[other] != inside:
                if volumes[k] <= 0:
                    return 0, 0
                for i in range(size):
                    rim[faces, i] = point if i == k else corners[simplex, i]
                rim[faces, 4], rim[faces, 5] = other, k
                faces += 1
    return count, faces


@helper
def _link(
    corners: np.ndarray, neighbours: np.ndarray, rim: np.ndarray, faces: int, ridges: np.ndarray
) -> None:
    """Store the new simplices. Two of them are neighbours where their rim faces share a ridge."""
    size, slots = corners.shape[1], 32
    while slots < 4 * faces:
        slots *= 2
    for slot in range(slots):
        ridges[slot, 0] = -1
    for face in range(faces):
        outer, apex, simplex = rim[face, 4], rim[face, 5], rim[face, 6]
        total = 0
        for i in range(size):
            corners[simplex, i] = rim[face, i]
            total += rim[face, i] if i != apex else 0
        neighbours[simplex, apex] = outer
        if outer != OUTSIDE:
            across = -total
            for i in range(size):
                across += corners[outer, i]
            for i in range(size):
                if corners[outer, i] == across:
                    neighbours[outer, i] = simplex
        for k in range(size):
            if k == apex:
                continue
            lowest = 2**31
            for i in range(size):
                lowest = min(lowest, rim[face, i]) if i != apex and i != k else lowest
            key = (lowest << 32) + total - rim[face, k]
            slot = ((key * 0x2545F491 >> 16) + lowest * 31) & (slots - 1)
            while ridges[slot, 0] != -1 and ridges[slot, 0] != key:
                slot = (slot + 1) & (slots - 1)
            if ridges[slot, 0] == key:
                other = ridges[slot, 1] >> 2
                neighbours[simplex, k], neighbours[other, ridges[slot, 1] & 3] = other, simplex
            else:
                ridges[slot, 0], ridges[slot, 1] = key, 4 * simplex + k


@kernel
def _radii(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    radii = np.empty(len(corners))
    for simplex in range(len(corners)):
        first, solid = row(points, corners[simplex, 0]), corners.shape[1] == 4
        a, b = (
            minus(row(points, corners[simplex, 1]), first),
            minus(row(points, corners[simplex, 2]), first),
        )
        c = minus(row(points, corners[simplex, -1]), first) if solid else (1.0, 0.0, 0.0)
        centre = plus(scaled(cross(b, c), dot(a, a)), scaled(cross(c, a), dot(b, b)))
        centre = plus(centre, scaled(cross(a, b), solid * dot(c, c)))
        radii[simplex] = np.sqrt(dot(centre, centre)) / abs(2 * dot(a, cross(b, c)))
    return radii
