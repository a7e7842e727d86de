"""`export` beside existing files, a full disk, damage and wrong calls, and its memory."""

import resource
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from stores import write_snapshots
from walled_noise import PLANE, VTK, write_flow, write_own

import lvmodes
from lvmodes import DataError, UsageError


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return write_own(tmp_path_factory.mktemp("own"))


@pytest.mark.parametrize("suffix", [*VTK, "npz", "mat"])
def test_a_rerun_is_safe_and_only_force_replaces(tmp_path, own, suffix):
    path = tmp_path / f"out.{suffix}"
    path.write_text("mine")
    with pytest.raises(UsageError, match="--force"):
        lvmodes.export(own, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "mine")
    assert not lvmodes.export(own, path, force=True).reused
    first = path.stat().st_ino
    assert lvmodes.export(own, path, workers=1).reused
    assert path.stat().st_ino == first
    with pytest.raises(UsageError, match="--force"):
        lvmodes.export(own, path, fields="p")
    assert not lvmodes.export(own, path, fields="p", force=True).reused
    assert path.exists()
    assert lvmodes.export(own, path, fields="p").reused


def test_even_force_spares_inputs_stores_and_added_files(tmp_path, own):
    model, raw = lvmodes.pod(own), own.with_name("raw.npz")
    before = raw.read_bytes()
    for store, path in [(own, raw), (model, raw), (own, own / "u" / "out.npz")]:
        with pytest.raises(UsageError, match="Choose another -o"):
            lvmodes.export(store, path, force=True)
    assert raw.read_bytes() == before
    lvmodes.export(own, tmp_path / "out.pvd")
    (notes := tmp_path / "out_steps" / "notes.txt").touch()
    with pytest.raises(UsageError, match="did not write"):
        lvmodes.export(own, tmp_path / "out.pvd", fields="p", force=True)
    assert notes.exists()


@pytest.mark.parametrize("suffix", [*VTK, "npz", "mat"])
def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, own, suffix):
    (path := tmp_path / f"out.{suffix}").write_text("old")
    done = subprocess.run(
        [sys.executable, "-Bm", "lvmodes", "export", own, "-o", path, "--force"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done.stderr
    assert "cannot be written" in done.stderr
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_damaged_chunk_is_an_error_and_leaves_no_file(cli, own):
    store = lvmodes.import_(own.with_name("raw.npz"), cli.folder / "a.zarr", axes="t,x,y,z").store
    chunk = store / "v" / "c.4.0.0.0"
    chunk.write_bytes(chunk.read_bytes()[:-9] + b"damaged!!")
    assert "c.4.0.0.0 fails its checksum" in cli.error("export", "a.zarr")
    assert list(cli.folder.iterdir()) == [store]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("out.vtk", {}, "ends in .vtkhdf"),
        ("out.csv", {}, "chronos of a modal store"),
        ("out.npz", {"mat73": True}, "ends in .mat"),
        ("out.npz", {"latent": True}, "no latents"),
        ("out.npz", {"fields": "q"}, "no field q"),
    ],
)
def test_a_wrong_call_is_explained(tmp_path, own, name, options, cause):
    with pytest.raises(lvmodes.LvmodesError, match=cause):
        lvmodes.export(own, tmp_path / name, **options)


def test_repeated_coordinates_are_refused(tmp_path):
    write_flow(tmp_path / "flow.zarr", PLANE | {"y": [0, 1, 1]})
    with pytest.raises(DataError, match="repeated"):
        lvmodes.export(tmp_path / "flow.zarr")


def test_memory_is_flat_in_the_number_of_snapshots(tmp_path):
    peaks = {}
    for count in (8, 32):
        values = np.ones((count, 64, 64, 32), np.float32)
        encoding = {"p": {"chunks": (2, 64, 64, 32)}}
        store = write_snapshots(tmp_path / f"{count}.zarr", {"p": values}, encoding=encoding)
        for suffix in ("vtkhdf", "pvd", "npz", "mat", "73.mat"):
            tracemalloc.start()
            lvmodes.export(store, tmp_path / f"{count}.{suffix}", mat73="73" in suffix, workers=1)
            peaks[count, suffix] = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peaks[count, suffix] < peaks[8, suffix] + values[:4].nbytes
