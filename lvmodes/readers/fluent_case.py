"""The mesh and the zones of a Fluent `.cas.h5` file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.parallel import Memo
from lvmodes.readers import cff
from lvmodes.readers.face_based import NO_CELL, FaceMesh
from lvmodes.readers.mesh import Mesh, Topology
from lvmodes.readers.ragged import Ragged
from lvmodes.store.fingerprint import digest_of

Connectivity = tuple[Topology, np.ndarray]  # with the file's number of each boundary face


@dataclass(frozen=True)
class Case:
    mesh: Mesh
    geometry: str
    boundary: np.ndarray  # the file's number of each of the topology's walls
    cell_zones: list[range]
    face_zones: list[range]
    fluid: np.ndarray  # per cell of the file
    dynamic: bool
    axisymmetric: bool


def read_case(path: Path, zones: Sequence[str] | None, known: Memo[Connectivity]) -> Case:
    """`known` spares a deforming mesh from working out the same connectivity at every step."""
    with cff.opened(path) as file:
        overset = "special/Overset_DCI" in file
        cell_zones, fluid_zones = _cell_zones(file)
    if overset:
        raise DataError(f"{path} has an overset mesh, whose overlap lvmodes cannot resolve.")
    chosen = _chosen(path, fluid_zones, zones)
    with cff.opened(path) as file:
        mesh = file["meshes/1"]
        faces = _faces(mesh)
        if max(zone.stop for zone in cell_zones) > min(
            cff.number(mesh, "cellCount"), faces.sides.size
        ):
            raise DataError("its zones have more cells than its mesh")
        fluid = np.zeros(max(zone.stop for zone in cell_zones), bool)
        for zone in chosen:
            fluid[zone.start : zone.stop] = True
        fluid[_refined(mesh["cells"])] = False
        key = digest_of(*faces.faces, faces.sides, faces.two_sided, fluid)
        topology, boundary = known.get(key, lambda: faces.topology(fluid))
        points = np.full((faces.node_count, faces.dimension), np.nan)
        points = cff.assemble(mesh["nodes/coords"], points)[topology.node_rows]
        settings = cff.text(file, "settings/Rampant Variables")
        return Case(
            mesh=Mesh(topology, points),
            geometry=key + digest_of(points),
            boundary=boundary,
            cell_zones=cell_zones,
            face_zones=_zones(mesh["faces/zoneTopology"]),
            fluid=fluid,
            dynamic=cff.switched_on(settings, "sg-dynmesh?"),
            axisymmetric=cff.switched_on(settings, "rp-axi?"),
        )


def _zones(table: h5py.Group) -> list[range]:
    limits = zip(table["minId"][()].tolist(), table["maxId"][()].tolist(), strict=True)
    return [range(first - 1, last) for first, last in limits]


def _cell_zones(file: h5py.File) -> tuple[list[range], dict[str, range]]:
    """The cells of every zone, and of the fluid zones by name."""
    table = file["meshes/1/cells/zoneTopology"]
    threads = cff.text(file, "settings/Thread Variables")
    solids = {int(zone) for zone in re.findall(r"\(\d+ \((\d+) solid ", threads)}
    zones = _zones(table)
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
    dimension, node_count = cff.number(mesh, "dimension"), cff.number(mesh, "nodeCount")
    listed = sum(len(dataset) for dataset in mesh["nodes/coords"].values())
    if (
        len(sizes) != cff.number(mesh, "faceCount")
        or dimension not in (2, 3)
        or node_count > listed
    ):
        raise DataError("its counts of faces and nodes do not fit its arrays")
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
    return FaceMesh(dimension, node_count, faces, sides, np.flatnonzero(two_sided))


def _refined(group: h5py.Group) -> np.ndarray:
    """The cells or faces that adaption has split. Their parts stand in the mesh as well."""
    trees = cff.sections(group["tree"]) if "tree" in group else []
    parents = [rows.start + np.flatnonzero(cff.read(tree["nkids"])) for rows, tree in trees]
    return np.concatenate([np.empty(0, int), *parents])
