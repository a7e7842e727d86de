"""The one training loop.

A model is a module whose `forward(*batch, noise)` returns the mean loss of a batch. For the
training loss, `noise` gives its random numbers; for the validation loss, it is None. If the model
sets `looks_back`, its training loss also uses each example's predecessor: see `Share.pick`.

Each epoch's order and noise follow from the seed and the epoch's number. A batch goes through the
model in passes, and the ranks of a team divide each pass. So neither a stop nor the number of ranks
changes what is computed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lvmodes.errors import DivergenceError
from lvmodes.stopping import Stopped, notice_of_stop
from lvmodes.store.checkpoint import Checkpoint
from lvmodes.training.device import Execution
from lvmodes.training.examples import Batch, Examples, even_groups
from lvmodes.training.norms import Norm, synchronised
from lvmodes.training.optimiser import Optimiser
from lvmodes.training.schedule import Recipe, Schedule
from lvmodes.training.shares import Noise, Share
from lvmodes.training.team import ALONE, Team

# A loss beyond these multiples of the untrained model's has diverged.
_WORST_ON_THE_WAY = 1e3
_WORST_AT_THE_END = 2.0
# In fewer epochs, even a sound run may not yet beat the untrained model.
FAIR_TRIAL_EPOCHS = 10


class Losses(NamedTuple):
    training: float
    validation: float


class Trainer:
    """Trains `model` in place on the examples numbered `training`.

    With no `validation` examples, the training examples stand in for them. The `micro_batch` of
    `execution` counts the examples of all the ranks of `team`, which start from the leader's state.
    """

    def __init__(
        self,
        model: nn.Module,
        examples: Examples,
        training: np.ndarray,
        validation: np.ndarray,
        recipe: Recipe,
        execution: Execution,
        team: Team = ALONE,
    ) -> None:
        self.history: list[Losses] = []  # of the untrained model, then after each epoch
        self.schedule = Schedule(recipe)
        self._model, self._examples = model.to(execution.device), examples
        self._training, self._validation = training, validation if len(validation) else training
        self._recipe, self._execution, self._team = recipe, execution, team
        self._optimiser = Optimiser(model, execution.dtype)
        self._noise = torch.Generator()
        self._norms = [module for module in model.modules() if isinstance(module, Norm)]
        self._step = 0  # the number that are finished in this epoch
        self._total = torch.zeros((), device=execution.device)  # of their examples' losses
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
        """Train, from `checkpoint` if it exists, and end with the weights that validated best.

        A signal stops it after the pass at hand, with the last whole step in the checkpoint.
        """
        with notice_of_stop() as self._notice:
            self._start(checkpoint.load() if checkpoint else {})
            try:
                while self.schedule.epoch < self.schedule.end:
                    self._train_epoch(checkpoint)
                    self._finish_epoch()
                    after_epoch(self)
            except Stopped as stop:
                if checkpoint and not stop.abrupt:
                    self.save(checkpoint)
                raise
            first, last = self.history[0], self.history[-1]
            fair = self.schedule.epoch >= FAIR_TRIAL_EPOCHS
            if fair and last.training > _WORST_AT_THE_END * first.training:
                raise self._diverged()
            if checkpoint:  # what follows the training may be stopped too
                self.save(checkpoint)
        _copy(self._best, self._weights)
        self._model.eval()

    def state(self) -> dict[str, Tensor]:
        """All that a run needs to go on from the end of this step."""
        parts = {"model": self._weights, "best": self._best, "optimiser": self._optimiser.state()}
        tensors = {f"{part}/{name}": t for part in parts for name, t in parts[part].items()}
        return tensors | {
            "history": torch.tensor(self.history, dtype=torch.float64),
            "step": torch.tensor(self._step),
            "total": self._total,
            "noise": self._noise.get_state(),
        }

    def save(self, checkpoint: Checkpoint) -> None:
        checkpoint.save({name: tensor.numpy(force=True) for name, tensor in self.state().items()})

    def _start(self, saved: dict[str, np.ndarray]) -> None:
        whole = saved.keys() == self.state().keys()  # damage can hide an archive's last members
        history = self._team.hear(saved["history"].tolist() if whole else [])
        self.history = [Losses(*row) for row in history]
        state = self.state()
        if whole:
            _copy({name: torch.from_numpy(array) for name, array in saved.items()}, state)
        self._team.follow(tensor for tensor in state.values() if tensor.numel())
        self._step = int(state["step"])
        self._noise.set_state(state["noise"])
        for losses in self.history[1:]:
            self.schedule.record(losses.validation)
        if not self.history:
            self._noise.manual_seed(self._recipe.seed)
            untrained = self._loss(self._training, noisy=True)
            self.history = [Losses(untrained, self._loss(self._validation))]
        self._lowest = self.history[self.best_epoch].validation

    def _train_epoch(self, checkpoint: Checkpoint | None) -> None:
        schedule = self.schedule
        random = np.random.default_rng([self._recipe.seed, schedule.epoch])
        noise_seed = int(random.integers(2**63))
        batches = even_groups(random.permutation(self._training), self._recipe.batch_size)
        passes = [even_groups(batch, self._execution.micro_batch) for batch in batches]
        loaded = self._load([g for groups in passes[self._step :] for g in groups], noisy=True)
        if not self._step:
            self._noise.manual_seed(noise_seed)
            self._total.zero_()
        self._set_modes()
        for step in range(self._step, len(batches)):
            with self._undone_if_stopped():
                if not step and schedule.epoch == schedule.cooling_from and self._norms:
                    self._settle_statistics()
                if not self._team.leads:  # the leader brings the total so far
                    self._total.zero_()
                for _ in passes[step]:
                    share, batch = next(loaded)
                    loss = self._forward(share, batch, noisy=True)
                    torch.autograd.backward(loss * (share.count / len(batches[step])))
                    self._total.add_(loss.detach(), alpha=share.count)
                self._add_up_gradients()
            self._optimiser.step(schedule.learning_rate((step + 0.5) / len(batches)))
            self._step = step + 1
            if checkpoint and checkpoint.due:
                self.save(checkpoint)

    def _finish_epoch(self) -> None:
        losses = Losses(self._total.item() / len(self._training), self._loss(self._validation))
        self.history.append(losses)
        # The training loss alone can spike with one draw of the noise, and recover.
        blown_up = np.greater(losses, _WORST_ON_THE_WAY * np.array(self.history[0])).all()
        if blown_up or not np.isfinite(losses).all():
            raise self._diverged()
        self.schedule.record(losses.validation)
        self._step = 0
        if losses.validation < self._lowest:
            self._lowest = losses.validation
            _copy(self._weights, self._best)

    @contextmanager
    def _undone_if_stopped(self) -> Iterator[None]:
        """Take back what a step changes before it updates the weights."""
        changing = [self._total, *(buffer for norm in self._norms for buffer in norm.buffers())]
        before, noise = [tensor.clone() for tensor in changing], self._noise.get_state()
        try:
            yield
        except Stopped:
            for tensor, earlier in zip(changing, before, strict=True):
                tensor.copy_(earlier)
            self._noise.set_state(noise)
            raise

    def _add_up_gradients(self) -> None:
        """All in one message, with the loss. Every rank has run the same layers."""
        if self._team.size == 1:
            return
        parts = [self._total, *(p.grad for p in self._model.parameters() if p.grad is not None)]
        sums = self._team.add_up(torch.cat([part.ravel() for part in parts]))
        for part, total in zip(parts, torch.split(sums, [p.numel() for p in parts]), strict=True):
            part.copy_(total.view(part.shape))

    def _set_modes(self) -> None:
        self._model.train()
        for norm in self._norms:
            norm.train(self.schedule.epoch < self.schedule.cooling_from)

    @torch.no_grad()
    def _settle_statistics(self) -> None:
        """Fix batch normalisation at the statistics of all the training examples.

        The cool-down then fits the model as it will be used, free of the noise of batch statistics.
        """
        self._model.eval()
        order = np.random.default_rng(self._recipe.seed).permutation(self._training)
        groups = even_groups(order, self._execution.micro_batch)
        for count, (share, batch) in enumerate(self._load(groups), 1):
            for norm in self._norms:
                norm.train().momentum = 1 / count
            self._forward(share, batch)
        self._set_modes()

    @torch.no_grad()
    def _loss(self, numbers: np.ndarray, noisy: bool = False) -> float:
        self._model.eval()
        loaded = self._load(even_groups(numbers, self._execution.micro_batch), noisy)
        own = sum(self._forward(share, b, noisy).item() * share.count for share, b in loaded)
        return sum(self._team.gather(own)) / len(numbers)

    def _load(
        self, groups: Sequence[np.ndarray], noisy: bool = False
    ) -> Iterator[tuple[Share, Batch]]:
        """This rank's share of each pass."""
        look_back = noisy and getattr(self._model, "looks_back", False)
        shares = [Share.of(len(group), self._team) for group in groups]
        own = [share.pick(group, look_back) for share, group in zip(shares, groups, strict=True)]
        return zip(shares, self._examples.batches(own), strict=True)

    def _forward(self, share: Share, batch: Batch, noisy: bool = False) -> Tensor:
        self._notice.heed()
        with self._execution.autocast(), synchronised(self._norms, self._team, share.count > 0):
            return self._model(*batch, Noise(self._noise, share) if noisy else None)

    def _diverged(self) -> DivergenceError:
        first, last = self.history[0], self.history[-1]
        return DivergenceError(
            f"training diverged in epoch {len(self.history) - 1}: the loss went from "
            f"{first.training:.3g} to {last.training:.3g} ({last.validation:.3g} in validation)"
        )


def _copy(sources: dict[str, Tensor], targets: dict[str, Tensor]) -> None:
    for name, target in targets.items():
        target.copy_(sources[name])
