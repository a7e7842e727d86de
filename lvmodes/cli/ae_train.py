"""`lvmodes ae-train`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

import lvmodes
from lvmodes.autoencoders import settings
from lvmodes.cli import options
from lvmodes.cli.tables import counted, error_table, independence_rows, table
from lvmodes.cli.training import train_and_announce

if TYPE_CHECKING:
    from lvmodes.stages.ae_train import AeTrainResult


def ae_train(
    store: options.SnapshotStore,
    output: options.Output = None,
    arch: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The paper's lin, nonlin, cae or vae; or ordered, whose modes are orthogonal.",
        ),
    ] = "ordered",
    rank: options.Rank = 5,
    fields: options.Fields = "velocity",
    split: options.Split = "6,2,2",
    period: options.Period = None,
    epochs: options.Epochs = settings.EPOCHS,
    batch_size: options.BatchSize = settings.BATCH_SIZE,
    learning_rate: options.LearningRate = None,
    patience: options.Patience = settings.PATIENCE,
    beta: options.Beta = None,
    mode_definition: options.ModeDefinition = "decoder",
    seed: options.Seed = 0,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Train an autoencoder on a snapshot store, and find its modes.

    \b
    Example:
      lvmodes ae-train data.zarr --arch vae --rank 5    # writes data.vae-r5.zarr
    """
    train_and_announce(dict(locals()), lambda given: lvmodes.ae_train(**given), summary)


def summary(result: "AeTrainResult") -> Iterator[str]:
    yield (
        f"{result.arch} of {','.join(result.fields)} in the first {result.split[0]} of "
        f"{sum(result.split)} snapshots: {counted(result.rank, 'mode')} from the "
        f"{result.mode_definition}, weights of epoch {result.best_epoch} of {result.epochs}"
    )
    yield from table(independence_rows(result))
    yield from error_table(result.scores)
