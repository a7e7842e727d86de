"""The usual short scripts on a store: `xarray_peers.py FUNCTION INPUT OUTPUT`."""

import sys
from pathlib import Path

import numpy as np
import xarray


def opened(store):
    return xarray.open_zarr(store, chunks=None)


def saved(dataset, output):
    dataset.drop_encoding().drop_attrs().to_zarr(output, mode="w", consolidated=False)


def derive(store, output):
    flow = opened(store)
    axes = [axis for axis in "xyz" if axis in flow]
    flow = flow[list("uvw"[: len(axes)])].load()
    a = [[component.differentiate(axis) for axis in axes] for component in flow.values()]
    turns = {"": (1, 0)} if len(axes) == 2 else {"_x": (2, 1), "_y": (0, 2), "_z": (1, 0)}
    fields = {f"vorticity{name}": a[i][j] - a[j][i] for name, (i, j) in turns.items()}
    fields["q"] = -0.5 * sum(a[i][j] * a[j][i] for i, j in np.ndindex(len(axes), len(axes)))
    fields["divergence"] = sum(a[i][i] for i in range(len(axes)))
    fields["kinetic_energy"] = sum(component**2 for component in flow.values()) / 2
    saved(xarray.Dataset(fields | {"speed": np.sqrt(2 * fields["kinetic_energy"])}), output)


def mac(store, output):
    modes = opened(store)["modes"].to_numpy()
    modes = modes.reshape(len(modes), -1).astype(np.float64)
    products = modes @ modes.T
    np.savetxt(output, products**2 / np.outer(products.diagonal(), products.diagonal()))


def spectra(store, output):
    chronos = opened(store)["chronos"].to_numpy()
    np.savetxt(output, np.abs(np.fft.rfft(chronos, axis=0)))


def reconstruct(store, output):
    found = opened(store).load()
    rebuilt = xarray.dot(found["chronos"].astype("f4"), found["modes"], optimize=True)
    saved(rebuilt.to_dataset("field"), output)


def import_(file, output):
    with np.load(file) as archive:
        tensor = archive[
            max(archive, key=lambda name: archive.zip.getinfo(f"{name}.npy").file_size)
        ]
    dims, tensor = ("time", *"xyz"[: tensor.ndim - 2]), np.moveaxis(tensor, -1, 1)
    fields = {name: (dims, np.nan_to_num(v)) for name, v in zip("uvwp", tensor, strict=False)}
    saved(xarray.Dataset(fields | {"mask": (dims, ~np.isnan(tensor[0]))}), output)


def inspect(folder, output):
    import pyvista as pv

    meshes = (pv.read(file) for file in sorted(Path(folder).iterdir()))
    Path(output).write_text("\n".join(f"{m.n_cells} {m.bounds} {m.array_names}" for m in meshes))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
