"""`lvmodes import`: arrays that lie on a grid already, as a snapshot store."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError, UsageError, check_positive
from lvmodes.fields import VELOCITY
from lvmodes.grid.cartesian import GridOptions
from lvmodes.modal.sampling import check_period
from lvmodes.parallel import ordered_map
from lvmodes.progress import track
from lvmodes.readers.array_files import SUFFIXES
from lvmodes.readers.file_names import common_name, expand, numeric_order
from lvmodes.readers.gridded import GriddedSeries, ImportSettings, in_c_order
from lvmodes.readers.tensor import parse_axes
from lvmodes.resources import Resources
from lvmodes.stages.naming import beside, setting_tags
from lvmodes.stages.results import SnapshotResult
from lvmodes.store import snapshots
from lvmodes.store.draft import Draft, Request
from lvmodes.store.fingerprint import Fingerprint
from lvmodes.store.group import Record, StorePath
from lvmodes.store.rerun import produce
from lvmodes.store.snapshots import SnapshotWriter

_BATCH_BYTES = 1 << 28  # enough to make few passes over a file whose last axis is time


@dataclass(frozen=True, kw_only=True)
class ImportResult(SnapshotResult):
    arrays: list[str]
    axes: list[str]  # of those arrays, as they were read
    fluid_share: float  # of the nodes, over all snapshots


def import_(
    inputs: StorePath | Sequence[StorePath],
    output: StorePath | None = None,
    *,
    array: str | Sequence[str] | None = None,
    axes: str | Sequence[str] | None = None,
    fields: str | Sequence[str] | None = None,
    spacing: float | None = None,
    bounds: Sequence[float] | None = None,
    dt: float | None = None,
    period: float | None = None,
    length_scale: float = 1,
    velocity_scale: float = 1,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
) -> ImportResult:
    """Write gridded arrays from .npy, .npz, .mat or .h5 files as a snapshot store.

    `array` names one array, or one for each field. `axes` names their axes in order, from x, y, z,
    time and variable; `fields` names the variables. Several files follow each other in time. NaN
    marks ghost nodes. `spacing` or `bounds`, and `dt`, replace the coordinates in the file.
    """

    def words(value: str | Sequence[str] | None) -> list[str] | None:
        return value.split(",") if isinstance(value, str) else None if value is None else [*value]

    box = None if bounds is None else np.ravel(bounds).astype(float).tolist()
    GridOptions(spacing=spacing, bounds=box)
    if spacing is not None and box is not None:
        raise UsageError("Give --spacing or --bounds, not both.")
    order = None if axes is None else parse_axes(axes)
    scales = {"length_scale": length_scale, "velocity_scale": velocity_scale}
    check_positive({"dt": dt, **scales})
    settings = ImportSettings(
        words(array), order, words(fields), spacing, box, dt, check_period(period), **scales
    )
    resources, paths = Resources.granted(workers, memory), expand(inputs)
    members = [file for path in paths for file in (path.iterdir() if path.is_dir() else [path])]
    # macOS leaves a hidden twin beside each file that it copies.
    arrays = [f for f in members if f.suffix.lower() in SUFFIXES and not f.name.startswith(".")]
    files = sorted({*arrays, *(path for path in paths if not path.is_dir())}, key=numeric_order)
    if not files:
        raise UsageError(f"{paths[0]} holds none of {', '.join(SUFFIXES)}.")
    path = (
        beside(common_name(paths, files), setting_tags(settings))
        if output is None
        else Path(output)
    )
    request = Request(
        "import", snapshots.KIND, vars(settings), Fingerprint(files, resources.workers)
    )

    def write(draft: Draft) -> Record:
        return _write(draft, GriddedSeries(files, settings, draft.path.parent), resources)

    results, reused = produce(path, request, write, force=force, workers=resources.workers)
    times: Record = {"times": np.array(results["times"])}
    return ImportResult(store=path, reused=reused, **results | times)


def _write(draft: Draft, series: GriddedSeries, resources: Resources) -> Record:
    times, coordinates, fields = series.times, series.coordinates, series.fields
    nodes, facts = math.prod(map(len, coordinates.values())), draft.logged()
    each = 8 * nodes * len(fields)
    workers = resources.workers_within(
        shared=2 * series.whole_bytes + each,
        each=2 * each,
        job=f"Importing {series.files[0].name}",
        remedy="save it in parts, or in another format than MATLAB's before 7.3",
    )
    spare = resources.array_memory - 2 * workers * each
    batch_size = max(min(spare // 4, max(_BATCH_BYTES, spare // 8)) // each, 1)
    missing = series.snapshots(batch_size, set(facts), workers)
    first = list(islice(missing, 1))
    fluid = sum(np.count_nonzero(~np.isnan(variables[0])) for _, variables in first)
    draft.require_space(len(times) * 4 * len(fields) * int(fluid), "import fewer files")
    writer = SnapshotWriter(draft, times, coordinates, fields)
    missing = chain(iter(first), missing)
    del first  # it would keep its whole batch in memory

    def write_one(numbered: tuple[int, list[np.ndarray]]) -> tuple[int, Record]:
        index, variables = numbered
        values, mask, known = _masked(series, index, variables)
        writer.write(index, values, mask, known)
        return index, known

    with track("Importing", len(times) - len(facts)) as advance:
        for index, known in ordered_map(write_one, missing, workers):
            facts[index] = known
            advance(1)
    limits = np.array([facts[index]["ranges"] for index in range(len(times))])
    return {
        "fields": fields,
        "ranges": {name: [limits[:, i].min(), limits[:, i].max()] for i, name in enumerate(fields)},
        "times": times.tolist(),
        "time_is_step": series.time_is_step,
        "period": series.period,
        "shape": [len(axis) for axis in coordinates.values()],
        "bounds": [end for axis in coordinates.values() for end in axis[[0, -1]].tolist()],
        "spacing": [np.ptp(axis) / max(len(axis) - 1, 1) for axis in coordinates.values()],
        "arrays": series.arrays,
        "axes": series.axes,
        "fluid_share": np.mean([known["fluid"] for known in facts.values()]) / nodes,
        "notes": series.notes,
    }


def _masked(
    series: GriddedSeries, index: int, variables: list[np.ndarray]
) -> tuple[dict[str, np.ndarray], np.ndarray, Record]:
    """A node is a ghost where any variable is NaN."""
    scale, fields = series.settings.velocity_scale, {}
    with np.errstate(over="ignore"):
        for name, variable in zip(series.fields, variables, strict=True):
            factor = scale if name in VELOCITY else 1.0
            fields[name] = np.empty(variable.shape, np.float32)
            np.multiply(in_c_order(variable), factor, fields[name])
    ghosts = reduce(np.logical_or, map(np.isnan, fields.values()))
    mask, ranges = ~ghosts, []
    for values in fields.values():
        fluid = values[mask]
        ranges.append([float(fluid.min(initial=np.inf)), float(fluid.max(initial=-np.inf))])
        np.copyto(values, 0, where=ghosts)
    if not np.isfinite(ranges).all():
        fault = "infinite values" if mask.any() else "only NaN"
        raise DataError(
            f"{series.file_of(index)} has {fault} at time {series.times[index]:g}. Remove that "
            "snapshot, or mark only its ghost nodes with NaN."
        )
    return fields, mask, {"ranges": ranges, "fluid": int(np.count_nonzero(mask))}
