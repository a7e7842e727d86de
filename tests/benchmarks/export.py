"""`export` beside xarray and PyVista: whole processes, the sample ventricle at 64x64x128."""

from pathlib import Path

import numpy as np
import pyvista as pv
from timing import compare, main, ours, row, run
from vtk_files import read_series

import lvmodes
from lvmodes import sample

PEER = Path(__file__).with_name("export_peer.py")


def ventricle(folder):
    store = folder / "data.zarr"
    if not store.exists():
        files = sample.write_series(folder / "series")
        lvmodes.interpolate(files, store, shape=(64, 64, 128))
    peer = run(PEER, store, folder / "peer", repeats=2)
    expected = pv.read(max((folder / "peer").iterdir()))["velocity"]
    for suffix in ("vtkhdf", "pvd"):
        mine = ours("export", store, "-o", folder / f"ours.{suffix}")
        times, steps = read_series(folder / f"ours.{suffix}")
        miss = np.abs(steps[-1]["velocity"] - expected).max()
        compare(f"export {len(times)} snapshots as .{suffix}", mine, peer, f"velocity {miss:g}")
    for suffix in ("npz", "mat"):
        mine = ours("export", store, "-o", folder / f"ours.{suffix}")
        row(f"the same as .{suffix}", f"{mine.seconds:.2f} s, {mine.megabytes:.0f} MB", "", "", "")


if __name__ == "__main__":
    main({"ventricle": ventricle})
