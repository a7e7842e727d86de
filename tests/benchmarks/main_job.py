"""`interpolate` and `pod` beside their peers: whole processes, the same cores, a 64x64x128 grid."""

import itertools
import json
from pathlib import Path

import numpy as np
import pyvista as pv
import xarray
import zarr
from timing import SHARED_DATA, compare, main, ours, row, run
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

import lvmodes

PEERS = Path(__file__).with_name("peers.py")
SHAPE = [64, 64, 128]
FILES = 40


def ventricle_of_tetrahedra(side=55):
    """6 side^3 uneven tetrahedra in half an ellipsoid, on nodes in no order, as a mesher leaves."""
    rng = np.random.default_rng(0)
    number = rng.permutation((side + 1) ** 3).reshape([side + 1] * 3)
    cube = np.empty((number.size, 3))
    cube[number.ravel()] = np.indices(number.shape).reshape(3, -1).T
    cube += rng.uniform(-0.2, 0.2, cube.shape) * (cube % side > 0)
    cube = cube / side * [2, 2, 1] - 1
    squares = cube**2
    others = squares[:, [1, 2, 0]], squares[:, [2, 0, 1]]
    ball = cube * np.sqrt(1 - others[0] / 2 - others[1] / 2 + others[0] * others[1] / 3)
    paths = [
        np.cumsum([[0, 0, 0], *steps], axis=0)
        for steps in itertools.permutations(np.eye(3, dtype=int))
    ]
    corners = [
        number[i : i + side, j : j + side, k : k + side] for path in paths for i, j, k in path
    ]
    cells = np.stack(corners, axis=-1).reshape(-1, 4)
    return pv.UnstructuredGrid({10: cells}, (ball * [2, 2, 8]).astype(np.float32))


def write_tetrahedra(folder, moving, count=FILES, mesher=ventricle_of_tetrahedra):
    """In svFSI's encoding: appended raw and zlib, with float64 fields."""
    files = [folder / f"result_{step:03d}.vtu" for step in range(count)]
    if files[-1].exists():
        return files
    mesh, writer = mesher(), vtkXMLUnstructuredGridWriter()
    points = np.asarray(mesh.points, np.float64)
    writer.SetInputData(mesh)
    writer.EncodeAppendedDataOff()
    writer.SetCompressionLevel(1)
    for step, file in enumerate(files):
        # Each node has its own pace, so that the series has many modes.
        mesh["Velocity"] = np.sin(points[:, [1, 2, 0]] + 0.1 * step * (1 + points**2 % 9))
        mesh["Velocity"][:, 2] *= np.ptp(points[:, 2]) > 0
        mesh["Pressure"] = np.cos(points.sum(axis=1) - 0.1 * step)
        if moving:
            mesh["Displacement"] = 0.28 * (step + 1) / count * points
        writer.SetFileName(str(file))
        writer.Write()
    return files


def interpolate(work, folder, files, sampler="vtu", inputs=None, repeats=3):
    """`inputs` are ours, if they are not the peer's `files`."""
    mine = ours(
        "interpolate",
        *(inputs or files),
        "--shape",
        "64,64,128",
        "-o",
        folder / "ours.zarr",
        repeats=repeats,
    )
    ours_store = zarr.open_group(folder / "ours.zarr", mode="r")
    bounds = [ours_store[axis][:][[0, -1]].tolist() for axis in "xyz"]
    peer = run(
        PEERS, "interpolate", folder / "peer.zarr", sampler, json.dumps([bounds, SHAPE]), *files
    )
    peer_store = zarr.open_group(folder / "peer.zarr", mode="r")
    (mask, other_mask), (u, other_u) = (
        (ours_store[k][-1], peer_store[k][-1]) for k in ("mask", "u")
    )
    difference = np.linalg.norm((u - other_u)[mask & other_mask]) / np.linalg.norm(u)
    compare(
        work, mine, peer, f"mask {(mask != other_mask).sum() / mask.sum():.0e}, u {difference:.0e}"
    )


def fixed(folder):
    files = write_tetrahedra(folder, moving=False)
    interpolate(f"interpolate, fixed mesh of 1M tetrahedra, {FILES} files", folder, files)


def moving(folder):
    files = write_tetrahedra(folder, moving=True)
    interpolate("interpolate, the same mesh moving at every step", folder, files)
    few = ours(
        "interpolate", *files[-10:], "--shape", "64,64,128", "-o", folder / "few.zarr", repeats=1
    )
    row("the same, 10 files", f"{few.seconds:.2f} s, {few.megabytes:.0f} MB", "", "", "")


def polyhedra(folder):
    from fluent_files import copy_pair

    case = SHARED_DATA / "fluent/cff-elbow-poly/mixing_elbow.cas.h5"
    if not case.exists():
        return row("interpolate, Fluent polyhedra", f"needs {case}", "", "", "")
    # VTK opens only a data file with a case of the same name, so each step has one.
    files = [
        copy_pair(case, folder, f"elbow-1-{step:05d}", step / 10, step) for step in range(FILES)
    ]
    interpolate(f"interpolate, 17,822 Fluent polyhedra, {FILES} files", folder, files, "polyhedra")


def write_store(folder, count, shape):
    """A store without ghost nodes, which is the most work, from noise on a coarse mesh."""
    if not (folder / "data.zarr").exists():
        rng = np.random.default_rng(0)
        mesh = pv.ImageData(dimensions=[9] * 3).cast_to_unstructured_grid().triangulate()
        for step in range(count):
            mesh["Velocity"] = 1 + rng.normal(size=(mesh.n_points, 3))
            mesh.save(folder / f"noise_{step}.vtu")
        lvmodes.interpolate(folder, folder / "data.zarr", shape=shape, bounds=[0, 8] * 3)
    return folder / "data.zarr"


def ventricle_pod(folder):
    from flows import write_ventricle

    if not SHARED_DATA.exists():
        return row("pod, the ventricle", f"needs {SHARED_DATA}", "", "", "")
    if not (folder / "data.zarr").exists():
        files = write_ventricle(SHARED_DATA, folder / "files", "cells")
        lvmodes.interpolate(files, folder / "data.zarr", shape=SHAPE)
    pod("pod, the ventricle: 1.57M values x 200 snapshots, 40 modes", folder)


def dense_pod(folder):
    write_store(folder, 200, SHAPE)
    pod("pod, the same size without any ghost node", folder)


def pod(work, folder):
    ours_store, users_store = folder / "data.zarr", folder / "xarray.zarr"
    if not users_store.exists():
        data = xarray.open_zarr(ours_store, chunks=None).drop_encoding().drop_attrs()
        encoding = {name: {"chunks": [1, *SHAPE]} for name in data.data_vars}
        data.to_zarr(users_store, encoding=encoding, consolidated=False)
    # The peer gets the layout that it reads fastest.
    peer = min(
        run(PEERS, "pod", folder / "peer.zarr", store, 40, repeats=2)
        for store in (ours_store, users_store)
    )
    for label, store in {
        work: ours_store,
        "the same, from a store that xarray wrote": users_store,
    }.items():
        mine = ours("pod", store, "--rank", 40, "-o", folder / "ours.zarr")
        values = [
            zarr.open_array(folder / f"{who}.zarr/singular_values")[:] for who in ("ours", "peer")
        ]
        compare(label, mine, peer, f"singular values {np.abs(values[0] / values[1] - 1).max():.0e}")


def large_pod(folder):
    store = write_store(folder, 400, [128, 128, 128])
    size = sum(file.stat().st_size for file in store.glob("[uvw]/*")) / 1e9
    mine = ours(
        "pod", store, "--rank", 40, "--memory", "1GB", "-o", folder / "ours.zarr", repeats=1
    )
    work = f"pod --memory 1GB, a store of {size:.1f} GB"
    row(work, f"{mine.seconds:.1f} s, {mine.megabytes:.0f} MB", "", "", "")


def start(folder):
    row("lvmodes --help", f"{run('-m', 'lvmodes', '--help', repeats=5).seconds:.2f} s", "", "", "")


if __name__ == "__main__":
    main(
        {
            case.__name__: case
            for case in (fixed, moving, polyhedra, ventricle_pod, dense_pod, large_pod, start)
        }
    )
