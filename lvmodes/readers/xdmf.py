"""Frames from XDMF time series, as FEniCS and meshio write them.

meshio's own reader of series keeps one mesh and one collection. FEniCS writes a collection or a
file per function, and a mesh per step when it moves, so the XML is walked here.
"""

import re
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import h5py
import numpy as np

from lvmodes.errors import DataError
from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage, open_input, read_input, reading
from lvmodes.readers.elements import ELEMENTS
from lvmodes.readers.frame import Array, Frame, Header, Zones, chosen_zones
from lvmodes.readers.joint import JointFrame
from lvmodes.readers.mesh import Topology
from lvmodes.readers.names import plain
from lvmodes.readers.ragged import Ragged
from lvmodes.readers.text import reals
from lvmodes.readers.vtk_cells import Block, VtkCells
from lvmodes.store.fingerprint import digest_of

# VTK's number for each of XDMF's and meshio's names, without their punctuation.
_TYPES = {
    **{"triangle": 5, "quadrilateral": 9, "quad": 9, "tetrahedron": 10, "tetra": 10},
    **{"hexahedron": 12, "wedge": 13, "pyramid": 14, "triangle6": 22, "tri6": 22},
    **{"quadrilateral8": 23, "quad8": 23, "tetrahedron10": 24, "tet10": 24, "tetra10": 24},
    **{"hexahedron20": 25, "hex20": 25, "wedge15": 26, "pyramid13": 27, "quadrilateral9": 28},
    **{"quad9": 28, "hexahedron27": 29, "hex27": 29, "wedge18": 32},
}


class _Item(NamedTuple):
    """A DataItem, with the element that holds it and the file that it stands in."""

    holder: Element
    element: Element
    file: Path

    @classmethod
    def of(cls, holder: Element, file: Path) -> "_Item":
        (element,) = holder.findall("DataItem")
        return cls(holder, element, file)

    @property
    def shape(self) -> list[int]:
        return [int(size) for size in self.element.attrib["Dimensions"].split()]

    @property
    def store(self) -> Path:
        """The file that has its values."""
        text, kind = (self.element.text or "").strip(), self.element.get("Format", "XML")
        if kind == "XML":
            return self.file
        return self.file.parent / (text.rpartition(":")[0] if kind == "HDF" else text)

    def read(self) -> np.ndarray:
        text, kind = (self.element.text or "").strip(), self.element.get("Format", "XML")
        number = self.element.get("DataType") or self.element.get("NumberType", "Float")
        dtype = f"{number[0].lower()}{self.element.get('Precision', '4')}"
        with reading(self.store):
            if kind == "XML":
                values = reals(text.encode(), int(np.prod(self.shape))).astype(dtype[0] + "8")
            elif kind == "HDF":
                with open_input(self.store), h5py.File(self.store, "r", locking=False) as file:
                    dataset = file[text.rpartition(":")[2]]
                    if dataset.size != np.prod(self.shape):
                        raise Damage(
                            f"its {dataset.name} is not the size that {self.file.name} says"
                        )
                    values = dataset[()]
            else:
                order = ">" if self.element.get("Endian") == "Big" else "<"
                values = np.frombuffer(
                    read_input(self.store), order + dtype, offset=int(self.element.get("Seek", 0))
                )
            return values.reshape(self.shape)


class _Grid(NamedTuple):
    cells: _Item
    points: _Item
    attributes: dict[str, _Item]


def frames_of(files: Sequence[Path]) -> list[Frame]:
    digests: Memo[str] = Memo(4 * len(files), per_thread=True)
    by_time: dict[float | Path, list[Frame]] = {}
    for file in files:
        with reading(file):
            for time, grid in _grids(file):
                same = by_time.setdefault(file if time is None else time, [])
                same.append(XdmfFrame(time, grid, digests))
    timed = [same for key, same in by_time.items() if not isinstance(key, Path)]
    return [JointFrame(same) for same in timed or by_time.values()]


def _grids(file: Path) -> list[tuple[float | None, _Grid]]:
    """A grid without a mesh has the one that it includes, else the one before it."""
    root = ElementTree.fromstring(read_input(file))
    grids = [grid for grid in root.iter("Grid") if grid.find("Grid") is None]
    meshes = [grid for grid in grids if grid.find("Topology") is not None]
    if not meshes:
        raise Damage("it has no mesh")
    mesh, found, target = meshes[0], [], cache(partial(_target, root))
    for grid in grids:
        mesh = grid if grid.find("Geometry") is not None else mesh
        included = [target(link.get("xpointer", "")) for link in grid.findall("{*}include")]
        sources = [grid, *(source for source in included if source is not None), mesh]
        holders = {child.tag: child for source in sources[::-1] for child in source[::-1]}
        cells, points = (_Item.of(holders[tag], file) for tag in ("Topology", "Geometry"))
        attributes = {
            holder.attrib["Name"]: _Item.of(holder, file)
            for holder in grid.findall("Attribute")
            if holder.get("Center", "Node") in ("Node", "Cell")
        }
        time = grid.find("Time")
        found.append(
            (
                None if time is None else float(time.attrib["Value"]),
                _Grid(cells, points, attributes),
            )
        )
    return found


def _target(root: Element, pointer: str) -> Element | None:
    """The grid in a pointer such as xpointer(/Xdmf/Domain/Grid[@Name='mesh']/*[...])."""
    path = re.match(r"xpointer\((?:/Xdmf)?(/.*?)/(?:\*|Geometry|Topology)", pointer)
    return root.find(f".{path[1]}") if path else None


class XdmfFrame(Frame):
    def __init__(self, time: float | None, grid: _Grid, digests: Memo[str]) -> None:
        self._time, self._grid, self._digests = time, grid, digests
        self.file, self.place = grid.cells.file, "" if time is None else f" at time {time:g}"
        items = [grid.cells, grid.points, *grid.attributes.values()]
        self.files = list(dict.fromkeys([self.file, *(item.store for item in items)]))

    def header(self) -> Header:
        cells, points, attributes = self._grid
        widths = {name: int(np.prod(item.shape[1:])) for name, item in attributes.items()}
        return Header(self._digest(cells), self._digest(points), widths, self._time)

    def topology(self, zones: Zones) -> Topology:
        chosen_zones(self.file, {}, zones or [])
        item = self._grid.cells
        name = plain(item.holder.get("TopologyType") or item.holder.attrib["Type"])
        if name == "mixed":
            from meshio.xdmf.common import translate_mixed_cells

            tables = [(block.type, block.data) for block in translate_mixed_cells(item.read())]
        else:
            tables = [(name, item.read())]
        if unknown := [name for name, _ in tables if name not in _TYPES]:
            raise DataError(
                f"{self.file} has cells of type {unknown[0]}, which lvmodes does not read."
            )
        blocks = [
            Block(
                _TYPES[name], Ragged.of_table(table.reshape(-1, len(ELEMENTS[_TYPES[name]].nodes)))
            )
            for name, table in tables
        ]
        cells = VtkCells.of_blocks(blocks, len(self.points()))
        return cells.topology(*cells.solid())

    def points(self) -> np.ndarray:
        item = self._grid.points
        return item.read().reshape(-1, {"XY": 2, "XYZ": 3}[item.holder.get("GeometryType", "XYZ")])

    def arrays(self, names: Sequence[str], topology: Topology) -> dict[str, Array]:
        items = {name: self._grid.attributes[name] for name in names}
        return {
            name: Array(item.read().reshape(item.shape[0], -1), item.holder.get("Center") != "Cell")
            for name, item in items.items()
        }

    def _digest(self, item: _Item) -> str:
        return self._digests.get(item.element, lambda: digest_of(np.ascontiguousarray(item.read())))
