"""Settings for a process that runs one command. A library must not make these for its host."""

import atexit
import gc
import logging
import os

from lvmodes.allocator import keep_freed_memory

_OBJECTS_BETWEEN_SWEEPS = 100_000


def tune() -> None:
    # On import, OpenBLAS would start a spinning thread for each core of the node, granted or not.
    # The stages give it threads where they have cores to spare.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Their warnings and tracebacks are about things that need no action, or that we report.
    for library in ("matplotlib", "distributed.client"):
        logging.getLogger(library).disabled = True
    # Sweeping the libraries' own objects, on import and on exit, would take a third of a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_SWEEPS)
    atexit.register(gc.freeze)
    keep_freed_memory()
