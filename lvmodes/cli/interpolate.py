"""`lvmodes interpolate`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import lvmodes
from lvmodes.cli import options
from lvmodes.cli.output import announce
from lvmodes.cli.tables import counted, table

if TYPE_CHECKING:
    from lvmodes.stages.interpolate import InterpolateResult


def interpolate(
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUTS...", help=".vtu or .dat.h5 files, a folder, or a quoted glob."),
    ],
    output: options.Output = None,
    shape: Annotated[
        str | None,
        Option(metavar="NX,NY[,NZ]", help="Nodes along each axis.  [default: to suit the mesh]"),
    ] = None,
    spacing: Annotated[
        float | None, Option(metavar="H", help="The distance between nodes, instead of --shape.")
    ] = None,
    bounds: Annotated[
        str | None,
        Option(
            metavar="X0,X1,Y0,Y1[,Z0,Z1]",
            help="The first and the last node of each axis.  [default: around the whole motion]",
        ),
    ] = None,
    fields: options.Fields = None,
    dt: Annotated[
        float | None, Option(metavar="T", help="The time from one snapshot to the next.")
    ] = None,
    solver_dt: Annotated[
        float | None,
        Option(metavar="T", help="The solver's time step: time is this times the step."),
    ] = None,
    period: options.Period = None,
    zones: Annotated[
        str | None,
        Option(metavar="NAMES", help="Fluent's fluid zones, or SimVascular's Domain_ID values."),
    ] = None,
    motion: Annotated[
        str,
        Option(metavar="auto|fixed|moving", help="Whether the mesh moves, if the files mislead."),
    ] = "auto",
    length_scale: Annotated[
        float, Option(metavar="F", help="Multiply the coordinates: 0.01 turns cm into m.")
    ] = 1,
    velocity_scale: Annotated[float, Option(metavar="F", help="Multiply the velocity.")] = 1,
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Put solver snapshots on one Cartesian grid, with a mask of the fluid.

    \b
    Example:
      lvmodes interpolate 40-procs/ -o data.zarr --shape 64,64,128 --solver-dt 5e-4 --period 0.8
    """
    result = lvmodes.interpolate(
        inputs,
        output,
        shape=options.numbers(shape, int, "--shape", "64,64,128"),
        spacing=spacing,
        bounds=options.numbers(bounds, float, "--bounds", "-1,1,0,2.5"),
        fields=fields,
        dt=dt,
        solver_dt=solver_dt,
        period=period,
        zones=zones,
        motion=motion,
        length_scale=length_scale,
        velocity_scale=velocity_scale,
        force=force,
        workers=workers,
        memory=memory,
    )
    announce(result, summary(result), json)


def summary(result: "InterpolateResult") -> Iterator[str]:
    times, positions = result.times, result.meshes
    cells = _span(min(result.cells), max(result.cells), "d")
    motion = "one mesh" if positions == 1 else f"{positions} positions of a mesh"
    yield (
        f"{counted(len(times), 'snapshot')} at {'step' if result.time_is_step else 'time'} "
        f"{_span(times[0], times[-1], '.8g')}, from {motion} with {cells} fluid cells"
    )
    yield f"Grid of {' x '.join(map(str, result.shape))} nodes:"
    axes = zip("xyz", result.bounds[::2], result.bounds[1::2], result.spacing, strict=False)
    yield from table(
        [
            ("", "from", "to", "spacing"),
            *((axis, *(f"{value:.6g}" for value in values)) for axis, *values in axes),
            *(
                (name, f"{low:.6g}", f"{high:.6g}", "")
                for name, (low, high) in result.ranges.items()
            ),
        ]
    )
    mesh, ratio = result.mesh_volume, 100 * result.mask_volume / result.mesh_volume
    yield (
        f"Mesh {'volume' if len(result.shape) == 3 else 'area'} "
        f"{_span(mesh.min(), mesh.max(), '.6g')}; the mask has "
        f"{_span(ratio.min(), ratio.max(), '.2f')}% of it."
    )


def _span(low: float, high: float, style: str) -> str:
    return " to ".join(dict.fromkeys([format(low, style), format(high, style)]))
