"""Fluent's HDF5 files: real ones against their measured facts, written ones against formulas."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from fluent_files import copy_pair, edit_settings, write_channel
from meshes import errors, linear, nodes_of
from stores import load

import lvmodes

# Cells, volume and time; then the ranges of u and p.
REAL_FILES = {
    "cff-elbow-poly/mixing_elbow": (
        17822,
        2.50065508e-3,
        0,
        -0.3625549,
        1.3130617,
        -0.34598957,
        1.1461208,
    ),
    "cff-elbow-poly-single/elbow": (
        17865,
        2.50065499e-3,
        0,
        -0.28897426,
        0.51980275,
        -328.13379,
        159.18358,
    ),
    "cff-6dof-moving/dof_shapes_2d": (
        22766,
        0.975057378,
        0.281,
        -9.4814557,
        8.4356059,
        -40.388185,
        189.00459,
    ),
    "cff-flap-moving/FLAP_2d_WALL31": (
        5804,
        249000,
        50,
        -6.0488208,
        7.9712414,
        -59578.086,
        49694.746,
    ),
    "cff-sink-two-times/SS_2d_S": (
        5958,
        0.02,
        1,
        0.0051878359,
        0.011712709,
        -0.017518205,
        0.038826978,
    ),
    "cff-sink-two-times/SS_2d": (
        5958,
        0.02,
        15,
        -0.0011894038,
        0.012829487,
        -0.026445515,
        0.046096785,
    ),
    "cff-room/room": (4338, 8.80000019, 0, -7.6243382, 4.4533892, -31.612629, 44.531178),
}


@pytest.fixture
def fluent(shared_data):
    return shared_data / "fluent"


def plain(points, side):
    return linear(points)


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_give_their_measured_facts(cli, fluent, name):
    cells, volume, time, *ranges = REAL_FILES[name]
    result = cli.json("interpolate", fluent / f"{name}.dat.h5", "-o", "out.zarr")
    assert result["cells"] == [cells, cells]
    assert result["mesh_volume"] == pytest.approx([volume], rel=2e-7)
    assert result["mask_volume"] == pytest.approx([volume], rel=0.015)
    assert result["times"] == pytest.approx([time])
    assert result["ranges"]["u"] + result["ranges"]["p"] == pytest.approx(ranges, rel=1e-7)
    data = load(cli.folder / "out.zarr")
    assert ("w" in data) == ("elbow" in name)
    for field, (low, high) in result["ranges"].items():
        values = data[field].to_numpy()[data["mask"].to_numpy()]
        slack = 0.01 * (high - low)  # and a wall at rest lies below a flow that is all forward
        assert min(low, 0) - slack < values.min() and values.max() < high + slack


def test_the_elbows_polyhedra_hold_as_many_nodes_as_ray_casting_finds(cli, fluent):
    bounds = "--bounds=-0.2013,0.1987,-0.2263,0.1987,-0.0023,0.0527"
    cli("interpolate", fluent / "cff-elbow-poly", "-o", "e.zarr", "--shape", "81,86,12", bounds)
    assert int(load(cli.folder / "e.zarr")["mask"].sum()) == pytest.approx(20059, rel=1e-3)


def test_a_linear_field_is_exact_in_the_elbows_polyhedra(tmp_path, fluent):
    data = copy_pair(fluent / "cff-elbow-poly/mixing_elbow.cas.h5", tmp_path, "elbow")
    cells, faces = _centroids_by_divergence(tmp_path / "elbow.cas.h5")
    with h5py.File(data, "r+") as file:
        for kind, points in {"cells": cells, "faces": faces}.items():
            for name, values in zip("UVWP", linear(10 * points).T, strict=True):
                dataset = file[f"results/1/phase-1/{kind}/SV_{name}/1"]
                dataset[:] = values[: len(dataset)]
    for with_walls in (True, False):
        result = lvmodes.interpolate(data, tmp_path / f"{with_walls}.zarr", spacing=0.003)
        assert np.abs(errors(load(result), lambda points: linear(10 * points))).max() < 4e-6
        with h5py.File(data, "r+") as file:
            file["results/1/phase-1"].pop("faces", None)


def _centroids_by_divergence(case):
    """Of the cells and the faces, from signed tetrahedra between the origin and each face."""
    with h5py.File(case) as file:
        mesh = file["meshes/1"]
        points = mesh["nodes/coords/163"][:]
        groups = sorted(mesh["faces/nodes"].values(), key=lambda group: group.attrs["minId"][0])
        sizes, nodes = (
            np.concatenate([g[k][:] for g in groups]).astype(int) for k in ("nnodes", "nodes")
        )
        c0, c1 = (mesh[f"faces/{side}/1"][:].astype(int) for side in ("c0", "c1"))
    c1 = np.pad(c1, (len(c0) - len(c1), 0))
    starts, face = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
    a = points[nodes - 1]
    b = a[starts[face] + (np.arange(len(a)) - starts[face] + 1) % sizes[face]]
    middle = (np.add.reduceat(a, starts) / sizes[:, None])[face]
    normal = np.cross(a - middle, b - middle)
    area, volume = np.linalg.norm(normal, axis=1)[:, None], (normal * a).sum(axis=1)[:, None]
    moments = np.zeros((c0.max() + 1, 4))
    for side, sign in ((c0, -1), (c1, 1)):
        np.add.at(moments, side[face], sign * np.hstack([volume * (a + b + middle) / 4, volume]))
    on_faces = np.add.reduceat(area * (a + b + middle) / 3, starts) / np.add.reduceat(area, starts)
    return moments[1:, :3] / moments[1:, 3:], on_faces


def test_two_saves_come_in_the_order_of_their_times(cli, fluent):
    result = cli.json("interpolate", fluent / "cff-sink-two-times", "-o", "sink.zarr")
    assert result["times"] == [1, 15] and result["meshes"] == 1


def test_one_case_serves_an_autosave_series(cli, fluent):
    case = fluent / "cff-room/room.cas.h5"
    for step in (900, 1000, 1100):
        copy_pair(case, cli.folder, f"room-1-{step}", time=step / 1000, step=step, with_case=False)
    shutil.copyfile(case, cli.folder / "room-1.cas.h5")
    result = cli.json("interpolate", "room-1-*.dat.h5")
    assert result["store"] == "room.zarr" and result["times"] == [0.9, 1, 1.1]
    assert cli.json("interpolate", "room-1-*", "--solver-dt", "0.01")["times"] == [9, 10, 11]


def test_zones_are_chosen_by_name_and_never_solid(cli, fluent):
    sink = fluent / "cff-sink-two-times/SS_2d.dat.h5"
    assert cli.json("interpolate", sink, "-o", "a.zarr", "--zones", "Fluid")["cells"] == [4474] * 2
    message = cli.error(
        "interpolate", fluent / "cff-flap-moving", "-o", "b.zarr", "--zones", "solid", code=2
    )
    assert "no fluid zone 'solid'" in message and "from: fluid (fluid, 5804 cells)." in message


@pytest.mark.parametrize("swap", [1, -1])
def test_the_data_of_another_mesh_is_refused(cli, fluent, swap):
    case, data = ["cff-elbow-poly/mixing_elbow", "cff-elbow-poly-single/elbow"][::swap]
    shutil.copyfile(fluent / f"{case}.cas.h5", cli.folder / "elbow.cas.h5")
    shutil.copyfile(fluent / f"{data}.dat.h5", cli.folder / "elbow.dat.h5")
    message = cli.error("interpolate", "elbow.dat.h5")
    assert "elbow.dat.h5 does not belong to the mesh in elbow.cas.h5" in message
    assert not list(cli.folder.glob("*.zarr*"))


def test_a_dynamic_mesh_needs_a_case_for_each_step(cli, fluent):
    case = fluent / "cff-flap-moving/FLAP_2d_WALL31.cas.h5"
    copy_pair(case, cli.folder, "flap-1-00100")
    copy_pair(case, cli.folder, "flap-1-00101", time=50.5, step=101, with_case=False)
    assert "no case of its own" in cli.error("interpolate", "flap-*.dat.h5")
    assert "no case of its own" in lvmodes.inspect(cli.folder / "flap-1-00101.dat.h5").problems[0]
    assert cli.json("interpolate", "flap-*.dat.h5", "--motion", "fixed")["times"] == [50, 50.5]


def test_a_case_per_step_moves_and_remeshes(tmp_path):
    for step, (size, stretch) in enumerate([(6, 1), (6, 1.5), (9, 2), (6, 1)]):
        write_channel(
            tmp_path / f"lv-{1 + step // 2}-{step:05d}", plain, step / 4, size, stretch=stretch
        )
    result = lvmodes.interpolate(tmp_path, tmp_path / "lv.zarr", spacing=0.05)
    assert result.mask_volume == pytest.approx([1, 1.5, 2, 1]) == result.mesh_volume
    assert result.cells == [36, 81] and result.meshes == 3
    data = load(result)
    assert max(np.abs(errors(data, time=time)).max() for time in range(4)) < 2e-6


def test_the_wall_has_the_value_that_the_file_gives_it(tmp_path):
    def plug(points, side):
        return np.ones((len(points), 4))

    write_channel(tmp_path / "plug", plug, on_walls=lambda points, side: 0 * plug(points, side))
    u = load(lvmodes.interpolate(tmp_path / "plug.dat.h5", shape=[25, 25], bounds=[0, 1, 0, 1]))[
        "u"
    ][0]
    assert np.abs(u[:, [0, -1]]).max() < 0.02 and np.allclose(u[4:-4, 4:-4], 1)


def test_nothing_leaks_through_a_thin_wall(tmp_path):
    def two_sided(points, side):
        return linear(points) + 100 * side[:, None]

    write_channel(tmp_path / "valve", two_sided, baffle=True)
    data = load(lvmodes.interpolate(tmp_path / "valve.dat.h5", shape=[40, 40]))
    assert data["mask"].sum() == 38 * 38 and not (nodes_of(data)[:, 0] == 0.5).any()
    assert np.abs(errors(data, lambda at: two_sided(at, np.sign(at[:, 0] - 0.5)))).max() < 2e-5


@pytest.mark.parametrize("suffix", ["cas", "dat"])
def test_a_truncated_file_is_named(cli, suffix):
    write_channel(cli.folder / "run", plain)
    file = cli.folder / f"run.{suffix}.h5"
    file.write_bytes(file.read_bytes()[:-500])
    assert f"{file.name}: it is truncated" in cli.error("interpolate", "run.dat.h5")


def test_a_missing_case_or_data_file_is_explained(cli):
    write_channel(cli.folder / "a", plain)
    (cli.folder / "a.dat.h5").unlink()
    assert "a mesh without values" in cli.error("interpolate", "a.cas.h5")
    write_channel(cli.folder / "a", plain)
    (cli.folder / "a.cas.h5").unlink()
    assert "has no case file" in cli.error("interpolate", "a.dat.h5")


def test_steady_saves_have_one_time_until_the_user_orders_them(cli):
    for step in (100, 200):
        write_channel(cli.folder / f"FFF-2-{step:05d}", plain)
    assert "the same time, 0" in cli.error("interpolate", "FFF*")
    assert cli.json("interpolate", "FFF*", "--dt", "0.5")["times"] == [0, 0.5]


def test_a_dynamic_mesh_from_another_time_is_refused(tmp_path, fluent):
    source = fluent / "cff-flap-moving/FLAP_2d_WALL31.cas.h5"
    files = [copy_pair(source, tmp_path, f"flap-{n}", time=t) for n, t in ((1, 50), (2, 80))]
    assert not lvmodes.inspect(files).problems
    files = [Path(f).rename(str(f).replace(".dat", f"-{n}0.dat")) for n, f in enumerate(files, 5)]
    (problem,) = lvmodes.inspect(files).problems
    assert "time 80, and the dynamic mesh in flap-2.cas.h5 of 50" in problem
    assert not lvmodes.inspect(files, motion="fixed").problems


def test_renamed_data_shares_the_case_of_its_first_step(tmp_path, fluent):
    for n in (1, 2):
        copy_pair(fluent / "cff-room/room.cas.h5", tmp_path, f"lv-{n}", time=n, with_case=n == 1)
    found = lvmodes.inspect(tmp_path)
    assert not found.problems and found.times == [1, 2]


def test_one_case_does_not_serve_a_sliding_mesh_or_the_data_of_a_later_case(tmp_path, fluent):
    source, case = fluent / "cff-room/room.cas.h5", tmp_path / "lv-1.cas.h5"
    shutil.copyfile(source, case)
    for n in (1, 2):
        data = copy_pair(source, tmp_path, f"lv-{n}-{n}00", time=n, with_case=False)
        edit_settings(data, "Case File", "roomsp", f"lv-{n}")
    assert "saved with lv-2.cas.h5, which is missing" in lvmodes.inspect(tmp_path).problems[0]
    assert not lvmodes.inspect(tmp_path, motion="fixed").problems
    edit_settings(case, "Thread Variables", "(mgrid-motion? . #f)", "(mgrid-motion? . #t)")
    assert "no case of its own" in lvmodes.inspect(tmp_path).problems[0]
