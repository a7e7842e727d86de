"""`lvmodes derive`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

import lvmodes
from lvmodes.cli import options, parsing
from lvmodes.cli.output import announce
from lvmodes.cli.tables import counted, table

if TYPE_CHECKING:
    from lvmodes.stages.derive import DeriveResult


def derive(
    store: options.SnapshotStore,
    output: options.Output = None,
    fields: options.Fields = "vorticity,q,speed,kinetic_energy,divergence",
    bounds: Annotated[
        str | None, Option(metavar="X0,X1,Y0,Y1[,Z0,Z1]", help="Keep the nodes in this box.")
    ] = None,
    plane: options.Plane = None,
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Vorticity, Q-criterion, speed, kinetic energy and divergence, as a new snapshot store.

    Stored fields that --fields names are copied. --slice gives a 2D store.

    \b
    Example:
      lvmodes derive data.zarr --fields vorticity --slice y=0    # writes data.vorticity-y0.zarr
    """
    result = lvmodes.derive(**parsing.arguments(locals()))
    announce(result, summary(result), json)


def summary(result: "DeriveResult") -> Iterator[str]:
    yield f"{counted(result.snapshots, 'snapshot')} of {' x '.join(map(str, result.shape))} nodes:"
    axes = zip("xyz", zip(result.bounds[::2], result.bounds[1::2], strict=True), strict=False)
    spans = [*axes, *result.ranges.items()]
    yield from table([("", "from", "to"), *((n, f"{a:.6g}", f"{b:.6g}") for n, (a, b) in spans)])
