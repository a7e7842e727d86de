"""Pass snapshots through a model, a few at a time, and measure what comes back."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lvmodes.fields import quantity_of
from lvmodes.modal.scores import ghost_error
from lvmodes.progress import track
from lvmodes.resources import Resources
from lvmodes.stages.models import Centres, Model
from lvmodes.store.snapshots import Snapshots
from lvmodes.store.tiling import Shape

# Of a snapshot: as read, its centre, its fluctuation, the reconstruction, and working copies.
_COPIES = 8
_LARGEST_BLOCK_BYTES = 500_000_000

# Takes the first snapshot's number, (n, field, *space) fields and their (n, *space) mask.
Sink = Callable[[int, np.ndarray, np.ndarray], None]


class Rebuilt(NamedTuple):
    chronos: np.ndarray  # (K, r)
    errors: dict[str, np.ndarray]  # per quantity, |X_k - reconstruction|^2 over the whole grid
    ghost_errors: dict[str, np.ndarray]  # the part of it at ghost nodes


def read_fields(source: Snapshots, fields: Sequence[str], times: slice) -> np.ndarray:
    """(n, field, *space) in float32."""
    return np.stack([source.read(name, times=times) for name in fields], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Rebuilder:
    """field = centre + scale * model.decode(chronos), with the modes that are not `kept` frozen."""

    model: Model
    centres: Centres
    scales: Mapping[str, float]  # per field, in the model's order
    shape: Shape
    resources: Resources
    kept: np.ndarray | bool = True
    chronos: np.ndarray | None = None  # (K, r), if they follow from the time and not by encoding

    def apply(self, source: Snapshots, sink: Sink | None = None) -> Rebuilt:
        """Encode and rebuild every snapshot of `source`."""
        fields, count = list(self.scales), len(source.times)
        rebuilt = Rebuilt(
            np.empty((count, len(self.model.frozen))),
            *({quantity_of(field): np.zeros(count) for field in fields} for _ in range(2)),
        )
        for cut, centre in self._blocks(count):
            truth, mask = read_fields(source, fields, cut), source.read_mask(times=cut)
            rebuilt.chronos[cut] = (
                self.model.encode((truth - centre) / self._scale())
                if self.chronos is None
                else self.chronos[cut]
            )
            values = self._decode(rebuilt.chronos[cut], centre)
            for index, quantity in enumerate(map(quantity_of, fields)):
                true, found = (array[:, index].reshape(len(mask), -1) for array in (truth, values))
                rebuilt.errors[quantity][cut] += np.square(found - true, dtype=float).sum(axis=1)
                rebuilt.ghost_errors[quantity][cut] += ghost_error(
                    found.astype(float), mask.reshape(len(mask), -1)
                )
            if sink:
                sink(cut.start, values, mask)
        return rebuilt

    def expand(self, chronos: np.ndarray, sink: Sink) -> None:
        """Rebuild snapshots from their chronos alone. Every node then counts as fluid."""
        for cut, centre in self._blocks(len(chronos)):
            values = self._decode(chronos[cut], centre)
            sink(cut.start, values, np.ones((len(values), *self.shape), bool))

    def _decode(self, chronos: np.ndarray, centre: np.ndarray) -> np.ndarray:
        values = self.model.decode(np.where(self.kept, chronos, self.model.frozen))
        values *= self._scale()
        values += centre
        return values

    def _scale(self) -> np.ndarray:
        return np.array([*self.scales.values()], np.float32).reshape(-1, *[1] * len(self.shape))

    def _blocks(self, count: int) -> Iterator[tuple[slice, np.ndarray]]:
        each = 4 * _COPIES * len(self.scales) * math.prod(self.shape) + self.model.snapshot_bytes
        held = self.model.held_bytes
        self.resources.workers_within(
            shared=held, each=each, job="Rebuilding a snapshot", remedy="use a coarser grid"
        )
        size = max(min(self.resources.array_memory - held, _LARGEST_BLOCK_BYTES) // each, 1)
        cuts = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        with track("Rebuilding snapshots", count) as advance:
            for cut, centre in zip(cuts, self.centres.blocks(cuts), strict=True):
                yield cut, centre
                advance(cut.stop - cut.start)
