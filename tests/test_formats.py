"""One flow in every format gives one store, and a damaged file of any format gives one line."""

import shutil
import tracemalloc
from pathlib import Path

import meshio
import numpy as np
import pytest
import solver_files as write
from hypothesis import given, settings
from hypothesis import strategies as st
from meshes import box, errors, linear, smooth, with_flow
from stores import load

import lvmodes
from lvmodes.readers.text import reals

TIMES = [0.5, 0.75, 1.0]
GRID = {"shape": [13, 12, 11], "bounds": [-0.11, 1.72, -0.1, 1.09, -0.12, 1.1]}


def moving_flow(kind, nodal, flow=smooth, cells=3):
    meshes = []
    for time in TIMES:
        mesh = box(kind, cells)
        mesh.points = mesh.points * [0.6 + time, 1, 1]
        meshes.append(with_flow(mesh, lambda points, t=time: t * flow(points), nodal=nodal))
    return meshes


def each(writer, name, **options):
    return lambda folder, meshes: [
        writer(folder / name.format(900 + 50 * i), mesh, time, **options)
        for i, (mesh, time) in enumerate(zip(meshes, TIMES, strict=True))
    ]


def vtu(file, mesh, time):
    mesh.field_data["TimeValue"] = [time]
    mesh.save(file)
    return file


def pvtu(file, mesh, time):
    return write.write_pvtu(file, mesh)


def listed(writer, name):
    return lambda folder, meshes: write.write_pvd(
        folder / "run.pvd", each(writer, name)(folder, meshes), TIMES
    )


FORMATS = {
    "vtu": each(vtu, "r_{}.vtu"),
    "pvd": listed(vtu, "r_{}.vtu"),
    "pvtu": listed(pvtu, "r_{}.pvtu"),
    "ensight": lambda folder, meshes: write.write_ensight(folder, meshes, TIMES),
    "ensight-text": lambda folder, meshes: write.write_ensight(
        folder, meshes, TIMES, binary=False, name="run.encas"
    ),
    "ensight-big-endian": lambda folder, meshes: write.write_ensight(
        folder, meshes, TIMES, byte_order=">"
    ),
    "xdmf": lambda folder, meshes: write.write_xdmf(folder / "run.xdmf", meshes, TIMES),
    "cff": each(write.write_cff, "lv-1-{}"),
    "legacy-text": each(write.write_legacy, "lv-1-{}"),
    "legacy-single": each(write.write_legacy, "lv-1-{}", precision=2),
    "legacy-gzip": each(write.write_legacy, "lv-1-{}", precision=3, suffix=".gz"),
    "openfoam-text": each(write.write_foam, "."),
    "openfoam-binary": each(write.write_foam, ".", binary=True),
}
ONLY_CELLS = ("cff", "legacy", "openfoam")
CASES = [
    (name, kind, nodal)
    for name in FORMATS
    for kind, nodal in [("hexahedron", False), ("polyhedron", False), ("tetra", True)]
    if name != "vtu"
    and not (nodal and name.startswith(ONLY_CELLS))
    and (name, kind) != ("xdmf", "polyhedron")
]


def written(folder, name, meshes):
    folder.mkdir(parents=True)
    FORMATS[name](folder, meshes)
    return folder


@pytest.mark.parametrize(("name", "kind", "nodal"), CASES)
def test_a_moving_flow_gives_the_same_store_in_every_format(tmp_path, name, kind, nodal):
    meshes = moving_flow(kind, nodal)
    expected = load(lvmodes.interpolate(written(tmp_path / "vtu", "vtu", meshes), **GRID))
    found = load(lvmodes.interpolate(written(tmp_path / "é [a] b", name, meshes), **GRID))
    assert found["time"].to_numpy().tolist() == TIMES and found["mask"].equals(expected["mask"])
    for field in "uvwp":
        assert np.abs(found[field] - expected[field]).max() < 1e-5


@settings(max_examples=200)
@given(
    values=st.lists(st.floats(allow_nan=False), max_size=5),
    style=st.sampled_from(["%.17g", "%+.25E", "%f"]),
)
def test_numbers_in_text_are_read_to_their_last_places(values, style):
    words = [style % value for value in values]
    found = reals(f"({' '.join(words)})".encode(), len(words))
    assert found == pytest.approx([float(word) for word in words], rel=5e-16, abs=0)


@pytest.mark.parametrize("text", [b"1 2e", b"1 -", b"1 .", b"1 2.5.5", b"1-2", b"1 e5"])
def test_what_is_no_number_is_not_read_as_one(text):
    with pytest.raises(ValueError, match="could not convert"):
        reals(text, 2)


def data_files(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    return [file for file in files if file.name != "controlDict"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    root, meshes = tmp_path_factory.mktemp("samples"), moving_flow("hexahedron", False, cells=2)
    for name in FORMATS:
        written(root / name, name, meshes)
    (root / "export").mkdir()
    for step, mesh in enumerate(moving_flow("hexahedron", True, cells=2)):
        write.write_export(root / f"export/lv-{step}", mesh)
    return root


@pytest.mark.parametrize("name", [*FORMATS, "export"])
@pytest.mark.parametrize("damage", ["halved", "emptied", "lfs"])
def test_each_truncated_empty_or_lfs_file_is_named(tmp_path, samples, name, damage):
    folder = shutil.copytree(samples / name, tmp_path / "run")
    for file in data_files(folder):
        whole = file.read_bytes()
        pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 1\n"
        file.write_bytes(
            {"halved": whole[: len(whole) // 2 + 20], "emptied": b"", "lfs": pointer}[damage]
        )
        with pytest.raises(lvmodes.DataError) as caught:
            lvmodes.interpolate(folder, shape=[5] * 3)
        assert file.name in str(caught.value) and "\n" not in str(caught.value)
        assert damage != "lfs" or "LFS pointer" in str(caught.value)
        file.write_bytes(whole)
    assert not list(tmp_path.glob("*.zarr*"))


@settings(max_examples=300)
@given(name=st.sampled_from([*FORMATS, "export"]), seed=st.integers(0, 2**32))
def test_no_change_to_a_file_gives_a_crash_or_a_huge_allocation(tmp_path, samples, name, seed):
    rng = np.random.default_rng(seed)
    file = rng.choice(data_files(samples / name))
    whole = file.read_bytes()
    place, how = rng.integers(len(whole)), rng.integers(4)
    changed = [
        bytes([whole[place] ^ 1 << rng.integers(8)]),
        b"",
        b"987654321" + whole[place : place + 1],
        b"\x7f\x7f\x7f\x7f",
    ][how]
    file.write_bytes(whole[:place] + changed + whole[place + [1, rng.integers(1, 30), 1, 4][how] :])
    tracemalloc.start()
    try:
        lvmodes.interpolate(samples / name, tmp_path / "a.zarr", shape=[5] * 3, force=True)
    except lvmodes.LvmodesError as error:
        assert "\n" not in str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        file.write_bytes(whole)
    assert peak < 200e6


@pytest.fixture(scope="module")
def cavities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cavities")
    shutil.unpack_archive(Path(__file__).parent / "data/cavity.zip", folder)
    return folder


CAVITY_GRID = {"shape": [21, 21, 9], "bounds": [0, 1, 0, 1, 0, 0.5]}


def cavity(source, folder, **grid):
    return load(
        lvmodes.interpolate(source, folder / "out.zarr", force=True, **(grid or CAVITY_GRID))
    )


def test_openfoams_own_files_agree_whole_and_decomposed(tmp_path, cavities):
    whole = cavity(cavities / "binary", tmp_path)
    assert whole["time"].to_numpy().tolist() == [0.01, 0.02] and whole["mask"].all()
    lid, floor = (whole["u"].sel(x=slice(0.2, 0.7), y=y, z=0.25) for y in (1, 0))
    assert np.abs(lid - 1).max() < 0.02 and np.abs(floor).max() < 0.01
    for name in ("binary", "text"):
        decomposed = shutil.copytree(cavities / name, tmp_path / name)
        shutil.rmtree(decomposed / "0.02")
        for source in (cavities / name, decomposed):
            found = cavity(source, tmp_path)
            assert max(np.abs(found[field] - whole[field]).max() for field in "uvwp") < 1e-5


def test_a_decomposed_case_needs_all_its_processors_and_keeps_all_its_times(tmp_path, cavities):
    case = shutil.copytree(cavities / "binary", tmp_path / "case")
    shutil.copytree(case / "processor1", case / "processor1.bak")
    for folder in ("0.02", "processor0/0.01", "processor1/0.01"):
        shutil.rmtree(case / folder)
    found = lvmodes.inspect(case)
    assert found.times == [0.01, 0.02] and found.cells == [90, 90]
    shutil.rmtree(case / "processor1/0.02")
    assert "processor1 lacks the time 0.02" in lvmodes.inspect(case).problems[0]
    shutil.rmtree(case / "processor1")
    assert "more processors than the 1 folders" in lvmodes.inspect(case).problems[0]


def test_a_pvd_for_each_function_and_one_that_is_out_of_date(tmp_path):
    meshes = moving_flow("tetra", True, linear)
    for name, other in (("Velocity", "Pressure"), ("Pressure", "Velocity")):
        members = [tmp_path / f"{name}{step:06d}.vtu" for step in range(3)]
        for member, mesh in zip(members, meshes, strict=True):
            alone = mesh.copy()
            alone.point_data.remove(other)
            alone.save(member)
        write.write_pvd(tmp_path / f"{name}.pvd", members[:2], [1, 2])
    result = lvmodes.interpolate(tmp_path, tmp_path / "a.zarr", shape=[9] * 3)
    assert result.fields == list("uvwp") and "2 files that no index lists" in result.notes[0]
    assert np.abs(errors(load(result), lambda points: 0.5 * linear(points))).max() < 2e-6


def test_the_named_parts_of_a_pvd_are_chosen(tmp_path):
    rows = ""
    for part, name in enumerate(("blood", "wall")):
        with_flow(box("hexahedron", 2).translate((part, 0, 0))).save(tmp_path / f"{name}.vtu")
        rows += f'<DataSet timestep="0" part="{part}" name="{name}" file="{name}.vtu"/>'
    (tmp_path / "r.pvd").write_text(f"<VTKFile><Collection>{rows}</Collection></VTKFile>")
    assert "Choose --zones from: blood" in lvmodes.inspect(tmp_path).problems[0]
    assert lvmodes.inspect(tmp_path, zones="blood").extent == [0, 1] * 3


def test_openfoams_exports_agree_with_its_case(tmp_path, cavities):
    case = cavities / "binary"
    whole, inner = (
        cavity(case, tmp_path),
        {"x": slice(0.25, 0.75), "y": slice(0.2, 0.8), "z": slice(0.2, 0.3)},
    )
    for source in ("EnSight", "EnSightText"):
        found = cavity(case / source, tmp_path)
        assert found["time"].equals(whole["time"])
        assert np.abs(found["p"] - whole["p"]).sel(inner).max() < 1e-4
        assert np.abs(found["u"].sel(x=slice(0.2, 0.7), y=1, z=0.25) - 1).max() < 0.02
    assert cavity(str(case / "VTK/*/internal.vtu"), tmp_path)["time"].equals(whole["time"])
    mesh = shutil.copy(case / "fluentInterface/binary.msh", tmp_path / "mesh.cas")
    assert lvmodes.inspect(mesh).cells == [90, 90]


def test_a_layer_between_empty_patches_is_a_2d_flow(tmp_path, cavities):
    grid = {"shape": [21, 21], "bounds": [0, 1, 0, 1]}
    plane = cavity(cavities / "plane", tmp_path, **grid)
    assert set(plane.data_vars) == {"u", "v", "p", "mask"} and plane["mask"].all()
    # Between slip walls the 3D cavity has the same flow.
    assert (
        np.abs(plane["u"] - cavity(cavities / "binary", tmp_path)["u"].sel(z=0.25))
        .sel(x=slice(0.2, 0.7))
        .max()
        < 0.02
    )
    decomposed = shutil.copytree(cavities / "plane", tmp_path / "plane")
    shutil.rmtree(decomposed / "0.02")
    assert np.abs(cavity(decomposed, tmp_path, **grid)["v"] - plane["v"]).max() < 1e-6
    assert lvmodes.inspect(decomposed, zones="Core").zones == {"core": "30 cells"}


@pytest.mark.parametrize("data_format", ["HDF", "XML"])
def test_meshios_xdmf_series_of_mixed_cells(tmp_path, monkeypatch, data_format):
    monkeypatch.chdir(tmp_path)
    mesh = box("wedge", 2).merge(box("tetra", 2).translate((1, 0, 0)))
    cells = [("wedge", mesh.cells_dict[13]), ("tetra", mesh.cells_dict[10])]
    with meshio.xdmf.TimeSeriesWriter("run.xdmf", data_format) as writer:
        writer.write_points_cells(mesh.points, cells)
        for time in (1, 2):
            writer.write_data(time, point_data={"u": time * linear(mesh.points)[:, :3]})
    result = lvmodes.interpolate("run.xdmf", spacing=0.1)
    assert result.mask_volume == pytest.approx([2, 2])
    assert np.abs(errors(load(result), lambda points: 2 * linear(points), time=1)).max() < 2e-6


def test_fenics_functions_in_files_of_their_own_under_any_name(tmp_path):
    meshes = moving_flow("tetra", True, linear)
    for array, name in {"Velocity": "f_12", "Pressure": "f_15"}.items():
        write.write_xdmf(tmp_path / f"{array}.xdmf", meshes, TIMES, [array], [name])
    with pytest.raises(lvmodes.DataError, match="no velocity; its arrays are f_15, f_12"):
        lvmodes.interpolate(tmp_path, tmp_path / "a.zarr")
    result = lvmodes.interpolate(
        tmp_path, tmp_path / "a.zarr", fields="velocity=f_12,pressure=f_15"
    )
    assert result.fields == list("uvwp") and np.abs(errors(load(result), time=2)).max() < 2e-6


def test_ensight_parts_are_chosen_and_joined(tmp_path):
    parts = {
        name: with_flow(box(kind, 2).translate((i, 0, 0)), nodal=False)
        for i, (name, kind) in enumerate(
            {"inlet": "hexahedron", "chamber": "wedge", "valve": "tetra"}.items()
        )
    }
    case = write.write_ensight(tmp_path, [parts], [0.0])
    with pytest.raises(lvmodes.DataError, match=r"inlet \(8 cells\), chamber \(16 cells\), valve"):
        lvmodes.interpolate(case)
    result = lvmodes.interpolate(case, zones="inlet,chamber", spacing=0.1)
    assert result.mask_volume == pytest.approx([2]) and np.abs(errors(load(result))).max() < 1e-5


def test_the_real_ensight_cylinder(cli, shared_data):
    result = cli.json("interpolate", shared_data / "fluent/ensight-cylinder", "-o", "a.zarr")
    assert result["cells"] == [14594] * 2 and result["mesh_volume"] == pytest.approx([111.715903])
    assert np.ravel(list(result["ranges"].values())) == pytest.approx(
        [-3.9130368, 48.81023, -22.781786, 22.775234, -724.7241, 1050.9786]
    )


def test_real_legacy_meshes_have_no_values_and_the_damaged_pair_says_so(cli, shared_data):
    facts = {
        "legacy-3d-mesh/plate.cas.gz": (3025, 6324, [0, 20.06, 0, 6, 0, 0.4]),
        "legacy-3d-mesh/elbow.cas.gz": (45637, 9203, [0, 0.64, -0.125385, 0.56, -0.08, 0.08]),
        "legacy-cylinder-damaged/cylinder_tutorial.cas": (25740, 13290, [-10, 20, -15, 15]),
    }
    for name, (cells, points, extent) in facts.items():
        case = shutil.copyfile(shared_data / "fluent" / name, cli.folder / Path(name).name)
        found = lvmodes.inspect(case)
        assert (found.cells, found.points) == ([cells] * 2, points)
        assert found.extent == pytest.approx(extent, abs=1e-6)
        assert "a mesh without values" in found.problems[0]
    message = cli.error(
        "interpolate", shared_data / "fluent/legacy-cylinder-damaged", "-o", "a.zarr"
    )
    assert "cylinder_tutorial.dat: a binary section is 3 bytes too short" in message


@pytest.mark.parametrize(
    "names",
    [
        ("lv-1", "lv-1-00100", "lv-1-00200"),
        ("lv-5", "lv-5-0.5000", "lv-5-1.0000"),
        ("lv", "lv-100", "lv-200"),
        ("lv-1-00000", "lv-1-00100", "lv-1-00200"),
    ],
)
def test_autosave_names_of_legacy_files_with_a_solid_zone(tmp_path, names):
    mesh = with_flow(box("hexahedron", 3), nodal=False)
    for time, name in enumerate(names[1:], 1):
        write.write_legacy(tmp_path / name, mesh, time / 2, 3, ".gz", solid_from=18)
        (tmp_path / f"{name}.cas.gz").rename(tmp_path / f"{names[0]}.cas.gz")
    result = lvmodes.interpolate(tmp_path, tmp_path / "a.zarr")
    assert result.times.tolist() == [0.5, 1] and result.mesh_volume == pytest.approx([2 / 3] * 2)


def test_legacy_data_of_another_mesh_is_refused(tmp_path):
    for name, cells in {"a": 2, "b": 3}.items():
        write.write_legacy(tmp_path / name, with_flow(box("hexahedron", cells), nodal=False), 0)
    (tmp_path / "b.dat").rename(tmp_path / "a.dat")
    with pytest.raises(lvmodes.DataError, match=r"a\.dat does not belong to the mesh in a\.cas"):
        lvmodes.interpolate(tmp_path / "a.dat")


def test_openfoam_says_what_it_leaves_out_and_refuses_a_mesh_it_cannot_know(tmp_path, cavities):
    assert "time 0 is left out" in lvmodes.inspect(cavities / "text").notes[0]
    case = shutil.copytree(cavities / "binary", tmp_path / "case")
    shutil.rmtree(case / "0")
    shutil.copyfile(case / "processor1/0.01/U", case / "processor1/0/U")
    assert lvmodes.inspect(case).times == [0, 0.01, 0.02]
    (case / "0.02/meshPhi").touch()
    assert "no polyMesh/points" in lvmodes.inspect(case).problems[0]
    assert not lvmodes.inspect(case, motion="fixed").problems
    boundary = case / "constant/polyMesh/boundary"
    boundary.write_bytes(boundary.read_bytes().replace(b" wall;", b" overset;"))
    assert "overset mesh" in lvmodes.inspect(case).problems[0]


def test_ensight_names_and_blocks_that_stand_twice(tmp_path):
    case = write.write_ensight(tmp_path, [with_flow(box("tetra", 2))], [0], binary=False)
    case.write_text(case.read_text().replace("TIME", "scalar per element: pressure p\nTIME"))
    (tmp_path / "p").write_text("no values\n")
    assert not lvmodes.inspect(case, verify=True).problems
    with (tmp_path / "run_005.geo").open("a") as geometry:
        geometry.write("tetra4\n1\n1 2 4 10\n")
    assert "two blocks of tetra4" in lvmodes.inspect(case).problems[0]
