"""Snapshot stores as users write them with xarray, and stores read back without lvmodes."""

import json

import numpy as np
import xarray


def write_snapshots(path, fields, times=None, mask=None, **to_zarr):
    """`fields` maps names to arrays over (time, x, y[, z])."""
    shape = next(iter(fields.values())).shape
    dims = ("time", "x", "y", "z")[: len(shape)]
    arrays = fields if mask is None else {**fields, "mask": mask}
    coordinates = {dim: np.linspace(0, 1, size) for dim, size in zip(dims, shape, strict=True)}
    coordinates["time"] = 0.1 * np.arange(shape[0]) if times is None else times
    dataset = xarray.Dataset({name: (dims, values) for name, values in arrays.items()}, coordinates)
    dataset.to_zarr(path, consolidated=False, **to_zarr)
    return path


def write_matrix(path, matrix, shape, **options):
    """Each row of `matrix` is one snapshot: u, then v, on a 2D grid of `shape`."""
    u, v = np.moveaxis(matrix.reshape(len(matrix), 2, *shape), 1, 0)
    return write_snapshots(path, {"u": u, "v": v}, **options)


def load(path):
    return xarray.open_zarr(path, chunks=None, consolidated=False).load()


def as_matrix(dataset, fields):
    """One row of float64 per snapshot."""
    rows = [dataset[name].to_numpy().reshape(dataset.sizes["time"], -1) for name in fields]
    return np.hstack(rows, dtype=np.float64)


def mode_matrix(dataset):
    """One row of float64 per mode."""
    return dataset["modes"].to_numpy().reshape(dataset.sizes["mode"], -1).astype(np.float64)


def with_singular_values(values, snapshots, columns, seed=0):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(n, len(values))))[0] for n in (snapshots, columns))
    return left * values @ right.T


def steps_done(draft):
    """How many snapshots or slabs the journals of an unfinished store list."""
    return sum(journal.read_text().count("\n") for journal in draft.glob("run-*/*.jsonl"))


def digest(store):
    """Equal for two stores only if all their arrays are, byte for byte."""
    record = json.loads((store / "zarr.json").read_text())["attributes"]["lvmodes"]
    return record["contents"]["digest"]
