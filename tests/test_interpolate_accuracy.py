"""Interpolation against fields and shapes whose answer is known."""

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis import strategies as st
from meshes import (
    CELL_TYPES_2D,
    CELL_TYPES_3D,
    bend,
    box,
    dimension_of,
    errors,
    linear,
    nodes_of,
    smooth,
    with_flow,
)
from scipy.spatial.transform import Rotation
from stores import load

import lvmodes

ROUNDING = 2e-6  # two float32 steps at the largest value of the linear flow
every_type = pytest.mark.parametrize("kind", CELL_TYPES_2D + CELL_TYPES_3D)
both_locations = pytest.mark.parametrize("nodal", [True, False], ids=["nodal", "cell-centred"])


def gridded(folder, mesh, **options):
    mesh.save(folder / "flow.vtu")
    result = lvmodes.interpolate(folder / "flow.vtu", folder / "flow.zarr", force=True, **options)
    return result, load(result.store)


def unit_bounds(dimension):
    return [0, 1] * dimension


@every_type
@both_locations
def test_a_linear_field_is_exact_and_the_mask_is_the_fluid(tmp_path, kind, nodal):
    dimension, mesh = dimension_of(kind), box(kind)
    mesh.points = bend(mesh.points, dimension)
    _, data = gridded(tmp_path, with_flow(mesh, linear, dimension, nodal), shape=[23] * dimension)
    depth = 0.5 - np.abs(bend(nodes_of(data), dimension, back=True)[:, :dimension] - 0.5).max(
        axis=1
    )
    mask = data["mask"][0].to_numpy().ravel()
    assert mask[depth > 1e-6].all() and not mask[depth < -1e-6].any()
    assert np.abs(errors(data)).max() < ROUNDING
    assert ("w" in data) == (dimension == 3)
    assert not any(data[name].to_numpy().ravel()[~mask].any() for name in data.data_vars)


@every_type
@both_locations
def test_grid_nodes_on_faces_edges_and_walls_leave_no_holes(tmp_path, kind, nodal):
    dimension = dimension_of(kind)
    mesh = with_flow(box(kind), linear, dimension, nodal)
    result, data = gridded(tmp_path, mesh, spacing=1 / 16, bounds=unit_bounds(dimension))
    assert data["mask"].all() and result.shape == [17] * dimension
    assert np.abs(errors(data)).max() < ROUNDING
    assert result.mesh_volume == pytest.approx([1])


@pytest.mark.parametrize(
    "kind", ["triangle", "quad", "polygon", "tetra", "hexahedron", "wedge", "pyramid", "polyhedron"]
)
@both_locations
def test_a_smooth_field_converges_at_second_order(tmp_path, kind, nodal):
    dimension, norms = dimension_of(kind), []
    for cells in (8, 16) if dimension == 2 else (6, 12):
        mesh = with_flow(box(kind, cells), smooth, dimension, nodal)
        _, data = gridded(tmp_path, mesh, shape=[31] * dimension)
        norms.append(np.sqrt(np.mean(errors(data, smooth) ** 2)))
    assert np.log2(norms[0] / norms[1]) > 1.8


@pytest.mark.parametrize(
    "kind", [k for k in CELL_TYPES_2D + CELL_TYPES_3D if "quadratic" in k and "pyramid" not in k]
)
def test_quadratic_cells_return_a_quadratic_field(tmp_path, kind):
    def quadratic(points):
        return linear(points) * linear(points)[:, [1, 2, 0, 0]] / 10

    dimension = dimension_of(kind)
    _, data = gridded(
        tmp_path, with_flow(box(kind, 2), quadratic, dimension), shape=[14] * dimension
    )
    assert np.abs(errors(data, quadratic)).max() < ROUNDING


@pytest.mark.parametrize("kind", ["tetra", "hexahedron"])  # VTK reads past a wedge's diagonal
def test_nodal_values_equal_those_of_vtk_on_warped_cells(tmp_path, kind):
    mesh = box(kind, 5)
    mesh.points += 0.04 * np.sin(7 * mesh.points[:, [1, 2, 0]] * mesh.points[:, [2, 0, 1]])
    _, data = gridded(tmp_path, with_flow(mesh, smooth), shape=[15] * 3, bounds=[0.1, 0.9] * 3)
    peer = pv.PolyData(nodes_of(data)).sample(mesh, tolerance=1e-9)
    assert np.abs(data["p"].to_numpy().ravel() - peer["Pressure"]).mean() < 1e-5


@pytest.mark.parametrize("kind", ["quad", "hexahedron", "wedge", "voxel"])
def test_multilinear_cells_return_a_mixed_term(tmp_path, kind):
    def mixed(points):
        return linear(points) + points[:, [0]] * points[:, [dimension - 1]]

    dimension = dimension_of(kind)
    _, data = gridded(tmp_path, with_flow(box(kind, 2), mixed, dimension), shape=[14] * dimension)
    assert np.abs(errors(data, mixed)).max() < ROUNDING


@given(
    seed=st.integers(0, 1000),
    kind=st.sampled_from(["tetra", "hexahedron", "wedge", "polyhedron"]),
    exponent=st.integers(-6, 4),
    aspect=st.sampled_from([1, 30, 1000]),
    nodal=st.booleans(),
)
def test_any_size_turn_and_aspect_ratio_is_exact(tmp_path, seed, kind, exponent, aspect, nodal):
    mesh = with_flow(box(kind, 3), linear, 3, nodal)
    turn = Rotation.from_euler("z", seed).as_matrix()
    matrix = (
        10.0**exponent * turn @ np.diag([1, 1, 1 / aspect]) @ [[1, 0, 0], [0, 1, 0], [0.3, 0, 1]]
    )
    mesh.points = mesh.points @ matrix.T
    _, data = gridded(tmp_path, mesh, shape=[12, 13, 14])
    inverse = np.linalg.inv(matrix).T
    inside = (np.abs(nodes_of(data) @ inverse - 0.5) < 0.5).all(axis=1)
    assert (data["mask"].to_numpy().ravel() == inside).all()
    assert np.abs(errors(data, lambda points: linear(points @ inverse))).max() < 2 * ROUNDING


@both_locations
def test_a_concave_cell_keeps_its_notch(tmp_path, nodal):
    outline = [(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)]
    points = [(x, y, z) for z in (0, 1) for x, y in outline]
    faces = [range(8), range(8, 16), *((i, (i + 1) % 8, (i + 1) % 8 + 8, i + 8) for i in range(8))]
    stream = [len(faces), *(i for face in faces for i in (len(face), *face))]
    mesh = pv.UnstructuredGrid([len(stream), *stream], [42], np.array(points, float))
    result, data = gridded(tmp_path, with_flow(mesh, nodal=nodal), spacing=0.25)
    x, y, z = nodes_of(data).T
    inside = (abs(x - 1.5) < 1.5) & (abs(y - 1.5) < 1.5) & (abs(z - 0.5) < 0.5)
    assert (data["mask"].to_numpy().ravel() == inside & ~((abs(x - 1.5) < 0.5) & (y > 1))).all()
    assert result.mesh_volume == pytest.approx([7])


def test_a_mesh_of_mixed_cells_with_its_boundary_faces(tmp_path):
    parts = [
        box(kind, 3).translate((i, 0, 0)) for i, kind in enumerate(["wedge", "polyhedron", "tetra"])
    ]
    skin = box("triangle", 3)
    skin.cell_data.update(
        {"Velocity": np.full((skin.n_cells, 3), np.nan), "Pressure": np.zeros(skin.n_cells)}
    )
    mesh = pv.merge([skin, *(with_flow(part, nodal=False) for part in parts)], merge_points=False)
    result, data = gridded(tmp_path, mesh, spacing=0.1)
    assert result.mask_volume == pytest.approx([3]) and result.mesh_volume == pytest.approx([3])
    assert np.abs(errors(data)).max() < ROUNDING


def test_a_small_gradient_on_a_high_pressure_survives(tmp_path):
    def high(points):
        return linear(points) + 1e5

    _, data = gridded(tmp_path, with_flow(box("polyhedron"), high, nodal=False), shape=[15] * 3)
    assert np.abs(errors(data, high)).max() <= 0.51 * np.spacing(np.float32(1e5))


@pytest.mark.parametrize("kind", ["hexahedron", "tetra", "polyhedron"])
def test_the_edge_of_a_jet_overshoots_little(tmp_path, kind):
    def jet(points):
        return np.repeat(np.hypot(*(points[:, :2] - 0.5).T)[:, None] < 0.27, 4, axis=1) * 1.0

    _, data = gridded(tmp_path, with_flow(box(kind, 8), jet, nodal=False), shape=[50] * 3)
    overshoot = np.maximum(data["w"][0] - 1, -data["w"][0])
    assert overshoot.sel(z=slice(0.15, 0.85)).max() < 0.05
    assert overshoot.max() < (0.1 if kind == "polyhedron" else 0.01)


def test_one_layer_of_cells_is_constant_across_it_and_says_so(tmp_path):
    layer = pv.ImageData(dimensions=(6, 6, 2), spacing=(0.2, 0.2, 0.1)).cast_to_unstructured_grid()
    result, data = gridded(tmp_path, with_flow(layer, nodal=False), shape=[12, 12, 5])
    assert (
        np.abs(errors(data, lambda points: linear(points * [1, 1, 0] + [0, 0, 0.05]))).max()
        < ROUNDING
    )
    assert any("one cell thick" in note for note in result.notes)


def test_nodal_and_cell_fields_in_one_file(tmp_path):
    mesh = with_flow(box("hexahedron"), nodal=False)
    mesh.point_data["Velocity"] = linear(mesh.points)[:, :3]
    mesh.cell_data["Velocity"] *= 0
    _, data = gridded(tmp_path, mesh, shape=[11] * 3)
    assert np.abs(errors(data)).max() < ROUNDING
