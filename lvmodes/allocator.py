"""A setting for the processes that exist to do our work: the command's own, and Dask's workers."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # of glibc's malloc.h
_MEBIBYTE = 2**20


def keep_freed_memory() -> None:
    """Each slab frees what the next needs. Handing it back to the system costs a sixth of pod."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * _MEBIBYTE)
        mallopt(_M_TOP_PAD, 64 * _MEBIBYTE)
        mallopt(_M_TRIM_THRESHOLD, 128 * _MEBIBYTE)
