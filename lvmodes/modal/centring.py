"""What is subtracted from the snapshots before a decomposition."""

from dataclasses import dataclass

import numpy as np

from lvmodes.errors import UsageError
from lvmodes.modal.sampling import phase_numbers

CENTERS = ("none", "mean", "phase")


@dataclass(frozen=True)
class Centring:
    """P averages of K snapshots X: the centres are `averaging @ X`.

    Snapshot k loses the centre `membership[k] @ centres`. With no centring, P is 0.
    """

    membership: np.ndarray  # (K, P), one 1 in each row
    averaging: np.ndarray  # (P, K), zero outside the training snapshots

    @classmethod
    def none(cls, size: int) -> "Centring":
        return cls(np.empty((size, 0)), np.empty((0, size)))

    @classmethod
    def of_groups(cls, groups: np.ndarray, train: int) -> "Centring | None":
        """Average the first `train` snapshots by group. None if a group has none of those."""
        labels = np.unique(groups)
        membership = (groups[:, None] == labels).astype(np.float64)
        counts = membership[:train].sum(axis=0)
        if not counts.all():
            return None
        averaging = membership.T / counts[:, None]
        averaging[:, train:] = 0
        return cls(membership, averaging)

    @classmethod
    def by_phase(cls, times: np.ndarray, train: int, period: float | None) -> "Centring | None":
        """Average by the nearest phase. None without a period, or if a phase is never trained."""
        return cls.of_groups(phase_numbers(times, period)[0], train) if period else None

    @classmethod
    def named(cls, center: str, times: np.ndarray, train: int, period: float | None) -> "Centring":
        """The centring that `--center` names, fitted to the first `train` snapshots."""
        if center not in CENTERS:
            raise UsageError(f"--center takes {', '.join(CENTERS)}; not {center!r}.")
        if center == "none":
            return cls.none(len(times))
        groups = np.zeros(len(times), int)
        if center == "phase":
            if period is None:
                raise UsageError("--center phase needs the length of a cycle: give --period.")
            groups, exact = phase_numbers(times, period)
            if not exact:
                raise UsageError(
                    f"--center phase needs the same phases in every cycle, but the period "
                    f"{period:g} is not a whole number of steps between snapshots. "
                    "Use --center mean."
                )
        centring = cls.of_groups(groups, train)
        # A phase with one snapshot would be subtracted from itself.
        if centring is None or (center == "phase" and centring.averaging.max() == 1):
            raise UsageError(
                "--center phase needs at least two whole cycles of training snapshots."
            )
        return centring

    @property
    def count(self) -> int:
        return len(self.averaging)

    def rows(self, snapshots: np.ndarray) -> np.ndarray:
        """The centred snapshots above the centres: (K + P, n) in float64, from (K, n)."""
        size = len(snapshots)
        rows = np.empty((size + self.count, snapshots.shape[1]))
        rows[:size] = snapshots
        if self.count:
            rows[size:] = self.averaging @ rows[:size]
            rows[:size] -= rows[size + self.membership.argmax(axis=1) if self.count > 1 else size]
        return rows

    def on_snapshots(self, weights: np.ndarray) -> np.ndarray:
        """Turn (r, K) weights of the centred snapshots into weights of the snapshots themselves."""
        return weights - weights @ self.membership @ self.averaging

    def on_rows(self, weights: np.ndarray) -> np.ndarray:
        """Turn (r, K) weights of the snapshots themselves into (r, K + P) weights of `rows`."""
        return np.hstack([weights, weights @ self.membership])
