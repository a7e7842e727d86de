"""From the cell arrays of a VTK unstructured grid to a topology."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lvmodes.compiled import kernel
from lvmodes.readers.damage import Damage
from lvmodes.readers.elements import ELEMENTS, POLYGON, POLYHEDRON, VERTICES_AND_LINES
from lvmodes.readers.mesh import NO_FACES, Cells, Topology
from lvmodes.readers.polyhedra import add_polyhedra
from lvmodes.readers.ragged import Ragged, slices

_UNKNOWN = -1
_MOST_NODES = 4096  # of one polyhedron: orienting its faces takes a table of this size squared
_DIMENSION, _SIZE = np.full(256, _UNKNOWN, np.int8), np.zeros(256, np.int8)
_DIMENSION[[*VERTICES_AND_LINES, POLYGON, POLYHEDRON]] = [*[0] * len(VERTICES_AND_LINES), 2, 3]
for _kind, _element in ELEMENTS.items():
    _DIMENSION[_kind], _SIZE[_kind] = _element.dimension, len(_element.nodes)


class Block(NamedTuple):
    type: int
    nodes: Ragged
    faces: Ragged = NO_FACES  # of polyhedra, one after another
    face_counts: np.ndarray | None = None


class VtkCells(NamedTuple):
    types: np.ndarray
    nodes: Ragged
    faces: Ragged  # the nodes of the faces of the polyhedra
    cell_faces: Ragged  # a row for each polyhedron

    @classmethod
    def checked(cls, arrays: Mapping[str, np.ndarray], points: int, cells: int) -> "VtkCells":
        """From the arrays of the Cells section of one piece."""
        try:
            types = _within(arrays["types"], 256, "cell types").astype(np.uint8)
            nodes = checked_rows(
                arrays["offsets"], _within(arrays["connectivity"], points, "cells")
            )
            if not len(types) == nodes.rows == cells:
                raise Damage(f"it should have {cells} cells, and lists {len(types)}")
            faces, cell_faces = _polyhedra(arrays, np.flatnonzero(types == POLYHEDRON), cells)
        except KeyError as name:
            raise Damage(f"its cells lack the array {name}") from None
        _within(faces.values, points, "faces")
        expected, sizes = _SIZE[types], nodes.sizes
        if (
            ((sizes != expected) & (expected > 0)).any()
            or (sizes[types == POLYGON] < 3).any()
            or (faces.sizes < 3).any()
            or (cell_faces.sizes < 4).any()
        ):
            raise Damage("some cells have the wrong number of nodes or faces for their type")
        if (sizes[types == POLYHEDRON] > _MOST_NODES).any():
            raise Damage(f"a polyhedron has more than {_MOST_NODES} nodes")
        return cls(types, nodes, faces, cell_faces)

    @classmethod
    def of_blocks(cls, blocks: Sequence[Block], points: int) -> "VtkCells":
        """Checked, from runs of cells of one type each."""
        face_counts = [
            np.zeros(block.nodes.rows, int) if block.face_counts is None else block.face_counts
            for block in blocks
        ]
        faces = Ragged.joined(NO_FACES, *(block.faces for block in blocks))
        nodes = Ragged.joined(*(block.nodes for block in blocks))
        arrays = {
            "types": np.repeat([block.type for block in blocks], [b.nodes.rows for b in blocks]),
            "offsets": nodes.offsets[1:],
            "connectivity": nodes.values,
            "face_offsets": faces.offsets[1:],
            "face_connectivity": faces.values,
            "polyhedron_offsets": np.cumsum(np.concatenate(face_counts)),
            "polyhedron_to_faces": np.arange(faces.rows),
        }
        return cls.checked(arrays, points, nodes.rows)

    @classmethod
    def joined(cls, pieces: Sequence["VtkCells"], points: Sequence[int]) -> "VtkCells":
        if len(pieces) == 1:
            return pieces[0]

        def join(rows: Sequence[Ragged], counts: Sequence[int]) -> Ragged:
            shifted = zip(rows, np.cumsum([0, *counts[:-1]]), strict=True)
            return Ragged.joined(*(Ragged(r.offsets, r.values + shift) for r, shift in shifted))

        types, nodes, faces, cell_faces = zip(*pieces, strict=True)
        face_counts = [rows.rows for rows in faces]
        return cls(
            np.concatenate(types),
            join(nodes, points),
            join(faces, points),
            join(cell_faces, face_counts),
        )

    def solid(self) -> tuple[int, np.ndarray]:
        """The highest dimension among the cells, and which have it. The others are boundaries."""
        dimensions = _DIMENSION[self.types]
        if dimensions.min() == _UNKNOWN:
            kind = self.types[dimensions.argmin()]
            raise Damage(f"it has cells of VTK type {kind}, which lvmodes does not read")
        if not (dimension := int(dimensions.max())):
            raise Damage("it has only points or lines, which enclose no fluid")
        return dimension, dimensions == dimension

    def topology(self, dimension: int, chosen: np.ndarray, *walls: Any) -> Topology:
        """The `chosen` cells. `walls` are the last arguments of `Topology.compact`."""
        free_form = self.types == (POLYGON if dimension == 2 else POLYHEDRON)
        if chosen.all() and not free_form.any():
            return Topology.compact(
                dimension, Cells.standard(self.nodes, self.types), slice(None), *walls
            )
        standard, others = np.flatnonzero(chosen & ~free_form), np.flatnonzero(chosen & free_form)
        cells = Cells.standard(self.nodes.take(standard), self.types[standard])
        if len(others) and dimension == 2:
            cells = add_polyhedra(cells, *edges_of(self.nodes.take(others)), oriented=True)
        elif len(others):
            cell_faces = self.cell_faces.take(np.flatnonzero(chosen[free_form]))
            cells = add_polyhedra(cells, self.faces, cell_faces, oriented=False)
        return Topology.compact(dimension, cells, np.concatenate([standard, others]), *walls)


def _within(indices: np.ndarray, count: int, what: str) -> np.ndarray:
    integral = indices.dtype.kind in "iu"
    if len(indices) and not (integral and 0 <= indices.min() <= indices.max() < count):
        raise Damage(f"its {what} hold numbers that are out of range")
    return indices


def checked_rows(ends: np.ndarray, values: np.ndarray) -> Ragged:
    offsets = np.concatenate([[0], _within(ends, len(values) + 1, "offsets")], dtype=np.int64)
    if offsets[-1] != len(values) or (offsets[1:] < offsets[:-1]).any():
        raise Damage("its offsets do not fit its connectivity")
    return Ragged(offsets, values.astype(np.int32))


def _polyhedra(
    arrays: Mapping[str, np.ndarray], polyhedra: np.ndarray, cells: int
) -> tuple[Ragged, Ragged]:
    if not len(polyhedra):
        return Ragged.of([]), Ragged.of([])
    if "face_connectivity" in arrays:  # as VTK writes them from 9.4
        faces = checked_rows(arrays["face_offsets"], arrays["face_connectivity"])
        listed = _within(arrays["polyhedron_to_faces"], faces.rows, "polyhedra")
        cell_faces = checked_rows(arrays["polyhedron_offsets"], listed)
        if cell_faces.rows != cells:
            raise Damage("its polyhedra do not fit its cells")
        return faces, cell_faces.take(polyhedra)
    stream = _within(arrays["faces"], 2**31, "faces").astype(np.int64)
    counts, starts = _walk_faces(stream, len(polyhedra))
    if len(counts) < len(polyhedra):
        raise Damage("its list of faces is damaged")
    return slices(stream, starts, stream[starts - 1]), Ragged.sized(counts, np.arange(len(starts)))


@kernel
def _walk_faces(stream: np.ndarray, polyhedra: int) -> tuple[np.ndarray, np.ndarray]:
    """Per polyhedron, `stream` has its number of faces, then each face's size and nodes.

    Returns those numbers, as far as the stream holds them, and where each face's nodes start.
    """
    counts, starts = np.empty(polyhedra, np.int64), np.empty(len(stream), np.int64)
    position = faces = 0
    for cell in range(polyhedra):
        if position >= len(stream):
            return counts[:cell], starts
        counts[cell] = stream[position]
        position += 1
        for _ in range(counts[cell]):
            if position >= len(stream) or position + stream[position] >= len(stream):
                return counts[:cell], starts
            starts[faces] = position + 1
            position, faces = position + 1 + stream[position], faces + 1
    return counts, starts[:faces]


def edges_of(polygons: Ragged) -> tuple[Ragged, Ragged]:
    """The nodes of each edge, and the edges of each polygon."""
    edges = np.arange(len(polygons.values), dtype=np.int32)
    following = edges + 1
    following[polygons.offsets[1:] - 1] = polygons.offsets[:-1]
    nodes = np.column_stack([polygons.values, polygons.values[following]])
    return Ragged.of_table(nodes), Ragged(polygons.offsets, edges)
