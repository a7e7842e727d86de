"""`export`, read back with VTK, NumPy, SciPy, h5py and `import`."""

import zlib
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import pyvista as pv
import scipy.io
import xarray
from hypothesis import example, given
from hypothesis import strategies as st
from stores import load
from vtk_files import at_points, read_series
from vtkmodules.vtkCommonDataModel import vtkPlane
from vtkmodules.vtkFiltersCore import vtkPlaneCutter
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter
from walled_noise import BOX, PLANE, TIMES, VTK, write_flow, write_own

import lvmodes
from lvmodes import UsageError
from lvmodes.exporting.zlib_stream import compress


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return write_own(tmp_path_factory.mktemp("own"))


def read_arrays(path):
    if path.suffix == ".npz":
        with np.load(path) as archive:
            return dict(archive)
    if scipy.io.matlab.matfile_version(path)[0] == 1:
        return scipy.io.loadmat(path)
    with h5py.File(path) as file:
        return {name: dataset[()].T for name, dataset in file.items()}


def check_snapshots(path, flow, components):
    times, steps = read_series(path)
    assert len(steps) == flow.sizes["time"]
    assert times == flow["time"].to_numpy().tolist() or len(steps) == 1
    for k, step in enumerate(steps):
        now = {name: at_points(flow[name][k], step) for name in flow}
        vector = [now[name] if name in components else 0 * now["p"] for name in "uvw"]
        assert np.array_equal(step["velocity"], np.transpose(vector))
        assert np.array_equal(step["p"], now["p"])
        assert np.array_equal(step.point_data["vtkGhostType"], 2 * ~now["mask"])
    return steps


@pytest.mark.parametrize("name", ["own.vtkhdf", "own.HDF", "own.Pvd"])
def test_vtk_reads_the_same_values_at_the_same_places(cli, own, name):
    assert cli("export", "-", "-o", f"out/{name}", stdin=f"{own}\n").stdout == f"out/{name}\n"
    moved = (cli.folder / "out").rename(cli.folder / "moved")
    assert isinstance(check_snapshots(moved / name, load(own), "uvw")[0], pv.ImageData)
    for file in moved.rglob("*.*"):
        assert str(own.parents[1]).encode() not in file.read_bytes()


@given(
    sizes=st.lists(st.integers(1, 5), min_size=3, max_size=3),
    axes=st.sampled_from(["xyz", "xy", "xz", "yz"]),
    orders=st.lists(st.sampled_from([1, -1]), min_size=3, max_size=3),
    power=st.sampled_from([1, 2]),
    dtype=st.sampled_from(["f4", "f8"]),
    count=st.integers(1, 3),
)
@example(sizes=[5, 4, 3], axes="xyz", orders=[1, -1, 1], power=1, dtype="f4", count=1)
@example(sizes=[5, 4, 3], axes="xyz", orders=[1, 1, -1], power=2, dtype="f4", count=1)
@example(sizes=[5, 1, 3], axes="xyz", orders=[-1, 1, 1], power=1, dtype="f8", count=2)
def test_any_grid_from_xarray_keeps_its_places(
    tmp_path_factory, sizes, axes, orders, power, dtype, count
):
    folder = tmp_path_factory.mktemp("grid")
    grid = {
        a: (np.arange(1.0, n + 1) ** power)[::o]
        for a, n, o in zip(axes, sizes, orders, strict=False)
    }
    components = ["uvw"["xyz".index(axis)] for axis in axes]
    flow = write_flow(folder / "flow.zarr", grid, [*components, "p"], TIMES[:count], dtype)
    for suffix in VTK:
        path = lvmodes.export(folder / "flow.zarr", folder / f"flow.{suffix}").store
        check_snapshots(path, flow, components)


@pytest.mark.parametrize("suffix", VTK)
@pytest.mark.parametrize(
    "grid", [BOX, PLANE, BOX | {"y": BOX["y"] ** 2}], ids=["3D", "2D", "uneven"]
)
def test_vtks_filters_leave_the_ghosts_out(tmp_path, grid, suffix):
    write_flow(tmp_path / "flow.zarr", grid)
    _, steps = read_series(lvmodes.export(tmp_path / "flow.zarr", tmp_path / f"f.{suffix}").store)
    for step, wall in zip(steps, [1.5, 1], strict=False):
        surface = vtkGeometryFilter()  # what ParaView draws
        surface.SetInputData(step)
        surface.Update()
        drawn = pv.wrap(surface.GetOutput()).cell_centers().points[:, 0]
        assert wall - 0.3 < drawn.max() <= wall
        if grid is BOX:
            cutter, plane = vtkPlaneCutter(), vtkPlane()
            plane.SetOrigin(0, 0, -5)
            cutter.SetPlane(plane)
            cutter.SetInputData(step)
            surface.SetInputConnection(cutter.GetOutputPort())
            surface.Update()
            assert surface.GetOutput().GetBounds()[1] == wall
        assert step.threshold((-1, 9), scalars="p").bounds[1] == wall


@pytest.mark.parametrize("suffix", VTK)
def test_odd_names_stay_text_and_half_a_vector_stays_apart(tmp_path, suffix):
    names = ["<script>", "=1+1", "a\"&'é", "u", "v", "q_x", "q_y", "q_z", "q", "vtkGhostType"]
    flow = write_flow(tmp_path / "flow.zarr", BOX, names)
    path = lvmodes.export(tmp_path / "flow.zarr", tmp_path / f"<b>&.{suffix}").store
    step = read_series(path)[1][0]
    assert set(step.point_data) == {*names[:5], "q", "q_", "vtkGhostType_", "vtkGhostType"}
    for name in [*names[:5], "q"]:
        assert np.array_equal(step[name], at_points(flow[name][0], step))
    assert np.array_equal(step["q_"][:, 1], at_points(flow["q_y"][0], step))
    for file in tmp_path.glob("*/*.vti"):
        assert not list(ElementTree.parse(file).iter("script"))


@pytest.mark.parametrize("suffix", VTK)
def test_modes_are_steps_beside_their_mean(tmp_path, suffix):
    flow = write_flow(tmp_path / "flow.zarr", PLANE | {"x": BOX["x"][::-1]}, "uvp")
    model = lvmodes.pod(tmp_path / "flow.zarr", rank=3, center="mean", fields="velocity,p")
    result, saved = lvmodes.export(model, tmp_path / f"modes.{suffix}"), load(model.store)
    numbers, steps = read_series(result.store)
    assert numbers == [1, 2, 3]
    assert f"p by {saved['scale'][2].item():.9g}" in result.notes[0]
    for mode, step in zip(saved["modes"], steps, strict=True):
        assert np.array_equal(step["velocity"][:, 1], at_points(mode[1], step))
        assert step["p_mean"] == pytest.approx(at_points(flow["p"].mean("time"), step))
        never = at_points(~flow["mask"].any("time"), step)
        assert np.array_equal(step.point_data["vtkGhostType"], 2 * never)
    (tmp_path / "flow.zarr").rename(tmp_path / "gone.zarr")
    alone = lvmodes.export(model, tmp_path / f"alone.{suffix}")
    assert "no mask" in alone.notes[0]
    assert np.array_equal(read_series(alone.store)[1][2]["p"], steps[2]["p"])


@pytest.mark.parametrize(("suffix", "mat73"), [("npz", False), ("mat", False), ("mat", True)])
class TestArrays:
    @pytest.mark.parametrize("count", [1, 3])
    @pytest.mark.parametrize("grid", [BOX, PLANE], ids=["3D", "2D"])
    def test_snapshots_are_a_tensor_that_imports_again(self, tmp_path, grid, count, suffix, mat73):
        flow = write_flow(tmp_path / "flow.zarr", grid, "uvp", TIMES[:count])
        path = tmp_path / f"flow.{suffix}"
        lvmodes.export(tmp_path / "flow.zarr", path, fields="u,v,pressure", mat73=mat73)
        arrays, in_order = read_arrays(path), flow.transpose(*grid, "time")
        assert arrays["tensor"].dtype == np.float32
        assert np.array_equal(arrays["tensor"], [in_order[name] for name in "uvp"])
        assert np.array_equal(arrays["mask"], in_order["mask"])
        assert h5py.is_hdf5(path) == mat73
        again = load(lvmodes.import_(path, tmp_path / "again.zarr").store)
        xarray.testing.assert_equal(again, flow)

    def test_modes_come_with_all_that_rebuilds_the_flow(self, tmp_path, own, suffix, mat73):
        options = {"center": "phase", "period": 0.5, "fields": "velocity,p"}
        model = lvmodes.dmd(own, own.with_name("model.zarr"), **options)
        path = lvmodes.export(model, tmp_path / f"modes.{suffix}", mat73=mat73).store
        arrays, rebuilt = read_arrays(path), load(lvmodes.reconstruct(model).store)
        field = (arrays["modes"][3] @ arrays["chronos"].T) * arrays["scale"].ravel()[3]
        field += arrays["phase_mean"][3][..., arrays["phase_number"].ravel()]
        mask = rebuilt["mask"].to_numpy()
        assert np.moveaxis(field, -1, 0) * mask == pytest.approx(rebuilt["p"], abs=1e-5)
        assert np.array_equal(arrays["mask"], mask.any(axis=0))
        assert np.array_equal(arrays["frequency"].ravel(), model.frequency)
        with pytest.raises(UsageError, match="not a series of snapshots"):
            lvmodes.import_(path)


def test_a_stored_period_goes_with_the_stored_times(tmp_path):
    file = tmp_path / "piv.npz"
    np.savez(file, tensor=np.ones((2, 5, 6, 7)), time=0.1 * np.arange(7), period=0.3)
    again = lvmodes.import_(lvmodes.export(lvmodes.import_(file), tmp_path / "b.mat").store)
    assert again.period == 0.3
    assert lvmodes.import_(file, dt=2).period is None
    assert lvmodes.import_(file, period=0.2).period == 0.2


def test_another_files_mask_is_not_taken_for_ours(tmp_path):
    values = np.ones((2, 5, 6, 7))
    np.savez(tmp_path / "piv.npz", tensor=values, mask=np.zeros(values.shape[1:], bool))
    assert lvmodes.import_(tmp_path / "piv.npz").fluid_share == 1


def test_version_73_has_the_header_and_the_classes_of_matlab(tmp_path, own):
    path = lvmodes.export(own, tmp_path / "own.mat", mat73=True).store
    assert scipy.io.matlab.matfile_version(path) == (2, 0)
    with h5py.File(path) as file:
        classes = [file[name].attrs["MATLAB_class"] for name in ("tensor", "x", "mask", "fields")]
        assert classes == [b"single", b"double", b"logical", b"char"]
        assert file["fields"][()].tobytes().decode("utf-16") == "u,v,w,p"


def test_chronos_go_to_csv_with_all_their_digits(cli, own):
    model = lvmodes.pod(own, cli.folder / "model.zarr", rank=2)
    result = cli.json("export", model.store, "-o", "chronos.CSV")
    assert (result["store"], result["content"], result["steps"]) == ("chronos.CSV", "chronos", 6)
    head, *rows = (cli.folder / "chronos.CSV").read_text().splitlines()
    assert head == "time,mode_1,mode_2"
    expected = np.column_stack([TIMES, load(model.store)["chronos"]])
    assert np.array_equal(np.loadtxt(rows, delimiter=","), expected)


def test_latents_lie_at_their_coarse_nodes(tmp_path):
    grid = {"x": np.linspace(0, 1, 16), "y": np.linspace(0, 1, 13)}  # the last cell is narrower
    write_flow(store := tmp_path / "flow.zarr", grid, "uvp")
    tiny = {"width": 4, "fourier_modes": 2, "compression": 2, "epochs": 1, "workers": 1}
    model = lvmodes.diano_train(store, task="fuse", **tiny)
    saved, (times, steps) = load(model.store), read_series(lvmodes.export(model).store)
    assert times == TIMES
    assert np.array_equal(steps[4]["latent"], at_points(saved["latent"][4], steps[4]))
    velocity = at_points(saved["latent_velocity"][4, 1], steps[4])
    assert np.array_equal(steps[4]["latent_velocity"][:, 1], velocity)
    rebuilt = lvmodes.reconstruct(model, workers=1).store
    step = read_series(lvmodes.export(rebuilt, latent=True).store)[1][2]
    assert np.array_equal(step["latent"], at_points(load(rebuilt)["latent"][2], step))
    step = read_series(lvmodes.export(rebuilt).store)[1][2]
    assert np.array_equal(step["p"], at_points(load(rebuilt)["p"][2], step))


def test_the_latents_of_dense_networks_are_tables(tmp_path):
    write_flow(store := tmp_path / "flow.zarr", PLANE, "uvp")
    operator = lvmodes.diano_train(store, fields="p", model="nn-ae", rank=3, epochs=1, workers=1)
    table = np.loadtxt(
        lvmodes.export(operator, tmp_path / "a.csv").store, delimiter=",", skiprows=1
    )
    assert np.array_equal(table[:, 1:], load(operator.store)["latent"])
    latent = read_arrays(lvmodes.export(operator, tmp_path / "a.npz").store)["latent"]
    assert np.array_equal(latent[0].T, table[:, 1:])
    with pytest.raises(UsageError, match="no grid"):
        lvmodes.export(operator)
    model = lvmodes.ae_train(store, arch="lin", rank=2, epochs=1, workers=1)
    arrays = read_arrays(lvmodes.export(model, tmp_path / "b.mat", mat73=True).store)
    assert np.array_equal(np.moveaxis(arrays["modes"], -1, 0), load(model.store)["modes"])
    assert arrays["live"].dtype == np.uint8
    with pytest.raises(UsageError, match="not from an operator"):
        lvmodes.export(model, tmp_path / "b.npz", latent=True)


@given(runs=st.lists(st.sampled_from([0, 1, 7, 8, 9, 50, 16376, 40000]), max_size=6))
def test_zlib_reads_any_runs_of_values_and_zeros(runs):
    signs = np.repeat(np.resize([1, 0, -0.0, 0], len(runs)), runs)
    values = (signs * np.arange(1, sum(runs) + 1)).astype("f4")
    stream = compress(values)
    assert zlib.decompress(stream) == values.tobytes()
    assert len(stream) < 4 * np.count_nonzero(values.view("u4")) + values.nbytes / 100 + 400
