"""From the place of each grid node in its simplex to weights on the mesh's nodes and cells."""

import numpy as np

from lvmodes.compiled import helper, kernel
from lvmodes.grid.fan import WHOLE_CELL
from lvmodes.grid.isoparametric import MOST_NODES, Bases, fit_geometry, refine
from lvmodes.grid.locate import Hits
from lvmodes.grid.rows import Rows
from lvmodes.readers.mesh import Cells
from lvmodes.vectors import minus, row


@kernel
def nodal_rows(
    cells: Cells,
    points: np.ndarray,
    dimension: int,
    hits: Hits,
    grid_shape: tuple[int, int, int],
    bases: Bases,
) -> Rows:
    """Rows over a table of the values at the nodes. The apex has the mean of its cell's."""
    offsets, largest = np.zeros(len(hits.cell) + 1, np.int64), 0
    for hit, cell in enumerate(hits.cell):
        size = cells.nodes.offsets[cell + 1] - cells.nodes.offsets[cell]
        offsets[hit + 1], largest = offsets[hit] + size - 1, max(largest, size)
    rows = _empty_rows(hits, np.empty(len(hits.cell), np.int32), offsets)
    weights, polynomial, fitted = np.empty(largest), np.empty((MOST_NODES, 3)), -1
    for hit, cell in enumerate(hits.cell):
        first, kind = cells.nodes.offsets[cell], cells.shape[cell]
        size = cells.nodes.offsets[cell + 1] - first
        if hits.face[hit] == WHOLE_CELL:
            for i in range(1, size):
                weights[i] = hits.weights[hit, i - 1]
        else:
            _spread(cells, hits, hit, size, weights)
        if kind < len(bases.size) and bases.size[kind]:
            if cell != fitted:
                fit_geometry(bases, kind, cells.nodes.values[first:], points, polynomial)
                fitted = cell
            column, k = divmod(hits.node[hit], grid_shape[2])
            point = float(column // grid_shape[1]), float(column % grid_shape[1]), float(k)
            offset = minus(point, row(points, cells.nodes.values[first]))
            refine(bases, kind, dimension, polynomial, offset, weights)
        rows.anchor[hit] = cells.nodes.values[first]
        for i in range(1, size):
            rows.columns[offsets[hit] + i - 1] = cells.nodes.values[first + i]
            rows.weights[offsets[hit] + i - 1] = weights[i]
    return rows


@kernel
def cell_rows(cells: Cells, hits: Hits, first_node: int) -> Rows:
    """Rows over a table with the cells' values first, and the nodes' from `first_node`."""
    offsets = np.zeros(len(hits.cell) + 1, np.int64)
    for hit, face in enumerate(hits.face):
        offsets[hit + 1] = (
            offsets[hit] + cells.corners.offsets[face + 1] - cells.corners.offsets[face]
        )
    rows = _empty_rows(hits, hits.cell, offsets)
    for hit, cell in enumerate(hits.cell):
        corners, size = cells.corners.offsets[hits.face[hit]], offsets[hit + 1] - offsets[hit]
        for i in range(size):
            node = cells.nodes.values[cells.nodes.offsets[cell] + cells.corners.values[corners + i]]
            rows.columns[offsets[hit] + i] = first_node + node
            rows.weights[offsets[hit] + i] = _corner_weight(hits, hit, i, size)
    return rows


@kernel
def _empty_rows(hits: Hits, anchors: np.ndarray, offsets: np.ndarray) -> Rows:
    columns, weights = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    return Rows(hits.node, anchors, offsets, columns, weights)


@helper
def _spread(cells: Cells, hits: Hits, hit: int, size: int, weights: np.ndarray) -> None:
    """The linear weights of the `size` nodes of a hit's cell."""
    apex = 1.0 - hits.weights[hit, 0] - hits.weights[hit, 1] - hits.weights[hit, 2]
    for i in range(size):
        weights[i] = apex / size
    first = cells.corners.offsets[hits.face[hit]]
    corners = cells.corners.offsets[hits.face[hit] + 1] - first
    for i in range(corners):
        weights[cells.corners.values[first + i]] += _corner_weight(hits, hit, i, corners)


@helper
def _corner_weight(hits: Hits, hit: int, corner: int, corners: int) -> float:
    """The weight of one of the `corners` of a hit's face."""
    if corners <= 3:
        return float(hits.weights[hit, corner])
    after_edge = corner - hits.edge[hit] + (corners if corner < hits.edge[hit] else 0)
    own = hits.weights[hit, after_edge] if after_edge < 2 else 0.0
    return own + hits.weights[hit, 2] / corners
