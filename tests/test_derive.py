"""`lvmodes derive`, against flows whose derivatives are known."""

import subprocess
import sys

import numpy as np
import pytest
import pyvista
import xarray
from hypothesis import given
from hypothesis import strategies as st
from stores import load, write_snapshots

import lvmodes
from lvmodes.grid.derivatives import Gradient


def positions(shape):
    return np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij"))


def write_flow(path, velocity, mask=None, **others):
    """Two snapshots of `velocity` (component, *space), the second twice the first."""
    fields = dict(zip("uvw", velocity, strict=False)) | others
    masks = None if mask is None else np.stack([mask, mask])
    return write_snapshots(path, {n: np.stack([f, 2 * f]) for n, f in fields.items()}, mask=masks)


def linear_flow(gradient, shape):
    return np.tensordot(gradient, positions(shape) - 0.5, 1)


def ball(shape):
    """Its poles are single nodes, with no neighbour along the other axes."""
    return np.square(positions(shape) - 0.5).sum(axis=0) <= 0.4**2 + 1e-12


@pytest.mark.parametrize(
    ("shape", "spin", "vorticity"),
    [
        ((21, 21), [[0, -3], [3, 0]], {"vorticity": 6}),
        (
            (11, 21, 11),
            [[0, -2, -1], [2, 0, -2], [1, 2, 0]],
            {"vorticity_x": 4, "vorticity_y": -2, "vorticity_z": 4},
        ),
    ],
)
def test_rigid_rotation_is_exact_up_to_the_wall(cli, shape, spin, vorticity):
    mask, velocity = ball(shape), linear_flow(spin, shape).astype(np.float32)
    write_flow(cli.folder / "spin.zarr", velocity, mask)
    assert cli("derive", "spin.zarr").stdout == "spin.derived.zarr\n"
    found = load(cli.folder / "spin.derived.zarr").isel(time=0)
    speed = np.linalg.norm(velocity, axis=0)
    expected = vorticity | {"q": 9, "divergence": 0, "speed": speed, "kinetic_energy": speed**2 / 2}
    assert set(found.data_vars) == {*expected, "mask"}
    np.testing.assert_array_equal(found["mask"], mask)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values * mask, atol=5e-5)


@given(st.integers(0, 1000), st.lists(st.integers(2, 9), min_size=2, max_size=3), st.booleans())
def test_linear_fields_are_exact_on_any_mask_and_no_ghost_is_read(seed, shape, even):
    random = np.random.default_rng(seed)
    mask, slopes = random.random(shape) < random.uniform(0.3, 1), random.normal(size=len(shape))
    axes = [np.arange(n) * -0.3 if even else random.uniform(0.5, 2, n).cumsum() for n in shape]
    field = np.tensordot(slopes, np.meshgrid(*axes, indexing="ij"), 1)
    gradient = Gradient(mask, axes)
    assert not (gradient.known & ~mask).any()
    for axis, slope in enumerate(slopes):
        derivative = gradient(np.where(mask, field, np.nan), axis)
        np.testing.assert_allclose(derivative[gradient.known], slope, atol=1e-10)


def test_the_error_is_of_second_order_up_to_the_wall():
    errors = []
    for n in (21, 41, 81):
        x, y = positions((n, n))
        mask = (np.abs(x - 0.5) < 0.401) & (np.hypot(x - 0.5, y - 0.5) > 0.2)
        found = Gradient(mask, [np.linspace(0, 1, n)] * 2)(np.sin(3 * x + y) * mask, 0)
        errors.append(np.abs(found - 3 * np.cos(3 * x + y))[mask].max())
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(2, abs=0.1)


def test_the_interior_agrees_with_vtk(tmp_path):
    shape = (7, 8, 9)
    velocity = np.random.default_rng(0).normal(size=(3, *shape))
    found = load(lvmodes.derive(write_flow(tmp_path / "a.zarr", velocity))).isel(time=0)
    image = pyvista.ImageData(dimensions=shape, spacing=1 / (np.array(shape) - 1))
    image["U"] = velocity.T.reshape(-1, 3)
    peer = image.compute_derivative("U", divergence=True, vorticity=True, qcriterion=True)
    expected = {"q": peer["qcriterion"], "divergence": peer["divergence"]}
    expected |= {f"vorticity_{axis}": peer["vorticity"][:, i] for i, axis in enumerate("xyz")}
    inner = (slice(1, -1),) * 3
    for name, values in expected.items():
        np.testing.assert_allclose(
            found[name][inner], values.reshape(shape[::-1]).T[inner], rtol=1e-5, atol=1e-4
        )


def test_a_crop_and_a_slice_change_no_value(cli):
    shape = (11, 21, 16)
    *velocity, pressure = np.random.default_rng(1).normal(size=(4, *shape))
    store = write_flow(cli.folder / "a.zarr", velocity, ball(shape), p=pressure)
    fields = "vorticity,Q,velocity,pressure"
    whole = load(lvmodes.derive(store, fields=fields))
    box = cli.json("derive", store, "--fields", fields, "--bounds=0.2,0.5,0.43,2,0,0.6")
    assert box["bounds"] == pytest.approx([0.2, 0.5, 0.45, 1, 0, 0.6])
    inside = whole.isel(x=slice(2, 6), y=slice(9, None), z=slice(10))
    xarray.testing.assert_equal(load(box["store"]), inside)

    cut = cli.json("derive", store, "--fields", fields, "--slice", "y=0.31")
    assert "y = 0.3." in cut["notes"][0]
    plane, expected = load(cut["store"]), whole.isel(y=6)
    assert plane["q"].dims == ("time", "x", "y")
    np.testing.assert_array_equal(plane["y"], whole["z"])
    np.testing.assert_allclose(plane["vorticity"], -expected["vorticity_y"], rtol=1e-6)
    for new, old in {"u": "u", "v": "w", "w": "v", "p": "p", "q": "q", "mask": "mask"}.items():
        np.testing.assert_allclose(plane[new], expected[old], rtol=1e-5)


def test_the_stencils_follow_a_moving_wall(tmp_path):
    x, y = positions((12, 9))
    masks = np.stack([x < wall for wall in (0.4, 0.9, 0.4, 0.6)])
    shear = {"u": 0 * masks * y, "v": masks * (1 + 5 * x)}
    store = write_snapshots(tmp_path / "a.zarr", shear, mask=masks)
    found = load(lvmodes.derive(store, fields="vorticity", workers=2))
    np.testing.assert_allclose(found["vorticity"], 5 * masks, atol=1e-5)


def test_a_stranded_node_becomes_a_ghost_and_is_reported(tmp_path):
    mask = np.zeros((9, 9), bool)
    mask[:4], mask[7, 7] = True, True
    result = lvmodes.derive(write_flow(tmp_path / "a.zarr", positions((9, 9)), mask))
    assert "Up to 1 fluid node" in result.notes[0]
    assert load(result)["mask"][0].sum() == 36
    assert result.ranges["divergence"] == pytest.approx([2, 4])


def test_derive_pipes_and_reruns_without_torch(cli):
    write_flow(cli.folder / "a.zarr", linear_flow([[0, -1], [1, 0]], (8, 8)))
    script = "import lvmodes, sys; lvmodes.derive('a.zarr'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=cli.folder, check=True)
    again = cli("derive", "-", stdin="a.zarr\n")
    assert "already finished" in again.stderr
    assert cli.json("pod", "-", "--fields", "vorticity", stdin=again.stdout)["rank"] == 1


@pytest.mark.parametrize(
    ("dimension", "options", "cause"),
    [
        (2, {"fields": "helicity"}, "no helicity"),
        (2, {"plane": "y=0.5"}, "2D already"),
        (3, {"plane": "y=7"}, "misses the grid"),
        (3, {"plane": "middle"}, "such as y=0.01"),
        (2, {"bounds": [0.41, 0.42, 0, 1]}, "fewer than 2 nodes along x"),
        (3, {"bounds": [0, 1, 0, 1]}, "takes 6 numbers"),
    ],
)
def test_a_wrong_call_names_its_cause(tmp_path, dimension, options, cause):
    store = write_flow(tmp_path / "a.zarr", positions((6,) * dimension))
    with pytest.raises(lvmodes.UsageError, match=cause):
        lvmodes.derive(store, **options)


def test_bad_data_is_refused_and_leaves_nothing(cli):
    velocity = positions((6, 6))
    velocity[1, 2, 2] = np.inf
    write_flow(cli.folder / "a.zarr", velocity, np.ones((6, 6), bool))
    write_snapshots(cli.folder / "b.zarr", {"p": np.ones((2, 6, 6))})
    assert "infinite values in the fluid at time 0" in cli.error("derive", "a.zarr")
    assert "no field u" in cli.error("derive", "b.zarr")
    assert sorted(path.name for path in cli.folder.iterdir()) == ["a.zarr", "b.zarr"]


def test_a_plane_of_a_3d_flow_gets_a_note_on_its_2d_quantities(tmp_path):
    store = write_flow(tmp_path / "a.zarr", linear_flow(np.diag([1, 1, -2]), (5, 5, 5)))
    plane = lvmodes.derive(store, fields="velocity", plane="z=0.5")
    assert "left out of q and divergence" in lvmodes.derive(plane).notes[0]
    assert not lvmodes.derive(plane, fields="vorticity,speed").notes
    assert len(lvmodes.derive(store, plane="z=0.5").notes) == 1


@pytest.mark.parametrize("plane", ["x=0.5", "y=0.5", "z=0.5"])
def test_a_derived_store_can_be_sliced_later(tmp_path, plane):
    store = write_flow(tmp_path / "a.zarr", np.random.default_rng(0).normal(size=(3, 5, 6, 7)))
    later = lvmodes.derive(lvmodes.derive(store), plane=plane)
    assert "is copied" in later.notes[-1]
    at_once = lvmodes.derive(store, plane=plane)
    xarray.testing.assert_allclose(load(later), load(at_once), atol=1e-4)


def test_a_grid_over_x_and_z_is_turned_like_a_slice(tmp_path):
    axes = {"x": np.linspace(0, 1, 5), "z": np.linspace(0, 2, 7)}
    x, z = np.meshgrid(*axes.values(), indexing="ij")
    velocity = {"u": 3 * z, "v": 100 * x, "w": 7 * x}
    fields = {name: (("time", "x", "z"), values[None]) for name, values in velocity.items()}
    xarray.Dataset(fields, axes).to_zarr(tmp_path / "a.zarr", consolidated=False)
    result = lvmodes.derive(tmp_path / "a.zarr", fields="vorticity,velocity")
    found = load(result.store)
    assert found["vorticity"].to_numpy() == pytest.approx(7 - 3)
    assert found["v"][0].to_numpy() == pytest.approx(7 * x)
    assert "y and v along the old z" in result.notes[0]


def test_a_layer_without_w_keeps_u_and_v_and_notes_its_new_axes(tmp_path):
    velocity = np.random.default_rng(0).normal(size=(2, 5, 1, 7)).astype(np.float32)
    store = write_flow(tmp_path / "a.zarr", velocity)
    result = lvmodes.derive(store, fields="speed,velocity", plane="y=0")
    assert np.array_equal(load(result)["v"][0], velocity[1, :, 0])
    assert "y along the old z" in result.notes[-1]


def test_a_slice_turns_every_vector_like_the_velocity(tmp_path):
    velocity = np.random.default_rng(0).normal(size=(3, 5, 6, 7)).astype(np.float32)
    twin = {f"flux_{axis}": values for axis, values in zip("xyz", velocity, strict=True)}
    store = write_flow(tmp_path / "a.zarr", velocity, **twin)
    found = load(lvmodes.derive(store, fields="velocity,flux", plane="x=0").store)
    assert np.array_equal(found["flux_x"][0], velocity[1, 0])
    for axis, name in zip("xyz", "uvw", strict=True):
        assert np.array_equal(found[f"flux_{axis}"], found[name])


def test_derivatives_need_a_coordinate_for_each_axis_or_for_none(tmp_path):
    flow = load(write_flow(tmp_path / "a.zarr", linear_flow(np.array([[0, 0], [4, 0]]), (5, 7))))
    flow.drop_vars("x").to_zarr(tmp_path / "some.zarr", consolidated=False)
    with pytest.raises(lvmodes.DataError, match="has no coordinate x"):
        lvmodes.derive(tmp_path / "some.zarr")
    assert not lvmodes.derive(tmp_path / "some.zarr", fields="speed").notes
    flow.drop_vars(["x", "y"]).to_zarr(tmp_path / "none.zarr", consolidated=False)
    result = lvmodes.derive(tmp_path / "none.zarr", fields="vorticity")
    assert result.ranges["vorticity"] == pytest.approx([1, 2]) and "per spacing" in result.notes[0]
