"""Fluent's `.cas.h5` and `.dat.h5` files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np

from lvmodes.readers.damage import Damage
from lvmodes.readers.face_based import NO_CELL, FaceMesh
from lvmodes.readers.fluent import hdf5
from lvmodes.readers.fluent.contents import Block, Outline, Zone, state, with_threads
from lvmodes.readers.ragged import Ragged

_CONNECTIVITY = ("faces", "cells/zoneTopology", "cells/tree")


class CffCase:
    def __init__(self, path: Path) -> None:
        self._path = path

    def outline(self) -> Outline:
        with hdf5.opened(self._path) as file:
            mesh = file["meshes/1"]
            table = mesh["cells/zoneTopology"]
            named = zip(
                table["id"][()].tolist(),
                _rows(table),
                hdf5.text(table, "name").split(";"),
                strict=True,
            )
            zones = [Zone(*zone) for zone in named]
            threads = hdf5.text(file, "settings/Thread Variables")
            return Outline(
                repr([hdf5.digest(mesh[name]) for name in _CONNECTIVITY if name in mesh]),
                hdf5.digest(mesh["nodes/coords"]),
                with_threads(zones, threads),
                [Zone(0, rows) for rows in _rows(mesh["faces/zoneTopology"])],
                *state(hdf5.text(file, "settings/Rampant Variables"), threads),
                overset="special/Overset_DCI" in file,
            )

    def faces(self) -> tuple[FaceMesh, np.ndarray]:
        with hdf5.opened(self._path) as file:
            mesh = file["meshes/1"]
            groups = [group for _, group in hdf5.sections(mesh["faces/nodes"])]
            sizes, nodes = (
                np.concatenate([hdf5.read(group[name]) for group in groups])
                for name in ("nnodes", "nodes")
            )
            if len(sizes) != hdf5.number(mesh, "faceCount"):
                raise Damage("its count of faces does not fit its arrays")
            faces = Ragged.sized(sizes, nodes.astype(np.int32) - 1)
            count, dimension = _node_shape(mesh)
            sides = _sides(mesh["faces"], len(sizes))
            return FaceMesh(dimension, count, faces, sides), _refined(mesh["cells"])

    def points(self) -> np.ndarray:
        with hdf5.opened(self._path) as file:
            mesh = file["meshes/1"]
            return hdf5.assemble(mesh["nodes/coords"], np.full(_node_shape(mesh), np.nan))


class CffData:
    def __init__(self, path: Path) -> None:
        self._path = path

    def case_name(self) -> str:
        with hdf5.opened(self._path) as file:
            return PureWindowsPath(hdf5.text(file, "settings/Case File").strip('"')).name

    @contextmanager
    def opened(self) -> Iterator["_Results"]:
        with hdf5.opened(self._path) as file:
            yield _Results(file)


class _Results:
    def __init__(self, file: h5py.File) -> None:
        self._phase = file["results/1/phase-1"]
        self.settings = hdf5.text(file, "settings/Data Variables")
        self.names = [name for name in self._phase["cells"] if name != "fields"]

    def blocks(self, name: str, cell_zones: Collection[int]) -> list[Block]:
        return [
            Block(kind == "cells", rows, partial(hdf5.read, dataset))
            for kind in ("cells", "faces")
            if (group := self._phase.get(f"{kind}/{name}")) is not None
            for rows, dataset in hdf5.sections(group)
        ]


def _rows(table: h5py.Group) -> list[range]:
    limits = zip(table["minId"][()].tolist(), table["maxId"][()].tolist(), strict=True)
    return [range(first - 1, last) for first, last in limits]


def _node_shape(mesh: h5py.Group) -> tuple[int, int]:
    count, dimension = hdf5.number(mesh, "nodeCount"), hdf5.number(mesh, "dimension")
    stored = sum(
        dataset.id.get_storage_size() for _, dataset in hdf5.sections(mesh["nodes/coords"])
    )
    if dimension not in (2, 3) or count > hdf5.BEST_COMPRESSION * stored:
        raise Damage("its count of nodes or its dimension does not fit its arrays")
    return count, dimension


def _sides(faces: h5py.Group, count: int) -> np.ndarray:
    sides = np.zeros((2, count), np.int32)
    for side, name in zip(sides, ("c0", "c1"), strict=True):
        if name in faces:
            hdf5.assemble(faces[name], side)
    sides -= 1
    sides[:, _refined(faces)] = NO_CELL
    if "interface" in faces:
        # The cuts between non-conformal zones repeat the faces that bound those zones.
        interface = faces["interface"]
        cuts = hdf5.read(interface["nciTopology"]).reshape(-1, hdf5.number(interface, "nData"))
        for first, last in cuts[:, 1:3].tolist():
            sides[:, first - 1 : last] = NO_CELL
    return sides


def _refined(group: h5py.Group) -> np.ndarray:
    trees = hdf5.sections(group["tree"]) if "tree" in group else []
    parents = [rows.start + np.flatnonzero(hdf5.read(tree["nkids"])) for rows, tree in trees]
    return np.concatenate([np.empty(0, int), *parents])
