"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SnapshotStore = Annotated[
    str, Argument(metavar="STORE", help="A snapshot store, or - to read its path from stdin.")
]
ModalStore = Annotated[
    str, Argument(metavar="STORE", help="A modal store, or - to read its path from stdin.")
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", help="The store to write.  [default: named after the input]"),
]
ResultFile = Annotated[
    Path | None,
    Option("--output", "-o", help="Save the result too: as .csv, as .json, or else as printed."),
]
Fields = Annotated[
    str | None,
    Option(metavar="NAMES", help="The fields to use: velocity is u,v,w and pressure is p."),
]
Plane = Annotated[
    str | None, Option("--slice", metavar="y=0.01", help="Take only the nearest plane of nodes.")
]
Rank = Annotated[int | None, Option(metavar="R", help="The number of modes.")]
Split = Annotated[
    str | None,
    Option(
        metavar="6,2,2",
        help="Shares for training, validation and test, in time order and in whole cycles.",
    ),
]
Period = Annotated[
    float | None, Option(metavar="T", help="The length of a cycle, in the unit of the times.")
]
_EPOCHS = Option(metavar="N", help="The most passes over the training snapshots.")
_BATCH_SIZE = Option(metavar="N", help="The most snapshots in one update.")
_PATIENCE = Option(
    metavar="N", help="Wind down after this many epochs without a gain in validation."
)
Epochs = Annotated[int, _EPOCHS]
BatchSize = Annotated[int, _BATCH_SIZE]
Patience = Annotated[int, _PATIENCE]
# For a command whose defaults depend on its other options.
OptionalEpochs = Annotated[int | None, _EPOCHS]
OptionalBatchSize = Annotated[int | None, _BATCH_SIZE]
OptionalPatience = Annotated[int | None, _PATIENCE]
LearningRate = Annotated[
    float | None, Option(metavar="RATE", help="Its peak value.  [default: to suit the model]")
]
Beta = Annotated[
    float | None, Option(metavar="B", help="The weight of a vae's KL term.  [default: 0.1]")
]
ModeDefinition = Annotated[
    str,
    Option(
        metavar="decoder|snapshots",
        help="A mode is the decoder's change along a latent, or the snapshots weighted by it.",
    ),
]
Seed = Annotated[int, Option(metavar="N", help="Decides the first weights and the batches.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="auto takes a GPU if there is one.")]
Precision = Annotated[
    str,
    Option(metavar="auto|float32", help="auto trains large layers in bfloat16 where it is fast."),
]
Force = Annotated[bool, Option("--force", help="Replace an earlier output that differs.")]
Workers = Annotated[
    int | None, Option(metavar="N", help="Cores to use.  [default: those granted to the job]")
]
Memory = Annotated[
    str | None, Option(metavar="2GB", help="Memory to stay within.  [default: the job's grant]")
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS|FILE", help="Run on the workers of this Dask scheduler."),
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
