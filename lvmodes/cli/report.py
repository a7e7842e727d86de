"""`lvmodes report`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import lvmodes
from lvmodes.cli import options
from lvmodes.cli.output import announce
from lvmodes.cli.tables import counted
from lvmodes.errors import UsageError

if TYPE_CHECKING:
    from lvmodes.stages.report import ReportResult


def report(
    stores: Annotated[
        list[str],
        Argument(metavar="STORE...", help="Stores of any kind, or - to read a path from stdin."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The page to write.  [default: named after the first store]"),
    ] = None,
    figures: Annotated[
        Path | None,
        Option(metavar="DIR", help="Save each figure there as PDF and PNG, with its data as CSV."),
    ] = None,
    fields: options.Fields = None,
    plane: Annotated[
        str | None,
        Option("--slice", metavar="y=0.01", help="The plane to draw.  [default: that of symmetry]"),
    ] = None,
    limits: Annotated[
        str | None,
        Option(metavar="q=2500,...", help="Where colour scales end.  [default: to suit the data]"),
    ] = None,
    modes: Annotated[int, Option(metavar="N", help="The most modes to draw of a store.")] = 40,
    units: Annotated[
        str | None,
        Option(
            metavar="SI|CGS|length=mm,...",
            help="The units of the data, for the labels: length, time, velocity, pressure.",
        ),
    ] = None,
    period: options.Period = None,
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """One HTML page with the figures, tables and settings of some stores.

    \b
    Example:
      lvmodes report data.zarr data.pod.zarr data.vae-r5.zarr --units SI --figures figures
    """
    result = lvmodes.report(
        *map(options.store_path, stores),
        output=output,
        figures=figures,
        fields=fields,
        plane=plane,
        limits=None if limits is None else _limits(limits),
        modes=modes,
        units=units,
        period=period,
        force=force,
        workers=workers,
        memory=memory,
    )
    announce(result, summary(result), json)


def _limits(text: str) -> dict[str, float]:
    pairs = (entry.partition("=") for entry in text.split(","))
    try:
        return {name.strip(): float(value) for name, _, value in pairs}
    except ValueError:
        raise UsageError(
            f"--limits takes pairs such as vorticity=100,q=2500; not {text!r}."
        ) from None


def summary(result: "ReportResult") -> Iterator[str]:
    yield (
        f"{len(result.contents)} figures and tables of {counted(len(result.stores), 'store')}. "
        f"Open {result.store} in a browser."
    )
    if result.files:
        yield f"{counted(len(result.files), 'file')} saved in {result.files[0].parent}."
