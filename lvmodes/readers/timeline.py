"""The order and the times of the snapshots: by stored time, else by step, never by spelling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.readers.file_names import number_in
from lvmodes.readers.snapshot import Snapshot

_SAME_TIME = 1e-6  # of the usual gap
_GAP_TOLERANCE = 0.25  # of the usual gap: more than any rounding, less than a missing snapshot


class Timeline(NamedTuple):
    snapshots: list[Snapshot]
    times: np.ndarray
    time_is_step: bool
    notes: list[str]


def arrange(snapshots: Sequence[Snapshot], dt: float | None, solver_dt: float | None) -> Timeline:
    """`dt` is the time between snapshots, from 0. `solver_dt` is the time per step number."""
    overridden = dt is not None or solver_dt is not None
    stored = _stored([snapshot.time for snapshot in snapshots])
    if stored is not None and not np.isfinite(stored).all():
        file = snapshots[np.isfinite(stored).argmin()].file
        raise DataError(f"{file} has a time that is not a number. Leave it out.")
    if stored is not None and overridden and not np.ptp(stored):
        stored = None  # saves of a steady solver, which the user puts on a time axis
    steps, named_times = (
        (None, None) if stored is not None and not solver_dt else _counts(snapshots)
    )
    known = named_times if stored is None else stored
    keys = steps if known is None else known
    if keys is None or (solver_dt and steps is None):
        raise UsageError("These files have no step numbers for --solver-dt. Give --dt instead.")
    order = np.argsort(keys, kind="stable")
    ordered, times = [snapshots[i] for i in order], keys[order]
    _refuse_duplicates(ordered, times, "step" if known is None else "time")
    if dt is not None:
        _refuse_gaps(ordered, times)
        times = dt * np.arange(len(times))
    elif solver_dt is not None and steps is not None:
        times = solver_dt * steps[order]
        _refuse_duplicates(ordered, times, "time")
    notes = []
    if known is None and not overridden and len(times) > 1:
        notes.append(
            "No time is stored, so the time axis counts steps. --dt or --solver-dt sets it."
        )
    elif stored is not None and not np.allclose(np.diff(times), np.diff(stored[order]), 0.01, 0):
        notes.append("The times that you gave replace other times that the files hold.")
    return Timeline(ordered, times, known is None and not overridden, notes)


def _stored(values: Sequence[float | None]) -> np.ndarray | None:
    return None if None in values else np.array(values, np.float64)


def _counts(snapshots: Sequence[Snapshot]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The step numbers, from inside the files or from their names; or the times in their names."""
    steps = _stored([snapshot.step for snapshot in snapshots])
    if steps is not None and steps.any():
        return steps, None
    numbers = [number_in(snapshot.file) or "" for snapshot in snapshots]
    if numbers == [""]:
        return np.zeros(1), None
    if "" in numbers:
        raise DataError(
            f"{snapshots[numbers.index('')].file} has no time and no step number, so its place "
            "in the series is unknown. Leave it out, or number the files."
        )
    values = np.array([float(number) for number in numbers])
    if all(number.isdigit() for number in numbers):
        return values, None
    wholes, _, parts = zip(*(number.partition(".") for number in numbers), strict=True)
    if len(set(wholes)) > 1 or not all(part.isdigit() for part in parts):
        return None, values
    # lv_0.25 and lv_0.5 are times; lv2.9 and lv2.10 are steps of the run lv2.
    steps = np.array([float(part) for part in parts])
    same_order = (np.argsort(steps) == np.argsort(values)).all()
    if _even(steps) or (same_order and not _even(values)):
        return steps, None
    if _even(values):
        return None, values
    raise DataError(
        f"The name {snapshots[-1].file.name} can end in a time or in a step, and the order "
        "depends on which. Number the files with whole numbers."
    )


def _even(values: np.ndarray) -> bool:
    gaps = np.diff(np.sort(values))
    return bool(np.allclose(gaps, gaps[:1], _GAP_TOLERANCE, 0))


def _refuse_duplicates(snapshots: Sequence[Snapshot], times: np.ndarray, name: str) -> None:
    gaps = np.diff(times)
    for i in np.flatnonzero(gaps <= _SAME_TIME * np.ptp(times) / len(times))[:1]:
        steady = ", or give --dt to order them by name" * (name == "time" and not gaps.any())
        raise DataError(
            f"{snapshots[i].file} and {snapshots[i + 1].file} have the same {name}, {times[i]:g}. "
            f"Leave out the duplicate{steady}."
        )


def _refuse_gaps(snapshots: Sequence[Snapshot], positions: np.ndarray) -> None:
    if not _even(positions):
        gaps = np.diff(positions)
        usual = np.sort(gaps)[(len(gaps) - 1) // 2]
        i = int(np.abs(gaps - usual).argmax())
        raise DataError(
            f"--dt needs evenly spaced snapshots, but {snapshots[i].file} and "
            f"{snapshots[i + 1].file.name} are {gaps[i]:g} apart, against the usual {usual:g}. "
            "Add the missing files, or give --solver-dt."
        )
