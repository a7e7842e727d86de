"""The reference flows, written out as solvers would leave them."""

import meshio
import numpy as np


def write_ventricle(shared_data, folder, style, count=200):
    """`simvascular`: reference points, their Displacement and nodal values. `cells`: as solved."""
    import pyvista as pv

    folder.mkdir()
    with np.load(shared_data / "ventricle/ventricle.npz") as archive:
        cells, points, pressure = archive["cells"], archive["points"], archive["p"]
    with np.load(shared_data / "ventricle/ventricle_U.npz") as archive:
        velocity = archive["U"]
    mesh = pv.UnstructuredGrid({12: cells}, points[0])
    for k in range(count):
        mesh.cell_data.update({"Velocity": velocity[k], "Pressure": 1060 * pressure[k]})
        if style == "simvascular":
            snapshot = mesh.cell_data_to_point_data()
            snapshot["Displacement"] = points[k % 20].astype(float) - points[0]
        else:
            snapshot = mesh
            snapshot.points = points[k % 20]
        snapshot.save(folder / f"result_{4000 + 100 * k}.vtu", compression="lz4")
    return folder


def write_cylinder(shared_data, folder, rows):
    """The wake from its authors' modes, at the given rows of their coefficients."""
    folder.mkdir()
    basis = meshio.read(shared_data / "flows/cylinder-re100/basis.vtu")
    coefficients = np.loadtxt(shared_data / "flows/cylinder-re100/vonKarman_a.dat")[rows]
    modes = np.stack([basis.point_data[f"mode_{i}"] for i in range(1, 9)], axis=-1)
    cells = [(block.type, block.data.astype(np.int32)) for block in basis.cells]
    for step, (_, *amplitudes, _) in enumerate(coefficients):
        velocity = (basis.point_data["mean"] + modes @ amplitudes).astype(np.float32)
        snapshot = meshio.Mesh(basis.points, cells, point_data={"Velocity": velocity})
        meshio.vtu.write(folder / f"wake_{step}.vtu", snapshot, compression=None)
    return folder
