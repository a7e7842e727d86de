"""How format-1.tar.xz was made. It is never made again: a new format gets an archive of its own.

python tests/data/make_format_1.py format-1.tar.xz
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import meshio
import numpy as np
import xarray

import lvmodes

ARCHITECTURES = ("lin", "nonlin", "cae", "vae", "ordered")
TIMES = np.arange(18) / 6  # three cycles of length 1
GROWTH = -0.25
WALL = np.array([[0, 0, 0], [1.6, 0, 0], [1.6, 0.33, 0], [0, 1.03, 0]])
SHAPE, BOUNDS = (16, 10), (0.05, 1.55, 0.05, 0.95)


def flow(time, x, y):
    """A steady flow and one decaying wave. They are linear in space, so interpolation is exact."""
    wave = np.exp((GROWTH + 2j * np.pi) * time)
    return {
        "u": 1 + y + wave.real * x - wave.imag * y,
        "v": 0.5 * x + wave.real * (y - 1) + 2 * wave.imag,
        "p": 100 * wave.real * x + 0 * y,
    }


def write_stores(run, folder):
    """The snapshots and each kind of model of them. Returns the models' paths."""
    for step, time in enumerate(TIMES):
        u, v, p = flow(time, *WALL.T[:2]).values()
        arrays = {"Velocity": np.column_stack([u, v, 0 * u]), "Pressure": p}
        mesh = meshio.Mesh(WALL, [("triangle", [[0, 1, 2], [0, 2, 3]])], arrays)
        mesh.write(run / f"flow_{step}.vtu")
    grid = {"shape": SHAPE, "bounds": BOUNDS}
    data = lvmodes.interpolate(run, folder / "flow.zarr", dt=1 / 6, period=1, **grid).store
    training = {"split": (1, 1, 1), "epochs": 40, "device": "cpu"}
    network = {"task": "march", "width": 4, "fourier_modes": 2, "compression": 2}
    results = [
        lvmodes.pod(data, folder / "pod.zarr", rank=1, center="phase"),
        lvmodes.dmd(data, folder / "dmd.zarr", rank=3),
        *(
            lvmodes.ae_train(data, folder / f"{arch}.zarr", arch=arch, rank=2, **training)
            for arch in ARCHITECTURES
        ),
        lvmodes.diano_train(data, folder / "operator.zarr", **network, **training),
    ]
    return [result.store for result in results]


def measured(model, scratch):
    """What `mac`, `reconstruct` and `export` make of a model, by name."""
    rebuilt = lvmodes.reconstruct(model, output=scratch / f"{model.stem}-rebuilt.zarr")
    last = xarray.open_zarr(rebuilt.store, chunks=None).isel(time=-1, x=slice(None, None, 3))
    found = {f"rrmse {part}": error for part, error in rebuilt.rrmse.items()}
    found["rebuilt"] = last[["u", "v"]].to_dataarray().to_numpy()
    with np.load(lvmodes.export(model, scratch / f"{model.stem}.npz").store) as exported:
        if "latent" in exported:
            return found | {"latent": exported["latent"][..., -1]}
        found |= {"modes": exported["modes"][:, ::3], "chronos": exported["chronos"]}
    mac = lvmodes.mac(model)
    return found | {"mac": mac.mac, "O": mac.orthogonality, "chronos O": mac.chronos_orthogonality}


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(archive):
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as folder:
        scratch, folder = Path(scratch), Path(folder)
        recorded = {model.stem: measured(model, scratch) for model in write_stores(scratch, folder)}
        text = json.dumps(recorded, default=lambda array: array.astype(float).round(7).tolist())
        (folder / "recorded.json").write_text(text)
        with tarfile.open(archive, "x:xz") as tar:
            for path in sorted(folder.iterdir()):
                tar.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
