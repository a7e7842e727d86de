"""The errors of an operator, beside those of the trivial guess that it must beat."""

import math
from collections import Counter

import numpy as np

from lvmodes.diano.pairs import TRAIN, in_split_order
from lvmodes.fields import quantity_of
from lvmodes.modal.scores import Baselines, ErrorSums, Scores, score
from lvmodes.modal.splits import Split
from lvmodes.stages.operator_run import Runner

Errors = list[list[list[float]]]  # over (model or repetition, whole or ghosts, quantity)


class Tally:
    """Collects the errors of predictions, and of repeating their input."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._frames = runner, runner.frames
        self._targets: list[int] = []
        self._sums: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self._targets)

    def add(self, start: int, target: int, output: np.ndarray) -> Errors:
        _, truth, mask = self._frames[target]
        squares, guesses = self._frames.roles.squares, (output, self._frames[start].targets)
        errors = [[squares(g - truth).tolist(), squares(g * ~mask).tolist()] for g in guesses]
        self.keep(target, errors)
        return errors

    def keep(self, target: int, errors: Errors) -> None:
        self._targets.append(target)
        self._sums.append(np.array(errors))

    def scores(self, labels: np.ndarray | None, period: float | None) -> Scores:
        """`score` by part of `labels`, with `mse_scaled` and the `baseline` to beat.

        Frames that the operator was not trained on have no `labels`: one part, and their own mean.
        """
        mean = "the training mean"
        if labels is None:
            labels, mean = np.full(len(self._frames), TRAIN), "this store's own mean"
        order, split = in_split_order(labels[self._targets])
        targets, sums = np.array(self._targets)[order], np.array(self._sums)[order]
        baselines = self._frames.baselines(targets, np.flatnonzero(labels == TRAIN), period)
        trivial, name = sums[:, 1], "repeating the input"
        if not self._runner.design.marches:
            trivial, name = np.zeros_like(trivial), mean
            trivial[:, 0] = np.column_stack([each.about_mean for each in baselines])
        found = self._score(trivial, baselines, split)
        baseline = {"name": name} | {key: found[key] for key in ("rrmse", "mse", "mse_scaled")}
        return self._score(sums[:, 0], baselines, split) | {"baseline": baseline}

    def by_step(self) -> dict[str, list[float | None]]:
        """The errors of each prediction in turn, and of repeating its input."""
        steps = []
        for target, sums in zip(self._targets, self._sums, strict=True):
            energies = self._frames.roles.squares(self._frames[target].targets)
            baselines = [Baselines(energy, energy, None) for energy in energies[:, None]]
            steps.append([self._score(guess[None], baselines, Split(1)) for guess in sums])
        return {
            **{
                key: [own[key]["all"] for own, _ in steps] for key in ("rrmse", "mse", "mse_scaled")
            },
            "rrmse_baseline": [repeated["rrmse"]["all"] for _, repeated in steps],
        }

    def _score(self, sums: np.ndarray, baselines: list[Baselines], split: Split) -> Scores:
        """`sums` lies over (prediction, whole or ghosts, quantity)."""
        roles, nodes = self._frames.roles, math.prod(self._frames.source.shape)
        components = Counter(map(quantity_of, roles.targets))
        peaks = [self._runner.magnitudes[name]["peak"] for name in roles.quantities]
        errors = {
            name: ErrorSums(
                sums[:, 0, i], sums[:, 1, i], baselines[i], nodes * components[name], peaks[i]
            )
            for i, name in enumerate(roles.quantities)
        }
        scores = score(errors, split)
        unit = peaks[0] ** 2 if len(peaks) == 1 else 1  # `score` scales several quantities itself
        return scores | {"mse_scaled": {part: mse / unit for part, mse in scores["mse"].items()}}
