"""Plots of lines and points, side by side, with one legend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from lvmodes.reporting.style import COLOURS, WIDTH, number, numbers, wrapped

_MOST_MARKERS = 50
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^Dv"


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
    log: bool = False  # unless a value is zero, which a logarithmic axis would hide
    from_zero: bool = False
    stems: bool = False  # points on stalks from zero, instead of a line
    marks: Sequence[float] = ()  # faint vertical lines


@dataclass(frozen=True)
class Curves:
    plots: Sequence[Plot]

    def draw(self) -> Figure:
        names = list(dict.fromkeys(curve.name for plot in self.plots for curve in plot.curves))
        width = WIDTH if len(self.plots) > 1 else 0.65 * WIDTH
        abreast = int(np.clip(width // (0.062 * max(map(len, names)) + 0.55), 1, len(names)))
        legend = 0.18 * -(-len(names) // abreast) * (len(names) > 1)
        figure, handles = Figure((width, 2.4 + legend), layout="constrained"), {}
        for place, plot in enumerate(self.plots, 1):
            axes = figure.add_subplot(1, len(self.plots), place)
            for curve in plot.curves:
                handles[curve.name] = _trace(axes, plot, curve, names.index(curve.name))
            _finish(axes, plot)
        if legend:
            labels = [wrapped(name, width - 1) for name in handles]
            figure.legend(handles.values(), labels, loc="outside lower center", ncols=abreast)
        return figure

    def rows(self) -> Iterator[Sequence[object]]:
        yield ["quantity", "curve", self.plots[0].x_label, "value"]
        for plot in self.plots:
            for curve in plot.curves:
                points = zip(np.asarray(curve.x).tolist(), _floats(curve.y).tolist(), strict=True)
                yield from ((plot.y_label, curve.name, x, y) for x, y in points if not np.isnan(y))


def _floats(values: ArrayLike) -> np.ndarray:
    """None, which is a ratio to zero, becomes NaN."""
    return np.asarray(values, float)


def _trace(axes: Axes, plot: Plot, curve: Curve, index: int) -> Line2D:
    x, y, colour = np.asarray(curve.x), _floats(curve.y), COLOURS[index % len(COLOURS)]
    if plot.stems:
        axes.vlines(x, 0, y, colour, linewidth=0.6)
        axes.axhline(0, color="0.4", linewidth=0.5)
    # Dashes as well as colours, so that curves which coincide all show, and in grey print too.
    return axes.plot(
        x,
        y,
        color=colour,
        zorder=2 + 1 / len(x),  # a short curve may be the start of a long one
        linestyle="" if plot.stems else _DASHES[index % len(_DASHES)],
        marker=_MARKERS[index % len(_MARKERS)] if plot.stems or len(x) <= _MOST_MARKERS else "",
    )[0]


def _finish(axes: Axes, plot: Plot) -> None:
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
    unit = 10 ** np.floor(np.log10(np.abs(y).max(initial=0) or 1))
    if axes.get_yscale() == "log" or 1e-3 < unit < 1e5:
        unit = 1
    else:
        axes.set_title(f"\N{MULTIPLICATION SIGN} {number(unit)}", loc="left", fontsize=7)
    axes.xaxis.set_major_formatter(numbers())
    axes.yaxis.set_major_formatter(numbers(unit))
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
    axes.spines[["top", "right"]].set_visible(False)
