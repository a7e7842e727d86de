"""The layers of the Fourier encoder and decoder, on fields over (batch, *space, channel).

Linear maps that follow each other are multiplied out first, or applied to the few Fourier modes.
The function is the same, and far less of the work is done at every node.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

from lvmodes.diano.spectral import SpectralWeights, to_field, to_spectrum, wavenumbers

PROJECTION_WIDTH = 128


class FourierBlock(nn.Module):
    """gelu(outer(gelu(inner(spectral convolution of x))) + skip(x))."""

    def __init__(self, width: int, modes: int, shape: Sequence[int]) -> None:
        super().__init__()
        self._modes = modes
        self.spectral = SpectralWeights(width, modes, shape)
        self.inner, self.outer = nn.Linear(width, width), nn.Linear(width, width)
        self.skip = nn.Linear(width, width, bias=False)

    def forward(self, field: Tensor, lift: nn.Linear | None = None) -> Tensor:
        """The block of `lift(field)`, if there is a `lift`. It must have no bias."""
        shape, skip = field.shape[1:-1], self.skip.weight
        spectrum = to_spectrum(field, self._modes)
        if lift:
            spectrum, skip = lift(spectrum), skip @ lift.weight
        spectrum = linear(self.spectral(spectrum, shape), self.inner.weight)
        mean = [wavenumbers(axis, n, self._modes).index(0) for axis, n in enumerate(shape)]
        spectrum[:, *mean, 0] += self.inner.bias
        hidden = gelu(to_field(spectrum, shape, self._modes))
        mixed = self.outer(hidden.flatten(0, -2)).addmm_(field.flatten(0, -2), skip.T)
        return gelu(mixed).view(hidden.shape)


class Upsampling(nn.Module):
    """A transposed convolution with kernel 2 and stride 2."""

    def __init__(self, width: int, dimension: int) -> None:
        super().__init__()
        self.spread = nn.Linear(width, 2**dimension * width, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, field: Tensor, shape: Sequence[int]) -> Tensor:
        return interleave(self.spread(field), shape) + self.bias

    def followed_by(self, layer: nn.Linear) -> tuple[Tensor, Tensor]:
        """The weight and the bias that do both layers at once, before `interleave`."""
        children = self.spread.weight.unflatten(0, (-1, len(self.bias)))
        return (layer.weight @ children).flatten(0, 1), layer(self.bias).repeat(len(children))


class Projection(nn.Module):
    """From the width to the output channels: through a hidden layer, or else linearly."""

    def __init__(self, width: int, channels: int, hidden: bool = True) -> None:
        super().__init__()
        self.first = nn.Linear(width, PROJECTION_WIDTH if hidden else channels)
        self.last = nn.Linear(PROJECTION_WIDTH, channels) if hidden else None

    def forward(self, field: Tensor, upsampling: Upsampling | None = None) -> Tensor:
        """With `upsampling` done first, the result is yet to be interleaved."""
        first = self.first
        weight, bias = upsampling.followed_by(first) if upsampling else (first.weight, first.bias)
        projected = linear(field, weight, bias)
        if self.last is None:
            return projected
        return self.last(gelu(projected).unflatten(-1, (-1, PROJECTION_WIDTH))).flatten(-2)


def halve(field: Tensor) -> Tensor:
    """Average pairs of nodes along every axis of space. An odd last node stays as it is."""
    for axis in range(1, field.ndim - 1):
        if field.shape[axis] % 2:
            field = torch.cat([field, field.narrow(axis, -1, 1)], axis)
    pooling = {
        3: nn.functional.avg_pool1d,
        4: nn.functional.avg_pool2d,
        5: nn.functional.avg_pool3d,
    }
    return pooling[field.ndim](field.movedim(-1, 1), 2).movedim(1, -1)


def halved(shape: Sequence[int], times: int = 1) -> tuple[int, ...]:
    return tuple(-(-nodes // 2**times) for nodes in shape)


def interleave(children: Tensor, shape: Sequence[int]) -> Tensor:
    """Move the 2^dimension children in each node's channels to their places on `shape`."""
    batch, *coarse, _ = children.shape
    dimension = len(coarse)
    order = [side for axis in range(1, dimension + 1) for side in (axis, axis + dimension)]
    fine = children.view(batch, *coarse, *[2] * dimension, -1).permute(0, *order, -1)
    return fine.reshape(batch, *(2 * n for n in coarse), -1)[:, *map(slice, shape)]
