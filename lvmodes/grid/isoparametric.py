"""The shape functions of finite elements, so that nodal data is read as its solver meant it."""

from typing import NamedTuple

import numpy as np

from lvmodes.compiled import helper
from lvmodes.readers.elements import ELEMENTS, TYPE_COUNT
from lvmodes.vectors import Vector, cross, dot, minus, norm1, padded, plus, row, scaled

MOST_NODES = max(len(element.exponents) for element in ELEMENTS.values())
_ITERATIONS = 8
_CONVERGED = 1e-4  # Newton's next step would be about the square of this
_FARTHEST = 0.5  # from the linear guess; a root beyond it belongs to a collapsed or folded cell


class Bases(NamedTuple):
    """By cell type: shape function i at p is the sum over m of inverse[m, i] p^exponents[m]."""

    size: np.ndarray  # 0 where the fan's linear weights are all there is
    nodes: np.ndarray
    exponents: np.ndarray
    inverse: np.ndarray


def _bases() -> Bases:
    bases = Bases(
        np.zeros(TYPE_COUNT, np.int64),
        np.zeros((TYPE_COUNT, MOST_NODES, 3)),
        np.zeros((TYPE_COUNT, MOST_NODES, 3), np.int64),
        np.zeros((TYPE_COUNT, MOST_NODES, MOST_NODES)),
    )
    for kind, element in ELEMENTS.items():
        if size := len(element.exponents):
            nodes, exponents = padded(element.nodes, 0), padded(np.array(element.exponents), 0)
            bases.size[kind] = size
            bases.nodes[kind, :size], bases.exponents[kind, :size] = nodes, exponents
            vandermonde = (nodes[:, None] ** exponents).prod(axis=2)
            bases.inverse[kind, :size, :size] = np.linalg.inv(vandermonde).round(9)
    return bases


BASES = _bases()


@helper
def fit_geometry(
    bases: Bases, kind: int, nodes: np.ndarray, points: np.ndarray, polynomial: np.ndarray
) -> None:
    """Fill `polynomial`, over (monomial, 3), with the map from the unit cell onto this one."""
    origin = row(points, nodes[0])
    for monomial in range(bases.size[kind]):
        total = (0.0, 0.0, 0.0)
        for i in range(bases.size[kind]):
            offset = minus(row(points, nodes[i]), origin)
            total = plus(total, scaled(offset, bases.inverse[kind, monomial, i]))
        polynomial[monomial, 0], polynomial[monomial, 1], polynomial[monomial, 2] = total


@helper
def refine(
    bases: Bases,
    kind: int,
    dimension: int,
    polynomial: np.ndarray,
    offset: Vector,
    weights: np.ndarray,
) -> None:
    """Turn the linear `weights` of the point at `offset` from the first node into shape functions.

    They stay as they are if Newton's method finds no place for the point in the unit cell.
    """
    size, guess = bases.size[kind], (0.0, 0.0, 0.0)
    for i in range(size):
        node = bases.nodes[kind, i, 0], bases.nodes[kind, i, 1], bases.nodes[kind, i, 2]
        guess = plus(guess, scaled(node, weights[i]))
    place = guess
    for _ in range(_ITERATIONS):
        step = _newton_step(bases, kind, dimension, polynomial, offset, place)
        place = plus(place, step)
        if not norm1(minus(place, guess)) < _FARTHEST:
            return
        if norm1(step) < _CONVERGED:
            for i in range(size):
                weights[i] = 0.0
            for monomial in range(size):
                x, y, z = _factors(bases, kind, monomial, place)
                for i in range(size):
                    weights[i] += x[0] * y[0] * z[0] * bases.inverse[kind, monomial, i]
            return


@helper
def _newton_step(
    bases: Bases, kind: int, dimension: int, polynomial: np.ndarray, offset: Vector, place: Vector
) -> Vector:
    miss, a = offset, (3.0 - dimension, 0.0, 0.0)
    b = c = (0.0, 0.0, 0.0)
    for monomial in range(bases.size[kind]):
        x, y, z = _factors(bases, kind, monomial, place)
        coefficient = row(polynomial, monomial)
        miss = minus(miss, scaled(coefficient, x[0] * y[0] * z[0]))
        a = plus(a, scaled(coefficient, x[1] * y[0] * z[0]))
        b = plus(b, scaled(coefficient, x[0] * y[1] * z[0]))
        c = plus(c, scaled(coefficient, x[0] * y[0] * z[1]))
    step = dot(miss, cross(b, c)), dot(miss, cross(c, a)), dot(miss, cross(a, b))
    return scaled(step, 1 / dot(a, cross(b, c)))


@helper
def _factors(
    bases: Bases, kind: int, monomial: int, place: Vector
) -> tuple[tuple[float, float], tuple[float, float], tuple[float, float]]:
    return (
        _power(place[0], bases.exponents[kind, monomial, 0]),
        _power(place[1], bases.exponents[kind, monomial, 1]),
        _power(place[2], bases.exponents[kind, monomial, 2]),
    )


@helper
def _power(x: float, exponent: int) -> tuple[float, float]:
    """The value and the derivative."""
    return (1.0, 0.0) if exponent == 0 else (x, 1.0) if exponent == 1 else (x * x, 2 * x)
