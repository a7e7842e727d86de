"""Pass snapshots through a model, a few at a time, and measure what comes back."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lvmodes.fields import quantity_of
from lvmodes.parallel import ordered_map
from lvmodes.progress import track
from lvmodes.resources import Resources
from lvmodes.stages.models import Centres, Model
from lvmodes.store.snapshots import Snapshots
from lvmodes.tiling import Shape, slab_shape, slabs

# Of a snapshot: as read, its centre, its fluctuation, the reconstruction, and working copies.
_COPIES = 8
_LARGEST_BLOCK_BYTES = 500_000_000
_FEWEST_BLOCKS, _CACHED_VALUES = 8, 32768
# The allocator reuses arrays up to this size. Larger ones are paged in anew for each block.
_QUICK_ARRAY_BYTES = 30_000_000

Row = list[list[float]]  # of one snapshot: its chronos, its errors and its ghost errors
# Takes a snapshot's number, its (field, *space) values, its mask and its row. From any thread.
Sink = Callable[[int, np.ndarray, np.ndarray, Row], None]


class Rebuilt(NamedTuple):
    chronos: np.ndarray  # (K, r)
    errors: dict[str, np.ndarray]  # per quantity, |X_k - reconstruction|^2 over the whole grid
    ghost_errors: dict[str, np.ndarray]  # the part of it at ghost nodes


def read_fields(source: Snapshots, fields: Sequence[str], times: slice) -> np.ndarray:
    """(n, field, *space) in float32."""
    count = len(source.times[times])
    values = np.empty((count, len(fields), *source.shape), np.float32)
    for index, name in enumerate(fields):
        values[:, index] = source.read(name, times=times)
    return values


@dataclass(frozen=True)
class Rebuilder:
    """field = centre + scale * model.decode(chronos), with the modes that are not `kept` frozen."""

    model: Model
    centres: Centres
    scales: Mapping[str, float]  # per field, in the model's order
    shape: Shape
    resources: Resources
    kept: np.ndarray | bool = True
    chronos: np.ndarray | None = None  # (K, r), if they are known without encoding

    def apply(
        self, source: Snapshots, sink: Sink | None = None, done: Mapping[int, Row] | None = None
    ) -> Rebuilt:
        """Encode and rebuild every snapshot of `source`, but for those that are `done`."""
        fields = list(self.scales)
        quantities = list(dict.fromkeys(map(quantity_of, fields)))

        def rebuild(cut: slice) -> list[Row]:
            centre, mask = self.centres.of(cut), source.read_mask(times=cut)
            truth: Iterable[np.ndarray] = (source.read(name, times=cut) for name in fields)
            if self.chronos is None:
                stacked = read_fields(source, fields, cut)
                fluctuations = (stacked if centre is None else stacked - centre) / self._scale()
                chronos, truth = self.model.encode(fluctuations), stacked.swapaxes(0, 1)
            else:
                chronos = self.chronos[cut]
            values = self._decode(chronos, centre)
            sums = np.zeros((len(mask), 2, len(quantities)))
            for field, true, found in zip(fields, truth, values.swapaxes(0, 1), strict=True):
                sums[..., quantities.index(quantity_of(field))] += _errors(found, true, mask)
            rows = [[c, *s] for c, s in zip(chronos.tolist(), sums.tolist(), strict=True)]
            if sink:
                for index, row in enumerate(rows):
                    sink(cut.start + index, values[index], mask[index], row)
            return rows

        rows = self._map(rebuild, len(source.times), done or {})
        chronos, *errors = (np.array(column) for column in zip(*rows, strict=True))
        return Rebuilt(chronos, *(dict(zip(quantities, e.T, strict=True)) for e in errors))

    def expand(self, chronos: np.ndarray, sink: Sink, done: Mapping[int, Row]) -> None:
        """Rebuild snapshots from their chronos alone. Every node then counts as fluid."""

        def rebuild(cut: slice) -> list[Row]:
            values = self._decode(chronos[cut], self.centres.of(cut))
            for index, fields in enumerate(values, cut.start):
                sink(index, fields, np.ones(self.shape, bool), [])
            return [[]] * len(values)

        self._map(rebuild, len(chronos), done)

    def _decode(self, chronos: np.ndarray, centre: np.ndarray | None) -> np.ndarray:
        values = self.model.decode(np.where(self.kept, chronos, self.model.frozen))
        if set(self.scales.values()) != {1}:
            values *= self._scale()
        if centre is not None:
            values += centre
        return values

    def _scale(self) -> np.ndarray:
        return np.array([*self.scales.values()], np.float32).reshape(-1, *[1] * len(self.shape))

    def _map(
        self, rebuild: Callable[[slice], list[Row]], count: int, done: Mapping[int, Row]
    ) -> list[Row]:
        """The rows of all `count` snapshots, from blocks that fit the memory."""
        model, snapshot = self.model, 4 * len(self.scales) * math.prod(self.shape)
        each = _COPIES * snapshot + model.snapshot_bytes
        fitting = self.resources.workers_within(
            shared=model.held_bytes,
            each=each,
            job="Rebuilding a snapshot",
            remedy="use a coarser grid",
        )
        workers = fitting if model.concurrent else 1
        room = (self.resources.array_memory - model.held_bytes) // workers
        size = min(room, _LARGEST_BLOCK_BYTES) // each
        if model.concurrent:
            size = min(size, _QUICK_ARRAY_BYTES // snapshot, math.ceil(count / _FEWEST_BLOCKS))
        size, rows = max(size, 1), dict(done)
        cuts = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        cuts = [cut for cut in cuts if not all(i in rows for i in range(count)[cut])]
        cores = self.resources.workers
        blocks = (
            ordered_map(rebuild, cuts, workers, cores) if model.concurrent else map(rebuild, cuts)
        )
        with track("Rebuilding snapshots", len(cuts)) as advance:
            for cut, block in zip(cuts, blocks, strict=True):
                rows |= enumerate(block, cut.start)
                advance(1)
        return [rows[index] for index in range(count)]


def _errors(found: np.ndarray, true: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Of one field over (n, *space): the squared error on the whole grid and at ghosts, (n, 2)."""
    found, true, mask = (values.reshape(len(mask), -1) for values in (found, true, mask))
    sums = np.zeros((2, len(mask)))
    for tile in slabs(mask.shape, slab_shape(mask.shape, _CACHED_VALUES)):
        if (miss := found[tile] - true[tile]).any():
            miss = miss.astype(np.float64)
            sums[:, tile[0]] += np.vecdot(miss, miss), np.vecdot(miss * ~mask[tile], miss)
    return sums.T
