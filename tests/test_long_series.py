"""Hundreds of small snapshots, which share their files."""

import numpy as np
import pytest
from dask_cluster import DaskCluster
from meshes import box, linear, with_flow
from stores import digest, load, write_snapshots

import lvmodes
from lvmodes.store.draft import Draft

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
