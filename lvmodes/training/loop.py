"""The one training loop.

A model is a module whose `forward(*batch, noise)` returns the mean loss of a batch. For the
training loss, `noise` is the generator for its random numbers; for the validation loss, None.
Each epoch's order and noise follow from the seed and the epoch's number, so a resumed run equals
an unbroken one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lvmodes.errors import DivergenceError
from lvmodes.training.checkpoint import Checkpoint
from lvmodes.training.device import Execution
from lvmodes.training.examples import Batch, Examples, even_groups
from lvmodes.training.optimiser import Optimiser
from lvmodes.training.schedule import Recipe, Schedule

# A training loss beyond these multiples of the untrained model's has diverged.
_WORST_ON_THE_WAY = 1e3
_WORST_AT_THE_END = 2.0


class Losses(NamedTuple):
    training: float
    validation: float


class Trainer:
    """Trains `model` in place on the examples numbered `training`.

    With no `validation` examples, the training examples stand in for them.
    """

    def __init__(
        self,
        model: nn.Module,
        examples: Examples,
        training: np.ndarray,
        validation: np.ndarray,
        recipe: Recipe,
        execution: Execution,
    ) -> None:
        self.history: list[Losses] = []  # of the untrained model, then after each epoch
        self.schedule = Schedule(recipe)
        self._model, self._examples = model.to(execution.device), examples
        self._training, self._validation = training, validation if len(validation) else training
        self._recipe, self._execution = recipe, execution
        self._optimiser = Optimiser(model, execution.dtype)
        self._noise = torch.Generator(execution.device)
        self._norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
        self._weights: dict[str, Tensor] = model.state_dict()
        self._best = {name: tensor.clone() for name, tensor in self._weights.items()}

    @property
    def best_epoch(self) -> int:
        return min(range(len(self.history)), key=lambda epoch: self.history[epoch].validation)

    def run(
        self,
        checkpoint: Checkpoint | None = None,
        after_epoch: Callable[["Trainer"], None] = lambda trainer: None,
    ) -> None:
        """Train, from `checkpoint` if it exists, and end with the weights that validated best."""
        if checkpoint and (saved := checkpoint.load(self.state())):
            self._resume(saved)
        else:
            untrained = self._loss(self._training, self._noise.manual_seed(self._recipe.seed))
            self.history = [Losses(untrained, self._loss(self._validation))]
        lowest = self.history[self.best_epoch].validation
        while self.schedule.epoch < self.schedule.end:
            losses = Losses(self._train_epoch(), self._loss(self._validation))
            self.history.append(losses)
            self._require_sound(_WORST_ON_THE_WAY)
            self.schedule.record(losses.validation)
            if losses.validation < lowest:
                lowest = losses.validation
                _copy(self._weights, self._best)
            if checkpoint and checkpoint.due:
                checkpoint.save(self.state())
            after_epoch(self)
        self._require_sound(_WORST_AT_THE_END)
        _copy(self._best, self._weights)
        self._model.eval()

    def state(self) -> dict[str, Tensor]:
        """All that a run needs to go on from the end of this epoch."""
        parts = {"model": self._weights, "best": self._best, "optimiser": self._optimiser.state()}
        tensors = {f"{part}/{name}": t for part in parts for name, t in parts[part].items()}
        return tensors | {"history": torch.tensor(self.history, dtype=torch.float64)}

    def _resume(self, saved: dict[str, Tensor]) -> None:
        self.history = [Losses(*row) for row in saved["history"].tolist()]
        for losses in self.history[1:]:
            self.schedule.record(losses.validation)
        _copy(saved, self.state())

    def _train_epoch(self) -> float:
        schedule, execution = self.schedule, self._execution
        if schedule.epoch == schedule.cooling_from:
            self._settle_statistics()
        self._model.train()
        for norm in self._norms:
            norm.train(schedule.epoch < schedule.cooling_from)
        random = np.random.default_rng([self._recipe.seed, schedule.epoch])
        self._noise.manual_seed(int(random.integers(2**63)))
        batches = even_groups(random.permutation(self._training), self._recipe.batch_size)
        passes = [even_groups(batch, execution.micro_batch) for batch in batches]
        loaded = self._examples.batches([group for groups in passes for group in groups])
        total = torch.zeros((), device=execution.device)
        for step, (batch, groups) in enumerate(zip(batches, passes, strict=True)):
            for group in groups:
                with execution.autocast():
                    loss = self._model(*next(loaded), self._noise)
                loss.backward(torch.full_like(loss, len(group) / len(batch)))
                total.add_(loss.detach(), alpha=len(group))
            self._optimiser.step(schedule.learning_rate((step + 0.5) / len(batches)))
        return total.item() / len(self._training)

    def _settle_statistics(self) -> None:
        """Fix batch normalisation at the statistics of all the training examples.

        The cool-down then fits the model as it will be used, free of the noise of batch statistics.
        """
        if not self._norms:
            return
        self._model.eval()
        order = np.random.default_rng(self._recipe.seed).permutation(self._training)
        groups = even_groups(order, self._execution.micro_batch)
        for count, batch in enumerate(self._examples.batches(groups), 1):
            for norm in self._norms:
                norm.train().momentum = 1 / count
            self._evaluate(batch, None)

    def _loss(self, numbers: np.ndarray, noise: torch.Generator | None = None) -> float:
        self._model.eval()
        groups = even_groups(numbers, self._execution.micro_batch)
        batches = self._examples.batches(groups)
        return sum(self._evaluate(b, noise).item() * len(b[0]) for b in batches) / len(numbers)

    def _evaluate(self, batch: Batch, noise: torch.Generator | None) -> Tensor:
        with torch.no_grad(), self._execution.autocast():
            return self._model(*batch, noise)

    def _require_sound(self, worst: float) -> None:
        first, last = self.history[0], self.history[-1]
        if not (last.training <= worst * first.training and math.isfinite(last.validation)):
            raise DivergenceError(
                f"training diverged in epoch {len(self.history) - 1}: the loss went from "
                f"{first.training:.3g} to {last.training:.3g} ({last.validation:.3g} in validation)"
            )


def _copy(sources: dict[str, Tensor], targets: dict[str, Tensor]) -> None:
    for name, target in targets.items():
        target.copy_(sources[name])
