"""Fields that lie on a grid already: which array, which axis is which, and at what coordinates."""

import json
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.fields import AXES, VELOCITY, expand_velocity, parse_fields
from lvmodes.readers.array_files import Stored
from lvmodes.readers.names import store_name

VARIABLE, TIME = "variable", "time"
LAYOUT = "lvmodes_layout"
_AXIS_NAMES = {
    **dict.fromkeys((VARIABLE, "var", "v", "field", "component", "c"), VARIABLE),
    **dict.fromkeys((TIME, "t"), TIME),
    **{axis: axis for axis in AXES},
}


class Layout(NamedTuple):
    """How `export` arranged a file. The file holds it as the bytes of its JSON, named `LAYOUT`."""

    array: str
    axes: list[str]
    fields: list[str]

    def as_array(self) -> np.ndarray:
        return np.frombuffer(json.dumps(self._asdict()).encode(), np.uint8)

    @classmethod
    def of(
        cls, path: Path, stored: Mapping[str, Stored], names: Sequence[str] | None
    ) -> "Layout | None":
        """None if the file is no export, or if `names` asks for other arrays than its main one."""
        if LAYOUT not in stored:
            return None
        try:
            layout = cls(**json.loads(stored[LAYOUT].whole().astype(np.uint8).tobytes()))
        except (ValueError, TypeError):
            raise DataError(f"The {LAYOUT} in {path} is damaged. Export it again.") from None
        return layout if list(names or []) in ([], [layout.array]) else None

    def check(self, path: Path, axes: Sequence[str] | None) -> None:
        if "mode" in self.axes or len(set(self.axes) & set(AXES)) < 2:
            raise UsageError(
                f"{path} holds {self.array} over ({', '.join(self.axes)}), which is not a series "
                "of snapshots. Export the result of lvmodes reconstruct instead."
            )
        if axes and list(axes) != self.axes:
            raise UsageError(f"{path} is an export that names its own axes. Leave out --axes.")


def parse_axes(axes: str | Sequence[str]) -> list[str]:
    words = axes.split(",") if isinstance(axes, str) else axes
    names = [_AXIS_NAMES.get(word.strip().lower(), "") for word in words]
    if "" in names or len(set(names)) < len(names) or not {"x", "y"} <= set(names):
        raise UsageError(
            f"--axes takes x, y and any of z, time and variable, each once, not {axes!r}."
        )
    return names


def leaf(name: str) -> str:
    return name.rpartition("/")[2].lower()


class Tensor:
    """The arrays `names` of one file: one with an axis of variables, or one for each field."""

    def __init__(
        self,
        path: Path,
        stored: Mapping[str, Stored],
        names: Sequence[str] | None,
        axes: Sequence[str] | None,
    ) -> None:
        self.path, self._stored = path, stored
        self._layout = Layout.of(path, stored, names)
        if self._layout:
            self._layout.check(path, axes)
            names, axes = [self._layout.array], self._layout.axes
        self.names = list(names or self._main_arrays())
        if unknown := [name for name in self.names if name not in stored]:
            raise DataError(
                f"{path} has no array {unknown[0]}. Choose --array from: {self._list()}."
            )
        self._arrays = [stored[name] for name in self.names]
        if len({array.shape for array in self._arrays}) > 1:
            raise DataError(
                f"The arrays of {path} differ in shape: {self._list()}. Choose --array."
            )
        shape = self._arrays[0].shape
        self.axes = list(axes or self._usual_axes(shape))
        if len(self.axes) != len(shape):
            raise UsageError(f"--axes names {len(self.axes)} axes, and {path} has {self._list()}.")
        self.sizes = {VARIABLE: 1, TIME: 1} | dict(zip(self.axes, shape, strict=True))
        self.space = {axis: self.sizes[axis] for axis in AXES if axis in self.sizes}
        if not math.prod(shape):
            raise DataError(f"{path} holds an empty array. Save it again.")

    @property
    def whole_bytes(self) -> int:
        """What its format makes any read load."""
        return sum(8 * math.prod(array.shape) for array in self._arrays if array.whole_only)

    @property
    def reads_steps_singly(self) -> bool:
        """Whether one snapshot can be read without a pass over the others."""
        outer = {array.outer_axis for array in self._arrays}
        return TIME not in self.axes or outer == {self.axes.index(TIME)}

    def fields(self, wanted: str | Sequence[str] | None) -> list[str]:
        """The store's name for each variable."""
        count, dimension = self.sizes[VARIABLE] * len(self.names), len(self.space)
        if wanted is None and self._layout:
            wanted = self._layout.fields
        elif wanted is None and VARIABLE not in self.axes and self.path.suffix.lower() != ".npy":
            wanted = [name.rpartition("/")[2] for name in self.names]
        elif wanted is None and count == dimension:
            wanted = "velocity"
        names = expand_velocity(parse_fields(wanted), dimension) if wanted else []
        if len(names) != count:
            raise UsageError(
                f"{self.path} has {count} variables on a {dimension}D grid. Name them in order "
                f"with --fields, as in {','.join([*VELOCITY[:dimension], 'p'][-count:])}."
            )
        return [name if name in (*VELOCITY, "p") else store_name(name) for name in names]

    def read(self, times: slice) -> list[np.ndarray]:
        """Each variable over (time, x, y[, z])."""
        cuts = tuple(times if axis == TIME else slice(None) for axis in self.axes)
        added = [axis for axis in (VARIABLE, TIME) if axis not in self.axes]
        order = [[*self.axes, *added].index(axis) for axis in (VARIABLE, TIME, *self.space)]
        parts = [array.read(cuts)[(..., *[None] * len(added))] for array in self._arrays]
        # In other files, a mask may as well be true outside the fluid.
        if self._layout and "mask" in self._stored:
            parts = [np.where(self._stored["mask"].read(cuts[1:]), parts[0], np.float32("nan"))]
        return [variable for part in parts for variable in part.transpose(order)]

    def coordinate(self, axis: str) -> np.ndarray | None:
        """From the file's array named like the axis, such as x or x_mm; also from a meshgrid."""
        starts, size = (TIME, "t", "times") if axis == TIME else (axis,), self.sizes[axis]
        largest = max(math.prod(self.space.values()), size)
        found = [
            name
            for name, array in self._stored.items()
            if name not in self.names
            and leaf(name).partition("_")[0] in starts
            and min(size, 2) <= math.prod(array.shape) <= largest
        ]
        found = [name for name in found if leaf(name) in starts] or found * (size > 1)
        lines = {name: line for name in found if (line := self._line(name, axis)) is not None}
        remedy = "give the grid with --spacing, --bounds or --dt"
        if found and not lines:
            raise DataError(
                f"The {found[0]} in {self.path} does not run along the {size} positions of the "
                f"axis {axis}. Check --axes, or {remedy}."
            )
        if not all(np.allclose(a, b, 1e-6, 0) for a, b in pairwise(lines.values())):
            raise DataError(
                f"{self.path} has {' and '.join(lines)}, which differ, for the axis {axis}. Save "
                f"only one, or {remedy}."
            )
        return next(iter(lines.values()), None)

    def _line(self, name: str, axis: str) -> np.ndarray | None:
        """The positions in the array `name`, if it runs along `axis`."""
        values = self._stored[name].whole().astype(np.float64)
        varying = [i for i in range(values.ndim) if np.ptp(values, axis=i).any()]
        line = values[tuple(slice(None) if i in varying else 0 for i in range(values.ndim))]
        in_space = [name for name in self.axes if name in self.space]
        is_meshgrid = values.ndim == len(in_space) and min(values.shape) > 1 and axis != TIME
        crosswise = is_meshgrid and varying != [in_space.index(axis)]
        fits = line.size == self.sizes[axis] and line.ndim <= 1 and not crosswise
        return np.ravel(line) if fits else None

    def scalar(self, name: str) -> float | None:
        array = self._stored.get(name)
        return float(array.whole().item()) if array and math.prod(array.shape) == 1 else None

    def _main_arrays(self) -> list[str]:
        named = [
            [name for name in self._stored if leaf(name) in spellings]
            for spellings in (["u"], ["v"], ["w"], ["p", "pressure"])
        ]
        if named[0] and named[1] and max(map(len, named)) == 1:
            return [names[0] for names in named if names]
        sizes = {name: math.prod(array.shape) for name, array in self._stored.items()}
        largest = [name for name, size in sizes.items() if size == max(sizes.values())]
        if not largest:
            raise DataError(f"{self.path} has no array of numbers. Save them outside any struct.")
        if len(largest) > 1:
            raise UsageError(f"{self.path} has {self._list()}. Choose with --array.")
        return largest

    def _usual_axes(self, shape: Sequence[int]) -> list[str]:
        """Only the order (variable, x, y[, z], time) is assumed, and only where no other fits."""
        if len(self.names) == 1 and len(shape) in (4, 5) and shape[0] <= 4 < min(shape[1:]):
            return [VARIABLE, *AXES[: len(shape) - 2], TIME]
        raise UsageError(
            f"{self.path} has {self._list()}. Name its axes in order with --axes, as in "
            "time,x,y,variable."
        )

    def _list(self) -> str:
        shapes = (f"{name} ({' x '.join(map(str, a.shape))})" for name, a in self._stored.items())
        return ", ".join(shapes)
