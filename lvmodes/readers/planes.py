"""2D flows that are stored with three coordinates."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError
from lvmodes.readers.damage import Damage
from lvmodes.readers.snapshot import Field

_ROUNDING = 1e-6  # relative: below this a plane is flat, and a third component is padding


def flat_axes(points: np.ndarray) -> list[int]:
    """The axes along which all the points have the same coordinate."""
    ends = np.array([(axis.min(), axis.max()) for axis in points.T])
    if not np.isfinite(ends).all():
        raise Damage("some of its coordinates are NaN or infinite")
    sizes = np.ptp(ends, axis=1)
    slack = _ROUNDING * np.maximum(sizes.max(), np.abs(ends).max(axis=1))
    return np.flatnonzero(sizes <= slack).tolist()


def plane_order(file: Path, points: np.ndarray, dimension: int) -> list[int]:
    """The file's axes as the store has them: with the normal of a plane last."""
    if points.shape[1] < dimension:
        raise Damage("its points have too few coordinates")
    if points.shape[1] == dimension:
        return [0, 1, 2]
    if not (flat := flat_axes(points)):
        raise DataError(
            f"{file} holds a surface, not a volume or a plane at one x, y or z. Give the files of "
            "the volume mesh."
        )
    return sorted(range(3), key=lambda axis: axis == flat[-1])


def plane_note(order: list[int]) -> list[str]:
    x, y, z = ("xyz"[axis] for axis in order)
    renamed = f"In the store x and u lie along the solver's {x}, y and v along its {y}."
    return [] if z == "z" else [f"The flow lies in a plane of constant {z}. {renamed}"]


def leaves_plane(fields: Mapping[str, Field]) -> bool:
    sizes = [np.abs(fields[name].values).max() for name in "uvw" if name in fields]
    return bool(sizes[-1] > _ROUNDING * max(sizes))
