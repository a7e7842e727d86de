"""The examples that a model learns from: held on the device, or read one batch ahead."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

Batch = tuple[Tensor, ...]  # the first axis of each tensor runs over the examples
Load = Callable[[np.ndarray], Batch]  # from the numbers of some examples to their batch, on the CPU


class Examples(Protocol):
    def batches(self, groups: Sequence[np.ndarray]) -> Iterator[Batch]:
        """One batch on the device for each group of example numbers."""


class Streamed:
    """Loads the next batch on a thread while the model works on this one."""

    def __init__(self, load: Load, device: torch.device) -> None:
        self._load, self._device = load, device

    def batches(self, groups: Sequence[np.ndarray]) -> Iterator[Batch]:
        if not groups:
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._fetch, groups[0])
            for following in [*groups[1:], None]:
                batch = ahead.result()
                if following is not None:
                    ahead = reader.submit(self._fetch, following)
                yield tuple(part.to(self._device, non_blocking=True) for part in batch)

    def _fetch(self, group: np.ndarray) -> Batch:
        batch = self._load(group)
        if self._device.type != "cuda":
            return batch
        with torch.cuda.device(self._device):  # a new thread starts on the first GPU
            return tuple(part.pin_memory() for part in batch)


class Resident:
    """All the examples, on the device."""

    def __init__(self, tensors: Batch) -> None:
        self._tensors = tensors

    @classmethod
    def copy_of(cls, source: Examples, count: int, at_once: int) -> "Resident":
        """Examples 0 to `count` - 1 of `source`."""
        tensors: Batch = ()
        groups = even_groups(np.arange(count), at_once)
        for group, batch in zip(groups, source.batches(groups), strict=True):
            tensors = tensors or tuple(part.new_empty((count, *part.shape[1:])) for part in batch)
            for tensor, part in zip(tensors, batch, strict=True):
                tensor[group[0] : group[-1] + 1] = part
        return cls(tensors)

    def batches(self, groups: Sequence[np.ndarray]) -> Iterator[Batch]:
        for group in groups:
            numbers = torch.from_numpy(group).to(self._tensors[0].device)
            yield tuple(tensor.index_select(0, numbers) for tensor in self._tensors)


def even_groups(numbers: np.ndarray, most: int) -> list[np.ndarray]:
    """The fewest groups of at most `most`. Their sizes are even: a small last batch is noisy."""
    count = -(-len(numbers) // most)
    return [
        numbers[len(numbers) * group // count : len(numbers) * (group + 1) // count]
        for group in range(count)
    ]
