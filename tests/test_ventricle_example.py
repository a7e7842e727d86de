"""The ventricle example: its mesh, its motion, its archive and the series shipped with lvmodes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import meshio
import numpy as np
import pytest

from lvmodes import sample

EXAMPLE = Path(__file__).parents[1] / "examples" / "ventricle"
PHASES = round(sample.PERIOD / sample.SNAPSHOT_DT)

# The example is a folder of scripts that import each other, and no package.
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(EXAMPLE)
    from faces import find_faces
    from mesh import LENGTH, RADIUS, area_vectors, cell_volumes, o_grid
    from motion import plan_beat
    from pack import round_mantissa, write_archive

HALF_ELLIPSOID = 2 / 3 * np.pi * RADIUS**2 * LENGTH


def read_series(paths):
    """Cell volumes (snapshots, cells) and velocities (snapshots, cells, 3)."""
    snapshots = [meshio.read(path) for path in paths]
    volumes = [cell_volumes(s.points, s.cells_dict["hexahedron"]) for s in snapshots[:PHASES]]
    velocity = np.stack([s.cell_data["Velocity"][0] for s in snapshots])
    return np.tile(volumes, (len(paths) // PHASES, 1)), velocity


def ejection_fraction(volumes):
    chamber = np.sum(volumes, axis=1)
    return 1 - chamber.min() / chamber.max()


def run_example(folder, **variables):
    return subprocess.run(
        [EXAMPLE / "run.sh", folder / "case", folder / "out"],
        env=os.environ | {"PYTHON": sys.executable} | {k: str(v) for k, v in variables.items()},
        capture_output=True,
        text=True,
    )


def test_volume_converges_to_the_half_ellipsoid_at_second_order():
    coarse, fine = (
        1 - cell_volumes(*o_grid(*size)).sum() / HALF_ELLIPSOID for size in [(5, 2, 8), (15, 6, 24)]
    )
    assert 0 < fine < 0.005
    assert np.log(coarse / fine) / np.log(3) == pytest.approx(2, abs=0.1)


def test_boundary_faces_enclose_the_cells():
    points, cells = o_grid(5, 2, 8)
    faces = find_faces(points, cells)
    boundary = points[faces.quads[len(faces.neighbour) :]]
    enclosed = (boundary.mean(axis=1) * area_vectors(boundary)).sum() / 3
    assert enclosed == pytest.approx(cell_volumes(points, cells).sum())
    assert sum(map(len, faces.patches.values())) == len(boundary)


def test_beat_keeps_cells_positive_and_follows_the_volume_curve():
    points, cells = o_grid(5, 2, 8)
    beat = plan_beat(points, cells, find_faces(points, cells), steps=100)
    volumes = np.stack([cell_volumes(points + s * beat.displacement, cells) for s in beat.stretch])
    assert volumes.min() > 0
    np.testing.assert_allclose(volumes.sum(axis=1), beat.volume, rtol=1e-12)
    assert ejection_fraction(volumes) == pytest.approx(0.52)


@pytest.mark.parametrize("bits", [1, 10, 23])
def test_rounding_errs_by_half_a_unit_in_the_last_kept_place(bits):
    values = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    np.testing.assert_allclose(round_mantissa(values, bits), values, rtol=2.0 ** -(bits + 1))


def test_archive_unpacks_exactly_and_reproducibly(tmp_path):
    rest, cells = o_grid(3, 1, 4)
    points = np.stack([rest, 1.1 * rest]).astype(np.float32)
    rng = np.random.default_rng(0)
    velocity = rng.standard_normal((4, len(cells), 3), np.float32)
    pressure = rng.standard_normal((4, len(cells)), np.float32)
    archive = tmp_path / "small.npz"
    write_archive(archive, cells, points, velocity, pressure)

    first, second = (sample.write_series(tmp_path / name, archive) for name in ("first", "second"))
    assert [path.name for path in first] == [f"ventricle_000{step}.vtu" for step in range(4)]
    for step, path in enumerate(first):
        assert path.read_bytes() == second[step].read_bytes()
        snapshot = meshio.read(path)
        np.testing.assert_array_equal(snapshot.cells_dict["hexahedron"], cells)
        np.testing.assert_array_equal(snapshot.points, points[step % 2], strict=True)
        for name, field in {"Velocity": velocity, "Pressure": pressure}.items():
            np.testing.assert_array_equal(snapshot.cell_data[name][0], field[step], strict=True)


def test_shipped_archive_is_small():
    assert sample.ARCHIVE.stat().st_size <= 3_900_000


def test_shipped_series_beats_at_the_heart_rate(tmp_path):
    volumes, velocity = read_series(sample.write_series(tmp_path))
    assert len(velocity) == 5 * PHASES
    assert ejection_fraction(volumes) == pytest.approx(0.52, abs=0.002)

    weighted = (velocity - velocity.mean(axis=0)) * np.sqrt(volumes.mean(axis=0))[:, None]
    weighted = weighted.reshape(len(velocity), -1)
    first_mode = np.linalg.eigh(weighted @ weighted.T).eigenvectors[:, -1]
    frequencies = np.fft.rfftfreq(len(velocity), sample.SNAPSHOT_DT)
    assert frequencies[np.abs(np.fft.rfft(first_mode)).argmax()] == pytest.approx(1 / sample.PERIOD)


def test_run_refuses_to_mix_with_an_earlier_run(tmp_path):
    (tmp_path / "out").mkdir()
    result = run_example(tmp_path)
    assert result.returncode == 1
    assert "exists" in result.stderr


@pytest.mark.skipif(not shutil.which("pimpleFoam"), reason="needs OpenFOAM's pimpleFoam")
def test_run_simulates_a_tiny_ventricle(tmp_path):
    result = run_example(tmp_path, CORE=5, SHELL_LAYERS=2, AXIAL=8, STEPS=400, DROP=1, KEEP=1)
    assert result.returncode == 0, result.stderr
    assert "lvmodes interpolate" in result.stdout

    volumes, velocity = read_series(sorted((tmp_path / "out").glob("*.vtu")))
    assert velocity.shape == (PHASES, 570, 3)
    assert 1 < np.abs(velocity).max() < 10

    # OpenFOAM must move the mesh as planned, or the prescribed inflow would not fit in it.
    points, cells = o_grid(5, 2, 8)
    planned = plan_beat(points, cells, find_faces(points, cells), steps=PHASES).volume
    np.testing.assert_allclose(volumes.sum(axis=1), planned, rtol=1e-5)
