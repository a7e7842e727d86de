"""`lvmodes diano-train`: train an operator, then store its latent fields and its errors."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lvmodes.diano.design import Design
from lvmodes.diano.operator import Diano, build
from lvmodes.diano.pairs import TRAIN, VALIDATION, Pairs
from lvmodes.errors import DivergenceError, UsageError, about
from lvmodes.modal.sampling import check_period, even_step
from lvmodes.modal.splits import check_shares, split_snapshots
from lvmodes.progress import remark
from lvmodes.resources import Resources
from lvmodes.scalars import plain
from lvmodes.stages.naming import beside, number_tag
from lvmodes.stages.operator_data import Frames, Roles
from lvmodes.stages.operator_run import Runner, planned
from lvmodes.stages.operator_scores import Tally
from lvmodes.stages.results import ScoredResult
from lvmodes.stages.streaming import grid_notes
from lvmodes.stages.training import checkpoint_of, save_network, train_into
from lvmodes.store import operators
from lvmodes.store.draft import Draft, Request
from lvmodes.store.group import Record, StorePath
from lvmodes.store.opening import open_snapshots
from lvmodes.store.rerun import produce
from lvmodes.store.snapshots import Snapshots, write_axes
from lvmodes.training.device import choose_device, running_on, seeded
from lvmodes.training.examples import Examples, Resident, Streamed
from lvmodes.training.loop import Trainer
from lvmodes.training.schedule import Recipe

_ORIENTING_SNAPSHOTS = 8
_SHARES = [6.0, 2.0, 2.0]
# By task for DIANO, and by model for the baselines. docs/diano.md compares them with the paper's.
_RECIPES = {
    "static": Recipe(epochs=100, batch_size=4, learning_rate=5e-3, patience=20, seed=0),
    "march": Recipe(epochs=60, batch_size=4, learning_rate=5e-3, patience=20, seed=0),
    "reduce": Recipe(epochs=150, batch_size=4, learning_rate=5e-3, patience=20, seed=0),
    "fuse": Recipe(epochs=100, batch_size=1, learning_rate=5e-3, patience=20, seed=0),
    "nn-ae": Recipe(epochs=300, batch_size=32, learning_rate=3e-4, patience=50, seed=0),
    "cnn-ae": Recipe(epochs=300, batch_size=8, learning_rate=1e-3, patience=30, seed=0),
    "cno": Recipe(epochs=70, batch_size=4, learning_rate=1e-3, patience=20, seed=0),
}
_SHORT_NAMES = {
    **{"fourier_modes": "m", "compression": "c", "width": "w", "rank": "r", "collapse": "no"},
    **{"latent_velocity": "V", "latent_viscosity": "nu", "latent_density": "rho"},
    **{"latent_dt": "dt", "epochs": "e", "batch_size": "b", "learning_rate": "lr", "seed": "s"},
    **{"pde": "", "boundary": ""},
}


@dataclass(frozen=True, kw_only=True)
class DianoResult(ScoredResult):
    """Beside the usual `scores` stand `mse_scaled` and the `baseline` that they must beat."""

    reused: bool  # the store was finished already
    task: str
    model: str
    pde: str
    fields: list[str]  # the inputs
    targets: list[str]
    shape: list[int]
    latent_shape: list[int]
    split: list[int]  # snapshots for training, validation and test
    parameters: int  # real numbers: a complex weight counts twice
    epochs: int  # those that were run
    best_epoch: int
    coefficients: dict[str, Any]  # of the latent equation; they are not physical
    poisson_residual: float | None  # the mean relative residual after the last sweep


def diano_train(
    store: StorePath,
    output: StorePath | None = None,
    *,
    task: str = "static",
    model: str = "diano",
    pde: str | None = None,
    fourier_modes: int | None = None,
    compression: int | None = None,
    width: int | None = None,
    rank: int | None = None,
    collapse: str | None = None,
    latent_velocity: float | Sequence[float] | None = None,
    latent_viscosity: float | None = None,
    latent_density: float | None = None,
    latent_dt: float | None = None,
    boundary: str | None = None,
    sweeps: int | None = None,
    learn: str | Sequence[str] | None = None,
    horizon: int = 1,
    fields: str | Sequence[str] | None = None,
    split: Sequence[float] | None = None,
    shuffle: bool = False,
    period: float | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    patience: int | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
) -> DianoResult:
    """Train an autoencoding operator on a snapshot store, and write it as an operator store.

    `task` is static (a snapshot from itself), march (from the one before, through `pde`), reduce
    (the same, with the axis `collapse` removed) or fuse (the pressure from the velocity). `learn`
    names the latent coefficients to fit: velocity, viscosity or density. `horizon` also trains on
    leaps of up to so many snapshots. `split` is 6,2,2 by default, in time order unless `shuffle`.
    None means the task's default; docs/diano.md lists them all.
    """
    resources, place = Resources.granted(workers, memory), choose_device(device)
    source = open_snapshots(store, resources.workers)
    design = Design(
        task=task,
        model=model,
        pde=pde,
        fourier_modes=fourier_modes,
        compression=compression,
        width=width,
        rank=rank,
        collapse=collapse,
        latent_velocity=None if latent_velocity is None else np.ravel(latent_velocity).tolist(),
        latent_viscosity=latent_viscosity,
        latent_density=latent_density,
        latent_dt=latent_dt,
        boundary=boundary,
        sweeps=sweeps,
        learn=learn,
    ).completed(source.shape)
    usual = _RECIPES[task if model == "diano" else model]
    asked = {"epochs": epochs, "batch_size": batch_size, "patience": patience, "seed": seed}
    asked_for: dict[str, Any] = asked | {"learning_rate": learning_rate}
    recipe = replace(usual, **{name: plain(v) for name, v in asked_for.items() if v is not None})
    job = _Job(
        source,
        Roles.chosen(source, task, fields),
        design,
        recipe,
        plain(horizon),
        _SHARES if split is None else check_shares(split),
        bool(shuffle),
        check_period(plain(period)) or source.period,
    )
    path = beside(source.path, job.tags(usual)) if output is None else Path(output)
    inputs = source.fingerprint(resources.workers)
    request = Request("diano-train", operators.KIND, job.settings, inputs, ("numpy", "torch"))

    def write(draft: Draft) -> Record:
        with running_on(resources.workers):
            return job.write(draft, place, resources)

    results, reused = produce(path, request, write, force=force, workers=resources.workers)
    reported = {key: results[key] for key in results.keys() & DianoResult.__dataclass_fields__}
    return DianoResult(store=path, reused=reused, task=task, model=model, **reported)


@dataclass(frozen=True)
class _Job:
    source: Snapshots
    roles: Roles
    design: Design
    recipe: Recipe
    horizon: int
    shares: list[float]
    shuffle: bool
    period: float | None

    def __post_init__(self) -> None:
        if self.horizon < 1 or (self.horizon > 1 and not self.design.marches):
            raise UsageError("--horizon takes 1 or more steps, with --task march or reduce.")

    @property
    def settings(self) -> Record:
        data = {"fields": self.roles.inputs, "targets": self.roles.targets, "period": self.period}
        split = {"split": self.shares, "shuffle": self.shuffle, "horizon": self.horizon}
        return asdict(self.design) | asdict(self.recipe) | data | split

    def tags(self, usual: Recipe) -> list[str | None]:
        """The task or the baseline, and each setting that is not its default."""
        design, source, roles = self.design, self.source, self.roles
        defaults = design.defaults(source.shape) | asdict(usual)
        defaults |= {"horizon": 1, "split": _SHARES, "period": source.period}
        tags: list[str | None] = [
            f"diano-{design.task}" if design.model == "diano" else design.model
        ]
        for name, default in defaults.items():
            if (value := self.settings[name]) != default:
                words = [
                    v if isinstance(v, str) else number_tag("", v) or "" for v in np.ravel(value)
                ]
                tags.append(_SHORT_NAMES.get(name, name) + "_".join(words))
        return [*tags, roles.tag(source), "shuffled" if self.shuffle else None]

    def write(self, draft: Draft, device: torch.device, resources: Resources) -> Record:
        source, design, recipe = self.source, self.design, self.recipe
        labels = self._labels()
        pairs = Pairs.fitted(labels, design.marches, self.horizon, recipe.seed)
        training, validation = (
            np.flatnonzero(labels[pairs.targets] == p) for p in (TRAIN, VALIDATION)
        )
        if not len(training):
            raise UsageError(
                f"{source.path} has no two training snapshots in a row to march between. "
                "Use more snapshots, or give training a larger share of --split."
            )
        time_step = self._time_step()
        sizes = (design, source.shape, len(self.roles.inputs))
        with torch.device("meta"):  # measured before it takes any memory
            outline = build(*sizes)
        nodes = math.prod(source.shape)
        plan, execution, cache = planned(
            outline, nodes, self.roles, recipe.batch_size, device, resources, len(pairs)
        )
        parameters = sum(weights.numel() for weights in outline.parameters())
        remark(f"{parameters:,} parameters, {plan.describe(device)}")
        with seeded(recipe.seed):
            model = build(*sizes)
        frames = Frames(source, self.roles, cache)
        magnitudes = frames.magnitudes(np.flatnonzero(labels == TRAIN))
        runner = Runner(design, model, frames, magnitudes, execution, source.coordinates)
        draft.require_space(24 * parameters, "use fewer --fourier-modes")
        write_axes(draft, source.times, {})
        operators.write_training_grid(draft, source.coordinates)
        draft.put("split", ["time"], labels.astype(np.int8))

        examples: Examples = Streamed(lambda numbers: runner.examples(pairs, numbers), device)
        if plan.resident:
            examples = Resident.copy_of(examples, len(pairs), plan.micro_batch)
        trainer = Trainer(model, examples, training, validation, recipe, execution)
        try:
            run = train_into(draft, trainer, "Training")
        except DivergenceError as error:
            raise DivergenceError(f"{source.path}: {error}. Lower --learning-rate.") from None
        if isinstance(model, Diano):
            some = training[:: math.ceil(len(training) / _ORIENTING_SNAPSHOTS)]
            model.orient(runner.inputs(pairs, one)[0].to(device) for one in some[:, None])
        results = run | _write_latents(draft, runner, labels, self.period)
        results |= {
            "weights": save_network(draft, model),
            "magnitudes": magnitudes,
            "parameters": parameters,
            "coefficients": model.coefficients() if isinstance(model, Diano) else {},
            "split": np.bincount(labels, minlength=3).tolist(),
            "shape": list(source.shape),
            "time_step": time_step,
            "time_is_step": source.time_is_step,
            **{key: self.settings[key] for key in ("pde", "fields", "targets", "period")},
        }
        checkpoint_of(draft).discard()
        return results | {"notes": self._notes(results)}

    def _labels(self) -> np.ndarray:
        """Each snapshot's part of the split."""
        period = None if self.shuffle else self.period
        labels = split_snapshots(self.source.times, self.shares, period).labels()
        return (
            np.random.default_rng(self.recipe.seed).permutation(labels) if self.shuffle else labels
        )

    def _time_step(self) -> float | None:
        if not self.design.marches:
            return None
        with about(self.source.path, "Marching needs one step: use an evenly spaced part."):
            return even_step(self.source.times)

    def _notes(self, results: Record) -> list[str]:
        notes, scores = grid_notes(self.source), results["scores"]
        part = list(scores["mse"])[-1]
        if scores["mse"][part] >= scores["baseline"]["mse"][part]:
            notes.append(f"The model does no better than {scores['baseline']['name']} ({part}).")
        if part in ("all", "validation"):
            notes.append("No snapshot was held out for a test, so these errors flatter the model.")
        if self.shuffle:
            notes.append("With --shuffle, held-out snapshots have near-twins in training.")
        if self.roles.fuses:
            notes.append(f"Each snapshot's mean {self.roles.targets[0]} over the fluid is removed.")
        return notes


def _write_latents(
    draft: Draft, runner: Runner, labels: np.ndarray, period: float | None
) -> Record:
    """Pass every snapshot through the model. Write its latent, and score its prediction."""
    count, roles, axes = len(labels), runner.frames.roles, runner.latent_axes()
    starts = np.arange(count)
    pairs = Pairs(starts, starts + runner.design.marches)
    latents = operators.LatentWriter(draft, "latent", count, axes)
    if roles.fuses:
        velocities = operators.LatentWriter(draft, "latent_velocity", count, axes)
    tally, residuals = Tally(runner), []
    for start, outcome in enumerate(runner.outcomes(pairs)):
        latents.write(start, outcome.solved if roles.fuses else outcome.encoded)
        if roles.fuses:
            velocities.write(start, outcome.encoded)
        if pairs.targets[start] < count:
            tally.add(start, pairs.targets[start], outcome.output)
        residuals += [] if outcome.residual is None else [outcome.residual]
    return {
        "scores": tally.scores(labels, period),
        "latent_shape": [len(positions) for positions in axes.values()],
        "poisson_residual": math.fsum(residuals) / count if residuals else None,
    }
