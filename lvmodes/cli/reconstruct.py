"""`lvmodes reconstruct`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

import lvmodes
from lvmodes.cli import options, parsing
from lvmodes.cli.operators import operator_summary
from lvmodes.cli.output import announce
from lvmodes.cli.tables import counted, error_table

if TYPE_CHECKING:
    from lvmodes.stages.operator_reconstruct import OperatorResult
    from lvmodes.stages.reconstruct import ReconstructResult


def reconstruct(
    model: Annotated[
        str,
        Argument(metavar="MODEL", help="A modal or operator store, or - for stdin."),
    ],
    store: Annotated[
        str | None,
        Argument(metavar="[STORE]", help="Snapshots on the same grid.  [default: the model's own]"),
    ] = None,
    output: options.Output = None,
    modes: Annotated[
        str | None, Option(metavar="1-3,7", help="The modes to use.  [default: all]")
    ] = None,
    rank: options.Rank = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="Roll a marching operator out over N snapshots.")
    ] = None,
    start: Annotated[
        int | None,
        Option(metavar="K", help="Its first snapshot, from 0.  [default: the first for testing]"),
    ] = None,
    native: Annotated[
        bool, Option("--native", help="Run an operator on STORE's grid, not on its training grid.")
    ] = False,
    device: options.Device = "auto",
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Rebuild fields from modes, or apply a model to new snapshots.

    \b
    Examples:
      lvmodes reconstruct data.pod.zarr --modes 1-3       # writes data.pod.rebuilt-m1-3.zarr
      lvmodes reconstruct data.vae-r5.zarr dilated.zarr   # the error on another run
      lvmodes reconstruct wake.diano-march.zarr --steps 60
    """
    result = lvmodes.reconstruct(parsing.store_path(model), **parsing.arguments(locals(), "model"))
    announce(result, summary(result), json)


def summary(result: "ReconstructResult | OperatorResult") -> Iterator[str]:
    if hasattr(result, "rollout"):
        yield from operator_summary(cast("OperatorResult", result))
        return
    yield (
        f"{counted(result.snapshots, 'snapshot')} of {','.join(result.fields)} rebuilt from "
        f"{counted(result.rank, 'mode')}"
    )
    if result.scores:
        yield from error_table(result.scores)
