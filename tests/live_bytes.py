"""The memory of a training step on the path that CUDA takes, counted without a GPU."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lvmodes.diano.operator import build
from lvmodes.training.optimiser import Optimiser


class LiveBytes(TorchDispatchMode):
    """The `peak` of the bytes in the tensors that are made inside it and alive at one time."""

    def __init__(self):
        super().__init__()
        self.peak, self._sizes = 0, weakref.WeakKeyDictionary()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation is torch.ops.aten._local_scalar_dense.default and arguments[0].is_meta:
            return 0  # a meta tensor has no value; with this one, no solver stops early
        outputs = operation(*arguments, **options or {})
        for tensor in tree_leaves(outputs):
            if isinstance(tensor, torch.Tensor):
                self._sizes[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self._sizes.values()))
        return outputs


def step(design, shape, channels, batch, device):
    """Two passes and an update, as in the training loop. Returns the model and the last loss."""
    with torch.device(device):
        model = build(design, shape, channels)
        inputs = torch.randn(batch, channels, *shape)
        targets = torch.randn(batch, 1 if design.task == "fuse" else channels, *shape)
        mask, steps = torch.ones(batch, *shape, dtype=torch.bool), torch.ones(batch).long()
    optimiser, best = Optimiser(model, torch.float32), [p.clone() for p in model.parameters()]
    for _ in range(2):
        loss = model(inputs, mask, steps, targets, None)
        loss.backward()
    if device != "meta":  # which lacks the fused update
        optimiser.step(1e-3)
    del best
    return model, loss


def peak_of_step(*case):
    with LiveBytes() as live:
        model, _ = step(*case, "meta")
    return model, live.peak
