"""The work that a layer does at every node, in tiles that fit the cache, with its own gradients.

Run layer by layer, this work is bound by memory: a field of 32 or 128 channels is written, kept
and read again at each step. Here only the inputs are kept, and the backward pass redoes each tile.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable
from torch.nn.functional import gelu, linear

_CPU_TILE_VALUES = 2**18  # for each thread
_GPU_TILE_VALUES = 2**26  # enough to hide the cost of launching a kernel
_LIVE_TILES = 8  # at one time in a backward pass
_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")

_through_gelu = torch.ops.aten.gelu_backward


class Perceptron(Function):
    """gelu(rows first' + bias) last', from rows (n, width).

    `first` may hold the hidden layers of several outputs, one after the other; `last` serves each.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, first: Tensor, bias: Tensor, last: Tensor) -> Tensor:
        ctx.save_for_backward(rows, first, bias, last)
        tiles = torch.split(rows, max(_tile_values(rows) // len(first), 1))
        hidden = (gelu(_linear(tile, first, bias)).view(-1, last.shape[1]) for tile in tiles)
        return torch.cat([linear(layer, last) for layer in hidden])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, ...]:
        rows, first, bias, last = ctx.saved_tensors
        d_rows, d_first, d_bias, d_last = [], *map(torch.zeros_like, (first.T, bias, last))
        size = max(_tile_values(rows) // len(first), 1)
        d_tiles = torch.split(d_output, size * len(first) // last.shape[1])
        for tile, d_tile in zip(torch.split(rows, size), d_tiles, strict=True):
            hidden = _linear(tile, first, bias)
            d_last.addmm_(d_tile.T, gelu(hidden).view(len(d_tile), -1))
            d_active = d_tile * last if len(last) == 1 else d_tile @ last
            d_hidden = _through_gelu(d_active.view_as(hidden), hidden)
            d_rows.append(_linear(d_hidden, first.T))
            d_first += _linear(tile.T, d_hidden.T)
            d_bias += d_hidden.sum(0)
        return torch.cat(d_rows), d_first.T, d_bias, d_last


class BlockTail(Function):
    """gelu(gelu(synthesis waves) outer' + bias + field skip'), averaged in pairs if `pooled`.

    `field` is (batch, *space, channel). `waves` (batch, 2 modes, *space[1:], width) lacks only the
    inverse transform along the first axis, `synthesis` (nodes, 2 modes). Pooling needs even sides.
    """

    @staticmethod
    def forward(ctx: Any, pooled: bool, *inputs: Tensor) -> Tensor:
        ctx.pooled = pooled
        ctx.save_for_backward(*inputs)
        field, waves, synthesis, outer, bias, skip = inputs
        shape = [nodes // (1 + pooled) for nodes in field.shape[1:-1]]
        output = field.new_empty(len(field), *shape, len(outer))
        for examples, planes, output_planes in _tiles(field, len(outer), pooled):
            tile = field[examples, planes]
            *_, mixed = _mix(tile, waves[examples], synthesis[planes], outer, bias, skip)
            active = gelu(mixed).view(*tile.shape[:-1], -1)
            output[examples, output_planes] = _pair_sums(active) if pooled else active
        return output.div_(2 ** len(shape)) if pooled else output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        field, waves, synthesis, outer, bias, skip = ctx.saved_tensors
        d_field = torch.empty_like(field) if ctx.needs_input_grad[1] else None
        d_waves, d_outer, d_bias, d_skip = map(torch.zeros_like, (waves, outer, bias, skip))
        for examples, planes, output_planes in _tiles(field, len(outer), ctx.pooled):
            tile, lines = field[examples, planes], synthesis[planes]
            hidden, active, mixed = _mix(tile, waves[examples], lines, outer, bias, skip)
            d_tile = d_output[examples, output_planes]
            d_tile = _share_out(d_tile) if ctx.pooled else d_tile
            d_mixed = _through_gelu(d_tile.reshape(mixed.shape), mixed)
            d_outer.addmm_(d_mixed.T, active)
            d_bias += d_mixed.sum(0)
            d_skip += (tile.flatten(0, -2).T @ d_mixed).T
            d_hidden = _through_gelu(_linear(d_mixed, outer.T), hidden)
            d_waves[examples].flatten(2).baddbmm_(
                lines.T.expand(len(tile), -1, -1), d_hidden.view(len(tile), len(lines), -1)
            )
            if d_field is not None:
                d_field[examples, planes] = _linear(d_mixed, skip.T).view(tile.shape)
        return None, d_field, d_waves, None, d_outer, d_bias, d_skip


perceptron: Callable[..., Tensor] = Perceptron.apply
block_tail: Callable[..., Tensor] = BlockTail.apply


def gpu_scratch_bytes(values: int) -> int:
    """What the tiles take on a GPU, if the widest layer of a pass has so many float32 `values`."""
    return 4 * _LIVE_TILES * min(values, _GPU_TILE_VALUES)


def _mix(
    tile: Tensor, waves: Tensor, synthesis: Tensor, outer: Tensor, bias: Tensor, skip: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The hidden layer before and after its GELU, and the sum of both branches: (nodes, width)."""
    hidden = torch.bmm(synthesis.expand(len(tile), -1, -1), waves.flatten(2)).view(-1, len(outer))
    active = gelu(hidden)
    return hidden, active, _linear(active, outer, bias).addmm_(tile.flatten(0, -2), skip.T)


def _tiles(field: Tensor, width: int, pooled: bool) -> Iterator[tuple[slice, slice, slice]]:
    """The examples of each tile, and its planes across the first axis in `field` and the output."""
    batch, planes, *rest, _ = field.shape
    thickness = 2 * max(_tile_values(field) // (2 * width * math.prod(rest)), 1)
    examples, shrink = max(thickness // planes, 1), 1 + pooled
    for first, start in itertools.product(range(0, batch, examples), range(0, planes, thickness)):
        stop = start + thickness
        yield (
            slice(first, first + examples),
            slice(start, stop),
            slice(start // shrink, stop // shrink),
        )


def _pair_sums(field: Tensor) -> Tensor:
    for axis in range(1, field.ndim - 1):
        field = torch.add(*torch.unflatten(field, axis, (-1, 2)).unbind(axis + 1))
    return field


def _share_out(d_coarse: Tensor) -> Tensor:
    """The gradient of an average over pairs of nodes along every axis of space."""
    batch, *shape, width = d_coarse.shape
    parents = (d_coarse / 2 ** len(shape)).reshape(batch, *_each_with(shape, 1), width)
    return parents.expand(batch, *_each_with(shape, 2), width)


def _each_with(shape: list[int], children: int) -> list[int]:
    return [size for nodes in shape for size in (nodes, children)]


def _tile_values(field: Tensor) -> int:
    return _CPU_TILE_VALUES * torch.get_num_threads() if field.is_cpu else _GPU_TILE_VALUES


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """rows weight' + bias. On AMD processors oneDNN is twice as fast as MKL, torch's default."""
    if _HAS_ONEDNN and rows.is_cpu and rows.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return linear(rows, weight, bias)
