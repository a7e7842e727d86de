"""A grid as tiles of 8 nodes a side, ordered so that each convolution is one matrix product.

Within a tile the nodes follow a Z-curve: every run of 2^d values is a block of 2 nodes a side, at
each of the three levels. A convolution of kernel 2 and stride 2 then reads contiguous runs.
"""

import math

import numpy as np

LEVELS = 3
SIDE = 2**LEVELS


class Tiling:
    """The tiles for which `used`, over the lattice of tiles, is true. Edges are padded with 0."""

    def __init__(self, shape: tuple[int, ...], used: np.ndarray) -> None:
        self.shape, self.used = shape, used
        self.count, self.nodes = int(used.sum()), SIDE ** len(shape)
        size = math.prod(shape)
        # Padding points at one extra node, past the end of the grid.
        self._numbers = _tiled(np.arange(size).reshape(shape), size)[used.ravel()].ravel()
        self._places = np.full(size + 1, len(self._numbers))
        self._places[self._numbers] = np.arange(len(self._numbers))

    @classmethod
    def covering(cls, wanted: np.ndarray) -> "Tiling":
        """The tiles that hold any node at which `wanted` is true."""
        lattice = [-(-size // SIDE) for size in wanted.shape]
        return cls(wanted.shape, _tiled(wanted, False).any(axis=1).reshape(lattice))

    def to_tiles(self, fields: np.ndarray) -> np.ndarray:
        """(n, tile, node, field) from (n, field, *space)."""
        count, components = fields.shape[:2]
        padded = np.zeros((count, math.prod(self.shape) + 1, components), fields.dtype)
        padded[:, :-1] = fields.reshape(count, components, -1).swapaxes(1, 2)
        return padded.take(self._numbers, axis=1).reshape(count, self.count, self.nodes, components)

    def to_grid(self, tiles: np.ndarray) -> np.ndarray:
        """The reverse, with 0 outside the tiles."""
        count, components = len(tiles), tiles.shape[-1]
        padded = np.zeros((count, components, len(self._numbers) + 1), tiles.dtype)
        padded[..., :-1] = tiles.reshape(count, -1, components).swapaxes(1, 2)
        return padded.take(self._places[:-1], axis=2).reshape(count, components, *self.shape)


def _tiled(values: np.ndarray, padding: int) -> np.ndarray:
    """(tile, node along the Z-curve) from an array over space."""
    padded = np.pad(values, [(0, -size % SIDE) for size in values.shape], constant_values=padding)
    digits = padded.reshape(
        [part for size in padded.shape for part in (size // SIDE, *[2] * LEVELS)]
    )
    coarse_to_fine = np.arange(digits.ndim).reshape(values.ndim, -1).T.ravel()
    return digits.transpose(coarse_to_fine).reshape(-1, SIDE**values.ndim)
