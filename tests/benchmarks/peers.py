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


def read_any(source):
    """`source` is a file, or a file of several times with @ and the number of one."""
    import pyvista as pv

    file, _, number = source.partition("@")
    reader = pv.get_reader(file.replace(".dat", ".cas"))
    if number:
        reader.set_active_time_point(int(number))
    mesh = reader.read()
    while isinstance(mesh, pv.MultiBlock):
        fluid = [name for name in mesh.keys() if str(name).endswith(":fluid")]  # noqa: SIM118
        mesh = mesh[fluid[0] if fluid else 0]
    data = mesh.point_data if "Velocity" in mesh.point_data else mesh.cell_data
    for names in (
        ["SV_U", "SV_V", "SV_W", "SV_P"],
        [*(f"{a}_VELOCITY" for a in "XYZ"), "PRESSURE"],
        ["U", "p"],
        ["velocity", "pressure"],
        ["Velocity", "Pressure"],
    ):
        if names[0] in data:
            values = np.column_stack([data[name] for name in names])
            mesh.clear_data()
            data.update({"Velocity": values[:, :3], "Pressure": values[:, 3]})
            break
    return mesh if "Velocity" in mesh.point_data else mesh.cell_data_to_point_data()


def with_pyvista(read, source, bounds, shape):
    import pyvista as pv

    spacing = np.diff(bounds).ravel() / (np.array(shape) - 1)
    corner = np.array(bounds)[:, 0]
    grid = pv.ImageData(
        dimensions=[*shape, 1][:3], spacing=[*spacing, 1][:3], origin=[*corner, 0][:3]
    )
    found = grid.sample(read(source))
    values = [*found["Velocity"].T, found["Pressure"], found["vtkValidPointMask"]]
    return [flat.reshape(shape, order="F") for flat in values]


def with_griddata(file, bounds, shape):
    import pandas as pd
    from scipy.interpolate import griddata

    table = pd.read_csv(file, skipinitialspace=True)
    axes = [np.linspace(*ends, count) for ends, count in zip(bounds, shape, strict=True)]
    values = griddata(
        table[[f"{axis}-coordinate" for axis in "xyz"]].to_numpy(),
        table[[*(f"{axis}-velocity" for axis in "xyz"), "pressure"]].to_numpy(),
        tuple(np.meshgrid(*axes, indexing="ij")),
    )
    return [*np.moveaxis(np.nan_to_num(values), -1, 0), ~np.isnan(values[..., 0])]


SAMPLERS = {
    "vtu": partial(with_pyvista, read_vtu),
    "polyhedra": partial(with_pyvista, read_fluent),
    "any": partial(with_pyvista, read_any),
    "points": with_griddata,
}


def sample(output, sampler, bounds, shape, numbered):
    index, source = numbered
    group = zarr.open_group(output, mode="r+")
    for name, values in zip(
        [*"uvwp", "mask"], SAMPLERS[sampler](source, bounds, shape), strict=True
    ):
        group[name][index] = values


def interpolate(output, sampler, grid, *files):
    bounds, shape = json.loads(grid)
    group = zarr.open_group(output, mode="w")
    for name, dtype in (dict.fromkeys("uvwp", "f4") | {"mask": "bool"}).items():
        group.create_array(name, shape=(len(files), *shape), chunks=(1, *shape), dtype=dtype)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(partial(sample, output, sampler, bounds, shape), enumerate(files)))


def pod(output, store, rank):
    import modred

    source = zarr.open_group(store, mode="r")
    count, *shape = source["u"].shape
    shape = [len(shape), *shape]
    matrix = np.empty((count, *shape))  # in float32, its small singular values are wrong
    for i, name in enumerate("uvw"[: shape[0]]):
        matrix[:, i] = source[name][:]
    found = modred.compute_POD_arrays_snaps_method(matrix.reshape(count, -1).T, range(int(rank)))
    group = zarr.open_group(output, mode="w")
    group["modes"] = found.modes.T.reshape(-1, *shape).astype(np.float32)
    group["chronos"] = found.proj_coeffs[: int(rank)].T
    group["singular_values"] = np.sqrt(found.eigvals[: int(rank)])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
