"""`lvmodes interpolate`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import lvmodes
from lvmodes.cli import options, parsing
from lvmodes.cli import solver_options as solver
from lvmodes.cli.output import announce
from lvmodes.cli.tables import counted, grid_table, range_table, span, time_span

if TYPE_CHECKING:
    from lvmodes.stages.interpolate import InterpolateResult


def interpolate(
    inputs: Annotated[
        list[str], Argument(metavar="INPUTS...", help="Solver files, a folder, or a quoted glob.")
    ],
    output: options.Output = None,
    shape: solver.Shape = None,
    spacing: solver.Spacing = None,
    bounds: solver.Bounds = None,
    fields: options.Fields = None,
    dt: solver.Dt = None,
    solver_dt: solver.SolverDt = None,
    period: options.Period = None,
    time_range: solver.TimeRange = None,
    stride: solver.Stride = 1,
    resample: solver.Resample = None,
    zones: solver.Zones = None,
    motion: solver.Motion = "auto",
    displacement: solver.Displacement = None,
    wall: solver.Wall = None,
    length_scale: solver.LengthScale = 1,
    velocity_scale: solver.VelocityScale = 1,
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Put solver snapshots on one Cartesian grid, with a mask of the fluid.

    Reads SimVascular and other VTK files, Fluent's cases and ASCII exports, EnSight Gold, XDMF and
    OpenFOAM. By default the grid encloses the whole motion, and the fields are velocity and
    pressure; --fields velocity=NAME picks another array.

    \b
    Example:
      lvmodes interpolate 40-procs/ -o data.zarr --shape 64,64,128 --solver-dt 5e-4 --period 0.8
    """
    result = lvmodes.interpolate(**parsing.arguments(locals()))
    announce(result, summary(result), json)


def summary(result: "InterpolateResult") -> Iterator[str]:
    times = time_span(result.times, result.time_is_step)
    motion = "one mesh" if result.meshes == 1 else f"{result.meshes} positions of a mesh"
    yield (
        f"{counted(len(result.times), 'snapshot')} at {times}, "
        f"from {motion} with {span(result.cells, 'd')} fluid cells or points"
    )
    yield from range_table(result.ranges, "in the solver's fluid")
    yield from grid_table(result.shape, result.bounds)
    ratio = 100 * result.mask_volume / result.mesh_volume
    yield (
        f"Mesh {'volume' if len(result.shape) == 3 else 'area'} {span(result.mesh_volume, '.6g')}; "
        f"the mask has {span(ratio, '.2f')}% of it."
    )
