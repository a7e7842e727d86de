"""Cells that are given by their faces."""

import numpy as np

from lvmodes.compiled import helper, kernel
from lvmodes.readers.mesh import Cells
from lvmodes.readers.ragged import Ragged


def add_polyhedra(cells: Cells, faces: Ragged, cell_faces: Ragged, oriented: bool) -> Cells:
    """`cells`, followed by one more per row of `cell_faces`, where ~f is face f reversed.

    Unless the faces of each cell are `oriented` alike already, their shared edges settle it.
    """
    sizes = faces.sizes[np.maximum(cell_faces.values, ~cell_faces.values)]
    corners = Ragged.sized(sizes, np.empty(sizes.sum(), np.int32))
    nodes = _number_nodes(faces, cell_faces, corners, faces.values.max() + 1)
    if not oriented:
        _orient(cell_faces.offsets, corners, nodes.sizes.max(), cell_faces.sizes.max())
    return cells.with_shapes(nodes, cell_faces.offsets, corners)


@kernel
def _number_nodes(faces: Ragged, cell_faces: Ragged, corners: Ragged, node_count: int) -> Ragged:
    """List each cell's nodes once, and fill `corners` with positions in those lists."""
    offsets = np.zeros(len(cell_faces.offsets), np.int64)
    nodes = np.empty(len(corners.values), np.int32)
    listed_at = np.full(node_count, -1, np.int64)
    listed = 0
    for cell in range(len(offsets) - 1):
        for slot in range(cell_faces.offsets[cell], cell_faces.offsets[cell + 1]):
            face = cell_faces.values[slot]
            size = corners.offsets[slot + 1] - corners.offsets[slot]
            for i in range(size):
                place = faces.offsets[face] + i if face >= 0 else faces.offsets[~face + 1] - 1 - i
                node = faces.values[place]
                if listed_at[node] < offsets[cell]:
                    listed_at[node], nodes[listed] = listed, node
                    listed += 1
                corners.values[corners.offsets[slot] + i] = listed_at[node] - offsets[cell]
        offsets[cell + 1] = listed
    return Ragged(offsets, nodes[:listed])


@kernel
def _orient(first_face: np.ndarray, corners: Ragged, most_nodes: int, most_faces: int) -> None:
    """Reverse faces until every two that meet run along their common edge in opposite ways."""
    walked_in = np.full((most_nodes, most_nodes), -1, np.int32)  # the cell that last had edge a, b
    settled = np.empty(most_faces, np.bool_)
    for cell in range(len(first_face) - 1):
        first, count = first_face[cell], first_face[cell + 1] - first_face[cell]
        settled[:] = False
        left, needs_seed = count, True
        while left:
            before = left
            for i in range(count):
                if settled[i]:
                    continue
                face = corners.values[corners.offsets[first + i] : corners.offsets[first + i + 1]]
                agreement = _agreement(face, walked_in, cell)
                if agreement or needs_seed:
                    if agreement < 0:
                        face[:] = face[::-1].copy()
                    for k in range(len(face)):
                        walked_in[face[k - 1], face[k]] = cell
                    settled[i], left, needs_seed = True, left - 1, False
            needs_seed = left == before


@helper
def _agreement(face: np.ndarray, walked_in: np.ndarray, cell: int) -> int:
    """1 if `face` turns like a settled neighbour, -1 if against it, and 0 if it has none."""
    for k in range(len(face)):
        if walked_in[face[k], face[k - 1]] == cell:
            return 1
        if walked_in[face[k - 1], face[k]] == cell:
            return -1
    return 0
