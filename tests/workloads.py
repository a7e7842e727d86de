"""A small job for each command that writes a store, and the inputs that they share."""

import numpy as np
from meshes import write_series
from waves import travelling_pulse

import lvmodes

TINY_OPERATOR = ["--width=6", "--fourier-modes=2", "--compression=2", "--fields=u"]
# Each is run in the folder of `write_inputs`. The second word is the input that it reads.
WRITERS = {
    "interpolate": ["interpolate", "run", "--shape=40,40,40"],
    "import": ["import", "large.npz"],
    "derive": ["derive", "large.zarr"],
    "pod": ["pod", "large.zarr", "--center=mean", "--rank=8"],
    "dmd": ["dmd", "large.zarr", "--rank=8"],
    "ae-train": ["ae-train", "small.zarr", "--arch=vae", "--rank=2", "--epochs=6"],
    "diano-train": [
        "diano-train",
        "small.zarr",
        "--task=march",
        "--epochs=2",
        "--batch-size=8",
        *TINY_OPERATOR,
    ],
    "reconstruct": ["reconstruct", "large.pod.zarr"],
}


def write_inputs(folder):
    write_series(folder / "run", range(1, 25))
    for name, shape, count in (("large", (34, 32, 32), 14), ("small", (13, 9), 50)):
        fields, mask = travelling_pulse(shape, count)
        del fields["p"]
        tensor = np.moveaxis(np.where(mask, np.stack(list(fields.values())), np.nan), 1, -1)
        np.savez(folder / f"{name}.npz", tensor)
        lvmodes.import_(folder / f"{name}.npz", folder / f"{name}.zarr", dt=0.1)
    lvmodes.pod(folder / "large.zarr", folder / "large.pod.zarr", rank=4)
    return folder
