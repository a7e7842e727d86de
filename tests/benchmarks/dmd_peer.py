"""The usual script for DMD: `dmd_peer.py STORE OUTPUT RANK DELAY`."""

import sys

import numpy as np
import zarr
from pydmd import DMD, HODMD


def main(store, output, rank, delay):
    source = zarr.open_group(store, mode="r")
    count = source["u"].shape[0]
    matrix = np.hstack(
        [source[name][:].reshape(count, -1) for name in "uvw" if name in source]
    ).T  # float32
    options = {"svd_rank": rank, "exact": delay == 1, "opt": True}
    found = HODMD(d=delay, svd_rank_extra=-1, **options) if delay > 1 else DMD(**options)
    found.fit(matrix)
    group = zarr.open_group(output, mode="w")
    group["modes"] = found.modes.astype(np.complex64)
    group["amplitude"] = np.abs(found.amplitudes)
    group["eigenvalue_real"], group["eigenvalue_imag"] = found.eigs.real, found.eigs.imag


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
