"""`.vtu` series: every encoding, damage, and SimVascular's conventions."""

import meshio
import numpy as np
import pytest
import pyvista as pv
from hypothesis import given, settings
from hypothesis import strategies as st
from meshes import box, errors, linear, with_flow, write_series
from stores import load
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

import lvmodes

ENCODINGS = {
    "ascii": ["SetDataModeToAscii"],
    "inline": ["SetDataModeToBinary"],
    "inline-plain": ["SetDataModeToBinary", "SetCompressorTypeToNone"],
    "base64": [],
    "base64-plain": ["SetCompressorTypeToNone"],
    "raw": ["EncodeAppendedDataOff"],
    "raw-plain": ["EncodeAppendedDataOff", "SetCompressorTypeToNone"],
    "lz4": ["SetCompressorTypeToLZ4", "SetHeaderTypeToUInt64"],
    "lzma": ["SetCompressorTypeToLZMA", "EncodeAppendedDataOff"],
    "big-endian": ["SetByteOrderToBigEndian", "SetIdTypeToInt32"],
}


def save(mesh, file, encoding):
    writer = vtkXMLUnstructuredGridWriter()
    writer.SetInputData(mesh)
    writer.SetFileName(str(file))
    writer.SetBlockSize(1024)
    for setting in ENCODINGS[encoding]:
        getattr(writer, setting)()
    writer.Write()
    return file


def assert_unit_box(result):
    assert result.mask_volume == pytest.approx([1]) == result.mesh_volume
    assert np.abs(errors(load(result))).max() < 2e-6


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_of_vtk(tmp_path, encoding):
    file = save(with_flow(box("polyhedron", 3)), tmp_path / "a.vtu", encoding)
    assert_unit_box(lvmodes.interpolate(file, spacing=0.1))


@pytest.mark.parametrize("options", [{}, {"compression": None}, {"binary": False}], ids=str)
def test_meshios_files_with_the_older_list_of_faces(tmp_path, options):
    mesh = with_flow(box("hexahedron", 3))
    faces = [[np.array(face.point_ids) for face in cell.faces] for cell in mesh.cell]
    written = meshio.Mesh(mesh.points, [("polyhedron8", faces)], point_data=dict(mesh.point_data))
    meshio.vtu.write(tmp_path / "a.vtu", written, **options)
    assert_unit_box(lvmodes.interpolate(tmp_path / "a.vtu", spacing=0.1))


def test_a_file_in_several_pieces(tmp_path):
    whole, texts = with_flow(box("polyhedron", 3)), []
    for cells in (range(10), range(10, 27)):
        texts.append(save(whole.extract_cells(cells), tmp_path / "a.vtu", "inline").read_text())
    end = texts[0].index("</UnstructuredGrid>")
    (tmp_path / "a.vtu").write_text(texts[0][:end] + texts[1][texts[1].index("<Piece") :])
    assert_unit_box(lvmodes.interpolate(tmp_path / "a.vtu", spacing=0.1))


def test_windows_line_ends_a_byte_order_mark_and_comments(tmp_path):
    file = save(with_flow(box("tetra", 2)), tmp_path / "é b.VTU", "ascii")
    text = file.read_text().replace("<Cells>", "<!-- a > b --><Cells>").replace("\n", "\r\n")
    file.write_bytes(text.encode("utf-8-sig"))
    assert_unit_box(lvmodes.interpolate(tmp_path, tmp_path / "a.zarr", spacing=0.1))


@settings(max_examples=150)
@given(
    encoding=st.sampled_from(sorted(ENCODINGS)),
    kind=st.sampled_from(["hexahedron", "polyhedron"]),
    seed=st.integers(0, 2**32),
)
def test_a_damaged_file_is_named_or_read_but_never_crashes(tmp_path, encoding, kind, seed):
    file, rng = (
        save(with_flow(box(kind, 2)), tmp_path / "a.vtu", encoding),
        np.random.default_rng(seed),
    )
    content = bytearray(file.read_bytes())
    place = rng.integers(len(content) - 20)
    if cut := rng.random() < 0.2:
        del content[place:]
    elif rng.random() < 0.3:
        del content[place : place + rng.integers(1, 20)]
    else:
        content[place] ^= 1 << rng.integers(8)
    file.write_bytes(content)
    try:
        result = lvmodes.interpolate(file, shape=[8] * 3, force=True)
    except lvmodes.LvmodesError as error:
        assert "a.vtu" in str(error) and "\n" not in str(error)
    else:
        assert not cut
        # Only a format without checksums can hide a changed number.
        if encoding in ("inline", "base64", "raw", "lzma", "big-endian"):
            assert np.abs(errors(load(result))).max() < 2e-6


def test_a_git_lfs_pointer_and_a_surface_are_explained(cli):
    (cli.folder / "a.vtu").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    assert "a.vtu: it is a Git LFS pointer" in cli.error("interpolate", "a.vtu")
    with_flow(pv.Sphere().cast_to_unstructured_grid()).save(cli.folder / "b.vtu")
    assert "b.vtu holds a surface" in cli.error("interpolate", "b.vtu")


def stretch(mesh, step):
    """As svFSI writes it: reference points, and values that belong to the displaced ones."""
    mesh["Displacement"] = mesh.points * [step / 20, 0, 0]
    values = linear(mesh.points + mesh["Displacement"])
    mesh["Velocity"], mesh["Pressure"] = values[:, :3], values[:, 3]


def volumes(files, **options):
    return lvmodes.interpolate(files, spacing=0.125, **options).mask_volume.tolist()


def test_a_moving_mesh_is_displaced_and_the_grid_encloses_its_motion(tmp_path):
    def with_decoy(mesh, step):
        mesh["FS_Displacement"] = 5 + mesh.points
        stretch(mesh, step)

    files = write_series(tmp_path, edit=with_decoy)
    result = lvmodes.interpolate(files, spacing=0.125)
    assert result.mask_volume == pytest.approx([1.5, 2, 2.5]) == result.mesh_volume
    assert max(np.abs(errors(load(result), time=time)).max() for time in range(3)) < 2e-6
    assert volumes(files, motion="fixed") == [1, 1, 1]


def test_of_two_displacements_the_last_is_the_meshs(tmp_path):
    def with_namesake(mesh, step):
        mesh["Displacemenx"] = 5 + mesh.points
        stretch(mesh, step)

    files = write_series(tmp_path, edit=with_namesake)
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"Displacemenx", b"Displacement"))
    assert volumes(files) == [1.5, 2, 2.5]


@pytest.mark.parametrize("name", ["Displacement", "displacement"])
def test_coupled_momentum_walls_leave_the_mesh_where_it_is(tmp_path, name):
    def wall_only(mesh, step):
        on_wall = np.isclose(np.abs(mesh.points - 0.5).max(axis=1), 0.5) | name.islower()
        mesh[name] = (mesh.points - 0.5) * on_wall[:, None] * step / 100
        if name.islower():  # svpost's
            mesh.rename_array("Velocity", "velocity")
            mesh["GlobalNodeID"] = np.arange(mesh.n_points)

    result = lvmodes.interpolate(write_series(tmp_path, edit=wall_only), spacing=0.125)
    assert result.mesh_volume == pytest.approx([1, 1, 1]) and result.meshes == 1


def test_an_unknown_or_doubled_motion_is_refused(tmp_path):
    def solid_only(mesh, step):
        mesh["FS_Displacement"] = mesh.points

    def already_moved(mesh, step):
        stretch(mesh, step)
        mesh.points += mesh["Displacement"]

    with pytest.raises(lvmodes.DataError, match="lacks the Displacement of the mesh"):
        volumes(write_series(tmp_path, edit=solid_only))
    files = write_series(tmp_path, edit=already_moved)
    with pytest.raises(lvmodes.DataError, match="the points differ between files too"):
        volumes(files)
    assert volumes(files, motion="fixed") == [1.5, 2, 2.5]


def test_a_renamed_or_missing_displacement_is_refused(tmp_path):
    def renamed(mesh, step):
        stretch(mesh, step)
        mesh.rename_array("Displacement", "ALE_displacement")

    files = write_series(tmp_path, edit=renamed)
    with pytest.raises(lvmodes.DataError, match="--displacement 'ALE_displacement' if so"):
        volumes(files)
    assert volumes(files, motion="fixed") == [1, 1, 1]
    assert volumes(files, displacement="ALE_displacement") == [1.5, 2, 2.5]
    write_series(tmp_path, (10, 20), edit=stretch)
    with pytest.raises(lvmodes.DataError, match=r"result_030\.vtu lacks the Displacement"):
        volumes(files)


def test_remeshing_and_a_period_never_reuse_the_wrong_weights(tmp_path):
    def remeshed(mesh, step):
        mesh.copy_from(box("tetra", 3 + (step > 20)))
        stretch(mesh, step)

    files = write_series(tmp_path, (10, 20, 30, 40), edit=remeshed)
    result = lvmodes.interpolate(files, spacing=0.125, dt=0.5, period=1)
    assert result.mask_volume.tolist() == [1.5, 2, 2.5, 3] and result.cells[0] < result.cells[1]
    assert max(np.abs(errors(load(result), time=time)).max() for time in range(4)) < 2e-6


def test_fluid_and_solid_domains_are_never_mixed(cli):
    def half_solid(mesh, step):
        if step == 10:
            mesh.cell_data["Domain_ID"] = np.where(mesh.cell_centers().points[:, 0] < 2 / 3, 1, 2)
        mesh["Pressure"][mesh.points[:, 0] > 0.7] = np.nan

    write_series(cli.folder / "4-procs", kind="hexahedron", edit=half_solid)
    assert "Domain_ID: 1 (18 cells), 2 (9 cells)" in cli.error("interpolate", "4-procs")
    result = cli.json("interpolate", "4-procs", "--zones", "1")
    assert result["mesh_volume"] == pytest.approx([2 / 3] * 3)
    later = "4-procs/result_0[23]0.vtu"
    assert "result_010.vtu has several domains" in cli.error("interpolate", later)
    write_series(cli.folder / "4-procs", [0], kind="hexahedron")
    assert cli.json("interpolate", later, "--zones", "1")["cells"] == [18, 18]


def test_a_damaged_first_file_may_have_held_the_domains(tmp_path):
    first, *later = write_series(tmp_path, edit=stretch)
    first.write_bytes(b"")
    with pytest.raises(lvmodes.DataError, match="tells the fluid of its run from a solid"):
        lvmodes.interpolate(later)


def test_a_run_folder_is_read_as_it_lies(cli):
    folder = cli.folder / "40-procs"
    write_series(folder, (998, 999, 1000))
    for name in (
        "result_ave_1_1_5.vtu",
        "result_ib_999.vtu",
        "result_uris_mv_999.vtu",
        "histor.dat",
    ):
        (folder / name).write_text("not a snapshot")
    result = cli.json("interpolate", "40-procs/", "--solver-dt", "5e-4")
    assert result["times"] == pytest.approx([0.499, 0.4995, 0.5])
    data = load(cli.folder / result["store"])
    assert np.abs(errors(data, lambda points: 1000 * linear(points), time=2)).max() < 2e-3
    write_series(folder, (1, 2), name="coarse_{}.vtu")
    assert "several series (result_*.vtu, coarse_*.vtu)" in cli.error(
        "interpolate", "40-procs", code=2
    )


def test_a_plane_cut_from_a_3d_flow_keeps_its_third_component(tmp_path):
    def across(mesh, step):
        mesh["Velocity"][:, 2] = step < last

    last = 40
    assert lvmodes.interpolate(write_series(tmp_path, kind="quad", edit=across)).fields == list(
        "uvwp"
    )
    last = 30
    with pytest.raises(lvmodes.DataError, match="velocity across its plane"):
        lvmodes.interpolate(write_series(tmp_path, kind="quad", edit=across), force=True)


def test_a_displacement_that_tangles_the_mesh_is_refused_but_not_one_that_untangles_it(tmp_path):
    def carried_by_the_flow(mesh, step):
        mesh["Displacement"] = np.outer(np.sin(np.pi * mesh.points).prod(axis=1), [3, 0, 0])

    def remeshed(mesh, step):
        cells = mesh.cells_dict[10].copy()
        edges = mesh.points[cells[:, 1:]] - mesh.points[cells[:, :1]]
        inverted = np.linalg.det(edges) < 0
        cells[inverted] = cells[inverted][:, [1, 0, 2, 3]]
        mesh.copy_from(with_flow(pv.UnstructuredGrid({10: cells}, mesh.points.copy())))
        carried_by_the_flow(mesh, step)
        mesh.points -= mesh["Displacement"]

    with pytest.raises(lvmodes.DataError, match="turns cells inside out"):
        volumes(write_series(tmp_path, edit=carried_by_the_flow))
    assert volumes(write_series(tmp_path, edit=remeshed)) == [1, 1, 1]


def test_hidden_cells_may_change_between_files(tmp_path):
    def hide(mesh, step):
        hidden = mesh.cell_centers().points[:, 0] > step / 30
        mesh.cell_data["vtkGhostType"] = 32 * hidden.astype(np.uint8)

    result = lvmodes.interpolate(write_series(tmp_path, edit=hide), spacing=0.25)
    assert result.mesh_volume == pytest.approx([1 / 3, 2 / 3, 1])
