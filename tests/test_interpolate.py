"""`interpolate` as a command: grids, times, fields, errors and reruns."""

import json
import shutil

import numpy as np
import pytest
from gates import SNAPSHOT
from hypothesis import given
from hypothesis import strategies as st
from meshes import errors, linear, write_series
from stores import load

import lvmodes
from lvmodes.grid.cartesian import Grid, GridOptions


def stamp(times):
    def edit(mesh, step):
        mesh.field_data["TimeValue"] = np.array([times[step]], np.float32)

    return edit


def test_the_store_opens_in_xarray_with_the_documented_layout(cli):
    write_series(cli.folder / "run")
    done = cli("interpolate", "run", "--shape", "5,6,7", "--bounds=-1,1,0,1,0,3", "--dt", "0.1")
    assert done.stdout == "run.5x6x7-box-1_1_0_1_0_3-dt0.1.zarr\n"
    assert "leave out" not in done.stderr and "off the mesh's" in done.stderr
    data = load(cli.folder / done.stdout.strip())
    assert dict(data.sizes) == {"time": 3, "x": 5, "y": 6, "z": 7}
    assert {name: str(array.dtype) for name, array in data.data_vars.items()} == {
        **dict.fromkeys("uvwp", "float32"),
        "mask": "bool",
    }
    assert data["x"].to_numpy().tolist() == [-1, -0.5, 0, 0.5, 1]
    record = data.attrs["lvmodes"]
    assert record["finished"] and record["kind"] == "snapshots" and record["format_version"] == 1
    assert str(cli.folder) not in json.dumps(record)


@given(
    lengths=st.lists(st.floats(1e-4, 1e3), min_size=2, max_size=3),
    density=st.floats(1e-6, 1e12),
    given_option=st.sampled_from(["none", "shape", "spacing"]),
)
def test_a_grid_without_bounds_closes_the_fluid_in(lengths, density, given_option):
    extent = np.array([(-length / 3, 2 * length / 3) for length in lengths])
    options = {"shape": [9] * len(lengths), "spacing": max(lengths) / 7.3}
    chosen = {given_option: options[given_option]} if given_option in options else {}
    grid = Grid.chosen(GridOptions(**chosen), extent, density)
    margins = (extent - grid.bounds) * [1, -1] / grid.spacing[:, None]
    assert (margins > 0.499).all() and (margins <= 1).all()
    if given_option == "none":
        assert 2**14 < grid.size < 2**23


def test_spacing_within_bounds_keeps_the_spacing(tmp_path):
    files = write_series(tmp_path, kind="quad")
    result = lvmodes.interpolate(files, spacing=0.1, bounds=[0, 0.7, 0, 0.55])
    assert result.shape == [8, 6] and result.bounds == [0, 0.7, 0, 0.5]
    assert any("leave out part of the fluid" in note for note in result.notes)


def test_fields_and_units(tmp_path):
    def more(mesh, step):
        mesh["WSS"], mesh["a/b"], mesh["mask"] = (
            mesh["Velocity"],
            mesh["Pressure"],
            mesh["Pressure"],
        )

    files = write_series(tmp_path, (1,), edit=more)
    scales = {"length_scale": 0.01, "velocity_scale": 2}
    result = lvmodes.interpolate(files, fields="U,wss,a/b,mask", spacing=0.001, **scales)
    assert result.fields == ["u", "wss_x", "wss_y", "wss_z", "a_b", "field_mask"]
    assert result.mesh_volume == pytest.approx([1e-6]) == result.mask_volume
    data = load(result)
    assert np.abs(errors(data, lambda points: 2 * linear(100 * points))).max() < 2e-6
    assert np.allclose(data["u"], 2 * data["wss_x"])


def truncate(files):
    files[1].write_bytes(files[1].read_bytes()[:-300])


def nan_in_the_fluid(mesh, step):
    mesh["Velocity"][5, 1] *= np.nan if step == 30 else 1


def without(name, at):
    return lambda mesh, step: mesh.point_data.remove(name) if step in at else None


BAD_INPUTS = {
    "truncated": ({}, truncate, [], "result_020.vtu: it is truncated"),
    "no velocity": (
        {"edit": without("Velocity", [20])},
        None,
        [],
        "result_020.vtu: it has no velocity",
    ),
    "no pressure": (
        {"edit": without("Pressure", [30])},
        None,
        [],
        "result_030.vtu has no pressure",
    ),
    "unknown field": ({}, None, ["--fields", "heat"], "no heat; its arrays are Velocity, Pressure"),
    "nan": ({"edit": nan_in_the_fluid}, None, [], "result_030.vtu: v is NaN"),
    "same time": ({"edit": stamp({10: 1, 20: 2, 30: 2})}, None, [], "have the same time, 2"),
    "same step": (
        {},
        lambda f: shutil.copy(f[0], f[0].with_name("result_10.vtu")),
        [],
        "same step, 10",
    ),
    "gap": ({"steps": (1, 2, 4, 5)}, None, ["--dt", "0.1"], "result_004.vtu are 2 apart"),
    "disk": ({}, None, ["--spacing", "1e-5"], "but its disk has"),
    "memory": ({}, None, ["--shape", "300,300,300", "--memory", "300MB"], "the budget is 300 MB"),
    "outside": ({}, None, ["--bounds=2,3,0,1,0,1"], "No node of the grid lies in the fluid"),
}


@pytest.mark.parametrize("case", BAD_INPUTS)
def test_bad_input_gives_one_error_and_no_store(cli, case):
    series, damage, options, cause = BAD_INPUTS[case]
    files = write_series(cli.folder / "run", **series)
    if damage:
        damage(files)
    assert cause in cli.error("interpolate", "run", "-o", "out.zarr", *options)
    assert [path.name for path in cli.folder.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": [8, 8]}, "The mesh is 3D"),
        ({"shape": [8, 8, 8], "spacing": 0.1}, "not both"),
        ({"shape": [8, 1, 8]}, "at least 2"),
        ({"spacing": float("nan")}, "positive length"),
        ({"spacing": 500}, "exceeds the whole fluid"),
        ({"bounds": [1, 0, 0, 1, 0, 1]}, "ascending"),
        ({"dt": 1, "solver_dt": 1}, "not both"),
        ({"dt": -1}, "positive"),
        ({"period": 0.8}, "would count solver steps"),
        ({"motion": "yes"}, "auto, fixed, moving"),
    ],
)
def test_a_wrong_call_is_a_usage_error(tmp_path, options, cause):
    with pytest.raises(lvmodes.UsageError, match=cause):
        lvmodes.interpolate(write_series(tmp_path), **options)


def test_a_rerun_returns_a_copy_counts_and_a_changed_input_is_refused(tmp_path):
    write_series(tmp_path / "run")
    out, options = tmp_path / "out.zarr", {"shape": [6] * 3}
    assert not lvmodes.interpolate(tmp_path / "run", out, **options).reused
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert lvmodes.interpolate(tmp_path / "copy", out, workers=1, **options).reused
    write_series(tmp_path / "copy", (30,), edit=nan_in_the_fluid)
    with pytest.raises(lvmodes.UsageError, match="other inputs"):
        lvmodes.interpolate(tmp_path / "copy", out, **options)
    with pytest.raises(lvmodes.DataError, match="NaN"):
        lvmodes.interpolate(tmp_path / "copy", out, force=True, **options)
    assert lvmodes.interpolate(tmp_path / "run", out, **options).reused


def test_a_killed_run_is_unfinished_and_resumes_to_the_same_store(cli, gate_at):
    write_series(cli.folder / "run", range(1, 9))
    call = ["interpolate", "run", "--shape", "20,20,20", "-o", "out.zarr"]
    draft, gate = cli.folder / "out.zarr.partial", gate_at(SNAPSHOT, passes=3)
    with cli.start(*call, "--workers", "1", program=[gate.script]) as job:
        gate.wait(job)
        job.kill()
    assert "unfinished" in cli.error("pod", "out.zarr")
    kept, damaged = (draft / f"u/c.{time}.0.0.0" for time in (0, 1))
    written = kept.stat().st_mtime_ns
    damaged.write_bytes(b"")
    cli(*call)
    assert (cli.folder / "out.zarr/u" / kept.name).stat().st_mtime_ns == written
    whole = lvmodes.interpolate(cli.folder / "run", shape=[20] * 3, workers=3)
    contents = [
        json.loads((path / "zarr.json").read_text())["attributes"]["lvmodes"]["contents"]
        for path in (whole.store, cli.folder / "out.zarr")
    ]
    assert contents[0]["digest"] == contents[1]["digest"]
