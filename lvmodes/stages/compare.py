"""`lvmodes compare`: POD and the autoencoders at several ranks, on one split."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lvmodes.autoencoders import settings
from lvmodes.errors import DataError, DivergenceError, UsageError
from lvmodes.stages.ae_train import AeTrainResult, ae_train
from lvmodes.stages.mac import MacResult, mac
from lvmodes.stages.pod import PodResult, pod
from lvmodes.stages.results import Result
from lvmodes.store.group import StorePath

Run = PodResult | AeTrainResult
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Row:
    """One method at one rank: means over the seeds, and their sample standard deviations."""

    method: str
    rank: int  # as asked for; `live_modes` says how many there are
    rrmse: dict[str, float | None]  # percent, by part of the split
    rrmse_spread: dict[str, float | None]  # None for a single run
    orthogonality: float
    orthogonality_spread: float | None
    chronos_orthogonality: float
    live_modes: int  # the fewest of any seed
    largest_mac: float  # the largest of any seed
    stores: list[Path]  # one per seed


@dataclass(frozen=True, kw_only=True)
class CompareResult(Result):
    """`store` is the snapshot store."""

    fields: list[str]
    split: list[int]  # snapshots for training, validation and test
    seeds: int
    mode_definition: str
    rrmse_phase_mean: dict[str, float | None] | None  # the baseline, if the period is known
    rows: list[Row]  # none for a `part`
    stores: list[Path]  # of all the models that this call made or reused


class _Model(NamedTuple):
    method: str
    rank: int
    seed: int


def compare(
    store: StorePath,
    *,
    ranks: Sequence[int] = (5, 10, 20, 40),
    archs: str | Sequence[str] = settings.ARCHITECTURES,
    seeds: int = 1,
    fields: str | Sequence[str] = "velocity",
    split: Sequence[float] = settings.SHARES,
    period: float | None = None,
    epochs: int = settings.EPOCHS,
    batch_size: int = settings.BATCH_SIZE,
    patience: int = settings.PATIENCE,
    beta: float | None = None,
    mode_definition: str = "decoder",
    device: str = "auto",
    precision: str = "auto",
    folder: StorePath | None = None,
    part: Sequence[int] | None = None,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
) -> CompareResult:
    """Set each of `archs` against centred POD at each of `ranks`, with the seeds 0 to `seeds` - 1.

    Every model is a store of `pod` or `ae_train` under its default name, in `folder` or beside
    `store`. Finished ones are reused. `force` replaces those that are outdated or damaged.

    `part` (i, n) makes only the i-th of n shares of the models, from 1, and no table.
    """
    ranks, archs = _checked(ranks, archs, seeds, beta)
    limits: dict[str, Any] = {"workers": workers, "memory": memory}
    common: dict[str, Any] = {"fields": fields, "split": split, "period": period, "folder": folder}
    train = partial(
        ae_train,
        store,
        epochs=epochs,
        batch_size=batch_size,
        patience=patience,
        mode_definition=mode_definition,
        device=device,
        precision=precision,
        distributed=False,  # copies under srun only wait for each other
        **common,
        **limits,
    )

    def obtain(method: str, rank: int, seed: int) -> Run:
        if method == "pod":
            return _obtain(partial(pod, store, rank=rank, center="mean", **common, **limits), force)
        weight = beta if method == "vae" else None
        return _obtain(partial(train, arch=method, rank=rank, seed=seed, beta=weight), force)

    def row(method: str, rank: int) -> Row:
        found = [run for model, run in runs.items() if model[:2] == (method, rank)]
        return _row(
            method, rank, [mac(r, **limits) if isinstance(r, PodResult) else r for r in found]
        )

    models = [_Model("pod", rank, 0) for rank in ranks]
    models += [_Model(*model) for model in itertools.product(archs, ranks, range(seeds))]
    runs = {model: obtain(*model) for model in _share(models, part)}
    first = next(iter(runs.values()))
    return CompareResult(
        store=Path(store),
        notes=_notes(list(runs.values())),
        fields=first.fields,
        split=first.split,
        seeds=seeds,
        mode_definition=mode_definition,
        rrmse_phase_mean=first.scores.get("rrmse_phase_mean"),
        rows=[] if part else [row(method, rank) for rank in ranks for method in ("pod", *archs)],
        stores=[run.store for run in runs.values()],
    )


def _share(models: list[_Model], part: Sequence[int] | None) -> list[_Model]:
    """Dealt in turn, so that each part has both quick and slow methods."""
    if part is None:
        return models
    if len(part) != 2 or not 1 <= part[0] <= part[1]:
        raise UsageError("--part takes I/N with I from 1 to N, such as 3/8 in sbatch --array=1-8.")
    if part[1] > len(models):
        raise UsageError(f"--part: there are only {len(models)} models to share among {part[1]}.")
    return models[part[0] - 1 :: part[1]]


def _checked(
    ranks: Sequence[int], archs: str | Sequence[str], seeds: int, beta: float | None
) -> tuple[list[int], list[str]]:
    """Refuse a wrong call before the first model is trained, and not hours into the study."""
    names = [
        name.strip().lower() for name in (archs.split(",") if isinstance(archs, str) else archs)
    ]
    if unknown := [name for name in names if name not in ("pod", *settings.ARCHITECTURES)]:
        raise UsageError(f"--archs takes {', '.join(settings.ARCHITECTURES)}; not {unknown[0]!r}.")
    if not len(ranks) or min(ranks) < 1:
        raise UsageError("--ranks takes numbers from 1 up, such as 5,10,20,40.")
    if seeds < 1:
        raise UsageError(f"--seeds must be at least 1, not {seeds}.")
    settings.Design.chosen("vae", 1, beta, "decoder")
    if beta is not None and "vae" not in names:
        raise UsageError("--beta weighs the KL term of a vae, and --archs has none.")
    return sorted(set(map(int, ranks))), [name for name in dict.fromkeys(names) if name != "pod"]


def _obtain(make: Callable[..., Outcome], force: bool) -> Outcome:
    """Forcing outright would train the finished models again."""
    try:
        return make()
    except (UsageError, DataError) as error:
        if not force or isinstance(error, DivergenceError):
            raise
        return make(force=True)


def _row(method: str, rank: int, runs: Sequence[MacResult | AeTrainResult]) -> Row:
    errors = {part: [run.rrmse[part] for run in runs] for part in runs[0].rrmse}
    orthogonalities = [run.orthogonality for run in runs]
    return Row(
        method,
        rank,
        {part: None if None in e else float(np.mean(np.array(e))) for part, e in errors.items()},
        {part: _spread(values) for part, values in errors.items()},
        float(np.mean(orthogonalities)),
        _spread(orthogonalities),
        float(np.mean([run.chronos_orthogonality for run in runs])),
        min(run.live_modes for run in runs),
        max(run.largest_mac for run in runs),
        [run.store for run in runs],
    )


def _spread(values: Sequence[float | None]) -> float | None:
    return None if len(values) < 2 or None in values else float(np.std(np.array(values), ddof=1))


def _notes(runs: Sequence[Run]) -> list[str]:
    """Each note once, with the models that it is about unless it is about all."""
    names: dict[str, list[str]] = {}
    for run in runs:
        for note in run.notes:
            names.setdefault(note, []).append(run.store.name)
    notes = [
        note if len(stores) == len(runs) else f"{note} ({', '.join(stores)})"
        for note, stores in names.items()
    ]
    if "quantities" in runs[0].scores:
        notes.append("Each RRMSE is the root mean square of those of the quantities.")
    return notes
