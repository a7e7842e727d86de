"""EnSight Gold's geometry and variable files, in text or C binary."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lvmodes.errors import DataError
from lvmodes.readers.damage import Damage, read_input, reading
from lvmodes.readers.elements import ELEMENTS, POLYGON, POLYHEDRON
from lvmodes.readers.ragged import Ragged
from lvmodes.readers.text import reals, whole_numbers
from lvmodes.readers.vtk_cells import Block

_LINE = 80
# Their nodes are in VTK's order; penta6 is its mirror image, which makes no difference here.
_TYPES = {
    **{"point": 1, "bar2": 3, "bar3": 21, "tria3": 5, "tria6": 22, "quad4": 9, "quad8": 23},
    **{"tetra4": 10, "tetra10": 24, "pyramid5": 14, "pyramid13": 27, "penta6": 13, "penta15": 26},
    **{"hexa8": 12, "hexa20": 25, "nsided": POLYGON, "nfaced": POLYHEDRON},
}
_SIZES = {1: 1, 3: 2, 21: 3} | {kind: len(element.nodes) for kind, element in ELEMENTS.items()}
_MOST_PARTS = 65535


class Part(NamedTuple):
    name: str
    points: np.ndarray
    blocks: dict[str, Block]  # by EnSight's name for the type; those of ghosts start with g_

    @property
    def dimension(self) -> int:
        kinds = [block.type for block in self.blocks.values() if block.nodes.rows]
        known = {POLYGON: 2, POLYHEDRON: 3} | {kind: e.dimension for kind, e in ELEMENTS.items()}
        return max((known.get(kind, 0) for kind in kinds), default=0)


class Geometry(NamedTuple):
    parts: dict[int, Part]
    binary: bool


class _Records:
    """Lines of text and runs of numbers. In text, each real stands on a line of its own."""

    def __init__(self, content: bytes, binary: bool) -> None:
        self._content, self._binary, self._order, self._position = content, binary, "<", 0
        if not binary:  # the position then counts lines
            ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
            self._starts = np.unique(np.concatenate([[0], ends, [len(content)]]))

    def line(self) -> str:
        """Empty at the end of the file."""
        if self._position >= (len(self._content) if self._binary else len(self._starts) - 1):
            return ""
        text = bytes(self._take(_LINE if self._binary else 1))
        return text.partition(b"\0")[0].decode(errors="replace").strip()

    def part_number(self) -> int:
        (number,) = self.whole(1, 1)
        if self._binary and not 0 <= number <= _MOST_PARTS:  # the only sign of the byte order
            self._order, number = ">", number.byteswap()
        return int(number)

    def count(self) -> int:
        return int(self.whole(1, 1)[0])

    def whole(self, count: int, lines: int) -> np.ndarray:
        if self._binary:
            return np.frombuffer(self._take(4 * count), f"{self._order}i4").astype(np.int32)
        if len(values := whole_numbers(bytes(self._take(lines)))) != count:
            raise Damage(f"a list in it has {len(values)} numbers in place of {count}")
        return values

    def reals(self, count: int) -> np.ndarray:
        if self._binary:
            return np.frombuffer(self._take(4 * count), f"{self._order}f4")
        return reals(bytes(self._take(count)), count)

    def skip(self, count: int, lines: int) -> None:
        self._take(4 * count if self._binary else lines)

    def _take(self, count: int) -> memoryview:
        start, stop = self._position, self._position + count
        if count < 0 or stop > (len(self._content) if self._binary else len(self._starts) - 1):
            raise Damage("it is truncated, or a count in it is wrong")
        self._position = stop
        start, stop = (start, stop) if self._binary else self._starts[[start, stop]]
        return memoryview(self._content)[start:stop]


def read_geometry(path: Path) -> Geometry:
    with reading(path):
        content = read_input(path)
        if b"fortran binary" in content[: _LINE + 4].lower():
            raise DataError(f"{path} is Fortran binary. Export it as C binary or as text.")
        records = _Records(content, binary := content[:8].lower() == b"c binary")
        *_, node_ids, element_ids = (records.line().lower() for _ in range(4 + binary))
        if not (node_ids.startswith("node id") and element_ids.startswith("element id")):
            raise Damage("it does not start like an EnSight Gold geometry")
        listed = ("given", "ignore")
        if (line := records.line()) == "extents":
            records.skip(6, 3)
            line = records.line()
        parts = {}
        while line == "part":
            number, name = records.part_number(), records.line()
            if (layout := records.line()).startswith("block"):
                raise DataError(f"{path} has structured parts. Export them as unstructured ones.")
            if layout != "coordinates":
                raise Damage(f"its part {name} has no coordinates")
            count = records.count()
            records.skip(*[count * node_ids.endswith(listed)] * 2)
            part = parts[number] = Part(name, records.reals(3 * count).reshape(3, count).T, {})
            while (line := records.line()).removeprefix("g_") in _TYPES:
                if line in part.blocks:
                    raise Damage(f"its part {name} has two blocks of {line}")
                count = records.count()
                records.skip(*[count * element_ids.endswith(listed)] * 2)
                part.blocks[line] = _block(records, _TYPES[line.removeprefix("g_")], count)
        if line or not parts:
            raise Damage(f"it has {line[:20]!r} where a part or a type of cell should follow")
        return Geometry(parts, binary)


def _block(records: _Records, kind: int, count: int) -> Block:
    if kind not in (POLYGON, POLYHEDRON):
        nodes = records.whole(count * _SIZES[kind], count).reshape(count, _SIZES[kind])
        return Block(kind, Ragged.of_table(nodes - 1))
    face_counts = records.whole(count, count) if kind == POLYHEDRON else None
    rows = count if face_counts is None else int(face_counts.sum())
    sizes = records.whole(rows, rows)
    polygons = Ragged.sized(sizes, records.whole(int(sizes.sum()), rows) - 1)
    if face_counts is None:
        return Block(kind, polygons)
    corners = Ragged(polygons.offsets[np.cumsum([0, *face_counts])], polygons.values)
    return Block(kind, corners, polygons, face_counts)


def read_variable(
    path: Path, width: int, sizes: Mapping[int, Mapping[str, int]], binary: bool
) -> dict[tuple[int, str], np.ndarray]:
    """The tables by part and by block. `sizes` has the rows of each, `coordinates` among them."""
    with reading(path):
        records, tables, number = _Records(read_input(path), binary), {}, -1
        records.line()
        while line := records.line():
            if line == "part":
                number = records.part_number()
                continue
            block, _, option = line.partition(" ")
            if (count := sizes.get(number, {}).get(block)) is None:
                raise Damage(f"its {line[:20]!r} of part {number} is not in the geometry")
            undefined = records.reals(1)[0] if option.strip() == "undef" else np.nan
            rows: np.ndarray | slice = slice(None)
            given = records.count() if option.strip() == "partial" else count
            if option.strip() == "partial":
                rows = records.whole(given, given) - 1
            values = records.reals(width * given).reshape(width, given).T
            if option:
                table = np.full((count, width), np.nan)
                table[rows] = np.where(values == undefined, np.nan, values)
                values = table
            tables[number, block] = values
        return tables
