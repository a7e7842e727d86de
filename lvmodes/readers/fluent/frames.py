"""Frames from Fluent's data files, with one case for all of them or one for each."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError
from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage, reading
from lvmodes.readers.file_names import FLUENT_CASES, stem_of, suffix_of
from lvmodes.readers.fluent.contents import Block, CaseFile, DataFile, Outline, variable
from lvmodes.readers.fluent.legacy import LegacyCase, LegacyData, Loaded
from lvmodes.readers.frame import Array, Frame, Header, Zones, chosen_zones
from lvmodes.readers.mesh import Topology

_AXISYMMETRIC = "The case is axisymmetric: y is the radius, and no later step weights by it."


def frames_of(data: Sequence[Path], cases: Sequence[Path]) -> list[Frame]:
    """`cases` are those that the user listed. Without `data`, each is a frame without values."""
    loaded: Loaded = Memo(2, per_thread=True)
    if not data:
        return [FluentFrame(_Case(case, loaded), None, own_case=True) for case in cases]
    given, beside = _by_stem(cases), {}
    for folder in {file.parent for file in data}:
        beside[folder] = _by_stem([f for f in folder.iterdir() if suffix_of(f) in FLUENT_CASES])
    files = {path: _data_file(path, loaded) for path in data}
    in_one_folder = len({case.parent for case in cases}) == 1
    pairs, named = {}, {}
    for path, file in files.items():
        near = beside[path.parent] | (given if in_one_folder else {})
        named[path] = near[stem_of(path)].name if stem_of(path) in near else _named_case(file)
        pairs[path] = _pair(path, named[path], near, given)
    lost = _lost_cases(files, named, pairs)
    users = Counter(pairs.values())
    opened = {case: _Case(case, loaded) for case in users}
    # A lone data file may be from any later time than its case, unless they are namesakes.
    own = {
        path: users[case] == 1 and (len(data) > 1 or stem_of(case) == stem_of(path))
        for path, case in pairs.items()
    }
    return [
        FluentFrame(opened[pairs[path]], (path, files[path]), own[path], lost.get(path, ""))
        for path in data
    ]


class _Case:
    def __init__(self, path: Path, loaded: Loaded) -> None:
        self.path = path
        self._outline: Memo[Outline] = Memo(1)
        self.file: CaseFile = LegacyCase(path, loaded)
        if path.suffix.lower() == ".h5":
            from lvmodes.readers.fluent.cff import CffCase

            self.file = CffCase(path)

    def outline(self) -> Outline:
        return self._outline.get(None, self.file.outline)


class FluentFrame(Frame):
    """`lost_case` is the case that the data was saved with, if `case` only stands in for it."""

    def __init__(
        self, case: _Case, data: tuple[Path, DataFile] | None, own_case: bool, lost_case: str = ""
    ) -> None:
        self._case, self._own_case, self._lost_case = case, own_case, lost_case
        self.file = data[0] if data else case.path
        self._data = data[1] if data else None
        self.files = list(dict.fromkeys([self.file, case.path]))

    def header(self) -> Header:
        outline = self._case.outline()
        header = Header(outline.connectivity + repr(outline.cell_zones), outline.points, {})
        if self._data is None:
            return header
        with self._data.opened() as results:
            time, step = (variable(results.settings, name) for name in ("flow-time", "time-step"))
            return header._replace(
                arrays=dict.fromkeys(results.names, 1),
                time=time,
                step=None if step is None else int(step),
                notes=(_AXISYMMETRIC,) * outline.axisymmetric,
            )

    def topology(self, zones: Zones) -> Topology:
        path, outline = self._case.path, self._case.outline()
        if outline.overset:
            raise DataError(f"{path} has an overset mesh, whose overlap lvmodes cannot resolve.")
        known = {name: about for name, about in self.zones().items() if "solid" not in about}
        chosen = chosen_zones(path, known, zones or [*known])
        faces, refined = self._case.file.faces()
        with reading(path):
            if self._cell_count() > faces.sides.size:
                raise Damage("its zones have more cells than its mesh")
            fluid = np.zeros(self._cell_count(), bool)
            for zone in outline.cell_zones:
                fluid[zone.rows.start : zone.rows.stop] = zone.name in chosen
            fluid[refined] = False
            return faces.topology(fluid)

    def points(self) -> np.ndarray:
        return self._case.file.points()

    def zones(self) -> dict[str, str]:
        return {
            zone.name: f"{'solid' if zone.solid else 'fluid'}, {len(zone.rows)} cells"
            for zone in self._case.outline().cell_zones
        }

    def check(self, names: Sequence[str], topology: Topology, motion: str) -> None:
        assert self._data is not None
        case, outline = self._case.path.name, self._case.outline()
        with self._data.opened() as results:
            for name in names:
                if misfit := self._misfit(results.blocks(name, self._cell_zones()), topology):
                    raise DataError(
                        f"{self.file} does not belong to the mesh in {case}: its {name} {misfit}. "
                        "Put the case that was saved with it beside it, under the same name."
                    )
            time = variable(results.settings, "flow-time")
        if motion == "fixed":
            return
        moves = motion == "moving" or outline.dynamic
        remedy = "Save a case with every data file, or give --motion fixed if the mesh did not move"
        if moves and not self._own_case:
            raise DataError(
                f"{self.file} has no case of its own, and the mesh in {case} is dynamic. {remedy}."
            )
        namesakes = stem_of(self.file) == stem_of(self._case.path)
        saved = outline.time if motion == "auto" and moves and not namesakes else None
        if time is not None and saved is not None and not math.isclose(time, saved, rel_tol=1e-6):
            raise DataError(
                f"{self.file} is of the time {time:g}, and the dynamic mesh in {case} of "
                f"{saved:g}. {remedy}."
            )
        if self._lost_case:
            raise DataError(
                f"{self.file} was saved with {self._lost_case}, which is missing. Put it beside "
                f"the data, or give --motion fixed if {case} has the same cells in the same order."
            )

    def arrays(self, names: Sequence[str], topology: Topology) -> dict[str, Array]:
        assert self._data is not None
        faces, arrays = topology.wall_rows, {}
        with self._data.opened() as results:
            for name in names:
                cells, walls = np.zeros(self._cell_count()), np.full(len(faces), np.nan)
                for on_cells, rows, read in results.blocks(name, self._cell_zones()):
                    first, last = np.searchsorted(faces, (rows.start, rows.stop))
                    if (on_cells or first < last) and (values := read()).shape != (len(rows),):
                        raise Damage(f"its {name} is not one number for each cell or face")
                    if on_cells:
                        cells[rows.start : rows.stop] = values
                    elif first < last:
                        walls[first:last] = values[faces[first:last] - rows.start]
                arrays[name] = Array(cells[:, None], False, walls[:, None])
        return arrays

    def _cell_count(self) -> int:
        return max(zone.rows.stop for zone in self._case.outline().cell_zones)

    def _cell_zones(self) -> set[int]:
        return {zone.number for zone in self._case.outline().cell_zones}

    def _misfit(self, blocks: Sequence[Block], topology: Topology) -> str | None:
        """How the values contradict the mesh. Fluent writes them for whole zones."""
        outline, covered = self._case.outline(), np.zeros(self._cell_count(), bool)
        for on_cells, rows, _ in blocks:
            kind, zones = (
                ("cells", outline.cell_zones) if on_cells else ("faces", outline.face_zones)
            )
            starts, stops = {zone.rows.start for zone in zones}, {zone.rows.stop for zone in zones}
            if rows.start not in starts or rows.stop not in stops:
                return (
                    f"covers the {kind} {rows.start + 1} to {rows.stop}, which is no run of zones "
                    f"among the mesh's {max(stops)} {kind}"
                )
            covered[rows.start : rows.stop] |= on_cells
        missing = np.count_nonzero(~covered[topology.cell_rows])
        return f"has no values for {missing} of the fluid cells" if missing else None


def _data_file(path: Path, loaded: Loaded) -> DataFile:
    if path.suffix.lower() != ".h5":
        return LegacyData(path, loaded)
    from lvmodes.readers.fluent.cff import CffData

    return CffData(path)


def _by_stem(cases: Sequence[Path]) -> dict[str, Path]:
    """Of a case that is there in two formats, the HDF5 one."""
    return {stem_of(case): case for case in sorted(cases, key=lambda case: case.suffix == ".h5")}


def _named_case(file: DataFile) -> str:
    try:
        return file.case_name()
    except DataError:
        return ""  # its header will say what is wrong with it


def _lost_cases(
    files: dict[Path, DataFile], named: dict[Path, str], pairs: dict[Path, Path]
) -> dict[Path, str]:
    """By data file, the missing case that it names, where its series shows that this is another.

    A name goes stale on renaming, but then the data that surely belongs to the case shares it.
    """
    sure = {path for path in files if stem_of(Path(named[path])) == stem_of(pairs[path])}
    doubted = {pairs[path] for path in files.keys() - sure}
    aliases: dict[Path, set[str]] = {}
    for path in sure:
        if pairs[path] in doubted:
            aliases.setdefault(pairs[path], set()).add(_named_case(files[path]))
    return {
        path: named[path]
        for path in files.keys() - sure
        if pairs[path] in aliases and named[path] not in aliases[pairs[path]]
    }


def _pair(path: Path, named: str, cases: dict[str, Path], given: dict[str, Path]) -> Path:
    """The case of a data file.

    That is its namesake, or the case that it names. Else it is the case whose name starts its own,
    as in an autosave series, or the only one.
    """
    stem = stem_of(path)
    if stem_of(Path(named)) in cases:
        return cases[stem_of(Path(named))]
    starts = [name for name in cases if stem.startswith((f"{name}-", f"{name}_"))]
    if candidates := starts or next((list(c) for c in (given, cases) if len(c) == 1), []):
        return (given | cases)[max(candidates, key=len)]
    raise DataError(
        f"{path} has no case file: none of the {len(cases)} beside it is "
        f"{named or 'named like it'}. Put its case there as {stem}.cas.h5 or {stem}.cas, or list "
        "the case among the inputs."
    )
