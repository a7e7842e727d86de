"""Fluent's `.cas` and `.dat` files, text or binary, gzipped or not.

The headers of the mesh are hexadecimal, and those of the data decimal.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage, read_input, reading
from lvmodes.readers.face_based import NO_CELL, FaceMesh
from lvmodes.readers.fluent.contents import Block, Outline, Zone, state, with_threads
from lvmodes.readers.fluent.sections import Section, sections
from lvmodes.readers.ragged import Ragged, slices
from lvmodes.readers.text import counted_rows
from lvmodes.store.fingerprint import digest_of

_COMMENT, _DIMENSION, _NODES, _CELLS, _FACES, _VARIABLES, _FIELD = 0, 2, 10, 12, 13, 37, 300
_CELL_TREE, _FACE_TREE, _INTERFACE = 58, 59, 61
_THREADS = (39, 45)
_MIXED, _POLYGONAL = 0, 5
_NAMES = {1: "SV_P", 3: "SV_T", 111: "SV_U", 112: "SV_V", 113: "SV_W"}

Loaded = Memo[list[Section]]  # the files that were inflated last


def _load(path: Path, loaded: Loaded) -> list[Section]:
    return loaded.get(path, lambda: list(sections(read_input(path))))


class LegacyCase:
    def __init__(self, path: Path, loaded: Loaded) -> None:
        self._path, self._loaded = path, loaded

    def outline(self) -> Outline:
        with reading(self._path):
            cell_zones, face_zones = (
                [Zone(zone.numbers(16)[0], _rows(zone)) for zone in self._zones(kind)]
                for kind in (_CELLS, _FACES)
            )
            if not cell_zones:
                raise Damage("it has no cells")
            threads = "".join(section.text() for section in self._of(*_THREADS))
            if not threads:
                raise Damage("it is truncated: it does not say which zones are fluid")
            return Outline(
                self._digest(_FACES, _CELL_TREE, _FACE_TREE, _INTERFACE),
                self._digest(_NODES),
                with_threads(cell_zones, threads),
                face_zones,
                *state("".join(section.text() for section in self._of(_VARIABLES)), threads),
            )

    def faces(self) -> tuple[FaceMesh, np.ndarray]:
        with reading(self._path):
            rows = Ragged.joined(*map(_face_rows, self._zones(_FACES, contiguous=True)))
            ends = rows.offsets[1:]
            sides = np.stack([rows.values[ends - 2], rows.values[ends - 1]]) - 1
            for section in self._of(_FACE_TREE, _INTERFACE):
                first, last = section.numbers(16)[:2]
                sides[:, first - 1 : last] = NO_CELL
            limits = [section.numbers(16)[:2] for section in self._of(_CELL_TREE)]
            refined = [np.arange(first - 1, min(last, sides.size)) for first, last in limits]
            nodes = slices(rows.values - 1, rows.offsets[:-1], rows.sizes - 2)
            zones = self._zones(_NODES)
            count = sum(len(_rows(zone)) for zone in zones)
            if count > sum(len(zone.body) for zone in zones):
                raise Damage("it counts more nodes than it lists")
            mesh = FaceMesh(self._dimension(), count, nodes, sides)
            return mesh, np.concatenate([np.empty(0, int), *refined])

    def points(self) -> np.ndarray:
        with reading(self._path):
            zones, width = self._zones(_NODES, contiguous=True), self._dimension()
            values = [zone.reals(len(_rows(zone)) * width) for zone in zones]
            return np.concatenate(values).reshape(-1, width)

    def _of(self, *kinds: int) -> list[Section]:
        return [section for section in _load(self._path, self._loaded) if section.kind in kinds]

    def _zones(self, kind: int, contiguous: bool = False) -> list[Section]:
        """Zone 0 only declares a count."""
        zones = sorted(
            (s for s in self._of(kind) if s.numbers(16)[0]), key=lambda s: _rows(s).start
        )
        stops = [0, *(_rows(zone).stop for zone in zones)]
        declared = [_rows(s).stop for s in self._of(kind) if not s.numbers(16)[0]]
        if contiguous and stops != [
            *(_rows(zone).start for zone in zones),
            *(declared or stops[-1:]),
        ]:
            raise Damage("it is truncated: some of its zones are missing")
        return zones

    def _dimension(self) -> int:
        (section,) = self._of(_DIMENSION)
        return {"2": 2, "3": 3}[section.text().strip().strip("()").split()[1]]

    def _digest(self, *kinds: int) -> str:
        return digest_of(*(part for s in self._of(*kinds) for part in (*s.header, s.body)))


class LegacyData:
    def __init__(self, path: Path, loaded: Loaded) -> None:
        self._path, self._loaded = path, loaded

    def case_name(self) -> str:
        return ""

    @contextmanager
    def opened(self) -> Iterator["_Results"]:
        with reading(self._path):
            yield _Results(_load(self._path, self._loaded))


class _Results:
    def __init__(self, found: list[Section]) -> None:
        self.settings = "".join(s.text() for s in found if s.kind == _VARIABLES)
        # By name and zone. Of several phases, the mixture comes first.
        self._fields: dict[str, dict[int, Section]] = {}
        names, comment = dict(_NAMES), ""
        for section in found:
            if section.kind == _FIELD:
                variable, zone, width, _, _, first, last = section.numbers(10)
                section.require(width * (last - first + 1))
                named = re.search(r'"(SV_\w+),', comment)
                name = names.setdefault(variable, named[1] if named else f"SV_{variable}")
                if width == 1:
                    self._fields.setdefault(name, {}).setdefault(zone, section)
            comment = section.text() if section.kind == _COMMENT else ""
        self.names = list(self._fields)
        if not self.names:
            raise Damage("it holds no values")

    def blocks(self, name: str, cell_zones: Collection[int]) -> list[Block]:
        blocks = []
        for zone, section in self._fields[name].items():
            first, last = section.numbers(10)[5:]
            read = partial(section.reals, last - first + 1)
            blocks.append(Block(zone in cell_zones, range(first - 1, last), read))
        return blocks


def _rows(zone: Section) -> range:
    _, first, last, *_ = zone.numbers(16)
    return range(first - 1, last)


def _face_rows(zone: Section) -> Ragged:
    """The nodes of each face, followed by its two cells."""
    count, size, stream = len(_rows(zone)), zone.numbers(16)[4], zone.indices()
    if size in (_MIXED, _POLYGONAL):
        return counted_rows(stream, count, extra=2)
    if len(stream) != count * (size + 2):
        raise Damage("a list of faces in it has the wrong length")
    return Ragged.of_table(stream.reshape(count, size + 2))
