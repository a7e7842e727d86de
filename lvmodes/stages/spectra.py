"""`lvmodes spectra`: the frequencies in each mode's chronos."""

from dataclasses import dataclass

import numpy as np

from lvmodes.errors import DataError, UsageError, about
from lvmodes.modal.sampling import check_period, even_step, steps_per_cycle
from lvmodes.modal.spectra import amplitude_spectrum, default_segment, whole_cycles
from lvmodes.stages.results import Result
from lvmodes.store.group import StorePath
from lvmodes.store.modes import Modes

_SHORTEST_SEGMENT = 4
# A series whose oscillations are this small beside its mean is constant to float32 rounding.
_STEADY_SHARE = 1e-6


@dataclass(frozen=True, kw_only=True)
class SpectraResult(Result):
    rank: int
    frequency_unit: str  # "1/time", or "1/step" where no time is known
    period: float | None
    snapshots: int  # how many were used, from the first
    segment: int | None  # snapshots in each of Welch's segments
    frequency: np.ndarray  # (F,), from zero
    amplitude: np.ndarray  # (r, F)
    peak_frequency: np.ndarray  # (r,), zero excluded
    peak_amplitude: np.ndarray
    peak_harmonic: np.ndarray | None  # the peak frequency in multiples of 1 / period
    steady: np.ndarray  # (r,): the chronos is constant, so its peak is rounding noise


def spectra(
    store: StorePath,
    *,
    welch: bool = False,
    segment: int | None = None,
    period: float | None = None,
) -> SpectraResult:
    """The one-sided amplitude spectrum of each chronos of a modal store.

    With a period, from the store or from `period`, only whole cycles are used. `welch` averages
    over half-overlapping segments; `segment` sets their number of snapshots, and implies `welch`.
    """
    modes = Modes(store)
    period = check_period(period) or modes.results["period"]
    count, notes = len(modes.times), []
    if count < 2:
        raise DataError(f"{modes.path} has one snapshot, and a spectrum needs at least two.")
    with about(modes.path, "Add the missing snapshots, or use an evenly spaced range."):
        step = even_step(modes.times)
    per_cycle = steps_per_cycle(period, step) if period else None
    if per_cycle:
        cycles, samples = whole_cycles(count, per_cycle)
        if not cycles:
            notes.append("The snapshots cover less than one cycle, so no harmonic is resolved.")
        elif samples < count:
            notes.append(f"The last {count - samples} snapshots are not a whole cycle: left out.")
            count = samples
    if segment is not None and not _SHORTEST_SEGMENT <= segment <= count:
        raise UsageError(f"--segment must be from {_SHORTEST_SEGMENT} to {count} snapshots.")
    segment = segment or (default_segment(count, per_cycle) if welch else None)
    amplitude = amplitude_spectrum(modes.chronos[:count].astype(np.float64), segment).T
    frequency = np.fft.rfftfreq(segment or count, step)
    peak_frequency, peak_amplitude = (
        frequency[1:][amplitude[:, 1:].argmax(1)],
        amplitude[:, 1:].max(1),
    )
    return SpectraResult(
        store=modes.path,
        notes=notes,
        rank=modes.rank,
        frequency_unit="1/step" if modes.results["time_is_step"] else "1/time",
        period=period,
        snapshots=count,
        segment=segment,
        frequency=frequency,
        amplitude=amplitude,
        peak_frequency=peak_frequency,
        peak_amplitude=peak_amplitude,
        peak_harmonic=peak_frequency * period if period else None,
        steady=peak_amplitude <= _STEADY_SHARE * amplitude[:, 0],
    )
