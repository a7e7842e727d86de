"""What the errors of a reconstruction are measured against."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from lvmodes.errors import DataError
from lvmodes.fields import quantity_of
from lvmodes.modal.centring import Centring
from lvmodes.modal.scores import Baselines, ErrorSums
from lvmodes.modal.splits import Split
from lvmodes.parallel import ordered_map
from lvmodes.progress import track
from lvmodes.resources import Resources
from lvmodes.store.snapshots import Snapshots
from lvmodes.tiling import Region, slabs

_BYTES_PER_VALUE = 32  # as read, and three float64 copies if the slab is one block
_CACHED_VALUES, _FEWEST_COLUMNS = 1 << 17, 64


def baselines_of(
    source: Snapshots, fields: Sequence[str], split: Split, period: float | None, budget: Resources
) -> dict[str, Baselines]:
    """Each quantity's baselines, in one pass that needs no inner products between snapshots."""
    count = len(source.times)
    mean = Centring.named("mean", source.times, split.train, period)
    phase = Centring.by_phase(source.times, split.train, period) if split.train < count else None
    centrings = [mean, phase] if phase else [mean]
    slab = source.slab(max(budget.array_memory // (budget.workers * _BYTES_PER_VALUE * count), 1))
    width = max(_CACHED_VALUES // count, _FEWEST_COLUMNS)

    def squares(task: tuple[str, Region]) -> np.ndarray:
        values = source.read(*task).reshape(count, -1)
        sums = np.zeros((1 + len(centrings), count))
        for start in range(0, values.shape[1], width):
            if (block := values[:, start : start + width]).any():
                with np.errstate(invalid="ignore"):
                    rows = [block.astype(np.float64), *(c.rows(block)[:count] for c in centrings)]
                sums += [np.vecdot(one, one) for one in rows]
        if not np.isfinite(sums).all():
            raise not_finite(source, task[0], values)
        return sums

    tasks = [(field, region) for region in slabs(source.shape, slab) for field in fields]
    totals = {quantity_of(field): np.zeros((1 + len(centrings), count)) for field in fields}
    with track("Measuring snapshots", len(tasks)) as advance:
        for (field, _), sums in zip(
            tasks, ordered_map(squares, tasks, budget.workers), strict=True
        ):
            totals[quantity_of(field)] += sums
            advance(1)
    return {name: Baselines(t[0], t[1], t[2] if phase else None) for name, t in totals.items()}


def error_sums(
    source: Snapshots,
    fields: Sequence[str],
    errors: Mapping[str, np.ndarray],
    ghost_errors: Mapping[str, np.ndarray],
    baselines: Mapping[str, Baselines],
    scales: Mapping[str, float],
) -> dict[str, ErrorSums]:
    """Set each quantity's errors, one per snapshot, beside their baselines, for `score`."""
    quantities, nodes = list(map(quantity_of, fields)), math.prod(source.shape)
    return {
        name: ErrorSums(
            errors[name], ghost_errors[name], baselines[name], nodes * quantities.count(name), scale
        )
        for name, scale in scales.items()
    }


def not_finite(source: Snapshots, field: str, values: np.ndarray) -> DataError:
    """`values` lies over (time, node)."""
    time = source.times[np.isfinite(values).all(axis=1).argmin()]
    return DataError(f"{source.not_finite_at(time)} They are in {field}.")
