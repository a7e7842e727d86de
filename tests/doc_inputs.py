"""Tiny inputs with the names that the docs' examples use."""

import numpy as np
import scipy.io
from meshes import box, smooth, with_flow, write_series
from solver_files import write_cff
from waves import travelling_pulse

import lvmodes


def beating(phase):
    return lambda points: smooth(points * (1 + 0.3 * np.sin(2 * np.pi * phase)) + 0.1 * phase)


def write_store(path, shape, count, bounds=None):
    """A snapshot store with 10 snapshots to a cycle."""
    fields, mask = travelling_pulse(shape, count)
    arrays = path.with_suffix(".npz")
    np.savez(arrays, **{name: np.where(mask, values, np.nan) for name, values in fields.items()})
    axes = ",".join(["time", *"xyz"[: len(shape)]])
    lvmodes.import_(arrays, path, axes=axes, bounds=bounds, dt=0.1, period=1)


def write_inputs(folder):
    write_series(
        folder / "40-procs",
        range(400, 2000, 400),
        edit=lambda mesh, step: with_flow(mesh, beating(step / 1600)),
    )
    for step in range(4):
        mesh = with_flow(box("hexahedron", 3), beating(step / 4), nodal=False)
        write_cff(folder / f"lv-{step:05d}", mesh, 0.2 * step)
    write_store(folder / "lv.zarr", (8, 8, 8), 100, (-0.025, 0.025, -0.025, 0.025, -0.1, 0))
    write_store(folder / "wake.zarr", (12, 10), 30)

    noise = np.random.default_rng(0).normal
    scipy.io.savemat(folder / "tensor.mat", {"Tensor": noise(size=(3, 5, 6, 7, 8))})
    (folder / "frames").mkdir()
    for frame in range(3):
        np.savez(folder / f"frames/B{frame}.npz", u=noise(size=(5, 6)), v=noise(size=(5, 6)))
    return folder
