"""Passes over a snapshot store, one slab of space over all time after another."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from lvmodes.errors import DataError
from lvmodes.fields import quantity_of
from lvmodes.modal.centring import Centring
from lvmodes.modal.columns import in_runs, picked
from lvmodes.modal.gram import DenseGram, FactoredGram, Gram, block_columns
from lvmodes.modal.moments import Moments
from lvmodes.modal.scores import ErrorSums
from lvmodes.parallel import ordered_map
from lvmodes.progress import track
from lvmodes.resources import Resources
from lvmodes.store.snapshots import Snapshots
from lvmodes.store.tiling import slabs

Value = TypeVar("Value")

# Per value of a slab: as read, without its idle columns, its mask, and two arrays of results.
_BYTES_PER_VALUE = 18
_FEWEST_NODES = 64
# Dropping idle columns costs a copy, which a smaller share of them would not repay.
_WORTHWHILE_IDLE_SHARE = 0.1


class Block(NamedTuple):
    """One field in one slab, without most nodes at which it is always zero."""

    values: np.ndarray  # (K, n)
    columns: np.ndarray | slice  # where those n nodes lie in the flattened slab


class SlabStream:
    """Reads `fields` of `source` in slabs that keep a pass within the memory budget.

    The budget covers the Gram matrices of `moments` and their eigenvectors.
    """

    def __init__(
        self, source: Snapshots, fields: Sequence[str], centring: Centring, resources: Resources
    ) -> None:
        self.source, self.fields, self.centring = source, list(fields), centring
        self._cores = resources.workers
        self._active: dict[tuple[str, int], np.ndarray] = {}  # a bit per node
        size, values = len(source.times), math.prod(source.shape) * len(fields)
        rows, quantities = size + centring.count, len(set(map(quantity_of, fields)))
        self._gram: type[Gram] = FactoredGram if values < size else DenseGram
        matrix = 8 * rows * min(rows, values)
        shared = (quantities + 3) * matrix
        products = (2 * quantities + 2) * matrix + 8 * rows * min(block_columns(size), values)
        per_node = _BYTES_PER_VALUE * rows
        held = source.hold(fields, (resources.array_memory - shared - products) // 2)
        shared += held
        # For work between passes, beside the snapshots that are held and the Gram matrices.
        self.spare = replace(resources, memory=resources.memory - held - quantities * matrix)
        room = resources.array_memory - shared - products
        self.slab = source.slab(max(room // per_node, _FEWEST_NODES))
        self.regions = slabs(source.shape, self.slab)
        each = products + per_node * math.prod(self.slab)
        fitting = resources.workers_within(
            shared=shared,
            each=each,
            job=f"Decomposing {size} snapshots",
            remedy="use fewer snapshots",
        )
        self._workers = min(fitting, len(self.regions))

    def map(self, description: str, function: Callable[[int], Value]) -> Iterator[Value]:
        """`function` of the number of each slab, in order."""
        numbers = range(len(self.regions))
        with track(description, len(numbers)) as advance:
            for value in ordered_map(function, numbers, self._workers, self._cores):
                advance(1)
                yield value

    def block(self, field: str, slab: int) -> Block:
        values = _flat(self.source.read(field, self.regions[slab]))
        if (field, slab) not in self._active:
            # A node can only be idle if it is zero in the first snapshot.
            promising = np.mean(values[0] == 0) > _WORTHWHILE_IDLE_SHARE
            active = (values != 0).any(axis=0) if promising else np.ones(values.shape[1], bool)
            self._active[field, slab] = np.packbits(active)
        columns = in_runs(np.unpackbits(self._active[field, slab], count=values.shape[1]))
        if len(columns) < (1 - _WORTHWHILE_IDLE_SHARE) * values.shape[1]:
            return Block(picked(values, columns), columns)
        return Block(values, slice(None))

    def mask(self, slab: int) -> np.ndarray:
        """True in the fluid, over (time, node of the slab)."""
        return _flat(self.source.read_mask(self.regions[slab]))

    def moments(self, train: int) -> Moments:
        """One pass: the inner products of the snapshots, of which the first `train` are fitted."""
        grams: dict[str, Gram] = {}
        fluid_nodes = np.zeros(len(self.source.times))
        for partial, fluid in self.map("Correlating snapshots", self._products):
            fluid_nodes += fluid
            for quantity, gram in partial.items():
                _accumulate(grams, quantity, gram)
        if self.source.nan_marks_ghosts and not fluid_nodes.all():
            time = self.source.times[fluid_nodes.argmin()]
            raise DataError(f"{self.source.path} is all NaN at time {time:g}. Leave that time out.")
        return Moments(grams, self.centring, train, fluid_nodes)

    def error_sums(
        self,
        moments: Moments,
        errors: Mapping[str, np.ndarray],
        ghost_errors: Mapping[str, np.ndarray],
        scales: Mapping[str, float],
        period: float | None,
    ) -> dict[str, ErrorSums]:
        """Set each quantity's errors, one per snapshot, beside their baselines, for `score`."""
        quantities = list(map(quantity_of, self.fields))
        return {
            quantity: ErrorSums(
                errors[quantity],
                ghost_errors[quantity],
                moments.baselines(quantity, self.source.times, period),
                math.prod(self.source.shape) * quantities.count(quantity),
                scale,
            )
            for quantity, scale in scales.items()
        }

    def _products(self, slab: int) -> tuple[dict[str, Gram], list[int]]:
        grams: dict[str, Gram] = {}
        for field in self.fields:
            values = self.block(field, slab).values
            with np.errstate(invalid="ignore"):
                gram = self._gram.of(values, self.centring)
            if not np.isfinite(gram.diagonal()).all():
                time = self.source.times[np.isfinite(values).all(axis=1).argmin()]
                raise DataError(
                    f"{self.source.path}: {field} is NaN or infinite in the fluid at time "
                    f"{time:g}. Repair those values, or set the mask to false there."
                )
            _accumulate(grams, quantity_of(field), gram)
        return grams, [int(np.count_nonzero(snapshot)) for snapshot in self.mask(slab)]


def grid_notes(source: Snapshots) -> list[str]:
    steps = {axis: np.diff(nodes) for axis, nodes in source.coordinates.items() if len(nodes) > 1}
    uneven = [axis for axis, step in steps.items() if not np.allclose(step, step[0], 0.01, 0)]
    if not uneven:
        return []
    return [
        f"The grid is unevenly spaced along {' and '.join(uneven)}. Every node counts the "
        "same, so fine regions weigh more than their volume."
    ]


def _accumulate(grams: dict[str, Gram], quantity: str, gram: Gram) -> None:
    if quantity in grams:
        grams[quantity].add(gram)
    else:
        grams[quantity] = gram


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)
