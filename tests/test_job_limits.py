"""What a cluster does to a job: full and read-only disks, damaged files, and a small grant."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import forked
import psutil
import pytest
from stores import digest
from workloads import WRITERS, write_inputs

import lvmodes

LVMODES = f"{shlex.quote(sys.executable)} -m lvmodes"
needs_mounts = pytest.mark.skipif(
    subprocess.run("unshare -m true", shell=True, capture_output=True).returncode != 0,
    reason="needs the right to mount",
)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


def with_own_mounts(script, folder):
    done = subprocess.run(
        ["unshare", "-m", "bash", "-ec", script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done


def read_only(*folders):
    return "".join(f"mount --bind -o ro {shlex.quote(str(f))}{{,}}\n" for f in folders)


@pytest.fixture
def shell():
    """It has mounts of its own, and waits for commands."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-m", "sh", "-e"], text=True, **pipes) as process:
        yield process


def tell(shell, command):
    """The words that `command` prints."""
    print(f"words=$({command}); echo $words", file=shell.stdin, flush=True)
    line = shell.stdout.readline()
    assert line, command
    return line.split()


@needs_mounts
@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(
    inputs, tmp_path, shell, command
):
    disk, log = tmp_path / "disk", tmp_path / "log"
    output = disk / "out.zarr"

    def run(*call, code=0):
        log.write_text("")
        ended = forked.finished(forked.start(inputs, call, log=log, mounts_of=shell.pid))
        assert ended == code and "Traceback" not in log.read_text(), log.read_text()
        return log.read_text()

    # A quota of files cannot be foreseen, so the disk fills in the middle of the work.
    tell(shell, f"mkdir {disk}; mount -t tmpfs -o nr_inodes=14 none {disk}")
    failed = run(*WRITERS[command], "-o", output, code=1)
    assert "out.zarr cannot be written: no space left on device" in failed
    assert str(output) not in failed.splitlines()
    assert tell(shell, f"ls {disk}") == ["out.zarr.partial"]
    tell(shell, f"mount -o remount,nr_inodes=9999 {disk}")
    assert str(output) in run(*WRITERS[command], "-o", output).splitlines()
    run("inspect", "--verify", output)


@needs_mounts
def test_a_disk_that_is_too_small_is_refused_before_the_work(inputs, tmp_path):
    script = f"""
        mount -t tmpfs -o size=1m none {tmp_path}
        {LVMODES} derive large.zarr -o {tmp_path}/out.zarr || echo "code $?"
        ls -A {tmp_path}
    """
    done = with_own_mounts(script, inputs)
    assert done.stdout == "code 1\n" and "but its disk has 1.05 MB free" in done.stderr


@needs_mounts
def test_read_only_inputs_install_and_home_do_not_matter(inputs, tmp_path):
    out, home = tmp_path / "out", tmp_path / "home"
    home.mkdir()
    calls = [[*call, "-o", f"{out}/{name}.zarr"] for name, call in WRITERS.items()]
    calls += [["mac", "large.pod.zarr"], ["spectra", "large.pod.zarr"], ["inspect", "large.zarr"]]
    calls += [["export", "large.pod.zarr", "-o", f"{out}/modes.vtkhdf"]]
    calls += [["report", "large.pod.zarr", "-o", f"{out}/report.html"]]
    script = read_only(inputs, home, Path(lvmodes.__file__).parent, sys.prefix)
    script += f"cd {inputs}; export HOME={home}; unset XDG_CACHE_HOME XDG_CONFIG_HOME\n"
    script += "".join(f"{LVMODES} {shlex.join(call)}\n" for call in calls)
    script += f"{LVMODES} pod large.zarr --rank 4 -o large.pod.zarr\n! {LVMODES} pod small.zarr"
    log = with_own_mounts(script, tmp_path).stderr
    assert "already finished" in log and "its folder is read-only" in log.splitlines()[-1]
    assert "warning" not in log.lower() and "MPLCONFIGDIR" not in log
    usual = lvmodes.interpolate(inputs / "run", tmp_path / "usual.zarr", shape=[40] * 3)
    assert digest(out / "interpolate.zarr") == digest(usual.store)


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b""), flip])
def test_every_stage_catches_a_damaged_chunk(inputs, tmp_path, damage):
    data = shutil.copytree(inputs / "small.zarr", tmp_path / "small.zarr")
    modes = lvmodes.pod(data, rank=3).store
    operator = {"width": 6, "fourier_modes": 2, "compression": 2, "fields": "u", "epochs": 1}
    of_snapshots = [
        lambda: lvmodes.derive(data),
        lambda: lvmodes.pod(data),
        lambda: lvmodes.dmd(data),
        lambda: lvmodes.ae_train(data, arch="lin", rank=2, epochs=1),
        lambda: lvmodes.diano_train(data, **operator),
        lambda: lvmodes.compare(data, ranks=[2], archs="pod"),
        lambda: lvmodes.reconstruct(modes, data),
        lambda: lvmodes.export(data, tmp_path / "data.vtkhdf"),
        lambda: lvmodes.report(data, output=tmp_path / "data.html"),
    ]
    of_modes = [
        lambda: lvmodes.mac(modes),
        lambda: lvmodes.reconstruct(modes),
        lambda: lvmodes.export(modes, tmp_path / "modes.npz"),
        lambda: lvmodes.report(modes, output=tmp_path / "modes.html"),
    ]
    for file, stages in [
        (data / "u/c.7.0.0", of_snapshots),
        (modes / "modes/c.0.0.0.0", of_modes),
        (modes / "chronos/c.0.0", [lambda: lvmodes.spectra(modes)]),
    ]:
        whole = file.read_bytes()
        damage(file)
        for stage in stages:
            with pytest.raises(lvmodes.DataError, match=f"{file.name} .*damaged"):
                stage()
        file.write_bytes(whole)
    assert {path.name for path in tmp_path.iterdir()} == {data.name, modes.name}


# The command line, which notes the size of its pools and the threads that libraries have started.
COUNTING_THREADS = """
import atexit, json, os, threading, lvmodes.cli
from concurrent.futures import ThreadPoolExecutor as Pool

sizes, pythons, submit, start = {1}, {os.getpid()}, Pool.submit, threading.Thread.start
Pool.submit = lambda pool, *task: sizes.add(pool._max_workers) or submit(pool, *task)
threading.Thread.start = lambda thread: start(thread) or pythons.add(thread.native_id)

@atexit.register
def note():
    others = set(map(int, os.listdir("/proc/self/task"))) - pythons
    with open("threads.json", "w") as file:
        json.dump({"largest pool": max(sizes), "of libraries": len(others)}, file)

lvmodes.cli.main()
"""


@pytest.mark.parametrize("command", WRITERS)
def test_a_job_keeps_to_the_cores_and_the_memory_that_slurm_granted(cli, inputs, command):
    grant = 900 if command.endswith("train") else 400
    name, source, *options = WRITERS[command]
    slurm = ["env", "SLURM_JOB_ID=1", "SLURM_CPUS_PER_TASK=1", f"SLURM_MEM_PER_NODE={grant}"]
    call = [name, inputs / source, *options, "-o", "out.zarr"]
    job = cli.start(*call, prefix=slurm, program=["-c", COUNTING_THREADS])
    process, peak = psutil.Process(job.pid), 0
    while not os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        time.sleep(0.001)
        peak = max(peak, process.memory_info().rss)
    assert job.wait() == 0 and 0 < peak < grant * 2**20, job.stderr.read()
    threads = json.loads((cli.folder / "threads.json").read_text())
    assert threads == {"largest pool": 1, "of libraries": 0}


def test_a_store_has_about_one_file_per_snapshot_and_field(inputs, tmp_path):
    result = lvmodes.interpolate(inputs / "run", tmp_path / "out.zarr", shape=[90] * 3)
    arrays, snapshots = len(result.fields) + 1, len(result.times)
    assert len(list(result.store.rglob("*"))) <= arrays * (snapshots + 2) + 4 * 3 + 1
    assert len(list(lvmodes.pod(result).store.rglob("*"))) < arrays * snapshots
