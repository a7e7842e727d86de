"""Interpolation weights as sparse rows, and their application to a table of values."""

from typing import NamedTuple

import numpy as np

from lvmodes.compiled import helper, kernel

WIDTH = 4  # fields in one pass over the rows: u, v, w and p


class Rows(NamedTuple):
    """value[target] = f[anchor] + sum of weight * (f[column] - f[anchor]).

    In this form float32 weights keep a constant exact, and with it a small change on top of a
    high pressure.
    """

    target: np.ndarray
    anchor: np.ndarray
    offsets: np.ndarray  # row r has the columns and weights from offsets[r] up to offsets[r + 1]
    columns: np.ndarray
    weights: np.ndarray


@kernel
def extend(rows: Rows, table: np.ndarray) -> None:
    """Fill the target rows of `table`, over (sample, WIDTH), from its other rows."""
    for row in range(len(rows.target)):
        i = rows.target[row]
        table[i, 0], table[i, 1], table[i, 2], table[i, 3] = _evaluate(rows, row, table)


@kernel
def scatter(rows: Rows, table: np.ndarray, fields: np.ndarray) -> None:
    """Fill the target nodes of `fields`, over (WIDTH, grid node)."""
    for row in range(len(rows.target)):
        i = rows.target[row]
        fields[0, i], fields[1, i], fields[2, i], fields[3, i] = _evaluate(rows, row, table)


@helper
def _evaluate(rows: Rows, row: int, table: np.ndarray) -> tuple[float, float, float, float]:
    anchor = np.uint32(rows.anchor[row])
    a0, b0, c0, d0 = table[anchor, 0], table[anchor, 1], table[anchor, 2], table[anchor, 3]
    a, b, c, d = a0, b0, c0, d0
    for entry in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
        column, weight = np.uint32(rows.columns[entry]), rows.weights[entry]
        a += weight * (table[column, 0] - a0)
        b += weight * (table[column, 1] - b0)
        c += weight * (table[column, 2] - c0)
        d += weight * (table[column, 3] - d0)
    return a, b, c, d
