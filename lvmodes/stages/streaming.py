"""Passes over a snapshot store, one slab of space over all time after another."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lvmodes.errors import DataError
from lvmodes.fields import quantity_of
from lvmodes.modal.centring import Centring
from lvmodes.modal.columns import in_runs, picked
from lvmodes.modal.gram import DenseGram, FactoredGram, Gram, block_columns
from lvmodes.modal.moments import Moments
from lvmodes.modal.scores import ErrorSums
from lvmodes.parallel import Crew
from lvmodes.progress import track
from lvmodes.resources import Resources
from lvmodes.stages.scoring import error_sums, not_finite
from lvmodes.stopping import Stopped, notice_of_stop
from lvmodes.store.checkpoint import Checkpoint
from lvmodes.store.snapshots import Snapshots
from lvmodes.tiling import slabs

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
        self,
        source: Snapshots,
        fields: Sequence[str],
        centring: Centring,
        resources: Resources,
        crew: Crew | None = None,
    ) -> None:
        self.source, self.fields, self.centring = source, list(fields), centring
        self._crew = crew = crew or Crew(resources)
        self._active: dict[tuple[str, int], np.ndarray] = {}  # a bit per node
        size, values = len(source.times), math.prod(source.shape) * len(fields)
        rows, quantities = size + centring.count, len(set(map(quantity_of, fields)))
        self._gram: type[Gram] = FactoredGram if values < size else DenseGram
        matrix = 8 * rows * min(rows, values)
        shared = (quantities + 3) * matrix
        products = (2 * quantities + 2) * matrix + 8 * rows * min(block_columns(size), values)
        per_node = _BYTES_PER_VALUE * rows
        job = {"job": f"Decomposing {size} snapshots", "remedy": "use fewer snapshots"}
        held = 0
        if crew.remote:  # the sums stay here, and each task holds one more
            resources.workers_within(shared=shared, each=quantities * matrix, **job)
            shared, products = 0, products + quantities * matrix
        else:
            held = source.hold(fields, (resources.array_memory - shared - products) // 2)
        shared += held
        # For work between passes, beside the snapshots that are held and the Gram matrices.
        self.spare = replace(resources, memory=resources.memory - held - quantities * matrix)
        room = crew.resources.array_memory - shared - products
        self.slab = source.slab(max(room // per_node, _FEWEST_NODES))
        self.regions = slabs(source.shape, self.slab)
        each = products + per_node * math.prod(self.slab)
        fitting = crew.resources.workers_within(shared=shared, each=each, **job)
        self._workers = min(fitting, len(self.regions))

    def __getstate__(self) -> dict[str, Any]:
        """What a Dask worker needs: it reads slabs, and starts no passes."""
        return vars(self) | {"_crew": None}

    def map(
        self,
        description: str,
        function: Callable[[int], Value],
        numbers: Sequence[int] | None = None,
    ) -> Iterator[Value]:
        """`function` of each of `numbers`, by default those of all the slabs, in order."""
        numbers = range(len(self.regions)) if numbers is None else numbers
        with track(description, len(numbers)) as advance:
            for value in self._crew.map(function, numbers, self._workers):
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

    def moments(self, train: int, checkpoint: Checkpoint | None = None) -> Moments:
        """One pass: the inner products of the snapshots, of which the first `train` are fitted."""
        saved = checkpoint.load() if checkpoint else {}
        sums = _Sums(np.zeros(len(self.source.times)))
        if np.array_equal(saved.get("slab", ()), self.slab):
            sums = _Sums.restored(saved, self._gram, self.fields)
        count = len(self.regions)
        runs = self._crew.runs(range(sums.slabs, count), self._workers)

        def run_of(number: int) -> _Sums:
            run = self._products(runs[number][0])
            for slab in runs[number][1:]:
                run.add(self._products(slab))
            return run

        def save() -> None:
            if checkpoint:
                checkpoint.save(sums.arrays() | {"slab": np.array(self.slab)})

        try:
            for run in self.map("Correlating snapshots", run_of, range(len(runs))):
                with notice_of_stop():
                    sums.add(run)
                if sums.slabs == count or (checkpoint and checkpoint.due):
                    save()
        except Stopped as stop:
            if not stop.abrupt:  # else a run may be half added
                save()
            raise
        grams, fluid_nodes = sums.grams, sums.fluid_nodes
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
        baselines = {name: moments.baselines(name, self.source.times, period) for name in scales}
        return error_sums(self.source, self.fields, errors, ghost_errors, baselines, scales)

    def _products(self, slab: int) -> "_Sums":
        grams: dict[str, Gram] = {}
        for field in self.fields:
            values = self.block(field, slab).values
            with np.errstate(invalid="ignore"):
                gram = self._gram.of(values, self.centring)
            if not np.isfinite(gram.diagonal()).all():
                raise not_finite(self.source, field, values)
            _accumulate(grams, quantity_of(field), gram)
        fluid_nodes = [np.count_nonzero(snapshot) for snapshot in self.mask(slab)]
        return _Sums(np.array(fluid_nodes, np.float64), grams, slabs=1)


@dataclass
class _Sums:
    """What the first pass has found in a number of slabs."""

    fluid_nodes: np.ndarray  # per snapshot
    grams: dict[str, Gram] = dataclasses.field(default_factory=dict)  # per quantity
    slabs: int = 0

    def add(self, other: "_Sums") -> None:
        self.fluid_nodes += other.fluid_nodes
        self.slabs += other.slabs
        for quantity, gram in other.grams.items():
            _accumulate(self.grams, quantity, gram)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"fluid_nodes": self.fluid_nodes, "slabs": np.array(self.slabs)}
        for number, gram in enumerate(self.grams.values()):
            arrays |= {f"gram {number}, part {i}": part for i, part in enumerate(gram.parts)}
        return arrays

    @classmethod
    def restored(
        cls, arrays: Mapping[str, np.ndarray], kind: type[Gram], fields: Sequence[str]
    ) -> "_Sums":
        grams = {}
        for number, quantity in enumerate(dict.fromkeys(map(quantity_of, fields))):
            if parts := [arrays[name] for name in arrays if name.startswith(f"gram {number},")]:
                grams[quantity] = kind(*parts)
        return cls(arrays["fluid_nodes"], grams, int(arrays["slabs"]))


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
