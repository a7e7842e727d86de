"""`lvmodes ae-train`: train an autoencoder, and write it with its modes as a modal store."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from lvmodes.autoencoders import settings
from lvmodes.autoencoders.settings import Design
from lvmodes.errors import DivergenceError, UsageError, about
from lvmodes.modal.centring import Centring
from lvmodes.modal.pod import training_energy
from lvmodes.modal.sampling import check_period
from lvmodes.modal.scores import Scores, score
from lvmodes.modal.splits import Split, check_shares, split_snapshots
from lvmodes.resources import Resources
from lvmodes.stages.ae_grid import assist_on_grid, fit_on_grid
from lvmodes.stages.ae_job import Fitted, Job, Task
from lvmodes.stages.ae_span import fit_in_span
from lvmodes.stages.mac import mac
from lvmodes.stages.models import Centres
from lvmodes.stages.naming import beside, changed_tags, fields_tag
from lvmodes.stages.networks import open_network
from lvmodes.stages.rebuilding import Rebuilder
from lvmodes.stages.results import ScoredResult
from lvmodes.stages.streaming import SlabStream, grid_notes
from lvmodes.stages.training import produce_together, save_network
from lvmodes.store import modes
from lvmodes.store.draft import Draft, Request
from lvmodes.store.group import Record, StorePath
from lvmodes.store.opening import open_snapshots
from lvmodes.store.snapshots import Snapshots, write_axes
from lvmodes.training.device import choose_dtype
from lvmodes.training.loop import FAIR_TRIAL_EPOCHS
from lvmodes.training.memory import beside_torch
from lvmodes.training.rendezvous import joined, take_seat
from lvmodes.training.schedule import Recipe

_SHORT_NAMES = {"batch_size": "batch", "learning_rate": "rate", "seed": "s"}
_SHORT_NAMES |= {"mode_definition": "", "precision": ""}


@dataclass(frozen=True, kw_only=True)
class AeTrainResult(ScoredResult):
    reused: bool  # the store was finished already
    arch: str
    rank: int
    seed: int
    fields: list[str]
    split: list[int]  # snapshots for training, validation and test
    epochs: int  # how many were run
    best_epoch: int  # the one whose weights were kept
    mode_definition: str
    energy: np.ndarray  # the share of the training fluctuations' energy that each mode adds
    live_modes: int
    mac: np.ndarray
    orthogonality: float  # O, over the live modes
    largest_mac: float  # between two different live modes
    chronos_orthogonality: float  # O of the live modes' chronos, over the training snapshots


def ae_train(
    store: StorePath,
    output: StorePath | None = None,
    *,
    arch: str = "ordered",
    rank: int = 5,
    fields: str | Sequence[str] = "velocity",
    split: Sequence[float] = settings.SHARES,
    period: float | None = None,
    epochs: int = settings.EPOCHS,
    batch_size: int = settings.BATCH_SIZE,
    learning_rate: float | None = None,
    patience: int = settings.PATIENCE,
    beta: float | None = None,
    mode_definition: str = "decoder",
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    folder: StorePath | None = None,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
    distributed: bool = True,
) -> AeTrainResult:
    """Train an autoencoder with `rank` latents on a snapshot store, and write a modal store.

    `arch` is lin, nonlin, cae, vae or ordered. `split` holds the shares for training, validation
    and test. `beta` weighs a vae's KL term (0.1 by default). A mode is the `decoder`'s central
    difference along its latent, or the sum of the `snapshots` weighted by it. With no `output`,
    the result lies in `folder` or beside `store`. docs/autoencoders.md has the definitions.

    Under srun or torchrun, or in a process group, all ranks make this call and get its result.
    With `distributed` false, each is on its own.
    """
    with joined(distributed) as team:
        design = Design.chosen(arch, rank, beta, mode_definition)
        rate = settings.LEARNING_RATES[arch] if learning_rate is None else float(learning_rate)
        recipe = Recipe(int(epochs), int(batch_size), rate, int(patience), int(seed))
        shares = check_shares(split)
        seat = take_seat(team, device, workers, memory)
        dtype = choose_dtype(precision, seat.device)
        resources = beside_torch(seat.resources, seat.device)
        seat = seat._replace(resources=resources)
        source = open_snapshots(store, resources.workers)
        names = source.select(fields)
        period = check_period(period) or source.period
        parts = split_snapshots(source.times, shares, period)
        _check_sizes(design, recipe, parts, len(names) * math.prod(source.shape))
        task = Task(source, names, parts, design, recipe, seat)
        # The small networks always train in float32.
        precision = precision if arch in settings.CONVOLUTIONAL else "auto"
        choices = {"fields": names, "split": shares, "period": period, "precision": precision}
        wanted = asdict(design) | asdict(recipe) | choices
        path = (
            beside(source.path, _tags(source, wanted), folder) if output is None else Path(output)
        )
        inputs = source.fingerprint(resources.workers)
        request = Request("ae-train", modes.KIND, wanted, inputs, ("numpy", "torch"))
        write, assist = partial(_write, task, period, dtype), partial(assist_on_grid, task)
        results, reused = produce_together(seat, path, request, write, assist, force)
        independence = team.hear(_independence(path, resources) if team.leads else None)
    return AeTrainResult(
        store=path,
        notes=results["notes"],
        scores=results["scores"],
        reused=reused,
        arch=arch,
        seed=recipe.seed,
        fields=names,
        split=parts.counts,
        epochs=results["network"]["epochs"],
        best_epoch=results["network"]["best_epoch"],
        mode_definition=mode_definition,
        energy=np.array(results["energy"]),
        **independence | {"mac": np.array(independence["mac"])},
    )


def _tags(source: Snapshots, wanted: Record) -> list[str | None]:
    arch = wanted["arch"]
    usual = {
        "split": list(settings.SHARES),
        "period": source.period,
        "beta": settings.BETA if arch == "vae" else None,
        "epochs": settings.EPOCHS,
        "batch_size": settings.BATCH_SIZE,
        "learning_rate": settings.LEARNING_RATES[arch],
        "patience": settings.PATIENCE,
        "mode_definition": "decoder",
        "precision": "auto",
        "seed": 0,
    }
    first = [f"{arch}-r{wanted['rank']}", fields_tag(wanted["fields"], source.fields)]
    return [*first, *changed_tags(wanted, usual, _SHORT_NAMES)]


def _independence(path: Path, resources: Resources) -> Record:
    found = mac(path, workers=resources.workers, memory=resources.memory)
    names = ("rank", "live_modes", "orthogonality", "largest_mac", "chronos_orthogonality", "mac")
    return {name: np.asarray(getattr(found, name)).tolist() for name in names}


def _write(task: Task, period: float | None, dtype: torch.dtype, draft: Draft) -> Record:
    source = task.source
    centring = Centring.named("mean", source.times, task.split.train, period)
    stream = SlabStream(source, task.fields, centring, task.seat.resources)
    moments, spare = stream.moments(task.split.train), stream.spare
    with about(source.path, "Check the data, and choose other --fields or --split."):
        training_energy(moments)
    job = Job(**vars(task), draft=draft, stream=stream, moments=moments, dtype=dtype)
    write_axes(draft, source.times, source.coordinates)
    results = _fit(job)
    # The figures come from the arrays as stored, by the code that `reconstruct` runs.
    model = open_network(draft, results["network"], job.seat.device, spare.array_memory // 3)
    rebuilder = Rebuilder(model, Centres(draft["mean"]), job.scales, source.shape, spare)
    chronos, errors, ghost_errors = rebuilder.apply(source)
    modes.write_coefficients(draft, source, job.scales, chronos, job.split.labels())
    sums = job.stream.error_sums(job.moments, errors, ghost_errors, job.moments.scales(), period)
    scores = score(sums, job.split)
    return results | {
        "period": period,
        "time_is_step": source.time_is_step,
        "center": "mean",
        "split": job.split.counts,
        "mode_definition": job.design.mode_definition,
        "scores": scores,
        "notes": [*results["notes"], *_notes(job.split, scores), *grid_notes(source)],
    }


def _fit(job: Job) -> Record:
    """Train and write the network and its modes. The examples are freed on return."""
    draft, design = job.draft, job.design
    fit = fit_on_grid if design.arch in settings.CONVOLUTIONAL else fit_in_span
    try:
        fitted = fit(job)
        warnings = _judge(design, fitted)
    except DivergenceError as error:
        raise DivergenceError(
            f"{job.stream.source.path}: {error}. Lower --learning-rate from "
            f"{job.recipe.learning_rate:g}, or give a short run more --epochs."
        ) from None
    mean_code = fitted.latents.centre.numpy(force=True).astype(np.float64)[fitted.order]
    draft.put("latent", ["mode"], fitted.order)
    draft.put("mean_code", ["mode"], mean_code)
    draft.put("live", ["mode"], fitted.live)
    draft.put("energy", ["mode"], fitted.energy)
    layout = save_network(draft, fitted.network)
    network = {"arch": design.arch, "beta": design.beta, "unit": job.unit, "layout": layout}
    return {
        "network": network | fitted.facts,
        "energy": fitted.energy.tolist(),
        "notes": fitted.notes + warnings,
    }


def _judge(design: Design, fitted: Fitted) -> list[str]:
    """Keep a network that has learnt nothing from passing for one with O = 1."""
    untrained = fitted.facts["best_epoch"] == 0 and design.arch != "ordered"
    if untrained and not fitted.live.any() and fitted.facts["epochs"] >= FAIR_TRIAL_EPOCHS:
        raise DivergenceError("no epoch beat the untrained network in validation")
    notes = []
    if untrained:
        notes.append("No epoch beat the untrained network in validation: these are its weights.")
    if fitted.live.sum() < min(2, len(fitted.live)):
        notes.append("Fewer than two modes are live, so O is 1 by definition and says nothing.")
    return notes


def _check_sizes(design: Design, recipe: Recipe, split: Split, values: int) -> None:
    if recipe.batch_size < settings.SMALLEST_BATCH:
        raise UsageError(f"--batch-size must be at least {settings.SMALLEST_BATCH}.")
    if split.train < 2:
        raise UsageError("--split leaves one snapshot for training, which needs at least two.")
    if design.rank > values:
        raise UsageError(f"--rank {design.rank} is more than the {values} values of a snapshot.")


def _notes(split: Split, scores: Scores) -> list[str]:
    notes = []
    if not split.validation:
        notes.append("With no validation snapshots, nothing stopped the network from overfitting.")
    if max(error or 0 for error in scores["rrmse_fluctuations"].values()) >= 100:
        notes.append("On some part of the split, this model is no better than the mean flow.")
    return notes
