"""Processes with the environment that srun gives its tasks, and a way to catch one in training."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

CLI = ["-m", "lvmodes"]
_PAUSING = """
import itertools, os, signal, time, torch, lvmodes.cli
from lvmodes.stopping import signalled
from lvmodes.training.shares import Noise

def pause(module, arguments, calls=itertools.count(1)):
    if isinstance(arguments[-1], Noise) and module.training and next(calls) == {}:
        os.kill(os.getpid(), signal.SIGSTOP)
        while not signalled():  # another thread may take the signal, and be slow to pass it on
            time.sleep(0.001)

torch.nn.modules.module.register_module_forward_pre_hook(pause)
lvmodes.cli.main()
"""


def pausing_cli(training_pass):
    """The command line, which suspends itself at the start of that pass to await a signal."""
    return ["-c", _PAUSING.format(training_pass)]


def wait_for_pause(process):
    state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    assert state.si_code == os.CLD_STOPPED, process.communicate()


@contextmanager
def reserved_port():
    """Linux gives it to no one else, and lets a server that names it listen there."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def job_step(folder, *commands, **variables):
    """One task for each of `commands`, which are arguments to Python."""
    step = {"JOB_ID": 7, "STEP_ID": 0, "STEP_NUM_TASKS": len(commands), "STEP_NODELIST": "node1"}
    shared = {f"SLURM_{name}": str(value) for name, value in step.items()}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with ExitStack() as stack:
        shared |= {"MASTER_PORT": str(stack.enter_context(reserved_port()))} | variables
        tasks = []
        for rank, command in enumerate(commands):
            environment = os.environ | shared | {"SLURM_PROCID": str(rank)}
            arguments = [sys.executable, *map(str, command)]
            task = subprocess.Popen(arguments, cwd=folder, env=environment, text=True, **pipes)
            tasks.append(stack.enter_context(task))
            stack.callback(task.kill)
        yield tasks


def outcomes(tasks):
    """The exit codes, stdouts and stderrs."""
    texts = [task.communicate(timeout=300) for task in tasks]
    assert not any("Traceback" in stderr for _, stderr in texts), texts
    return [task.returncode for task in tasks], *map(list, zip(*texts, strict=True))


def listening_addresses(process):
    """As Linux writes them: 127.0.0.1 is 0100007F."""
    folder, own = Path(f"/proc/{process.pid}"), set()
    for descriptor in (folder / "fd").iterdir():
        with suppress(FileNotFoundError):
            own.add(str(descriptor.readlink()))
    lines = [line for table in folder.glob("net/tcp*") for line in table.read_text().splitlines()]
    rows = [row for row in map(str.split, lines) if row[3] == "0A" and f"socket:[{row[9]}]" in own]
    return {row[1].partition(":")[0] for row in rows}
