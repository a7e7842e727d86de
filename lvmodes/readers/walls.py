"""The outline that `--wall` gives a list of points: a surface, or any mesh of the fluid."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage, open_input, reading
from lvmodes.readers.discovery import find_series
from lvmodes.readers.file_names import Inputs, expand, places_in_series
from lvmodes.readers.frame import Frame
from lvmodes.readers.mesh import NO_FACES, Cells, Mesh, Topology
from lvmodes.readers.planes import flat_axes
from lvmodes.readers.polyhedra import add_polyhedra
from lvmodes.readers.ragged import Ragged
from lvmodes.readers.vtk.container import VtkFile
from lvmodes.readers.vtk_cells import checked_rows, edges_of
from lvmodes.readers.welding import point_keys

_SURFACES = (".stl", ".ply", ".obj")
_VTK_KINDS = {".vtu": "UnstructuredGrid", ".vtp": "PolyData"}
_SMALLEST = 0.15  # of the points' size: a wall may crop them, but units differ by 10 or more


class Walls:
    """One file for all `count` frames, or one for each, ordered by the numbers in their names."""

    def __init__(self, inputs: Inputs, count: int) -> None:
        self.files = expand(inputs)
        self._meshes: Memo[Mesh] = Memo(1, per_thread=True)
        if len(self.files) not in (1, count):
            raise UsageError(
                f"--wall names {len(self.files)} files for {count} snapshots. Give one for all of "
                "them, or one for each."
            )
        if len(self.files) > 1:
            self.files = [self.files[i] for i in np.argsort(places_in_series(self.files)[0])]
            _refuse_unmoved([*self.files[:2], self.files[-1]])

    def key(self, number: int) -> str:
        return str(self._file(number))

    def mesh(self, number: int, axes: Sequence[int]) -> Mesh:
        """The wall of a frame, in the coordinates along `axes`. A surface is a single cell."""
        file = self._file(number)
        return self._meshes.get(file, lambda: _read(file, axes))

    def extent(self, number: int, axes: Sequence[int], of_points: np.ndarray) -> np.ndarray:
        extent = self.mesh(number, axes).extent
        if (ratio := np.ptp(extent, axis=1).max() / np.ptp(of_points, axis=1).max()) < _SMALLEST:
            raise DataError(
                f"{self._file(number)} is {ratio:.2g} times the size of the listed points' box. "
                "Give the wall in their unit."
            )
        return extent

    def _file(self, number: int) -> Path:
        return self.files[number % len(self.files)]


def _refuse_unmoved(files: Sequence[Path]) -> None:
    """SimVascular stores the same points in every file, and their motion as an array."""
    if not (kind := _VTK_KINDS.get(files[0].suffix.lower())):
        return
    opened = [vtk for file in files if (vtk := VtkFile(file, kind)).pieces]
    if len({vtk.digest("Points") for vtk in opened}) == 1:
        for name in opened[-1].widths("PointData"):
            if "displacement" in name.lower():
                raise DataError(
                    f"{files[0]} and the next walls have the same points, and --wall does not "
                    f"apply their {name}. Save them displaced, or give one if the wall is fixed."
                )


def _only_mesh(file: Path) -> Frame:
    first, *others = find_series(file).frames
    first.heed(header := first.header())
    if any(frame.header()[:2] != header[:2] for frame in others):
        raise DataError(f"The mesh in {file} moves. Give --wall a file for each snapshot.")
    return first


def _read(file: Path, axes: Sequence[int]) -> Mesh:
    with reading(file):
        if file.suffix.lower() in (*_SURFACES, ".vtp"):
            points, faces = _polygons(file)
        else:
            frame = _only_mesh(file)
            topology = frame.topology(None)
            points, faces = frame.points()[topology.node_rows], topology.cells.nodes
            is_surface = points.shape[1] > topology.dimension and not flat_axes(points)
            if not is_surface and topology.dimension == len(axes):
                return Mesh(topology, points.take(axes, axis=1).astype(np.float64))
            if not is_surface:
                faces = NO_FACES
        if len(axes) != 3 or not faces.rows:
            raise DataError(
                f"{file} is not the wall of a {len(axes)}D flow. Give a surface or a volume mesh "
                "for points in space, and a 2D mesh for points in a plane."
            )
        return _enclosed(points.astype(np.float64), faces)


def _polygons(file: Path) -> tuple[np.ndarray, Ragged]:
    if file.suffix.lower() == ".vtp":
        vtk = VtkFile(file, "PolyData")
        (piece,) = vtk.pieces
        ends, nodes = (
            vtk.read(piece.arrays["Polys"][name]) for name in ("offsets", "connectivity")
        )
        return vtk.table("Points", "Points"), checked_rows(ends, nodes)
    import meshio

    try:
        with open_input(file), np.errstate(over="ignore"):  # meshio tries a text STL as binary
            surface = getattr(meshio, file.suffix.lower()[1:]).read(str(file))
    except (meshio.ReadError, AssertionError):
        raise Damage("it is truncated or damaged") from None
    rows = (Ragged.of_table(block.data) for block in surface.cells if block.dim == 2)
    return surface.points, Ragged.joined(NO_FACES, *rows)


def _enclosed(points: np.ndarray, faces: Ragged) -> Mesh:
    """The surface as one cell. Each opening, such as the end of a tube, gets a cap."""
    from scipy.sparse import coo_array, csgraph

    _, first, number = np.unique(point_keys(points), return_index=True, return_inverse=True)
    points, faces = points[first], Ragged.sized(faces.sizes, number[faces.values])
    if faces.sizes.min() < 3:
        raise Damage("some of its faces have fewer than three corners")
    edges = edges_of(faces)[0].values.reshape(-1, 2)
    keys = edges.min(axis=1).astype(np.int64) * len(points) + edges.max(axis=1)
    _, place, uses = np.unique(keys, return_inverse=True, return_counts=True)
    rims = edges[(uses[place] == 1) & (edges[:, 0] != edges[:, 1])]
    graph = coo_array((np.ones(len(rims), bool), rims.T), shape=(len(points), len(points)))
    component = csgraph.connected_components(graph, directed=False)[1][rims[:, 0]]
    _, opening, sizes = np.unique(component, return_inverse=True, return_counts=True)
    centres = np.zeros((len(sizes), 3))
    np.add.at(centres, opening, points[rims[:, 0]] / sizes[opening, None])
    caps = np.column_stack([rims[:, ::-1], len(points) + opening])
    faces = Ragged.joined(faces, Ragged.of_table(caps))
    whole = Ragged.sized([faces.rows], np.arange(faces.rows))
    topology = Topology.compact(
        3, add_polyhedra(Cells.none(), faces, whole, oriented=True), slice(1)
    )
    return Mesh(topology, np.vstack([points, centres])[topology.node_rows])
