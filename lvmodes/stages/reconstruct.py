"""`lvmodes reconstruct`: fields from the modes of a modal store, or from an operator."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from lvmodes.errors import DataError, UsageError
from lvmodes.fields import quantity_of
from lvmodes.modal.scores import Scores, score
from lvmodes.modal.splits import Split
from lvmodes.resources import Resources
from lvmodes.stages.dynamics import chronos_for, whole_pairs
from lvmodes.stages.models import Centres, Model, PodModel
from lvmodes.stages.naming import beside
from lvmodes.stages.rebuilding import Rebuilder, Row, Sink
from lvmodes.stages.results import ScoredResult
from lvmodes.stages.scoring import baselines_of, error_sums
from lvmodes.store import snapshots
from lvmodes.store.draft import Draft, Request
from lvmodes.store.group import Record, StorePath
from lvmodes.store.modes import Modes
from lvmodes.store.opening import open_input_of, open_snapshots
from lvmodes.store.operators import Operator, is_operator
from lvmodes.store.rerun import produce
from lvmodes.store.snapshots import Snapshots, SnapshotWriter, same_grid
from lvmodes.tiling import consecutive_runs

if TYPE_CHECKING:
    from lvmodes.stages.operator_reconstruct import OperatorResult

_PHASE_SLACK = 0.05  # of the step between phases


@dataclass(frozen=True, kw_only=True)
class ReconstructResult(ScoredResult):
    """`scores` is empty if there were no snapshots to measure against."""

    reused: bool  # the store was finished already
    fields: list[str]
    modes: list[int]  # those that were used, from 1
    rank: int  # their number
    snapshots: int


def reconstruct(
    model: StorePath,
    store: StorePath | None = None,
    output: StorePath | None = None,
    *,
    modes: Sequence[int] | None = None,
    rank: int | None = None,
    steps: int | None = None,
    start: int | None = None,
    native: bool = False,
    device: str = "auto",
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
) -> "ReconstructResult | OperatorResult":
    """Rebuild snapshots with the modal store `model`, and write them as a snapshot store.

    `store` holds the snapshots to pass through the model, on its grid. By default they are those
    it was made from. `modes` (from 1) or `rank` (the first so many) picks modes: POD and DMD drop
    the others, and an autoencoder holds them at their training mean. DMD keeps its conjugate
    pairs whole, and is evaluated at the times of `store` without being fitted to it.

    `model` may be an operator store instead, and `store` then on any grid over its box. One that
    marches does `steps` in its latent space from the snapshot numbered `start`, by default the
    first test snapshot. `native` runs the network on the grid of `store`, without resampling.
    """
    resources = Resources.granted(workers, memory)
    if is_operator(model):
        from lvmodes.stages.operator_reconstruct import apply_operator  # torch is slow to import

        if modes is not None or rank is not None:
            raise UsageError(
                f"{Path(model)} is an operator, and has no --modes or --rank to choose."
            )
        return apply_operator(
            Operator(model),
            store,
            output,
            steps=steps,
            start=start,
            native=native,
            device=device,
            force=force,
            resources=resources,
        )
    saved = Modes(model)
    if steps is not None or start is not None or native:
        raise UsageError(f"--steps, --start and --native need an operator; {saved.path} has modes.")
    chosen, notes = whole_pairs(saved, _chosen_modes(saved, modes, rank))
    if store is None:
        source = open_input_of(saved.store, resources.workers)
    else:
        source = _matching(saved, store, workers)
    digest = source and source.fingerprint(resources.workers).digest
    tags = ["rebuilt", None if len(chosen) == saved.rank else f"m{_ranges(chosen)}"]
    own = source is None or digest == saved.store.record["inputs"]["digest"]
    if output is not None:
        path = Path(output)
    elif own or source is None:
        path = beside(saved.path, [*tags, None if source else "unmasked"])
    else:
        path = beside(source.path, [tags[0], saved.path.name.removesuffix(".zarr"), tags[1]])
    request = Request(
        "reconstruct",
        snapshots.KIND,
        {"modes": chosen, "snapshots": digest},
        saved.store.fingerprint(resources.workers),
        other_inputs=(source.path,) if source else (),
    )

    def write(draft: Draft) -> Record:
        chronos, caveats = chronos_for(saved, None if own else source)
        if own and chronos is None:  # the snapshots would encode to these again
            chronos = saved.chronos
        with _opened(saved, device, resources) as (function, budget):
            scales = dict(zip(saved.fields, saved.scales.tolist(), strict=True))
            kept = np.isin(np.arange(1, saved.rank + 1), chosen)
            centres = _centres(saved, source)
            rebuilder = Rebuilder(function, centres, scales, saved.shape, budget, kept, chronos)
            results = _write(draft, saved, source, own, rebuilder)
        return results | {"notes": results["notes"] + caveats}

    results, reused = produce(path, request, write, force=force, workers=resources.workers)
    return ReconstructResult(
        store=path,
        notes=notes + results["notes"],
        scores=results["scores"],
        reused=reused,
        fields=saved.fields,
        modes=chosen,
        rank=len(chosen),
        snapshots=len((source or saved).times),
    )


def _write(
    draft: Draft, saved: Modes, source: Snapshots | None, own: bool, rebuilder: Rebuilder
) -> Record:
    times = (source or saved).times
    size = 4 * len(times) * len(saved.fields) * math.prod(saved.shape)
    fluid_share = np.mean(source.read_mask(times=slice(0, 1))) if source else 1
    draft.require_space(size * fluid_share, "rebuild fewer snapshots")
    writer = SnapshotWriter(draft, times, saved.coordinates, saved.fields)

    done = draft.logged()

    def sink(index: int, values: np.ndarray, mask: np.ndarray, row: Row) -> None:
        np.copyto(values, 0, where=~mask)
        writer.write(index, dict(zip(saved.fields, values, strict=True)), mask, row)

    period = saved.results["period"] if own or source is None else source.period
    results: Record = {
        "fields": saved.fields,
        "times": times.tolist(),
        "period": period,
        "notes": [],
    }
    if source is None:
        rebuilder.expand(saved.chronos, sink, done)
        return results | {
            "time_is_step": saved.results["time_is_step"],
            "scores": saved.results["scores"] if np.all(rebuilder.kept) else {},
            "notes": [
                f"The snapshots that made {saved.path.name} are not beside it, so the mask is true "
                "everywhere and no new error was measured. Name them after the model for both."
            ],
        }
    split = Split(*saved.results["split"]) if own else Split(len(times))
    scores = _measure(rebuilder, source, split, period, sink, done)
    return results | {"time_is_step": source.time_is_step, "scores": scores}


def _measure(
    rebuilder: Rebuilder,
    source: Snapshots,
    split: Split,
    period: float | None,
    sink: Sink,
    done: Mapping[int, Row],
) -> Scores:
    fields, budget = list(rebuilder.scales), rebuilder.resources
    held = source.hold(fields, (budget.array_memory - rebuilder.model.held_bytes) // 2)
    budget = replace(budget, memory=budget.memory - held)
    spare = replace(budget, memory=max(budget.memory - rebuilder.model.held_bytes, 1))
    baselines = baselines_of(source, fields, split, period, spare)
    _, errors, ghost_errors = replace(rebuilder, resources=budget).apply(source, sink, done)
    scales = {quantity_of(field): scale for field, scale in rebuilder.scales.items()}
    return score(error_sums(source, fields, errors, ghost_errors, baselines, scales), split)


@contextmanager
def _opened(saved: Modes, device: str, resources: Resources) -> Iterator[tuple[Model, Resources]]:
    """The model, and what is left of the resources beside its libraries."""
    if "network" not in saved.results:
        with threadpool_limits(resources.workers):
            yield PodModel(saved.store, resources.array_memory // 3), resources
        return
    # Only now, as torch is slow to import.
    from lvmodes.stages.networks import open_network
    from lvmodes.training.device import choose_device, running_on
    from lvmodes.training.memory import beside_torch

    place = choose_device(device)
    left = beside_torch(resources, place)
    with running_on(resources.workers):
        yield (
            open_network(saved.store, saved.results["network"], place, left.array_memory // 3),
            left,
        )


def _centres(saved: Modes, source: Snapshots | None) -> Centres:
    if "phase_mean" in saved.store:
        return Centres(saved.store["phase_mean"], _phases(saved, source))
    return Centres(saved.store["mean"]) if "mean" in saved.store else Centres()


def _phases(saved: Modes, source: Snapshots | None) -> np.ndarray:
    """For each snapshot, the number of the model's phase mean that belongs to its time."""
    numbers, period = saved.store["phase_number"].read(), saved.results["period"]
    if source is None:
        return numbers
    phases, firsts = np.unique(numbers, return_index=True)
    cycles = (source.times[:, None] - saved.times[firsts]) / period
    offsets = np.abs(cycles - np.rint(cycles)) * len(phases)
    other_period = source.period not in (None, period) and not np.array_equal(
        source.times, saved.times
    )
    if other_period or offsets.min(axis=1).max() > _PHASE_SLACK:
        raise DataError(
            f"{saved.path} removes the mean of each of {len(phases)} phases of the period "
            f"{period:g}, and the times of {source.path} do not fall on them. Use a model made "
            "with --center mean."
        )
    return phases[offsets.argmin(axis=1)]


def _chosen_modes(saved: Modes, modes: Sequence[int] | None, rank: int | None) -> list[int]:
    if modes is not None and rank is not None:
        raise UsageError("Give --modes or --rank, not both.")
    asked = (
        [saved.rank if rank is None else rank] if modes is None else sorted(set(map(int, modes)))
    )
    if not asked or asked[0] < 1 or asked[-1] > saved.rank:
        raise UsageError(f"{saved.path} has the modes 1 to {saved.rank}. Choose among those.")
    return list(range(1, asked[0] + 1)) if modes is None else asked


def _ranges(numbers: list[int]) -> str:
    """1-3_7 for 1, 2, 3, 7."""
    runs = consecutive_runs(numbers)
    return "_".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def _matching(saved: Modes, store: StorePath, workers: int | None) -> Snapshots:
    source = open_snapshots(store, workers)
    if missing := [field for field in saved.fields if field not in source.fields]:
        raise DataError(
            f"{source.path} lacks {','.join(missing)}, which {saved.path} needs. Interpolate it "
            "with the same --fields."
        )
    if not same_grid(saved.coordinates, source.coordinates):
        raise DataError(
            f"{saved.path} and {source.path} lie on different grids. Interpolate both runs with "
            "the same --bounds and --shape."
        )
    return source
