"""Hundreds and thousands of small snapshots: they share files, and have a large Gram matrix."""

import numpy as np
import pytest
from dask_cluster import DaskCluster
from meshes import box, linear, with_flow
from stores import digest, load, with_singular_values, write_matrix, write_snapshots

import lvmodes
from lvmodes.modal.eigen import largest_eigenpairs
from lvmodes.store.draft import Draft
from lvmodes.store.opening import open_snapshots

COUNT = 389  # three to a file, and two left for the last


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, mesh = tmp_path_factory.mktemp("run"), box("triangle", 3)
    for step in range(1, COUNT + 1):
        with_flow(mesh, lambda at, k=step: k * linear(at), 2).save(folder / f"r_{step}.vtu")
    return folder


def test_each_snapshot_keeps_its_place_also_on_dask(run, tmp_path):
    store = lvmodes.interpolate(run, tmp_path / "a.zarr", shape=(9, 7), workers=3).store
    assert len(list(store.glob("u/c.*"))) == 130
    u = load(store)["u"].to_numpy()
    assert np.allclose(u, np.arange(1, COUNT + 1)[:, None, None] * u[0], rtol=1e-5, atol=1e-5)
    rebuilt = lvmodes.reconstruct(lvmodes.pod(store, rank=1), workers=3).store
    assert np.allclose(load(rebuilt)["u"], u, atol=1e-5 * u.max())
    with DaskCluster(tmp_path, workers=2) as cluster:
        far = lvmodes.interpolate(run, tmp_path / "b.zarr", shape=(9, 7), scheduler=cluster.file)
        derived = lvmodes.derive(far, scheduler=cluster.file)
    assert digest(far.store) == digest(store)
    assert digest(derived.store) == digest(lvmodes.derive(store).store)


def test_snapshots_that_are_derived_together_equal_those_derived_alone(tmp_path):
    rng = np.random.default_rng(0)
    fields = {name: rng.normal(size=(COUNT, 9, 8)).astype("f4") for name in "uv"}
    mask = np.repeat(rng.random((COUNT, 9, 8)) < 0.7, 2, axis=0)[:COUNT]
    together = load(lvmodes.derive(write_snapshots(tmp_path / "a.zarr", fields, mask=mask)).store)
    last = {name: values[-50:] for name, values in fields.items()}
    alone = load(lvmodes.derive(write_snapshots(tmp_path / "b.zarr", last, mask=mask[-50:])).store)
    for name in alone:
        assert np.array_equal(together[name][-50:], alone[name])


def test_a_stopped_import_resumes_with_whole_files(tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=(2, 6, 5, COUNT)).astype("f4")
    np.save(tmp_path / "a.npy", values)
    log = Draft.log

    def log_until_ctrl_c(draft, shards, steps):
        if 200 in steps:
            raise KeyboardInterrupt
        log(draft, shards, steps)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Draft, "log", log_until_ctrl_c)
        lvmodes.import_(tmp_path / "a.npy", workers=1)
    early = (tmp_path / "a.zarr.partial/u/c.3.0.0").stat().st_mtime_ns
    store = lvmodes.import_(tmp_path / "a.npy").store
    assert (store / "u/c.3.0.0").stat().st_mtime_ns == early
    assert np.array_equal(load(store)["u"], np.moveaxis(values[0], -1, 0))


@pytest.mark.parametrize(
    "spectrum",
    [
        np.repeat(0.7 ** np.arange(600), 2),  # pairs of equal values, as of travelling waves
        np.r_[1e4, np.ones(9), 0.9 * 0.9 ** np.arange(1190)],
        np.r_[3.0, 2, 1, np.zeros(1197)],
        np.linspace(1, 0.9, 1200),  # too flat for few vectors
    ],
)
def test_a_few_eigenpairs_of_a_large_matrix_are_the_largest(spectrum):
    vectors = np.linalg.qr(np.random.default_rng(1).normal(size=(1200, 1200)))[0]
    matrix = vectors * spectrum @ vectors.T
    values, found = largest_eigenpairs(matrix.copy(), 12)
    assert values == pytest.approx(spectrum[:12], abs=1e-13 * spectrum[0])
    assert np.abs(matrix @ found - found * values).max() < 1e-13 * spectrum[0]
    assert np.abs(found.T @ found - np.eye(12)).max() < 1e-12


@pytest.mark.parametrize("rank", [20, 64, 70])
def test_a_tolerance_finds_all_its_modes_among_thousands_of_snapshots(tmp_path, rank):
    values = np.r_[np.geomspace(1, 2e-3, rank), 5e-4]
    store = write_matrix(tmp_path / "a.zarr", with_singular_values(values, 2100, 120), (10, 6))
    assert lvmodes.pod(store).singular_values == pytest.approx(values[:-1], rel=1e-8)


def test_snapshots_that_share_chunks_are_read_and_scored_one_by_one(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 96, 96, 5 * 128 + 1)).astype("f4")
    np.save(tmp_path / "a.npy", values)
    store = lvmodes.import_(tmp_path / "a.npy").store
    source = open_snapshots(store)
    assert source.snapshots_per_chunk() == 2 and len(list(store.glob("u/c.*"))) == 161
    assert np.array_equal(load(store)["u"], np.moveaxis(values[0], -1, 0))
    for k in (0, 1, 6, 640):
        assert np.array_equal(source.read("v", times=slice(k, k + 1))[0], values[1, ..., k])
    modes = lvmodes.pod(store, rank=3)
    assert lvmodes.reconstruct(modes).rrmse["all"] == pytest.approx(modes.rrmse["all"], rel=1e-6)
