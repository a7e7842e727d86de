"""The ordered autoencoder: POD, plus a nonlinear correction that cannot tilt a mode.

The code z is a snapshot's first r POD coefficients, so it is ranked and uncorrelated. The decoder
is U z + V g(z), where V spans the POD modes after the first r, and

    g(z) = f(z) - sum_i z_i (f(s_i e_i) - f(-s_i e_i)) / (2 s_i)

for a perceptron f and the standard deviations s. Whatever the weights of f, g has no central
difference along any latent. Mode i of the decoder is therefore exactly column i of U.
"""

import math

import torch
from torch import Tensor, nn

from lvmodes.autoencoders.base import squared_error
from lvmodes.autoencoders.dense import SpanAutoencoder
from lvmodes.training.shares import Noise

_WIDTH = 64
_INPUT_GAIN = 3.0  # lets the first layer resolve details well below the leading deviation
_TRUNCATED_SHARE = 0.5  # of the training codes, which lose a random tail
_SAMPLED_CODES = 1000


class Ordered(SpanAutoencoder):
    """Its inputs are coordinates in the POD basis, with `dimension` above `rank`."""

    deviations: Tensor
    residual_size: Tensor
    jitter: Tensor

    def __init__(self, dimension: int, rank: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Linear(rank, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, _WIDTH), nn.GELU()
        )
        self.correction = nn.Linear(_WIDTH, dimension - rank)
        self.register_buffer("deviations", torch.ones(rank))
        self.register_buffer("residual_size", torch.ones(()))
        self.register_buffer("jitter", torch.zeros(()))
        self.drop_correction()

    def adapt(self, training: Tensor) -> None:
        """Take the scales from the (n, dimension) training snapshots."""
        rank = len(self.deviations)
        codes = training[:, :rank]
        self.deviations.copy_(codes.square().mean(dim=0).sqrt())
        self.residual_size.copy_(training[:, rank:].square().mean().sqrt())
        # Noise as large as the gap between neighbouring codes keeps f from memorising them.
        sample = codes[:: math.ceil(len(codes) / _SAMPLED_CODES)].double()
        gaps = torch.cdist(sample, codes.double()).topk(2, largest=False).values[:, 1]
        self.jitter.copy_(gaps.median() / math.sqrt(rank))

    def drop_correction(self) -> None:
        """Become POD. Training starts here, so it never ends worse than POD in validation."""
        nn.init.zeros_(self.correction.weight)
        nn.init.zeros_(self.correction.bias)

    def inlet(self) -> Tensor:
        rank, like = len(self.deviations), self.deviations
        columns = rank + self.correction.out_features
        return torch.eye(rank, columns, dtype=like.dtype, device=like.device)

    def code(self, projections: Tensor) -> Tensor:
        return projections

    def features(self, codes: Tensor) -> Tensor:
        probes, rank = self.deviations.diag(), len(self.deviations)
        inputs = torch.vstack([codes, probes, -probes]) * (_INPUT_GAIN / self.deviations[0])
        hidden, ahead, behind = self.hidden(inputs).split([len(codes), rank, rank])
        flattened = hidden - (codes / self.deviations) @ (ahead - behind) / 2
        return torch.hstack([codes, flattened, torch.ones_like(codes[:, :1])])

    def outlet(self) -> Tensor:
        correction = torch.vstack([self.correction.weight.T, self.correction.bias])
        linear = torch.ones_like(self.deviations).diag()
        return torch.block_diag(linear, self.residual_size * correction)  # type: ignore[no-untyped-call]

    def forward(self, snapshots: Tensor, outside: Tensor, noise: Noise | None) -> Tensor:
        """The mean |x - rebuilt|^2. Only the correction has an error to learn from."""
        rank = len(self.deviations)
        codes = snapshots[:, :rank] if noise is None else self._disturb(snapshots[:, :rank], noise)
        hidden = self.features(codes)[:, rank:-1]
        correction = self.residual_size * self.correction(hidden)
        return squared_error(correction, snapshots[:, rank:]) + outside.mean()

    def _disturb(self, codes: Tensor, noise: Noise) -> Tensor:
        """Add the jitter and drop tails, so that the first k latents work by themselves too."""
        rank, device = codes.shape[1], codes.device
        jittered = codes + self.jitter * noise.normal(device, rank)
        kept = noise.uniform(device, 1) * (rank / _TRUNCATED_SHARE)
        return jittered * (torch.arange(rank, device=device) <= kept)
