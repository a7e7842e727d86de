"""Time `derive` against the same five quantities from xarray and from PyVista, on one core.

    python tests/benchmarks/derive.py

Each reads the sample ventricle from a snapshot store and writes a Zarr store. The peers
differentiate across the wall, so they are compared with us only away from it.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyvista
import xarray
from scipy.ndimage import binary_erosion

import lvmodes
from lvmodes import sample
from lvmodes.cli import process

SHAPE, SNAPSHOTS, REPEATS = (64, 64, 128), 20, 3


def with_lvmodes(store, output):
    lvmodes.derive(store, output, workers=1)


def with_xarray(store, output):
    flow = xarray.open_zarr(store, chunks=None)[["u", "v", "w"]].load()
    a = [[flow[name].differentiate(axis) for axis in "xyz"] for name in "uvw"]
    vorticity = [a[2][1] - a[1][2], a[0][2] - a[2][0], a[1][0] - a[0][1]]
    q = -0.5 * sum(a[i][j] * a[j][i] for i in range(3) for j in range(3))
    save(flow, vorticity, q, a[0][0] + a[1][1] + a[2][2], output)


def with_pyvista(store, output):
    flow = xarray.open_zarr(store, chunks=None)[["u", "v", "w"]].load()
    spacing = [float(flow[axis][1] - flow[axis][0]) for axis in "xyz"]
    image, frames = pyvista.ImageData(dimensions=SHAPE, spacing=spacing), []
    for velocity in flow.to_array().transpose("time", "z", "y", "x", ...).to_numpy():
        image["U"] = velocity.reshape(-1, 3)
        found = image.compute_derivative(
            "U", gradient=False, divergence=True, vorticity=True, qcriterion=True
        )
        columns = [*found["vorticity"].T, found["qcriterion"], found["divergence"]]
        frames.append([np.reshape(column, SHAPE, order="F") for column in columns])
    *vorticity, q, divergence = ((flow["u"].dims, field) for field in np.stack(frames, axis=1))
    save(flow, vorticity, q, divergence, output)


def save(flow, vorticity, q, divergence, output):
    energy = (flow["u"] ** 2 + flow["v"] ** 2 + flow["w"] ** 2) / 2
    fields = {f"vorticity_{axis}": field for axis, field in zip("xyz", vorticity, strict=True)}
    fields |= {"q": q, "divergence": divergence, "kinetic_energy": energy}
    dataset = xarray.Dataset(fields | {"speed": np.sqrt(2 * energy)})
    dataset.drop_encoding().to_zarr(output, consolidated=False)


def main(folder):
    files = sample.write_series(folder / "series")[:SNAPSHOTS]
    store = lvmodes.interpolate(files, folder / "flow.zarr", shape=SHAPE).store
    reference = xarray.open_zarr(lvmodes.derive(store).store, chunks=None).isel(time=3)
    inner = binary_erosion(reference["mask"])
    for method in (with_lvmodes, with_xarray, with_pyvista):
        seconds = []
        for repeat in range(REPEATS):
            output, start = folder / f"{method.__name__}{repeat}.zarr", time.perf_counter()
            method(store, output)
            seconds.append(time.perf_counter() - start)
        found = xarray.open_zarr(output, chunks=None, consolidated=False)["q"][3].to_numpy()[inner]
        expected = reference["q"].to_numpy()[inner]
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
        print(f"{method.__name__.removeprefix('with_')}: {np.median(seconds):.2f} s")


if __name__ == "__main__":
    process.tune()
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
