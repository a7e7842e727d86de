"""`dmd` against known waves and PyDMD, and the other commands on its store."""

import numpy as np
import pydmd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from stores import as_matrix, load, mode_matrix, write_matrix, write_snapshots
from waves import rrmse, write_pulse

import lvmodes
from lvmodes.modal.dmd import chronos_at, fit_dynamics
from lvmodes.modal.pod import Truncation

pytestmark = pytest.mark.filterwarnings("ignore:Input data condition number")

SHAPE, START, STEP = (7, 5), 3.0, 0.05
TIMES = START + STEP * np.arange(60)
# Frequency, growth rate and amplitude, by falling energy. The last one starts the largest.
WAVES = [(0, 0, 9), (1.3, 0.2, 4), (3.7, -0.1, 2), (6.1, -40, 10)]
SHAPES = np.linalg.qr(np.random.default_rng(0).normal(size=(70, 8)))[0].T


def waves(times, chosen=WAVES):
    """One row per time. Each wave travels between two orthonormal shapes."""
    elapsed, total = times[:, None] - START, 0
    for i, (frequency, growth, amplitude) in enumerate(chosen):
        phasor = amplitude * np.exp((growth + 2j * np.pi * frequency) * elapsed + 1j * i)
        total = total + (phasor * (SHAPES[2 * i] + 1j * SHAPES[2 * i + 1])).real
    return total


def write_waves(path, times=TIMES, chosen=WAVES):
    return write_matrix(path, waves(times, chosen), SHAPE, times=times)


def matched(found, expected):
    """The order of `expected` that lies nearest to `found`."""
    assert len(found) == len(expected)
    return linear_sum_assignment(np.abs(found[:, None] - expected))[1]


def complex_modes(store):
    """As docs/dmd.md recovers them."""
    modes, side = mode_matrix(store), np.sign(store["eigenvalue_imag"].to_numpy()).astype(int)
    first = np.arange(len(side)) - (side < 0)
    second = np.minimum(first + 1, len(side) - 1)
    return (modes[first] + 1j * side[:, None] * modes[second]) / np.sqrt(1 + side**2)[:, None]


def test_known_waves_come_back_in_the_json_the_store_and_the_summary(cli):
    write_waves(cli.folder / "flow.zarr")
    result = cli.json("dmd", "-", stdin="flow.zarr\n")
    assert result["store"] == "flow.dmd.zarr"
    expected = np.repeat(WAVES, [1, 2, 2, 2], axis=0).T
    store = load(cli.folder / "flow.dmd.zarr")
    for name, values in zip(["frequency", "growth_rate", "amplitude"], expected, strict=True):
        assert result[name] == pytest.approx(values, abs=1e-6)
        assert store[name].to_numpy().tolist() == result[name]
    turning = 2j * np.pi * expected[0] * [0, 1, -1, 1, -1, 1, -1]
    eigenvalues = store["eigenvalue_real"] + 1j * store["eigenvalue_imag"]
    assert eigenvalues.to_numpy() == pytest.approx(np.exp((expected[1] + turning) * STEP))
    assert "singular_values" not in store
    assert np.linalg.norm(mode_matrix(store), axis=1) == pytest.approx(1)
    assert rrmse(store["chronos"].to_numpy() @ mode_matrix(store), waves(TIMES)) < 1e-4
    again = cli("dmd", "flow.zarr")
    assert again.stdout == "flow.dmd.zarr\n"
    assert "already finished" in again.stderr
    assert ["2-3", "1.3", "0.2", "4"] in [line.split() for line in again.stderr.splitlines()]


def test_mac_spectra_and_inspect_read_the_store(tmp_path):
    steady = [(0, 0, 9), (1, 0, 4), (3, 0, 2)]
    found = lvmodes.dmd(write_waves(tmp_path / "flow.zarr", chosen=steady), period=1)
    spectra = lvmodes.spectra(found)
    assert spectra.peak_harmonic[1:] == pytest.approx([1, 1, 3, 3])
    assert spectra.peak_amplitude[1:] == pytest.approx(found.amplitude[1:])
    assert lvmodes.mac(found).mac == pytest.approx(np.eye(5), abs=1e-6)
    assert lvmodes.mac(found, lvmodes.pod(tmp_path / "flow.zarr")).subspace_angles.max() < 0.01
    inspected = lvmodes.inspect(found.store, verify=True)
    assert (inspected.problems, inspected.provenance["command"]) == ([], "dmd")
    assert inspected.arrays["frequency"] == {"mode": 5}


def test_standing_waves_of_one_shape_need_a_delay(tmp_path):
    signal = 3 * np.cos(2 * np.pi * 2 * TIMES) + np.exp(START - TIMES) * np.sin(9 * np.pi * TIMES)
    store = write_matrix(tmp_path / "flow.zarr", np.outer(signal, SHAPES[0]), SHAPE, times=TIMES)
    plain = lvmodes.dmd(store, rank=4)
    assert plain.rank == 1
    assert "--delay" in plain.notes[0]
    found = lvmodes.dmd(store, delay=8)
    assert found.store.name == "flow.dmd-d8.zarr"
    assert found.frequency == pytest.approx([2, 2, 4.5, 4.5])
    assert found.growth_rate == pytest.approx([0, 0, -1, -1], abs=1e-7)
    assert found.amplitude == pytest.approx(np.array([3, 3, 1, 1]) / np.sqrt(2))
    assert np.abs(mode_matrix(load(found.store)) @ SHAPES[0]) == pytest.approx(1)
    assert lvmodes.reconstruct(found).rrmse["all"] < 1e-4


@given(
    seed=st.integers(0, 10**6),
    shapes=st.integers(1, 9),
    pairs=st.integers(0, 3),
    alternating=st.booleans(),
    count=st.sampled_from([24, 90]),
)
def test_any_sum_of_exponentials_is_found_and_forecast(seed, shapes, pairs, alternating, count):
    rng = np.random.default_rng(seed)
    angles = 0.8 * np.arange(1, pairs + 1) + rng.uniform(-0.2, 0.2, pairs)
    turns = np.array([1, *[-1] * alternating, *np.exp(1j * angles)], complex)
    eigenvalues = turns * rng.uniform(0.96, 1.02, len(turns))
    vectors = rng.uniform(1, 2, (len(turns), shapes)) * np.exp(1j * rng.uniform(-1, 1, shapes))
    series = (eigenvalues ** np.arange(count + 10)[:, None] @ vectors).real
    found = fit_dynamics(series[:count], count + 10, 9, Truncation(tol=0))
    expected = np.concatenate([eigenvalues, eigenvalues[len(turns) - pairs :].conj()])
    assert found.eigenvalues == pytest.approx(expected[matched(found.eigenvalues, expected)])
    assert found.chronos @ found.shapes == pytest.approx(series, abs=1e-6)
    assert np.linalg.norm(found.shapes, axis=1) == pytest.approx(1)
    continued = chronos_at(np.arange(count + 10), found.chronos[:count], found.eigenvalues)
    assert continued == pytest.approx(found.chronos, abs=1e-9)


@pytest.mark.parametrize("delay", [1, 4])
def test_the_piv_jet_has_pydmds_eigenvalues_modes_and_optimal_fit(tmp_path, shared_data, delay):
    with np.load(shared_data / "flows/piv-jet/jet.npz") as jet:
        velocity, times = jet["velocity"][:100, ::2], jet["dt"] * np.arange(100)
    fields = {"u": velocity[..., 0], "v": velocity[..., 1]}
    store = write_snapshots(tmp_path / "jet.zarr", fields, times)
    found, matrix = lvmodes.dmd(store, rank=20, delay=delay), as_matrix(load(store), "uv").T
    options = {"svd_rank": 20, "exact": delay == 1, "opt": True}
    peer = pydmd.HODMD(d=delay, svd_rank_extra=-1, **options) if delay > 1 else pydmd.DMD(**options)
    order = matched(found.eigenvalues, peer.fit(matrix).eigs)
    assert found.eigenvalues == pytest.approx(peer.eigs[order], abs=1e-8)
    theirs = peer.modes[:, order]
    if delay > 1:  # stacks of POD coefficients
        theirs = pydmd.utils.compute_svd(matrix, -1)[0] @ theirs[:100]
    overlaps = np.einsum("rj,jr->r", complex_modes(load(found.store)).conj(), theirs)
    assert np.abs(overlaps) == pytest.approx(np.linalg.norm(theirs, axis=0), rel=1e-5)
    terms = theirs[:, None] * peer.eigs[order] ** np.arange(100)[:, None]
    least = np.linalg.lstsq(terms.reshape(-1, 20), matrix.ravel())[1].item()
    assert found.mse["all"] == pytest.approx(least / matrix.size)


def test_pydmds_tutorial_figure_is_reproduced(tmp_path, shared_data):
    with np.load(shared_data / "flows/pydmd-openfoam/snapshots.npz") as flow:
        store = write_snapshots(tmp_path / "flow.zarr", {"u": flow["U"][:, :, :1]})
    found = lvmodes.dmd(store, fields="u", rank=9)
    assert np.abs(np.abs(found.eigenvalues) ** 2 - 1).sum() == pytest.approx(1.5803050385075)
    assert found.notes == []
    assert "a mode for every step" in lvmodes.dmd(store, fields="u", tol=0).notes[0]


def test_a_fit_with_a_few_modes_less_than_steps_is_noted_too(tmp_path):
    noisy = waves(TIMES) + 0.05 * np.random.default_rng(0).normal(size=(len(TIMES), 70))
    store = write_matrix(tmp_path / "noisy.zarr", noisy, SHAPE, times=TIMES)
    assert "a mode for every step" in " ".join(lvmodes.dmd(store, rank=56).notes)
    assert "a mode for every step" not in " ".join(lvmodes.dmd(store, rank=7).notes)


def test_the_cylinder_sheds_at_its_authors_frequency(tmp_path, shared_data):
    rows = np.loadtxt(shared_data / "flows/cylinder-re100/vonKarman_a.dat")[-894:]
    store = write_matrix(tmp_path / "wake.zarr", rows[:, 1:9], (2, 2), times=rows[:, 0])
    found = lvmodes.dmd(store, delay=20, rank=8)
    assert found.frequency[::2] == pytest.approx(0.17905 * np.arange(1, 5), rel=1e-3)
    assert found.growth_rate == pytest.approx(0, abs=1e-3)


def write_ventricle(path, shared_data, cut=slice(None)):
    with np.load(shared_data / "ventricle/ventricle_U.npz") as archive:
        cells = archive["U"][:, ::9].reshape(200, 48, 60, 3)[cut]
    fields = dict(zip("uvw", np.moveaxis(cells, -1, 0), strict=True))
    return write_snapshots(path, fields, 2 + 0.05 * np.arange(200)[cut])


def test_the_ventricles_strongest_modes_are_the_steady_harmonics_of_its_beat(tmp_path, shared_data):
    store = write_ventricle(tmp_path / "lv.zarr", shared_data)
    for options in [{"delay": 20}, {"delay": 20, "rank": 20}, {"delay": 40, "rank": 20}]:
        found = lvmodes.dmd(store, **options)
        assert np.unique(found.frequency[:9]) == pytest.approx([0, 1, 2, 3, 4], abs=0.002)
        assert found.growth_rate[:9] == pytest.approx(0, abs=0.005)
        assert found.rrmse["all"] < 25
    assert found.notes == []
    exact = lvmodes.dmd(store, period=1, rank=20)
    assert exact.store.name == "lv.dmd-r20-period1.zarr"
    assert "for decay" in exact.notes[0] and "--delay 20" in exact.notes[1]
    assert np.unique(lvmodes.dmd(store).frequency[:9]) == pytest.approx([0, 1, 2, 3, 4], abs=0.02)


def test_modes_that_only_cancel_come_after_the_harmonics(tmp_path, shared_data):
    store = write_ventricle(tmp_path / "lv.zarr", shared_data, slice(100))
    found = lvmodes.dmd(store, delay=33)
    energies = np.square(load(found.store)["chronos"].to_numpy()).sum(axis=0)
    assert energies[7:].max() > energies[:7].min()
    assert np.unique(found.frequency[:7]) == pytest.approx([0, 1, 2, 3], abs=0.01)


@pytest.mark.parametrize(("center", "delay"), [("none", 1), ("mean", 5), ("phase", 2)])
def test_the_scores_are_those_of_the_reconstruction(tmp_path, center, delay):
    store = write_pulse(tmp_path / "flow.zarr", (9, 7, 5), noise=0.2)
    options = {"fields": "velocity,pressure", "split": (3, 1, 1), "period": 1, "rank": 7}
    found = lvmodes.dmd(store, center=center, delay=delay, **options)
    rebuilt = lvmodes.reconstruct(found)
    for quantity, measures in found.scores["quantities"].items():
        for name, parts in measures.items():
            assert rebuilt.scores["quantities"][quantity][name] == pytest.approx(parts, rel=1e-4)
    error = rrmse(*(as_matrix(load(path), "uvw")[40:] for path in (rebuilt.store, store)))
    assert found.scores["quantities"]["velocity"]["rrmse_fluid"]["test"] == pytest.approx(error)


def test_held_out_snapshots_are_forecast_and_not_seen(tmp_path):
    matrix = waves(TIMES)
    matrix[45:] *= 2
    store = write_matrix(tmp_path / "flow.zarr", matrix, SHAPE, times=TIMES)
    found = lvmodes.dmd(store, split=(3, 1))
    assert found.rrmse["train"] < 1e-3
    assert found.rrmse["test"] == pytest.approx(50)
    assert "forecast" in found.notes[0]
    assert rrmse(as_matrix(load(lvmodes.reconstruct(found).store), "uv"), waves(TIMES)) < 1e-4


def test_reconstruct_keeps_pairs_whole_and_evaluates_at_other_times(cli):
    found = lvmodes.dmd(write_waves(cli.folder / "flow.zarr"))
    part = cli.json("reconstruct", found.store, "--rank", "2")
    assert part["modes"] == [1, 2, 3]
    assert "Mode 3" in part["notes"][0]
    assert rrmse(as_matrix(load(part["store"]), "uv"), waves(TIMES, WAVES[:2])) < 1e-4
    times = np.array([3.013, 3.1, 4.77, 9.031])
    other = write_matrix(cli.folder / "later.zarr", 2 * waves(times), SHAPE, times=times)
    later = lvmodes.reconstruct(found, other)
    assert rrmse(as_matrix(load(later.store), "uv"), waves(times)) < 1e-4
    assert later.rrmse["all"] == pytest.approx(50)
    far = write_matrix(cli.folder / "far.zarr", waves(times), SHAPE, times=times + 1e4)
    with pytest.raises(lvmodes.DataError, match="grows beyond"):
        lvmodes.reconstruct(found, far)


def test_modes_that_cancel_are_pointed_out_and_their_rounding_is_counted(tmp_path):
    # A ramp is the difference of two huge exponentials.
    ramp = (SHAPES[0] + np.outer(TIMES - START, SHAPES[1])).astype(np.float32)
    found = lvmodes.dmd(write_matrix(tmp_path / "flow.zarr", ramp, SHAPE))
    assert "cancel" in found.notes[0]
    rebuilt = lvmodes.reconstruct(found).rrmse["all"]
    assert 1e-3 < rebuilt < 0.5
    assert found.rrmse["all"] == pytest.approx(rebuilt, rel=0.5)


def test_more_modes_than_the_memory_holds_are_refused(tmp_path):
    noise = np.random.default_rng(0).normal(size=(400, 70))
    store = write_matrix(tmp_path / "flow.zarr", noise, SHAPE)
    assert lvmodes.dmd(store, delay=10, rank=5, memory="30MB").rank == 5
    with pytest.raises(lvmodes.ResourceError, match="Fitting 390 modes"):
        lvmodes.dmd(store, delay=10, memory="30MB")


def test_uneven_times_are_refused_with_the_place_of_the_gap(cli):
    write_waves(cli.folder / "flow.zarr", np.delete(TIMES, 20))
    assert "between 3.95 and 4.05" in cli.error("dmd", "flow.zarr")
    assert [path.name for path in cli.folder.iterdir()] == ["flow.zarr"]


@pytest.mark.parametrize(
    ("matrix", "options", "cause"),
    [
        (waves(TIMES), {"delay": 0}, "--delay must"),
        (waves(TIMES), {"delay": 30, "split": (1, 1)}, "has 30"),
        (waves(TIMES[:1]), {}, "one snapshot"),
        (np.zeros((5, 70)), {}, "zero everywhere"),
        (np.outer([1, 0, 0, 0], SHAPES[0]), {}, "no dynamic modes"),
        (np.outer([1, 9, 81, *[1] * 27], SHAPES[0]), {"split": (1, 9)}, "grows beyond"),
    ],
)
def test_what_has_no_answer_is_refused(tmp_path, matrix, options, cause):
    with pytest.raises(lvmodes.LvmodesError, match=cause):
        lvmodes.dmd(write_matrix(tmp_path / "flow.zarr", matrix, SHAPE), **options)
