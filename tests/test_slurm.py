"""The scripts in examples/slurm, under a real SLURM of one node with four CPUs."""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from conftest import SHARED_DATA
from gates import SNAPSHOT, TRAINING_STEP, until
from meshes import write_series
from stores import digest, load, steps_done
from waves import write_pulse

import lvmodes

SCRIPTS = Path(__file__).parents[1] / "examples" / "slurm"
LAUNCHER = SHARED_DATA.parent / "tools" / "slurm-up.sh"
SMALL = ["--nodes=1", "--cpus-per-task=1", "--mem=2G"]
NO_GPU = [*SMALL, "--gres=none"]
TWO_RANKS = [*NO_GPU, "--ntasks-per-node=2"]
TWO_WORKERS = ["--nodes=1", "--ntasks-per-node=2", "--cpus-per-task=1", "--mem-per-cpu=2G"]

pytestmark = pytest.mark.skipif(
    not (LAUNCHER.exists() and shutil.which("sbatch") and os.geteuid() == 0),
    reason="needs root, SLURM and ../shared/tools/slurm-up.sh",
)


class Slurm:
    def __init__(self, state, folder):
        self._state, self._folder = state, folder

    def __call__(self, *command, check=True, **variables):
        path = f"{self._folder / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", LAUNCHER, "run", self._state, *map(str, command)],
            cwd=self._folder,
            env=os.environ | {"PATH": path} | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0 or not check, done.stderr + self.logs()
        return done.stdout.strip()

    def submit(self, *arguments, **variables):
        return self("sbatch", "--parsable", *arguments, **variables)

    def facts(self, job):
        words = self("scontrol", "show", "job", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def finish(self, job, state="COMPLETED"):
        until(lambda: not self("squeue", "-h", "-j", job), seconds=300, pause=0.1)
        assert self.facts(job)["JobState"] == state, self.logs()

    def warn(self, job, *scancel_options):
        """What happens near the time limit, without the wait for it."""
        self("scancel", "--signal=USR1", *scancel_options, job)
        until(lambda: self.facts(job)["JobState"] not in ("RUNNING", "COMPLETING"), pause=0.1)
        assert self.facts(job)["JobState"] == "PENDING", self.logs()

    def restart(self, job):
        """Without the two minutes that SLURM lets pass."""
        self("scontrol", "update", f"JobId={job}", "StartTime=now")

    def replace(self, program, commands):
        """Jobs that start `program` run these shell commands."""
        script = self._folder / "bin" / program
        script.parent.mkdir(exist_ok=True)
        script.write_text(f"#!/bin/sh\n{commands}\n")
        script.chmod(0o755)

    def logs(self):
        return "\n".join(file.read_text() for file in sorted(self._folder.glob("slurm-*.out")))


@pytest.fixture(scope="module")
def state():
    # Not pytest's folder: its path is too long for a socket, and munge wants it open to all.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        subprocess.run(["bash", LAUNCHER, "up", folder], check=True)
        yield folder
        subprocess.run(["bash", LAUNCHER, "down", folder], check=True)


@pytest.fixture
def slurm(state, tmp_path):
    running = Slurm(state, tmp_path)
    yield running
    running("scancel", "--partition=debug")


def test_the_pipeline_ends_with_a_report(slurm, tmp_path):
    write_series(tmp_path / "run", range(1, 21))
    last = slurm(
        *(SCRIPTS / "pipeline.sh", "run", "--shape", "8,8,8", "--dt", "0.1"),
        CPU_JOB=" ".join(SMALL),
        GPU_JOB=" ".join([*NO_GPU, "--ntasks-per-node=1"]),
        TRAINING="--arch vae --rank 1 --epochs 30",
    )
    slurm.finish(last)
    page = (tmp_path / "report.html").read_text()
    assert "pod.zarr" in page and "network.zarr" in page


def test_a_sweep_over_an_array_gives_the_table_of_one_call(slurm, tmp_path):
    store = write_pulse(tmp_path / "pulse.zarr")
    study = ["--ranks=2,3", "--archs=lin", "--seeds=2", "--epochs=5"]
    jobs = {"CPU_JOB": " ".join(SMALL), "GPU_JOB": " ".join(NO_GPU)}
    last = slurm(SCRIPTS / "sweep.sh", 2, store.name, *study, **jobs)
    slurm.finish(last)
    made = [f.read_text().count(".zarr\n") for f in sorted(tmp_path.glob("slurm-*_*.out"))]
    assert made == [3, 3]
    alone = lvmodes.compare(
        store, ranks=[2, 3], archs="lin", seeds=2, epochs=5, folder=tmp_path / "alone", workers=1
    )
    with (tmp_path / "table.csv").open() as table:
        found = [float(row["rrmse_test"]) for row in csv.DictReader(table)]
    assert found == pytest.approx([row.rrmse["test"] for row in alone.rows], rel=1e-6)


def test_a_stage_near_its_time_limit_queues_again_and_resumes(slurm, tmp_path, gate_at):
    write_series(tmp_path / "run", range(1, 9))
    call = ["interpolate", "run", "--shape", "20,20,20", "-o", "out.zarr"]
    gate = gate_at(SNAPSHOT, passes=2)
    slurm.replace("lvmodes", f'exec {gate.script} "$@"')
    job = slurm.submit(*SMALL, SCRIPTS / "stage.sbatch", *call)
    gate.wait()
    first = (tmp_path / "out.zarr.partial/u/c.0.0.0.0").stat().st_mtime_ns
    slurm.warn(job)
    gate.open()
    slurm.restart(job)
    slurm.finish(job)
    assert "Stopped by SIGUSR1" in slurm.logs() and slurm.facts(job)["Restarts"] == "1"
    assert (tmp_path / "out.zarr/u/c.0.0.0.0").stat().st_mtime_ns == first
    whole = lvmodes.interpolate(tmp_path / "run", shape=[20] * 3)
    assert digest(tmp_path / "out.zarr") == digest(whole.store)


def test_training_on_two_ranks_survives_a_requeue(slurm, tmp_path, gate_at):
    store = write_pulse(tmp_path / "pulse.zarr")
    call = ["ae-train", store.name, "--arch=vae", "--rank=2", "--epochs=8", "--precision=float32"]
    gate = gate_at(TRAINING_STEP, passes=3)
    slurm.replace("lvmodes", f'exec {gate.script} "$@"')
    job = slurm.submit(*TWO_RANKS, SCRIPTS / "train.sbatch", *call, "-o", "out.zarr")
    gate.wait(processes=2)
    slurm.warn(job)
    assert any(tmp_path.glob("out.zarr.partial/*/training.npz"))
    gate.open()
    unbroken = slurm.submit(*TWO_RANKS, SCRIPTS / "train.sbatch", *call, "-o", "unbroken.zarr")
    slurm.restart(job)
    slurm.finish(unbroken)
    slurm.finish(job)
    assert slurm.facts(job)["Restarts"] == "1" and slurm.logs().count("\nout.zarr\n") == 1
    assert "2 ranks" in slurm.logs()
    assert digest(tmp_path / "out.zarr") == digest(tmp_path / "unbroken.zarr")


def test_the_dask_job_speaks_tls_and_resumes(slurm, tmp_path, gate_at):
    write_series(tmp_path / "run", range(1, 13))
    call = ["run", "--shape", "40,40,40", "-o", "out.zarr"]
    # An early requeue would kill a slow rm, and leave the job's key behind.
    slurm.replace("rm", f'sleep 1; exec {shutil.which("rm")} "$@"')
    gate = gate_at(SNAPSHOT, passes=1)
    variables = {"INTERFACE": "lo", "DASK_DISTRIBUTED__WORKER__PRELOAD": f"['{gate.script}']"}
    job = slurm.submit(*TWO_WORKERS, SCRIPTS / "dask.sbatch", *call, **variables)
    gate.wait()
    (scheduler,) = tmp_path.glob(".dask-*/scheduler.json")
    assert scheduler.parent.stat().st_mode & 0o077 == 0 and '"tls://' in scheduler.read_text()
    slurm.warn(job, "--batch")
    assert steps_done(tmp_path / "out.zarr.partial")
    gate.open()
    slurm.restart(job)
    slurm.finish(job)
    assert "Dask workers: 2" in slurm.logs() and "Stopped by SIGUSR1" in slurm.logs()
    assert not list(tmp_path.glob(".dask-*"))
    whole = lvmodes.interpolate(tmp_path / "run", shape=[40] * 3)
    assert digest(tmp_path / "out.zarr") == digest(whole.store)
    expected = load(lvmodes.pod(whole).store)["modes"]
    assert np.allclose(load(tmp_path / "out.pod.zarr")["modes"], expected, atol=1e-7)


def test_a_dask_job_that_is_warned_before_its_workers_come_queues_again(slurm, tmp_path):
    slurm.replace("dask", "touch starting-$1; exec sleep 600")
    job = slurm.submit(*TWO_WORKERS, SCRIPTS / "dask.sbatch", "run", INTERFACE="lo")
    until((tmp_path / "starting-worker").exists)
    slurm.warn(job, "--batch")
    assert not list(tmp_path.glob(".dask-*"))


def test_a_dask_job_that_fails_says_why_and_does_not_queue_again(slurm, tmp_path):
    job = slurm.submit(*TWO_WORKERS, SCRIPTS / "dask.sbatch", "absent", INTERFACE="lo")
    slurm.finish(job, "FAILED")
    assert "absent" in slurm.logs() and slurm.facts(job)["Restarts"] == "0"
    assert not list(tmp_path.glob(".dask-*"))


def test_a_careless_srun_leaves_one_whole_store(slurm, tmp_path):
    store = write_pulse(tmp_path / "pulse.zarr", (90, 80))
    printed = slurm("srun", "-n4", "lvmodes", "pod", store.name)
    assert printed.split() == ["pulse.pod.zarr"] * 4
    alone = lvmodes.pod(store, tmp_path / "alone.zarr", workers=1)
    assert digest(tmp_path / "pulse.pod.zarr") == digest(alone.store)
    assert {path.name for path in tmp_path.iterdir()} == {store.name, printed[:14], "alone.zarr"}
