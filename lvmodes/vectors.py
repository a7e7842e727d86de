"""Arithmetic on triples, for compiled loops. In 2D the first of the three is padding."""

import numpy as np

from lvmodes.compiled import helper

Vector = tuple[float, float, float]


def padded(values: np.ndarray, fill: float) -> np.ndarray:
    """In 2D, put `fill` in front along the last axis of `values`, which runs over space."""
    missing = [*[(0, 0)] * (values.ndim - 1), (3 - values.shape[-1], 0)]
    return np.pad(values, missing, constant_values=fill) if missing[-1][0] else values


@helper
def row(points: np.ndarray, i: int) -> Vector:
    return points[i, 0], points[i, 1], points[i, 2]


@helper
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@helper
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@helper
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@helper
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def norm1(a: Vector) -> float:
    return abs(a[0]) + abs(a[1]) + abs(a[2])
