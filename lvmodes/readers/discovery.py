"""From what the user typed (files, folders, globs) to a series in one format."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from lvmodes.errors import DataError, UsageError
from lvmodes.readers.file_names import (
    DATA,
    SUFFIXES,
    VTU,
    numeric_order,
    run_of,
    stem_of,
    suffix_of,
)
from lvmodes.readers.snapshot import Series

Inputs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_NOT_SNAPSHOTS = re.compile(r"_ave_\d+_\d+_\d+$|_ib_\d+$|_uris_.*_\d+$|^average_result")
_FORMATS = "lvmodes reads .vtu files, and Fluent's .dat.h5 files with their .cas.h5"


def find_series(inputs: Inputs) -> tuple[Series, Path]:
    """The series, and the path that names it: its folder, or what its files have in common."""
    typed = [Path(i) for i in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    found = [file for path in typed for file in _expand(path)]
    files = sorted(dict.fromkeys(found), key=numeric_order)
    vtus, cases, data = ([f for f in files if suffix_of(f) == suffix] for suffix in SUFFIXES)
    # A shell's `*.vtu` takes in the averages and valves that lie among the results.
    vtus = [file for file in vtus if not _NOT_SNAPSHOTS.search(stem_of(file))] or vtus
    where = " ".join(map(str, typed[:3])) + " ..." * (len(typed) > 3)
    if vtus and data:
        raise UsageError(f"{where} has both {VTU} and {DATA} files. Choose with a glob.")
    if cases and not data and not vtus:
        data = _data_of(cases)
    if not (snapshots := vtus or data):
        raise UsageError(f"{where} has no solver results: {_FORMATS}.")
    runs = sorted({run_of(file) for file in snapshots})
    # Saves by hand have a name each, and their stored times order them.
    if 1 < len(runs) < len(snapshots) and any(path.is_dir() for path in typed):
        raise UsageError(
            f"{where} holds several series ({', '.join(runs[:5])}). Choose one with a glob, such "
            f"as '{typed[0] / max(runs, key=lambda run: '*' in run)}{suffix_of(snapshots[0])}'."
        )
    whole_folder = len(typed) == 1 and typed[0].is_dir()
    common = stem_of(snapshots[0]) if len(snapshots) == 1 else runs[0].replace("*", "")
    name = typed[0] if whole_folder else snapshots[0].with_name(common.strip("-_. ") or "data")
    if vtus:
        from lvmodes.readers.vtu import VtuSeries

        return VtuSeries(vtus), name
    from lvmodes.readers.fluent import FluentSeries

    return FluentSeries(data, cases), name


def _expand(path: Path) -> list[Path]:
    if path.is_dir():
        members = [file for file in path.iterdir() if not file.name.startswith(".")]
        return [file for file in members if suffix_of(file) and not file.is_dir()]
    if path.exists():
        if not suffix_of(path):
            raise UsageError(f"{path} is not a solver result: {_FORMATS}.")
        return [path]
    matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if not matches:
        raise UsageError(f"{path} does not exist, and matches no file.")
    return [file for m in matches if m.is_dir() or suffix_of(m) for file in _expand(m)]


def _data_of(cases: Sequence[Path]) -> list[Path]:
    data = [case.with_name(stem_of(case) + DATA) for case in cases]
    for case, file in zip(cases, data, strict=True):
        if not file.exists():
            raise DataError(f"{case} is a mesh without values. Give its {DATA} files.")
    return data
