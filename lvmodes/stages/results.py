"""What the stages return. The fields of a result are the keys of the command's `--json` object."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lvmodes.modal.scores import Scores


@dataclass(frozen=True, kw_only=True)
class Result:
    """A result stands for its store wherever a path is expected, so that calls chain."""

    store: Path
    notes: list[str]  # what a reader of the numbers should know

    def __fspath__(self) -> str:
        return os.fspath(self.store)


@dataclass(frozen=True, kw_only=True)
class ScoredResult(Result):
    """A result with reconstruction errors. `lvmodes.modal.scores.score` defines them."""

    scores: Scores

    @property
    def rrmse(self) -> dict[str, float | None]:
        """Percent, for `all` snapshots and for each part of a split."""
        return self.scores["rrmse"]

    @property
    def mse(self) -> dict[str, float]:
        return self.scores["mse"]


@dataclass(frozen=True, kw_only=True)
class SnapshotResult(Result):
    """A snapshot store that was made from other programs' files."""

    reused: bool  # the store was finished already
    fields: list[str]
    ranges: dict[str, list[float]]  # of each field in the fluid, over all snapshots
    times: np.ndarray
    time_is_step: bool  # no time is known, and `times` counts steps
    period: float | None
    shape: list[int]
    bounds: list[float]  # the first and the last node of each axis in turn
    spacing: list[float]
