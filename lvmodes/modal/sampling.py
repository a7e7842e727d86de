"""What the times of the snapshots say: the step between them, cycles and phases."""

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.spacing import odd_gaps, rounding, usual_gap


def check_period(period: float | None) -> float | None:
    if period is not None and not 0 < period < np.inf:
        raise UsageError(f"--period must be a positive time, not {period:g}.")
    return period


def even_step(times: np.ndarray) -> float:
    """The step of evenly spaced `times`. Rounding in stored times does not count as uneven."""
    if odd := odd_gaps(times):
        i = odd[0]
        raise DataError(
            f"the snapshots are unevenly spaced: {times[i + 1] - times[i]:.6g} passes between "
            f"{times[i]:.8g} and {times[i + 1]:.8g}, against a usual step of {usual_gap(times):.6g}"
        )
    return float(np.polyfit(np.arange(len(times)), times - times[0], 1)[0])


def steps_per_cycle(period: float, step: float) -> float:
    """Refuses fewer than two, allowing for a rounded step: the period is then in another unit."""
    if period < 1.99 * step:
        raise UsageError(
            f"The period {period:g} is under two steps of {step:g} between the snapshots. Give "
            "--period in the unit of their times."
        )
    return period / step


def cycle_numbers(times: np.ndarray, period: float) -> tuple[np.ndarray, int]:
    """The cycle of each snapshot, from 0 at the first snapshot, and the number of whole cycles."""
    step = _usual_step(times, period)
    elapsed = times - times[0] + rounding(times, step)
    return (elapsed // period).astype(int), int((elapsed[-1] + step * 1.25) // period)


def phase_numbers(times: np.ndarray, period: float) -> tuple[np.ndarray, bool]:
    """The nearest of a cycle's equally spaced phases for each snapshot, and whether all hit one."""
    step = _usual_step(times, period)
    phases = max(round(period / step), 1)
    position = (times - times[0]) * phases / period
    nearest = np.rint(position)
    exact = np.abs(position - nearest).max() * period / phases <= 2 * rounding(times, step)
    return nearest.astype(int) % phases, bool(exact)


def _usual_step(times: np.ndarray, period: float) -> float:
    """The mean step, leaving out gaps. It is more accurate than any one rounded step."""
    gaps = np.diff(times)
    step = float(gaps[gaps < 1.5 * np.median(gaps)].mean()) if len(gaps) else period / 2
    steps_per_cycle(period, step)
    return step
