"""MAC matrices above the spectra of the chronos: methods side by side, on one colour scale."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from lvmodes.reporting.style import WIDTH, edges, fill_cells, fit_ticks, wrapped

MOST_ABREAST = 5
_LEFT, _RIGHT, _TOP, _BELOW, _GAP = 0.45, 0.65, 0.35, 0.45, 0.3  # inches
_LARGEST = 2.6
_BINS_PER_INCH = 60  # any finer, and a sharp peak would fall between the pixels


@dataclass(frozen=True)
class Method:
    """Dead modes are NaN throughout."""

    name: str
    mac: np.ndarray  # (r, r)
    frequency_label: str
    frequency: np.ndarray  # (F,), empty if there is no spectrum
    amplitude: np.ndarray  # (r, F)

    @property
    def relative(self) -> np.ndarray:
        """Each mode's amplitudes over its largest."""
        peaks = self.amplitude.max(axis=1, keepdims=True, initial=0)
        return self.amplitude / np.where(peaks > 0, peaks, 1)


@dataclass(frozen=True)
class Matrices:
    methods: Sequence[Method]

    def draw(self) -> Figure:
        count, rows = len(self.methods), 1 + any(len(m.frequency) for m in self.methods)
        side = min((WIDTH - _LEFT - _RIGHT + _GAP) / count - _GAP, _LARGEST)
        size = _LEFT + count * (side + _GAP) - _GAP + _RIGHT, _TOP + rows * (side + _BELOW)
        figure, colours = Figure(size), ScalarMappable(Normalize(0, 1), "viridis")

        def add(left: float, row: int, width: float = side) -> Axes:
            bottom = size[1] - _TOP - side - row * (side + _BELOW)
            return figure.add_axes(tuple([left, bottom, width, side] / np.tile(size, 2)))

        for place, method in enumerate(self.methods):
            left, modes = _LEFT + place * (side + _GAP), np.arange(1, len(method.mac) + 1)
            panels = [add(left, 0)]
            _paint(panels[0], edges(modes), method.mac, colours, side)
            fit_ticks(panels[0].xaxis, 1, modes[-1] + 0.4, side, integer=True)
            panels[0].set(xlabel="mode", title=wrapped(method.name, side + _GAP, 2))
            if len(method.frequency):
                panels.append(add(left, 1))
                borders, relative = _pooled(method, int(side * _BINS_PER_INCH))
                _paint(panels[1], borders, relative, colours, side)
                fit_ticks(panels[1].xaxis, 0, method.frequency[-1], side)
                panels[1].set_xlabel(method.frequency_label)
            for axes in panels if place == 0 else ():
                axes.set_ylabel("mode")
        for row, label in enumerate(["MAC", "amplitude / largest"][:rows]):
            bar = add(size[0] - _RIGHT + 0.1, row, 0.08)
            figure.colorbar(colours, bar, label=label, ticks=[0, 0.2, 0.4, 0.6, 0.8, 1])
        return figure

    def rows(self) -> Iterator[Sequence[object]]:
        yield ["store", "quantity", "mode", "other_mode", "frequency", "value"]
        for method in self.methods:
            for i, j in np.argwhere(~np.isnan(method.mac)).tolist():
                yield method.name, "mac", i + 1, j + 1, None, float(method.mac[i, j])
            spectra = {"amplitude": method.amplitude, "relative_amplitude": method.relative}
            for name, values in spectra.items():
                for i, j in np.argwhere(~np.isnan(values)).tolist():
                    frequency = float(method.frequency[j])
                    yield method.name, name, i + 1, None, frequency, float(values[i, j])


def _pooled(method: Method, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The borders of at most `most` bands of frequency, and the largest amplitude in each."""
    count = len(method.frequency)
    starts = np.arange(0, count, math.ceil(count / most))
    return edges(method.frequency)[[*starts, count]], np.maximum.reduceat(
        method.relative, starts, 1
    )


def _paint(
    axes: Axes, borders: np.ndarray, values: np.ndarray, colours: ScalarMappable, side: float
) -> None:
    rank = len(values)
    fill_cells(axes, borders, np.arange(rank + 1) + 0.5, values, colours)
    fit_ticks(axes.yaxis, 1, rank + 0.4, side, integer=True)
    axes.set(xlim=borders[[0, -1]], ylim=(rank + 0.5, 0.5))
