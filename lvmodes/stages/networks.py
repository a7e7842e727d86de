"""The autoencoders of modal stores: how each is built, and how a saved one is applied."""

import math

import numpy as np
import torch
from torch import Tensor

from lvmodes.autoencoders.convolutional import Convolutional
from lvmodes.autoencoders.dense import Dense, SpanAutoencoder
from lvmodes.autoencoders.ordered import Ordered
from lvmodes.autoencoders.settings import CONVOLUTIONAL
from lvmodes.autoencoders.tiles import Tiling
from lvmodes.stages.models import Arrays, Basis, Model
from lvmodes.stages.training import load_network
from lvmodes.store.group import Record

# Without gradients, only a layer's input and its outputs exist at one time.
_BYTES_PER_ACTIVATION = 8


def span_network(arch: str, dimension: int, rank: int) -> SpanAutoencoder:
    if arch == "ordered":
        return Ordered(dimension, rank)
    return Dense(dimension, rank, nonlinear=arch == "nonlin")


def grid_network(tiling: Tiling, fields: int, rank: int, beta: float | None) -> Convolutional:
    return Convolutional(len(tiling.shape), tiling.count, fields, rank, beta)


def open_network(arrays: Arrays, record: Record, device: torch.device, room: int) -> Model:
    """The network in a store, given the `network` entry of its results."""
    if record["arch"] in CONVOLUTIONAL:
        return _GridModel(arrays, record, device)
    return _SpanModel(arrays, record, room)


class _NetworkModel(Model):
    """A network works in units of `unit`, and on its latents in the order of training."""

    def __init__(self, arrays: Arrays, record: Record) -> None:
        self._unit, self._order = record["unit"], arrays["latent"].read()
        self.frozen = arrays["mean_code"].read()

    def _chronos(self, codes: Tensor) -> np.ndarray:
        return codes.numpy(force=True)[:, self._order]

    def _codes(self, chronos: np.ndarray) -> Tensor:
        return torch.from_numpy(chronos.take(np.argsort(self._order), axis=1))


class _SpanModel(_NetworkModel):
    """The two dense layers are stored as fields. What lies between is too small for a GPU."""

    def __init__(self, arrays: Arrays, record: Record, room: int) -> None:
        super().__init__(arrays, record)
        with torch.random.fork_rng(devices=[]):
            self._network = span_network(record["arch"], record["dimension"], len(self.frozen))
        load_network(self._network.double(), arrays["weights"], record["layout"])
        self._inlet, self._outlet = (Basis(arrays[n], room // 2) for n in ("encoder", "decoder"))
        self.held_bytes = self._inlet.held_bytes + self._outlet.held_bytes

    def encode(self, fluctuations: np.ndarray) -> np.ndarray:
        projections = self._inlet.project(fluctuations) / self._unit
        return self._chronos(self._network.code(torch.from_numpy(projections)))

    def decode(self, chronos: np.ndarray) -> np.ndarray:
        features = self._network.features(self._codes(chronos))
        return self._outlet.combine(self._unit * features.numpy())


class _GridModel(_NetworkModel):
    def __init__(self, arrays: Arrays, record: Record, device: torch.device) -> None:
        super().__init__(arrays, record)
        _, fields, *shape = arrays["modes"].shape
        self._tiling, self._device = Tiling(tuple(shape), arrays["tile_used"].read()), device
        with torch.random.fork_rng(devices=[]):
            self._network = grid_network(self._tiling, fields, len(self.frozen), record["beta"])
        load_network(self._network.to(device), arrays["weights"], record["layout"])
        self.held_bytes = 4 * arrays["weights"].shape[0] + 16 * math.prod(shape)
        self.snapshot_bytes = _BYTES_PER_ACTIVATION * self._network.activations

    def encode(self, fluctuations: np.ndarray) -> np.ndarray:
        tiles = torch.from_numpy(self._tiling.to_tiles(fluctuations)).div_(self._unit)
        return self._chronos(self._network.encode(tiles.to(self._device)))

    def decode(self, chronos: np.ndarray) -> np.ndarray:
        tiles = self._network.decode(self._codes(chronos).to(self._device, torch.float32))
        return self._tiling.to_grid(tiles.mul_(self._unit).numpy(force=True))
