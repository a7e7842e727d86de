"""The polyMesh of a case, or those of all its processors as one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lvmodes.errors import DataError
from lvmodes.readers.damage import Damage, reading
from lvmodes.readers.elements import POLYGON
from lvmodes.readers.face_based import NO_CELL, FaceMesh
from lvmodes.readers.mesh import Topology
from lvmodes.readers.openfoam.syntax import FoamFile
from lvmodes.readers.ragged import Ragged
from lvmodes.readers.vtk_cells import Block, VtkCells
from lvmodes.readers.welding import welded

CONNECTIVITY = ("faces", "owner", "neighbour", "boundary", "cellZones")
_FACES_PER_BYTE = 100  # more than gzip can reach
MeshFiles = dict[str, Path]  # of one processor, by name; cellZones may be missing


class Patch(NamedTuple):
    name: str
    kind: str
    faces: range
    neighbour: int  # the processor on its other side, else 0


class Layout(NamedTuple):
    """How one processor's values lie among those of the whole case."""

    cells: int
    faces: int
    patches: list[Patch]


@contextmanager
def opened(path: Path, size: int = -1) -> Iterator[FoamFile]:
    with reading(path):
        yield FoamFile(path, size)


def read_points(parts: Sequence[MeshFiles]) -> list[np.ndarray]:
    points = []
    for files in parts:
        with opened(files["points"]) as file:
            points.append(file.values("vector"))
    return points


def read_zones(files: MeshFiles) -> dict[str, np.ndarray]:
    if "cellZones" not in files:
        return {}
    with opened(files["cellZones"]) as file:
        lists = {name: zone["cellLabels"][0] for name, zone in file.named_entries().items()}
        return {
            name: np.ravel(cells) for name, cells in lists.items() if not isinstance(cells, str)
        }


def read_layout(files: MeshFiles) -> Layout:
    sides = _sides(files)
    with opened(files["boundary"]) as file:
        patches = []
        for name, patch in file.named_entries().items():
            start, count = (int(patch[key][0]) for key in ("startFace", "nFaces"))
            if not 0 <= start <= start + count <= sides.shape[1]:
                raise Damage(f"its patch {name} has faces that the mesh lacks")
            other = int(patch.get("neighbProcNo", [0])[0])
            patches.append(Patch(name, patch["type"][0], range(start, start + count), other))
    return Layout(int(sides.max()) + 1, sides.shape[1], patches)


def read_topology(
    parts: Sequence[MeshFiles], layouts: Sequence[Layout], zones: Sequence[str] | None
) -> Topology:
    if any(patch.neighbour >= len(parts) for layout in layouts for patch in layout.patches):
        raise DataError(
            f"The case of {parts[0]['boundary']} has more processors than the {len(parts)} folders "
            "that are there. Copy them all."
        )
    if any(patch.kind == "overset" for layout in layouts for patch in layout.patches):
        raise DataError(
            f"{parts[0]['boundary']} has an overset mesh, whose overlap lvmodes cannot resolve."
        )
    points = read_points(parts)
    rows, sides, empty = [], [], []
    fluid: list[np.ndarray] = []
    for i, (files, layout) in enumerate(zip(parts, layouts, strict=True)):
        with opened(files["faces"]) as file:
            faces = file.faces()
            if (
                faces.rows != layout.faces
                or not 0 <= faces.values.min() <= faces.values.max() < len(points[i])
            ):
                raise Damage("its faces do not fit the points and the owners beside it")
        rows.append(Ragged(faces.offsets, faces.values + sum(map(len, points[:i]))))
        own = _sides(files)
        sides.append(np.where(own == NO_CELL, own, own + sum(map(len, fluid))))
        fluid.append(np.full(layout.cells, zones is None))
        for name, cells in (read_zones(files) if zones else {}).items():
            fluid[-1][cells] |= name in (zones or ())
        empty.append(np.zeros(layout.faces, bool))
        for patch in layout.patches:
            empty[-1][patch.faces.start : patch.faces.stop] = patch.kind == "empty"
    whole = np.concatenate(points)
    mesh = FaceMesh(3, len(whole), Ragged.joined(*rows), np.hstack(sides))
    chosen, flat = np.concatenate(fluid), np.concatenate(empty)
    topology = _plane(mesh, whole, chosen, flat) if flat.any() else mesh.topology(chosen)
    return welded(topology, whole, list(map(len, points))) if len(parts) > 1 else topology


def _sides(files: MeshFiles) -> np.ndarray:
    with opened(files["owner"]) as file:
        owner = file.values("label")[:, 0]
        if len(owner) > _FACES_PER_BYTE * files["faces"].stat().st_size:
            raise Damage("it counts more faces than the mesh has")
    sides = np.full((2, len(owner)), NO_CELL, np.int32)
    sides[0] = owner
    with opened(files["neighbour"]) as file:
        neighbour = file.values("label")[:, 0]
        sides[1, : len(neighbour)] = neighbour
        if sides.max() > len(owner):
            raise Damage("it names more cells than a mesh of its size has")
    return sides


def _plane(mesh: FaceMesh, points: np.ndarray, fluid: np.ndarray, empty: np.ndarray) -> Topology:
    """A 2D case is one layer of cells between two empty patches. One of those is its 2D mesh."""
    ends = np.flatnonzero(empty)
    sample = points[mesh.faces.take(ends[:1]).values]
    height = points[:, np.ptp(sample, axis=0).argmin()]
    below = height < (height.min() + height.max()) / 2
    floor = ends[below[mesh.faces.values[mesh.faces.offsets[ends]]]]
    owners = mesh.sides[0, floor]
    if not np.array_equal(np.sort(owners), np.arange(len(fluid))):
        raise Damage("its empty patches are not the two sides of one layer of cells")
    boundary = np.flatnonzero((mesh.sides[1] == NO_CELL) & ~empty & fluid[mesh.sides[0]])
    corners = mesh.faces.take(boundary).values
    edges = Ragged.of_table(corners[below[corners]].reshape(len(boundary), 2))
    cells = VtkCells.of_blocks([Block(POLYGON, mesh.faces.take(floor))], len(points))
    topology = cells.topology(2, fluid[owners], edges, boundary)
    return replace(topology, cell_rows=owners[topology.cell_rows])
