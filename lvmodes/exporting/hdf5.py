"""A new HDF5 file whose failures are Python's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def new_hdf5(path: Path, user_block: int = 0) -> Iterator[Any]:
    """Through a Python file: a full disk is then an OSError, and HDF5 needs no file locks."""
    import h5py

    with path.open("w+b") as stream, h5py.File(stream, "w", userblock_size=user_block) as file:
        yield file
