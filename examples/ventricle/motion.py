"""The heartbeat: the chamber's volume over a cycle, and the stretch of the mesh that gives it.

A phase is a fraction of the cycle, with 0 at end-systole.
"""

from dataclasses import dataclass

import numpy as np
from faces import Faces
from mesh import LENGTH, RADIUS, area_vectors, cell_volumes

END_DIASTOLE = 0.67  # phase at which the mitral valve shuts and the aortic valve opens
EJECTION_FRACTION = 0.52

# Four wall faces on the rim and one at the apex are the handles that pull the mesh along.
# This is how far each travels at a stretch of 1, m.
HANDLE_TRAVEL = np.array(
    [[RADIUS, 0, 0], [-RADIUS, 0, 0], [0, RADIUS, 0], [0, -RADIUS, 0], [0, 0, -LENGTH]]
)


@dataclass(frozen=True)
class Beat:
    """One cycle of the motion, at equally spaced phases from 0 up to, but without, 1."""

    handles: list[int]  # face numbers, in the order of HANDLE_TRAVEL
    displacement: np.ndarray  # (points, 3) at a stretch of 1, m
    stretch: np.ndarray  # (steps,)
    volume: np.ndarray  # (steps,) m^3


def plan_beat(points: np.ndarray, cells: np.ndarray, faces: Faces, steps: int) -> Beat:
    """Find, for each time step, the stretch that gives this very mesh the prescribed volume."""
    handles = _find_handles(points, faces)
    displacement = _unit_displacement(points, points[faces.quads[handles]])

    # The points are linear in the stretch, so the volume is exactly a cubic in it.
    samples = np.linspace(0, 0.5, 4)
    volumes = [cell_volumes(points + sample * displacement, cells).sum() for sample in samples]
    volume_at = np.polynomial.Polynomial.fit(samples, volumes, deg=3)

    stroke_volume = volumes[0] * EJECTION_FRACTION / (1 - EJECTION_FRACTION)
    volume = volumes[0] + stroke_volume * filling(np.arange(steps) / steps)
    stretch = np.zeros(steps)
    for _ in range(8):  # Newton's method, to rounding error
        stretch -= (volume_at(stretch) - volume) / volume_at.deriv()(stretch)
    return Beat(handles, displacement, stretch, volume)


def filling(phase: np.ndarray) -> np.ndarray:
    """The fraction of the stroke volume that is in the chamber."""
    e_wave = 0.66 * _pulse_integral(phase, 0, 0.26)
    diastasis = 0.06 * _pulse_integral(phase, 0, END_DIASTOLE)
    a_wave = 0.28 * _pulse_integral(phase, 0.47, END_DIASTOLE)
    systole_left = np.clip((1 - phase) / (1 - END_DIASTOLE), 0, 1)
    ejected = 1 - 3.5 * systole_left**2.5 + 2.5 * systole_left**3.5  # fast rise, slow decay
    return e_wave + diastasis + a_wave - ejected


def _pulse_integral(phase: np.ndarray, start: float, end: float) -> np.ndarray:
    """The integral, from 0 to 1, of a sin^2 pulse between two phases."""
    progress = np.clip((phase - start) / (end - start), 0, 1)
    return progress - np.sin(2 * np.pi * progress) / (2 * np.pi)


def _find_handles(points: np.ndarray, faces: Faces) -> list[int]:
    """For each direction of travel, the farthest of the wall faces that look that way."""
    wall = faces.patches["wall"]
    quads = points[faces.quads[wall]]
    looks_along = area_vectors(quads) @ HANDLE_TRAVEL.T > 1e-15
    distance = quads.mean(axis=1) @ HANDLE_TRAVEL.T
    return [wall[face] for face in np.where(looks_along, distance, -np.inf).argmax(axis=0)]


def _unit_displacement(points: np.ndarray, handle_corners: np.ndarray) -> np.ndarray:
    """What OpenFOAM's displacementInterpolation makes of handles with corners (handles, 4, 3).

    Along each axis, points within a handle's extent move with it; the rest are interpolated.
    """
    knots = np.concatenate([handle_corners.min(axis=1), handle_corners.max(axis=1)])
    travel = np.concatenate([HANDLE_TRAVEL, HANDLE_TRAVEL])
    displacement = np.empty_like(points)
    for axis in range(3):
        order = np.lexsort((travel[:, axis], knots[:, axis]))
        displacement[:, axis] = np.interp(points[:, axis], knots[order, axis], travel[order, axis])
    return displacement
