"""What every autoencoder has: an encoder, a decoder, and the loss of the paper's Eq. 3."""

from abc import ABC, abstractmethod

from torch import Tensor, float32, nn

MEAN_ENERGY = 100.0
"""The mean |x|^2 of the training inputs. A loss is thus a percentage of their energy."""


class Autoencoder(nn.Module, ABC):
    """Maps n centred, scaled snapshots to (n, rank) codes and back."""

    @abstractmethod
    def encode(self, snapshots: Tensor) -> Tensor: ...

    @abstractmethod
    def decode(self, codes: Tensor) -> Tensor: ...


def squared_error(rebuilt: Tensor, snapshots: Tensor) -> Tensor:
    """The mean over n snapshots of |x - rebuilt|^2, summed in float32 or better."""
    difference = rebuilt - snapshots
    return difference.square().sum(dtype=None if difference.itemsize > 2 else float32) / len(
        rebuilt
    )
