"""`lvmodes export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import lvmodes
from lvmodes.cli import options, parsing
from lvmodes.cli.output import announce
from lvmodes.cli.tables import counted

if TYPE_CHECKING:
    from lvmodes.stages.export import ExportResult


def export(
    store: Annotated[
        str, Argument(metavar="STORE", help="Any store, or - to read its path from stdin.")
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="A .vtkhdf, .pvd, .npz, .mat, or .csv for chronos.  [default: STORE.vtkhdf]",
        ),
    ] = None,
    fields: options.Fields = None,
    latent: Annotated[
        bool, Option("--latent", help="The latents of snapshots that an operator has rebuilt.")
    ] = False,
    mat73: Annotated[
        bool, Option("--mat73", help="MATLAB's version 7.3, which is otherwise used above 2 GiB.")
    ] = False,
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Write snapshots, modes or latents for ParaView, NumPy or MATLAB.

    \b
    Examples:
      lvmodes export data.zarr                      # writes data.vtkhdf, for ParaView
      lvmodes export data.zarr -o data.mat          # a tensor over (variable, x, y, z, time)
      lvmodes export data.pod.zarr -o chronos.csv
    """
    result = lvmodes.export(**parsing.arguments(locals()))
    announce(result, [summary(result)], json)


def summary(result: "ExportResult") -> str:
    if result.content == "chronos":
        return (
            f"The chronos of {counted(result.shape[0], 'mode')} at {counted(result.steps, 'time')}"
        )
    return (
        f"{counted(result.steps, result.content.removesuffix('s'))} of {','.join(result.fields)}, "
        f"with {' x '.join(map(str, result.shape))} values each"
    )
