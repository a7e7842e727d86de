"""Write the pimpleFoam case: fill in `template/`, and add the mesh and the tables of its motion."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from string import Template

import numpy as np
from faces import Faces, find_faces
from mesh import RADIUS, o_grid
from motion import END_DIASTOLE, HANDLE_TRAVEL, Beat, plan_beat

from lvmodes.sample import PERIOD, SNAPSHOT_DT

DENSITY = 1060.0  # of blood, kg/m^3
VISCOSITY = 0.004  # Pa s
INITIAL_SWIRL = 0.01  # at the rim, m/s
TEMPLATE = Path(__file__).with_name("template")


def write_polymesh(case: Path, points: np.ndarray, faces: Faces, handles: list[int]) -> None:
    """Write `constant/polyMesh`, with a one-face zone for each handle."""
    patches = (
        f"{name} {{ type {'wall' if name == 'wall' else 'patch'};"
        f" startFace {patch.start}; nFaces {len(patch)}; }}"
        for name, patch in faces.patches.items()
    )
    zones = (
        f"handle{index} {{ type faceZone; faceLabels List<label> 1({face});"
        " flipMap List<bool> 1(0); }"
        for index, face in enumerate(handles)
    )
    folder = case / "constant/polyMesh"
    _write_list(folder / "points", "vectorField", map(_row, points))
    _write_list(folder / "faces", "faceList", (f"4{_row(quad)}" for quad in faces.quads))
    _write_list(folder / "owner", "labelList", faces.owner)
    _write_list(folder / "neighbour", "labelList", faces.neighbour)
    _write_list(folder / "boundary", "polyBoundaryMesh", patches)
    _write_list(folder / "faceZones", "regIOobject", zones)


def write_handle_tables(case: Path, beat: Beat, cycles: int) -> None:
    """Tabulate each handle's displacement over the whole run: these tables cannot repeat."""
    steps = len(beat.stretch)
    for index, travel in enumerate(HANDLE_TRAVEL):
        rows = (
            f"({step * PERIOD / steps:.12g} {_row(beat.stretch[step % steps] * travel)})"
            for step in range(cycles * steps + 2)
        )
        _write_list(case / f"constant/tables/handle{index}", "scalarVectorTable", rows)


def write_dictionaries(case: Path, centres: np.ndarray, beat: Beat, cycles: int) -> None:
    """Copy `template/` with its placeholders filled. `centres` is (cells, 3), m."""
    steps = len(beat.volume)
    dt = PERIOD / steps
    step = np.arange(steps + 1)
    in_diastole = (step > 0) & (step <= round(END_DIASTOLE * steps))

    # The inflow is dV/dt as the `backward` scheme sees it, so it matches the mesh exactly. The
    # history before phase 0 is that of a chamber at rest, as it is when the run starts.
    volume = beat.volume[np.r_[0, 0, step % steps]]
    growth = (1.5 * volume[2:] - 2 * volume[1:-1] + 0.5 * volume[:-2]) / dt

    def table(values: np.ndarray) -> str:
        return _list(map(_row, zip(step * dt, values, strict=True)))

    def switch(*, diastole: float, systole: float) -> str:
        # Flat around each step, so that rounding in the solver's clock cannot crack a valve open.
        times = np.add.outer(step, [-0.4, 0.4]).ravel().clip(0, steps) * dt
        values = np.where(in_diastole, diastole, systole).repeat(2)
        return _list(map(_row, zip(times, values, strict=True)))

    x, y, _ = centres.T
    swirl = INITIAL_SWIRL / RADIUS * np.column_stack([-y, x, np.zeros_like(x)])
    placeholders = {
        "kinematic_viscosity": VISCOSITY / DENSITY,
        "time_step": dt,
        "end_time": cycles * PERIOD,
        "steps_per_snapshot": round(SNAPSHOT_DT / dt),
        "initial_velocity": _list(map(_row, swirl)),
        "mitral_inflow": table(np.where(in_diastole, growth, 0)),
        "mitral_pressure_fraction": switch(diastole=0.02, systole=0),
        "aortic_velocity_fraction": switch(diastole=1, systole=0),
        "aortic_pressure_fraction": switch(diastole=0, systole=1),
    }
    for source in TEMPLATE.glob("*/*"):
        text = Template(source.read_text()).substitute(placeholders)
        _write(case / source.relative_to(TEMPLATE), text)


def _row(numbers: Iterable[float]) -> str:
    return "(" + " ".join(f"{number:.17g}" for number in numbers) + ")"


def _list(items: Iterable[object]) -> str:
    lines = [str(item) for item in items]
    return "\n".join([str(len(lines)), "(", *lines, ")"])


def _write_list(path: Path, foam_class: str, items: Iterable[object]) -> None:
    header = f"FoamFile {{ version 2.0; format ascii; class {foam_class}; object {path.name}; }}"
    _write(path, f"{header}\n{_list(items)}\n")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="folder to create")
    parser.add_argument("--core", type=int, required=True, help="cells across the core")
    parser.add_argument("--shell", type=int, required=True, help="layers from core to wall")
    parser.add_argument("--axial", type=int, required=True, help="cells along the core")
    parser.add_argument("--steps", type=int, required=True, help="time steps per cycle")
    parser.add_argument("--cycles", type=int, required=True, help="cycles, start-up included")
    args = parser.parse_args()
    if min(args.core, args.shell, args.axial, args.steps, args.cycles) < 1:
        parser.error("every count must be at least 1")
    if args.core % 2 == 0:
        parser.error("--core must be odd, so that each handle is centred on its axis")
    if args.steps % 100:
        parser.error("--steps must be a multiple of 100, so that valves and snapshots hit a step")

    points, cells = o_grid(args.core, args.shell, args.axial)
    try:
        faces = find_faces(points, cells)
    except ValueError as error:
        parser.error(str(error))
    beat = plan_beat(points, cells, faces, args.steps)
    write_polymesh(args.case, points, faces, beat.handles)
    write_handle_tables(args.case, beat, args.cycles)
    write_dictionaries(args.case, points[cells].mean(axis=1), beat, args.cycles)

    valves = {name: faces.quads[faces.patches[name]] for name in ("mitral", "aortic")}
    # OpenFOAM keeps faces only, and packing needs the hexahedra.
    np.savez(args.case / "topology.npz", cells=cells, mitral=valves["mitral"])
    print(
        f"{len(cells)} hexahedra, {len(points)} points,",
        f"{len(valves['mitral'])} mitral and {len(valves['aortic'])} aortic faces",
    )


if __name__ == "__main__":
    main()
