"""Training, validation and test snapshots, in time order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lvmodes.errors import UsageError
from lvmodes.modal.sampling import cycle_numbers

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Split:
    """The number of snapshots in each part. The parts follow each other in time."""

    train: int
    validation: int = 0
    test: int = 0

    @property
    def counts(self) -> list[int]:
        return [self.train, self.validation, self.test]

    def labels(self) -> np.ndarray:
        """For each snapshot, its part's position in `PARTS`."""
        return np.repeat(np.arange(len(PARTS)), self.counts)

    def parts(self) -> dict[str, slice]:
        """`all`, and the parts that hold snapshots if any are held out."""
        ends = np.cumsum(self.counts).tolist()
        named = {
            name: slice(end - count, end)
            for name, count, end in zip(PARTS, self.counts, ends, strict=True)
            if 0 < count < ends[-1]
        }
        return {"all": slice(0, ends[-1]), **named}


def check_shares(shares: Sequence[float]) -> list[float]:
    """Three shares from three, or from two for training and test."""
    full = [shares[0], 0, shares[1]] if len(shares) == 2 else list(shares)
    if len(full) != 3 or not np.isfinite(full).all() or full[0] <= 0 or min(full) < 0:
        raise UsageError("--split takes shares for training, validation and test, such as 6,2,2.")
    return [float(share) for share in full]


def split_snapshots(
    times: np.ndarray, shares: Sequence[float] | None, period: float | None
) -> Split:
    """Divide the snapshots by `shares`, in whole cycles if `period` is known.

    A last, incomplete cycle joins the last part.
    """
    if shares is None:
        return Split(len(times))
    units, total = cycle_numbers(times, period) if period else (np.arange(len(times)), len(times))
    wanted = np.array(check_shares(shares))
    used = wanted > 0
    ideal = total * wanted / wanted.sum()
    taken = used.astype(int)
    for _ in range(total - taken.sum()):
        taken[np.where(used, ideal - taken, -np.inf).argmax()] += 1
    ends = np.searchsorted(units, np.cumsum(taken))
    ends[np.flatnonzero(used)[-1] :] = len(times)
    counts = np.diff(ends, prepend=0)
    if total < used.sum() or not counts[used].all():
        unit = f"whole cycles of period {period:g}" if period else "snapshots"
        raise UsageError(
            f"--split cannot fill {used.sum()} parts from {total} {unit}. "
            "Use more snapshots, or fewer parts: --split 1,0,0 holds nothing out."
        )
    return Split(*counts.tolist())
