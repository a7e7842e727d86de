"""The layers of the Fourier encoder and decoder, on fields over (batch, *space, channel).

Linear maps that follow each other are multiplied out first, or applied to the few Fourier modes.
The function is the same, and far less of the work is done at every node.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from lvmodes.diano.spectral import SpectralWeights, to_spectrum, to_waves, wavenumbers
from lvmodes.diano.tiled import block_tail, perceptron

PROJECTION_WIDTH = 128


def dense(before: int, after: int, bias: bool = True) -> nn.Linear:
    """A linear layer that keeps the variance of its input. torch's default keeps a third."""
    layer = nn.Linear(before, after, bias)
    nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
    return layer


class FourierBlock(nn.Module):
    """gelu(outer(gelu(inner(spectral convolution of x))) + skip(x))."""

    def __init__(self, width: int, modes: int, shape: Sequence[int]) -> None:
        super().__init__()
        self._modes = modes
        self.spectral = SpectralWeights(width, modes, shape)
        self.inner, self.outer = dense(width, width), dense(width, width)
        self.skip = dense(width, width, bias=False)

    def forward(self, field: Tensor, lift: nn.Linear | None = None, pooled: bool = False) -> Tensor:
        """A `lift`, which has no bias, acts first. If `pooled`, pairs of nodes are averaged."""
        shape, skip = field.shape[1:-1], self.skip.weight
        spectrum = to_spectrum(field, self._modes)
        if lift:
            spectrum, skip = lift(spectrum), skip @ lift.weight
        spectrum = linear(self.spectral(spectrum, shape), self.inner.weight)
        mean = spectrum
        for axis, nodes in enumerate(shape):
            mean = mean[:, wavenumbers(axis, nodes, self._modes).index(0)]
        mean[:, 0] += self.inner.bias
        waves, synthesis = to_waves(spectrum, shape, self._modes)
        if pooled and any(nodes % 2 for nodes in shape):  # an odd last node pairs with itself
            for axis, nodes in enumerate(shape, 1):
                twice = torch.arange(nodes + nodes % 2, device=field.device).clamp(max=nodes - 1)
                field = field.index_select(axis, twice)
                if axis == 1:
                    synthesis = synthesis[twice]
                else:
                    waves = waves.index_select(axis, twice)
        outer = self.outer.weight, self.outer.bias
        return block_tail(pooled, field.contiguous(), waves, synthesis, *outer, skip)


class Upsampling(nn.Module):
    """A transposed convolution with kernel 2 and stride 2."""

    def __init__(self, width: int, dimension: int) -> None:
        super().__init__()
        self.spread = dense(width, 2**dimension * width, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, field: Tensor, shape: Sequence[int]) -> Tensor:
        return interleave(self.spread(field), shape) + self.bias

    def followed_by(self, layer: nn.Linear) -> tuple[Tensor, Tensor]:
        """The weight and the bias that do both layers at once, before `interleave`."""
        children = torch.unflatten(self.spread.weight, 0, (-1, len(self.bias)))
        return (layer.weight @ children).flatten(0, 1), layer(self.bias).repeat(len(children))


class Projection(nn.Module):
    """From the width to the output channels: through a hidden layer, or else linearly."""

    def __init__(self, width: int, channels: int, hidden: bool = True) -> None:
        super().__init__()
        self.first = dense(width, PROJECTION_WIDTH if hidden else channels)
        self.last = nn.Linear(PROJECTION_WIDTH, channels) if hidden else None

    def forward(self, field: Tensor, upsampling: Upsampling | None = None) -> Tensor:
        """With `upsampling` done first, the result is yet to be interleaved."""
        first = self.first
        weight, bias = upsampling.followed_by(first) if upsampling else (first.weight, first.bias)
        if self.last is None:
            return linear(field, weight, bias)
        output = perceptron(field.flatten(0, -2), weight, bias, self.last.weight)
        return (output + self.last.bias).view(*field.shape[:-1], -1)


def halved(shape: Sequence[int], times: int = 1) -> tuple[int, ...]:
    return tuple(-(-nodes // 2**times) for nodes in shape)


def interleave(children: Tensor, shape: Sequence[int]) -> Tensor:
    """Move the 2^dimension children in each node's channels to their places on `shape`."""
    batch, *coarse, _ = children.shape
    dimension = len(coarse)
    order = [side for axis in range(1, dimension + 1) for side in (axis, axis + dimension)]
    fine = children.view(batch, *coarse, *[2] * dimension, -1).permute(0, *order, -1)
    return fine.reshape(batch, *(2 * n for n in coarse), -1)[:, *map(slice, shape)]
