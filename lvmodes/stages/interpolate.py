"""`lvmodes interpolate`: survey the solver's files, choose a grid, and fill it once per file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.fields import parse_fields, quantity_of
from lvmodes.grid.cartesian import GridOptions
from lvmodes.modal.sampling import check_period
from lvmodes.parallel import ordered_map
from lvmodes.progress import track
from lvmodes.readers.discovery import Inputs, find_series
from lvmodes.readers.snapshot import MOTIONS, Choice, Series, Snapshot
from lvmodes.readers.timeline import Timeline, arrange
from lvmodes.resources import Resources
from lvmodes.stages.gridding import Gridding, Units
from lvmodes.stages.naming import beside, number_tag
from lvmodes.stages.results import Result
from lvmodes.store import snapshots
from lvmodes.store.draft import Draft, Request
from lvmodes.store.fingerprint import Fingerprint
from lvmodes.store.group import Record, StorePath
from lvmodes.store.rerun import produce

Value = TypeVar("Value")

_MEMORY_PER_FILE_BYTE = 12  # a mesh is several times larger unpacked, and larger again while built


@dataclass(frozen=True, kw_only=True)
class InterpolateResult(Result):
    reused: bool  # the store was finished already
    fields: list[str]
    ranges: dict[str, list[float]]  # of each field in the solver's fluid, over all snapshots
    times: np.ndarray
    time_is_step: bool  # no time is known, and `times` counts solver steps
    period: float | None
    shape: list[int]
    bounds: list[float]  # the first and the last node of each axis in turn
    spacing: list[float]
    cells: list[int]  # the fewest and the most fluid cells of a snapshot
    meshes: int  # how many different positions of the mesh there are
    mesh_volume: np.ndarray  # per snapshot; in 2D, the area
    mask_volume: np.ndarray  # its fluid nodes, times the volume of a grid cell


def interpolate(
    inputs: Inputs,
    output: StorePath | None = None,
    *,
    shape: Sequence[int] | None = None,
    spacing: float | None = None,
    bounds: Sequence[float] | None = None,
    fields: str | Sequence[str] | None = None,
    dt: float | None = None,
    solver_dt: float | None = None,
    period: float | None = None,
    zones: str | Sequence[str | int] | None = None,
    motion: str = "auto",
    length_scale: float = 1,
    velocity_scale: float = 1,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
) -> InterpolateResult:
    """Put solver snapshots (files, a folder or a glob) on one Cartesian grid, as a snapshot store.

    The grid has `shape` nodes or a `spacing`, by default to suit the mesh, between `bounds`
    (x0, x1, y0, y1[, z0, z1]), by default around the whole motion. Both apply after
    `length_scale`. `fields` defaults to the velocity, and the pressure if there is one. `dt` (from
    one snapshot to the next) or `solver_dt` (per step number) replaces the stored times. `zones`
    picks Fluent's cell zones or SimVascular's domains. `motion` is auto, fixed or moving.
    """
    grid_options = GridOptions(
        None if shape is None else [int(count) for count in shape],
        None if spacing is None else float(spacing),
        None if bounds is None else np.ravel(bounds).astype(float).tolist(),
    )
    units = Units(float(length_scale), float(velocity_scale))
    _check(dt, solver_dt, units, motion)
    period = check_period(period)
    names = None if fields is None else parse_fields(fields)
    listed = zones.split(",") if isinstance(zones, str) else zones
    chosen = None if listed is None else sorted({str(zone).strip() for zone in listed})
    resources = Resources.granted(workers, memory)
    series, source = find_series(inputs)
    tags = [
        number_tag("", grid_options.shape, "x"),
        number_tag("h", spacing),
        number_tag("box", grid_options.bounds),
        names and "+".join(names),
        number_tag("dt", dt),
        number_tag("sdt", solver_dt),
        number_tag("period", period),
        chosen and "zones" + "+".join(chosen),
        None if motion == "auto" else motion,
        number_tag("length", None if length_scale == 1 else length_scale),
        number_tag("velocity", None if velocity_scale == 1 else velocity_scale),
    ]
    path = beside(source, [tag or None for tag in tags]) if output is None else Path(output)
    settings = {
        **vars(grid_options),
        **{"fields": names, "dt": dt, "solver_dt": solver_dt, "period": period, "zones": chosen},
        **{"motion": motion, "length_scale": units.length, "velocity_scale": units.velocity},
    }
    fingerprint = Fingerprint(series.files, resources.workers)
    request = Request("interpolate", snapshots.KIND, settings, fingerprint, ("numpy", "numba"))

    def write(draft: Draft) -> Record:
        choice = Choice(names, chosen, motion, _survey_workers(series, resources))
        timeline = arrange(_survey(series, choice, fingerprint), dt, solver_dt)
        _check_period(timeline, period)
        results = Gridding(timeline, grid_options, units).write(draft, resources)
        notes = [*series.notes, *timeline.notes, *results["notes"]]
        return results | {"period": period, "notes": notes}

    results, reused = produce(path, request, write, force=force, workers=resources.workers)
    arrays: Record = {
        key: np.array(results[key]) for key in ("times", "mesh_volume", "mask_volume")
    }
    return InterpolateResult(store=path, reused=reused, **results | arrays)


def _check(dt: float | None, solver_dt: float | None, units: Units, motion: str) -> None:
    if dt is not None and solver_dt is not None:
        raise UsageError("Give --dt or --solver-dt, not both.")
    positive = {
        "dt": dt,
        "solver-dt": solver_dt,
        "length-scale": units.length,
        "velocity-scale": units.velocity,
    }
    for option, value in positive.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"--{option} must be a positive number, not {value:g}.")
    if motion not in MOTIONS:
        raise UsageError(f"--motion is one of {', '.join(MOTIONS)}, not {motion!r}.")


def _survey_workers(series: Series, resources: Resources) -> int:
    largest = max(file.stat().st_size for file in series.files)
    fitting = resources.array_memory // (_MEMORY_PER_FILE_BYTE * largest + 1)
    return max(min(resources.workers, fitting), 1)


def _survey(series: Series, choice: Choice, fingerprint: Fingerprint) -> list[Snapshot]:
    def each(function: Callable[[Path], Value], files: Sequence[Path]) -> list[Value]:
        def visit(file: Path) -> Value:
            fingerprint.read(file)
            return function(file)

        values = []
        with track("Checking files", len(files)) as advance:
            for value in ordered_map(visit, files, choice.workers):
                values.append(value)
                advance(1)
        return values

    found = series.survey(choice, each)
    first = found[0]
    for snapshot in found:
        if len(snapshot.extent) != len(first.extent):
            raise DataError(
                f"{first.file} is {len(first.extent)}D and {snapshot.file} is "
                f"{len(snapshot.extent)}D. Give the files of one run."
            )
        if differing := set(snapshot.fields) ^ set(first.fields):
            name = min(differing)
            having, lacking = (first, snapshot) if name in first.fields else (snapshot, first)
            raise DataError(
                f"{lacking.file} has no {quantity_of(name)} ({name}), which {having.file.name} "
                "has. Leave it out, or give the --fields that all files have."
            )
    return found


def _check_period(timeline: Timeline, period: float | None) -> None:
    gaps = np.diff(timeline.times)
    if period and timeline.time_is_step and len(gaps) and period < 2 * gaps.min():
        raise UsageError(
            f"The files hold no times, so --period {period:g} would count solver steps. "
            "Give --dt or --solver-dt too."
        )
