"""The state of a run as plain arrays in one file, which a kill leaves either old or new."""

import os
import time
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

_SECONDS_BETWEEN_SAVES = 5.0
_LARGEST_SHARE_OF_TIME = 0.02


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path, self._temporary = path, path.with_name(f"{path.name}.new")
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, tensors: Mapping[str, Tensor]) -> None:
        start = time.monotonic()
        with self._temporary.open("wb") as stream:
            arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
            np.savez(stream, allow_pickle=False, **arrays)
            stream.flush()
            os.fsync(stream.fileno())
        self._temporary.replace(self.path)
        now = time.monotonic()
        self._next_save = now + max(_SECONDS_BETWEEN_SAVES, (now - start) / _LARGEST_SHARE_OF_TIME)

    def load(self, names: Iterable[str]) -> dict[str, Tensor] | None:
        """None if there is no checkpoint or it fails its checksums: the run then starts afresh."""
        try:
            with self.path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
                return {name: torch.from_numpy(arrays[name]) for name in names}
        except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
            return None

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._temporary.unlink(missing_ok=True)
