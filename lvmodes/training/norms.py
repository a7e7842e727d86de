"""Batch normalisation over the examples of all ranks. torch's SyncBatchNorm needs GPUs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import Function, once_differentiable
from torch.nn.functional import batch_norm

from lvmodes.training.team import Team

Norm = nn.modules.batchnorm._BatchNorm


@contextmanager
def synchronised(norms: Sequence[Norm], team: Team, counted: bool) -> Iterator[None]:
    """Make those of `norms` that train use all ranks' examples: this one's only if `counted`."""
    shared = [norm for norm in norms if norm.training] if team.size > 1 else []
    for norm in shared:
        vars(norm)["forward"] = partial(normalise, norm, team, counted)
    try:
        yield
    finally:
        for norm in shared:
            del vars(norm)["forward"]


def normalise(norm: Any, team: Team, counted: bool, values: Tensor) -> Tensor:
    """What `norm` does in training, had it the `values` of all ranks."""
    with torch.no_grad():
        # The two buffers only make the statistics of bfloat16 values come out in float32.
        unused = torch.zeros_like(norm.weight), torch.zeros_like(norm.weight)
        own = torch.stack(torch.batch_norm_update_stats(values, *unused, 0.0)).cpu().double()
        moments = torch.stack([torch.ones_like(own[0]), own[0], own[1] + own[0].square()])
        sums = team.add_up(moments * (counted * values.numel() // values.shape[1]))
        count, (mean, square) = sums[0, 0].item(), sums[1:] / sums[0]
        mean, variance = torch.stack([mean, (square - mean.square()).clamp(min=0)]).to(norm.weight)
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)
        norm.num_batches_tracked += 1
    statistics = mean, variance, norm.eps, count
    return _Normalisation.apply(values, norm.weight, norm.bias, statistics, team, counted)  # type: ignore[no-untyped-call]


class _Normalisation(Function):
    """The statistics depend on every rank's values, so the gradient has two sums over all ranks."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, *context: Any) -> Tensor:
        ctx.save_for_backward(values, weight)
        ctx.context = context
        mean, variance, epsilon, _ = context[0]
        return batch_norm(values, mean, variance, weight, bias, eps=epsilon)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        values, weight = ctx.saved_tensors
        (mean, variance, epsilon, count), team, counted = ctx.context
        inverse, wanted = (variance + epsilon).rsqrt(), [False, True, True]
        _, d_weight, d_bias = torch.ops.aten.native_batch_norm_backward(
            d_output, values, weight, None, None, mean, inverse, True, epsilon, wanted
        )
        sums = team.add_up(torch.stack([d_weight, d_bias]).cpu()).to(weight)
        gain = weight * inverse * counted
        slope, offset = -gain * sums / count
        d_values = batch_norm(values, mean, variance, slope, offset, eps=epsilon)
        d_values.addcmul_(d_output, gain.view(-1, *[1] * (values.ndim - 2)))
        return d_values, d_weight, d_bias, None, None, None
