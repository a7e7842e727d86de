"""Epochs of `ae-train` beside those of the plain loop, on a made-up flow of the paper's size."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from autoencoders import ADAM_RATES, our_curve, plain_curve
from timing import row

# isort: split
from stores import write_snapshots


def write_flow(path, shape):
    """200 snapshots of a pulse that circles along x, in ten cycles that all differ."""
    axes = [np.linspace(0, 1, n, dtype=np.float32) for n in (200, *shape)]
    time, x, y, z = np.meshgrid(*axes, indexing="ij", sparse=True)
    pulse = np.exp((1.5 + 0.3 * np.sin(23 * time)) * np.cos(2 * np.pi * (x + y * z - 10 * time)))
    return write_snapshots(path, {"u": pulse * (1 - y**2), "v": pulse * y * z, "w": pulse * x})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="a tiny grid, to try the script")
    shape, epochs = ((8, 8, 8), 2) if parser.parse_args().smoke else ((64, 64, 128), 20)
    losses = f"Validation loss after {epochs} epochs"
    row("x".join(map(str, shape)), "lvmodes, ms an epoch", "Plain loop, ms", "Ratio", losses)
    row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as scratch:
        store = write_flow(Path(scratch, "flow.zarr"), shape)
        for arch, rate in ADAM_RATES.items():
            ours, _ = our_curve(store, arch, Path(scratch, "model.zarr"), epochs)
            plain = plain_curve(store, arch, rate, epochs)
            # The differences leave out the reading, and the first epoch with its warm-up.
            a, b = (1e3 * np.median(np.diff(curve[:, 0])) for curve in (ours, plain))
            best = f"{ours[:, 1].min():.3g} and {plain[:, 1].min():.3g}"
            row(arch, f"{a:.1f}", f"{b:.1f}", f"{b / a:.1f}x", best)


if __name__ == "__main__":
    main()
