"""The plane on which a 3D flow is shown when the user names none."""

from collections.abc import Mapping

import numpy as np

_CLEARLY = 0.7  # a second axis must be this much less asymmetric to displace the first
_SPARSE = (
    0.05  # a middle plane with less than this share of the fullest one's weight misses the flow
)


def symmetry_plane(grid: Mapping[str, np.ndarray], weight: np.ndarray) -> str:
    """A plane such as "y=0.01", for a field `weight` >= 0 over the grid.

    It is the middle plane that mirrors `weight` best, among those along the grid's longest side:
    a vessel is symmetric about a cross-section too, but is not drawn there.
    """
    names, nodes = list(grid), list(grid.values())
    longest = max((2, 0, 1), key=lambda axis: np.ptp(nodes[axis]))
    first, second = (axis for axis in (1, 2, 0) if axis != longest)
    asymmetry = [np.abs(weight - np.flip(weight, axis)).sum() for axis in (first, second)]
    normal = second if asymmetry[1] < _CLEARLY * asymmetry[0] - 1e-4 * weight.sum() else first
    if 1 in weight.shape:
        normal = weight.shape.index(1)
    totals = np.moveaxis(weight, normal, 0).sum(axis=(1, 2))
    index = len(totals) // 2
    if totals[index] < _SPARSE * totals.max():
        index = int(totals.argmax())
    return f"{names[normal]}={float(nodes[normal][index])!r}"
