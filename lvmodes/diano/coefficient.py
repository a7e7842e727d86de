"""A coefficient of a PDE, fixed or learnt."""

from collections.abc import Collection, Sequence

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from lvmodes.errors import UsageError

NAMES = {"v": "velocity", "nu": "viscosity", "rho": "density"}


def learnt_among(
    known: Sequence[str], learn: str | Collection[str], option: str = "learn"
) -> list[str]:
    """The full names of the coefficients that `learn` lists, by name or by symbol."""
    words = [w.strip().lower() for w in (learn.split(",") if isinstance(learn, str) else learn)]
    names = sorted({NAMES.get(word, word) for word in words})
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"{option} takes {', '.join(known)}; not {unknown[0]!r}.")
    return names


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
