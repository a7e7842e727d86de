"""The autoencoders that the DIANO paper compares itself with (its Appendix A), in 2D and 3D."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lvmodes.diano.model import Model, Prediction
from lvmodes.errors import UsageError

_DENSE_WIDTHS = (2048, 512, 128)
_CONVOLUTION_WIDTHS = (64, 128, 256, 128, 64)
_UNET_WIDTHS = (64, 128, 256, 512, 1024)


class DenseAutoencoder(Model):
    """NN-AE: dense layers with ReLU between them, down to `rank` numbers and back."""

    compression = None
    values_per_node = 8

    def __init__(self, shape: Sequence[int], channels: int, rank: int) -> None:
        super().__init__()
        widths = (channels * math.prod(shape), *_DENSE_WIDTHS, rank)
        self.encoder, self.decoder = (
            _between([_Dense(*pair) for pair in pairwise(order)], nn.ReLU)
            for order in (widths, widths[::-1])
        )

    def predict(self, inputs: Tensor, mask: Tensor, steps: Tensor) -> Prediction:
        latent = self.encoder(inputs.flatten(1))
        return Prediction(latent, latent, self.decoder(latent).view(inputs.shape))


class ConvolutionalAutoencoder(Model):
    """CNN-AE: three convolutions of stride 2 and three of stride 1, mirrored, with SiLU."""

    compression: int = 8
    centred = False  # a padded kernel of 3 with stride 2 centres on the even nodes
    values_per_node = 400

    def __init__(self, shape: Sequence[int], channels: int) -> None:
        super().__init__()
        convolution, transposed = _layer("Conv", shape), _layer("ConvTranspose", shape)
        widths = pairwise((channels, *_CONVOLUTION_WIDTHS, channels))
        layers = list(zip(widths, (2, 2, 2, 1, 1, 1), strict=True))
        self.encoder = _between(
            [convolution(a, b, 3, stride, 1) for (a, b), stride in layers], nn.SiLU
        ).append(nn.SiLU())
        self.decoder = _between(
            [transposed(b, a, 3, stride, 1, stride - 1) for (a, b), stride in layers[::-1]], nn.SiLU
        )

    def predict(self, inputs: Tensor, mask: Tensor, steps: Tensor) -> Prediction:
        latent = self.encoder(inputs)
        return Prediction(latent, latent, _cropped(self.decoder(latent), inputs))


class UNet(Model):
    """The paper's CNO, which is a U-Net. Its skip connections pass by the compression.

    The latent that it reports is the mean over the channels of its coarsest level.
    """

    compression: int = 16
    values_per_node = 2500

    def __init__(self, shape: Sequence[int], channels: int) -> None:
        super().__init__()
        if max(shape) <= self.compression:  # batch normalisation needs two values
            raise UsageError(f"--model cno needs over {self.compression} nodes along some axis.")
        convolution, norm = _layer("Conv", shape), _layer("BatchNorm", shape)

        def block(before: int, after: int) -> nn.Sequential:
            first, second = convolution(before, after, 3, 1, 1), convolution(after, after, 3, 1, 1)
            return nn.Sequential(first, norm(after), nn.ReLU(), second, norm(after), nn.ReLU())

        rising = list(pairwise(_UNET_WIDTHS[::-1]))
        self.pool = _layer("MaxPool", shape)(2, ceil_mode=True)
        self.down = nn.ModuleList(block(*pair) for pair in pairwise((channels, *_UNET_WIDTHS)))
        self.spread = nn.ModuleList(_layer("ConvTranspose", shape)(*pair, 2, 2) for pair in rising)
        self.up = nn.ModuleList(block(*pair) for pair in rising)
        self.last = convolution(_UNET_WIDTHS[0], channels, 1)

    def predict(self, inputs: Tensor, mask: Tensor, steps: Tensor) -> Prediction:
        levels: list[Tensor] = []
        for block in self.down:
            levels.append(block(self.pool(levels[-1]) if levels else inputs))
        field = levels.pop()
        latent = field.mean(1, keepdim=True)
        for spread, block, skip in zip(self.spread, self.up, levels[::-1], strict=True):
            field = block(torch.cat([skip, _cropped(spread(field), skip)], 1))
        return Prediction(latent, latent, self.last(field))


class _Dense(nn.Module):
    """A linear layer that the optimiser leaves to Adam: Muon would take seconds on each."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        layer = nn.Linear(before, after)
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.linear(rows, self.weight, self.bias)


def _layer(name: str, shape: Sequence[int]) -> Callable[..., nn.Module]:
    return getattr(nn, f"{name}{len(shape)}d")


def _between(layers: Sequence[nn.Module], activation: type[nn.Module]) -> nn.Sequential:
    return nn.Sequential(*[part for layer in layers for part in (layer, activation())][:-1])


def _cropped(field: Tensor, like: Tensor) -> Tensor:
    return field[:, :, *map(slice, like.shape[2:])]
