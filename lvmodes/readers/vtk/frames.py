"""Frames from `.vtu` files, alone, as the pieces of a `.pvtu`, or as listed in a `.pvd`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError
from lvmodes.readers.damage import Damage, reading
from lvmodes.readers.file_names import names_of, numeric_order
from lvmodes.readers.frame import Array, Frame, Header, Zones, chosen_zones, listed
from lvmodes.readers.joint import JointFrame
from lvmodes.readers.mesh import Topology
from lvmodes.readers.vtk.container import VtkFile
from lvmodes.readers.vtk.indexes import collection, with_pieces
from lvmodes.readers.vtk_cells import VtkCells
from lvmodes.readers.welding import welded

_DOMAIN_ARRAYS = ("Domain_ID", "Mesh_ID")
_GHOSTS, _DUPLICATE_OR_HIDDEN = "vtkGhostType", 1 | 32
_COMBINED = re.compile(r"velocity(_\d+(?:\.\d+)?)")
_SVPOST_STEP = re.compile(r"_\d{5,}\Z")

Domains = dict[str, tuple["VtkFrame", str]]  # by connectivity: a frame with them, and their array


def frames_of(files: Sequence[Path]) -> list[Frame]:
    domains: Domains = {}
    frames: list[Frame] = []
    if files[0].suffix.lower() == ".pvd":
        by_time: dict[float, list[VtkFrame]] = {}
        for file in files:
            for time, parts in collection(file).items():
                by_time.setdefault(time, []).append(
                    VtkFrame([file, *parts], domains, time, parts=parts)
                )
        return [same[0] if len(same) == 1 else JointFrame(same) for same in by_time.values()]
    combined = files[0].suffix.lower() == ".vtu" and bool(_steps_in(files[0]))
    for file in files:
        if combined and (steps := _steps_in(file)):
            frames += [VtkFrame([file], domains, suffix=suffix) for suffix in steps]
        else:
            frames.append(VtkFrame(with_pieces(file), domains))
    if files[0].suffix.lower() == ".vtu" and (earlier := _earlier_domains(files)):
        source = VtkFrame([earlier], domains)
        with reading(earlier):
            source.heed(source.header())
        frames[0].files = [*frames[0].files, earlier]
    return frames


class VtkFrame(Frame):
    """`suffix` picks one step of svpost's combined file, which ends each array's name with it.

    `parts` has the name that a collection gives to each file.
    """

    def __init__(
        self,
        files: list[Path],
        domains: Domains,
        time: float | None = None,
        suffix: str = "",
        parts: Mapping[Path, str] | None = None,
    ) -> None:
        self.files, self._domains, self._time, self._suffix = files, domains, time, suffix
        self._parts = {f: (parts or {}).get(f, "") for f in files if f.suffix.lower() == ".vtu"}
        self.file = next(file for file in files if file.suffix.lower() != ".pvd")
        self.place = f" at step {suffix[1:]}" if suffix else ""
        self._connectivity = ""  # the header's, under which `domains` may know this mesh

    def header(self) -> Header:
        connectivity, points, time, widths = "", "", self._time, {}
        for vtk in self._opened():
            connectivity += vtk.digest("Cells")
            if _GHOSTS in vtk.widths("CellData"):
                connectivity += vtk.digest("CellData", _GHOSTS)
            points += vtk.digest("Points")
            widths = vtk.widths("CellData") | vtk.widths("PointData")
            time = vtk.time() if time is None else time
            # A solver with one mesh writes the domains only into the first file of each launch.
            domains = [name for name in _DOMAIN_ARRAYS if name in vtk.widths("CellData")]
        step = None
        if suffix := self._suffix:
            widths = {
                name.removesuffix(suffix): widths[name] for name in widths if name.endswith(suffix)
            }
            time, step = (float(suffix[1:]), None) if "." in suffix else (None, int(suffix[1:]))
        svpost = "velocity" in widths and bool(
            suffix or "GlobalNodeID" in widths or _SVPOST_STEP.search(self.file.stem)
        )
        return Header(connectivity, points, widths, time, step, rigid=svpost, particulars=domains)

    def heed(self, header: Header) -> None:
        self._connectivity = header.connectivity
        for name in header.particulars[:1]:
            self._domains.setdefault(header.connectivity, (self, name))

    def topology(self, zones: Zones) -> Topology:
        parts, counts, owned = [], [], []
        names = set(self._parts.values())
        if named := self._named_parts():
            if zones is None:
                raise DataError(
                    f"{self.files[0]} has several parts and does not say which are fluid. Choose "
                    f"--zones from: {listed(named)}."
                )
            names, zones = set(chosen_zones(self.files[0], named, zones)), None
        for vtk in self._opened():
            for piece in vtk.pieces:
                arrays = {name: vtk.read(array) for name, array in piece.arrays["Cells"].items()}
                parts.append(VtkCells.checked(arrays, piece.points, piece.cells))
                counts.append(piece.points)
            has_ghosts = _GHOSTS in vtk.widths("CellData")
            flags = vtk.table("CellData", _GHOSTS)[:, 0] if has_ghosts else np.uint8(0)
            wanted = (flags & _DUPLICATE_OR_HIDDEN == 0) & (self._parts[vtk.path] in names)
            cells = sum(piece.cells for piece in vtk.pieces)
            owned.append(np.broadcast_to(wanted, cells))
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
        return self._named_parts() or self._described(self._domain_numbers())

    def _named_parts(self) -> dict[str, str]:
        """Parts without names are the partitions of one mesh."""
        names = {name: file.name for file, name in self._parts.items()}
        return names if len(names) > 1 else {}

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


def _earlier_domains(files: Sequence[Path]) -> Path | None:
    """A file of the same run before `files` that has the domains, if the first of them has none."""
    beside = sorted(files[0].parent.glob(f"*{files[0].suffix}"), key=numeric_order)
    runs = dict(zip(beside, (name.run for name in names_of(beside)), strict=True))
    earlier = [file for file in beside[: beside.index(files[0])] if runs[file] == runs[files[0]]]
    damaged, deforms = None, False
    for file in [files[0], *earlier] if earlier else []:
        try:
            vtk = VtkFile(file)
        except DataError:
            damaged = damaged or file
            continue
        if vtk.pieces and set(_DOMAIN_ARRAYS) & set(vtk.widths("CellData")):
            return None if file == files[0] else file
        deforms |= bool(vtk.pieces) and any(
            "Displacement" in name for name in vtk.widths("PointData")
        )
    if damaged in earlier and deforms:
        raise DataError(
            f"{damaged} is damaged, and may be the one file that tells the fluid of its run from "
            "a solid. Copy it again, or move it away if the run has no solid."
        )
    return None


def _steps_in(file: Path) -> list[str]:
    """The suffixes of the steps of a combined file; none for any other."""
    try:
        vtk = VtkFile(file)
    except DataError:
        return []  # its header will say so
    names = vtk.widths("PointData") if vtk.pieces else {}
    found = (_COMBINED.fullmatch(name) for name in names)
    return [] if "velocity" in map(str.lower, names) else [step[1] for step in found if step]
