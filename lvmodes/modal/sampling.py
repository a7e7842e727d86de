"""What the times of the snapshots say: the step between them, cycles and phases."""

import numpy as np

from lvmodes.errors import DataError, UsageError

_JITTER = 0.01  # of a step: below this, timing errors do not show in a spectrum
_COARSEST_ROUNDING = 0.25  # of a step: anything coarser could hide a change of step


def check_period(period: float | None) -> float | None:
    if period is not None and not 0 < period < np.inf:
        raise UsageError(f"--period must be a positive time, not {period:g}.")
    return period


def even_step(times: np.ndarray) -> float:
    """The step of evenly spaced `times`. Rounding in stored times does not count as uneven."""
    count = np.arange(len(times))
    step, start = np.polyfit(count, times - times[0], 1)
    if np.abs(times - times[0] - start - step * count).max() <= _slack(times, step):
        return float(step)
    gaps = np.diff(times)
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    worst = int(np.abs(gaps - usual).round(12).argmax())
    raise DataError(
        f"the snapshots are unevenly spaced: {gaps[worst]:.6g} passes between {times[worst]:.8g} "
        f"and {times[worst + 1]:.8g}, against a usual step of {usual:.6g}"
    )


def cycle_numbers(times: np.ndarray, period: float) -> tuple[np.ndarray, int]:
    """The cycle of each snapshot, from 0 at the first snapshot, and the number of whole cycles."""
    step = _usual_step(times, period)
    elapsed = times - times[0] + _slack(times, step)
    return (elapsed // period).astype(int), int((elapsed[-1] + step * 1.25) // period)


def phase_numbers(times: np.ndarray, period: float) -> tuple[np.ndarray, bool]:
    """The nearest of a cycle's equally spaced phases for each snapshot, and whether all hit one."""
    step = _usual_step(times, period)
    phases = max(round(period / step), 1)
    position = (times - times[0]) * phases / period
    nearest = np.rint(position)
    exact = np.abs(position - nearest).max() * period / phases <= 2 * _slack(times, step)
    return nearest.astype(int) % phases, bool(exact)


def _usual_step(times: np.ndarray, period: float) -> float:
    """The mean step, leaving out gaps. It is more accurate than any one rounded step."""
    gaps = np.diff(times)
    return float(gaps[gaps < 1.5 * np.median(gaps)].mean()) if len(gaps) else period


def _slack(times: np.ndarray, step: float) -> float:
    """How far a time may lie from its true value, by rounding to decimals or to six digits."""
    units = 10.0 ** np.arange(np.floor(np.log10(step)), np.log10(step * _JITTER) - 1, -1)
    decimal = next((u for u in units if np.allclose(times / u, np.rint(times / u), 0, 1e-3)), 0.0)
    roundings = [0.6 * decimal, 5e-6 * np.abs(times).max()]
    believable = [rounding for rounding in roundings if rounding <= _COARSEST_ROUNDING * step / 2]
    return float(max([_JITTER * step, *believable]))
