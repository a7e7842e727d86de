"""Every command that needs no network, on inputs of unusual sizes and shapes.

Each runs through the command line and through Python, beside its peer and its floor: reading its
input once, and for `pod` and `dmd` also the float64 product of the snapshots.
"""

import json
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyvista as pv
import zarr
from main_job import ventricle_of_tetrahedra, write_tetrahedra
from timing import main, row, run

import lvmodes

HERE = Path(__file__).parent
RANK = 10
ONLY = os.environ.get("COMMANDS", "").split()  # all, if empty


def plane():
    mesh = pv.Plane(i_size=4, j_size=2, i_resolution=40, j_resolution=20).triangulate()
    mesh.clear_data()
    return mesh.cast_to_unstructured_grid()


def vessel():
    """A bent tube that fills 3% of its box."""
    mesh = pv.ImageData(dimensions=(17, 17, 300), origin=(-8, -8, 0)).cast_to_unstructured_grid()
    a, b, along = (mesh.points / [8, 8, 299]).T
    disc = 0.125 * np.column_stack([a * np.sqrt(1 - b**2 / 2), b * np.sqrt(1 - a**2 / 2)])
    middle = np.column_stack([np.sin(np.pi * along), along**2])
    mesh.points = np.column_stack([middle + disc, 3 * along]).astype(np.float32)
    return mesh.triangulate()


def graded():
    """Hexahedra, a thousand times thinner at each wall than in the middle."""
    widths = np.geomspace(1, 1000, 35)
    nodes = np.cumsum([0, *widths, *widths[::-1]]) / widths.sum()
    mesh = pv.RectilinearGrid(nodes, nodes, 2 * nodes).cast_to_structured_grid()
    return mesh.rotate_z(20).cast_to_unstructured_grid()


def ventricle(side):
    return partial(ventricle_of_tetrahedra, side)


# The mesh, whether it moves, the number of files, and the grid.
CASES = {
    "tiny": (ventricle(4), True, 12, (8, 8, 16)),
    "10M-cells": (ventricle(119), False, 4, (64, 64, 128)),
    "fine-grid": (ventricle(10), True, 16, (138, 138, 276)),
    "coarse-grid": (ventricle(55), True, 24, (16, 16, 32)),
    "5000-planes": (plane, False, 5000, (96, 48)),
    "vessel": (vessel, False, 24, (96, 96, 224)),
    "graded": (graded, False, 24, (64, 64, 128)),
}


def seconds_of(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def reading(path):
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    buffer = bytearray(2**20)

    def read_all():
        for file in files:
            with file.open("rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass

    return seconds_of(read_all)


def product(store):
    """Z Z^T over all values, as extrapolated from a block of them."""
    count, *shape = zarr.open_array(store / "u").shape
    block = np.ones((count, 2**24 // count))
    return seconds_of(lambda: block @ block.T) * len(shape) * np.prod(shape) / block.shape[1]


def best(measure):
    """Short jobs are noisy, and cheap to repeat."""
    first = measure()
    return min(first, measure(), measure()) if first < 2 else first


def time_command(case, command, source, output, peer, floor=0.0, **options):
    name = command.strip("_")
    if ONLY and name not in ONLY:
        return
    if output:
        options |= {"output": output, "force": True}
    words = [
        f"--{key}" if value is True else f"--{key}={str(value).strip('()').replace(' ', '')}"
        for key, value in options.items()
    ]
    call = partial(getattr(lvmodes, command), source, **options)
    api = best(partial(seconds_of, call))
    shell = best(lambda: run("-m", "lvmodes", name, source, *words).seconds)
    theirs = peer and best(lambda: run(HERE / peer[0], *peer[1:]).seconds)
    versus = [f"{theirs:.2f}", f"{theirs / shell:.1f}"] if theirs else ["", ""]
    row(f"{case}: {name}", f"{shell:.2f}", f"{api:.2f}", *versus, f"{reading(source) + floor:.2f}")


def case(name, folder):
    mesher, moving, count, shape = CASES[name]
    (solver := folder / "run").mkdir(exist_ok=True)
    files = write_tetrahedra(solver, moving, count, mesher)
    made = lvmodes.interpolate(solver, folder / "data.zarr", shape=shape, dt=0.1)
    data, rank = made.store, min(RANK, count - 1)
    modes = lvmodes.pod(data, folder / "pod.zarr", rank=rank).store
    arrays = folder / "data.npz"
    if not arrays.exists():
        lvmodes.export(data, arrays)
    timed, out, peers = partial(time_command, name), folder / "out.zarr", folder / "peer.zarr"

    def script(function, source, output=peers):
        return "xarray_peers.py", function, source, output

    grid = json.dumps([np.reshape(made.bounds, (-1, 2)).tolist(), shape])
    sampler, text = ("peers.py", "interpolate", peers, "vtu", grid, *files), folder / "peer.txt"
    timed("inspect", solver, None, script("inspect", solver, text))
    timed("interpolate", solver, out, sampler, shape=shape)
    timed("import_", arrays, out, script("import_", arrays))
    timed("derive", data, out, script("derive", data))
    timed("pod", data, out, ("peers.py", "pod", peers, data, rank), product(data), rank=rank)
    timed("dmd", data, out, ("dmd_peer.py", data, peers, rank, 1), product(data), rank=rank)
    timed("mac", modes, None, script("mac", modes, text))
    timed("spectra", modes, None, script("spectra", modes, text))
    timed("reconstruct", modes, out, script("reconstruct", modes))
    timed("export", data, folder / "out.vtkhdf", ("export_peer.py", data, folder / "peer"))
    timed("report", data, folder / "out.html", None)


if __name__ == "__main__":
    columns = ["Command, s", "Python, s", "Peer, s", "Ratio", "Floor, s"]
    main({name: partial(case, name) for name in CASES}, columns)
