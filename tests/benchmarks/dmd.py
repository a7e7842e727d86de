"""`dmd` beside PyDMD and beside `pod`: whole processes, from a store to a store, for 40 modes."""

from pathlib import Path

import numpy as np
import zarr
from main_job import SHAPE, write_store
from timing import compare, main, ours, row, run

PEER = Path(__file__).with_name("dmd_peer.py")
RANK = 40


def against_pydmd(folder, shape, delay):
    store = write_store(folder, 200, shape)
    mine = ours("dmd", store, "--rank", RANK, "--delay", delay, "-o", folder / "ours.zarr")
    peer = run(PEER, store, folder / "peer.zarr", RANK, delay)
    found, expected = (
        group["eigenvalue_real"][:] + 1j * group["eigenvalue_imag"][:]
        for group in (zarr.open_group(folder / f"{who}.zarr", mode="r") for who in ("ours", "peer"))
    )
    miss = np.abs(found[:, None] - expected).min(axis=0).max()
    work = f"dmd --delay {delay}, {3 * np.prod(shape) / 1e6:.3g}M values x 200 snapshots"
    compare(work, mine, peer, f"eigenvalues {miss:.0e}")
    pod = ours("pod", store, "--rank", RANK, "-o", folder / "pod.zarr")
    row("pod of the same", f"{pod.seconds:.2f} s, {pod.megabytes:.0f} MB", "", "", "")


def exact(folder):
    against_pydmd(folder, SHAPE, 1)


def small(folder):
    for delay in (1, 20):
        against_pydmd(folder, [32, 32, 32], delay)


if __name__ == "__main__":
    main({case.__name__: case for case in (exact, small)})
