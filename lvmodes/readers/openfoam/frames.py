"""Frames from the time folders of an OpenFOAM case."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage, read_input
from lvmodes.readers.file_names import numeric_order
from lvmodes.readers.frame import Array, Frame, Header, Zones, chosen_zones
from lvmodes.readers.mesh import Topology
from lvmodes.readers.openfoam import mesh
from lvmodes.readers.openfoam.mesh import CONNECTIVITY, Layout, MeshFiles, opened
from lvmodes.store.fingerprint import digest_of

_TIME = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d+)?")
_FIELD_WIDTHS = {"volScalarField": 1, "volVectorField": 3}
_NOT_WALLS = ("processor", "cyclic", "empty", "wedge")
_HEADER_BYTES = 8192


def frames_of(paths: Sequence[Path]) -> list[Frame]:
    """`paths` is the case's folder, or the `.foam` file in it."""
    cases = {path if path.is_dir() else path.parent for path in paths}
    if len(cases) > 1:
        raise UsageError(f"{' and '.join(map(str, sorted(cases)[:2]))} are two cases. Give one.")
    (case,) = cases
    processors = sorted(
        (p for p in case.iterdir() if re.fullmatch(r"processor\d+", p.name)), key=numeric_order
    )
    if any(case.glob("processors[0-9]*")) and len(_times(case)) < 2:
        raise DataError(f"{case} is decomposed in the collated format. Run reconstructPar on it.")
    shared = _Shared()
    whole = _frames([case], shared) if (case / "constant/polyMesh").is_dir() else {}
    # A time that was reconstructed is read from there.
    needs_parts = any(set(_times(folder)) - set(whole) for folder in processors) or not whole
    by_time = (_frames(processors, shared, set(whole)) if needs_parts else {}) | whole
    frames = [by_time[time] for time in sorted(by_time, key=float)]
    if not frames:
        raise DataError(f"{case} is a mesh without values: it has no time folders. Run the case.")
    if len(frames) > 1 and frames[0].is_initial_guess():
        shared.notes = ("The time 0 is left out: it holds only the uniform initial velocity.",)
        return [*frames[1:]]
    return [*frames]


def _frames(
    roots: list[Path], shared: "_Shared", skipped: Collection[str] = ()
) -> dict[str, "FoamFrame"]:
    """By time. A time's own mesh files replace the earlier ones from then on."""
    parts, frames = [_files_in(root / "constant/polyMesh") for root in roots], {}
    for time in sorted({time for root in roots for time in _times(root)}, key=float):
        folders = [root / time for root in roots]
        parts = [
            files | _files_in(at / "polyMesh") for files, at in zip(parts, folders, strict=True)
        ]
        for files, root in zip(parts, roots, strict=True):
            if missing := {"points", *CONNECTIVITY[:-1]} - set(files):
                raise DataError(f"{root}/constant/polyMesh lacks {min(missing)}. Copy it again.")
            if time not in skipped and not (root / time).is_dir():
                raise DataError(
                    f"{root} lacks the time {time}. Remove it from the other processors."
                )
        frames[time] = FoamFrame(folders, parts, shared)
    return frames


class _Shared:
    """What the frames of a case work out once, by the files that it comes from."""

    def __init__(self) -> None:
        self.digests: Memo[str] = Memo(4096)
        self.layouts: Memo[list[Layout]] = Memo(2, per_thread=True)
        self.notes: tuple[str, ...] = ()


class FoamFrame(Frame):
    def __init__(self, folders: list[Path], parts: list[MeshFiles], shared: _Shared) -> None:
        self.file, self._parts, self._shared = folders[0], parts, shared
        self._folders, self._fields = folders, [_files_in(folder) for folder in folders]
        used = [files[n] for files in parts for n in ("points", *CONNECTIVITY) if n in files]
        self.files = [*(file for fields in self._fields for file in fields.values()), *used]

    def is_initial_guess(self) -> bool:
        """The uniform velocity that a run starts from is no result."""
        starts = (read_input(files["U"], _HEADER_BYTES) for files in self._fields if "U" in files)
        varies = re.compile(rb"internalField\s+nonuniform").search
        return self.file.name == "0" and not any(map(varies, starts))

    def header(self) -> Header:
        arrays = {}
        for name, path in self._fields[0].items():
            if name in ("U", "p") or (
                path.stat().st_size and b"FoamFile" in read_input(path, _HEADER_BYTES)
            ):
                with opened(path, _HEADER_BYTES) as file:
                    arrays[name] = _FIELD_WIDTHS.get(file.kind, 0)
        return Header(
            self._key(CONNECTIVITY),
            self._key(["points"]),
            {name: width for name, width in arrays.items() if width},
            float(self.file.name),
            notes=self._shared.notes,
        )

    def topology(self, zones: Zones) -> Topology:
        chosen = zones and chosen_zones(self.file.parent, self.zones(), zones)
        return mesh.read_topology(self._parts, self._layouts(), chosen)

    def points(self) -> np.ndarray:
        return np.concatenate(mesh.read_points(self._parts))

    def zones(self) -> dict[str, str]:
        counts: dict[str, int] = {}
        for files in self._parts:
            for name, cells in mesh.read_zones(files).items():
                counts[name] = counts.get(name, 0) + len(cells)
        return {name: f"{count} cells" for name, count in counts.items()}

    def arrays(self, names: Sequence[str], topology: Topology) -> dict[str, Array]:
        return {name: self._array(name, topology.wall_rows) for name in names}

    def check(self, names: Sequence[str], topology: Topology, motion: str) -> None:
        """The solver writes meshPhi, the flux of the faces' motion, along with the moved points."""
        for folder, fields, files in zip(self._folders, self._fields, self._parts, strict=True):
            moves = motion != "fixed" and "meshPhi" in fields and folder.name != "0"
            if moves and folder not in files["points"].parents:
                raise DataError(
                    f"{folder} has the meshPhi of a moving mesh, but no polyMesh/points. Copy "
                    "them too, or give --motion fixed if the mesh stood still."
                )

    def _array(self, name: str, walls: np.ndarray) -> Array:
        tables, on_walls, start = [], None, 0
        for folder, fields, layout in zip(
            self._folders, self._fields, self._layouts(), strict=True
        ):
            with opened(fields.get(name, folder / name)) as file:
                entries, width = file.entries(closing=""), _FIELD_WIDTHS[file.kind]
                tables.append(_values(entries["internalField"], layout.cells, width))
                on_walls = np.full((len(walls), width), np.nan) if on_walls is None else on_walls
                for patch in layout.patches:
                    entry = entries["boundaryField"].get(patch.name, {})
                    value = (
                        ["uniform", *"0" * width]
                        if entry.get("type") == ["noSlip"]
                        else entry.get("value")
                    )
                    first, last = np.searchsorted(
                        walls - start, (patch.faces.start, patch.faces.stop)
                    )
                    if value and first < last and not patch.kind.startswith(_NOT_WALLS):
                        rows = walls[first:last] - start - patch.faces.start
                        on_walls[first:last] = _values(value, len(patch.faces), width)[rows]
            start += layout.faces
        return Array(np.concatenate(tables), False, on_walls)

    def _layouts(self) -> list[Layout]:
        key = tuple(files[name] for files in self._parts for name in ("owner", "boundary"))
        return self._shared.layouts.get(key, lambda: list(map(mesh.read_layout, self._parts)))

    def _key(self, names: Sequence[str]) -> str:
        def digest(path: Path) -> str:
            with opened(path) as file:
                return file.digest()

        paths = [files[name] for files in self._parts for name in names if name in files]
        return digest_of(*(self._shared.digests.get(p, partial(digest, p)).encode() for p in paths))


def _values(words: list[Any], count: int, width: int) -> np.ndarray:
    if words[0] == "uniform":
        return np.broadcast_to(
            np.array([w for w in words[1:] if w not in "()"], float), (count, width)
        )
    if not isinstance(words[-1], np.ndarray) or words[-1].shape != (count, width):
        raise Damage(f"a list of its values does not fit the {count} cells or faces of its mesh")
    return words[-1]


def _times(root: Path) -> list[str]:
    names = [path.name for path in root.iterdir() if _TIME.fullmatch(path.name) and path.is_dir()]
    return sorted(names, key=float)


def _files_in(folder: Path) -> dict[str, Path]:
    """OpenFOAM prefers a plain file to its gzipped namesake."""
    files = sorted(folder.iterdir(), reverse=True) if folder.is_dir() else []
    return {
        file.name.removesuffix(".gz"): file
        for file in files
        if file.is_file() and file.name[0] != "."
    }
