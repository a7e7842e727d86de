"""CAE and VAE: three convolutions and one dense layer, and the same in reverse.

Every convolution has kernel 2 and stride 2, and is followed by batch normalisation and a leaky
ReLU. On `Tiling`'s order of nodes it is one matrix product, in 2D and in 3D alike.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from lvmodes.autoencoders.base import MEAN_ENERGY, Autoencoder, squared_error
from lvmodes.autoencoders.tiles import SIDE
from lvmodes.training.shares import Noise

# By the number of dimensions, from the grid inwards.
ENCODER_CHANNELS = {2: (8, 24, 64), 3: (16, 32, 64)}
DECODER_CHANNELS = {2: (8, 32, 96), 3: (16, 64, 256)}
# With a few hundred snapshots, a sharper kink fits each one and fails between them.
LEAK = 0.7
BLEND_ANGLE = 0.4  # radians: the deviation of the angle by which a snapshot turns towards another
TILE_BLEND_ANGLE = 0.8
FIRST_LOG_VARIANCE = -4.0
_QUIETEST_NODE = 0.1  # of the mean RMS: quieter nodes are amplified no further
_CONSTANT_SHARE = 1e-12  # of the energy: a field with less varies only by rounding


class Convolutional(Autoencoder):
    """Its inputs lie over (n, tile, node, field). A `beta` makes it variational (Eq. 4)."""

    input_gain: Tensor
    output_gain: Tensor
    looks_back = True  # `blend` does

    def __init__(
        self, dimensions: int, tiles: int, fields: int, rank: int, beta: float | None
    ) -> None:
        super().__init__()
        self.rank, self.beta, self.blend_by_tile = rank, beta, False
        block, shape = 2**dimensions, (tiles, SIDE**dimensions, fields)
        inwards = (fields, *ENCODER_CHANNELS[dimensions])
        outwards = (*reversed(DECODER_CHANNELS[dimensions]), fields)
        self.convolutions = nn.Sequential(*(_Convolution(block, *c) for c in pairwise(inwards)))
        self.to_code = nn.Linear(tiles * inwards[-1], rank if beta is None else 2 * rank)
        self.from_code = nn.Linear(rank, tiles * outwards[0])
        self.transposed = nn.Sequential(*(_Transposed(block, *c) for c in pairwise(outwards)))
        self.register_buffer("input_gain", torch.ones(shape))
        self.register_buffer("output_gain", torch.ones(shape))
        # Keeps an update's effect on the code the same on any grid.
        self.code_gain = 8 / math.sqrt(self.to_code.in_features)
        with torch.no_grad():
            self.transposed[-1].get_parameter("kernel.weight").mul_(0.1)
        levels = zip(inwards, reversed(outwards), strict=True)
        per_node = sum((a + b) / block**level for level, (a, b) in enumerate(levels))
        self.activations = int(tiles * shape[1] * per_node)  # layer outputs, for one snapshot

    def adapt(self, mean_squares: Tensor) -> None:
        """Even out the (tile, node, field) mean squares of the training snapshots, half-way.

        The kernels are shared by all nodes, whose amplitudes differ a hundredfold in a ventricle.
        The gains are undone before the loss, which stays that of Eq. 3. A constant field gets no
        output, and so keeps its mean.
        """
        typical = math.sqrt(MEAN_ENERGY / mean_squares.numel())
        relative = mean_squares.mean(dim=-1, keepdim=True).sqrt() / typical
        self.input_gain.copy_((relative > 0) / (relative + _QUIETEST_NODE).sqrt() / typical)
        varies = mean_squares.sum(dim=(0, 1)) > _CONSTANT_SHARE * MEAN_ENERGY
        self.output_gain.copy_(relative.sqrt() * typical * varies)

    def encode(self, snapshots: Tensor) -> Tensor:
        """The code; for a VAE, its mean."""
        return self._posterior(snapshots)[:, : self.rank]

    def decode(self, codes: Tensor) -> Tensor:
        values = self.transposed(self.from_code(codes))
        return values.view(-1, *self.output_gain.shape) * self.output_gain.to(values.dtype)

    def forward(self, snapshots: Tensor, noise: Noise | None) -> Tensor:
        """Eq. 3, or Eq. 4 for a VAE in training."""
        if noise is not None:
            snapshots = blend(snapshots, noise, self.blend_by_tile)
        if noise is None or self.beta is None:
            return squared_error(self.decode(self.encode(snapshots)), snapshots)
        mean, log_variance = self._posterior(snapshots).chunk(2, dim=1)
        log_variance = log_variance + FIRST_LOG_VARIANCE
        draws = noise.normal(mean.device, self.rank)
        rebuilt = self.decode(mean + (log_variance / 2).exp() * draws)
        return squared_error(rebuilt, snapshots) + self.beta * divergence(mean, log_variance).mean()

    def _posterior(self, snapshots: Tensor) -> Tensor:
        values = self.convolutions(snapshots * self.input_gain.to(snapshots.dtype))
        return self.code_gain * self.to_code(values.view(len(snapshots), -1)).to(
            self.input_gain.dtype
        )


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(0, I)) for each row."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=1) / 2


def blend(snapshots: Tensor, noise: Noise, by_tile: bool = False) -> Tensor:
    """x cos(a) + y sin(a), for the previous snapshot y in the batch and a random angle a.

    This keeps the second moments, and so the linear optimum, but fills the gaps between snapshots.
    An angle for each tile also leads out of their span. Of a pass that ranks divide, the first of
    `snapshots` is only the next one's y.
    """
    share = noise.share
    if share.whole == 1:
        return snapshots
    deviation, tiles = (TILE_BLEND_ANGLE, snapshots.shape[1]) if by_tile else (BLEND_ANGLE, 1)
    angles = deviation * noise.normal(snapshots.device, tiles, *[1] * (snapshots.ndim - 2))
    own, other = angles.cos().to(snapshots.dtype), angles.sin().to(snapshots.dtype)
    first = len(snapshots) - len(angles)
    return snapshots.roll(1, 0)[first:].mul_(other).addcmul_(snapshots[first:], own)


class _Convolution(nn.Module):
    """From `block` neighbours with `before` channels to one node with `after`."""

    def __init__(self, block: int, before: int, after: int) -> None:
        super().__init__()
        self.kernel = nn.Linear(block * before, after, bias=False)
        self.norm = nn.BatchNorm1d(after)

    def forward(self, values: Tensor) -> Tensor:
        summed = self.kernel(values.view(-1, self.kernel.in_features))
        return nn.functional.leaky_relu(self.norm(summed), LEAK, inplace=True)


class _Transposed(nn.Module):
    """From one node with `before` channels, not yet activated, to `block` with `after`."""

    def __init__(self, block: int, before: int, after: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(before)
        self.kernel = nn.Linear(before, block * after, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        normalised = self.norm(values.view(-1, self.kernel.in_features))
        return self.kernel(nn.functional.leaky_relu(normalised, LEAK, inplace=True))
