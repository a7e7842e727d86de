"""Fluent case and data files for 2D meshes of squares, and edited copies of real ones."""

import re
import shutil

import h5py
import numpy as np


def copy_pair(case, folder, name, time=None, step=None, with_case=True):
    """Copy a real pair into `folder`, and return the data file."""
    folder.mkdir(exist_ok=True)
    if with_case:
        shutil.copyfile(case, folder / f"{name}.cas.h5")
    data = shutil.copyfile(str(case).replace(".cas.", ".dat."), folder / f"{name}.dat.h5")
    with h5py.File(data, "r+") as file:
        settings = file["settings"].pop("Data Variables")[0].decode()
        for key, value in {"flow-time": time, "time-step": step}.items():
            if value is not None:
                settings = re.sub(rf"\({key} [^ )]*\)", f"({key} {value})", settings)
        _text(file, "settings/Data Variables", settings)
    return data


def edit_settings(path, name, old, new):
    with h5py.File(path, "r+") as file:
        text = file["settings"].pop(name)[0].decode()
        assert old in text
        _text(file, f"settings/{name}", text.replace(old, new))


def write_channel(stem, flow, time=0.0, size=6, baffle=False, stretch=1.0, on_walls=None):
    """A unit square of size x size cells, stretched along x. `baffle` puts a thin wall at mid-x.

    `flow(points, side)` gives u, v, w and p, where `side` is the sign of x - 0.5 of the cell.
    """
    node = np.arange((size + 1) ** 2).reshape(size + 1, size + 1) + 1
    cell = np.pad(np.arange(size * size).reshape(size, size) + 1, 1)
    points = np.indices(node.shape).reshape(2, -1).T / size * [stretch, 1]
    zones = {"wall": [], "baffle": [], "shadow": [], "interior": []}
    for i, j in np.ndindex(size + 1, size):
        for a, b, left, right in (
            (node[i, j], node[i, j + 1], cell[i, j + 1], cell[i + 1, j + 1]),
            (node[j + 1, i], node[j, i], cell[j + 1, i], cell[j + 1, i + 1]),
        ):
            if not left or not right:
                zones["wall"].append((a, b, left, 0) if left else (b, a, right, 0))
            elif baffle and i == size // 2 and b == a + 1:
                zones["baffle"].append((a, b, left, 0))
                zones["shadow"].append((b, a, right, 0))
            else:
                zones["interior"].append((a, b, left, right))
    zones = {name: faces for name, faces in zones.items() if faces}
    faces, ends = np.vstack(list(zones.values())), np.cumsum([len(z) for z in zones.values()])
    walls = ends[-2]
    with h5py.File(f"{stem}.cas.h5", "w") as file:
        mesh = file.create_group("meshes/1")
        counts = {"cellCount": size**2, "faceCount": len(faces), "nodeCount": len(points)}
        mesh.attrs.update({key: [value] for key, value in (counts | {"dimension": 2}).items()})
        _section(mesh, "nodes/coords/7", points)
        _section(mesh, "faces/c0/1", faces[:, 2])
        _section(mesh, "faces/c1/1", faces[walls:, 3], first=walls + 1)
        mesh["faces/nodes/1/nnodes"] = np.full(len(faces), 2, np.int16)
        mesh["faces/nodes/1/nodes"] = faces[:, :2].ravel().astype(np.uint32)
        mesh["faces/nodes/1"].attrs.update({"minId": [1], "maxId": [len(faces)]})
        mesh["faces/zoneTopology/minId"] = [1, *(ends[:-1] + 1)]
        mesh["faces/zoneTopology/maxId"] = ends
        mesh["faces/zoneTopology/shadowZoneId"] = [int(z in ("baffle", "shadow")) for z in zones]
        for key, value in {"id": 2, "minId": 1, "maxId": size**2}.items():
            mesh[f"cells/zoneTopology/{key}"] = [value]
        _text(mesh, "cells/zoneTopology/name", "blood")
        _text(file, "settings/Thread Variables", "(39 (2 fluid blood 1)())")
    centres = (np.indices((size, size)).reshape(2, -1).T + 0.5) / size * [stretch, 1]
    side = np.sign(centres[:, 0] - stretch / 2)
    middles = points[faces[:walls, :2] - 1].mean(axis=1)
    values = {
        "cells": flow(np.pad(centres, [(0, 0), (0, 1)]), side),
        "faces": (on_walls or flow)(np.pad(middles, [(0, 0), (0, 1)]), side[faces[:walls, 2] - 1]),
    }
    with h5py.File(f"{stem}.dat.h5", "w") as file:
        _text(file, "settings/Data Variables", f"((flow-time . 99)(flow-time {time}))")
        for kind, table in values.items():
            for name, column in {"U": 0, "V": 1, "P": 3}.items():
                _section(file, f"results/1/phase-1/{kind}/SV_{name}/1", table[:, column])


def _section(group, name, values, first=1):
    dataset = group.create_dataset(name, data=values, chunks=values.shape, compression="gzip")
    dataset.attrs.update({"minId": [first], "maxId": [first + len(values) - 1]})


def _text(group, name, text):
    group[name] = np.array([text.encode()])
