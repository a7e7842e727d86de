"""The real command line in forks of one process that has the libraries loaded.

A test can then afford hundreds of runs, whose imports alone would take minutes.
"""

import multiprocessing
import os
import sys

from lvmodes.cli import main
from lvmodes.store import checkpoint

STAGES = "interpolate import_ derive pod dmd ae_train diano_train reconstruct export report"
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["pytest", *(f"lvmodes.stages.{name}" for name in STAGES.split())])


def start(folder, arguments):
    job = _forks.Process(target=_run, args=(folder, list(map(str, arguments))))
    job.start()
    return job


def _run(folder, arguments):
    os.chdir(folder)
    # Short runs must save checkpoints too.
    checkpoint._SECONDS_BETWEEN_SAVES, checkpoint._LARGEST_SHARE_OF_TIME = 0, 1
    sys.argv[1:] = arguments
    main()
