"""Spectral convolution by truncated Fourier transforms, done as real matrix products.

With few modes this is several times cheaper than an FFT, whose output is mostly thrown away.
Fields lie over (batch, *space, channel), and spectra over (batch, *wavenumber, 2, channel), where
2 is the real and the imaginary part. In that layout no product needs a transposed copy.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn


def wavenumbers(axis: int, nodes: int, modes: int) -> range:
    """Those of -modes to modes - 1 that the grid holds. A real field needs only k_x >= 0."""
    if axis == 0:
        return range(min(modes, nodes // 2 + 1))
    return range(-min(modes, nodes // 2), min(modes, (nodes + 1) // 2))


def to_spectrum(field: Tensor, modes: int) -> Tensor:
    """The mean over space of field * exp(-2 pi i k.x), which is the same on any grid."""
    batch, *shape, channels = field.shape
    kept: list[int] = []
    for axis, nodes in enumerate(shape):
        matrix, _ = _transforms(axis, nodes, modes, field.dtype, field.device)
        field = _multiply(matrix, field.reshape(batch * math.prod(kept), matrix.shape[1], -1))
        kept.append(len(matrix) // 2)
    return field.view(batch, *kept, 2, channels)


def to_waves(spectrum: Tensor, shape: Sequence[int], modes: int) -> tuple[Tensor, Tensor]:
    """The inverse transform onto a grid of `shape`, but for its last and largest product.

    The field is the matrix `synthesis` (shape[0], 2 modes) applied along the second axis of
    `waves` (batch, 2 modes, *shape[1:], channel). Returns `waves` and `synthesis`.
    """
    batch, *kept, _, channels = spectrum.shape
    for axis in reversed(range(len(shape))):
        _, matrix = _transforms(axis, shape[axis], modes, spectrum.dtype, spectrum.device)
        if axis:
            lines = spectrum.reshape(batch * math.prod(kept[:axis]), matrix.shape[1], -1)
            spectrum = _multiply(matrix, lines)
    return spectrum.reshape(batch, -1, *shape[1:], channels), matrix


class SpectralWeights(nn.Module):
    """One complex matrix (width, width) for each wavenumber that a grid of `shape` holds.

    On a coarser grid the highest are left out; on a finer grid the new wavenumbers get none.
    """

    def __init__(self, width: int, modes: int, shape: Sequence[int]) -> None:
        super().__init__()
        self._held = [wavenumbers(axis, nodes, modes) for axis, nodes in enumerate(shape)]
        self._modes = modes
        self.weight = nn.Parameter(torch.empty(*map(len, self._held), 2, width, width))
        if not self.weight.is_meta:  # where drawing would load torch's compiler, for half a second
            nn.init.normal_(self.weight, std=1 / width)

    def forward(self, spectrum: Tensor, shape: Sequence[int]) -> Tensor:
        """Mix the channels of the spectrum of a field on a grid of `shape`."""
        batch, width = len(spectrum), spectrum.shape[-1]
        real, imaginary = spectrum.view(batch, -1, 2, width).permute(2, 1, 0, 3)
        # (a + ib)(A + iB): the row [a, -b] gives the real part and [b, a] the imaginary one.
        rows = torch.stack([real, -imaginary, imaginary, real], 2).view(-1, 2 * batch, 2 * width)
        mixed = torch.bmm(rows, self._weight_on(shape).reshape(-1, 2 * width, width))
        return mixed.view(-1, batch, 2 * width).transpose(0, 1).reshape(spectrum.shape)

    def _weight_on(self, shape: Sequence[int]) -> Tensor:
        padding = [0] * 6
        for axis, held in reversed(list(enumerate(self._held))):
            wanted = wavenumbers(axis, shape[axis], self._modes)
            padding += [held.start - wanted.start, wanted.stop - held.stop]
        return nn.functional.pad(self.weight, padding) if any(padding) else self.weight


def _multiply(matrix: Tensor, lines: Tensor) -> Tensor:
    # matmul would fold the batch into one product, at the price of two transposed copies.
    return torch.bmm(matrix.expand(len(lines), -1, -1), lines)


@lru_cache(maxsize=256)
def _transforms(
    axis: int, nodes: int, modes: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The real matrices from (part, node) to (wavenumber, part) along one axis, and back.

    Along the first axis the field has no imaginary part.
    """
    k = np.array(wavenumbers(axis, nodes, modes))
    angle = 2 * np.pi / nodes * np.outer(k, np.arange(nodes))
    cos, sin = np.cos(angle), np.sin(angle)
    if axis == 0:
        forward = np.stack([cos, -sin], 1).reshape(-1, nodes)
        with_conjugate = np.where((k == 0) | (2 * k == nodes), 1, 2)
        back = forward.T * with_conjugate.repeat(2)
    else:
        forward = np.stack([cos, sin, -sin, cos], 1).reshape(-1, 2 * nodes)
        back = forward.T
    with torch.inference_mode(False):  # the cache outlives the caller's mode
        return (
            torch.tensor(forward / nodes, dtype=dtype, device=device),
            torch.tensor(back, dtype=dtype, device=device).contiguous(),
        )
