"""Second moments of a set of snapshots, per quantity, and what follows from them alone."""

from dataclasses import dataclass

import numpy as np

from lvmodes.modal.centring import Centring
from lvmodes.modal.gram import Gram
from lvmodes.modal.scores import ROUNDING_SHARE, Baselines


@dataclass(frozen=True)
class Moments:
    """The Gram matrix of each quantity of K snapshots, of which the first `train` are fitted."""

    grams: dict[str, Gram]
    centring: Centring
    train: int
    fluid_nodes: np.ndarray  # (K,)

    def scales(self) -> dict[str, float]:
        """1 for a single quantity. Else each one's centred RMS magnitude in the training fluid."""
        if len(self.grams) == 1:
            return dict.fromkeys(self.grams, 1.0)
        nodes = max(self.fluid_nodes[: self.train].sum(), 1)
        scales = {}
        for quantity, gram in self.grams.items():
            centred = gram.diagonal()[: self.train].sum()
            # A constant quantity must not have its rounding errors scaled up to modes.
            varies = centred > self.rounding_energy(quantity)
            whole = self.energy(quantity)[: self.train].sum()
            scales[quantity] = float(np.sqrt((centred if varies else whole) / nodes)) or 1.0
        return scales

    def energy(self, quantity: str) -> np.ndarray:
        """|X_k|^2 of each snapshot as stored."""
        size, centres = self.centring.membership.shape
        return self._distance(
            quantity, -self.centring.membership, np.eye(centres, size + centres, size)
        )

    def rounding_energy(self, quantity: str) -> float:
        """A bound on the energy of the float32 rounding errors in the training snapshots."""
        return float(ROUNDING_SHARE * self.energy(quantity)[: self.train].sum())

    def residual(self, quantity: str, amplitudes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """|Z_k - amplitudes[k] @ weights @ Z|^2 for the centred snapshots Z.

        `amplitudes` is (K, r) and `weights` (r, K).
        """
        return self._distance(
            quantity, amplitudes, np.pad(weights, [(0, 0), (0, self.centring.count)])
        )

    def baselines(self, quantity: str, times: np.ndarray, period: float | None) -> Baselines:
        """The errors of predicting each snapshot by 0, the training mean and the phase mean."""
        mean = Centring.named("mean", times, self.train, period)
        phase = Centring.by_phase(times, self.train, period)
        return Baselines(
            self.energy(quantity),
            self._distance_to_centres(quantity, mean),
            self._distance_to_centres(quantity, phase) if phase else None,
        )

    def _distance_to_centres(self, quantity: str, other: Centring) -> np.ndarray:
        # X_k - other centre = Z_k - (other centre - own centre)
        own = self.centring
        size = len(own.membership)
        combinations = np.vstack(
            [own.on_rows(other.averaging), np.eye(own.count, size + own.count, size)]
        )
        return self._distance(
            quantity, np.hstack([other.membership, -own.membership]), combinations
        )

    def _distance(
        self, quantity: str, amplitudes: np.ndarray, combinations: np.ndarray
    ) -> np.ndarray:
        """|Z_k - amplitudes[k] @ combinations @ rows|^2, with `combinations` (r, K + P)."""
        gram, size = self.grams[quantity], len(amplitudes)
        products = gram.times(combinations.T)
        quadratic = amplitudes @ (combinations @ products) - 2 * products[:size]
        return np.maximum(gram.diagonal()[:size] + np.einsum("kr,kr->k", quadratic, amplitudes), 0)
