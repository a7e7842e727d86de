"""Plots of lines and points, side by side, with one legend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from lvmodes.reporting.style import COLOURS, NUMBERS, WIDTH, shortened

_MOST_MARKERS = 50
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^Dv"
_COLUMNS = 3


@dataclass(frozen=True)
class Curve:
    name: str  # curves of one name look alike in all plots
    x: ArrayLike
    y: ArrayLike


@dataclass(frozen=True)
class Plot:
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    title: str = ""
    log: bool = False  # unless a value is zero, which a logarithmic axis would hide
    from_zero: bool = False
    stems: bool = False  # points on stalks from zero, instead of a line
    marks: Sequence[float] = ()  # faint vertical lines


@dataclass(frozen=True)
class Curves:
    plots: Sequence[Plot]

    def draw(self) -> Figure:
        names = list(dict.fromkeys(curve.name for plot in self.plots for curve in plot.curves))
        rows = -(-len(self.plots) // _COLUMNS)
        columns = -(-len(self.plots) // rows)
        width = WIDTH if columns > 1 else 0.65 * WIDTH
        abreast = int(np.clip(width // (0.07 * max(map(len, names)) + 0.6), 1, len(names)))
        legend = 0.18 * -(-len(names) // abreast) * (len(names) > 1)
        figure, handles = Figure((width, 2.3 * rows + legend), layout="constrained"), {}
        for place, plot in enumerate(self.plots, 1):
            axes = figure.add_subplot(rows, columns, place)
            for curve in plot.curves:
                handles[curve.name] = _trace(axes, plot, curve, names.index(curve.name))
            _finish(axes, plot, width / columns)
        if legend:
            labels = [shortened(name, width - 1) for name in handles]
            figure.legend(handles.values(), labels, loc="outside lower center", ncols=abreast)
        return figure

    def rows(self) -> Iterator[Sequence[object]]:
        yield ["quantity", "curve", self.plots[0].x_label, "value"]
        for plot in self.plots:
            quantity = f"{plot.title}: {plot.y_label}" if plot.title else plot.y_label
            for curve in plot.curves:
                points = zip(np.asarray(curve.x).tolist(), _floats(curve.y).tolist(), strict=True)
                yield from ((quantity, curve.name, x, y) for x, y in points if not np.isnan(y))


def _floats(values: ArrayLike) -> np.ndarray:
    """None, which is a ratio to zero, becomes NaN."""
    return np.asarray(values, float)


def _trace(axes: Axes, plot: Plot, curve: Curve, index: int) -> object:
    x, y, colour = np.asarray(curve.x), _floats(curve.y), COLOURS[index % len(COLOURS)]
    if plot.stems:
        axes.vlines(x, 0, y, colour, linewidth=0.6)
        axes.axhline(0, color="0.4", linewidth=0.5)
    # Dashes as well as colours, so that curves which coincide all show, and in grey print too.
    return axes.plot(
        x,
        y,
        color=colour,
        linestyle="" if plot.stems else _DASHES[index % len(_DASHES)],
        marker=_MARKERS[index % len(_MARKERS)] if plot.stems or len(x) <= _MOST_MARKERS else "",
    )[0]


def _finish(axes: Axes, plot: Plot, inches: float) -> None:
    x = np.concatenate([np.asarray(curve.x) for curve in plot.curves])
    y = np.concatenate([_floats(curve.y) for curve in plot.curves])
    y = y[np.isfinite(y)]
    if plot.log and len(y) and y.min() > 0 and y.max() > 10 * y.min():
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter(NullFormatter())
        if y.max() < 100 * y.min():
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif plot.log or plot.from_zero:
        axes.set_ylim(0, 1.06 * y.max(initial=0) or 1)
    whole = x.dtype.kind in "iu"
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))
    for mark in plot.marks:
        axes.axvline(mark, color="0.82", linewidth=0.6, zorder=0)
    axes.xaxis.set_major_formatter(NUMBERS)
    axes.yaxis.set_major_formatter(NUMBERS)
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label, title=shortened(plot.title, inches - 0.6))
    axes.spines[["top", "right"]].set_visible(False)
