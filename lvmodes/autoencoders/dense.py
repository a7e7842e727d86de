"""Autoencoders whose first and last layers are dense, trained in the span of the snapshots.

With an orthonormal basis U of the training snapshots, the loss of a dense layer W depends on W U
alone. So a few hundred coordinates U'x stand for a snapshot, whatever the size of the grid.
"""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from lvmodes.autoencoders.base import Autoencoder, squared_error
from lvmodes.training.shares import Noise

_LEAK = 0.3
# In standard deviations. A kink that starts in the thick of the data mostly memorises it.
_FIRST_OFFSET = 2.0
# Lets the decoder grow to the size of the data in a few dozen updates.
_OUTPUT_GAIN = 4.0


class SpanAutoencoder(Autoencoder):
    """x -> outlet' features(code(inlet x)). On the grid, the two matrices become sets of fields."""

    @abstractmethod
    def inlet(self) -> Tensor:
        """(rank, dimension)."""

    @abstractmethod
    def code(self, projections: Tensor) -> Tensor:
        """(n, rank) codes from the products of n snapshots with the inlet's rows."""

    @abstractmethod
    def features(self, codes: Tensor) -> Tensor:
        """(n, m) amplitudes of the outlet's rows."""

    @abstractmethod
    def outlet(self) -> Tensor:
        """(m, dimension)."""

    def encode(self, snapshots: Tensor) -> Tensor:
        return self.code(nn.functional.linear(snapshots, self.inlet()))

    def decode(self, codes: Tensor) -> Tensor:
        return self.features(codes) @ self.outlet()

    def forward(self, snapshots: Tensor, outside: Tensor, noise: Noise | None) -> Tensor:
        """The mean |x - rebuilt|^2, where `outside` is each snapshot's energy outside the span."""
        return squared_error(self.decode(self.encode(snapshots)), snapshots) + outside.mean()


class Dense(SpanAutoencoder):
    """LIN and Non-LIN: dense layer, batch normalisation, leaky ReLU if `nonlinear`; dense layer."""

    def __init__(self, dimension: int, rank: int, nonlinear: bool) -> None:
        super().__init__()
        self.encoder = nn.Linear(dimension, rank, bias=False)
        self.norm = nn.BatchNorm1d(rank)
        self.activation = nn.LeakyReLU(_LEAK) if nonlinear else nn.Identity()
        self.decoder = nn.Linear(rank, dimension)
        self.offset = _FIRST_OFFSET * nonlinear
        nn.init.constant_(self.norm.bias, self.offset)
        nn.init.normal_(self.decoder.weight, std=(dimension * rank) ** -0.5)
        nn.init.zeros_(self.decoder.bias)

    def inlet(self) -> Tensor:
        return self.encoder.weight

    def code(self, projections: Tensor) -> Tensor:
        return self.activation(self.norm(projections))

    def features(self, codes: Tensor) -> Tensor:
        # Taking the offset out again is a change of the bias, which would else have to undo it.
        return nn.functional.pad(codes - self.offset, (0, 1), value=1.0)

    def outlet(self) -> Tensor:
        return _OUTPUT_GAIN * torch.vstack([self.decoder.weight.T, self.decoder.bias])
