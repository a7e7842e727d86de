"""A coefficient of a PDE, fixed or learnt."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn


class Coefficient(nn.Module):
    """Calling it gives its value. A `positive` one is learnt as a logarithm, and so stays so."""

    start: Tensor
    change: Tensor

    def __init__(self, value: ArrayLike, *, learnt: bool, positive: bool = False) -> None:
        super().__init__()
        self._positive = positive
        self.register_buffer("start", torch.tensor(value, dtype=torch.float64))
        if learnt:
            self.change = nn.Parameter(torch.zeros(self.start.shape))
        else:
            self.register_buffer("change", torch.zeros(self.start.shape))

    def forward(self) -> Tensor:
        change = self.change.to(self.start.dtype)
        return self.start * change.exp() if self._positive else self.start + change
