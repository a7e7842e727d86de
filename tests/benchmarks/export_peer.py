"""The usual script for ParaView, with xarray and PyVista: `export_peer.py STORE FOLDER`."""

import sys
from pathlib import Path

import numpy as np
import pyvista as pv
import xarray


def main(store, folder):
    flow = xarray.open_zarr(store, chunks=None)
    axes = [flow[axis].to_numpy() for axis in "xyz" if axis in flow]
    image = pv.ImageData(
        dimensions=[*(len(nodes) for nodes in axes), 1][:3],
        origin=[*(nodes[0] for nodes in axes), 0][:3],
        spacing=[*(nodes[1] - nodes[0] for nodes in axes), 1][:3],
    )
    folder.mkdir(exist_ok=True)
    for step in range(flow.sizes["time"]):
        now = {name: flow[name][step].to_numpy().ravel(order="F") for name in flow}
        image["velocity"] = np.column_stack([now.pop(name, 0 * now["p"]) for name in "uvw"])
        image["vtkGhostType"] = np.uint8(2) * ~now.pop("mask")
        image.point_data.update(now)
        image.save(folder / f"{step:06d}.vti")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
