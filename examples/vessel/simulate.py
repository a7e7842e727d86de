"""Simulate pulsatile flow through a curved vessel with an eccentric stenosis. Units: cm, g, s."""

import argparse
from pathlib import Path

import numpy as np
from openfoam.artery import DENSITY, DIAMETER, VISCOSITY, inflow_speed, plaque
from openfoam.blocks import block_mesh, rectangle, ring
from openfoam.case import Flow, simulate

RADIUS = DIAMETER / 2
LENGTH, THROAT, PLAQUE_LENGTH = 2.4, 0.8, 0.8
NARROWING = 0.4  # of the diameter: 64% of the area
BOW = 0.06  # how far the middle of the vessel lies off the line between its ends
SNAPSHOTS_PER_CYCLE = 20


def patch_of(corners: np.ndarray) -> str:
    z = corners[:, 2]
    return "wall" if np.ptp(z) else "inlet" if z[0] == 0 else "outlet"


def narrow_and_bow(points: np.ndarray) -> np.ndarray:
    """The plaque grows from the wall at +x, and the vessel bows towards +y."""
    x, y, z = points.T
    lost = NARROWING * plaque(z, THROAT, PLAQUE_LENGTH)
    bow = BOW * plaque(z, LENGTH / 2, LENGTH)
    return np.column_stack([x * (1 - lost) - 0.8 * RADIUS * lost, y * (1 - lost) + bow, z])


def vessel(refine: float, cycles: int) -> Flow:
    side, core = round(8 * refine), (-0.4 * RADIUS, 0.4 * RADIUS)
    blocks = [
        rectangle(core, core, (side, side)),
        *ring(core[1], RADIUS, (round(5 * refine), side), grading=0.6),
    ]
    paraboloid = f"2*(1 - (sqr(pos().x()) + sqr(pos().y()))/{RADIUS**2})"
    return Flow(
        block_mesh=block_mesh(blocks, (0, LENGTH), round(60 * refine), patch_of, RADIUS),
        bend=narrow_and_bow,
        viscosity=VISCOSITY,
        density=DENSITY,
        inflow=f"vector(0, 0, {inflow_speed()}*{paraboloid})",
        first_snapshot=0.5,
        snapshot_dt=1 / SNAPSHOTS_PER_CYCLE,
        snapshots=cycles * SNAPSHOTS_PER_CYCLE,
        steps_per_snapshot=int(np.ceil(100 * refine)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--refine", type=float, default=1, help="multiplies the cells per side")
    parser.add_argument("--cycles", type=int, default=5, help="cycles kept, after half of one")
    args = parser.parse_args()
    simulate(vessel(args.refine, args.cycles), args.folder)
