"""Training on several ranks: real processes that meet on loopback."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import rank_calls
from gates import until
from ranks import (
    CLI,
    job_step,
    listening_addresses,
    outcomes,
    pausing_cli,
    reserved_port,
    wait_for_pause,
)
from stores import load, write_snapshots
from torch.nn.modules.module import register_module_forward_hook
from waves import travelling_pulse, write_pulse

import lvmodes
from lvmodes.resources import Resources
from lvmodes.training.launch import Launch, first_host
from lvmodes.training.shares import Noise
from lvmodes.training.team import ALONE

VAE = {"arch": "vae", "epochs": 4, "batch_size": 10, "precision": "float32", "device": "cpu"}
TRAIN = ["ae-train", "pulse.zarr", *(f"--{k.replace('_', '-')}={v}" for k, v in VAE.items())]
STEP = {"SLURM_JOB_ID": "81", "SLURM_STEP_ID": "2", "SLURM_STEP_NUM_TASKS": "4"}
STEP |= {"SLURM_PROCID": "3", "SLURM_STEP_NODELIST": "gpu[07-08]"}


def assert_equal_to_rounding(first, second):
    first, second = load(first), load(second)
    for name in ("training_loss", "validation_loss", "weights"):
        assert np.linalg.norm(first[name] - second[name]) < 1e-3 * np.linalg.norm(first[name])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    write_pulse(folder / "pulse.zarr", (13, 10), step=0.0731)
    fields, mask = travelling_pulse((13, 10))
    fields["u"][4, 2, 2] = np.inf
    write_snapshots(folder / "spoilt.zarr", fields, mask=mask)
    return folder


@pytest.fixture(scope="module")
def unbroken(folder):
    return lvmodes.ae_train(folder / "pulse.zarr", folder / "unbroken.zarr", **VAE)


@pytest.fixture(scope="module")
def found(folder):
    """What each of three ranks gets from the calls of `rank_calls`."""
    grant = {"SLURM_MEM_PER_NODE": "1800", "SLURM_CPUS_ON_NODE": "3"}
    with job_step(folder, *[[rank_calls.__file__]] * 3, **grant) as tasks:
        assert outcomes(tasks)[0] == [0, 0, 0]
    return [json.loads((folder / f"found-{rank}.json").read_text()) for rank in range(3)]


@pytest.mark.parametrize("name", rank_calls.CALLS)
def test_three_ranks_train_the_model_of_one(folder, found, name):
    alone = rank_calls.call(name, folder / f"alone-{name}.zarr", folder / "pulse.zarr")
    assert_equal_to_rounding(alone, folder / f"shared-{name}.zarr")
    assert found[0][name] == found[1][name] == found[2][name]
    assert found[0][name] == pytest.approx(alone.rrmse, rel=1e-3)


def test_in_float64_no_difference_is_left_whatever_the_shares(found):
    for case, alone in enumerate(rank_calls.train_in_float64(ALONE)):
        assert len(alone["history"]) < 20, "it stops early"
        for rank in found:
            shared = rank["float64"][case]
            np.testing.assert_allclose(shared["history"], alone["history"], rtol=1e-6)
            np.testing.assert_allclose(shared["state"], alone["state"], rtol=0, atol=1e-5)


def test_all_ranks_end_alike_whichever_fails(folder, found):
    assert all(rank["reused"] and rank["failures"] == found[0]["failures"] for rank in found)
    for cause, (code, message) in found[0]["failures"].items():
        assert cause in message and code == (2 if "differ" in cause or "settings" in cause else 1)
    assert not list(folder.glob("*bad.zarr*"))


def test_ranks_divide_their_nodes_grant(found):
    assert [rank["grant"] for rank in found] == [[1, 600 * 2**20]] * 3


def test_a_caller_may_bring_a_process_group_or_stay_alone(folder, found):
    assert [rank["own seed"] for rank in found] == [0, 1, 2]
    assert all(rank["group lives"] and rank["own group"] == rank["cae"] for rank in found)
    assert load(folder / "grouped.zarr").equals(load(folder / "shared-cae.zarr"))


def test_torchrun_needs_no_further_flags(folder, unbroken):
    with reserved_port() as port:
        launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
        command = [sys.executable, "-m", "torch.distributed.run", *launch, *CLI, "ae-train", "-"]
        done = subprocess.run(
            [*command, *TRAIN[2:], "-o", "torchrun.zarr"],
            cwd=folder,
            env=os.environ | STEP,
            input="pulse.zarr",
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert done.returncode == 0 and done.stdout == "torchrun.zarr\n", done.stderr
    assert done.stderr.count("2 ranks share") == done.stderr.count("live modes") == 1
    assert_equal_to_rounding(unbroken, folder / "torchrun.zarr")


def test_a_sweep_by_rank_is_refused_in_one_message(folder):
    commands = [[*CLI, "diano-train", store] for store in ("pulse.zarr", "spoilt.zarr")]
    with job_step(folder, *commands) as tasks:
        codes, stdouts, (first, second) = outcomes(tasks)
    assert codes == [2, 2] and stdouts == ["", ""] and second == ""
    assert first.count("\n") == 1 and "differ in their output" in first


def test_a_run_outlives_a_signal_and_a_kill_on_one_rank_and_ends_alone(folder, unbroken):
    command, draft = [*TRAIN, "-o", "broken.zarr"], folder / "broken.zarr.partial"
    with job_step(folder, [*CLI, *command], [*pausing_cli(4), *command]) as tasks:
        wait_for_pause(tasks[1])
        assert [listening_addresses(task) for task in tasks] == [{"0100007F"}] * 2
        for number in (signal.SIGUSR1, signal.SIGCONT):
            tasks[1].send_signal(number)
        codes, stdouts, (first, second) = outcomes(tasks)
    assert codes == [128 + signal.SIGUSR1] * 2 and stdouts == ["", ""]
    assert first.endswith("Stopped by SIGUSR1. Rerun the command to resume.\n") and second == ""
    with np.load(*draft.glob("*/training.npz")) as saved:  # four steps, of three an epoch
        assert (len(saved["history"]), saved["step"]) == (2, 1)

    with job_step(folder, [*pausing_cli(2), *command], [*CLI, *command]) as tasks:
        wait_for_pause(tasks[0])
        tasks[0].kill()
        codes, _, (_, second) = outcomes(tasks)
    assert codes == [-signal.SIGKILL, 1] and "Rank 1 lost contact" in second

    passes = []
    with register_module_forward_hook(lambda module, given, _: passes.append(given[-1])):
        resumed = lvmodes.ae_train(folder / "pulse.zarr", folder / "broken.zarr", **VAE)
    assert sum(isinstance(noise, Noise) for noise in passes) in (12 - 4, 12 - 5)
    assert_equal_to_rounding(unbroken, resumed)
    assert not draft.exists()


@pytest.mark.parametrize(
    ("nodes", "first"),
    [
        ("node1", "node1"),
        ("a,b", "a"),
        ("gpu[07-09,12],fat1", "gpu07"),
        ("fat1,gpu[07,09]", "fat1"),
        ("r[1,3]n[08-11]-ib", "r1n08-ib"),
    ],
)
def test_the_first_host_of_a_node_list(nodes, first):
    assert first_host(nodes) == first


def test_each_job_step_meets_at_its_first_node_on_its_own_port():
    launch = Launch.described_by(STEP)
    assert (launch.rank, launch.size, launch.address, launch.one_node) == (3, 4, "gpu07", False)
    steps = [
        {"SLURM_JOB_ID": str(j), "SLURM_STEP_ID": str(s)} for j in range(99) for s in range(99)
    ]
    assert len({Launch.described_by(STEP | step).port for step in steps}) == len(steps)
    chosen = Launch.described_by(STEP | {"MASTER_ADDR": "gpu07-ib", "MASTER_PORT": "4242"})
    assert (chosen.address, chosen.port) == ("gpu07-ib", 4242)


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_NTASKS": "4", "SLURM_PROCID": "0", "WORLD_SIZE": "4"},  # a batch script
        STEP | {"SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0"},
        STEP | {"SLURM_PTY_PORT": "4000"},
        STEP | {"WORLD_SIZE": "1"},
    ],
)
def test_a_process_on_its_own_waits_for_nobody(variables):
    assert Launch.described_by(variables) is None


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"RANK": "0", "WORLD_SIZE": "2"}, "MASTER_ADDR"),
        ({"RANK": "2", "WORLD_SIZE": "2"}, "rank 2 of 2"),
        (STEP | {"MASTER_PORT": "70000"}, "MASTER_PORT"),
    ],
)
def test_a_broken_environment_is_named(variables, cause):
    with pytest.raises(lvmodes.UsageError, match=cause):
        Launch.described_by(variables)


@pytest.mark.parametrize(
    ("grant", "tasks", "ranks", "mebibytes"),
    [
        ({"MEM_PER_NODE": 400}, 1, 4, 100),  # torchrun
        ({"MEM_PER_NODE": 400, "CPUS_PER_TASK": 1}, 2, 2, 100),
        ({"MEM_PER_CPU": 50, "CPUS_PER_TASK": 2, "CPUS_ON_NODE": 8}, 4, 1, 100),
        ({"MEM_PER_CPU": 50, "CPUS_ON_NODE": 8}, 4, 1, 100),
    ],
)
def test_what_is_granted_to_a_node_is_counted_once(monkeypatch, grant, tasks, ranks, mebibytes):
    for name, value in grant.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    share = Resources.granted(tasks=tasks, ranks=ranks)
    assert share.memory == mebibytes * 2**20
    assert 1 <= share.workers <= max(len(os.sched_getaffinity(0)) // ranks, 1)


def test_a_rank_that_waits_for_the_others_stops_on_a_signal(tmp_path):
    call = [*CLI, "ae-train", write_pulse(tmp_path / "pulse.zarr")]
    with job_step(tmp_path, call, ["-c", "pass"]) as (waiting, _):
        until(lambda: waiting.poll() is not None or listening_addresses(waiting))
        waiting.send_signal(signal.SIGUSR1)
        assert waiting.wait(60) == 138, waiting.stderr.read()
