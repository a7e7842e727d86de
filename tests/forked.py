"""The real command line in forks of one process that has the libraries loaded.

A test can then afford hundreds of runs, whose imports alone would take minutes.
"""

import ctypes
import multiprocessing
import os
import runpy
import sys
from functools import cache
from multiprocessing import forkserver
from pathlib import Path

import pytest

from lvmodes.cli import main
from lvmodes.stopping import Stopped
from lvmodes.store import checkpoint


def start(folder, arguments, gate=None, log=None, mounts_of=None):
    """`log` is a file for its stdout and stderr; `mounts_of`, a process whose mounts it sees."""
    words = list(map(str, arguments))
    job = _forks().Process(target=_run, args=(folder, words, gate, log, mounts_of))
    job.start()
    return job


def finished(job):
    job.join(120)
    return job.exitcode


@cache
def _forks():
    forkserver.set_forkserver_preload(["preloaded"])
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("OPENBLAS_NUM_THREADS", "1")  # as the command line does before its imports
        # The server does not get our sys.path.
        patched.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def _run(folder, arguments, gate, log, mounts_of):
    assert "preloaded" in sys.modules, "the server hides its ImportError"
    multiprocessing.set_start_method("fork", force=True)  # else a kill leaks blosc's semaphore
    if mounts_of:
        assert ctypes.CDLL(None).setns(os.open(f"/proc/{mounts_of}/ns/mnt", os.O_RDONLY), 0) == 0
    os.chdir(folder)
    if log:
        file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(file, 1)
        os.dup2(file, 2)
    if gate:
        runpy.run_path(gate.script)
    # Short runs must save checkpoints too.
    checkpoint._SECONDS_BETWEEN_SAVES, checkpoint._LARGEST_SHARE_OF_TIME = 0, 1
    sys.argv[1:] = arguments
    # multiprocessing's own way out would turn a late signal into exit code 1.
    try:
        try:
            main()
        except SystemExit as end:
            sys.stdout.flush()
            os._exit(end.code)
    except Stopped as stop:
        os._exit(stop.exit_code)
