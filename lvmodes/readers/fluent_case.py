"""The mesh and the zones of a Fluent `.cas.h5` file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from lvmodes.errors import DataError, UsageError, about
from lvmodes.parallel import Memo
from lvmodes.readers import cff
from lvmodes.readers.face_based import NO_CELL, FaceMesh
from lvmodes.readers.mesh import Mesh, Topology
from lvmodes.readers.ragged import Ragged
from lvmodes.readers.snapshot import DAMAGED_REMEDY, Choice

_CONNECTIVITY = ("faces", "cells/zoneTopology", "cells/tree")


class Header(NamedTuple):
    """What a case says without its mesh being decoded."""

    connectivity: str
    geometry: str
    dynamic: bool
    axisymmetric: bool


class Layout(NamedTuple):
    """What stays the same while a mesh deforms."""

    topology: Topology
    boundary: np.ndarray  # the file's number of each of the topology's walls
    cell_zones: list[range]
    face_zones: list[range]
    fluid: np.ndarray  # per cell of the file


class Cases:
    """Reads the `count` cases of a series, and what they have in common only once."""

    def __init__(self, count: int, choice: Choice) -> None:
        self._zones = choice.zones
        self._headers: Memo[Header] = Memo(count)
        self._extents: Memo[np.ndarray] = Memo(count)
        self._layouts: Memo[Layout] = Memo(choice.workers)

    def header(self, path: Path) -> Header:
        return self._headers.get(path, lambda: _header(path))

    def layout(self, path: Path) -> Layout:
        return self._layouts.get(self.header(path).connectivity, lambda: _layout(path, self._zones))

    def mesh(self, path: Path) -> Mesh:
        topology = self.layout(path).topology
        with cff.opened(path) as file:
            mesh = file["meshes/1"]
            points = np.full((_node_count(mesh), topology.dimension), np.nan)
            return Mesh(topology, cff.assemble(mesh["nodes/coords"], points)[topology.node_rows])

    def extent(self, path: Path) -> np.ndarray:
        def measured() -> np.ndarray:
            mesh = self.mesh(path)
            with about(path, DAMAGED_REMEDY):
                return mesh.extent

        return self._extents.get(self.header(path).geometry, measured)


def _header(path: Path) -> Header:
    with cff.opened(path) as file:
        if "special/Overset_DCI" not in file:
            mesh, settings = file["meshes/1"], cff.text(file, "settings/Rampant Variables")
            parts = [cff.digest(mesh[name]) for name in _CONNECTIVITY if name in mesh]
            connectivity = repr((parts, sorted(_solid_zones(file))))
            return Header(
                connectivity,
                connectivity + cff.digest(mesh["nodes/coords"]),
                dynamic=cff.switched_on(settings, "sg-dynmesh?"),
                axisymmetric=cff.switched_on(settings, "rp-axi?"),
            )
    raise DataError(f"{path} has an overset mesh, whose overlap lvmodes cannot resolve.")


def _layout(path: Path, zones: Sequence[str] | None) -> Layout:
    with cff.opened(path) as file:
        cell_zones, fluid_zones = _cell_zones(file)
    chosen = _chosen(path, fluid_zones, zones)
    with cff.opened(path) as file:
        mesh = file["meshes/1"]
        faces, cells = _faces(mesh), max(zone.stop for zone in cell_zones)
        if cells > min(cff.number(mesh, "cellCount"), faces.sides.size):
            raise DataError("its zones have more cells than its mesh")
        fluid = np.zeros(cells, bool)
        for zone in chosen:
            fluid[zone.start : zone.stop] = True
        fluid[_refined(mesh["cells"])] = False
        face_zones = _zones(mesh["faces/zoneTopology"])
        return Layout(*faces.topology(fluid), cell_zones, face_zones, fluid)


def _node_count(mesh: h5py.Group) -> int:
    count = cff.number(mesh, "nodeCount")
    if count > sum(len(dataset) for dataset in mesh["nodes/coords"].values()):
        raise DataError("some of its nodes have no coordinates")
    return count


def _solid_zones(file: h5py.File) -> set[int]:
    threads = cff.text(file, "settings/Thread Variables")
    return {int(zone) for zone in re.findall(r"\(\d+ \((\d+) solid ", threads)}


def _zones(table: h5py.Group) -> list[range]:
    limits = zip(table["minId"][()].tolist(), table["maxId"][()].tolist(), strict=True)
    return [range(first - 1, last) for first, last in limits]


def _cell_zones(file: h5py.File) -> tuple[list[range], dict[str, range]]:
    """The cells of every zone, and of the fluid zones by name."""
    table = file["meshes/1/cells/zoneTopology"]
    zones, solids = _zones(table), _solid_zones(file)
    named = zip(cff.text(table, "name").split(";"), table["id"][()].tolist(), zones, strict=True)
    return zones, {name: cells for name, zone, cells in named if zone not in solids}


def _chosen(path: Path, fluid_zones: dict[str, range], zones: Sequence[str] | None) -> list[range]:
    if not fluid_zones:
        raise DataError(f"{path} has no fluid zone. Give the files of a flow simulation.")
    by_name = {name.lower(): cells for name, cells in fluid_zones.items()}
    try:
        return [by_name[zone.lower()] for zone in zones or fluid_zones]
    except KeyError as zone:
        raise UsageError(
            f"{path} has no fluid zone {zone}. Choose --zones from: {', '.join(fluid_zones)}."
        ) from None


def _faces(mesh: h5py.Group) -> FaceMesh:
    groups = [group for _, group in cff.sections(mesh["faces/nodes"])]
    sizes, nodes = (
        np.concatenate([cff.read(group[name]) for group in groups]) for name in ("nnodes", "nodes")
    )
    dimension = cff.number(mesh, "dimension")
    if len(sizes) != cff.number(mesh, "faceCount") or dimension not in (2, 3):
        raise DataError("its count of faces does not fit its arrays")
    sides = np.zeros((2, len(sizes)), np.int32)
    for side, name in zip(sides, ("c0", "c1"), strict=True):
        if name in mesh["faces"]:
            cff.assemble(mesh["faces"][name], side)
    sides -= 1
    sides[:, _refined(mesh["faces"])] = NO_CELL
    if "interface" in mesh["faces"]:
        # The cuts between non-conformal zones repeat the faces that bound those zones.
        interface = mesh["faces/interface"]
        cuts = interface["nciTopology"][()].reshape(-1, cff.number(interface, "nData"))
        for first, last in cuts[:, 1:3].tolist():
            sides[:, first - 1 : last] = NO_CELL
    table, two_sided = mesh["faces/zoneTopology"], np.zeros(len(sizes), bool)
    if "shadowZoneId" in table:
        for zone, shadow in zip(_zones(table), table["shadowZoneId"][()], strict=True):
            two_sided[zone.start : zone.stop] = shadow != 0
    faces = Ragged.sized(sizes, nodes.astype(np.int32) - 1)
    return FaceMesh(dimension, _node_count(mesh), faces, sides, np.flatnonzero(two_sided))


def _refined(group: h5py.Group) -> np.ndarray:
    """The cells or faces that adaption has split. Their parts stand in the mesh as well."""
    trees = cff.sections(group["tree"]) if "tree" in group else []
    parents = [rows.start + np.flatnonzero(cff.read(tree["nkids"])) for rows, tree in trees]
    return np.concatenate([np.empty(0, int), *parents])
