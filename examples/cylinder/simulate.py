"""Simulate the wake of a cylinder at Re = 100. The diameter and the free-stream speed are 1."""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from openfoam.blocks import block_mesh, rectangle, ring
from openfoam.case import Flow, simulate

# Each span of the box: its end, its cells at --refine 1, and its last cell over its first.
X_START, X_SPANS = -15, [(-1, 20, 1 / 30), (1, 36, 1), (11.5, 140, 1.7), (30, 20, 25)]
Y_START = -20
Y_SPANS = [(-2.7, 14, 1 / 35), (-1, 25, 1 / 1.5), (1, 36, 1), (2.7, 25, 1.5), (20, 14, 35)]
# A brief cross-flow starts the shedding, which rounding errors alone would take long to do.
INFLOW = "vector(1, 0.3*exp(-sqr(time() - 2)), 0)"


def patch_of(corners: np.ndarray) -> str:
    x, y, z = corners.T
    sides = {
        "flat": np.ptp(z) == 0,
        "inlet": (x == X_START).all() or (np.abs(y) == -Y_START).all(),
        "outlet": (x == X_SPANS[-1][0]).all(),
    }
    return next((name for name, on_it in sides.items() if on_it), "wall")


def cylinder(refine: float, snapshots: int) -> Flow:
    def spans(start: float, table: list[tuple[float, int, float]]) -> list[tuple]:
        ends = pairwise([start, *(end for end, _, _ in table)])
        return [(e, round(n * refine), g) for e, (_, n, g) in zip(ends, table, strict=True)]

    blocks = ring(1, 0.5, (round(16 * refine), round(36 * refine)), grading=3) + [
        rectangle(x, y, (nx, ny), (gx, gy))
        for x, nx, gx in spans(X_START, X_SPANS)
        for y, ny, gy in spans(Y_START, Y_SPANS)
        if not x == y == (-1, 1)
    ]
    return Flow(
        block_mesh=block_mesh(blocks, (0, 1), 1, patch_of, radius=0.5),
        viscosity=0.01,
        inflow=INFLOW,
        initial_velocity="(1 0 0)",
        convection="linear",
        first_snapshot=80,
        snapshot_dt=0.1,
        snapshots=snapshots,
        steps_per_snapshot=int(np.ceil(4 * refine)),
        planar=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--refine", type=float, default=1, help="multiplies the cells per side")
    parser.add_argument("--snapshots", type=int, default=500)
    args = parser.parse_args()
    simulate(cylinder(args.refine, args.snapshots), args.folder)
