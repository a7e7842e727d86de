"""A laminar pimpleFoam case with one inlet and one outlet, and its snapshots as .vtu files."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import Template

import meshio
import numpy as np

from openfoam.blocks import row

TEMPLATE = Path(__file__).with_name("template")


@dataclass(frozen=True, kw_only=True)
class Flow:
    block_mesh: str
    bend: Callable[[np.ndarray], np.ndarray] | None = None  # moves the mesh's points (n, 3)
    viscosity: float  # kinematic
    density: float = 1
    inflow: str  # an OpenFOAM expression in pos() and time()
    initial_velocity: str = "(0 0 0)"
    convection: str = "linearUpwind grad(U)"
    first_snapshot: float
    snapshot_dt: float
    snapshots: int
    steps_per_snapshot: int
    planar: bool = False  # one cell thick: snapshots are written as 2D meshes
    mirrored: bool = False  # only y >= 0 is solved, and snapshots get the other half too


def simulate(flow: Flow, folder: Path) -> None:
    """Solve `flow` in `folder/case`, and write `folder/snapshots/flow_0000.vtu` onwards."""
    if folder.exists():
        sys.exit(f"{folder} exists; name a new folder, so that two runs cannot mix")
    if not shutil.which("pimpleFoam"):
        sys.exit("pimpleFoam is not on PATH; activate OpenFOAM v2412")
    case = folder / "case"
    write_case(flow, case)
    _run("blockMesh", case)
    if flow.bend:
        _move_points(case / "constant/polyMesh/points", flow.bend)
    print(f"solving; the log is {case / 'log.pimpleFoam'}", file=sys.stderr)
    _run("pimpleFoam", case)
    (folder / "snapshots").mkdir()
    written = sorted(case.glob("postProcessing/snapshots/*/internal.vtu"))
    for index, file in enumerate(written):
        snapshot = convert(meshio.read(file), flow)
        meshio.vtu.write(folder / f"snapshots/flow_{index:04d}.vtu", snapshot, compression=None)
    shutil.rmtree(case / "postProcessing/snapshots")


def write_case(flow: Flow, case: Path) -> None:
    time_step = flow.snapshot_dt / flow.steps_per_snapshot
    placeholders = vars(flow) | {
        "time_step": time_step,
        "write_from": flow.first_snapshot - time_step / 2,
        "end_time": flow.first_snapshot + (flow.snapshots - 1) * flow.snapshot_dt,
    }
    for source in TEMPLATE.glob("*/*"):
        target = case / source.relative_to(TEMPLATE)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(Template(source.read_text()).substitute(placeholders))


def convert(solved: meshio.Mesh, flow: Flow) -> meshio.Mesh:
    """The nodal fields of `solved`, which include the values on the walls, under plain names."""
    points, cells, nodal = solved.points, solved.cells_dict["hexahedron"], solved.point_data
    fields = {"Velocity": nodal["U"], "Pressure": np.float32(flow.density) * nodal["p"].ravel()}
    if not flow.planar:
        return meshio.Mesh(points, [("hexahedron", cells)], fields)
    fields["Vorticity"] = nodal["vorticity"][:, 2]
    front, quads = np.unique(cells[points[cells, 2] == 0], return_inverse=True)
    points, quads = points[front], _anticlockwise(quads.reshape(-1, 4), points[front])
    fields = {name: values[front] for name, values in fields.items()}
    if flow.mirrored:
        off_axis = points[:, 1] > 0
        image = np.where(off_axis, len(points) + off_axis.cumsum() - 1, np.arange(len(points)))
        flip = np.array([1, -1, 1], np.float32)
        signs = {"Velocity": flip, "Pressure": 1, "Vorticity": -1}
        fields = {name: np.r_[v, signs[name] * v[off_axis]] for name, v in fields.items()}
        points, quads = np.r_[points, flip * points[off_axis]], np.r_[quads, image[quads[:, ::-1]]]
    return meshio.Mesh(points, [("quad", quads)], fields)


def _anticlockwise(quads: np.ndarray, points: np.ndarray) -> np.ndarray:
    x, y, _ = (points[quads] - points[quads].mean(axis=1, keepdims=True)).transpose(2, 0, 1)
    return np.take_along_axis(quads, np.arctan2(y, x).argsort(axis=1), axis=1)


def _move_points(file: Path, bend: Callable[[np.ndarray], np.ndarray]) -> None:
    text = file.read_text()
    rows = list(re.finditer(r"^\(.+\)$", text, re.MULTILINE))
    points = np.array([found[0][1:-1].split() for found in rows], float)
    moved = "\n".join(map(row, bend(points)))
    file.write_text(text[: rows[0].start()] + moved + text[rows[-1].end() :])


def _run(program: str, case: Path) -> None:
    log = case / f"log.{program}"
    with log.open("w") as stream:
        if subprocess.run([program, "-case", case], stdout=stream, stderr=stream).returncode:
            sys.exit(f"{program} failed; see {log}")
