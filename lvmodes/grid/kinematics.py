"""Quantities that follow from a velocity field at one instant."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np

from lvmodes.grid.derivatives import Gradient

OF_GRADIENT = ("vorticity", "q", "divergence")
QUANTITIES = ("vorticity", "q", "speed", "kinetic_energy", "divergence")
_SPELLINGS = {"q_criterion": "q", "ke": "kinetic_energy"} | {name: name for name in QUANTITIES}
# The field that holds d u_j / d x_i - d u_i / d x_j, for each (i, j).
_CURL = {
    2: {"vorticity": (0, 1)},
    3: {"vorticity_x": (1, 2), "vorticity_y": (2, 0), "vorticity_z": (0, 1)},
}


def spelt(name: str) -> str:
    """The quantity that a name such as KE or Q-criterion means. Any other name stays."""
    return _SPELLINGS.get(name.lower().replace("-", "_"), name)


def field_names(quantity: str, dimension: int) -> list[str]:
    return list(_CURL[dimension]) if quantity == "vorticity" else [quantity]


def kinematics(
    names: Sequence[str], velocity: Sequence[np.ndarray], gradient: Gradient | None
) -> dict[str, np.ndarray]:
    """The fields `names`, from the components of the velocity over ([snapshot,] *space).

    With A = grad u, its symmetric part S and its antisymmetric part W:
    q = (|W|^2 - |S|^2) / 2 = -A_ij A_ji / 2. The kinetic energy is |u|^2 / 2, per unit mass.
    `vorticity` is the component about z. Only the speed and the energy need no `gradient`.
    """
    axes, curl = range(gradient.known.ndim if gradient else 0), _CURL[2] | _CURL[3]

    @cache
    def a(component: int, axis: int) -> np.ndarray:
        assert gradient
        return gradient(velocity[component], axis)

    @cache
    def squared_speed() -> np.ndarray:
        return _total([component * component for component in velocity])

    def compute(name: str) -> np.ndarray:
        if name in curl:
            i, j = curl[name]
            return a(j, i) - a(i, j)
        if name == "q":
            across = _total([a(i, j) * a(j, i) for i, j in combinations(axes, 2)])
            return -0.5 * _total([a(i, i) * a(i, i) for i in axes]) - across
        if name == "divergence":
            return _total([a(i, i) for i in axes])
        return np.sqrt(squared_speed()) if name == "speed" else 0.5 * squared_speed()

    return {name: compute(name) for name in names}


def _total(terms: list[np.ndarray]) -> np.ndarray:
    return sum(terms[1:], terms[0])
