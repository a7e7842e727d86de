"""What the VTK formats share: vectors, hidden nodes and cells, and the grid in three dimensions."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lvmodes.exporting.series import Fields, Series, encoded, interleaved
from lvmodes.exporting.zlib_stream import compress
from lvmodes.fields import AXES, VELOCITY, quantity_of

GHOSTS = "vtkGhostType"
_HIDDEN_POINT, _HIDDEN_CELL = np.uint8(2), np.uint8(32)  # of vtkDataSetAttributes
_EVEN = 1e-4  # of the spacing: how far a node of an image may lie from its stored place


class Packed(NamedTuple):
    """One array at one step, x running fastest, as a zlib stream."""

    dtype: np.dtype
    components: int
    nbytes: int  # before compression
    data: bytes

    @classmethod
    def of(cls, block: np.ndarray) -> "Packed":
        """From (..., component) in C order."""
        return cls(block.dtype, block.shape[-1], block.nbytes, compress(block))


Step = dict[str, dict[str, Packed]]  # under PointData and CellData, the arrays by name


@dataclass(frozen=True)
class Grid:
    """Always x, y and z. An axis that the series lacks has one node, at 0."""

    nodes: list[np.ndarray]

    @classmethod
    def of(cls, series: Series) -> "Grid":
        return cls([series.coordinates.get(axis, np.zeros(1)) for axis in AXES])

    @property
    def shape(self) -> list[int]:
        return [len(axis) for axis in self.nodes]

    @property
    def extent(self) -> list[int]:
        return [end for size in self.shape for end in (0, size - 1)]

    @property
    def origin(self) -> list[float]:
        return [float(axis[0]) for axis in self.nodes]

    @property
    def spacing(self) -> list[float]:
        return [float(np.ptp(axis)) / max(len(axis) - 1, 1) or 1.0 for axis in self.nodes]

    @property
    def is_even(self) -> bool:
        return all(
            np.allclose(axis, np.linspace(axis[0], axis[-1], len(axis)), 0, _EVEN * spacing)
            for axis, spacing in zip(self.nodes, self.spacing, strict=True)
        )


def corners(values: np.ndarray) -> list[np.ndarray]:
    """Nodal `values` over (z, y, x) at each corner of every cell, in the order of a VTK voxel."""
    sides = [(np.s_[:-1], np.s_[1:]) if size > 1 else (np.s_[:],) for size in values.shape]
    return [values[corner] for corner in itertools.product(*sides)]


def packed_steps(series: Series) -> Iterator[Step]:
    """The arrays of each step. Those that never change are packed once."""
    arrays = _arrays(series)
    fixed: dict[str, Packed] = {}
    if series.mean is not None:
        means = _pack(arrays, series.mean).items()
        fixed = {_unused(f"{name}_mean", arrays): packed for name, packed in means}
    stacks = [series.values]
    if series.mask and series.mask.count == len(series.steps):
        stacks.append(series.mask)
    hidden = _hidden(*next(series.mask.read())) if series.mask and len(stacks) == 1 else ({}, {})

    def encode(fields: Fields, masks: Fields = ()) -> Step:
        points, cells = _hidden(*masks) if masks else hidden
        return {"PointData": _pack(arrays, fields) | fixed | points, "CellData": cells}

    steps = zip(*(stack.read() for stack in stacks), strict=True)
    return encoded(encode, steps, len(series.steps), series.workers)


def _arrays(series: Series) -> dict[str, list[int | None]]:
    """For each VTK array, the fields that are its components. None is a component of zeros.

    Only a component across a plane may be missing: anywhere else, a zero would be false.
    """
    along = [size > 1 for size in Grid.of(series).shape]
    arrays: dict[str, list[int | None]] = {}
    for index, field in enumerate(series.fields):
        name = quantity_of(field)
        parts = VELOCITY if field in VELOCITY else [f"{name}_{axis}" for axis in AXES]
        found = [series.fields.index(part) if part in series.fields else None for part in parts]
        whole = all(i is not None for i, needed in zip(found, along, strict=True) if needed)
        if index not in found or not whole or found.count(None) > 1:
            arrays[_unused(field, arrays)] = [index]
        elif found not in arrays.values():
            arrays[_unused(name, [*arrays, *series.fields])] = found
    return arrays


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken or name in ("", GHOSTS) else name


def _pack(arrays: dict[str, list[int | None]], fields: Fields) -> dict[str, Packed]:
    zeros = np.broadcast_to(fields[0].dtype.type(0), fields[0].shape)
    return {
        name: Packed.of(interleaved([zeros if i is None else fields[i] for i in parts]))
        for name, parts in arrays.items()
    }


def _hidden(mask: np.ndarray) -> tuple[dict[str, Packed], dict[str, Packed]]:
    """The ghost arrays of the points and of the cells: each of VTK's filters heeds one of them."""
    ghost = ~np.ascontiguousarray(mask.T)
    touched = np.logical_or.reduce(corners(ghost))
    return (
        {GHOSTS: Packed.of((ghost * _HIDDEN_POINT)[..., None])},
        {GHOSTS: Packed.of((touched * _HIDDEN_CELL)[..., None])},
    )
