"""`import`: gridded arrays in each container and axis order."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
import scipy.io
import xarray
from hypothesis import given
from hypothesis import strategies as st
from stores import load

import lvmodes

AXES = ["variable", "x", "y", "z", "time"]


def tensor(shape=(3, 5, 6, 7, 8)):
    values = np.random.default_rng(0).normal(size=shape)
    values[:, :2, :, ..., 3:] = np.nan
    return values


def save(file, **arrays):
    if file.suffix == ".npy":
        np.save(file, next(iter(arrays.values())))
    elif file.suffix == ".npz":
        (np.savez_compressed if "zip" in file.name else np.savez)(file, **arrays)
    elif file.name == "old.mat":
        scipy.io.savemat(file, arrays, do_compression=True)
    else:
        matlab = file.suffix == ".mat"
        with h5py.File(file, "w", userblock_size=512 * matlab) as hdf5:
            for name, values in arrays.items():
                hdf5[name] = np.atleast_2d(values).T if matlab else values
        with file.open("r+b") as stream:
            stream.write(b"MATLAB 7.3 MAT-file" * matlab)
    return file


def assert_holds(result, values, fields="uvw"):
    data = load(result)
    for name, expected in zip(fields, np.moveaxis(values, -1, 1), strict=True):
        assert np.array_equal(data[name], np.nan_to_num(expected).astype(np.float32))
        assert np.array_equal(data["mask"], ~np.isnan(expected))


CONTAINERS = ["a.npy", "a.npz", "zip.npz", "old.mat", "new.mat", "a.h5"]


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_papers_tensor_needs_no_options(cli, name):
    save(cli.folder / name, Tensor=tensor())
    result = cli.json("import", name)
    assert result["time_is_step"] and result["store"] == name.partition(".")[0] + ".zarr"
    assert_holds(cli.folder / result["store"], tensor())


@given(
    order=st.permutations(range(5)),
    name=st.sampled_from(CONTAINERS),
    layout=st.sampled_from("CF"),
    dtype=st.sampled_from(["<f4", ">f8"]),
)
def test_any_order_of_axes(tmp_path, order, name, layout, dtype):
    file = save(tmp_path / name, data=np.asarray(tensor().transpose(order), dtype, layout))
    result = lvmodes.import_(
        file, tmp_path / "a.zarr", axes=[AXES[i] for i in order], force=True, memory="200kB"
    )
    assert_holds(result, tensor())


def test_piv_frames_with_a_meshgrid_and_rows_from_the_top(tmp_path):
    values = tensor((2, 5, 6, 4))
    x, y = np.meshgrid(np.arange(5) * 0.5, np.arange(6)[::-1] * 2.0)
    for frame in range(4):
        u, v = values[..., frame].transpose(0, 2, 1)[:, ::-1]
        save(tmp_path / f"B{8 + frame}.npz", X=x, Y=y, U=u, V=v, x_min=0, t_end=1)
    result = lvmodes.import_(tmp_path, tmp_path / "a.zarr", axes="y,x", dt=0.1, length_scale=2)
    assert_holds(result, values, "uv")
    assert result.bounds == [0, 4, 0, 20] and result.times == pytest.approx([0, 0.1, 0.2, 0.3])
    assert_holds(
        lvmodes.import_(tmp_path, tmp_path / "c.zarr", axes="y,x", spacing=1), values, "uv"
    )
    (tmp_path / "B9.npz").unlink()
    with pytest.raises(lvmodes.DataError, match="break the even order"):
        lvmodes.import_(tmp_path, tmp_path / "b.zarr", axes="y,x", dt=0.1)


def test_the_piv_jet_brings_its_coordinates_and_time_step(cli, shared_data):
    jet = shared_data / "flows/piv-jet/jet.npz"
    assert "--axes" in cli.error("import", jet, "-o", "jet.zarr", code=2)
    result = cli.json("import", jet, "-o", "jet.zarr", "--axes", "t,x,y,variable")
    assert result["times"][1] == 0.0005 and result["bounds"][0] == pytest.approx(-0.99167)
    modes = cli.json("pod", "jet.zarr", "--center", "mean", "--rank", "1")
    assert modes["singular_values"] == pytest.approx([221.676311], rel=1e-5)


def test_fields_pick_named_arrays_and_never_swap_them(tmp_path):
    values = tensor((4, 5, 6, 7))
    file = save(tmp_path / "a.npz", **dict(zip(["U", "V", "Pressure", "c"], values, strict=True)))
    options = {"axes": "x,y,time", "force": True}
    assert_holds(lvmodes.import_(file, fields="pressure,velocity", **options), values[:3], "uvp")
    assert_holds(lvmodes.import_(file, fields="u,v,c", **options), values[[0, 1, 3]], "uvc")
    renamed = lvmodes.import_(file, array="V,U", fields="u,v", **options)
    assert_holds(renamed, values[:2], "vu")
    with pytest.raises(lvmodes.DataError, match="has no array d"):
        lvmodes.import_(file, fields="u,v,d", **options)
    with pytest.raises(lvmodes.UsageError, match="--velocity-scale multiplies"):
        lvmodes.import_(file, array="c", velocity_scale=2, **options)
    with pytest.raises(lvmodes.UsageError, match="holds u,v in order"):
        lvmodes.import_(lvmodes.export(renamed, tmp_path / "b.npz").store, fields="v,u")


def test_dt_keeps_the_order_and_the_gaps_of_stored_times(tmp_path):
    values, options = tensor((2, 5, 6, 5)), {"axes": "x,y", "force": True}
    for time, number in enumerate([3, 0, 4, 1, 2]):
        save(tmp_path / f"f{number}.npz", u=values[0, ..., time], v=values[1, ..., time], t=time)
    result = lvmodes.import_(tmp_path, tmp_path / "a.zarr", dt=0.1, **options)
    assert_holds(result, values, "uv")
    assert "replace other times" in result.notes[-1]
    (tmp_path / "f4.npz").unlink()
    assert "from 1 to 3" in lvmodes.import_(tmp_path, tmp_path / "a.zarr", **options).notes[-1]
    with pytest.raises(lvmodes.DataError, match="go from 1 to 3"):
        lvmodes.import_(tmp_path, tmp_path / "a.zarr", dt=0.1, **options)


def test_a_guessed_time_and_an_unused_mask_are_noted(tmp_path):
    file = save(tmp_path / "a.npz", a=tensor(), dt=1e-5, mask=np.ones((5, 6, 7), bool))
    notes = " ".join(lvmodes.import_(file).notes)
    assert "mask is not used" in notes and "The dt in a.npz, 1e-05" in notes
    files = [save(tmp_path / f"t_{t}.npy", a=tensor()[..., 0]) for t in (0.25, 0.5)]
    result = lvmodes.import_(files, axes="variable,x,y,z")
    assert result.times.tolist() == [0.25, 0.5] and not result.time_is_step


def test_packed_values_are_unpacked(tmp_path):
    values = np.rint(8 * tensor()) / 8
    file = save(tmp_path / "a.h5", a=np.nan_to_num(8 * (values - 2), nan=-999).astype("i2"))
    with h5py.File(file, "r+") as hdf5:
        hdf5["a"].attrs.update(scale_factor=[0.125], add_offset=2.0, _FillValue=np.int16(-999))
    assert_holds(lvmodes.import_(file), values)


def test_what_cannot_be_known_is_asked_for(tmp_path):
    cases = [
        ({"a": tensor((3, 5, 6, 7))}, {}, "Name them in order with --fields"),
        ({"a": tensor(), "b": tensor()}, {}, "Choose with --array"),
        ({"a": tensor()}, {"axes": "x,y,time"}, "names 3 axes"),
        ({"a": tensor()}, {"array": "c"}, "has no array c"),
        ({"a": tensor(), "x": np.arange(9)}, {}, "does not run along the 5 positions"),
        ({f"{group}/{name}": tensor()[0] for group in "ab" for name in "uv"}, {}, "Choose with"),
        ({"a": tensor((2, 5, 5, 6)), "x": np.indices((5, 5))[1]}, {}, "Check --axes"),
        ({"a": tensor() * np.inf}, {}, "infinite values at time 0"),
        ({"a": tensor() * np.nan}, {}, "only NaN"),
    ]
    for arrays, options, cause in cases:
        with pytest.raises(lvmodes.LvmodesError, match=cause):
            lvmodes.import_(save(tmp_path / "a.npz", **arrays), **options)
    assert not list(tmp_path.glob("*.zarr*"))


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_truncated_or_changed_file_never_gives_a_traceback(tmp_path, name):
    file, rng = save(tmp_path / name, a=tensor((3, 5, 5, 5, 5))), np.random.default_rng(0)
    whole = file.read_bytes()
    for size in (0, 9, 140, len(whole) // 2, len(whole) - 9):
        file.write_bytes(whole[:size])
        with pytest.raises(lvmodes.DataError, match=name):
            lvmodes.import_(file)
    for place in [*rng.integers(200, size=15), *-rng.integers(2, 100, size=5)]:
        file.write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
        try:
            lvmodes.import_(file, force=True)
        except lvmodes.LvmodesError as error:
            assert "\n" not in str(error)


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="reads Linux's peak memory")  # noqa: PTH110
def test_an_array_larger_than_the_memory_is_streamed(tmp_path):
    values = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float64, (3, 50, 50, 50, 200))
    values[:, 7, 8, 9] = np.arange(200)
    values.flush()
    script = (
        "import lvmodes, pathlib; lvmodes.import_('a.npy', memory='300MB');"
        "print(pathlib.Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"
    )
    peak = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert 1024 * int(peak.stdout) < 300e6 <= values.nbytes / 2
    (tmp_path / "a.npy").unlink()
    assert lvmodes.inspect(tmp_path / "a.zarr", verify=True).problems == []
    assert xarray.open_zarr(tmp_path / "a.zarr", chunks=None)["v"][150, 7, 8, 9] == 150


def test_several_arrays_for_one_axis_must_agree(tmp_path):
    x, y, values = 0.5 * np.arange(5), 2.0 * np.arange(6), tensor((2, 5, 6, 7))
    meshgrid = dict(zip("XY", np.meshgrid(x, y, indexing="ij"), strict=True))
    np.savez(tmp_path / "same.npz", data=values, x=x, y=y, **meshgrid)
    assert load(lvmodes.import_(tmp_path / "same.npz").store)["x"].to_numpy() == pytest.approx(x)
    np.savez(tmp_path / "two.npz", data=values, x_mm=x, x_px=20 * x, y=y)
    with pytest.raises(lvmodes.DataError, match="x_mm and x_px, which differ"):
        lvmodes.import_(tmp_path / "two.npz")
    assert lvmodes.import_(tmp_path / "two.npz", spacing=3).bounds[:2] == [0, 12]


def test_hidden_files_in_a_folder_are_left_out(tmp_path):
    (folder := tmp_path / "run").mkdir()
    np.savez(folder / "a1.npz", data=tensor())
    (folder / "._a1.npz").write_bytes(b"\0\5\26\7")
    assert len(lvmodes.import_(folder).times) == 8
