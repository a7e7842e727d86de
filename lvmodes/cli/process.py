"""Settings for a process that runs one command. A library must not make these for its host."""

import atexit
import ctypes
import gc
import logging
import os
import platform

_OBJECTS_BETWEEN_SWEEPS = 100_000
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # of glibc's malloc.h
_MEBIBYTE = 2**20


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
    # Each slab frees what the next one needs. Handing it back to the system costs a sixth of pod.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * _MEBIBYTE)
        mallopt(_M_TOP_PAD, 64 * _MEBIBYTE)
        mallopt(_M_TRIM_THRESHOLD, 128 * _MEBIBYTE)
