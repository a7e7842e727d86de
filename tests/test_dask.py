"""`--scheduler` against a real dask.distributed cluster: the same stores as on local cores."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
import pyvista as pv
import solver_files as write
from dask_cluster import DaskCluster, until
from distributed import LocalCluster
from meshes import box, with_flow, write_series
from stores import digest, load, steps_done, write_snapshots
from test_formats import FORMATS, GRID, moving_flow, written

import lvmodes

FINE = ["--shape", "70,70,70"]
SHORT_TIMEOUT = "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=1s"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask"), workers=2) as running:
        yield running


@pytest.fixture
def own_cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask"), workers=2) as running:
        yield running


def without(folder):
    """The start of a command that does not see `folder`."""
    return ["unshare", "-m", "sh", "-ec", f'mount -t tmpfs none {folder}; exec "$@"', "sh"]


def random_flow(path, shape=(12, 48, 48, 40)):
    rng = np.random.default_rng(0)
    fields = {name: rng.normal(size=shape).astype("f4") for name in "uvwp"}
    return write_snapshots(path, fields, mask=rng.random(shape) < 0.95)


def test_every_format_gives_the_same_store_from_relative_paths(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in FORMATS:
        written(tmp_path / name, name, moving_flow("hexahedron", nodal=False))
    Path("points").mkdir()
    for step, mesh in enumerate(moving_flow("hexahedron", nodal=True)):
        write.write_export(Path(f"points/lv-{step}"), mesh)
    for name in (*FORMATS, "points"):
        here = lvmodes.interpolate(name, **GRID)
        there = lvmodes.interpolate(name, f"{name}.dask.zarr", scheduler=cluster.file, **GRID)
        assert (digest(there.store), there.notes) == (digest(here.store), here.notes), name
        # The workers' hashes of the files are the ones that this process finds.
        next(Path(name).iterdir()).touch()
        assert lvmodes.interpolate(name, there.store, **GRID).reused


def test_walls_and_resampling_reach_the_workers(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for step, length in enumerate([1, 1.5, 1.2]):
        mesh = box("hexahedron", 4).scale((length, 1, 1))
        write.write_export(Path(f"lv-{step}"), with_flow(mesh))
        pv.Box((0, 0.8 * length, 0, 1, 0, 1)).triangulate().save(f"wall_{step}.stl")
    options = {"wall": "*.stl", "spacing": 0.1, "resample": 0.4}
    there = lvmodes.interpolate("lv-*", "there.zarr", scheduler=cluster.file, **options)
    assert digest(there.store) == digest(lvmodes.interpolate("lv-*", "here.zarr", **options).store)


def test_what_one_file_says_of_the_others_reaches_all_workers(cluster, tmp_path):
    def two_domains(mesh, step):
        mesh.point_data["Displacement"] = 1e-3 * step * mesh.points
        if step == 10:  # as SimVascular does, only in the first file
            mesh.cell_data["Domain_ID"] = 1 + (mesh.cell_centers().points[:, 0] > 0.5)

    write_series(tmp_path / "run", range(10, 16), edit=two_domains)
    here = lvmodes.interpolate(tmp_path / "run", zones="1")
    there = lvmodes.interpolate(
        tmp_path / "run", tmp_path / "dask.zarr", zones="1", scheduler=cluster.address
    )
    assert (digest(there.store), there.notes) == (digest(here.store), here.notes)
    assert "moved by its Displacement" in " ".join(there.notes)
    assert max(there.cells) < min(lvmodes.interpolate(tmp_path / "run", zones="1,2").cells)


@pytest.mark.parametrize("writer", ["xarray", "lvmodes"])
def test_pod_and_derive_equal_their_local_results(cli, cluster, writer):
    store = random_flow(cli.folder / "flow.zarr").name
    if writer == "lvmodes":
        store = cli("derive", store, "--fields", "velocity,pressure").stdout.strip()
    call = ["pod", store, "--fields", "velocity,pressure", "--center", "mean", "--split", "6,2,2"]
    here = cli.json(*call, "-o", "here.zarr")
    there = cli.json(*call, "-o", "there.zarr", "--scheduler", cluster.file)
    assert there["singular_values"] == pytest.approx(here["singular_values"], rel=1e-12)
    assert there["rrmse"] == pytest.approx(here["rrmse"], abs=1e-5)
    for name, values in load(cli.folder / "here.zarr").data_vars.items():
        assert np.allclose(load(cli.folder / "there.zarr")[name], values, atol=1e-7), name
    cli("derive", store, "-o", "a.zarr")
    cli("derive", store, "-o", "b.zarr", "--scheduler", cluster.address)
    assert digest(cli.folder / "a.zarr") == digest(cli.folder / "b.zarr")
    assert "damage" not in cli("inspect", "there.zarr", "--verify").stderr


def test_dmd_equals_its_local_result(cli, cluster):
    store = random_flow(cli.folder / "flow.zarr", (12, 24, 20, 16))
    here = lvmodes.dmd(store, delay=3, center="mean", split=(5, 1))
    options = ["--delay", 3, "--center", "mean", "--split", "5,1", "-o", "there.zarr"]
    done = cli("dmd", store, *options, "--scheduler", cluster.file, "--json")
    there = json.loads(done.stdout)
    assert "Dask workers: 2" in done.stderr
    assert there["growth_rate"] == pytest.approx(here.growth_rate, rel=1e-8)
    assert there["rrmse"] == pytest.approx(here.rrmse, rel=1e-6)
    for name, values in load(here.store).data_vars.items():
        assert np.allclose(load(cli.folder / "there.zarr")[name], values, atol=1e-6), name


def test_a_fault_on_a_worker_is_the_usual_message(cli, cluster):
    write_series(cli.folder / "run")
    (cli.folder / "run/result_020.vtu").write_bytes(b"")
    message = cli("interpolate", "run", "--scheduler", cluster.file, code=1).stderr
    assert "result_020.vtu: it is empty" in message


def test_a_worker_killed_midway_changes_nothing(cli, own_cluster):
    write_series(cli.folder / "run", range(1, 61))
    job = cli.start("interpolate", "run", *FINE, "-o", "out.zarr", "--scheduler", own_cluster.file)
    until(lambda: len(list(cli.folder.glob("out.zarr.partial/run-*/*.jsonl"))) == 2)
    own_cluster.workers[0].kill()
    assert steps_done(cli.folder / "out.zarr.partial") < 60
    assert job.wait(120) == 0, job.stderr.read()
    whole = lvmodes.interpolate(cli.folder / "run", shape=[70] * 3)
    assert digest(cli.folder / "out.zarr") == digest(whole.store)

    own_cluster.add_worker()
    job = cli.start("pod", "out.zarr", "-o", "pod.zarr", "--scheduler", own_cluster.file)
    until(lambda: steps_done(cli.folder / "pod.zarr.partial"))
    own_cluster.workers[1].kill()
    assert job.wait(120) == 0, job.stderr.read()
    expected = load(lvmodes.pod(whole).store)["modes"]
    assert np.allclose(load(cli.folder / "pod.zarr")["modes"], expected, atol=1e-7)


def test_workers_that_outlive_their_command_cannot_touch_the_next_run(cli, own_cluster):
    write_series(cli.folder / "run", range(1, 41))
    call = ["interpolate", "run", *FINE, "--resample", "1", "-o", "out.zarr"]
    job = cli.start(*call, "--scheduler", own_cluster.file)
    until(lambda: steps_done(cli.folder / "out.zarr.partial"))
    for worker in own_cluster.workers:  # each is inside a batch of snapshots
        worker.send_signal(signal.SIGSTOP)
    job.kill()
    job.wait()
    other = cli.start(*call, "--velocity-scale", "2", "--force", "--workers", "1")
    record = cli.folder / "out.zarr.partial/zarr.json"
    first = {path.name for path in record.parent.glob("run-*")}
    until(lambda: any(p.parent.name not in first for p in record.parent.glob("run-*/*.jsonl")))
    until(lambda: steps_done(record.parent) > 20)
    for worker in own_cluster.workers:
        worker.send_signal(signal.SIGCONT)
    assert other.wait(120) == 0, other.stderr.read()
    clean = lvmodes.interpolate(cli.folder / "run", shape=[70] * 3, resample=1, velocity_scale=2)
    assert load(cli.folder / "out.zarr").equals(load(clean.store))


def test_a_lost_scheduler_is_reported_and_the_work_is_kept(cli, own_cluster):
    write_series(cli.folder / "run", range(1, 61))
    call = ["interpolate", "run", *FINE, "-o", "out.zarr"]
    job = cli.start(*call, "--scheduler", own_cluster.file, prefix=["env", SHORT_TIMEOUT])
    until(lambda: steps_done(cli.folder / "out.zarr.partial"))
    own_cluster.scheduler.kill()
    log = job.communicate(timeout=120)[1]
    assert job.returncode == 1 and "scheduler has gone" in log and "Traceback" not in log
    assert steps_done(cli.folder / "out.zarr.partial")
    cli(*call)


def test_a_missing_scheduler_is_named(cli, monkeypatch, tmp_path_factory):
    monkeypatch.setenv(*SHORT_TIMEOUT.split("="))
    random_flow(cli.folder / "flow.zarr", (3, 4, 4, 4))
    (cli.folder / "notes.txt").write_text("hello")
    with DaskCluster(tmp_path_factory.mktemp("dask"), workers=0) as idle:
        log = cli("pod", "flow.zarr", "--scheduler", idle.file, code=1).stderr
    assert "has had no worker" in log
    assert idle.address in cli.error("pod", "flow.zarr", "--scheduler", idle.file)
    assert "no file lost.json" in cli.error("pod", "flow.zarr", "--scheduler", "lost.json", code=2)
    assert "names no" in cli.error("pod", "flow.zarr", "--scheduler", "notes.txt", code=2)


def test_workers_that_pause_for_good_are_reported(cli, monkeypatch, tmp_path_factory):
    random_flow(cli.folder / "flow.zarr", (3, 4, 4, 4))
    with DaskCluster(tmp_path_factory.mktemp("dask"), 1, "--memory-limit", "50MB") as starved:
        monkeypatch.setenv(*SHORT_TIMEOUT.split("="))
        log = cli("pod", "flow.zarr", "--scheduler", starved.file, code=1).stderr
    assert "their memory is nearly full" in log


def test_a_cluster_of_threads_in_the_callers_process_serves_too(tmp_path):
    store = random_flow(tmp_path / "flow.zarr", (6, 8, 8, 8))
    pages = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with LocalCluster(n_workers=1, threads_per_worker=3, processes=False, **pages) as threads:
        there = lvmodes.derive(store, tmp_path / "there.zarr", scheduler=threads.scheduler_address)
    assert digest(there.store) == digest(lvmodes.derive(store).store)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give the worker its own mounts")
def test_a_worker_without_the_file_system_is_named(cli, tmp_path_factory):
    random_flow(cli.folder / "flow.zarr", (3, 4, 4, 4))
    with DaskCluster(tmp_path_factory.mktemp("dask"), workers=0) as blind:
        blind.add_worker(without(cli.folder))
        assert "cannot see" in cli.error("pod", "flow.zarr", "--scheduler", blind.file)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give the worker its own mounts")
def test_such_a_worker_that_joins_late_costs_no_progress(cli, own_cluster):
    write_series(cli.folder / "run", range(1, 61))
    job = cli.start("interpolate", "run", *FINE, "-o", "out.zarr", "--scheduler", own_cluster.file)
    until(lambda: steps_done(cli.folder / "out.zarr.partial"))
    for worker in own_cluster.workers:
        worker.kill()
    own_cluster.add_worker(without(cli.folder))
    assert job.wait(120) == 1 and "cannot see" in job.stderr.read()
    assert steps_done(cli.folder / "out.zarr.partial")


def test_without_a_scheduler_no_socket_is_opened(cli):
    write_series(cli.folder / "run", range(1, 21))
    for call in (["interpolate", "run", *FINE], ["pod", "run.zarr"], ["derive", "run.zarr"]):
        job, looks = cli.start(*call, *["-o", "run.zarr"] * (call[0] == "interpolate")), 0
        process = psutil.Process(job.pid)
        while job.poll() is None:
            assert not process.net_connections("inet")
            looks += 1
        assert job.returncode == 0 and looks > 1
