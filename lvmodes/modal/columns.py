"""Pick columns of a matrix in short runs, which is several times as fast as one by one."""

import math

import numpy as np

_RUN = 8


def in_runs(wanted: np.ndarray) -> np.ndarray:
    """The columns where `wanted` is true, with the others of their runs."""
    run = math.gcd(len(wanted), _RUN)
    return np.flatnonzero(np.repeat(wanted.reshape(-1, run).any(axis=1), run))


def picked(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix[:, columns]`, for `columns` from `in_runs`."""
    run = math.gcd(matrix.shape[1], _RUN)
    return _as_runs(matrix, run).take(columns[::run] // run, axis=1).view(matrix.dtype)


def placed(matrix: np.ndarray, columns: np.ndarray | slice, width: int) -> np.ndarray:
    """Undo `picked`, with zeros in the other of `width` columns."""
    if isinstance(columns, slice):
        return matrix
    whole, run = np.zeros((len(matrix), width), matrix.dtype), math.gcd(width, _RUN)
    _as_runs(whole, run)[:, columns[::run] // run] = _as_runs(matrix, run)
    return whole


def _as_runs(matrix: np.ndarray, run: int) -> np.ndarray:
    return np.ascontiguousarray(matrix).view(f"V{run * matrix.itemsize}")
