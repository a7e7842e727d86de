"""The Fourier encoder and decoder. They take and return (batch, channel, *space), on any grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lvmodes.diano.layers import FourierBlock, Projection, Upsampling, dense, halved, interleave


@dataclass(frozen=True)
class Sizes:
    shape: tuple[int, ...]  # of the training grid
    channels: int = 1  # of the field, and of its latent
    modes: int = 8
    compression: int = 4  # along each axis; a power of 2
    width: int = 32
    collapse: int | None = None  # the axis of space that the latent lacks

    @property
    def halvings(self) -> int:
        return self.compression.bit_length() - 1


class Encoder(nn.Module):
    """Lift the field and its coordinates; a block and an average for each halving; project."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.lift = dense(sizes.channels + len(sizes.shape) + 1, sizes.width, bias=False)
        self.blocks = nn.ModuleList(
            FourierBlock(sizes.width, sizes.modes, halved(sizes.shape, level))
            for level in range(max(sizes.halvings, 1))
        )
        self.projection = Projection(sizes.width, sizes.channels)

    def forward(self, field: Tensor) -> Tensor:
        field = _with_coordinates(field.movedim(1, -1))
        for level, block in enumerate(self.blocks):
            field = block(field, None if level else self.lift, pooled=self.sizes.halvings > 0)
        if self.sizes.collapse is not None:
            field = field.mean(1 + self.sizes.collapse)
        return self.projection(field).movedim(-1, 1)


class Decoder(nn.Module):
    """Lift the latent; a block and a transposed convolution for each halving; project."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, dimension = sizes, len(sizes.shape)
        self.lift: nn.Linear | Restoration
        if sizes.collapse is None:
            self.lift = dense(sizes.channels + 1, sizes.width, bias=False)
        else:
            self.lift = Restoration(sizes, sizes.collapse)
        levels = range(sizes.halvings, 0, -1)
        self.blocks = nn.ModuleList(
            FourierBlock(sizes.width, sizes.modes, halved(sizes.shape, level))
            for level in levels or [0]
        )
        self.upsamplings = nn.ModuleList(Upsampling(sizes.width, dimension) for _ in levels)
        self.projection = Projection(sizes.width, sizes.channels, hidden=dimension < 3)

    def forward(self, latent: Tensor, shape: Sequence[int]) -> Tensor:
        """The field on the grid of `shape` that was encoded."""
        latent, halvings = _with_ones(latent.movedim(1, -1)), self.sizes.halvings
        if isinstance(self.lift, Restoration):
            field = self.blocks[0](self.lift(latent, halved(shape, halvings)))
        else:
            field = self.blocks[0](latent, self.lift)
        for level in range(1, halvings):
            finer = self.upsamplings[level - 1](field, halved(shape, halvings - level))
            field = self.blocks[level](finer)
        if not halvings:
            return self.projection(field).movedim(-1, 1)
        return interleave(self.projection(field, self.upsamplings[-1]), shape).movedim(-1, 1)


class Restoration(nn.Module):
    """Brings a collapsed axis back: a transposed convolution whose kernel spans that axis."""

    def __init__(self, sizes: Sizes, axis: int) -> None:
        super().__init__()
        self._axis, nodes = axis, halved(sizes.shape, sizes.halvings)[axis]
        self.profiles = nn.Parameter(torch.randn(sizes.channels + 1, sizes.width, nodes) / 2)

    def forward(self, latent: Tensor, shape: Sequence[int]) -> Tensor:
        profiles = nn.functional.interpolate(self.profiles, shape[self._axis], mode="linear")
        return torch.tensordot(latent, profiles.mT, 1).movedim(-2, 1 + self._axis).contiguous()


def _with_ones(field: Tensor) -> Tensor:
    """A last channel of ones, whose weights are the bias of the lifting layer."""
    return nn.functional.pad(field, (0, 1), value=1.0)


def _with_coordinates(field: Tensor) -> Tensor:
    """Append the position of each cell's centre, from -1 to 1, and ones."""
    batch, *shape, _ = field.shape
    axes = [torch.arange(1 - n, n, 2, dtype=field.dtype, device=field.device) / n for n in shape]
    positions = _with_ones(torch.stack(torch.meshgrid(axes, indexing="ij"), -1))
    return torch.cat([field, positions.expand(batch, *positions.shape)], -1)
