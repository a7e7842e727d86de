"""Cut a grid into slabs: boxes that are contiguous in memory order."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

Shape = tuple[int, ...]
Region = tuple[slice, ...]


def slab_shape(shape: Shape, most_nodes: int) -> Shape:
    """The shape of nearly equal slabs with at most `most_nodes` nodes each."""
    row = math.prod(shape[1:])
    if row > most_nodes and len(shape) > 1:
        return (1, *slab_shape(shape[1:], most_nodes))
    count = math.ceil(shape[0] / max(most_nodes // row, 1))
    return (math.ceil(shape[0] / count), *shape[1:])


def slabs(shape: Shape, slab: Shape) -> list[Region]:
    """The regions of shape `slab`, smaller at the far edges, that tile `shape`."""
    cuts = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, slab, strict=True)
    )
    return list(itertools.product(*cuts))


def consecutive_runs(numbers: ArrayLike) -> list[np.ndarray]:
    """[1, 2, 3] and [7] for 1, 2, 3, 7."""
    return np.split(np.asarray(numbers), np.flatnonzero(np.diff(numbers) != 1) + 1)


def shape_of(region: Region) -> Shape:
    return tuple(cut.stop - cut.start for cut in region)
