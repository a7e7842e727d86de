"""`lvmodes interpolate`: survey the solver's files, choose a grid, and fill it once per file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from lvmodes.parallel import Scheduler
from lvmodes.readers.damage import reading
from lvmodes.readers.discovery import find_series
from lvmodes.readers.file_names import Inputs
from lvmodes.resources import Resources
from lvmodes.stages.gridding import Gridding
from lvmodes.stages.naming import beside, setting_tags
from lvmodes.stages.planning import Checker, Plan, Settings, walls_of
from lvmodes.stages.results import SnapshotResult
from lvmodes.store import snapshots
from lvmodes.store.draft import Draft, Request
from lvmodes.store.fingerprint import Fingerprint
from lvmodes.store.group import Record, StorePath
from lvmodes.store.rerun import produce


@dataclass(frozen=True, kw_only=True)
class InterpolateResult(SnapshotResult):
    """`ranges` are those of the solver's own values."""

    cells: list[int]  # the fewest and the most fluid cells, or listed points, of a snapshot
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
    time_range: Sequence[float | None] | None = None,
    stride: int = 1,
    resample: float | None = None,
    zones: str | Sequence[str | int] | None = None,
    motion: str = "auto",
    displacement: str | None = None,
    wall: Inputs | None = None,
    length_scale: float = 1,
    velocity_scale: float = 1,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: Scheduler = None,
) -> InterpolateResult:
    """Put solver snapshots (files, a folder or a glob) on one Cartesian grid, as a snapshot store.

    The grid has `shape` nodes or a `spacing`, by default to suit the mesh, between `bounds`
    (x0, x1, y0, y1[, z0, z1]), by default around the whole motion. Both apply after
    `length_scale`. `fields` defaults to the velocity, and the pressure if there is one;
    `name=array` picks the array for a field.

    `dt` (from one snapshot to the next) or `solver_dt` (per step number) replaces the stored times.
    Of the snapshots in `time_range` (first, last; None for no limit), every `stride`-th is kept,
    and `resample` interpolates them onto even times that far apart.

    `zones` picks cell zones, domains or parts. `motion` is auto, fixed or moving, and
    `displacement` names the array that moves the mesh. `wall` is the boundary of a list of points.
    """
    given = locals()
    settings = Settings(**{name: given[name] for name in Settings.__dataclass_fields__})
    resources = Resources.granted(workers, memory)
    series = find_series(inputs)
    walls = walls_of(wall, series)
    tags = [*setting_tags(settings), "wall" if walls else None]
    path = beside(series.name, tags) if output is None else Path(output)
    with reading(series.name):
        files = list(dict.fromkeys([*series.files, *(walls.files if walls else [])]))
        fingerprint = Fingerprint(files, resources.workers)
    request = Request(
        "interpolate", snapshots.KIND, asdict(settings), fingerprint, ("numpy", "numba")
    )

    def write(draft: Draft) -> Record:
        with draft.crew(scheduler, resources) as crew:
            check = Checker(series, crew)
            plan = Plan(check.entries(series, fingerprint), settings, walls, check)
            plan.notes += series.notes
            return Gridding(plan, draft, crew.resources).write(crew)

    results, reused = produce(path, request, write, force=force, workers=resources.workers)
    arrays: Record = {
        key: np.array(results[key]) for key in ("times", "mesh_volume", "mask_volume")
    }
    return InterpolateResult(store=path, reused=reused, **results | arrays)
