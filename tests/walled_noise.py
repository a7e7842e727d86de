"""Stores to export: no two values alike, on grids whose sides differ."""

import numpy as np
import xarray

import lvmodes

TIMES = [0.5, 0.75, 1.0, 1.25, 1.5, 1.75]
BOX = {"x": np.linspace(-1, 2, 7), "y": np.linspace(3, 4, 5), "z": np.linspace(-9, -1, 4)}
PLANE = {axis: BOX[axis] for axis in "xy"}
VTK = ["vtkhdf", "pvd"]


def write_flow(path, coordinates, names="uvwp", times=TIMES, dtype="f4"):
    """Noise behind a wall that moves along the last node but one of the first axis."""
    rng, shape = np.random.default_rng(0), (len(times), *map(len, coordinates.values()))
    mask = np.ones(shape, bool)
    mask[:, 2:][:, -1:] = mask[1::2, 2:][:, -2:] = False
    arrays = {name: (rng.uniform(1, 2, shape) * mask).astype(dtype) for name in names}
    dims = ("time", *coordinates)
    data = {name: (dims, values) for name, values in (arrays | {"mask": mask}).items()}
    dataset = xarray.Dataset(data, {"time": times, **coordinates})
    dataset.transpose(*dims[::-1]).to_zarr(path, consolidated=False)
    return dataset


def write_own(folder):
    """A 3D store that lvmodes wrote, from raw.npz beside it."""
    flow = write_flow(folder / "flow.zarr", BOX)
    fields = {name: flow[name].where(flow["mask"]) for name in "uvwp"}
    np.savez(folder / "raw.npz", time=TIMES, **BOX, **fields)
    return lvmodes.import_(folder / "raw.npz", folder / "own.zarr", axes="t,x,y,z").store
