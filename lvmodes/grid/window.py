"""A box or a plane of a grid's nodes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lvmodes.errors import UsageError
from lvmodes.fields import AXES
from lvmodes.grid.cartesian import GridOptions
from lvmodes.tiling import Region

_ROUNDING = 1e-3  # of a spacing


@dataclass(frozen=True)
class Window:
    """The nodes in `region`. A plane's two axes become x and y, in their old order."""

    grid: Mapping[str, np.ndarray]
    region: Region
    normal: int | None = None  # the axis across a plane

    @classmethod
    def chosen(
        cls, grid: Mapping[str, np.ndarray], bounds: Sequence[float] | None, plane: str | None
    ) -> "Window":
        """The nodes within `bounds` (x0, x1, ...) that are nearest to a `plane` such as y=0.01."""
        GridOptions(bounds=bounds)
        if bounds is not None and len(bounds) != 2 * len(grid):
            raise UsageError(f"The grid is {len(grid)}D: --bounds takes {2 * len(grid)} numbers.")
        box = np.reshape(bounds or [-np.inf, np.inf] * len(grid), (-1, 2))
        normal, position = (None, 0.0) if plane is None else _parse_plane(plane, len(grid))
        return cls(
            grid,
            tuple(
                _nearest(name, nodes, position) if axis == normal else _within(name, nodes, *ends)
                for axis, ((name, nodes), ends) in enumerate(zip(grid.items(), box, strict=True))
            ),
            normal,
        )

    @property
    def order(self) -> list[int]:
        """The grid's axes in their new order, with a plane's normal last."""
        return sorted(range(len(self.grid)), key=lambda axis: axis == self.normal)

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        axes = self.axes(self.region)[: None if self.normal is None else -1]
        return dict(zip(AXES, axes, strict=False))

    def axes(self, region: Region) -> list[np.ndarray]:
        """The positions of the nodes of `region`, by axis in the new order."""
        positions = list(self.grid.values())
        return [positions[axis][region[axis]] for axis in self.order]

    def with_margin(self, nodes: int) -> tuple[Region, tuple[slice | int, ...]]:
        """A region larger by `nodes` on each side, and the window within it, in the new order."""
        wide = tuple(slice(max(cut.start - nodes, 0), cut.stop + nodes) for cut in self.region)
        inner = [
            slice(cut.start - outer.start, cut.stop - outer.start)
            for cut, outer in zip(self.region, wide, strict=True)
        ]
        return wide, tuple(inner[i].start if i == self.normal else inner[i] for i in self.order)


def _parse_plane(plane: str, dimension: int) -> tuple[int, float]:
    match = re.fullmatch(
        r"([xyz])=([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)", plane.replace(" ", "").lower()
    )
    if not match:
        raise UsageError(f"--slice takes an axis and a position, such as y=0.01; not {plane!r}.")
    if dimension == 2:
        raise UsageError("The grid is 2D already. Leave out --slice, or crop it with --bounds.")
    return AXES.index(match[1]), float(match[2])


def _nearest(name: str, nodes: np.ndarray, position: float) -> slice:
    slack = np.ptp(nodes) / len(nodes) / 2
    if not nodes.min() - slack <= position <= nodes.max() + slack:
        raise UsageError(f"--slice {name}={position:g} misses the grid: {_span(name, nodes)}.")
    index = int(np.abs(nodes - position).argmin())
    return slice(index, index + 1)


def _within(name: str, nodes: np.ndarray, low: float, high: float) -> slice:
    slack = _ROUNDING * np.ptp(nodes) / len(nodes)
    inside = np.flatnonzero((nodes >= low - slack) & (nodes <= high + slack))
    if len(inside) < min(2, len(nodes)):
        raise UsageError(f"--bounds hold fewer than 2 nodes along {name}: {_span(name, nodes)}.")
    return slice(int(inside[0]), int(inside[-1]) + 1)


def _span(name: str, nodes: np.ndarray) -> str:
    return f"its {len(nodes)} nodes run from {name} = {nodes[0]:g} to {nodes[-1]:g}"
