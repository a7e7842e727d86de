"""Frames from `.vtu` files, alone, as the pieces of a `.pvtu`, or as listed in a `.pvd`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from lvmodes.errors import DataError
from lvmodes.readers.damage import Damage, read_input, reading
from lvmodes.readers.file_names import names_of, numeric_order
from lvmodes.readers.frame import Array, Frame, Header, Zones, chosen_zones, listed
from lvmodes.readers.mesh import Topology
from lvmodes.readers.vtk.container import VtkFile
from lvmodes.readers.vtk_cells import VtkCells
from lvmodes.readers.welding import welded

_DOMAIN_ARRAYS = ("Domain_ID", "Mesh_ID")
_GHOSTS, _DUPLICATE_OR_HIDDEN = "vtkGhostType", 1 | 32
_COMBINED = re.compile(r"velocity(_\d+(?:\.\d+)?)")

Domains = dict[str, tuple["VtkFrame", str]]  # by connectivity: a frame with them, and their array


def frames_of(files: Sequence[Path], workers: int) -> list[Frame]:
    domains: Domains = {}
    frames: list[Frame] = []
    combined = files[0].suffix.lower() == ".vtu" and bool(_steps_in(files[0]))
    for file in files:
        if file.suffix.lower() == ".pvd":
            frames += [VtkFrame([file, *parts], domains, time=t) for t, parts in _collection(file)]
        elif combined and (steps := _steps_in(file)):
            frames += [VtkFrame([file], domains, suffix=suffix) for suffix in steps]
        else:
            frames.append(VtkFrame(_with_pieces(file), domains))
    if (first := _first_of_run(files, domains)) is not None:
        frames[0].files = [*frames[0].files, first]
    return frames


class VtkFrame(Frame):
    """`suffix` picks one step of svpost's combined file, which ends each array's name with it."""

    def __init__(
        self, files: list[Path], domains: Domains, time: float | None = None, suffix: str = ""
    ) -> None:
        self.files, self._domains, self._time, self._suffix = files, domains, time, suffix
        self._parts = [file for file in files if file.suffix.lower() == ".vtu"]
        self.file = next(file for file in files if file.suffix.lower() != ".pvd")
        self.place = f" at step {suffix[1:]}" if suffix else ""

    def header(self) -> Header:
        connectivity, points, time, widths = "", "", self._time, {}
        for vtk in self._opened():
            connectivity += vtk.digest("Cells")
            points += vtk.digest("Points")
            widths = vtk.widths("CellData") | vtk.widths("PointData")
            time = vtk.time() if time is None else time
            # A solver with one mesh writes the domains only into the first file of each launch.
            domains = [name for name in _DOMAIN_ARRAYS if name in vtk.widths("CellData")]
        if domains:
            self._domains.setdefault(connectivity, (self, domains[0]))
        self._connectivity, step = connectivity, None
        if suffix := self._suffix:
            widths = {
                name.removesuffix(suffix): widths[name] for name in widths if name.endswith(suffix)
            }
            time, step = (float(suffix[1:]), None) if "." in suffix else (None, int(suffix[1:]))
        return Header(connectivity, points, widths, time, step)

    def topology(self, zones: Zones) -> Topology:
        parts, counts, owned = [], [], []
        for vtk in self._opened():
            for piece in vtk.pieces:
                arrays = {name: vtk.read(array) for name, array in piece.arrays["Cells"].items()}
                parts.append(VtkCells.checked(arrays, piece.points, piece.cells))
                counts.append(piece.points)
            has_ghosts = _GHOSTS in vtk.widths("CellData")
            flags = vtk.table("CellData", _GHOSTS)[:, 0] if has_ghosts else np.uint8(0)
            cells = sum(piece.cells for piece in vtk.pieces)
            owned.append(np.broadcast_to(flags & _DUPLICATE_OR_HIDDEN == 0, cells))
        joined = VtkCells.joined(parts, counts)
        dimension, solid = joined.solid()
        solid &= np.concatenate(owned)
        topology = joined.topology(dimension, solid & self._fluid(solid, zones))
        return welded(topology, self.points(), counts) if len(counts) > 1 else topology

    def points(self) -> np.ndarray:
        return _joined([vtk.table("Points", "Points") for vtk in self._opened()])

    def arrays(self, names: Sequence[str], topology: Topology) -> dict[str, Array]:
        return {name: self._array(name + self._suffix) for name in names}

    def zones(self) -> dict[str, str]:
        return self._described(self._domain_numbers())

    def _array(self, name: str) -> Array:
        tables, nodal = [], None
        for vtk in self._opened():
            nodal = name in vtk.widths("PointData") if nodal is None else nodal
            tables.append(vtk.table("PointData" if nodal else "CellData", name))
        return Array(_joined(tables), bool(nodal))

    def _opened(self) -> Iterator[VtkFile]:
        """Each of its files that has cells: a partition can be empty."""
        empty = True
        for file in self._parts:
            if (vtk := VtkFile(file)).pieces:
                empty = False
                yield vtk
        if empty:
            raise Damage("it has no cells")

    def _domain_numbers(self) -> np.ndarray | None:
        if self._connectivity not in self._domains:
            return None
        source, name = self._domains[self._connectivity]
        return _joined([vtk.table("CellData", name) for vtk in source._opened()])[:, 0].astype(int)

    def _described(self, numbers: np.ndarray | None) -> dict[str, str]:
        found = () if numbers is None else zip(*np.unique(numbers, return_counts=True), strict=True)
        return {str(number): f"{count} cells" for number, count in found}

    def _fluid(self, solid: np.ndarray, zones: Zones) -> np.ndarray:
        """Which cells lie in the chosen domains. Only the solver's input says which is fluid."""
        if (numbers := self._domain_numbers()) is None:
            if zones or any(len(frame.zones()) > 1 for frame, _ in self._domains.values()):
                raise DataError(
                    f"{self.file} has no {' or '.join(_DOMAIN_ARRAYS)} to tell its fluid by, nor "
                    "has another file of its mesh. Have the solver write it, or leave these out."
                )
            return solid
        (source, name), known = self._domains[self._connectivity], self._described(numbers[solid])
        if zones is None and len(known) > 1:
            powers = " Domain n of the solver's input is stored as 2^n." * (name == "Domain_ID")
            raise DataError(
                f"{source.file} has several domains and does not say which is fluid. Choose "
                f"--zones from its {name}: {listed(known)}.{powers}"
            )
        return np.isin(
            numbers, [int(z) for z in chosen_zones(source.file, known, zones or [*known])]
        )


def _joined(tables: list[np.ndarray]) -> np.ndarray:
    return tables[0] if len(tables) == 1 else np.concatenate(tables)


def _first_of_run(files: Sequence[Path], domains: Domains) -> Path | None:
    """Note the domains of the run's first file, if it lies beside `files` and has any."""
    beside = sorted(files[0].parent.glob(f"*{files[0].suffix}"), key=numeric_order)
    runs = dict(zip(beside, (name.run for name in names_of(beside)), strict=True))
    first = next(file for file in beside if runs[file] == runs[files[0]])
    if first not in files and first.suffix.lower() == ".vtu":
        with suppress(DataError):  # it is no input
            VtkFrame([first], domains).header()
    return first if domains else None


def _steps_in(file: Path) -> list[str]:
    """The suffixes of the steps of a combined file; none for any other."""
    try:
        vtk = VtkFile(file)
    except DataError:
        return []  # its header will say so
    names = vtk.widths("PointData") if vtk.pieces else {}
    found = (_COMBINED.fullmatch(name) for name in names)
    return [] if "velocity" in map(str.lower, names) else [step[1] for step in found if step]


def _with_pieces(file: Path) -> list[Path]:
    if file.suffix.lower() != ".pvtu":
        return [file]
    with reading(file):
        pieces = ElementTree.fromstring(read_input(file)).iter("Piece")
        return [file, *(file.parent / piece.attrib["Source"] for piece in pieces)]


def _collection(file: Path) -> list[tuple[float, list[Path]]]:
    parts: dict[float, list[Path]] = {}
    seen = set()
    with reading(file):
        for item in ElementTree.fromstring(read_input(file)).iter("DataSet"):
            member = file.parent / item.attrib["file"]
            if member.suffix.lower() not in (".vtu", ".pvtu"):
                raise DataError(f"{file} lists {member.name}, and lvmodes reads .vtu and .pvtu.")
            time = float(item.get("timestep") or 0)
            # A part that stands twice at one time is a duplicate snapshot, not another piece.
            key = (time, item.get("group", ""), item.get("part", ""))
            if key in seen:
                raise DataError(f"{file} lists the time {time:g} twice. Remove one of its lines.")
            seen.add(key)
            parts.setdefault(time, []).extend(_with_pieces(member))
        if not parts:
            raise Damage("it lists no files")
    return list(parts.items())
