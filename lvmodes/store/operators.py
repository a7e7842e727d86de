"""Operator stores: a trained network, and the latent field of each snapshot on its coarse grid."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lvmodes.fields import AXES
from lvmodes.store.array import StoredArray
from lvmodes.store.draft import Draft
from lvmodes.store.group import Store, StorePath, own_record

KIND = "operator"


class Operator:
    """Read access to an operator store. `coordinates` are those of the training grid."""

    def __init__(self, path: StorePath) -> None:
        self.store = store = Store(path, KIND)
        self.path = store.path
        self.settings, self.results = store.record["settings"], store.record["results"]
        self.coordinates = {a: store[f"fine_{a}"].read() for a in AXES if f"fine_{a}" in store}


def is_operator(path: StorePath) -> bool:
    return (own_record(Path(path)) or {}).get("kind") == KIND


def write_training_grid(draft: Draft, coordinates: Mapping[str, np.ndarray]) -> None:
    for axis, nodes in coordinates.items():
        draft.put(f"fine_{axis}", [f"fine_{axis}"], nodes)


class LatentWriter:
    """Fills an array over (time, [channel,] *axes), a snapshot at a time.

    `axes` maps the name of each dimension to its positions. A single channel gets no dimension.
    """

    def __init__(
        self, draft: Draft, name: str, snapshots: int, axes: Mapping[str, np.ndarray]
    ) -> None:
        for axis, positions in axes.items():
            draft.put(axis, [axis], positions)
        self._draft, self._name, self._snapshots = draft, name, snapshots
        self._sizes = {axis: len(positions) for axis, positions in axes.items()}
        self._array: StoredArray | None = None

    def write(self, index: int, latent: np.ndarray) -> Path:
        """The first call tells the number of channels. Returns the file."""
        channels = latent.size // math.prod(self._sizes.values())
        sizes = ({"channel": channels} if channels > 1 else {}) | self._sizes
        one = (1, *sizes.values())
        if self._array is None:
            shape = (self._snapshots, *sizes.values())
            dims = ("time", *sizes)
            self._array = self._draft.create(self._name, dims, shape, "float32", one, one)
        return self._array.write_shard([index] + [0] * len(sizes), latent.reshape(one))
