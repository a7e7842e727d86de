"""The grid nodes inside a wall, and values for those that no cell between the points reaches."""

import math

import numpy as np

from lvmodes.compiled import kernel
from lvmodes.errors import DataError
from lvmodes.grid.fan import Fan, cut_faces, spokes
from lvmodes.grid.node_fit import Neighbours, fit_nodes, transposed
from lvmodes.grid.rows import Rows
from lvmodes.readers.mesh import Cells, Topology
from lvmodes.readers.ragged import Ragged
from lvmodes.vectors import Vector, cross, minus

_OFF_ALL_EDGES = (1.3e-7, 0.7e-7, 0.0)  # spacings: no column of nodes then runs through an edge
_FARTHEST = 2.0  # from the nearest point, in sizes of the cells there


@kernel
def enclosed(cells: Cells, points: np.ndarray, fan: Fan, mask: np.ndarray) -> None:
    """Set `mask` inside the surface of one large cell, by counting crossings along each column."""
    for piece in range(cut_faces(fan, cells, points, 0)):
        a, b, c = spokes(fan, piece, _OFF_ALL_EDGES)
        low_i, high_i = (
            max(min(a[0], b[0], c[0]), 0.0),
            min(max(a[0], b[0], c[0]), mask.shape[0] - 1.0),
        )
        low_j, high_j = (
            max(min(a[1], b[1], c[1]), 0.0),
            min(max(a[1], b[1], c[1]), mask.shape[1] - 1.0),
        )
        if low_i > high_i or low_j > high_j:
            continue
        for i in range(math.ceil(low_i), int(high_i) + 1):
            for j in range(math.ceil(low_j), int(high_j) + 1):
                foot = (float(i), float(j), 0.0)
                p, q, r = minus(a, foot), minus(b, foot), minus(c, foot)
                wa, wb, wc = cross(q, r)[2], cross(r, p)[2], cross(p, q)[2]
                if min(wa, wb, wc) > 0 or max(wa, wb, wc) < 0:
                    height = (wa * a[2] + wb * b[2] + wc * c[2]) / (wa + wb + wc)
                    if height <= mask.shape[2] - 1:
                        mask[i, j, math.ceil(max(height, 0.0))] ^= True
    for i in range(mask.shape[0]):
        for j in range(mask.shape[1]):
            for k in range(1, mask.shape[2]):
                mask[i, j, k] ^= mask[i, j, k - 1]


def extrapolation(
    topology: Topology, points: np.ndarray, missed: np.ndarray, spacing: Vector
) -> Rows:
    """Rows for the nodes where `missed` is true, from the plane through the points nearest each."""
    from scipy.spatial import KDTree

    cells, places = topology.cells.nodes, np.argwhere(missed).astype(np.float64)
    tree = KDTree(points * spacing, balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(places * spacing)
    cells_at = transposed(cells, len(points))
    anchors, anchor = np.unique(nearest, return_inverse=True)
    around = cells_at.take(anchors)
    corners = tree.data[cells.take(around.values).values].reshape(-1, topology.dimension + 1, 3)
    sizes = np.maximum.reduceat(
        np.linalg.norm(np.ptp(corners, axis=1), axis=1), around.offsets[:-1]
    )
    if far := np.count_nonzero(distances > _FARTHEST * sizes[anchor]):
        raise DataError(
            f"{far} grid nodes inside the --wall lie far from all the listed points. Give the wall "
            "of the same region and time, in the same unit."
        )
    # The points take the part of a mesh's cells here, and their simplices that of its nodes.
    neighbours = Neighbours(
        cells_at, Ragged.joined(cells, Ragged.of_table(nearest[:, None])), len(points)
    )
    targets = np.zeros((cells.rows + len(places), 3))
    targets[cells.rows :] = places
    rows, _ = fit_nodes(neighbours, points, targets, spacing, cells.rows + np.arange(len(places)))
    return rows._replace(target=np.flatnonzero(missed).astype(np.int32))
