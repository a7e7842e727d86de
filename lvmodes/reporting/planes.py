"""Fields on a plane, as a grid of panels in true aspect.

Panels are placed by hand, in inches: matplotlib's layout engines draw every figure twice.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from lvmodes.fields import quantity_of
from lvmodes.reporting.style import HEIGHT, WIDTH, edges, fill_cells, fit_ticks, wrapped

# Where a colour scale ends. Gradients peak so sharply at walls that vortices would not show.
_PERCENTILES, _USUAL_PERCENTILE = {"vorticity": 98.5, "q": 97.5}, 99.5
_PRINTED_NAMES = {"q": "Q", "kinetic_energy": "kinetic energy"}
_PRINTED_NAMES |= {f"vorticity_{axis}": f"{axis}-vorticity" for axis in "xyz"}
_LEFT, _BOTTOM, _TITLE, _GAP = 0.65, 0.36, 0.21, 0.1
_BAR, _BAR_BESIDE, _BAR_BELOW = 0.08, 1.1, 0.52  # its thickness, and the room with its labels
_SHORTEST_BAR, _NARROWEST_CELL, _LARGEST_PANEL = 0.9, 0.8, 3.0


@dataclass(frozen=True)
class Panel:
    title: str
    key: float  # its time or its mode
    nodes: Sequence[np.ndarray]  # the positions across and upward
    values: np.ndarray  # (across, upward), NaN where blank


@dataclass(frozen=True)
class Strip:
    """Panels of one field, on one colour scale."""

    field: str
    unit: str
    panels: Sequence[Panel]
    signed: bool = True  # centre the scale on zero, even if the values have one sign
    role: str = ""  # such as "input"
    limit: float | None = None  # the top of the scale, if the user has set it
    like: "Strip | None" = None  # the strip whose values decide the scale

    @property
    def label(self) -> str:
        name = _PRINTED_NAMES.get(self.field, self.field)
        return f"{self.role} {name}".strip() + f" ({self.unit})" * bool(self.unit)

    def scale(self) -> tuple[ScalarMappable, str]:
        """The colours, and the ends at which values lie beyond them."""
        own, values = self._values(), (self.like or self)._values()
        percent = _PERCENTILES.get(quantity_of(self.field), _USUAL_PERCENTILE)
        if self.signed or values.min() < 0 < values.max():
            high = self.limit or np.percentile(abs(values), percent) or abs(values).max() or 1
            low, colours = -high, "RdBu_r"
        else:
            low, high = (0, self.limit) if self.limit else np.percentile(values, [0, percent])
            high = high if high > low else max(values.max(), low + (abs(low) or 1))
            colours = "viridis"
        ends = ["neither", "min", "max", "both"][int(own.min() < low) + 2 * int(own.max() > high)]
        return ScalarMappable(Normalize(float(low), float(high)), colours), ends

    def _values(self) -> np.ndarray:
        values = np.concatenate([p.values[~np.isnan(p.values)] for p in self.panels], dtype=float)
        return values if len(values) else np.zeros(1)


@dataclass(frozen=True)
class _Layout:
    """Each strip fills a block of panels. Blocks lie `abreast`, or else one below the other."""

    strips: int
    rows: int  # of a block
    columns: int
    abreast: bool
    aspect: float  # of a panel: height over width

    @property
    def width(self) -> float:
        """Of a panel: the largest that fits the page."""
        rows, columns = self._counts
        across = (WIDTH - _LEFT - self._margins[0]) / columns - self._gap
        upward = (HEIGHT - self._margins[1]) / rows - _TITLE
        return max(min(across, upward / self.aspect, _LARGEST_PANEL / self.aspect**0.5), 0.01)

    @property
    def merit(self) -> tuple[bool, float]:
        return self.size[0] <= WIDTH + 0.01 and self.size[1] <= HEIGHT + 0.01, self.width

    @property
    def size(self) -> tuple[float, float]:
        (rows, columns), (across, down) = self._counts, self._pitch
        return _LEFT + columns * across + self._margins[0], rows * down + self._margins[1]

    def panel(self, strip: int, row: int, column: int) -> list[float]:
        """Left, bottom, width and height."""
        row += strip * self.rows * (not self.abreast)
        column += strip * self.columns * self.abreast
        (across, down), height = self._pitch, self.width * self.aspect
        left = _LEFT + column * across + (across - self._gap - self.width) / 2
        bottom = self.size[1] - (row + 1) * down + (down - _TITLE - height) / 2
        return [left, bottom, self.width, height]

    def bar(self, strip: int) -> list[float]:
        across, down = self._pitch
        if self.abreast:
            return [_LEFT + strip * across, _BAR_BELOW - 0.14, across - self._gap, _BAR]
        room = self.rows * down - _TITLE
        length = min(room, _LARGEST_PANEL)
        bottom = self.size[1] - (strip + 1) * self.rows * down + (room - length) / 2
        return [self.size[0] - _BAR_BESIDE + 0.03, bottom, _BAR, length]

    @property
    def _counts(self) -> tuple[int, int]:
        if self.abreast:
            return self.rows, self.columns * self.strips
        return self.rows * self.strips, self.columns

    @property
    def _gap(self) -> float:
        return 2 * _GAP if self.abreast else _GAP

    @property
    def _margins(self) -> tuple[float, float]:
        """To the right and below."""
        return (0, _BOTTOM + _BAR_BELOW) if self.abreast else (_BAR_BESIDE, _BOTTOM)

    @property
    def _pitch(self) -> tuple[float, float]:
        """Titles and colour bars need their room, however thin a panel is."""
        across = max(self.width, 1.3 * _SHORTEST_BAR if self.abreast else _NARROWEST_CELL)
        down = max(
            self.width * self.aspect, 0.3 if self.abreast else _SHORTEST_BAR / self.rows, 0.3
        )
        return across + self._gap, down + _TITLE


@dataclass(frozen=True)
class Planes:
    """Equally long strips. Several lie side by side; one alone wraps."""

    strips: Sequence[Strip]
    axes: Sequence[str]  # the names of the coordinates across and upward
    length_unit: str
    key: str  # what tells the panels of a strip apart

    def draw(self) -> Figure:
        limits = [edges(np.sort(nodes))[[0, -1]] for nodes in self.strips[0].panels[0].nodes]
        layout = self._layout(float(np.ptp(limits[1]) / np.ptp(limits[0])))
        figure, inches = Figure(layout.size), np.tile(layout.size, 2)
        for place, strip in enumerate(self.strips):
            colours, ends = strip.scale()
            for index, panel in enumerate(strip.panels):
                row, column = divmod(index, layout.columns)
                box = layout.panel(place, row, column)
                axes = figure.add_axes(tuple(box / inches))
                _paint(axes, panel, colours)
                axes.set(xlim=limits[0], ylim=limits[1])
                lowest = index + layout.columns >= len(strip.panels)
                lowest &= layout.abreast or place == len(self.strips) - 1
                leftmost = column == 0 and not (layout.abreast and place)
                self._label(axes, (lowest, leftmost), limits, box[2:])
            box = layout.bar(place)
            _colour_bar(figure.add_axes(tuple(box / inches)), strip, colours, ends, box[2:])
        return figure

    def rows(self) -> Iterator[Sequence[object]]:
        yield ["field", self.key, *self.axes, "value"]
        for strip in self.strips:
            for panel in strip.panels:
                i, j = np.nonzero(~np.isnan(panel.values))
                columns = (panel.nodes[0][i], panel.nodes[1][j], panel.values[i, j])
                for row in zip(*(column.tolist() for column in columns), strict=True):
                    yield f"{strip.role} {strip.field}".strip(), panel.key, *row

    def _layout(self, aspect: float) -> _Layout:
        strips, count = len(self.strips), len(self.strips[0].panels)
        if strips > 1:
            choices = [_Layout(strips, 1, count, False, aspect)]
            choices += [_Layout(strips, count, 1, True, aspect)] * (aspect < 1)
        else:
            fewest = min(count, 3 if aspect > 0.5 else 1)
            rows = {math.ceil(count / columns) for columns in range(fewest, count + 1)}
            choices = [_Layout(1, n, math.ceil(count / n), False, aspect) for n in sorted(rows)]
            # Larger panels are not worth a second row while one row keeps them legible.
            if choices[0].width * aspect**0.5 >= 1.2:
                return choices[0]
        return max(choices, key=lambda layout: layout.merit)

    def _label(
        self, axes: Axes, shown: Sequence[bool], limits: list[np.ndarray], inches: list[float]
    ) -> None:
        for index, axis in enumerate((axes.xaxis, axes.yaxis)):
            if not shown[index]:
                axis.set_visible(False)
                continue
            # A label at the very end would run into that of the next panel.
            share = max(1 - 0.16 / inches[index], 0.8) if index == 0 else 1
            low, high = limits[index].mean() + np.ptp(limits[index]) * share * np.r_[-0.5, 0.5]
            fit_ticks(axis, low, high, inches[index] * share)
            axis.set_label_text(f"{self.axes[index]} ({self.length_unit})")


def _paint(axes: Axes, panel: Panel, colours: ScalarMappable) -> None:
    order = [np.argsort(nodes) for nodes in panel.nodes]
    x, y = (edges(np.sort(nodes)) for nodes in panel.nodes)
    values = panel.values[np.ix_(*order)]
    fill_cells(axes, x, y, values.T, colours)
    # The wall is every side that a filled cell shares with a blank one.
    blank = np.isnan(values)
    (i, j), (k, m) = np.nonzero(blank[1:] ^ blank[:-1]), np.nonzero(blank[:, 1:] ^ blank[:, :-1])
    starts = np.r_[x[i + 1], x[k]], np.r_[y[j], y[m + 1]]
    stops = np.r_[x[i + 1], x[k + 1]], np.r_[y[j + 1], y[m + 1]]
    lines = (np.c_[a, b, a * np.nan].ravel() for a, b in zip(starts, stops, strict=True))
    axes.plot(*lines, color="black", linewidth=0.5)
    axes.set_title(panel.title, fontsize=7.5, y=1)
    axes.spines[:].set_color("0.7")


def _colour_bar(
    axes: Axes, strip: Strip, colours: ScalarMappable, ends: str, inches: list[float]
) -> None:
    lying, length = inches[0] > inches[1], max(inches)
    orientation = "horizontal" if lying else "vertical"
    bar = axes.figure.colorbar(colours, axes, orientation=orientation, extend=ends)
    low, high = colours.get_clim()
    fit_ticks(axes.xaxis if lying else axes.yaxis, low, high, 0.9 * length)
    bar.set_label(wrapped(strip.label, length + 0.1, 1 if lying else 3))
