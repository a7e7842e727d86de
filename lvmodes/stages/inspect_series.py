"""`inspect` on solver files: as far through `interpolate`'s plan as their faults allow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lvmodes.errors import DataError
from lvmodes.parallel import Crew
from lvmodes.readers.damage import reading
from lvmodes.readers.discovery import find_series
from lvmodes.readers.file_names import Inputs, expand
from lvmodes.readers.survey import Entry
from lvmodes.readers.timeline import arrange
from lvmodes.resources import Resources, process_bytes
from lvmodes.spacing import gap_limits
from lvmodes.stages.gridding import ranges_of, widest
from lvmodes.stages.inspect import Inspection
from lvmodes.stages.planning import Checker, Plan, Settings, walls_of


@dataclass(frozen=True, kw_only=True)
class SeriesInspection(Inspection):
    format: str | None = None
    files: int | None = None
    snapshots: int | None = None  # that are readable, before any are left out by time
    arrays: dict[str, int] = field(default_factory=dict)  # with their numbers of components
    zones: dict[str, str] = field(default_factory=dict)
    dimension: int | None = None
    cells: list[int] | None = None  # the fewest and the most in the fluid
    points: int | None = None  # in the last file, solids included
    extent: list[float] | None = None  # x0, x1, y0, ... of the fluid over all times
    volume: float | None = None  # of the first snapshot; in 2D, the area
    motion: str | None = None  # fixed, moving or remeshed
    meshes: int | None = None  # how many different positions of the mesh there are
    spacing: list[float] | None = None
    memory: int | None = None  # bytes that `interpolate` would use with these workers
    least_memory: int | None = None  # and with one
    ranges: dict[str, list[float]] | None = None  # of each field in the fluid, with `verify`


def inspect_series(
    inputs: Inputs, verify: bool, resources: Resources, wall: Inputs | None = None, **options: Any
) -> SeriesInspection:
    settings, name = Settings(**options), expand(inputs)[0]
    problems: list[str] = []
    facts: dict[str, Any] = {"notes": []}

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except DataError as error:
            problems.extend({str(error)} - set(problems))

    with noting():
        series = find_series(inputs)
        name, check = series.name, Checker(series, Crew(resources), problems)
        facts |= {"format": series.format, "files": len(series.files)}
        entries = check.entries(series)
        facts |= {"snapshots": len(entries), "arrays": entries[-1].header.arrays}
        facts["notes"] = list(entries[-1].header.notes)
        with noting():
            timeline = arrange(entries, settings.timing())
            times = timeline.times
            facts |= {
                "times": times.tolist(),
                "time_is_step": timeline.time_is_step,
                "gaps": gap_limits(times),
            }
        try:
            plan = Plan(entries, settings, walls_of(wall, series), check)
        finally:
            with noting(), reading(entries[-1].frame.label):
                facts |= {
                    "zones": entries[-1].frame.zones(),
                    "points": len(entries[-1].frame.points()),
                }
        plan.notes += series.notes
        facts |= _planned(plan, resources)
        if verify:
            each = check(lambda one: ranges_of(one, one.values()), plan.snapshots, "Reading values")
            facts["ranges"] = widest([ranges for _, ranges in each])
    if "cells" not in facts and "points" in facts:
        with noting():
            facts |= _mesh_alone(entries[-1], settings.zones)
    return SeriesInspection(store=Path(name), problems=problems, verified=verify, **facts)


def _mesh_alone(entry: Entry, zones: Sequence[str] | None) -> dict[str, Any]:
    with reading(entry.frame.label):
        topology = entry.frame.topology(zones)
        points = entry.frame.points()[topology.node_rows]
    count = len(topology.cells.shape) if entry.frame.has_cells else len(points)
    extent = np.column_stack([points.min(axis=0), points.max(axis=0)])
    known = {"extent": extent.ravel().tolist()} if np.isfinite(extent).all() else {}
    return {"dimension": topology.dimension, "cells": [count, count], **known}


def _planned(plan: Plan, resources: Resources) -> dict[str, Any]:
    entries, grid = plan.timeline.entries, plan.grid
    remeshed = (
        len({entry.header.connectivity for entry in entries}) > 1 and entries[0].frame.has_cells
    )
    fitting = max(min(resources.workers, resources.array_memory // plan.bytes_per_worker), 1)
    return {
        "notes": plan.notes,
        "fields": plan.fields,
        "dimension": len(grid.shape),
        "cells": plan.cells,
        "extent": plan.extent.ravel().tolist(),
        "volume": plan.volume,
        "motion": "remeshed" if remeshed else "moving" if plan.meshes > 1 else "fixed",
        "meshes": plan.meshes,
        "shape": list(grid.shape),
        "bounds": grid.bounds.ravel().tolist(),
        "spacing": grid.spacing.tolist(),
        "disk": int(plan.disk_bytes),
        "memory": process_bytes(fitting * plan.bytes_per_worker),
        "least_memory": process_bytes(plan.bytes_per_worker),
    }
