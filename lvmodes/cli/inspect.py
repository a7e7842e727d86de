"""`lvmodes inspect`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

import lvmodes
from lvmodes.cli import options, parsing
from lvmodes.cli import solver_options as solver
from lvmodes.cli.output import present
from lvmodes.cli.tables import counted, grid_table, range_table, span, time_span
from lvmodes.resources import format_size

if TYPE_CHECKING:
    from lvmodes.stages.inspect import Inspection
    from lvmodes.stages.inspect_series import SeriesInspection
    from lvmodes.stages.inspect_store import StoreInspection

_SHOWN = 10


def inspect(
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUTS...", help="Solver files, a store, or - for its path on stdin."),
    ],
    verify: Annotated[
        bool, Option("--verify", help="Read every value, to find any damage.")
    ] = False,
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
    output: options.ResultFile = None,
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """What solver files or a store hold, and what is wrong with them.

    Takes the options of interpolate, and shows the grid, disk and memory that it would use. Exits
    with 1 if there is a problem.

    \b
    Example:
      lvmodes inspect 40-procs/ --shape 64,64,128 --solver-dt 5e-4
    """
    given = parsing.arguments(locals(), "inputs", "output", "force")
    result = lvmodes.inspect(list(map(parsing.store_path, inputs)), **given)
    facts = list(_facts(result))
    present(result, _lines(result, facts), [("item", "value"), *facts], json, output, force)
    if result.problems:
        others = f" ({len(result.problems) - 1} more are listed above.)" * (
            len(result.problems) > 1
        )
        raise lvmodes.DataError(result.problems[0] + others)


def _lines(result: "Inspection", facts: list[tuple[str, str]]) -> Iterator[str]:
    yield f"{result.store}:"
    width = max((len(name) for name, _ in facts), default=0)
    yield from (f"  {name:{width}}  {value}" for name, value in facts)
    if ranges := getattr(result, "ranges", None):
        yield from range_table(ranges, "in the fluid")
    if result.shape and result.bounds:
        yield from grid_table(result.shape, result.bounds, getattr(result, "axes", "xyz"))
    yield from (f"Problem: {problem}" for problem in result.problems)
    if not result.problems:
        yield (
            "Every value was read: no problem."
            if result.verified
            else "No problem so far; --verify reads every value."
        )


def _facts(result: "Inspection") -> Iterator[tuple[str, str]]:
    of_store = hasattr(result, "provenance")
    facts = (
        _of_store(cast("StoreInspection", result))
        if of_store
        else _of_series(cast("SeriesInspection", result))
    )
    if result.times:
        facts["times"] = (
            f"{len(result.times)} at {time_span(result.times, bool(result.time_is_step))}"
        )
        gaps = [f"{before:.8g} to {after:.8g}" for before, after in result.gaps[:_SHOWN]]
        facts["gaps"] = ", ".join(gaps) + ", ..." * (len(result.gaps) > _SHOWN) or "none"
    facts["fields"] = result.fields and ", ".join(result.fields)
    yield from ((name, str(value)) for name, value in facts.items() if value)


def _of_series(result: "SeriesInspection") -> dict[str, object]:
    arrays = (name + f" ({width})" * (width > 1) for name, width in result.arrays.items())
    extent = result.extent or []
    sides = (
        f"{axis} {span(ends, '.6g')}"
        for axis, *ends in zip("xyz", extent[::2], extent[1::2], strict=False)
    )
    least = format_size(result.least_memory or 0)
    positions = f", {result.meshes} positions" * (result.motion != "fixed")
    return {
        "format": result.format and f"{result.format}, {counted(result.files or 0, 'file')}",
        "arrays": ", ".join(arrays),
        "zones": ", ".join(f"{name} ({about})" for name, about in result.zones.items()),
        "mesh": result.cells
        and f"{result.dimension}D, {span(result.cells, 'd')} fluid cells or points",
        "nodes": result.points,
        "extent": ", ".join(sides),
        "volume" if result.dimension == 3 else "area": result.volume and f"{result.volume:.8g}",
        "motion": result.motion and result.motion + positions,
        "store": result.disk and f"about {format_size(result.disk)}",
        "memory": result.memory and f"about {format_size(result.memory)}; {least} with one worker",
    }


def _of_store(result: "StoreInspection") -> dict[str, object]:
    facts: dict[str, object] = {
        "kind": result.kind,
        "size": result.disk and format_size(result.disk),
    }
    if made := result.provenance:
        names = made["inputs"]["names"]
        settings = (
            f"{name}={value}" for name, value in made["settings"].items() if value is not None
        )
        facts |= {
            "made by": f"lvmodes {made['command']}, in store format {made['format_version']}",
            "settings": ", ".join(settings),
            "inputs": ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3),
            "fingerprint": made["inputs"]["digest"],
            "versions": ", ".join(
                f"{name} {version}" for name, version in made["versions"].items()
            ),
        }
    for name, sizes in result.arrays.items():
        if list(sizes) != [name]:
            facts[f"array {name}"] = ", ".join(f"{dim}: {size}" for dim, size in sizes.items())
    return facts | {"period": result.period}
