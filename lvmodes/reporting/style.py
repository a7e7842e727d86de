"""The look of every figure: sized for a journal's full width, with text that stays editable."""

import io
import textwrap
import warnings
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import FuncFormatter, MaxNLocator

from lvmodes.reporting.content import Drawing

WIDTH, HEIGHT = 7.2, 9.0  # the most, in inches
CHARACTER = 0.066  # the width of a typical one, in inches
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # a name with $ in it is only a name
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.linewidth": 0.5,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.2,
    "image.interpolation": "none",
    "pdf.fonttype": 42,  # publishers refuse Type 3
    **{f"{axis}tick.major.{key}": 2 for axis in "xy" for key in ("size", "pad")},
    **{f"{axis}tick.{rank}.width": 0.5 for axis in "xy" for rank in ("major", "minor")},
}


def render(drawing: Drawing, *formats: tuple[str, int]) -> list[bytes]:
    """The file for each format and resolution, whatever the user's matplotlibrc says."""
    files = []
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the caption has the name too
        figure = drawing.draw()
        for kind, dpi in formats:
            file, undated = io.BytesIO(), {"CreationDate": None} if kind == "pdf" else None
            figure.savefig(file, format=kind, dpi=dpi, metadata=undated)
            files.append(file.getvalue())
    return files


def number(value: float) -> str:
    """As it is typeset: a true minus, and a power of ten for the very large and the very small."""
    if value == 0 or 1e-3 <= abs(value) < 1e6:
        return f"{value:.8g}".replace("-", "\N{MINUS SIGN}")
    digits, exponent = f"{value:.7e}".split("e")
    factor = f"{number(float(digits))}\N{MULTIPLICATION SIGN}" if float(digits) != 1 else ""
    return f"{factor}10{str(int(exponent)).translate(_SUPERSCRIPTS)}"


def numbers(unit: float = 1) -> FuncFormatter:
    return FuncFormatter(lambda value, _: number(value / unit))


def fit_ticks(axis: Axis, low: float, high: float, inches: float, integer: bool = False) -> None:
    """Round ticks from `low` to `high`: as many as can be read along an axis of that length.

    One tick gives no scale, so it stands alone only where no two have room.
    """

    def legible(ticks: np.ndarray) -> bool:
        lengths = np.array([len(number(tick)) for tick in ticks])
        across = CHARACTER * ((lengths[1:] + lengths[:-1]) / 2 + 1.2)
        needed = across if isinstance(axis, XAxis) else 0.17
        return bool((np.diff(ticks) * inches >= needed * (high - low)).all())

    choices: list[np.ndarray] = []
    for bins in range(6, 0, -1):
        locator = MaxNLocator(bins, steps=[1, 2, 5, 10], integer=integer, min_n_ticks=1)
        ticks = np.array([tick for tick in locator.tick_values(low, high) if low <= tick <= high])
        ticks[np.abs(ticks) < 1e-9 * (high - low)] = 0
        choices += [ticks] * (len(ticks) > 1 or not choices)
    last = choices[-1]
    ticks = next(filter(legible, [*choices, last[-2:], last[[0, -1]]]), last[:1])
    axis.set_ticks(ticks, [number(tick) for tick in ticks])


def wrapped(text: str, inches: float, lines: int = 1) -> str:
    """`text` on at most so many lines. Names differ at their ends, so the middle is what goes."""
    room, keep = max(int(inches / CHARACTER), 8), len(text)
    short = text
    while len(found := textwrap.wrap(short, room)) > lines:
        keep = min(keep - 1, room * lines)
        short = f"{text[: keep // 2]}…{text[keep // 2 - keep :]}"
    return "\n".join(found)


def fill_cells(
    axes: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray, colours: ScalarMappable
) -> None:
    """Colour the cells between the borders `x` and `y`. `values` over (y, x) are blank if NaN."""
    low, high = colours.get_clim()
    axes.pcolorfast(x, y, np.ma.masked_invalid(values), cmap=colours.cmap, vmin=low, vmax=high)


def edges(nodes: np.ndarray) -> np.ndarray:
    """The n + 1 borders of the cells around n nodes."""
    if len(nodes) == 1:
        return nodes[0] + np.array([-0.5, 0.5])
    beyond = np.r_[2 * nodes[0] - nodes[1], nodes, 2 * nodes[-1] - nodes[-2]]
    return (beyond[1:] + beyond[:-1]) / 2
