"""A small OpenFOAM simulation of an idealised left ventricle, made by `examples/ventricle`."""

from pathlib import Path

import meshio
import numpy as np
from numpy.typing import NDArray

PERIOD = 1.0
"""Length of the cardiac cycle, s."""

SNAPSHOT_DT = 0.05
"""Time between snapshots, s."""

ARCHIVE = Path(__file__).with_name("ventricle.npz")


def write_series(folder: Path, archive: Path = ARCHIVE) -> list[Path]:
    """Unpack `archive` into `folder`, one `ventricle_<step>.vtu` a snapshot, and list the files.

    Step 0 is end-systole. Each file holds hexahedra on the points of its phase, in metres, with
    the float32 cell data `Velocity` (m/s) and `Pressure` (Pa). A file that exists is kept.
    """
    with np.load(archive) as packed:
        cells = packed["cells"]
        points, velocity, pressure = (
            _from_byte_planes(packed[name]) for name in ("points", "velocity", "pressure")
        )
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"ventricle_{step:04d}.vtu" for step in range(len(velocity))]
    for step, path in enumerate(paths):
        if path.exists():
            continue
        snapshot = meshio.Mesh(
            points[step % len(points)],
            [("hexahedron", cells)],
            cell_data={"Velocity": [velocity[step]], "Pressure": [pressure[step]]},
        )
        partial = path.with_suffix(".partial")
        meshio.vtu.write(partial, snapshot, compression="zlib")
        partial.replace(path)
    return paths


def _from_byte_planes(planes: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Turn bytes (4, *shape), least significant first, into floats of that shape."""
    return np.stack(list(planes), axis=-1).view("<f4")[..., 0]
