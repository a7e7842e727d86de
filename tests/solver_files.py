"""One snapshot of a pyvista mesh with Velocity and Pressure, in each format that lvmodes reads."""

import gzip

import h5py
import numpy as np
import pyvista as pv
from meshes import centroids


def faces_of(mesh):
    """The nodes of each face, turning out of its first cell, and its two cells (-1 for none).

    The inner faces come first.
    """
    found = {}
    for number, cell in enumerate(mesh.cell):
        for face in cell.faces:
            nodes = face.point_ids
            offsets = face.points - face.points.mean(axis=0)
            normal = np.cross(offsets, np.roll(offsets, -1, axis=0)).sum(axis=0)
            outward = normal @ (face.points.mean(axis=0) - cell.points.mean(axis=0)) > 0
            found.setdefault(frozenset(nodes), [nodes if outward else nodes[::-1]]).append(number)
    rows = sorted(found.values(), key=len, reverse=True)
    return [row[0] for row in rows], np.array([[*row[1:], -1][:2] for row in rows])


def _columns(mesh):
    return dict(zip("UVWP", [*mesh["Velocity"].T, mesh["Pressure"]], strict=True))


def write_cff(stem, mesh, time, faces=None):
    faces, sides = faces or faces_of(mesh)
    inner = int((sides[:, 1] >= 0).sum())

    def section(group, name, values):
        dataset = group.create_dataset(name, data=values, chunks=values.shape, compression="gzip")
        dataset.attrs.update({"minId": [1], "maxId": [len(values)]})

    with h5py.File(f"{stem}.cas.h5", "w") as file:
        file["settings/Thread Variables"] = [np.bytes_("(39 (2 fluid blood 1)())")]
        group = file.create_group("meshes/1")
        offsets = dict.fromkeys(("cellOffset", "faceOffset", "nodeOffset"), 0)
        counts = {"cellCount": mesh.n_cells, "faceCount": len(faces), "nodeCount": mesh.n_points}
        group.attrs.update(
            {key: [value] for key, value in (counts | {"dimension": 3} | offsets).items()}
        )
        section(group, "nodes/coords/1", np.asarray(mesh.points))
        section(group, "faces/c0/1", sides[:, 0].astype(np.uint32) + 1)
        section(group, "faces/c1/1", sides[:inner, 1].astype(np.uint32) + 1)
        section(group, "faces/nodes/1/nnodes", _sizes(faces).astype(np.int16))
        section(group, "faces/nodes/1/nodes", _flat(faces).astype(np.uint32) + 1)
        group["faces/nodes/1"].attrs.update({"minId": [1], "maxId": [len(faces)]})
        group.create_group("cells/ctype/1").attrs.update(
            {"minId": [1], "maxId": [mesh.n_cells], "elementType": [_element_type(mesh)]}
        )
        zones = {
            "nodes": {"id": [1], "maxId": [mesh.n_points]},
            "cells": {
                "id": [2],
                "maxId": [mesh.n_cells],
                "cellType": [_element_type(mesh)],
                "name": [np.bytes_("blood")],
            },
            "faces": {
                "id": [3, 4],
                "maxId": [inner, len(faces)],
                "zoneType": [2, 3],
                "faceType": [5, 5],
            },
        }
        for kind, table in zones.items():
            count = len(table["id"])
            table |= {"minId": [1, inner + 1][:count], "dimension": [3] * count}
            table |= dict.fromkeys(("childZoneId", "shadowZoneId", "flags"), [0] * count)
            group.create_group(f"{kind}/zoneTopology").update(table)
            group[f"{kind}/zoneTopology"].attrs["nZones"] = [count]
        for name in ("cells/ctype", "faces/c0", "faces/c1", "faces/nodes"):
            group[name].attrs["nSections"] = [1]
    with h5py.File(f"{stem}.dat.h5", "w") as file:
        file["settings/Data Variables"] = [np.bytes_(f"((flow-time {time}))")]
        for name, values in _columns(mesh).items():
            section(file, f"results/1/phase-1/cells/SV_{name}/1", np.ascontiguousarray(values))
            file[f"results/1/phase-1/cells/SV_{name}"].attrs["nSections"] = [1]
        file["results/1/phase-1/cells/fields"] = np.array(["SV_U;SV_V;SV_W;SV_P;"], "S21")
    return f"{stem}.dat.h5"


def _element_type(mesh):
    return 4 if mesh.celltypes[0] == 12 else 7


def _sizes(faces):
    return (
        np.full(len(faces), faces.shape[1])
        if hasattr(faces, "shape")
        else np.array([len(f) for f in faces])
    )


def _flat(faces):
    return faces.ravel() if hasattr(faces, "shape") else np.concatenate(faces)


def _counted(faces, *after):
    """Each face as its size, its nodes, and its entries in the arrays `after`."""
    sizes = _sizes(faces)
    ends = np.cumsum(sizes)
    places = np.repeat(ends, len(after) + 1)
    extra = np.column_stack([*after, np.append(sizes[1:], 0)]).ravel()
    return np.append(sizes[0], np.insert(_flat(faces), places, extra)[:-1])


def write_legacy(stem, mesh, time, precision=0, suffix="", faces=None, solid_from=None):
    """`precision` is 0 for text, 2 for single and 3 for double. `suffix` may be .gz."""

    def section(kind, header, values, real):
        if not precision:
            words = (
                f"{value:.17g}" if real else f"{value:x}" for value in np.ravel(values).tolist()
            )
            return f"({kind} ({header})\n(\n{chr(10).join(words)}\n))\n".encode()
        number = 1000 * precision + kind
        body = np.asarray(values, f"<f{2**precision}" if real else "<i4").tobytes()
        end = b"\nEnd of Binary Section   %d)" % number
        end = end + b")" if kind == 300 else b")" + end
        return b"(%d (%b)\n(%b%b\n" % (number, header.encode(), body, end)

    (faces, sides), cells = faces or faces_of(mesh), mesh.n_cells
    fluid = solid_from or cells
    shifted = faces + 1 if hasattr(faces, "shape") else [np.add(face, 1) for face in faces]
    case = [
        b'(0 "a (comment")\n(2 3)\n(37 (\n(a "b)")\n(flow-time 99)))\n',
        b"(10 (0 1 %x 0 3))\n(13 (0 1 %x 0))\n" % (mesh.n_points, len(faces)),
        b"(12 (0 1 %x 0))\n(12 (a 1 %x 1 %d))\n" % (cells, fluid, _element_type(mesh)),
        b"(39 (10 fluid blood 1)())\n(39 (3 interior inner 1)())\n",
        b"(12 (b %x %x 1 7))\n(39 (11 solid valve 1)())\n" % (fluid + 1, cells) * (fluid < cells),
        section(13, f"3 1 {len(faces):x} 2 0", _counted(shifted, *(sides.T + 1)), real=False),
        section(10, f"1 1 {mesh.n_points:x} 1 3", mesh.points, real=True),
    ]
    data = [f"(33 ({cells} {len(faces)} {mesh.n_points}))\n(37 (\n(flow-time {time})))\n".encode()]
    for number, values in zip((111, 112, 113, 1), _columns(mesh).values(), strict=True):
        data.append(section(300, f"{number} 10 1 0 1 1 {fluid}", values[:fluid], real=True))
    for name, parts in {"cas": case, "dat": data}.items():
        content = b"".join(parts)
        with open(f"{stem}.{name}{suffix}", "wb") as file:  # noqa: PTH123
            file.write(gzip.compress(content, 1) if suffix else content)
    return f"{stem}.dat{suffix}"


def write_foam(case, mesh, time, binary=False, faces=None):
    """A time folder with its own points, over a mesh in `constant`."""

    def listed(values):
        values = np.asarray(values)
        if binary:
            kind = "<f8" if values.dtype.kind == "f" else "<i4"
            return b"%d\n(%b)" % (len(values), values.astype(kind).tobytes())
        rows = (
            f"({' '.join(map(str, v))})" if values.ndim > 1 else str(v) for v in values.tolist()
        )
        return f"{len(values)}\n(\n{chr(10).join(rows)}\n)".encode()

    def write(name, kind, body):
        (case / name).parent.mkdir(parents=True, exist_ok=True)
        form, entity = "binary" if binary else "ascii", (case / name).name
        header = f"FoamFile {{ version 2.0; format {form}; class {kind}; object {entity}; }}\n"
        (case / name).write_bytes(header.encode() + body + b"\n")

    if not (case / "constant").exists():
        faces, sides = faces or faces_of(mesh)
        inner = int((sides[:, 1] >= 0).sum())
        compact = listed(np.cumsum([0, *_sizes(faces)])) + b"\n" + listed(_flat(faces))
        patch = f"1 (wall {{type wall; nFaces {len(faces) - inner}; startFace {inner};}})"
        write("constant/polyMesh/faces", "faceCompactList", compact)
        write("constant/polyMesh/owner", "labelList", listed(sides[:, 0]))
        write("constant/polyMesh/neighbour", "labelList", listed(sides[:inner, 1]))
        write("constant/polyMesh/boundary", "polyBoundaryMesh", patch.encode())
        write("constant/polyMesh/points", "vectorField", listed(mesh.points))
        write("system/controlDict", "dictionary", b"")
        (case / "case.foam").touch()
    else:
        write(f"{time}/polyMesh/points", "vectorField", listed(mesh.points))
    for name, kind, values in (
        ("U", "vector", mesh["Velocity"]),
        ("p", "scalar", mesh["Pressure"]),
    ):
        body = b"dimensions [0 1 -1 0 0 0 0];\ninternalField nonuniform List<%b> %b;\n"
        body += b"boundaryField { wall { type zeroGradient; } }"
        write(f"{time}/{name}", f"vol{kind.title()}Field", body % (kind.encode(), listed(values)))
    return case


def write_ensight(folder, meshes, times, binary=True, byte_order="<", name="run.case"):
    """`meshes` are those of each time, of one type of cell. A dictionary names several parts."""

    def write(file, items):
        with (folder / file).open("wb") as stream:
            for item in items:
                if isinstance(item, str):
                    stream.write(item.encode().ljust(80, b"\0") if binary else f"{item}\n".encode())
                elif binary:
                    item = np.asarray(item)
                    stream.write(
                        item.astype(
                            byte_order + ("f4" if item.dtype.kind == "f" else "i4")
                        ).tobytes()
                    )
                else:
                    np.savetxt(
                        stream,
                        np.atleast_1d(item),
                        "%15.8e" if np.asarray(item).dtype.kind == "f" else "%10d",
                        "",
                    )

    for step, parts in enumerate(meshes):
        parts = parts if isinstance(parts, dict) else {"blood": parts}
        geometry = [*["C Binary"] * binary, "a", "b", "node id given", "element id off"]
        variables = {"Velocity": ["u"], "Pressure": ["p"]}
        for number, (label, mesh) in enumerate(parts.items(), 1):
            if mesh.celltypes[0] == 42:
                faces = [[np.add(face.point_ids, 1) for face in cell.faces] for cell in mesh.cell]
                flat = [face for cell in faces for face in cell]
                kind, block = (
                    "nfaced",
                    [_sizes(faces), _sizes(flat), *(face[None] for face in flat)],
                )
            else:
                ((vtk_type, cells),) = mesh.cells_dict.items()
                kind, block = (
                    {10: "tetra4", 12: "hexa8", 13: "penta6", 24: "tetra10"}[vtk_type],
                    [cells + 1],
                )
            geometry += [
                "part",
                number,
                label,
                "coordinates",
                mesh.n_points,
                np.arange(mesh.n_points) + 7,
            ]
            geometry += [mesh.points.T.ravel(), kind, mesh.n_cells, *block]
            nodal = "Velocity" in mesh.point_data
            for array, items in variables.items():
                items += ["part", number, "coordinates" if nodal else kind, mesh[array].T.ravel()]
        for file, items in {"geo": geometry, **variables}.items():
            write(f"run_{step + 5:03d}.{file}", items)
    place = "node" if nodal else "element"
    (folder / name).write_text(
        f'FORMAT\ntype: ensight gold\n\nGEOMETRY\nmodel: 1 "run_***.geo"\nVARIABLE\n'
        f'vector per {place}: 1 velocity "run_***.Velocity"\n'
        f'scalar per {place}: 1 pressure "run_***.Pressure"\n'
        f"TIME\ntime set: 1\nnumber of steps: {len(times)}\nfilename start number: 5\n"
        f"filename increment: 1\ntime values: {times[0]}\n{' '.join(map(str, times[1:]))}\n"
        'SCRIPTS\nmetadata: "run.xml"\n'
    )
    return folder / name


def write_xdmf(file, meshes, times, arrays=("Velocity", "Pressure"), names=None):
    """As FEniCS does: a collection for each function, here with a mesh at every step."""
    heavy = file.with_suffix(".h5")

    def item(store, path, values):
        store[path] = values
        kind = "Float" if values.dtype.kind == "f" else "Int"
        shape = " ".join(map(str, values.shape))
        form = f'Dimensions="{shape}" NumberType="{kind}" Precision="8" Format="HDF"'
        return f"<DataItem {form}>{heavy.name}:{path}</DataItem>"

    text = '<?xml version="1.0"?><!DOCTYPE Xdmf SYSTEM "Xdmf.dtd" []><Xdmf Version="3.0"><Domain>'
    with h5py.File(heavy, "w") as store:
        for array, name in zip(arrays, names or arrays, strict=True):
            text += '<Grid GridType="Collection" CollectionType="Temporal">'
            for step, (mesh, time) in enumerate(zip(meshes, times, strict=True)):
                ((vtk_type, cells),) = mesh.cells_dict.items()
                kind = {5: "Triangle", 10: "Tetrahedron", 12: "Hexahedron"}[vtk_type]
                place, at = "Node" if array in mesh.point_data else "Cell", f"/{name}/{step}"
                text += (
                    f'<Grid GridType="Uniform"><Topology TopologyType="{kind}">'
                    f'{item(store, at + "/cells", cells)}</Topology><Geometry GeometryType="XYZ">'
                    f"{item(store, at + '/points', np.asarray(mesh.points))}</Geometry>"
                    f'<Time Value="{time}"/><Attribute Name="{name}" Center="{place}">'
                    f"{item(store, at + '/values', np.asarray(mesh[array]))}</Attribute></Grid>"
                )
            text += "</Grid>"
    file.write_text(text + "</Domain></Xdmf>")
    return file


def write_pvd(file, members, times):
    rows = (
        f'<DataSet timestep="{t}" part="0" file="{m.name}"/>'
        for m, t in zip(members, times, strict=True)
    )
    file.write_text(
        f'<VTKFile type="Collection"><Collection>{"".join(rows)}</Collection></VTKFile>'
    )
    return file


def write_pvtu(file, mesh):
    """In three pieces: one is empty, and one repeats some cells of the other as ghosts."""
    half, names = mesh.n_cells // 2, [f"{file.stem}_{i}.vtu" for i in range(3)]
    first, second = (
        mesh.extract_cells(cells) for cells in (range(half + 3), range(half, mesh.n_cells))
    )
    first.cell_data["vtkGhostType"] = (np.arange(first.n_cells) >= half).astype(np.uint8)
    for name, piece in zip(names, (first, pv.UnstructuredGrid(), second), strict=True):
        piece.save(file.with_name(name))
    pieces = "".join(f'<Piece Source="{name}"/>' for name in names)
    file.write_text(
        f'<VTKFile type="PUnstructuredGrid"><PUnstructuredGrid>{pieces}'
        "</PUnstructuredGrid></VTKFile>"
    )
    return file


def write_export(file, mesh, separator=",", seed=0):
    """Fluent's ASCII export, with its rows in some order."""
    nodal = "Velocity" in mesh.point_data
    points = mesh.points if nodal else centroids(mesh, 3)
    names = [
        "x-coordinate",
        "y-coordinate",
        "z-coordinate",
        "pressure",
        "z-velocity",
        "y-velocity",
        "x-velocity",
    ]
    table = np.column_stack([points, mesh["Pressure"], mesh["Velocity"][:, ::-1]])
    table = np.column_stack(
        [np.arange(len(table)) + 1, np.random.default_rng(seed).permutation(table)]
    )
    header = separator.join(
        ["nodenumber" if nodal else "cellnumber", *(name.rjust(16) for name in names)]
    )
    np.savetxt(file, table, ["%10d", *["%16.9E"] * 7], separator, header=header, comments="")
    return file
