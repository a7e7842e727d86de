"""Join the parts of a mesh that was written in pieces, so that their seams are not walls."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lvmodes.readers.mesh import Topology
from lvmodes.readers.ragged import Ragged


def point_keys(points: np.ndarray) -> np.ndarray:
    """A 64-bit hash of the coordinates of each point."""
    keys = np.zeros(len(points), np.uint64)
    for axis in points.T:
        keys ^= (axis.astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            keys ^= keys >> np.uint64(31)
            keys *= np.uint64(factor)
    return keys


def welded(topology: Topology, points: np.ndarray, counts: Sequence[int]) -> Topology:
    """Merge the equal `points` of different pieces, which have `counts` of them each.

    A point that stands twice in one piece lies on a thin wall, and stays as it is.
    """
    rows = np.arange(len(points))[topology.node_rows]
    piece = np.searchsorted(np.cumsum(counts), rows, side="right")
    _, first, place = np.unique(point_keys(points[rows]), return_index=True, return_inverse=True)
    pairs, repeats = np.unique(place * len(counts) + piece, return_counts=True)
    on_thin_wall = np.isin(place, pairs[repeats > 1] // len(counts))
    number = np.where(on_thin_wall, np.arange(len(rows)), first[place]).astype(np.int32)
    cells, walls = topology.cells, topology.walls
    merged = Topology.compact(
        topology.dimension,
        cells._replace(nodes=Ragged(cells.nodes.offsets, number[cells.nodes.values])),
        topology.cell_rows,
        Ragged(walls.offsets, number[walls.values]),
        topology.wall_rows,
    )
    return replace(merged, node_rows=rows[merged.node_rows])
