"""`lvmodes import`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import lvmodes
from lvmodes.cli import options, parsing
from lvmodes.cli import solver_options as solver
from lvmodes.cli.output import announce
from lvmodes.cli.tables import counted, grid_table, range_table, time_span

if TYPE_CHECKING:
    from lvmodes.stages.import_ import ImportResult


def import_(
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUTS...", help=".npy, .npz, .mat or .h5 files, in time order."),
    ],
    output: options.Output = None,
    array: Annotated[
        str | None,
        Option(
            metavar="NAMES", help="The array, or one per field.  [default: u,v,w,p or the largest]"
        ),
    ] = None,
    axes: Annotated[
        str | None,
        Option(
            metavar="NAMES", help="Its axes in order.  [default: variable,x,y,z,time if that fits]"
        ),
    ] = None,
    fields: options.Fields = None,
    spacing: solver.Spacing = None,
    bounds: solver.Bounds = None,
    dt: solver.Dt = None,
    period: options.Period = None,
    length_scale: solver.LengthScale = 1,
    velocity_scale: solver.VelocityScale = 1,
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Make a snapshot store from arrays that lie on a grid already. NaN marks ghost nodes.

    --fields picks arrays by name. For one tensor, or with --array, it names the variables in order.

    \b
    Example:
      lvmodes import piv.mat --axes y,x,variable,time --fields u,v --spacing 0.5 --dt 5e-4
    """
    result = lvmodes.import_(**parsing.arguments(locals()))
    announce(result, summary(result), json)


def summary(result: "ImportResult") -> Iterator[str]:
    times = time_span(result.times, result.time_is_step)
    yield (
        f"{counted(len(result.times), 'snapshot')} at {times}, "
        f"from {', '.join(result.arrays)} over ({', '.join(result.axes)}); "
        f"{result.fluid_share:.1%} of the nodes are fluid"
    )
    yield from range_table(result.ranges, "in the fluid")
    yield from grid_table(result.shape, result.bounds)
