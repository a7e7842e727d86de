"""One pass over a snapshot store: its volume, its energy, and its change from cycle to cycle."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lvmodes.modal.sampling import cycle_numbers, phase_numbers
from lvmodes.parallel import ordered_map
from lvmodes.progress import track
from lvmodes.reporting.style import edges
from lvmodes.resources import Resources
from lvmodes.store.snapshots import Snapshots
from lvmodes.tiling import Region, slab_shape, slabs

_BLOCK_VALUES = (250_000, 2_000_000)  # of one field: the least that is worth a read, and the most
_WORKING_BYTES = 56  # per value: two reads as they are decoded, a difference, and its square


@dataclass(frozen=True)
class History:
    """Integrals over the grid, one per snapshot X_k."""

    volume: np.ndarray  # of the fluid
    squares: np.ndarray  # of |X_k|^2
    changes: np.ndarray  # of |X_k - the snapshot one period earlier|^2; NaN if there is none

    def by_cycle(self, times: np.ndarray, period: float) -> tuple[np.ndarray, ...]:
        """The cycles (from 1) that have partners, how many each has, and its percent of change."""
        paired = ~np.isnan(self.changes)
        cycles = cycle_numbers(times, period)[0][paired]
        numbers, members, counts = np.unique(cycles, return_inverse=True, return_counts=True)
        changes, squares = (np.bincount(members, s[paired]) for s in (self.changes, self.squares))
        ratio = np.divide(changes, squares, out=np.full(len(numbers), np.nan), where=squares > 0)
        return numbers + 1, counts, 100 * np.sqrt(ratio)


def history_of(
    source: Snapshots, fields: Sequence[str], period: float | None, resources: Resources
) -> History:
    """Reads blocks of bounded size that suit the store's chunks, however many times those span."""
    count, shape = len(source.times), source.shape
    axes = source.coordinates.values()  # in any order, if a user wrote them
    widths = [np.diff(edges(np.sort(nodes)))[nodes.argsort().argsort()] for nodes in axes]
    cells, partners = reduce(np.multiply.outer, widths), _partners(source.times, period)
    together = source.snapshots_per_chunk()
    together *= max(_BLOCK_VALUES[0] // (together * cells.size), 1)
    most = min(_BLOCK_VALUES[1], resources.array_memory // (2 * _WORKING_BYTES))
    slab = slab_shape(shape, max(most // together, 1))
    cuts, regions = [cut for (cut,) in slabs((count,), (together,))], slabs(shape, slab)

    def sums_over(block: tuple[slice, Region]) -> np.ndarray:
        times, region = block
        volumes, earlier = cells[region].ravel(), partners[times]
        sums, paired = np.zeros((3, len(earlier))), np.flatnonzero(earlier >= 0)

        def integrals(values: np.ndarray) -> np.ndarray:
            return np.square(values, dtype=np.float64).reshape(len(values), -1) @ volumes

        sums[0] = source.read_mask(region, times).reshape(len(earlier), -1) @ volumes
        for name in fields:
            now = _read_span(source, name, times, region)
            sums[1] += integrals(now)
            if len(paired):
                first, last = earlier[paired[[0, -1]]]
                before = _read_span(source, name, slice(first, last + 1), region)
                sums[2, paired] += integrals(now[paired] - before[earlier[paired] - first])
        return sums

    each = _WORKING_BYTES * together * math.prod(slab)
    workers = resources.workers_within(
        shared=cells.nbytes, each=each, job="report", remedy="use a coarser grid"
    )
    blocks, totals = list(itertools.product(cuts, regions)), np.zeros((3, count))
    with track("Reading snapshots", len(blocks)) as advance:
        for (times, _), sums in zip(blocks, ordered_map(sums_over, blocks, workers), strict=True):
            totals[:, times] += sums
            advance(1)
    return History(totals[0], totals[1], np.where(partners >= 0, totals[2], np.nan))


def _partners(times: np.ndarray, period: float | None) -> np.ndarray:
    """For each snapshot, the index of that one period earlier, or else -1."""
    partners = np.full(len(times), -1)
    phases, exact = phase_numbers(times, period) if period else (partners, False)
    if period and exact:
        order = phases.argsort(kind="stable")
        linked = (np.diff(phases[order]) == 0) & (np.rint(np.diff(times[order]) / period) == 1)
        partners[order[1:][linked]] = order[:-1][linked]
    return partners


def read_finite(source: Snapshots, name: str, index: int, region: Region = ()) -> np.ndarray:
    """One field of one snapshot, over space."""
    return _read_span(source, name, slice(index, index + 1), region)[0]


def _read_span(source: Snapshots, name: str, times: slice, region: Region) -> np.ndarray:
    values = source.read(name, region, times)
    if not (finite := np.isfinite(values)).all():
        raise source.not_finite_at(source.times[times][np.nonzero(~finite)[0][0]])
    return np.ascontiguousarray(values, np.result_type(values, np.float32))
