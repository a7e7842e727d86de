"""Proper orthogonal decomposition by the method of snapshots: X = sum_n s_n u_n t_n^T."""

from dataclasses import dataclass

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.modal.gram import column_blocks
from lvmodes.modal.moments import Moments

DEFAULT_TOLERANCE = 1e-3
# The Gram matrix squares the singular values, so float64 resolves s_n / s_1 to 1e-16 (s_1 / s_n)^2.
NOISE_FLOOR = 8e-6
# A sum in float32 errs by about the rounding of its snapshots. This much of a mode may be that.
_FLOAT32_SUMS = 3e-6
# Not 1, and not a value of a sampled sine: ties would leave the sign to rounding.
_SIGN_THRESHOLD = 0.618
_MANY_SNAPSHOTS, _LIKELY_RANK = 2000, 64


@dataclass(frozen=True)
class Truncation:
    """How many modes to keep: exactly one of the three is set."""

    tol: float | None = None
    rank: int | None = None
    energy: float | None = None

    @classmethod
    def chosen(cls, tol: float | None, rank: int | None, energy: float | None) -> "Truncation":
        if sum(option is not None for option in (tol, rank, energy)) > 1:
            raise UsageError("Give only one of --tol, --rank and --energy.")
        if tol is not None and not 0 <= tol < 1:
            raise UsageError(f"--tol must be at least 0 and below 1, not {tol:g}.")
        if rank is not None and rank < 1:
            raise UsageError(f"--rank must be at least 1, not {rank}.")
        if energy is not None and not 0 < energy <= 1:
            raise UsageError(f"--energy takes a share such as 99% or 0.99, not {energy:g}.")
        if tol is None and rank is None and energy is None:
            tol = DEFAULT_TOLERANCE
        return cls(tol, rank, energy)

    def count(self, energies: np.ndarray, total: float) -> int:
        """The number of modes wanted, given their falling energies s_n^2."""
        if self.rank is not None:
            return self.rank
        if self.energy is not None:
            return int(np.searchsorted(np.cumsum(energies), self.energy * total * (1 - 1e-12))) + 1
        assert self.tol is not None
        return int(np.count_nonzero(energies > self.tol**2 * energies[0]))


@dataclass(frozen=True)
class Expansion:
    """r modes of K snapshots, short of their spatial shapes.

    For the centred snapshots Z of one field, the modes are `weights @ Z / scale`.
    """

    weights: np.ndarray  # (r, K), zero outside the training snapshots
    chronos: np.ndarray  # (K, r)
    scales: dict[str, float]  # per quantity
    precision: type[np.floating]  # in which the snapshots have to be summed


@dataclass(frozen=True)
class Decomposition(Expansion):
    """Modes that are orthonormal to 1e-6, with the snapshots' projections on them as chronos."""

    singular_values: np.ndarray  # (r,)
    total_energy: float  # of the centred, scaled training snapshots
    at_noise_floor: bool  # more modes were wanted than the data holds
    mean_mac: np.ndarray | None  # (r,): each mode against the training mean, if that was kept


def training_energy(moments: Moments) -> tuple[float, float]:
    """The energy of the centred, scaled training snapshots, and a bound on its rounding noise."""
    scales = moments.scales().items()
    total = sum(moments.grams[q].diagonal()[: moments.train].sum() / s**2 for q, s in scales)
    rounding = sum(moments.rounding_energy(q) / s**2 for q, s in scales)
    if not total > rounding:
        still = "do not differ from their mean" if moments.centring.count else "are zero everywhere"
        raise DataError(f"the training snapshots {still}, so they have no modes")
    return float(total), rounding


def decompose(moments: Moments, truncation: Truncation) -> Decomposition:
    scales, train, size = moments.scales(), moments.train, len(moments.fluid_nodes)
    grams, factors = list(moments.grams.values()), [scale**-2 for scale in scales.values()]

    def times(vectors: np.ndarray) -> np.ndarray:
        padded = np.pad(vectors, [(0, size + moments.centring.count - train), (0, 0)])
        return sum(f * gram.times(padded)[:size] for gram, f in zip(grams, factors, strict=True))  # type: ignore[return-value]

    total, rounding = training_energy(moments)
    # Where few of many modes are likely to do, they cost far less than all.
    guesses = [_LIKELY_RANK] * (train > _MANY_SNAPSHOTS and not truncation.rank)
    for most in (*guesses, truncation.rank):
        energies, temporal = type(grams[0]).eigenpairs(grams, factors, train, most)
        if (wanted := truncation.count(energies, total)) < len(energies):
            break
    # Rounding errors spread their energy over all the snapshots.
    floor = max(NOISE_FLOOR**2 * energies[0], rounding / train)
    rank = min(wanted, int(np.count_nonzero(energies > floor)))
    singular_values = np.sqrt(energies[:rank])
    weights = _with_fixed_signs(temporal[:, :rank]) / singular_values
    chronos = times(weights)
    mean_mac = None
    if not moments.centring.count:
        mean_energy = times(np.full((train, 1), 1 / train))[:train].mean()
        if mean_energy > floor / train:
            mean_mac = chronos[:train].mean(axis=0) ** 2 / mean_energy
    return Decomposition(
        np.pad(weights.T, [(0, 0), (0, size - train)]),
        chronos,
        scales,
        np.float32 if rounding < _FLOAT32_SUMS**2 * energies[rank - 1] else np.float64,
        singular_values,
        total,
        at_noise_floor=rank < wanted,
        mean_mac=mean_mac,
    )


def combine(weights: np.ndarray, snapshots: np.ndarray) -> np.ndarray:
    """(r, K) weights @ (K, n) snapshots, summed in the weights' type and rounded to float32."""
    combined = np.empty((len(weights), snapshots.shape[1]), np.float32)
    for columns in column_blocks(snapshots):
        combined[:, columns] = weights @ snapshots[:, columns].astype(weights.dtype, copy=False)
    return combined


def _with_fixed_signs(vectors: np.ndarray) -> np.ndarray:
    """Flip each column so that its first large entry is positive."""
    size = np.abs(vectors)
    first_large = (size > _SIGN_THRESHOLD * size.max(axis=0)).argmax(axis=0)
    return vectors * np.sign(vectors[first_large, np.arange(vectors.shape[1])])
