"""A flow to report on, and the data of a figure read back."""

import csv

import numpy as np
from stores import write_snapshots


def read(file, **wanted):
    """The rows of a CSV file whose cells are as `wanted`, as a map from column to values."""
    with file.open(encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if wanted.items() <= row.items()]
    assert rows
    return {name: np.array([_cell(row[name]) for row in rows]) for name in rows[0]}


def _cell(text):
    try:
        return float(text or "nan")
    except ValueError:
        return text


def write_waves(path, snapshots=40, shape=(12, 8), **options):
    """Two orthogonal shapes of equal norm, with amplitudes 3 and 1 at the frequencies 1 and 3."""
    t, x, y = np.meshgrid(np.arange(snapshots) / 10, *map(np.arange, shape), indexing="ij")
    u = 3 * np.cos(2 * np.pi * t) * np.cos(2 * np.pi * x / shape[0])
    u += np.cos(6 * np.pi * t) * np.cos(2 * np.pi * y / shape[1])
    return write_snapshots(path, {"u": u.astype("f4"), "v": 0 * u.astype("f4")}, **options)
