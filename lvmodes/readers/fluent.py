"""A series of Fluent `.dat.h5` files, with one `.cas.h5` for all of them or one for each."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np

from lvmodes.errors import DataError, about
from lvmodes.readers import cff
from lvmodes.readers.file_names import CASE, stem_of, suffix_of
from lvmodes.readers.fluent_case import Cases, Layout
from lvmodes.readers.names import Column, find_columns
from lvmodes.readers.snapshot import Choice, EachFile, Field, Snapshot

_RESULTS = "results/1/phase-1"


class FluentSeries:
    def __init__(self, files: Sequence[Path], given_cases: Sequence[Path]) -> None:
        beside = {folder: _cases_in(folder) for folder in {file.parent for file in files}}
        given = {stem_of(case): case for case in given_cases}
        self._case_files = {file: _pair(file, given or beside[file.parent]) for file in files}
        if len(given) < len(given_cases):  # namesakes in several folders
            self._case_files = {file: _pair(file, beside[file.parent]) for file in files}
        self._case_list = list(dict.fromkeys(self._case_files.values()))
        self.files = [*files, *self._case_list]
        self.notes: list[str] = []

    def survey(self, choice: Choice, each: EachFile) -> list[Snapshot]:
        self._choice, self._cases = choice, Cases(len(self._case_list), choice)
        snapshots = each(self._snapshot, list(self._case_files))
        if any(self._cases.header(case).axisymmetric for case in self._case_list):
            self.notes.append(
                "The case is axisymmetric: y is the radius, and no later step weights by it."
            )
        return snapshots

    def _snapshot(self, file: Path) -> Snapshot:
        case = self._case_files[file]
        header, layout = self._cases.header(case), self._cases.layout(case)
        with cff.opened(file) as data:
            settings, cells = cff.text(data, "settings/Data Variables"), data[f"{_RESULTS}/cells"]
            time, step = (cff.variable(settings, name) for name in ("flow-time", "time-step"))
            names = [name for name in cells if name != "fields"]
        has_third = layout.topology.dimension == 3 or "SV_W" in names
        with about(file, "Name the fields to read with --fields."):
            columns = find_columns(self._choice.fields, dict.fromkeys(names, 1), 2 + has_third)
        with cff.opened(file) as data:
            misfit = _misfit(data[_RESULTS], [column.array for column in columns.values()], layout)
        if misfit:
            raise DataError(
                f"{file} does not belong to the mesh in {case.name}: {misfit}. Put the case that "
                "was saved with it beside it, under the same name."
            )
        own_case = stem_of(case) == stem_of(file)
        motion = self._choice.motion
        if not own_case and (motion == "moving" or (motion == "auto" and header.dynamic)):
            raise DataError(
                f"{file} has no case of its own, and the mesh in {case.name} is dynamic. Save a "
                "case with every data file, or give --motion fixed if the mesh did not move."
            )
        return Snapshot(
            file=file,
            time=time,
            step=None if step is None else int(step),
            geometry=header.geometry,
            extent=self._cases.extent(case),
            fields=list(columns),
            mesh=partial(self._cases.mesh, case),
            values=partial(self._values, file, columns),
        )

    def _values(self, file: Path, columns: dict[str, Column]) -> dict[str, Field]:
        layout, fields = self._cases.layout(self._case_files[file]), {}
        with cff.opened(file) as data:
            for name, (array, _) in columns.items():
                cells = cff.assemble(data[f"{_RESULTS}/cells/{array}"], np.empty(len(layout.fluid)))
                faces = data.get(f"{_RESULTS}/faces/{array}")
                on_walls = None if faces is None else _at(faces, layout.boundary)
                fields[name] = Field(cells[layout.topology.cell_rows], False, on_walls)
        return fields


def _cases_in(folder: Path) -> dict[str, Path]:
    return {stem_of(file): file for file in folder.iterdir() if suffix_of(file) == CASE}


def _pair(file: Path, cases: dict[str, Path]) -> Path:
    """The case of the same name; else the one that `file` names; else the one that starts it."""
    stem = stem_of(file)
    if stem in cases:
        return cases[stem]
    with cff.opened(file) as data:
        named = PureWindowsPath(cff.text(data, "settings/Case File").strip('"')).name
    if (case := cases.get(named.removesuffix(".h5").removesuffix(".cas"))) is not None:
        return case
    starts = [name for name in cases if stem.startswith((f"{name}-", f"{name}_"))]
    if starts or len(cases) == 1:
        return cases[max(starts or cases, key=len)]
    raise DataError(
        f"{file} has no case file: none of the {len(cases)} beside it is {named or 'named like it'}"
        f". Put its mesh there as {stem}{CASE}, or list the case among the inputs."
    )


def _misfit(results: h5py.Group, arrays: Sequence[str], layout: Layout) -> str | None:
    """How the values contradict the mesh. Fluent writes them for whole zones."""
    for array in arrays:
        covered = np.zeros(len(layout.fluid), bool)
        for kind, zones in (("cells", layout.cell_zones), ("faces", layout.face_zones)):
            group = results.get(f"{kind}/{array}")
            starts, stops = {zone.start for zone in zones}, {zone.stop for zone in zones}
            for rows, dataset in [] if group is None else cff.sections(group):
                if dataset.ndim > 1:
                    raise DataError(f"its array {array} is not a scalar")
                if rows.start not in starts or rows.stop not in stops:
                    return (
                        f"its {array} covers the {kind} {rows.start + 1} to {rows.stop}, which is "
                        f"no run of zones among the mesh's {max(stops)} {kind}"
                    )
                if kind == "cells":
                    covered[rows.start : rows.stop] = True
        if missing := np.count_nonzero(layout.fluid & ~covered):
            return f"its {array} has no values for {missing} of the fluid cells"
    return None


def _at(group: h5py.Group, faces: np.ndarray) -> np.ndarray:
    """The values on `faces`, which ascend; NaN where the file has none."""
    values = np.full(len(faces), np.nan)
    for rows, dataset in cff.sections(group):
        first, last = np.searchsorted(faces, (rows.start, rows.stop))
        if first < last:
            values[first:last] = cff.read(dataset)[faces[first:last] - rows.start]
    return values
