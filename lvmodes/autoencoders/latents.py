"""What a trained autoencoder's latents do: which are alive, their ranking, and their modes.

To freeze a latent is to hold it at its mean over the training snapshots.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from lvmodes.autoencoders.base import MEAN_ENERGY, Autoencoder, squared_error
from lvmodes.training.device import Execution
from lvmodes.training.examples import Examples, even_groups

DEAD_SHARE = 1e-6


class Latents:
    """The codes of the first `count` examples, which are the training snapshots."""

    @torch.no_grad()
    def __init__(
        self, network: Autoencoder, examples: Examples, count: int, execution: Execution
    ) -> None:
        self._network, self._examples, self._execution = network, examples, execution
        self._groups = even_groups(np.arange(count), execution.micro_batch)
        dtype = next(network.parameters()).dtype
        self._codes = [network.encode(snapshots.to(dtype)) for snapshots in self._snapshots()]
        self.codes = torch.vstack(self._codes)
        self.rank = self.codes.shape[1]
        self.centre, self.deviation = self.codes.mean(dim=0), self.codes.std(dim=0, correction=0)

    @torch.no_grad()
    def difference(self, latent: int) -> np.ndarray:
        """The decoder's change from one deviation below the mean code to one above."""
        probes = self.centre.repeat(2, 1)
        probes[0, latent] += self.deviation[latent]
        probes[1, latent] -= self.deviation[latent]
        ahead, behind = self._network.decode(probes)
        return (ahead - behind).numpy(force=True)

    @torch.no_grad()
    def live(self) -> np.ndarray:
        """Whether freezing each latent changes the output by `DEAD_SHARE` of the inputs' energy."""
        changes = np.zeros(self.rank)
        for codes in self._codes:
            whole = self._network.decode(codes)
            for latent in range(self.rank):
                others = [other for other in range(self.rank) if other != latent]
                changes[latent] += (self._decode(codes, others) - whole).square().sum().item()
        return changes >= DEAD_SHARE * MEAN_ENERGY * len(self.codes)

    def ranking(self, live: np.ndarray, shortlist: int) -> tuple[np.ndarray, np.ndarray]:
        """The latents in greedy order, dead ones last, and the share of the energy that each adds.

        A round tries the `shortlist` latents that added the most when they were last tried.
        The first latent adds to the training mean, from which the decoded mean code can be far.
        """
        gains = np.zeros(self.rank)
        order: list[int] = []
        waiting, (error,) = np.flatnonzero(live).tolist(), self._errors([[]])
        excess = error - MEAN_ENERGY
        while waiting:
            tried = waiting[:shortlist] if order else waiting
            gains[tried] = error - self._errors([[*order, latent] for latent in tried])
            order.append(max(tried, key=gains.__getitem__))
            error -= gains[order[-1]]
            waiting = sorted(set(waiting) - {order[-1]}, key=lambda latent: -gains[latent])
        gains[order[:1]] -= excess
        ranked = np.array(order + np.flatnonzero(~live).tolist())
        return ranked, gains[ranked] / MEAN_ENERGY

    @torch.no_grad()
    def _errors(self, selections: Sequence[Sequence[int]]) -> np.ndarray:
        """The mean |x - rebuilt|^2 for each selection of latents, with the others frozen."""
        totals = np.zeros(len(selections))
        with self._execution.autocast():
            for codes, snapshots in zip(self._codes, self._snapshots(), strict=True):
                for number, kept in enumerate(selections):
                    error = squared_error(self._decode(codes, kept), snapshots)
                    totals[number] += error.item() * len(codes)
        return totals / len(self.codes)

    def _decode(self, codes: Tensor, kept: Sequence[int]) -> Tensor:
        free = np.zeros(self.rank, bool)
        free[list(kept)] = True
        return self._network.decode(
            codes.where(torch.from_numpy(free).to(codes.device), self.centre)
        )

    def _snapshots(self) -> Iterator[Tensor]:
        return (batch[0] for batch in self._examples.batches(self._groups))
