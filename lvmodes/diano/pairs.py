"""Which snapshot is predicted from which, for training, validation and scoring."""

from dataclasses import dataclass

import numpy as np

from lvmodes.modal.splits import PARTS, Split

TRAIN, VALIDATION, TEST = range(len(PARTS))


@dataclass(frozen=True)
class Pairs:
    """Snapshot numbers (n,). Where nothing is marched, each snapshot is its own target."""

    starts: np.ndarray
    targets: np.ndarray

    @classmethod
    def scored(cls, snapshots: int, marches: bool) -> "Pairs":
        """Every snapshot that can be predicted: from itself, or from the one before."""
        targets = np.arange(int(marches), snapshots)
        return cls(targets - int(marches), targets)

    @classmethod
    def rollout(cls, start: int, steps: int) -> "Pairs":
        return cls(np.full(steps, start), start + np.arange(1, steps + 1))

    @classmethod
    def fitted(cls, labels: np.ndarray, marches: bool, horizon: int, seed: int) -> "Pairs":
        """The scored pairs, and for each target one more from up to `horizon` steps before.

        A pair belongs to its target's part, and never starts in a later part than that.
        """
        near = cls.scored(len(labels), marches)
        starts, targets = near.starts, near.targets
        if horizon > 1:
            far = targets[1:]
            leads = np.random.default_rng(seed).integers(2, np.minimum(far, horizon) + 1)
            starts, targets = np.r_[starts, far - leads], np.r_[targets, far]
        kept = (labels[starts] <= labels[targets]) & (labels[targets] != TEST)
        return cls(starts[kept], targets[kept])

    def __len__(self) -> int:
        return len(self.starts)


def in_split_order(labels: np.ndarray) -> tuple[np.ndarray, Split]:
    """The order in which the parts of `labels` follow each other, and their sizes."""
    return labels.argsort(kind="stable"), Split(*np.bincount(labels, minlength=len(PARTS)).tolist())
