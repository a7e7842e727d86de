"""From what the user typed (files, folders, globs) to the frames of one run, in one format."""

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from lvmodes.errors import UsageError
from lvmodes.readers.damage import read_input
from lvmodes.readers.file_names import (
    FLUENT_CASES,
    FLUENT_DATA,
    Inputs,
    common_name,
    expand,
    names_of,
    numeric_order,
    several_series,
    stem_of,
    suffix_of,
)
from lvmodes.readers.frame import Frame
from lvmodes.readers.points.table import is_table

FLUENT, OPENFOAM, TABLE, VTK = "Fluent", "OpenFOAM", "point list", "VTK"
_READERS = {VTK: "vtk.frames", OPENFOAM: "openfoam.frames", "EnSight": "ensight.frames"}
_READERS |= {"XDMF": "xdmf", TABLE: "points.frames"}
_FORMATS = {
    **dict.fromkeys((*FLUENT_CASES, *FLUENT_DATA), FLUENT),
    **dict.fromkeys((".vtu", ".pvtu", ".pvd"), VTK),
    **dict.fromkeys((".case", ".encas"), "EnSight"),
    **dict.fromkeys((".xdmf", ".xmf"), "XDMF"),
    ".foam": OPENFOAM,
}
_NOT_SNAPSHOTS = re.compile(r"_ave_\d+_\d+_\d+$|_ib_\d+$|_uris_.*_\d+$|^average_result")
_KNOWN = (
    "lvmodes reads .vtu, .pvtu and .pvd; Fluent's case and data files; text with columns of "
    "coordinates; EnSight Gold; XDMF; and OpenFOAM cases. For arrays on a grid, use import"
)


class Series(NamedTuple):
    format: str
    frames: list[Frame]
    name: Path  # what a store is named after
    notes: list[str]

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(file for frame in self.frames for file in frame.files))


def find_series(inputs: Inputs) -> Series:
    paths = expand(inputs)
    where = " ".join(map(str, paths[:3])) + " ..." * (len(paths) > 3)
    kind, found = _results_among([file for path in paths for file in _members(path)], where)
    files = _vtk_snapshots(found) if kind == VTK else found
    cases = [file for file in files if suffix_of(file) in FLUENT_CASES]
    if kind == FLUENT:
        files = [file for file in files if file not in cases] or _namesakes(cases)
    runs = [name.run for name in names_of(files)]
    # Saves by hand have a name each, and their stored times order them.
    if 1 < len(set(runs)) < len(files) and any(path.is_dir() for path in paths):
        raise several_series(runs)
    if kind == FLUENT:
        from lvmodes.readers.fluent.frames import frames_of

        frames = frames_of(files, cases)
    else:
        frames = import_module(f"lvmodes.readers.{_READERS[kind]}").frames_of(files)
    listed = {file for frame in frames for file in frame.files}
    unlisted = [file for file in found if file not in listed and _is_snapshot(file)] * (kind == VTK)
    notes = [
        f"{len(unlisted)} files that no index lists are left out, such as {f.name}."
        for f in unlisted[:1]
    ]
    return Series(kind, frames, common_name(paths, files or cases), notes)


def _is_foam_case(path: Path) -> bool:
    return any((path / part / "constant/polyMesh").is_dir() for part in (".", "processor0"))


def _members(path: Path) -> list[Path]:
    if not path.is_dir() or _is_foam_case(path):
        return [path]
    found = [file for file in path.iterdir() if not file.name.startswith(".") and not file.is_dir()]
    return sorted(found, key=numeric_order)


def _format_of(file: Path) -> str | None:
    if file.is_dir():
        return OPENFOAM
    if suffix_of(file) not in ("", ".dat"):
        return _FORMATS[suffix_of(file)]
    if not file.is_file():
        return None
    with file.open("rb") as stream:  # .dat is everyone's suffix, and an export may have none
        start = stream.read(8192)
    if suffix_of(file) and re.match(rb"\s*\(\d+ ", start):
        return FLUENT
    return TABLE if is_table(start) else None


def _results_among(files: Sequence[Path], where: str) -> tuple[str, list[Path]]:
    formats = {file: _format_of(file) for file in files}
    # A damaged file shows no format, and must not drop out of its series unseen.
    runs = {
        file: (file.parent, name.run) for file, name in zip(files, names_of(files), strict=True)
    }
    known_runs = {runs[file]: kind for file, kind in formats.items() if kind}
    case_stems = {stem_of(file) for file in files if suffix_of(file) in FLUENT_CASES}
    by_format: dict[str, list[Path]] = {}
    for file, kind in formats.items():
        paired = FLUENT if suffix_of(file) and stem_of(file) in case_stems else None
        if kind := kind or paired or known_runs.get(runs[file]):
            by_format.setdefault(kind, []).append(file)
    if not by_format:
        if len(files) == 1:
            read_input(files[0], 1)  # an empty file or an LFS pointer has its own message
        raise UsageError(f"{where} holds no solver results: {_KNOWN}.")
    formats_found = _without_companions(by_format)
    if len(formats_found) > 1:
        raise UsageError(
            f"{where} has both {' and '.join(formats_found)} files. Choose with a glob."
        )
    return formats_found[0], by_format[formats_found[0]]


def _without_companions(by_format: dict[str, list[Path]]) -> list[str]:
    """The formats, less a case beside its exports, and a few tables beside the results."""
    kinds = list(by_format)
    if len(kinds) > 1 and all(suffix_of(f) in FLUENT_CASES for f in by_format.get(FLUENT, [])):
        kinds = [kind for kind in kinds if kind != FLUENT]
    others = sum(len(by_format[kind]) for kind in kinds if kind != TABLE)
    if others and len(by_format.get(TABLE, [])) <= others:
        kinds = [kind for kind in kinds if kind != TABLE]
    return kinds


def _is_snapshot(file: Path) -> bool:
    """SimVascular leaves averages and valves among its results."""
    return not _NOT_SNAPSHOTS.search(stem_of(file))


def _vtk_snapshots(files: Sequence[Path]) -> list[Path]:
    """An index stands for the files that it lists."""
    by_suffix = (
        [f for f in files if suffix_of(f) == suffix] for suffix in (".pvd", ".pvtu", ".vtu")
    )
    found = next(filter(None, by_suffix))
    return list(filter(_is_snapshot, found)) or found


def _namesakes(cases: Sequence[Path]) -> list[Path]:
    """The data files of cases that were given alone; none unless each has one."""
    options = [[case.with_name(stem_of(case) + suffix) for suffix in FLUENT_DATA] for case in cases]
    found = [file for files in options for file in [f for f in files if f.exists()][:1]]
    return found if len(found) == len(cases) else []
