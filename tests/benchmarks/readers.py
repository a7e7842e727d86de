"""`interpolate` from each format beside the usual script, on a small mesh and on a million cells.

The mesh is a bent box of hexahedra with cell-centred values, and the grid has 64x64x128 nodes.
"""

import contextlib
from functools import partial

import meshio
import numpy as np
import pyvista as pv
from main_job import interpolate, ventricle_of_tetrahedra
from timing import main

SIZES = {"small": (22, 40), "large": (100, 8)}  # cells along a side, and snapshots


def hexahedra(side):
    """The mesh, and its faces with their two cells, as `solver_files.faces_of` gives them."""
    mesh = pv.ImageData(dimensions=[side + 1] * 3, spacing=[1 / side] * 3)
    mesh = mesh.cast_to_structured_grid().cast_to_unstructured_grid()
    mesh.points = mesh.points + 0.1 * np.sin(3 * mesh.points[:, [1, 2, 0]])
    node = np.arange(mesh.n_points).reshape([side + 1] * 3).T
    cell = np.pad(np.arange(mesh.n_cells).reshape([side] * 3).T, 1, constant_values=-1)
    faces, sides = [], []
    for turn in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        n, c = node.transpose(turn), cell.transpose(turn)[:, 1:-1, 1:-1]
        corners = [n[:, :-1, :-1], n[:, 1:, :-1], n[:, 1:, 1:], n[:, :-1, 1:]]
        faces.append(np.stack(corners, axis=-1).reshape(-1, 4))
        sides.append(np.stack([c[:-1], c[1:]], axis=-1).reshape(-1, 2))
    faces, sides = np.vstack(faces), np.vstack(sides)
    inward = sides[:, 0] < 0
    faces[inward], sides[inward] = faces[inward, ::-1], sides[inward, ::-1]
    order = np.lexsort((sides[:, 1], sides[:, 0], sides[:, 1] < 0))
    return mesh, (faces[order], sides[order])


def snapshots(mesh, count, nodal=False):
    points = mesh.points if nodal else mesh.cell_centers().points
    for step in range(count):
        snapshot = mesh.copy(deep=nodal)
        data = snapshot.point_data if nodal else snapshot.cell_data
        data["Velocity"] = np.sin(3 * points[:, [1, 2, 0]] + 0.1 * step)
        data["Pressure"] = np.cos(points.sum(axis=1) - 0.1 * step)
        yield snapshot


def write(name, folder, side, count):
    """Returns the peer's sources."""
    import solver_files as files

    mesh, faces = hexahedra(side)
    if side > 50 and name in ("legacy", "export"):
        count = 2  # their peers take up to a minute for each
    times, flow = [0.5 * (step + 1) for step in range(count)], snapshots(mesh, count)
    if name in ("cff", "legacy"):
        writer = files.write_cff if name == "cff" else files.write_legacy
        written = [
            writer(folder / f"lv-1-{i:03d}", one, times[i], faces=faces)
            for i, one in enumerate(flow)
        ]
        return written
    if name == "openfoam":
        for time, one in zip(times, flow, strict=True):
            files.write_foam(folder, one, time, binary=True, faces=faces)
        return [f"{folder}/case.foam@{step}" for step in range(count)]
    if name == "ensight":
        case = files.write_ensight(folder, flow, times)
        return [f"{case}@{step}" for step in range(count)]
    if name == "xdmf":
        with contextlib.chdir(folder), meshio.xdmf.TimeSeriesWriter("run.xdmf") as writer:
            writer.write_points_cells(mesh.points, [("hexahedron", mesh.cells_dict[12])])
            for time, one in zip(times, flow, strict=True):
                writer.write_data(time, cell_data={key: [one[key]] for key in one.cell_data})
        return [f"{folder}/run.xdmf@{step}" for step in range(count)]
    if name == "pvd":
        members = [folder / f"r_{step}.vtu" for step in range(count)]
        for member, one in zip(members, flow, strict=True):
            one.save(member)
        files.write_pvd(folder / "run.pvd", members, times)
        return members
    # The points move, so that each file needs its own triangulation.
    cloud = ventricle_of_tetrahedra(side - 1)
    exports = []
    for step, one in enumerate(snapshots(cloud, count, nodal=True)):
        one.points = one.points * (1 + 0.005 * step)
        exports.append(files.write_export(folder / f"lv-{step}", one))
    return exports


def case(name, size, folder):
    side, count = SIZES[size]
    run, listing = folder / "run", folder / "sources.txt"
    if not listing.exists():
        run.mkdir(exist_ok=True)
        listing.write_text("\n".join(map(str, write(name, run, side, count))))
    sources = listing.read_text().splitlines()
    work = (
        f"{name}, {side**3:,} {'rows' if name == 'export' else 'cells'}, {len(sources)} snapshots"
    )
    interpolate(work, folder, sources, "points" if name == "export" else "any", [run], repeats=2)


if __name__ == "__main__":
    names = ("pvd", "cff", "legacy", "ensight", "xdmf", "openfoam", "export")
    main({f"{name}-{size}": partial(case, name, size) for name in names for size in SIZES})
