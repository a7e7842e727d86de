"""Meshes of every cell type, made by VTK and SciPy, with fields whose answer is known."""

import numpy as np
import pyvista as pv
from scipy.spatial import ConvexHull, Delaunay, Voronoi
from vtkmodules.vtkCommonDataModel import vtkGenericCell
from vtkmodules.vtkFiltersSources import vtkCellTypeSource

CELL_TYPES_2D = [
    "triangle",
    "pixel",
    "quad",
    "polygon",
    "quadratic_triangle",
    "quadratic_quad",
    "biquadratic_quad",
]
CELL_TYPES_3D = [
    "tetra",
    "inverted_tetra",
    "voxel",
    "hexahedron",
    "wedge",
    "pyramid",
    "polyhedron",
    "quadratic_tetra",
    "quadratic_hexahedron",
    "triquadratic_hexahedron",
    "quadratic_wedge",
    "biquadratic_quadratic_wedge",
    "quadratic_pyramid",
]
_LINEAR_PARENT = {
    "biquadratic_quad": "quad",
    "triquadratic_hexahedron": "hexahedron",
    "biquadratic_quadratic_wedge": "wedge",
}
_GRADIENT = np.array([[1.0, -2.0, 0.5], [0.3, 0.7, -1.1], [-0.6, 0.2, 0.9], [2.0, 1.0, -3.0]])
# A projective map bends a box and keeps its faces flat, so inside and centroids stay known.
_PROJECTION = np.array(
    [[1, 0.3, 0.1, 0.2], [-0.2, 0.9, 0.2, -0.4], [0.1, -0.1, 1.2, 0], [0.25, -0.15, 0.2, 1]]
)


def dimension_of(kind):
    return 2 if kind in CELL_TYPES_2D else 3


def box(kind, cells=4):
    """The unit square or cube, with `cells` blocks along each side."""
    dimension = dimension_of(kind)
    if kind in ("polygon", "polyhedron"):
        return _voronoi(dimension, cells)
    if kind in ("pixel", "voxel"):
        nodes = (cells + 1, cells + 1, cells + 1 if dimension == 3 else 1)
        return pv.ImageData(dimensions=nodes, spacing=[1 / cells] * 3).cast_to_unstructured_grid()
    if kind == "inverted_tetra":
        mesh = box("tetra", cells)
        return pv.UnstructuredGrid({10: mesh.cells_dict[10][:, [1, 0, 2, 3]]}, mesh.points)
    if kind in _LINEAR_PARENT:
        return _raised(box(_LINEAR_PARENT[kind], cells), pv.CellType[kind.upper()])
    source = vtkCellTypeSource()
    source.SetCellType(pv.CellType[kind.upper()])
    source.SetBlocksDimensions(cells, cells, cells)
    source.SetOutputPrecision(1)
    source.Update()
    mesh = pv.wrap(source.GetOutput())
    mesh.clear_data()
    mesh.points /= cells
    return mesh


def _raised(mesh, kind):
    """Put the nodes of the cell type `kind` where VTK's own linear cells say that they lie."""
    model = vtkGenericCell()
    model.SetCellType(kind)
    count = model.GetNumberOfPoints()
    (corners,) = mesh.cells_dict.values()
    weights = np.zeros((count, corners.shape[1]))
    for row, place in zip(weights, np.reshape(model.GetParametricCoords(), (-1, 3)), strict=True):
        mesh.GetCell(0).InterpolateFunctions(place, row)
    nodes = (weights @ mesh.points[corners]).reshape(-1, 3)
    _, first, numbers = np.unique(nodes.round(9), axis=0, return_index=True, return_inverse=True)
    cells = np.column_stack([np.full(len(corners), count), numbers.reshape(-1, count)])
    return pv.UnstructuredGrid(cells.ravel(), np.full(len(corners), kind), nodes[first])


def _voronoi(dimension, cells):
    """Mirror images of the seeds cut the cells off at the box. Faces turn either way."""
    rng = np.random.default_rng(1)
    lattice = np.indices([cells] * dimension).reshape(dimension, -1).T
    seeds = (lattice + rng.uniform(0.2, 0.8, lattice.shape)) / cells
    images = [
        np.where(np.arange(dimension) == axis, 2 * side - seeds, seeds)
        for axis in range(dimension)
        for side in (0, 1)
    ]
    diagram = Voronoi(np.vstack([seeds, *images]))
    faces = [[] for _ in seeds]
    for pair, ridge in zip(diagram.ridge_points, diagram.ridge_vertices, strict=True):
        for cell in pair[pair < len(seeds)]:
            faces[cell].append(_in_turn(diagram.vertices, ridge))
    if dimension == 2:
        rows = [_in_turn(diagram.vertices, sorted(set(np.ravel(edges)))) for edges in faces]
    else:
        rows = [[len(cell), *(i for face in cell for i in (len(face), *face))] for cell in faces]
    points = np.pad(diagram.vertices, [(0, 0), (0, 3 - dimension)])
    stream = [i for row in rows for i in (len(row), *row)]
    return pv.UnstructuredGrid(stream, np.full(len(rows), 7 if dimension == 2 else 42), points)


def _in_turn(points, corners):
    offsets = points[corners] - points[corners].mean(axis=0)
    first, second = np.linalg.svd(offsets)[2][:2]
    return [corners[i] for i in np.argsort(np.arctan2(offsets @ second, offsets @ first))]


def bend(points, dimension, back=False):
    axes = [*range(dimension), 3]
    matrix = _PROJECTION[np.ix_(axes, axes)]
    mapped = (
        np.column_stack([points[:, :dimension], np.ones(len(points))])
        @ (np.linalg.inv(matrix) if back else matrix).T
    )
    return np.pad(mapped[:, :-1] / mapped[:, -1:], [(0, 0), (0, 3 - dimension)])


def centroids(mesh, dimension):
    """Of convex cells with flat faces."""
    found = np.zeros((mesh.n_cells, 3))
    for centroid, nodes in zip(
        found, np.split(mesh.cell_connectivity, mesh.cell_offsets[1:-1]), strict=True
    ):
        points = np.asarray(mesh.points)[nodes, :dimension]
        points = points[ConvexHull(points).vertices]
        simplices = points[Delaunay(points).simplices]
        volumes = np.abs(np.linalg.det(simplices[:, 1:] - simplices[:, :1]))
        centroid[:dimension] = np.average(simplices.mean(axis=1), axis=0, weights=volumes)
    return found


def linear(points):
    """u, v, w and p, over (point, 4)."""
    return points @ _GRADIENT.T + [0.5, -1, 2, 10]


def smooth(points):
    return np.sin(linear(points))


def with_flow(mesh, flow=linear, dimension=3, nodal=True):
    values = flow(np.asarray(mesh.points) if nodal else centroids(mesh, dimension))
    data = mesh.point_data if nodal else mesh.cell_data
    data["Velocity"] = values[:, :3] * [1, 1, dimension == 3]
    data["Pressure"] = values[:, 3]
    return mesh


def nodes_of(dataset):
    """The grid's nodes, over (node, 3)."""
    axes = [dataset[axis].to_numpy() if axis in dataset.dims else [0.0] for axis in "xyz"]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)


def errors(dataset, flow=linear, time=0):
    """The error of each of u, v[, w] and p at each fluid node."""
    fluid = dataset["mask"][time].to_numpy().ravel()
    exact = flow(nodes_of(dataset)[fluid])
    return np.column_stack(
        [
            dataset[name][time].to_numpy().ravel()[fluid] - exact[:, i]
            for i, name in enumerate("uvwp")
            if name in dataset
        ]
    )


def write_series(folder, steps=(10, 20, 30), kind="tetra", name="result_{:03d}.vtu", edit=None):
    """The linear flow times the step number. `edit(mesh, step)` may change each snapshot."""
    folder.mkdir(exist_ok=True)
    files = [folder / name.format(step) for step in steps]
    for step, file in zip(steps, files, strict=True):
        mesh = with_flow(box(kind, 3), lambda at, k=step: k * linear(at), dimension_of(kind))
        if edit:
            edit(mesh, step)
        mesh.save(file)
    return files
