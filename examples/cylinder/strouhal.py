"""Measure the Strouhal number of the wake, and fail if it is not that of a cylinder at Re = 100."""

import argparse
import sys

import numpy as np
import xarray

EXPECTED = 0.165  # in an unconfined stream
TOLERANCE = 0.05


def frequency(times: np.ndarray, signal: np.ndarray) -> float:
    """From the upward crossings of zero, which resolve it far better than a short spectrum."""
    before = np.flatnonzero((signal[:-1] < 0) & (signal[1:] >= 0))
    if len(before) < 2:
        sys.exit("the snapshots hold less than one shedding period; keep more, or refine the mesh")
    slopes = np.diff(signal)[before] / np.diff(times)[before]
    crossings = times[before] - signal[before] / slopes
    return (len(crossings) - 1) / np.ptp(crossings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="a snapshot store with the cross-stream velocity v")
    wake = xarray.open_zarr(parser.parse_args().store, chunks=None)
    probe = wake["v"].sel(x=3, y=0, method="nearest")
    strouhal = frequency(probe["time"].to_numpy(), probe.to_numpy())
    print(f"Strouhal number {strouhal:.4f}; expected about {EXPECTED}")
    if abs(strouhal / EXPECTED - 1) > TOLERANCE:
        sys.exit(f"that is more than {TOLERANCE:.0%} off; refine the mesh")
