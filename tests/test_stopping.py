"""Commands that are killed or signalled at seeded random moments, and then run again."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import forked
import numpy as np
import pytest
from forked import finished
from gates import JOURNAL, until
from meshes import write_series
from stores import digest, load, steps_done
from workloads import WRITERS, write_inputs

import lvmodes
from lvmodes.modal.gram import DenseGram
from lvmodes.stopping import Stopped
from lvmodes.store import rerun
from lvmodes.store.draft import Draft
from lvmodes.store.group import Store, own_record

KILLS = 20
SLAB = "lvmodes.stages.streaming:SlabStream._products"
POLITE = [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT]


def started(folder, arguments, output):
    """The running command, from the moment at which it takes its output's lock."""
    job = forked.start(folder, [*arguments, "--workers=2", "-o", output])
    lock = output.with_name(f".{output.name}.lock")
    until(lambda: lock.exists() or not job.is_alive(), pause=0.001)
    return job


def accepted(path):
    """The digest of a store that lvmodes would read, else None."""
    try:
        record = own_record(path) or {"kind": "snapshots"}
        Store(path, record["kind"]).fingerprint(verify=True)
    except lvmodes.LvmodesError as error:
        assert "damaged" not in str(error)
        return None
    return digest(path)


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.mark.parametrize("command", WRITERS)
def test_what_a_kill_leaves_is_not_finished_and_the_rerun_equals_an_unbroken_run(
    inputs, tmp_path, command
):
    call, output, random = WRITERS[command], tmp_path / "out.zarr", np.random.default_rng(0)
    for _ in range(2):  # the first run may have to compile
        shutil.rmtree(output, ignore_errors=True)
        job, start = started(inputs, call, output), time.monotonic()
        assert finished(job) == 0
        seconds = time.monotonic() - start
    whole, files, struck = digest(output), listing(tmp_path), []
    while len(struck) < KILLS + len(POLITE):
        number = ([signal.SIGKILL] * KILLS + POLITE)[len(struck)]
        shutil.rmtree(output)
        job = started(inputs, call, output)
        job.join(random.uniform(0, seconds))
        with contextlib.suppress(ProcessLookupError):
            if job.is_alive():
                os.kill(job.pid, number)
        if code := finished(job):
            # In its last moments, Python has given the signals back to the system.
            assert code == 128 + number or (code == -number and (number == 9 or output.exists()))
            struck.append(output.exists())
        else:
            seconds *= 0.9
        assert accepted(output) == (whole if output.exists() else None)
        assert accepted(output.with_name("out.zarr.partial")) in (None, whole)
        assert finished(started(inputs, call, output)) == 0
        assert (accepted(output), listing(tmp_path)) == (whole, files)
    assert struck.count(False) >= 5, "too few kills came before the end"


@pytest.mark.parametrize(
    ("command", "store", "name"),
    [("export", "large.zarr", "out.vtkhdf"), ("report", "small.zarr", "out.html")],
)
def test_a_killed_export_or_report_leaves_no_part_of_a_file(inputs, tmp_path, command, store, name):
    output, random = tmp_path / name, np.random.default_rng(0)
    start = partial(forked.start, inputs, [command, store, "-o", output])
    job, began = start(), time.monotonic()
    assert finished(job) == 0
    seconds, whole, early = time.monotonic() - began, output.read_bytes(), 0
    for _ in range(KILLS):
        output.unlink(missing_ok=True)
        job = start()
        job.join(random.uniform(0, seconds))
        job.kill()
        finished(job)
        early += not output.exists()
        seconds *= 0.8 if output.exists() else 1
        assert not output.exists() or output.read_bytes() == whole
    assert early >= 5 and finished(start()) == 0
    assert (output.read_bytes(), listing(tmp_path)) == (whole, [name])


def test_a_replaced_store_stays_whole_until_the_new_one_is(inputs, tmp_path, gate_at):
    output, gate = tmp_path / "out.zarr", gate_at(JOURNAL, passes=1)
    old = digest(lvmodes.derive(inputs / "large.zarr", output, fields="speed").store)
    job = forked.start(inputs, [*WRITERS["derive"], "--force", "-o", output], gate)
    until(lambda: steps_done(tmp_path / "out.zarr.partial"))
    job.kill()
    assert finished(job) == -9 and accepted(output) == old
    assert finished(started(inputs, [*WRITERS["derive"], "--force"], output)) == 0
    assert "q" in load(output)


def test_a_draft_that_was_whole_is_only_moved_into_place(inputs, tmp_path):
    output, draft = tmp_path / "out.zarr", tmp_path / "out.zarr.partial"
    first = lvmodes.derive(inputs / "large.zarr", output, fields="speed")
    written = (output / "speed/c.0.0.0.0").stat().st_mtime_ns
    output.rename(draft)
    assert lvmodes.derive(inputs / "large.zarr", output, fields="speed") == first
    assert (output / "speed/c.0.0.0.0").stat().st_mtime_ns == written and not draft.exists()


def test_pod_saves_its_sums_on_a_signal_and_resumes_with_other_memory(cli, inputs, gate_at):
    call = ["pod", inputs / "large.zarr", "--rank=8", "--workers=1"]
    whole = cli.json(*call, "-o", "whole.zarr")
    gate = gate_at(SLAB, passes=3)
    job = cli.start(
        *call, "-o", "out.zarr", "--memory=1MB", program=[gate.script]
    )  # hundreds of slabs
    gate.wait(job)
    job.terminate()
    assert job.wait(60) == 143 and "Stopped by SIGTERM" in job.stderr.read()
    with np.load(*cli.folder.glob("out.zarr.partial/run-*/moments.npz")) as saved:
        assert saved["slabs"] == 3
    gate = gate_at(JOURNAL, passes=1)
    job = cli.start(*call, "-o", "out.zarr", "--memory=1MB", program=[gate.script])
    gate.wait(job)
    job.kill()
    job.wait()
    resumed = cli.json(*call, "-o", "out.zarr")
    assert resumed["singular_values"] == whole["singular_values"]
    assert listing(cli.folder / "out.zarr") == listing(cli.folder / "whole.zarr")
    assert digest(cli.folder / "out.zarr") == digest(cli.folder / "whole.zarr")


def test_commands_aimed_at_one_output_take_turns_even_if_one_dies(
    inputs, tmp_path, tmp_path_factory, gate_at
):
    output, log = tmp_path / "out.zarr", tmp_path_factory.mktemp("log") / "log"
    call, gate = [*WRITERS["derive"], "-o", output], gate_at(JOURNAL, passes=1)
    first = forked.start(inputs, call, gate, log)
    gate.wait()
    others = [forked.start(inputs, call, log=log) for _ in range(3)]
    until(lambda: log.read_text().count("Waiting for another command") == 3)
    first.kill()
    assert [finished(job) for job in others] == [0, 0, 0]
    assert [path.name for path in tmp_path.iterdir()] == [output.name]
    assert accepted(output) == digest(lvmodes.derive(inputs / "large.zarr", tmp_path / "a").store)


def test_a_store_that_is_being_replaced_is_not_taken_for_a_strangers(inputs, tmp_path, monkeypatch):
    output, looks_ours = tmp_path / "out.zarr", rerun._looks_ours
    whole = digest(lvmodes.derive(inputs / "small.zarr", output).store)

    def look_just_after_another_command_retired_it(path):
        monkeypatch.undo()
        output.rename(tmp_path / ".out.zarr.replaced")
        return looks_ours(path)

    monkeypatch.setattr(rerun, "_looks_ours", look_just_after_another_command_retired_it)
    lvmodes.derive(inputs / "small.zarr", output, force=True)
    assert accepted(output) == whole and list(tmp_path.iterdir()) == [output]


def test_a_stop_amid_the_removal_of_a_draft_without_a_record_does_not_block_the_rerun(
    inputs, tmp_path, monkeypatch
):
    output, draft = tmp_path / "out.zarr", tmp_path / "out.zarr.partial"
    draft.mkdir()  # all that an early kill leaves

    def stop(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(os, "rmdir", stop)
        lvmodes.derive(inputs / "small.zarr", output)
    assert accepted(lvmodes.derive(inputs / "small.zarr", output).store)


def test_a_fault_that_may_pass_keeps_the_work_so_far(cli, monkeypatch):
    write_series(cli.folder / "run", range(1, 9))
    last, away, log = cli.folder / "run/result_008.vtu", cli.folder / "away", Draft.log

    def log_and_lose_a_file(draft, shards, steps):
        log(draft, shards, steps)
        if 0 in steps:
            last.rename(away)

    with monkeypatch.context() as patched, pytest.raises(lvmodes.DataError, match="be opened"):
        patched.setattr(Draft, "log", log_and_lose_a_file)
        lvmodes.interpolate(cli.folder / "run", workers=1)
    assert steps_done(cli.folder / "run.zarr.partial") == 7
    away.rename(last)
    (cli.folder / "scheduler.json").write_text("no address")
    cli.error("interpolate", "run", "--scheduler", "scheduler.json", code=2)
    assert steps_done(cli.folder / "run.zarr.partial") == 7
    cli("interpolate", "run")


def test_a_second_ctrl_c_saves_no_half_added_sums(inputs, tmp_path, handlers, monkeypatch):
    def pod(name):
        return lvmodes.pod(inputs / "large.zarr", tmp_path / name, rank=3, workers=1)

    add = DenseGram.add

    def add_amid_ctrl_cs(gram, other):
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        add(gram, other)

    with monkeypatch.context() as patched, pytest.raises(Stopped):
        patched.setattr(DenseGram, "add", add_amid_ctrl_cs)
        pod("out.zarr")
    assert digest(pod("out.zarr").store) == digest(pod("whole.zarr").store)


SIGNAL_IN_A_FINALISER = """
import signal, time, weakref, lvmodes.cli

@lvmodes.cli.app.command()
def work():
    weakref.finalize(set(), signal.raise_signal, signal.SIGUSR1)
    time.sleep(30)

lvmodes.cli.main()
"""


def test_a_signal_that_arrives_in_a_finaliser_stops_the_command():
    command = [sys.executable, "-c", SIGNAL_IN_A_FINALISER, "work"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (138, 1)


SIGNAL_IN_AN_IMPORT = """
import time, lvmodes.cli

@lvmodes.cli.app.command()
def work():
    import library
    time.sleep(30)

lvmodes.cli.main()
"""
LIBRARY = """
import signal
try:
    signal.raise_signal(signal.SIGUSR1)
except BaseException:  # as torch does around its import of NumPy
    print("half loaded")
"""


def test_a_signal_that_arrives_in_an_import_stops_the_command_after_it(cli):
    (cli.folder / "library.py").write_text(LIBRARY)
    job = cli.start("work", program=["-c", SIGNAL_IN_AN_IMPORT])
    assert job.communicate() == ("", "Stopped by SIGUSR1. Rerun the command to resume.\n")
    assert job.returncode == 138


def test_ctrl_c_keeps_its_code_when_it_has_ended_the_reader_of_the_log(cli, inputs, gate_at):
    gate = gate_at(SLAB)
    job = cli.start("pod", inputs / "large.zarr", "-o", "out.zarr", program=[gate.script])
    gate.wait(job)
    job.stderr.close()
    job.send_signal(signal.SIGINT)
    assert job.wait(60) == 130
