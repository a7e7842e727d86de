"""`--scheduler` against a real dask.distributed cluster: the same stores as on local cores."""

import json
import os
import time
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
import pyvista as pv
import solver_files as write
from dask_cluster import DaskCluster
from distributed import LocalCluster
from gates import JOURNAL, SNAPSHOT, until
from meshes import box, with_flow, write_series
from ranks import reserved_port
from stores import digest, load, steps_done, write_snapshots
from test_formats import FORMATS, GRID, moving_flow, written

import lvmodes
from lvmodes.cluster import joined
from lvmodes.store.draft import Draft

FINE = ["--shape", "70,70,70"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask"), workers=2) as running:
        yield running


@pytest.fixture
def lone_worker(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask"), workers=1) as running:
        yield running


@pytest.fixture
def impatient(monkeypatch):
    """0.3 s for a worker. A short timeout would do that too, but fail a slow connection."""
    monkeypatch.setattr("lvmodes.cluster._TIMEOUTS_FOR_WORKERS", 0.005)
    with dask.config.set({"distributed.comm.timeouts.connect": "60s"}):
        yield


def held_midway(cli, cluster, gate, *call):
    """The running command, once each live worker has come to `gate`."""
    cluster.set_gate(gate)
    job = cli.start(*call, "--scheduler", cluster.file)
    gate.wait(job, processes=sum(worker.poll() is None for worker in cluster.workers))
    return job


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


def test_a_worker_killed_midway_changes_nothing(cli, tmp_path_factory, gate_at):
    write_series(cli.folder / "run", range(1, 13))
    with DaskCluster(tmp_path_factory.mktemp("dask"), workers=2) as cluster:

        def lose(worker, output, *call):
            gate = gate_at(JOURNAL, passes=1)
            job = held_midway(cli, cluster, gate, *call, "-o", output)
            worker.kill()
            worker.wait()
            assert steps_done(cli.folder / f"{output}.partial") == 2
            gate.open()
            assert job.wait(120) == 0, job.stderr.read()

        lose(cluster.workers[0], "out.zarr", "interpolate", "run", *FINE)
        cluster.add_workers()
        lose(cluster.workers[1], "pod.zarr", "pod", "out.zarr")
    whole = lvmodes.interpolate(cli.folder / "run", shape=[70] * 3)
    assert digest(cli.folder / "out.zarr") == digest(whole.store)
    expected = load(lvmodes.pod(whole).store)["modes"]
    assert np.allclose(load(cli.folder / "pod.zarr")["modes"], expected, atol=1e-7)


def test_workers_that_outlive_their_command_cannot_touch_the_next_run(
    cli, cluster, gate_at, monkeypatch
):
    write_series(cli.folder / "run", range(1, 25))
    call = ["interpolate", "run", "--shape", "20,20,20", "--resample", "1", "-o", "out.zarr"]
    gate, finish = gate_at(SNAPSHOT, passes=1), Draft.finish
    job = held_midway(cli, cluster, gate, *call)  # each is inside a batch of snapshots
    job.kill()
    job.wait()

    def finish_after_the_old_workers(draft, results):
        gate.open()
        cluster.await_rest()
        finish(draft, results)

    options = {"shape": [20] * 3, "resample": 1, "velocity_scale": 2}
    clean = lvmodes.interpolate(cli.folder / "run", **options)
    monkeypatch.setattr(Draft, "finish", finish_after_the_old_workers)
    lvmodes.interpolate(cli.folder / "run", cli.folder / "out.zarr", force=True, **options)
    assert load(cli.folder / "out.zarr").equals(load(clean.store))


def test_a_lost_scheduler_is_reported_and_the_work_is_kept(cli, lone_worker, gate_at):
    write_series(cli.folder / "run")
    call = ["interpolate", "run", "-o", "out.zarr"]
    job = held_midway(cli, lone_worker, gate_at(SNAPSHOT, passes=1), *call)
    lone_worker.scheduler.kill()
    log = job.communicate(timeout=120)[1]
    assert job.returncode == 1 and "scheduler has gone" in log and "Traceback" not in log
    assert steps_done(cli.folder / "out.zarr.partial")
    cli(*call)


def test_a_scheduler_lost_between_maps_fails_the_next_but_not_finished_work(lone_worker):
    with joined(lone_worker.address, []) as crew:
        assert list(crew.map(abs, [-1], 1)) == [1]
        crew._client._timeout = 0.1  # for its attempts to connect again
        lone_worker.scheduler.kill()
        until(lambda: crew._client.status == "closed")
        with pytest.raises(lvmodes.ResourceError, match="scheduler has gone"):
            list(crew.map(abs, [-1], 1))


def test_a_half_written_scheduler_file_is_awaited(cluster, tmp_path, monkeypatch):
    file, whole, read = tmp_path / "scheduler.json", cluster.file.read_bytes(), Path.read_bytes
    file.write_bytes(whole[:20])

    def read_before_the_rest_arrives(path):
        monkeypatch.undo()
        text = read(path)
        file.write_bytes(whole)
        return text

    monkeypatch.setattr(Path, "read_bytes", read_before_the_rest_arrives)
    with joined(str(file), []) as crew:
        assert crew.processes == 2


def test_a_missing_scheduler_is_named(cli, monkeypatch, tmp_path_factory, impatient):
    store = random_flow(cli.folder / "flow.zarr", (3, 4, 4, 4))
    (cli.folder / "notes.txt").write_text("hello")
    with (
        DaskCluster(tmp_path_factory.mktemp("dask"), workers=0) as idle,
        pytest.raises(lvmodes.ResourceError, match=r"has had no worker for 0\.3 s"),
    ):
        lvmodes.pod(store, scheduler=idle.file)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "0.2s")
    with reserved_port() as port:  # another test's server may take that of `idle`
        address = f"tcp://127.0.0.1:{port}"
        idle.file.write_text(idle.file.read_text().replace(idle.address, address))
        assert address in cli.error("pod", "flow.zarr", "--scheduler", idle.file)
    assert "no file lost.json" in cli.error("pod", "flow.zarr", "--scheduler", "lost.json", code=2)
    assert "names no" in cli.error("pod", "flow.zarr", "--scheduler", "notes.txt", code=2)


def test_workers_that_pause_for_good_are_reported(tmp_path, tmp_path_factory, impatient):
    store = random_flow(tmp_path / "flow.zarr", (3, 4, 4, 4))
    with DaskCluster(tmp_path_factory.mktemp("dask"), 1, "--memory-limit", "50MB") as starved:
        starved.await_status(["worker-0"], "paused")
        with pytest.raises(lvmodes.ResourceError, match="their memory is nearly full"):
            lvmodes.pod(store, scheduler=starved.file)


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
        blind.add_workers(prefix=without(cli.folder))
        assert "cannot see" in cli.error("pod", "flow.zarr", "--scheduler", blind.file)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give the worker its own mounts")
def test_such_a_worker_that_joins_late_costs_no_progress(cli, lone_worker, gate_at):
    write_series(cli.folder / "run")
    gate = gate_at(SNAPSHOT, passes=1)
    job = held_midway(cli, lone_worker, gate, "interpolate", "run", "-o", "out.zarr")
    lone_worker.workers[0].kill()
    lone_worker.add_workers(prefix=without(cli.folder))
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
            time.sleep(0.001)
        assert job.returncode == 0 and looks > 1
