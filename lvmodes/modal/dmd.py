"""Dynamic mode decomposition of POD coefficients: c_k = sum_j b_j phi_j lambda_j^k.

Exact DMD, or with d > 1 snapshots stacked, Le Clainche and Vega's higher-order DMD. The POD basis
is orthonormal, so norms of coefficients are norms of fields.

A conjugate pair becomes two real unit modes m1 and m2, with chronos c1 and c2:
phi = (m1 + i m2) / sqrt(2), and c1 - i c2 turns and grows as lambda^k.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lvmodes.errors import DataError
from lvmodes.modal.centring import Centring
from lvmodes.modal.gram import DenseGram, FactoredGram, Gram
from lvmodes.modal.moments import Moments
from lvmodes.modal.pod import Truncation, decompose

# An eigenvalue this small is a rounded 0, which has neither a frequency nor a growth rate.
_VANISHING = 1e-7
# Penalises terms by about their float32 rounding, so that huge ones cannot win by cancelling.
_RIDGE = 1e-13
_ROUNDING = 4e-8  # the RMS relative error of a product of two numbers rounded to float32
# Errors are summed as squares in float32, which ends at 3e38.
_LARGEST_CHRONOS = 1e15
_NEARLY_ALL = 0.9  # of the steps; a tolerance often drops just a few modes of a noisy flow


@dataclass(frozen=True)
class Dynamics:
    """r real modes, each the one that then improves the fit of the training snapshots most."""

    eigenvalues: np.ndarray  # (r,) complex, per step; of a pair, that with Im > 0 comes first
    shapes: np.ndarray  # (r, R): each mode in the POD basis, of unit norm
    chronos: np.ndarray  # (K, r): the fit, and past the training snapshots its forecast
    at_noise_floor: bool  # more modes were wanted than the data holds
    interpolates: bool  # nearly every step has a mode, so any data would be fitted

    def frequency(self, step: float) -> np.ndarray:
        """Cycles per unit of time, from 0 to 1 / (2 step)."""
        return np.abs(np.angle(self.eigenvalues)) / (2 * np.pi * step)

    def growth_rate(self, step: float) -> np.ndarray:
        """sigma in exp(sigma t)."""
        return np.log(np.abs(self.eigenvalues)) / step

    def amplitude(self) -> np.ndarray:
        """The envelope of each chronos at the first snapshot."""
        return np.abs(_phasors(self.chronos[:1], self.eigenvalues)[0])


def first_truncation(truncation: Truncation, delay: int) -> Truncation:
    """That of the POD. Higher-order DMD applies a tolerance twice; all else is applied once."""
    return truncation if delay > 1 and truncation.tol is not None else Truncation(tol=0)


def fit_dynamics(
    coefficients: np.ndarray,
    size: int,
    delay: int,
    truncation: Truncation,
    admit: Callable[[int], object] = lambda rank: None,
) -> Dynamics:
    """Fit the (T, R) POD coefficients of the first T >= `delay` + 1 of `size` snapshots.

    `admit` gets the number of modes before their dynamics are sought, and may refuse it.
    """
    steps = len(coefficients) - delay
    stacked = Moments(
        {"": _stacked_gram(coefficients, delay)},
        Centring.none(steps + 1),
        steps,
        np.ones(steps + 1),
    )
    # For X = U S V', the weights are S^-1 V' and the chronos from the second on are Y' U.
    basis = decompose(stacked, truncation)
    weights = basis.weights[:, :steps]
    admit(len(weights))
    eigenvalues, vectors = np.linalg.eig((weights @ basis.chronos[1:]).T)
    # Exact DMD's modes are Y V S^-1 w. Those of higher-order DMD are the first snapshot of U w.
    first = int(delay == 1)
    shapes = (vectors.T @ (weights @ coefficients[first : first + steps])).astype(complex)
    norms = np.linalg.norm(shapes, axis=1)
    kept = (np.abs(eigenvalues) > _VANISHING) & (norms > 0)
    if not kept.any():
        raise DataError("no snapshot resembles the one before it, so they have no dynamic modes")
    eigenvalues, shapes = eigenvalues[kept].astype(complex), shapes[kept] / norms[kept, None]
    series = _fitted_series(coefficients, eigenvalues, shapes, size)
    shapes, chronos = _as_real(eigenvalues, shapes, series)
    order = _greedy_order(eigenvalues, shapes, chronos[: len(coefficients)], coefficients)
    return Dynamics(
        eigenvalues[order],
        shapes[order],
        chronos[:, order],
        at_noise_floor=basis.at_noise_floor,
        interpolates=len(weights) >= _NEARLY_ALL * steps,
    )


def rebuilt_error(
    moments: Moments, quantity: str, chronos: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """|Z_k - chronos[k] @ weights @ Z|^2, plus the expected rounding of that sum in float32.

    The rounding shows only where modes cancel, but can then be all of the error.
    """
    rows = np.pad(weights, [(0, 0), (0, moments.centring.count)])
    energies = np.einsum("rk,kr->r", rows, moments.grams[quantity].times(rows.T)).clip(min=0)
    return moments.residual(quantity, chronos, weights) + _ROUNDING**2 * chronos**2 @ energies


def partners(eigenvalues: np.ndarray) -> np.ndarray:
    """For each mode, the index of the other of its pair; its own if it has none."""
    return np.arange(len(eigenvalues)) + np.sign(eigenvalues.imag).astype(int)


def chronos_at(steps: np.ndarray, chronos: np.ndarray, eigenvalues: np.ndarray) -> np.ndarray:
    """Continue (K, r) `chronos` to any numbers of `steps` from the first, whole or not."""
    phasors = _phasors(chronos, eigenvalues)
    largest = np.abs(phasors).argmax(axis=0)  # elsewhere a mode may have underflowed
    known = phasors[largest, np.arange(len(largest))]
    return _series(known, eigenvalues, steps[:, None] - largest).real


def _phasors(chronos: np.ndarray, eigenvalues: np.ndarray) -> np.ndarray:
    """The series proportional to lambda^k whose real parts are the chronos."""
    return chronos - 1j * (eigenvalues.imag != 0) * chronos[:, partners(eigenvalues)]


def _series(values: np.ndarray, eigenvalues: np.ndarray, powers: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        series = values * np.exp(powers * np.log(eigenvalues))
        if not (np.abs(series) < _LARGEST_CHRONOS).all():
            raise DataError(f"a mode grows beyond {_LARGEST_CHRONOS:g} outside the fitted times")
    return series


def _stacked_gram(coefficients: np.ndarray, delay: int) -> Gram:
    """The inner products of the rows (c_k, ..., c_k+d-1), in whichever form is smaller."""
    count = len(coefficients) - delay + 1
    if delay * coefficients.shape[1] < count - 1:
        return FactoredGram(np.hstack([coefficients[lag : lag + count] for lag in range(delay)]))
    products = coefficients @ coefficients.T
    if delay == 1:
        return DenseGram(products)
    # Each entry is a sum along a diagonal of `products`, which slides on by one from row to row.
    total = np.empty((count, count))
    total[0] = total[:, 0] = sum(products[lag, lag : lag + count] for lag in range(delay))
    for row in range(count - 1):
        total[row + 1, 1:] = total[row, :-1] - products[row, : count - 1]
        total[row + 1, 1:] += products[row + delay, delay:]
    return DenseGram(total)


def _fitted_series(
    coefficients: np.ndarray, eigenvalues: np.ndarray, shapes: np.ndarray, size: int
) -> np.ndarray:
    """(size, r) series b_j lambda_j^k, with the b that leave the least squares in training."""
    train = len(coefficients)
    # Powers count from where each mode is largest, so that none overflows.
    powers = np.arange(size)[:, None] - (train - 1) * (np.abs(eigenvalues) > 1)
    waves = np.exp(powers[:train] * np.log(eigenvalues))
    norms = np.linalg.norm(waves, axis=0)
    waves /= norms
    normal = (waves.conj().T @ waves) * (shapes.conj() @ shapes.T)
    overlaps = np.einsum("kj,kj->j", waves.conj(), coefficients @ shapes.conj().T)
    amplitudes = np.linalg.solve(normal + _RIDGE * np.eye(len(normal)), overlaps)
    return _series(amplitudes / norms, eigenvalues, powers)


def _as_real(
    eigenvalues: np.ndarray, shapes: np.ndarray, series: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Real unit shapes and real chronos with the sum Re(series @ shapes)."""
    other, paired = partners(eigenvalues), eigenvalues.imag != 0
    series = (series + series[:, other].conj()) / np.where(paired, np.sqrt(2), 2)
    # The phase of a complex mode is free. At this one its two parts have the same norm, so that
    # neither vanishes for a standing wave. The tiny term decides for a pure travelling one.
    start = np.exp(1j * np.angle(series[0]))
    squares = np.sum(shapes**2, axis=1) * start**2 + 1e-9j
    turn = start * np.where(paired, np.sqrt(1j * np.abs(squares) / squares), 1)
    shapes, series = shapes * turn[:, None], series / turn
    second = eigenvalues.imag < 0
    real_shapes = np.where(second[:, None], shapes[other].imag, shapes.real)
    chronos = np.where(second, -series[:, other].imag, series.real)
    return real_shapes / np.linalg.norm(real_shapes, axis=1, keepdims=True), chronos


def _greedy_order(
    eigenvalues: np.ndarray, shapes: np.ndarray, chronos: np.ndarray, coefficients: np.ndarray
) -> list[int]:
    """Next comes the mode, or the pair, that lowers the squared error of the sum so far most.

    By their own energy, huge modes that only cancel each other would come before the flow's.
    """
    firsts = np.flatnonzero(eigenvalues.imag >= 0)
    products = (chronos.T @ chronos) * (shapes @ shapes.T)
    products = np.add.reduceat(np.add.reduceat(products, firsts), firsts, axis=1)
    overlaps = np.einsum("kj,kj->j", chronos, coefficients @ shapes.T)
    gains = 2 * np.add.reduceat(overlaps, firsts) - products.diagonal()
    members, order = np.split(np.arange(len(shapes)), firsts[1:]), []
    for _ in firsts:
        best = gains.argmax()
        order += members[best].tolist()
        gains -= 2 * products[best]
        gains[best] = -np.inf
    return order
