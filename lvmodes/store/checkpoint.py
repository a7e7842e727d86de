"""The state of a run as plain arrays in one file, which a kill leaves either old or new."""

import os
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

_SECONDS_BETWEEN_SAVES = 5.0
_LARGEST_SHARE_OF_TIME = 0.02


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, arrays: Mapping[str, np.ndarray]) -> None:
        start, unplaced = time.monotonic(), self.path.with_suffix(".new")
        with unplaced.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **arrays)
            stream.flush()
            os.fsync(stream.fileno())
        unplaced.replace(self.path)
        now = time.monotonic()
        self._next_save = now + max(_SECONDS_BETWEEN_SAVES, (now - start) / _LARGEST_SHARE_OF_TIME)

    def load(self) -> dict[str, np.ndarray]:
        """Empty if there is no checkpoint or it fails its checksums: the run then starts afresh."""
        try:
            with self.path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
                return dict(arrays)
        except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
            return {}
