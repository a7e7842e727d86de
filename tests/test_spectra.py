"""`spectra` on signals of known frequency and amplitude, and against SciPy's Welch estimate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch
from stores import load, write_matrix

import lvmodes
from lvmodes.modal.sampling import even_step
from lvmodes.modal.spectra import amplitude_spectrum


def modes_of(folder, times, *signals, **options):
    """Each signal drives one node of its own."""
    matrix = np.zeros((len(times), 8))
    matrix[:, : len(signals)] = np.column_stack(signals)
    return lvmodes.pod(write_matrix(folder / "a.zarr", matrix, (2, 2), times=times), **options)


def test_amplitudes_and_harmonics_over_whole_cycles(cli):
    times = 3 + 0.05 * np.arange(64)
    beat = 2 * np.pi * times / 0.8
    modes = modes_of(cli.folder, times, 7 + 3 * np.cos(beat), 2 * np.sin(3 * beat), period=0.8)
    result = cli.json("spectra", modes.store, "-o", "s.csv")
    assert result["peak_frequency"] == pytest.approx([1.25, 3.75])
    assert result["peak_harmonic"] == pytest.approx([1, 3])
    assert result["peak_amplitude"] == pytest.approx([3, 2])
    assert result["amplitude"][0][0] == pytest.approx(7)
    assert (cli.folder / "s.csv").read_text().startswith("frequency,harmonic,mode_1,mode_2\n0.0,")


def test_a_last_incomplete_cycle_is_left_out(tmp_path):
    times = 0.1 * np.arange(37)
    result = lvmodes.spectra(modes_of(tmp_path, times, np.cos(2 * np.pi * times)), period=1)
    assert result.snapshots == 30 and result.peak_amplitude == pytest.approx([1])
    assert "last 7 snapshots" in result.notes[0]


@given(count=st.integers(2, 50), seed=st.integers(0, 99))
def test_the_amplitudes_hold_the_series_energy(count, seed):
    series = np.random.default_rng(seed).normal(1, 1, (count, 1))
    amplitude = amplitude_spectrum(series)[:, 0]
    unpaired = amplitude[0] ** 2 + (count % 2 == 0) * amplitude[-1] ** 2
    assert (np.sum(amplitude**2) + unpaired) / 2 == pytest.approx(np.mean(series**2))


def test_welch_equals_scipys(tmp_path):
    modes = modes_of(tmp_path, 0.01 * np.arange(300), np.random.default_rng(0).normal(size=300))
    result = lvmodes.spectra(modes, segment=64)
    frequency, power = welch(load(modes)["chronos"][:, 0], 100, nperseg=64, scaling="spectrum")
    assert result.frequency == pytest.approx(frequency)
    assert result.amplitude[0, 1:-1] == pytest.approx(np.sqrt(2 * power[1:-1]))


def test_a_gap_is_refused_with_its_place(cli):
    times = np.delete(0.1 * np.arange(20), 12)
    message = cli.error("spectra", modes_of(cli.folder, times, np.cos(times)).store)
    assert "between 1.1 and 1.3" in message


@pytest.mark.parametrize("stored", [np.float32, lambda t: t.round(2), lambda t: t.round(5)])
def test_rounding_in_stored_times_is_not_uneven(stored):
    times = stored(8 + np.arange(200) / 30).astype(np.float64)
    assert even_step(times) == pytest.approx(1 / 30, rel=1e-4)


def test_durations_count_in_seconds(tmp_path):
    steps = np.arange(100)
    times = (20 * steps).astype("timedelta64[ms]")
    result = lvmodes.spectra(modes_of(tmp_path, times, np.cos(2 * np.pi * 5 * 0.02 * steps)))
    assert result.peak_frequency == pytest.approx([5])
