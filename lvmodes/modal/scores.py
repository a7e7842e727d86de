"""Reconstruction errors. Every method hands its sums of squares to `score`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lvmodes.modal.splits import Split

Scores = dict[str, Any]
ROUNDING_SHARE = (float(np.finfo(np.float32).eps) / 2) ** 2  # of the energy of float32 values


@dataclass(frozen=True)
class Baselines:
    """Sums of squares over the whole grid, one per snapshot X_k, in physical units."""

    energy: np.ndarray  # |X_k|^2
    about_mean: np.ndarray  # |X_k - training mean|^2
    about_phase_mean: np.ndarray | None  # the same for the mean of its phase, given a period


@dataclass(frozen=True)
class ErrorSums:
    """The errors in one quantity, one per snapshot, in physical units."""

    error: np.ndarray  # |X_k - reconstruction|^2 over the whole grid
    ghost_error: np.ndarray  # the part of it at ghost nodes
    baselines: Baselines
    values: int  # in one snapshot: grid nodes times components
    scale: float


def ghost_error(reconstruction: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The sum of squares of a (K, n) reconstruction where `mask` is false and the truth is 0."""
    stray = reconstruction * ~mask
    return np.einsum("kj,kj->k", stray, stray).astype(np.float64)


def score(sums: Mapping[str, ErrorSums], split: Split) -> Scores:
    """Each measure as a map from `all` and the parts of `split` to a number.

    RRMSE = 100 |X - reconstruction| / |X|. A ratio to zero is None. With several quantities,
    `quantities` holds the measures of each; the RRMSEs at the top are their root mean square,
    and the MSE at the top is that of the scaled quantities.
    """
    each = {quantity: _score_quantity(errors, split) for quantity, errors in sums.items()}
    first = next(iter(each.values()))
    if len(each) == 1:
        return first
    combined: Scores = {
        measure: {
            part: _root_mean_square([one[measure][part] for one in each.values()]) for part in parts
        }
        for measure, parts in first.items()
    }
    scaled = np.sum([errors.error / errors.scale**2 for errors in sums.values()], axis=0)
    values = sum(errors.values for errors in sums.values())
    combined["mse"] = {
        name: float(scaled[part].mean() / values) for name, part in split.parts().items()
    }
    return combined | {"quantities": each}


def _score_quantity(sums: ErrorSums, split: Split) -> Scores:
    parts, baselines = split.parts(), sums.baselines

    def percent(error: np.ndarray, reference: np.ndarray) -> dict[str, float | None]:
        totals = {name: (error[part].sum(), reference[part].sum()) for name, part in parts.items()}
        return {
            name: 100 * float(np.sqrt(max(top, 0) / bottom)) if bottom > 0 else None
            for name, (top, bottom) in totals.items()
        }

    # A constant quantity differs from its mean by rounding, which is no fluctuation.
    varies = baselines.about_mean.sum() > ROUNDING_SHARE * baselines.energy.sum()
    scores: Scores = {
        "rrmse": percent(sums.error, baselines.energy),
        "rrmse_fluid": percent(sums.error - sums.ghost_error, baselines.energy),
        "rrmse_fluctuations": percent(sums.error, baselines.about_mean * varies),
        "mse": {name: float(sums.error[part].mean() / sums.values) for name, part in parts.items()},
    }
    if baselines.about_phase_mean is not None and len(parts) > 1:
        scores["rrmse_phase_mean"] = percent(baselines.about_phase_mean, baselines.energy)
    return scores


def _root_mean_square(numbers: list[float | None]) -> float | None:
    defined = [number for number in numbers if number is not None]
    return float(np.sqrt(np.mean(np.square(defined)))) if defined else None
