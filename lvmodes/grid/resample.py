"""Fields from one Cartesian grid to another over the same box."""

from collections.abc import Mapping

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import distance_transform_edt

_CUBIC, _LINEAR = 3, 1


def same_box(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]) -> bool:
    """Whether each grid ends within one spacing of the other, taking the coarser."""
    return list(first) == list(second) and all(
        np.allclose(a[[0, -1]], b[[0, -1]], 0, np.ptp(a) / max(min(len(a), len(b)) - 1, 1))
        for a, b in zip(first.values(), second.values(), strict=True)
    )


class Resampling:
    """Cubic splines along each axis."""

    def __init__(self, source: Mapping[str, np.ndarray], target: Mapping[str, np.ndarray]) -> None:
        pairs = list(zip(source.values(), target.values(), strict=True))
        self._cubic = [_weights(old, new, _CUBIC) for old, new in pairs]
        self._linear = [_weights(old, new, _LINEAR) for old, new in pairs]

    def fields(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """(field, *space) on the target grid, ghosts included: the caller masks the result.

        A ghost first takes the value of the nearest fluid node, or its zero would ring inwards.
        """
        if mask.any() and not mask.all():
            nearest = distance_transform_edt(~mask, return_distances=False, return_indices=True)
            values = values[:, *nearest]
        return _applied(self._cubic, values)

    def mask(self, mask: np.ndarray) -> np.ndarray:
        return _applied(self._linear, mask[None].astype(np.float32))[0] >= 0.5


def _weights(old: np.ndarray, new: np.ndarray, degree: int) -> np.ndarray:
    """The matrix (old, new) of the interpolating spline."""
    order = old.argsort()
    spline = make_interp_spline(old[order], np.eye(len(old))[order], min(degree, len(old) - 1))
    return spline(new).T.astype(np.float32)


def _applied(matrices: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    for matrix in matrices:  # each product moves the axis that it acts on to the end
        values = np.tensordot(values, matrix, (1, 0))
    return values
