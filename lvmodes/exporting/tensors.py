"""The arrays of an .npz or .mat file, in the axis order (variable, x, y[, z], time).

In Fortran's memory order a step of such an array is contiguous, so it can be written by itself.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lvmodes.exporting.series import Series, Stack, encoded, interleaved
from lvmodes.readers.tensor import LAYOUT, TIME, VARIABLE, Layout


@dataclass(frozen=True)
class LargeArray:
    shape: tuple[int, ...]
    dtype: np.dtype
    stack: Stack
    workers: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def blocks(self) -> Iterator[np.ndarray]:
        """Its bytes in Fortran's order, a step at a time."""
        steps = encoded(interleaved, zip(self.stack.read()), self.stack.count, self.workers)
        return map(np.ravel, steps)


def large_arrays(series: Series) -> dict[str, LargeArray]:
    step = (len(series.fields), *series.shape)
    stacks = {series.name: series.values, "phase_mean": series.phase_mean}
    arrays = {
        name: LargeArray((*step, stack.count), series.dtype, stack, series.workers)
        for name, stack in stacks.items()
        if stack
    }
    if mask := series.mask:
        shape = series.shape if series.step_name == "mode" else (*series.shape, mask.count)
        arrays["mask"] = LargeArray(shape, np.dtype(bool), mask, series.workers)
    return arrays


def small_arrays(series: Series) -> dict[str, np.ndarray]:
    axes = [VARIABLE, *series.coordinates, "mode" if series.step_name == "mode" else TIME]
    return {
        **series.coordinates,
        series.step_name: series.steps,
        **series.tables,
        **({} if series.mean is None else {"mean": np.stack(series.mean)}),
        LAYOUT: Layout(series.name, axes, series.fields).as_array(),
    }
