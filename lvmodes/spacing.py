"""Whether times are evenly spaced, although they were rounded when they were stored."""

import numpy as np

_JITTER = 0.01  # of a step: below this, timing errors do not show in a spectrum
_COARSEST_ROUNDING = 0.35  # of a step: anything coarser could hide a missing snapshot


def usual_gap(times: np.ndarray) -> float:
    return float(np.sort(np.diff(times))[(len(times) - 2) // 2]) if len(times) > 1 else 0.0


def odd_gaps(times: np.ndarray) -> list[int]:
    """The places after which the step is not the usual one, the worst first."""
    if len(times) < 3:
        return []
    count = np.arange(len(times))
    step, start = np.polyfit(count, times - times[0], 1)
    slack = rounding(times, step)
    if np.abs(times - times[0] - start - step * count).max() <= slack:
        return []
    misses = np.abs(np.diff(times) - usual_gap(times)).round(12)
    order = np.argsort(-misses, kind="stable")
    return [int(order[0]), *order[1:][misses[order[1:]] > 2 * slack].tolist()]


def rounding(times: np.ndarray, step: float) -> float:
    """How far a time may lie from its true value, by rounding to decimals or to six digits."""
    coarsest = min(np.floor(np.log10(step)), 0)  # nobody rounds to tens
    units = 10.0 ** np.arange(coarsest, np.log10(step * _JITTER) - 1, -1)
    decimal = next((u for u in units if np.allclose(times / u, np.rint(times / u), 0, 1e-3)), 0.0)
    errors = [0.6 * decimal, 5e-6 * np.abs(times).max()]
    believable = [error for error in errors if error <= 0.6 * _COARSEST_ROUNDING * step]
    return float(max([_JITTER * step, *believable]))


def gap_limits(times: np.ndarray) -> list[list[float]]:
    """The two times around each uneven step, in order."""
    return [times[i : i + 2].tolist() for i in sorted(odd_gaps(times))]
