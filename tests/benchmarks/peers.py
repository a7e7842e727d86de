"""The usual scripts for the main job: `peers.py FUNCTION OUTPUT ARGUMENTS...`, on all cores."""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import zarr


def read_vtu(file):
    import pyvista as pv

    mesh = pv.read(file)
    return mesh.warp_by_vector("Displacement") if "Displacement" in mesh.point_data else mesh


def read_fluent(file):
    """VTK samples polyhedra wrongly unless they are triangulated."""
    import pyvista as pv

    mesh = pv.read(file.replace(".dat.h5", ".cas.h5"))[0]
    values = {name: mesh[f"SV_{name}"] for name in "UVWP"}
    mesh.clear_data()
    mesh.cell_data["Velocity"] = np.column_stack([values[name] for name in "UVW"])
    mesh.cell_data["Pressure"] = values["P"]
    return mesh.cell_data_to_point_data().triangulate()


def sample(output, bounds, shape, numbered):
    import pyvista as pv

    index, file = numbered
    spacing = np.diff(bounds).ravel() / (np.array(shape) - 1)
    grid = pv.ImageData(dimensions=shape, spacing=spacing, origin=np.array(bounds)[:, 0])
    found = grid.sample(read_fluent(file) if file.endswith(".h5") else read_vtu(file))
    values = [*found["Velocity"].T, found["Pressure"], found["vtkValidPointMask"]]
    group = zarr.open_group(output, mode="r+")
    for name, flat in zip([*"uvwp", "mask"], values, strict=True):
        group[name][index] = flat.reshape(shape, order="F")


def interpolate(output, grid, *files):
    bounds, shape = json.loads(grid)
    group = zarr.open_group(output, mode="w")
    for name, dtype in (dict.fromkeys("uvwp", "f4") | {"mask": "bool"}).items():
        group.create_array(name, shape=(len(files), *shape), chunks=(1, *shape), dtype=dtype)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(partial(sample, output, bounds, shape), enumerate(files)))


def pod(output, store, rank):
    import modred

    source = zarr.open_group(store, mode="r")
    count, *shape = source["u"].shape
    matrix = np.empty((count, 3, *shape))  # in float32, its small singular values are wrong
    for i, name in enumerate("uvw"):
        matrix[:, i] = source[name][:]
    found = modred.compute_POD_arrays_snaps_method(matrix.reshape(count, -1).T, range(int(rank)))
    group = zarr.open_group(output, mode="w")
    group["modes"] = found.modes.T.reshape(-1, 3, *shape).astype(np.float32)
    group["chronos"] = found.proj_coeffs[: int(rank)].T
    group["singular_values"] = np.sqrt(found.eigvals[: int(rank)])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
