"""Simulate pulsatile flow through a channel with a symmetric 50% stenosis. Units: cm, g, s."""

import argparse
from pathlib import Path

import numpy as np
from openfoam.artery import DENSITY, DIAMETER, VISCOSITY, inflow_speed, plaque
from openfoam.blocks import block_mesh, rectangle
from openfoam.case import Flow, simulate

LENGTH, THROAT, PLAQUE_LENGTH, BLOCKAGE = 4, 1, 0.6, 0.5
SNAPSHOTS_PER_CYCLE = 100


def patch_of(corners: np.ndarray) -> str:
    x, y, z = corners.T
    sides = {
        "flat": np.ptp(z) == 0,
        "inlet": (x == 0).all(),
        "outlet": (x == LENGTH).all(),
        "mirror": (y == 0).all(),
    }
    return next((name for name, on_it in sides.items() if on_it), "wall")


def narrow(points: np.ndarray) -> np.ndarray:
    x, y, z = points.T
    return np.column_stack([x, y * (1 - BLOCKAGE * plaque(x, THROAT, PLAQUE_LENGTH)), z])


def stenosis(refine: float, cycles: int) -> Flow:
    half = rectangle((0, LENGTH), (0, DIAMETER / 2), (round(200 * refine), round(24 * refine)))
    parabola = f"1.5*(1 - sqr(pos().y()/{DIAMETER / 2}))"
    return Flow(
        block_mesh=block_mesh([half], (0, 0.1), 1, patch_of),
        bend=narrow,
        viscosity=VISCOSITY,
        density=DENSITY,
        inflow=f"vector({inflow_speed()}*{parabola}, 0, 0)",
        first_snapshot=1,
        snapshot_dt=1 / SNAPSHOTS_PER_CYCLE,
        snapshots=cycles * SNAPSHOTS_PER_CYCLE,
        steps_per_snapshot=int(np.ceil(25 * refine)),
        planar=True,
        mirrored=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--refine", type=float, default=1, help="multiplies the cells per side")
    parser.add_argument("--cycles", type=int, default=5, help="cycles kept, after one to start up")
    args = parser.parse_args()
    simulate(stenosis(args.refine, args.cycles), args.folder)
