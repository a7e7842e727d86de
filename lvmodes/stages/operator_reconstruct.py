"""`lvmodes reconstruct` with an operator store: the request and its result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lvmodes.errors import UsageError
from lvmodes.resources import Resources
from lvmodes.scalars import plain
from lvmodes.stages.naming import beside, number_tag
from lvmodes.stages.operator_apply import Application
from lvmodes.stages.results import ScoredResult
from lvmodes.store import snapshots
from lvmodes.store.draft import Draft, Request
from lvmodes.store.group import Record, StorePath
from lvmodes.store.opening import open_input_of, open_snapshots
from lvmodes.store.operators import Operator
from lvmodes.store.rerun import produce


@dataclass(frozen=True, kw_only=True)
class OperatorResult(ScoredResult):
    """`scores` is empty if there was nothing to measure against."""

    reused: bool  # the store was finished already
    task: str
    fields: list[str]
    snapshots: int
    # Its `start`, and for each step that has a stored snapshot the `rrmse`, `mse` and `mse_scaled`,
    # and the `rrmse_baseline` of repeating the start; on the training store, also its `part`.
    rollout: dict[str, Any] | None


def apply_operator(
    saved: Operator,
    store: StorePath | None,
    output: StorePath | None,
    *,
    steps: int | None,
    start: int | None,
    native: bool,
    device: str,
    force: bool,
    resources: Resources,
) -> OperatorResult:
    steps, start, native = plain(steps), plain(start), bool(native)
    workers, trained_on = resources.workers, saved.store.record["inputs"]
    source = (
        open_input_of(saved.store, workers) if store is None else open_snapshots(store, workers)
    )
    if source is None:
        raise UsageError(
            f"The snapshots that trained {saved.path} are not beside it. Name a snapshot store "
            "after the operator."
        )
    digest = source.fingerprint(workers).digest
    application = Application(saved, source, digest == trained_on["digest"], steps, start, native)
    tags = [number_tag("steps", steps), number_tag("from", start), "native" if native else None]
    if output is not None:
        path = Path(output)
    elif application.own:
        path = beside(saved.path, ["rebuilt", *tags])
    else:
        path = beside(source.path, ["rebuilt", saved.path.name.removesuffix(".zarr"), *tags])
    request = Request(
        "reconstruct",
        snapshots.KIND,
        {"snapshots": digest, "steps": steps, "start": start, "native": native},
        saved.store.fingerprint(workers),
        ("numpy", "torch"),
        other_inputs=(source.path,),
    )

    def write(draft: Draft) -> Record:
        return application.write(draft, device, resources)

    results, reused = produce(path, request, write, force=force, workers=workers)
    return OperatorResult(
        store=path,
        reused=reused,
        task=application.design.task,
        snapshots=len(application.pairs),
        **{key: results[key] for key in ("notes", "scores", "fields", "rollout")},
    )
