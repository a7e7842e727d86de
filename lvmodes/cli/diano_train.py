"""`lvmodes diano-train`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import lvmodes
from lvmodes.cli import options
from lvmodes.cli.operators import operator_errors
from lvmodes.cli.training import train_and_announce

if TYPE_CHECKING:
    from lvmodes.stages.diano_train import DianoResult


def _number(metavar: str, text: str, default: object) -> Any:
    return Option(metavar=metavar, help=f"{text}  [default: {default}]")


def diano_train(
    store: options.SnapshotStore,
    output: options.Output = None,
    task: Annotated[
        str,
        Option(
            metavar="static|march|reduce|fuse",
            help="Rebuild a snapshot; predict the next; do so with one axis fewer in the latent "
            "space; or get the pressure from the velocity.",
        ),
    ] = "static",
    model: Annotated[
        str, Option(metavar="diano|nn-ae|cnn-ae|cno", help="The baselines do the static task.")
    ] = "diano",
    pde: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The latent equation. To march or reduce: advection-diffusion, stokes, inviscid, "
            "line-x, line-y, line-z or none. To fuse: poisson, poisson-rhs or none.  "
            "[default: the first]",
        ),
    ] = None,
    fourier_modes: Annotated[
        int | None,
        _number("M", "Wavenumbers kept along an axis.", "8; in 2D, march 16 and reduce 64"),
    ] = None,
    compression: Annotated[
        int | None,
        _number(
            "C",
            "Nodes to a latent node along an axis: 1, 2, 4, ...",
            "static 4; march up to 16; reduce 1; fuse 2",
        ),
    ] = None,
    width: Annotated[int | None, _number("N", "Channels of the Fourier layers.", 32)] = None,
    rank: Annotated[int | None, _number("R", "The latent size of nn-ae.", 16)] = None,
    collapse: Annotated[
        str | None, _number("x|y|z", "The axis that reduce removes.", "y; x for line-y")
    ] = None,
    latent_velocity: Annotated[
        str | None, _number("V[,VY[,VZ]]", "In sides of the latent box per latent time.", 1)
    ] = None,
    latent_viscosity: Annotated[float | None, _number("NU", "In the same units.", 0.01)] = None,
    latent_density: Annotated[
        float | None, _number("RHO", "Of the Poisson equation.", 1.06)
    ] = None,
    latent_dt: Annotated[
        float | None, _number("T", "The latent time from one snapshot to the next.", 0.01)
    ] = None,
    boundary: Annotated[
        str | None,
        _number("inflow|periodic", "Hold the upstream end, or join it to the other.", "inflow"),
    ] = None,
    sweeps: Annotated[int | None, _number("N", "The most Point-Jacobi sweeps.", 150)] = None,
    learn: Annotated[
        str | None,
        Option(metavar="NAMES", help="Latent coefficients to fit: velocity, viscosity, density."),
    ] = None,
    horizon: Annotated[
        int, Option(metavar="N", help="Also train on leaps of up to N snapshots, for rollouts.")
    ] = 1,
    fields: options.Fields = None,
    split: options.Split = "6,2,2",
    shuffle: Annotated[
        bool, Option("--shuffle", help="Split at random, as the paper does, not in time order.")
    ] = False,
    period: options.Period = None,
    epochs: options.OptionalEpochs = None,
    batch_size: options.OptionalBatchSize = None,
    learning_rate: options.LearningRate = None,
    patience: options.OptionalPatience = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Train a Fourier autoencoder whose latent space is a coarse grid with a PDE on it.

    The default --fields are the vorticity if it is stored, else the velocity. Those of --epochs,
    --batch-size and --learning-rate suit the task; docs/diano.md lists them.

    \b
    Example:
      lvmodes diano-train wake.zarr --task march    # writes wake.diano-march.zarr
    """
    train_and_announce(dict(locals()), _train, summary)


def _train(given: dict[str, Any]) -> "DianoResult":
    velocity = options.numbers(given.pop("latent_velocity"), float, "--latent-velocity", "1,0")
    return lvmodes.diano_train(**given, latent_velocity=velocity)


def summary(result: "DianoResult") -> Iterator[str]:
    fine, coarse = (" x ".join(map(str, shape)) for shape in (result.shape, result.latent_shape))
    equation = "" if result.pde == "none" else f" through {result.pde}"
    yield (
        f"{result.model}, {result.task}: {','.join(result.fields)} on {fine} nodes, to a latent of "
        f"{coarse},{equation} to {','.join(result.targets)}"
    )
    yield f"Kept the weights of epoch {result.best_epoch} of {result.epochs}."
    if result.coefficients:
        listed = (
            f"{name.replace('_', ' ')} {','.join(f'{v:.4g}' for v in _as_list(value))}"
            for name, value in result.coefficients.items()
        )
        yield f"In latent units, which are not physical: {'; '.join(listed)}."
    if result.poisson_residual is not None:
        yield f"The Jacobi sweeps leave a relative residual of {result.poisson_residual:.2g}."
    yield from operator_errors(result.scores)


def _as_list(value: float | list[float]) -> list[float]:
    return value if isinstance(value, list) else [value]
