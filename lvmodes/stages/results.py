"""What the stages return. The fields of a result are the keys of the command's `--json` object."""

import os
from dataclasses import dataclass
from pathlib import Path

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
