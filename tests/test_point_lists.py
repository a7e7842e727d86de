"""ASCII exports: their many spellings, and the fluid that their points fill."""

import itertools
import tracemalloc

import h5py
import meshio
import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis import strategies as st
from meshes import box, errors, linear, nodes_of, smooth, with_flow
from scipy.spatial import Delaunay
from solver_files import write_export, write_legacy, write_pvd
from stores import load

import lvmodes
from lvmodes.readers.points.delaunay import triangulate


def export(file, points, flow=linear):
    values = flow(np.pad(points, [(0, 0), (0, 3 - points.shape[1])]))
    names = [*"xyz"[: points.shape[1]], *"uvw"[: points.shape[1]], "p"]
    table = np.column_stack([points, values[:, : points.shape[1]], values[:, 3]])
    np.savetxt(file, table, "%.12g", ",", header=",".join(names), comments="")
    return file


def lattice(*axes):
    return np.array(list(itertools.product(*axes)))


@given(seed=st.integers(0, 999), dimension=st.sampled_from([2, 3]), count=st.integers(20, 300))
def test_the_triangulation_is_delaunays(seed, dimension, count):
    points = np.random.default_rng(seed).normal(size=(count, dimension))
    ours, peer = (
        {frozenset(row) for row in rows.tolist()}
        for rows in (triangulate(points)[0], Delaunay(points).simplices)
    )
    # A few flat simplices on the hull are left out, and a near tie can go either way.
    assert len(ours - peer) <= 0.02 * len(peer) and len(peer - ours) <= 0.1 * len(peer)


CLOUDS = {
    "lattice": lambda d: lattice(*[np.linspace(0, 1, 9)] * d),
    "layers": lambda d: lattice(*[np.linspace(0, 1, 9)] * (d - 1), [0, *np.geomspace(1e-4, 1, 25)]),
    "graded": lambda d: lattice(*[np.linspace(0, 1, 14) ** 2] * d),
    "two sizes": lambda d: np.vstack(
        [lattice(*[np.linspace(0, 1, 6)] * d), lattice(*[np.linspace(0.2, 0.6, 9)] * d)]
    ),
    "random": lambda d: np.vstack(
        [lattice(*[np.linspace(0, 1, 12)] * d), np.random.default_rng(0).random((3000, d))]
    ),
}


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_points_in_a_box_fill_it_without_holes(tmp_path, cloud, dimension):
    result = lvmodes.interpolate(
        export(tmp_path / "a.csv", CLOUDS[cloud](dimension)), spacing=1 / 32
    )
    assert result.mask_volume == pytest.approx([1], abs=0.01 * (cloud == "random") + 1e-9)
    assert np.abs(errors(load(result))).max() < 2e-6


@pytest.mark.parametrize("cloud", CLOUDS)
def test_no_point_is_lost_to_rounding(cloud):
    points = np.unique(CLOUDS[cloud](3).round(12), axis=0)
    assert len(np.unique(triangulate(points)[0])) == len(points)


def test_a_smooth_field_converges_at_second_order(tmp_path):
    norms = []
    for count in (9, 17):
        file = export(tmp_path / f"{count}.csv", lattice(*[np.linspace(0, 1, count)] * 3), smooth)
        norms.append(np.std(errors(load(lvmodes.interpolate(file, shape=[23] * 3)), smooth)))
    assert np.log2(norms[0] / norms[1]) > 1.8


def two_tubes(points):
    """How far outside a chamber with two tubes, which are 0.2 apart."""
    x, y, z = points.T
    chamber = np.linalg.norm([x / 1, y / 0.6, np.minimum(z, 0)], axis=0) * 0.6 - 0.6
    tubes = np.maximum(np.hypot(np.abs(x) - 0.45, y) - 0.35, np.abs(z - 0.4) - 0.6)
    return np.minimum(np.maximum(chamber, z), tubes)


def test_the_gap_between_two_tubes_stays_open(tmp_path):
    points = lattice(*[np.arange(-1, 1.01, 0.05)] * 3)
    points += np.random.default_rng(0).uniform(-0.012, 0.012, points.shape)
    data = load(
        lvmodes.interpolate(export(tmp_path / "a.csv", points[two_tubes(points) < 0]), spacing=0.03)
    )
    nodes, mask = nodes_of(data), data["mask"].to_numpy().ravel()
    assert mask[two_tubes(nodes) < -0.06].all() and not mask[two_tubes(nodes) > 0.1].any()
    assert not mask[(np.abs(nodes[:, 0]) < 0.07) & (nodes[:, 2] > 0.15)].any()


def test_the_hole_of_a_cylinder_in_a_graded_mesh_stays_open(tmp_path):
    radius, angle = lattice(
        np.geomspace(0.1, 2, 40), np.linspace(0, 2 * np.pi, 48, endpoint=False)
    ).T
    points = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    data = load(lvmodes.interpolate(export(tmp_path / "a.csv", points), spacing=0.02))
    distance, mask = np.linalg.norm(nodes_of(data), axis=1), data["mask"].to_numpy().ravel()
    assert not mask[distance < 0.099].any() and mask[(distance > 0.101) & (distance < 1.99)].all()


def test_the_rooms_centroids_keep_its_outline_and_its_case_completes_it(tmp_path, shared_data):
    case = shared_data / "fluent/cff-room/room.cas.h5"
    with h5py.File(case) as file:
        mesh = file["meshes/1"]
        groups = sorted(mesh["faces/nodes"].values(), key=lambda group: group.attrs["minId"][0])
        ends = np.concatenate([group["nodes"][:] for group in groups]).reshape(-1, 2)
        middles, totals = mesh["nodes/coords/1"][:][ends - 1].mean(axis=1), np.zeros((4339, 2))
        for section in [*mesh["faces/c0"].values(), *mesh["faces/c1"].values()]:
            np.add.at(
                totals, section[:], middles[section.attrs["minId"][0] - 1 :][: len(section)] / 4
            )
    file, grid = (
        export(tmp_path / "room.csv", totals[1:]),
        {"spacing": 0.02, "bounds": [0.01, 3.99] * 2},
    )
    exact = load(lvmodes.interpolate(case, tmp_path / "exact.zarr", **grid))["mask"]
    alone = load(lvmodes.interpolate(file, **grid))["mask"]
    assert 8.2 < alone.sum() * 0.02**2 < 8.8 and (alone & ~exact).sum() < 0.003 * exact.sum()
    walled = load(lvmodes.interpolate(file, wall=case, **grid))
    assert (walled["mask"] == exact).all() and np.abs(errors(walled)).max() < 5e-6


@pytest.mark.parametrize(
    "wall", ["wall.stl", "open.ply", "wall.vtp", "surface.vtu", "volume.vtu", "mesh.cas"]
)
def test_a_wall_gives_cell_centres_their_true_boundary(tmp_path, wall):
    mesh = with_flow(box("hexahedron", 4), nodal=False)
    surface = mesh.extract_surface(algorithm="dataset_surface")
    surface.clear_data()
    if wall == "open.ply":
        tube = surface.remove_cells(np.abs(surface.cell_centers().points[:, 2] - 0.5) > 0.49)
        meshio.write_points_cells(
            tmp_path / wall, tube.points, [("quad", tube.regular_faces.astype("i4"))]
        )
    elif wall == "mesh.cas":
        write_legacy(tmp_path / "mesh", mesh, 0)
    else:
        shapes = {"volume.vtu": mesh, "surface.vtu": surface.cast_to_unstructured_grid()}
        shapes.get(wall, surface.triangulate()).save(tmp_path / wall)
    result = lvmodes.interpolate(
        write_export(tmp_path / "lv-1", mesh), wall=tmp_path / wall, spacing=0.05
    )
    assert result.mask_volume == pytest.approx([1]) == result.mesh_volume
    assert np.abs(errors(load(result))).max() < 3e-6


def test_walls_and_rows_that_change_between_steps(tmp_path):
    for step, (cells, length) in {9600: (4, 1), 10000: (5, 1.5), 10400: (4, 1)}.items():
        mesh = box("hexahedron", cells).scale((length, 1, 1))
        write_export(tmp_path / f"q1-{step}", with_flow(mesh, nodal=False), " ", seed=step)
        pv.Box((0, length, 0, 1, 0, 1)).triangulate().save(tmp_path / f"wall_{step}.stl")
    alone = lvmodes.interpolate(tmp_path, tmp_path / "a.zarr")
    assert alone.times.tolist() == [9600, 10000, 10400] and alone.meshes == 2
    result = lvmodes.interpolate(str(tmp_path / "q1-*"), wall=str(tmp_path / "*.stl"), spacing=0.1)
    assert result.mask_volume == pytest.approx([1, 1.5, 1])
    assert np.abs(errors(load(result), time=1)).max() < 3e-6
    pv.Box((0, 9, 0, 1, 0, 1)).triangulate().save(tmp_path / "other.stl")
    with pytest.raises(lvmodes.DataError, match="far from all the listed points"):
        lvmodes.interpolate(tmp_path / "q1-9600", wall=tmp_path / "other.stl")


def test_walls_pair_with_snapshots_in_time_order_and_in_their_unit(tmp_path):
    mesh = with_flow(box("hexahedron", 4))
    for time, length in {0.05: 0.6, 0.1: 0.7, 0.15: 0.8, 0.2: 0.9}.items():
        write_export(tmp_path / f"lv-{time}.csv", mesh)
        pv.Box((0, length, 0, 1, 0, 1)).triangulate().save(
            tmp_path / f"wall-{time:.2f}.stl", binary=False
        )
    result = lvmodes.interpolate(str(tmp_path / "*.csv"), wall=str(tmp_path / "*.stl"))
    assert result.mesh_volume == pytest.approx([0.6, 0.7, 0.8, 0.9])
    pv.Box((0, 0.1) * 3).triangulate().save(tmp_path / "cm.stl")
    with pytest.raises(lvmodes.DataError, match="Give the wall in their unit"):
        lvmodes.interpolate(tmp_path / "lv-0.1.csv", wall=tmp_path / "cm.stl")


def test_the_points_of_a_wall_alone_are_no_volume(tmp_path):
    with pytest.raises(lvmodes.DataError, match="lie on surfaces"):
        lvmodes.interpolate(export(tmp_path / "a.csv", np.asarray(pv.Sphere().points, float)))


def test_a_plane_becomes_a_2d_store_and_a_line_is_refused(tmp_path):
    points = lattice(np.linspace(0, 1, 6), [0.25], np.linspace(0, 2, 9))
    result = lvmodes.interpolate(export(tmp_path / "plane.csv", points), spacing=0.1)
    data = load(result)
    fluid = data["mask"].to_numpy().ravel()
    exact = linear(nodes_of(data)[:, [0, 2, 1]] + [0, 0.25, 0])[fluid]
    for name, column in {"u": 0, "v": 2, "w": 1, "p": 3}.items():
        assert np.abs(data[name].to_numpy().ravel()[fluid] - exact[:, column]).max() < 2e-6
    assert any("constant y" in note for note in result.notes)
    for bad in (points[:9], points + points[:, [1, 0, 1]] * [0, 1, 0]):
        with pytest.raises(lvmodes.DataError, match="a line or a slanted plane"):
            lvmodes.interpolate(export(tmp_path / "bad.csv", bad))


def cfd_post(text):
    velocity = (f"Velocity {name} [ m s^-1 ]" for name in "uvw")
    header = ", ".join(["X [ m ], Y [ m ], Z [ m ]", *velocity, "Pressure [ Pa ]"])
    rows = text.splitlines()[1:]
    blocks = (
        f"[Name]\nPart\n\n[Data]\n{header}\n" + "\n".join(part) for part in (rows[:9], rows[5:])
    )
    return "\n" + "\n\n".join(blocks) + "\n\n[Lines]\n0, 1\n"


SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "upper case": str.upper,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n,,,\n"),
    "title": lambda text: "Run 7, valve open (x in m)\n\n" + text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  ").replace("\n", " \n"),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "padding": lambda text: text.replace("\n", ",,\n"),
    "no last newline": str.rstrip,
    "units": lambda text: text.replace(
        "x,y,z,u,v,w,p", "x (m),y (m),z (m),u [m/s],v [m/s],w [m/s],p [Pa]"
    ),
    "paraview": lambda text: text.replace(
        "x,y,z,u,v,w,p", "Points:0,Points:1,Points:2,U:0,U:1,U:2,p"
    ),
    "star-ccm": lambda text: text.replace(
        "x,y,z,u,v,w", "x_mm,y_mm,z_mm,U[i] (m/s),U[j] (m/s),U[k] (m/s)"
    ),
    "a column of words": lambda text: text.replace("\n", ",zone\n"),
    "cfd-post": cfd_post,
    "pandas": lambda text: "," + text.rstrip().replace("\n", "\n7,"),
    "an empty last column": lambda text: text.replace("\n", ",\n").replace("p,\n", "p,note\n"),
    "an empty first column": lambda text: "note\t" + text.replace("\n", "\n,").replace(",", "\t"),
    "a row of units": lambda text: text.replace("p\n", "p\n[m],[m],[m],m s^-1,m s^-1,m s^-1,Pa\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_users_save_it_gives_the_same_store(tmp_path, spelling):
    clean = export(tmp_path / "clean.csv", lattice(*[np.linspace(0, 1, 4)] * 3))
    (tmp_path / "mesure é.CSV").write_bytes(SPELLINGS[spelling](clean.read_text()).encode())
    stores = [
        load(lvmodes.interpolate(file, shape=[7] * 3))
        for file in (clean, tmp_path / "mesure é.CSV")
    ]
    assert stores[0].equals(stores[1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace(".", ","), "its decimal sign is its separator"),
        (lambda text: text.replace(",", ";").replace(".", ",", 9), "both points and commas"),
        (lambda text: text.replace("0.5,", "null,", 1), "u is NaN, infinite or undefined"),
        (lambda text: text.replace("z,", "height,"), "repeat a point with other values"),
        (lambda text: text.replace("x,y", "x [mm],y [m]"), "the coordinates in both mm and m"),
        (lambda text: text.replace("p\n", "p\nmm,m,m,m/s,m/s,m/s,Pa\n"), "in both mm and m"),
        (lambda text: text.replace(",p\n", ",u\n"), "two different columns u"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(tmp_path, change, cause):
    file = export(tmp_path / "a.csv", lattice(*[np.linspace(0, 1, 4)] * 3))
    file.write_text(change(file.read_text()))
    with pytest.raises(lvmodes.DataError, match=cause):
        lvmodes.interpolate(file)


def test_a_cut_in_the_last_number_is_caught(tmp_path):
    file = write_export(tmp_path / "a.txt", with_flow(box("hexahedron", 3)))
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(lvmodes.DataError, match="truncated in its last number"):
        lvmodes.interpolate(file)


def test_real_exports(cli, shared_data):
    facts = {
        "xy_hub_field": (
            6300,
            [0.77932862, 2.41184631, -0.28912922, 0.2975048, -0.30452766, 0.3139345],
        ),
        "y_hub_profile": (
            855,
            [0.78795384, 2.4110011, -0.25854617, 0.27363026, -0.23304622, 0.25221959],
        ),
    }
    for name, (rows, ranges) in facts.items():
        result = cli.json("interpolate", shared_data / f"fluent/ascii-wake/{name}.txt", "-o", name)
        assert result["cells"] == [rows, rows] and len(result["shape"]) == 2
        assert np.ravel(list(result["ranges"].values())) == pytest.approx(ranges)
        assert result["mesh_volume"] == pytest.approx([{6300: 6.4, 855: 2.7}[rows] * 0.8], rel=1e-3)
    assert "it has no velocity" in cli.error(
        "interpolate", shared_data / "fluent/cfx-block-csv", "-o", "a"
    )
    assert "9526 rows" in lvmodes.inspect(shared_data / "fluent/cfx-block-csv").notes[0]


def test_cores_that_the_memory_leaves_idle_keep_no_files(tmp_path):
    mesh = with_flow(box("hexahedron", 12))
    for step in range(40):
        write_export(tmp_path / f"lv-{step}", mesh)

    def peak(workers):
        tracemalloc.start()
        lvmodes.inspect(tmp_path, workers=workers, memory="5MB")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # loads the kernels
    assert peak(64) < 1.2 * peak(1)


@pytest.mark.parametrize(
    "header",
    [
        '"U:0","U:1","U:2","V","T","W","Points:0","Points:1","Points:2"',
        "Ux,Uy,Uz,U,V,W,x,y,z",
        "u,v,w,Initial X,Initial Y,Initial Z,X,Y,Z",
    ],
)
def test_columns_that_only_look_like_velocity_or_position_are_not_taken(tmp_path, header):
    points, file = lattice(*[range(3)] * 3), tmp_path / "a.csv"
    table = np.hstack([linear(points)[:, :3], points / 2, points])
    np.savetxt(file, table, delimiter=",", header=header, comments="")
    assert np.abs(errors(load(lvmodes.interpolate(file, shape=[5] * 3)))).max() < 1e-5


def test_a_moving_wall_is_never_taken_as_fixed(tmp_path):
    for k in (1, 2):
        mesh = with_flow(box("tetra", 2))
        mesh["Displacement"] = mesh.points * k
        mesh.save(tmp_path / f"reference_{k}.vtu")
        mesh.points += mesh["Displacement"]
        mesh.save(tmp_path / f"moved_{k}.vtu")
        write_export(tmp_path / f"lv_{k}.csv", mesh)
    write_pvd(tmp_path / "all.pvd", sorted(tmp_path.glob("moved_*")), [1, 2])
    reference, listed, moved = (
        lvmodes.inspect(tmp_path / "lv_*", wall=tmp_path / wall).problems
        for wall in ("reference_*", "all.pvd", "moved_*")
    )
    assert "does not apply their Displacement" in reference[0]
    assert "all.pvd moves" in listed[0] and not moved


def test_a_flow_that_crosses_its_plane_only_at_first_is_refused(tmp_path):
    points = lattice(range(4), range(4), [0])
    for step, flow in enumerate([linear, lambda at: linear(at) * [1, 1, 0, 1]]):
        export(tmp_path / f"a_{step}.csv", points, flow)
    with pytest.raises(lvmodes.DataError, match="velocity across its plane"):
        lvmodes.interpolate(tmp_path / "a_*.csv", shape=[5, 5])
