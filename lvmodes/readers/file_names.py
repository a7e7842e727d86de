"""What the names of solver files say: their format, their run, and their step or time."""

import glob
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.spacing import odd_gaps

Inputs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

FLUENT_CASES = (".cas.h5", ".cas", ".cas.gz")
FLUENT_DATA = (".dat.h5", ".dat", ".dat.gz")
_OTHERS = (".vtu", ".pvtu", ".pvd", ".case", ".encas", ".xdmf", ".xmf", ".foam")
_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, FLUENT_CASES + FLUENT_DATA + _OTHERS))})\Z")
_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:[eE][-+]\d+)?)")
TIMES_FROM_NAMES = "The numbers in the files' names are taken as the time."


class Name(NamedTuple):
    run: str  # with * for the number
    number: str  # as it is written; empty if there is none


def expand(inputs: Inputs) -> list[Path]:
    """The paths that were typed, with globs replaced by their matches."""
    typed = [Path(i) for i in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    paths = []
    for path in typed:
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not (found := list(matches)):
            raise UsageError(f"{path} does not exist, and matches no file.")
        paths += found
    if not paths:
        raise UsageError("No input was given.")
    return sorted(dict.fromkeys(paths), key=numeric_order)


def suffix_of(file: Path) -> str:
    """The suffix of a solver's format, from any letter case; else empty."""
    found = _SUFFIX.search(file.name.lower())
    return found[0] if found else ""


def stem_of(file: Path) -> str:
    """The last dot need not start a suffix: lv-5-6.0000 ends in a time."""
    suffix = suffix_of(file) or (file.suffix if file.suffix[1:2].isalpha() else "")
    return file.name[: len(file.name) - len(suffix)]


def numeric_order(file: Path) -> list[str | int]:
    """A sort key under which 999 comes before 1000."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(file)))]


def names_of(files: Sequence[Path]) -> list[Name]:
    """Among names that differ only in their numbers, the step is the last number that varies."""
    return list(_names_of(tuple(files)))


@lru_cache(maxsize=2)  # each step of planning asks for those of one long series
def _names_of(files: tuple[Path, ...]) -> list[Name]:
    words = [_NUMBER.split(stem_of(file)) for file in files]
    groups: dict[tuple[str, ...], list[list[str]]] = {}
    for parts in words:
        groups.setdefault(tuple(parts[::2]), []).append(parts)
    places = {}
    for text, group in groups.items():
        numbers = range(1, len(group[0]), 2)
        places[text] = [0, *numbers, *(i for i in numbers if len({p[i] for p in group}) > 1)][-1]
    names = []
    for file, parts in zip(files, words, strict=True):
        place = places[tuple(parts[::2])]
        before, suffix = "".join(parts[:place]), file.name[sum(map(len, parts)) :]
        if suffix.lower() in FLUENT_DATA:  # Fluent also counts the cases of a run: root-2-00100
            before = re.sub(r"(?<=-)\d+-$", "", before)
        run = f"{before}*{''.join(parts[place + 1 :])}{suffix}"
        names.append(Name(run, parts[place]) if place else Name(file.name, ""))
    return names


def common_name(paths: Sequence[Path], files: Sequence[Path]) -> Path:
    """What a store is named after: the one folder that was given, or the files' run."""
    if len(paths) == 1 and paths[0].is_dir():
        return paths[0]
    name = files[0] if len(files) == 1 else Path(names_of(files)[0].run.replace("*", ""))
    return files[0].with_name(stem_of(name).strip("-_. ") or "data")


def places_in_series(files: Sequence[Path]) -> tuple[np.ndarray, bool]:
    """The number in each name, and whether those are times and not steps."""
    runs, numbers = zip(*names_of(files), strict=True)
    if numbers == ("",):
        return np.zeros(1), False
    if "" in numbers:
        raise DataError(
            f"{files[numbers.index('')]} has no time and no step number, so its place in the "
            "series is unknown. Leave it out, or number the files."
        )
    if len(set(runs)) > 1:
        if (times := _times_beside_steps(files)) is None:
            raise several_series(runs)
        return times, True
    values = np.array([float(number) for number in numbers])
    wholes, _, decimals = zip(*(number.partition(".") for number in numbers), strict=True)
    if all(map(str.isdigit, numbers)):
        return values, False
    if len(set(wholes)) > 1 or wholes[0] == "0" or not all(map(str.isdigit, decimals)):
        return values, True
    # lv-1.25 and lv_1.5 are times, but lv2.9 and lv2.10 are steps of the run lv2.
    steps = np.array([float(part) for part in decimals])
    if (np.argsort(steps) == np.argsort(values)).all():
        return (values, True) if re.search(r"(^|[-_])\*", runs[0]) else (steps, False)
    even = [len(set(one)) == len(one) and not odd_gaps(np.sort(one)) for one in (steps, values)]
    if even[0] == even[1]:
        raise DataError(
            f"The name {files[-1].name} can end in a time or in a step, and the order depends on "
            "which. Number the files with whole numbers."
        )
    return (steps, False) if even[0] else (values, True)


def _times_beside_steps(files: Sequence[Path]) -> np.ndarray | None:
    """The times in names like lv-0100-0.05, where a step and a time rise together."""
    words = [_NUMBER.split(stem_of(file)) for file in files]
    if len(files) < 3 or len({tuple(parts[::2]) for parts in words}) > 1:
        return None
    varying = [
        column for column in zip(*(p[1::2] for p in words), strict=True) if len(set(column)) > 1
    ]
    whole = [all(map(str.isdigit, column)) for column in varying]
    if sorted(whole) != [False, True]:
        return None
    steps, times = (np.array(varying[whole.index(kind)], np.float64) for kind in (True, False))
    order = np.argsort(steps)
    rising = np.diff(steps[order]).all() and (np.diff(times[order]) > 0).all()
    return times if rising else None


def several_series(runs: Sequence[str]) -> UsageError:
    listed = sorted(set(runs), key=lambda run: (-runs.count(run), run))
    return UsageError(
        f"The files are of several series ({', '.join(listed[:5])}). Choose one with a glob, such "
        f"as '{listed[0]}'."
    )


def uneven(times: np.ndarray, remedy: str = "") -> list[str]:
    """A note if the series has a gap or changes its step."""
    return [
        f"The snapshots are unevenly spaced, as from {times[i]:g} to {times[i + 1]:g}. pod counts "
        f"each the same; dmd and spectra refuse them.{remedy}"
        for i in odd_gaps(times)[:1]
    ]


def replaced(known: np.ndarray, given: np.ndarray) -> list[str]:
    """A note if the `given` times are spaced otherwise than the files' own."""
    alike = np.allclose(np.diff(given), np.diff(known), 0.01, 0)
    return [] if alike else ["The times that you gave replace other times that the files hold."]
