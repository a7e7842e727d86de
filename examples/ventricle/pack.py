"""Pack a solved case into `ventricle.npz`, and unpack that into a series of .vtu files."""

import argparse
import re
from pathlib import Path

import numpy as np
from make_case import DENSITY
from mesh import area_vectors, cell_volumes

from lvmodes.sample import PERIOD, SNAPSHOT_DT, write_series

PHASES = round(PERIOD / SNAPSHOT_DT)
FLOAT32_MANTISSA_BITS = 23


def read_field(path: Path, *components: int) -> np.ndarray:
    """The first list in a binary OpenFOAM file, as float64 (entries, *components)."""
    content = path.read_bytes()
    opening = re.search(rb"\n(\d+)\s*\(", content)
    shape = (int(opening[1]), *components)
    return np.frombuffer(content, "<f8", np.prod(shape), opening.end()).reshape(shape)


def round_mantissa(values: np.ndarray, bits: int) -> np.ndarray:
    """The nearest float32 values with `bits` mantissa bits. The zeros behind them compress away."""
    dropped = FLOAT32_MANTISSA_BITS - bits
    words = values.astype(np.float32).view(np.uint32)
    half = (1 << dropped) // 2
    return ((words + half) >> dropped << dropped).view(np.float32)


def to_byte_planes(values: np.ndarray) -> np.ndarray:
    """The bytes (4, *shape) of float32 values, least significant first.

    Neighbouring cells share signs and exponents, which deflate only sees if they lie together.
    """
    return np.ascontiguousarray(np.moveaxis(values.astype("<f4")[..., None].view(np.uint8), -1, 0))


def write_archive(
    path: Path, cells: np.ndarray, points: np.ndarray, velocity: np.ndarray, pressure: np.ndarray
) -> None:
    """Write the file that `lvmodes.sample.write_series` reads.

    `cells` is (cells, 8); `points` is (phases, points, 3), m, for one cycle; `velocity` is
    (snapshots, cells, 3), m/s; `pressure` is (snapshots, cells), Pa.
    """
    np.savez_compressed(
        path,
        cells=cells.astype(np.int32),
        points=to_byte_planes(points),
        velocity=to_byte_planes(velocity),
        pressure=to_byte_planes(pressure),
    )


def print_checks(
    case: Path, cells: np.ndarray, mitral: np.ndarray, points: np.ndarray, velocity: np.ndarray
) -> None:
    """Print the figures that tell a sound run. `mitral` is (faces, 4) point numbers."""
    weights = np.stack([cell_volumes(phase_points, cells) for phase_points in points])
    smallest, largest = weights.sum(axis=1).min(), weights.sum(axis=1).max()
    print(f"volume: {smallest * 1e6:.1f} to {largest * 1e6:.1f} mL")
    print(f"ejection fraction: {1 - smallest / largest:.1%}")

    times, outflow = np.loadtxt(case / "postProcessing/mitralFlux/0/surfaceFieldValue.dat").T
    areas = np.linalg.norm(area_vectors(points[:, mitral]), axis=-1).sum(axis=1)
    area = np.interp(times, SNAPSHOT_DT * np.arange(PHASES), areas, period=PERIOD)
    print(f"inflow per cycle: {-outflow.mean() * PERIOD * 1e6:.1f} mL")
    print(f"peak inlet velocity: {(-outflow / area).max():.2f} m/s")
    print(f"peak speed: {np.linalg.norm(velocity, axis=-1).max():.2f} m/s")

    by_cycle = velocity.reshape(-1, PHASES, len(cells), 3) * np.sqrt(weights)[..., None]
    varying = np.square(by_cycle - by_cycle.mean(axis=0)).sum() / np.square(by_cycle).sum()
    print(f"kinetic energy outside the phase average: {varying:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="a solved case")
    parser.add_argument("out", type=Path, help="folder for the archive and the series")
    parser.add_argument("--drop", type=int, required=True, help="start-up cycles to leave out")
    parser.add_argument("--keep", type=int, required=True, help="cycles to keep")
    parser.add_argument("--bits", type=int, required=True, help="mantissa bits kept in the fields")
    args = parser.parse_args()

    snapshots = range(args.drop * PHASES, (args.drop + args.keep) * PHASES)
    folders = [args.case / f"{snapshot * SNAPSHOT_DT:.8g}" for snapshot in snapshots]
    with np.load(args.case / "topology.npz") as topology:
        cells, mitral = topology["cells"], topology["mitral"]
    # The motion is periodic, so one cycle of points serves all.
    points = np.stack([read_field(folder / "polyMesh/points", 3) for folder in folders[:PHASES]])
    velocity = np.stack([read_field(folder / "U", 3) for folder in folders])
    pressure = DENSITY * np.stack([read_field(folder / "p") for folder in folders])
    print_checks(args.case, cells, mitral, points, velocity)

    args.out.mkdir(parents=True, exist_ok=True)
    archive = args.out / "ventricle.npz"
    velocity, pressure = round_mantissa(velocity, args.bits), round_mantissa(pressure, args.bits)
    write_archive(archive, cells, points, velocity, pressure)
    series = write_series(args.out, archive)
    print(f"wrote {archive} ({archive.stat().st_size:,} bytes) and {len(series)} .vtu files")


if __name__ == "__main__":
    main()
