"""The order and the times of the snapshots: by stored time, else by step, never by spelling."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.readers.file_names import (
    TIMES_FROM_NAMES,
    names_of,
    places_in_series,
    replaced,
    several_series,
    uneven,
)
from lvmodes.readers.survey import Entry
from lvmodes.spacing import odd_gaps, usual_gap

_SAME_TIME = 1e-6  # of the usual gap
_ROUNDING = 1e-3  # of the usual gap: a time that close to a limit or to a new time counts as it
_MOST_TIMES = 1_000_000


@dataclass(frozen=True)
class Timing:
    """`dt` is the time between snapshots, from 0, and `solver_dt` the time per step number."""

    dt: float | None = None
    solver_dt: float | None = None
    time_range: list[float | None] | None = None  # the first and the last time; None for no limit
    stride: int = 1

    def __post_init__(self) -> None:
        if self.dt is not None and self.solver_dt is not None:
            raise UsageError("Give --dt or --solver-dt, not both.")
        if self.time_range is not None and (
            len(self.time_range) != 2
            or not all(limit is None or math.isfinite(limit) for limit in self.time_range)
        ):
            raise UsageError(
                "--time-range takes a first and a last time, such as 8,10 or 8, alone."
            )


class Timeline(NamedTuple):
    entries: list[Entry]
    times: np.ndarray
    time_is_step: bool
    notes: list[str]


class Blend(NamedTuple):
    """A snapshot of the store: (1 - share) * snapshot[before] + share * snapshot[before + 1]."""

    time: float
    before: int
    share: float = 0


def arrange(entries: Sequence[Entry], timing: Timing) -> Timeline:
    overridden = timing.dt is not None or timing.solver_dt is not None
    stored = _stored([entry.header.time for entry in entries])
    if stored is not None and not np.isfinite(stored).all():
        label = entries[np.isfinite(stored).argmin()].frame.label
        raise DataError(f"{label} has a time that is not a number. Leave it out.")
    if stored is not None and overridden and not np.ptp(stored):
        stored = None  # saves of a steady solver, which the user puts on a time axis
    steps, named = (None, None) if stored is not None and not timing.solver_dt else _counts(entries)
    known = named if stored is None else stored
    keys = steps if known is None else known
    if keys is None or (timing.solver_dt and steps is None):
        raise UsageError("These files have no step numbers for --solver-dt. Give --dt instead.")
    order = np.argsort(keys, kind="stable")
    ordered = [entries[i]._replace(number=number) for number, i in enumerate(order)]
    times = keys[order]
    if timing.dt is not None:
        _refuse_duplicates(ordered, times, "step" if known is None else "time")
        _refuse_gaps(ordered, times)
        times = timing.dt * np.arange(len(times))
    elif timing.solver_dt is not None and steps is not None:
        times = timing.solver_dt * steps[order]
    time_is_step, notes = known is None and not overridden, _join_runs(ordered)
    if time_is_step and len(times) > 1:
        untimed = [entry.frame.label for entry in ordered if entry.header.time is None]
        where = f" in {untimed[0]}" if 0 < len(untimed) < len(ordered) else ""
        notes.append(
            f"No time is stored{where}, so the time axis counts steps. --dt or --solver-dt sets it."
        )
    elif named is not None and stored is None and not overridden:
        notes.append(f"{TIMES_FROM_NAMES} --dt sets it.")
    elif known is not None:
        notes += replaced(known[order], times)
    kept = _in_range(times, timing.time_range)
    _refuse_duplicates([ordered[i] for i in kept], times[kept], "step" if time_is_step else "time")
    _refuse_overlap([ordered[i] for i in kept])
    kept = kept[:: timing.stride]
    return Timeline([ordered[i] for i in kept], times[kept], time_is_step, notes)


def blends(times: np.ndarray, step: float | None) -> list[Blend]:
    """The snapshots themselves, or with a `step`, their linear interpolation onto even times."""
    if step is None or len(times) == 1:
        return [Blend(time, i) for i, time in enumerate(times.tolist())]
    if (count := np.ptp(times) / step + _ROUNDING) >= _MOST_TIMES:
        raise UsageError(f"--resample {step:g} gives over {_MOST_TIMES} snapshots. Raise it.")
    even = times[0] + step * np.arange(int(count) + 1)
    places = np.interp(even, times, np.arange(len(times)))
    places = np.where(np.abs(places - np.rint(places)) < _SAME_TIME, np.rint(places), places)
    return [Blend(t, int(p), p % 1) for t, p in zip(even.tolist(), places.tolist(), strict=True)]


def bridged(times: np.ndarray, step: float | None) -> list[str]:
    """A note on uneven times, or if resampling fills a gap that is long for both old and new."""
    if step is None:
        return uneven(times, " Add any missing files, or give --resample.")
    gaps = np.diff(times)
    if gaps.max(initial=0) < 2.5 * max(step, usual_gap(times)):
        return []
    before, after = times[gaps.argmax() :][:2]
    return [f"There is no snapshot between {before:g} and {after:g}: resampling bridges that gap."]


def _in_range(times: np.ndarray, limits: Sequence[float | None] | None) -> np.ndarray:
    first, last = limits or (None, None)
    slack = _ROUNDING * usual_gap(times)
    after_first = times >= (-np.inf if first is None else first - slack)
    kept = np.flatnonzero(after_first & (times <= (np.inf if last is None else last + slack)))
    if not len(kept):
        raise UsageError(
            f"No snapshot lies in the --time-range: they run from {times[0]:g} to {times[-1]:g}."
        )
    return kept


def _stored(values: Sequence[float | None]) -> np.ndarray | None:
    return None if None in values else np.array(values, np.float64)


def _counts(entries: Sequence[Entry]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The step numbers, from inside the files or from their names; or the times in their names."""
    steps = _stored([entry.header.step for entry in entries])
    if steps is not None and steps.any():
        return steps, None
    if len(entries) > 1 and any(entry.frame.place for entry in entries):
        return steps, None
    places, are_times = places_in_series([entry.frame.file for entry in entries])
    return (None, places) if are_times else (places, None)


def _join_runs(entries: Sequence[Entry]) -> list[str]:
    """Files of other names may continue a run. Two runs that overlap in time are not one."""
    runs = [name.run for name in names_of([entry.frame.file for entry in entries])]
    changes = sum(before != after for before, after in itertools.pairwise(runs))
    if changes >= len(set(runs)):
        raise several_series(runs)
    return (
        [f"The series joins {', '.join(dict.fromkeys(runs))}."]
        if 0 < changes < len(runs) - 1
        else []
    )


def _refuse_duplicates(entries: Sequence[Entry], times: np.ndarray, name: str) -> None:
    gaps = np.diff(times)
    for i in np.flatnonzero(gaps <= _SAME_TIME * np.ptp(times) / len(times))[:1]:
        steady = ", or give --dt to order them by name" * (name == "time" and not gaps.any())
        raise DataError(
            f"{entries[i].frame.label} and {entries[i + 1].frame.label} have the same {name}, "
            f"{times[i]:g}. Leave out the duplicate{steady}."
        )


def _refuse_overlap(entries: Sequence[Entry]) -> None:
    """A restart in another folder may go back in time without repeating a saved step."""
    left = set()
    for before, after in itertools.pairwise(entry.frame.file for entry in entries):
        if before.parent != after.parent:
            left.add(before.parent)
            if after.parent in left and after.is_file() and before.is_file():
                raise DataError(
                    f"The runs in {before.parent} and {after.parent} overlap in time, as at "
                    f"{after.name}. Leave out the files of one of them where they do."
                )


def _refuse_gaps(entries: Sequence[Entry], places: np.ndarray) -> None:
    if odd := odd_gaps(places):
        i = odd[0]
        raise DataError(
            f"--dt needs evenly spaced snapshots, but {entries[i].frame.label} and "
            f"{entries[i + 1].frame.label} are {places[i + 1] - places[i]:g} apart, against the "
            f"usual {usual_gap(places):g}. Add the missing files, or give --solver-dt."
        )
