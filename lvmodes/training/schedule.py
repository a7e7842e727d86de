"""The learning rate, and when to stop: a warm-up, a hold, and a linear cool-down to zero.

The hold ends early once the validation loss stalls. Stopping outright at that point would keep
weights that still jitter with the full learning rate.
"""

import math
from dataclasses import dataclass

from lvmodes.errors import UsageError, check_positive

_WARM_UP_EPOCHS = 3
_COOLING_SHARE = 0.4  # of all the epochs that are run
_WORTHWHILE_GAIN = 0.001


@dataclass(frozen=True)
class Recipe:
    """All that decides a run besides the model and the examples."""

    epochs: int  # at most
    batch_size: int
    learning_rate: float
    patience: int  # epochs without a gain in validation that end the hold
    seed: int

    def __post_init__(self) -> None:
        check_positive({name: value for name, value in vars(self).items() if name != "seed"})
        if not 0 <= self.seed < 2**63:
            raise UsageError(f"--seed must be from 0 to 2^63 - 1, not {self.seed}.")


class Schedule:
    """Follows from the recipe and the losses alone, so replaying them resumes it."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.epoch = 0  # the number that are finished
        self.cooling_from = int((1 - _COOLING_SHARE) * recipe.epochs)
        self.end = recipe.epochs
        self._lowest, self._last_gain = math.inf, 0

    def record(self, validation_loss: float) -> None:
        """Finish an epoch."""
        self.epoch += 1
        if validation_loss < (1 - _WORTHWHILE_GAIN) * self._lowest:
            self._lowest, self._last_gain = validation_loss, self.epoch
        stalled = self.epoch - self._last_gain >= self._recipe.patience
        if stalled and self.epoch < self.cooling_from:
            self.cooling_from = self.epoch
            self.end = min(math.ceil(self.epoch / (1 - _COOLING_SHARE)), self.end)

    def learning_rate(self, within: float) -> float:
        """The rate at the share `within` of the current epoch."""
        now = self.epoch + within
        rising = now / min(_WARM_UP_EPOCHS, self._recipe.epochs / 10)
        falling = (self.end - now) / (self.end - self.cooling_from)
        return self._recipe.learning_rate * min(rising, falling, 1)
