"""One rank's share of the examples that go through a model together, and its random numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from lvmodes.training.team import Team


@dataclass(frozen=True)
class Share:
    """The `rows` of a pass over `whole` examples, of which `count` count.

    A rank that is left without any runs the first one at no weight. That keeps it in step with the
    others' random numbers and batch statistics.
    """

    whole: int
    rows: slice
    count: int

    @classmethod
    def of(cls, whole: int, team: Team) -> "Share":
        start, stop = (-(-whole * rank // team.size) for rank in (team.rank, team.rank + 1))
        return cls(whole, slice(start, stop) if stop > start else slice(0, 1), stop - start)

    def pick(self, numbers: np.ndarray, look_back: bool) -> np.ndarray:
        """With `look_back`, a part of a pass starts one early: before the first comes the last."""
        early = look_back and self.count < self.whole
        return numbers[np.arange(self.rows.start - early, self.rows.stop)]


@dataclass(frozen=True)
class Noise:
    """Numbers over (example, *shape), drawn on the CPU for the whole pass and then shared out.

    So they depend on neither the number of ranks nor the device.
    """

    generator: Generator
    share: Share

    def normal(self, device: torch.device, *shape: int) -> Tensor:
        return self._draw(torch.randn, shape).to(device)

    def uniform(self, device: torch.device, *shape: int) -> Tensor:
        return self._draw(torch.rand, shape).to(device)

    def _draw(self, law: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        draws = law((self.share.whole, *shape), generator=self.generator, device="cpu")
        return draws[self.share.rows]
