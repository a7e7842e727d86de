"""The Cartesian grid, and how it is chosen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lvmodes.errors import UsageError
from lvmodes.fields import AXES

MOST_NODES = 2**31 - 1
_NODES_PER_SAMPLE = 4  # in the fluid: cells near the wall are finer than the average
_DEFAULT_NODES = (2**15, 2**21)
_FEWEST_ACROSS = 3
_ROUNDING = 1e-6  # of a spacing


@dataclass(frozen=True)
class GridOptions:
    """What the user has fixed. `bounds` holds the first and the last node of each axis in turn."""

    shape: Sequence[int] | None = None
    spacing: float | None = None
    bounds: Sequence[float] | None = None

    def __post_init__(self) -> None:
        shape, bounds = self.shape, self.bounds
        if shape is not None and self.spacing is not None:
            raise UsageError("Give --shape or --spacing, not both.")
        if shape is not None and (len(shape) not in (2, 3) or min(shape) < 2):
            raise UsageError("--shape takes two or three numbers of nodes, each at least 2.")
        if self.spacing is not None and not 0 < self.spacing < math.inf:
            raise UsageError(f"--spacing must be a positive length, not {self.spacing:g}.")
        if bounds is not None and not (
            len(bounds) in (4, 6)
            and np.isfinite(bounds).all()
            and (np.diff(np.reshape(bounds, (-1, 2))) > 0).all()
        ):
            raise UsageError("--bounds takes X0,X1,Y0,Y1[,Z0,Z1], with each pair ascending.")


@dataclass(frozen=True)
class Grid:
    bounds: np.ndarray  # (dimension, 2): the first and the last node
    shape: tuple[int, ...]

    @classmethod
    def chosen(cls, options: GridOptions, extent: np.ndarray, density: float) -> "Grid":
        """The grid for a fluid that sweeps the box `extent` and has `density` samples per volume.

        Without bounds, each side of the box lies midway between two layers of nodes. Flat walls
        then get their true volume, and a layer of ghosts closes the fluid in.
        """
        dimension = len(extent)
        for name, given, each in (("shape", options.shape, 1), ("bounds", options.bounds, 2)):
            if given is not None and len(given) != each * dimension:
                raise UsageError(
                    f"The mesh is {dimension}D: --{name} takes {each * dimension} numbers."
                )
        fixed = options.bounds is not None
        box = np.reshape(options.bounds or extent, (dimension, 2)).astype(np.float64)
        lengths = box[:, 1] - box[:, 0]
        if options.shape is not None:
            intervals = np.array(options.shape) - 1.0
            margin = 0 if fixed else lengths / np.maximum(intervals - 1, 0.5) / 2
        elif options.spacing is not None:
            steps = lengths / options.spacing
            if fixed:  # the last node is the last that fits
                intervals = np.maximum(np.floor(steps + _ROUNDING), 1)
                short = np.abs(steps - intervals) > _ROUNDING
                box[short, 1] = (box[:, 0] + intervals * options.spacing)[short]
                margin = 0
            else:
                intervals = np.ceil(steps - _ROUNDING) + 1
                margin = (intervals * options.spacing - lengths) / 2
        else:
            across = _default_counts(lengths, density)
            intervals, margin = (across, 0) if fixed else (across + 1, lengths / across / 2)
        box += np.multiply.outer(margin, [-1, 1])
        return cls(box, tuple(int(min(count, 1e18)) + 1 for count in intervals))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def spacing(self) -> np.ndarray:
        return (self.bounds[:, 1] - self.bounds[:, 0]) / (np.array(self.shape, np.float64) - 1)

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        axes = zip(AXES, self.bounds, self.shape, strict=False)
        return {axis: np.linspace(first, last, count) for axis, (first, last), count in axes}

    def encloses(self, extent: np.ndarray) -> bool:
        slack = self.spacing / 2 * (1 + _ROUNDING)
        return bool(((self.bounds - extent) * [1, -1] <= slack[:, None]).all())


def _default_counts(lengths: np.ndarray, density: float) -> np.ndarray:
    """Nodes across each side of the box, for nearly cubic cells."""
    nodes = np.clip(_NODES_PER_SAMPLE * density * lengths.prod(), *_DEFAULT_NODES)
    counts, free = np.full(len(lengths), float(_FEWEST_ACROSS)), np.ones(len(lengths), bool)
    for _ in lengths:  # a side too thin for its share gets the fewest, at the others' cost
        spacing = (lengths[free].prod() * counts[~free].prod() / nodes) ** (1 / free.sum())
        free &= lengths / spacing >= _FEWEST_ACROSS
    return np.where(free, np.rint(lengths / spacing), counts)
