"""`lvmodes diano-train`: train an operator, then store its latent fields and its errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lvmodes.diano.design import Design
from lvmodes.modal.sampling import check_period
from lvmodes.modal.splits import check_shares
from lvmodes.scalars import plain
from lvmodes.stages.diano_job import SHARES, Job
from lvmodes.stages.naming import beside
from lvmodes.stages.operator_data import Roles
from lvmodes.stages.results import ScoredResult
from lvmodes.stages.training import produce_together
from lvmodes.store import operators
from lvmodes.store.draft import Request
from lvmodes.store.group import StorePath
from lvmodes.store.opening import open_snapshots
from lvmodes.training.rendezvous import joined, take_seat
from lvmodes.training.schedule import Recipe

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
    distributed: bool = True,
) -> DianoResult:
    """Train an autoencoding operator on a snapshot store, and write it as an operator store.

    `task` is static (a snapshot from itself), march (from the one before, through `pde`), reduce
    (the same, with the axis `collapse` removed) or fuse (the pressure from the velocity). `learn`
    names the latent coefficients to fit: velocity, viscosity or density. `horizon` also trains on
    leaps of up to so many snapshots. `split` is 6,2,2 by default, in time order unless `shuffle`.
    None means the task's default; docs/diano.md lists them all.

    Under srun or torchrun, or in a process group, all ranks make this call and get its result.
    With `distributed` false, each is on its own.
    """
    with joined(distributed) as team:
        seat = take_seat(team, device, workers, memory)
        source = open_snapshots(store, seat.resources.workers)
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
        recipe = replace(
            usual, **{name: plain(v) for name, v in asked_for.items() if v is not None}
        )
        job = Job(
            source,
            Roles.chosen(source, task, fields),
            design,
            recipe,
            plain(horizon),
            SHARES if split is None else check_shares(split),
            bool(shuffle),
            check_period(plain(period)) or source.period,
        )
        path = beside(source.path, job.tags(usual)) if output is None else Path(output)
        inputs = source.fingerprint(seat.resources.workers)
        request = Request("diano-train", operators.KIND, job.settings, inputs, ("numpy", "torch"))
        write, assist = partial(job.write, seat), partial(job.assist, seat)
        results, reused = produce_together(seat, path, request, write, assist, force)
    reported = {key: results[key] for key in results.keys() & DianoResult.__dataclass_fields__}
    return DianoResult(store=path, reused=reused, task=task, model=model, **reported)
