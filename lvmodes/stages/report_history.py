"""One pass over a snapshot store: its volume, its energy, and its change from cycle to cycle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lvmodes.errors import DataError
from lvmodes.modal.sampling import cycle_numbers, phase_numbers
from lvmodes.parallel import ordered_map
from lvmodes.progress import track
from lvmodes.reporting.style import edges
from lvmodes.resources import Resources
from lvmodes.store.snapshots import Snapshots
from lvmodes.store.tiling import Region

_WORKING_BYTES = 24  # per node: the mask, a difference and its square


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
    """Each worker follows one phase through the cycles, so it holds two snapshots at most."""
    count, times = len(source.times), source.times
    history = History(np.empty(count), np.empty(count), np.full(count, np.nan))
    axes = source.coordinates.values()  # in any order, if a user wrote them
    widths = [np.diff(edges(np.sort(nodes)))[nodes.argsort().argsort()] for nodes in axes]
    cells = reduce(np.multiply.outer, widths).ravel()
    phases, exact = phase_numbers(times, period) if period else (None, False)
    groups = phases if phases is not None and exact else np.arange(count)
    chains = np.split(groups.argsort(kind="stable"), np.cumsum(np.bincount(groups))[:-1])

    def integral(values: np.ndarray) -> float:
        return float(np.square(values, dtype=np.float64).ravel() @ cells)

    def follow(chain: np.ndarray) -> int:
        before: list[np.ndarray] = []
        for place, index in enumerate(chain):
            now = [read_finite(source, name, index) for name in fields]
            history.volume[index] = source.read_mask(times=slice(index, index + 1)).ravel() @ cells
            history.squares[index] = sum(map(integral, now))
            if period and place and round((times[index] - times[chain[place - 1]]) / period) == 1:
                history.changes[index] = sum(map(integral, map(np.subtract, now, before)))
            before = now
        return len(chain)

    each = (16 * len(fields) + _WORKING_BYTES) * math.prod(source.shape)
    workers = resources.workers_within(
        shared=cells.nbytes, each=each, job="report", remedy="use a coarser grid"
    )
    with track("Reading snapshots", count) as advance:
        for done in ordered_map(follow, chains, workers):
            advance(done)
    return history


def read_finite(source: Snapshots, name: str, index: int, region: Region = ()) -> np.ndarray:
    """One field of one snapshot, over space."""
    values = source.read(name, region, slice(index, index + 1))[0]
    if not np.isfinite(values).all():
        raise DataError(
            f"{source.path} has NaN or infinite values in the fluid at time "
            f"{source.times[index]:g}. Mend them, or mask them out."
        )
    return np.ascontiguousarray(values, np.result_type(values, np.float32))
