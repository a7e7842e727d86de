"""`lvmodes reconstruct`, against NumPy and against the figures that the models record."""

import shutil

import numpy as np
import pytest
from stores import as_matrix, load, mode_matrix, write_snapshots
from waves import rrmse, travelling_pulse, write_pulse

import lvmodes
from lvmodes.autoencoders.settings import ARCHITECTURES


@pytest.fixture
def pulse(tmp_path):
    return write_pulse(tmp_path / "pulse.zarr")


def in_fluid(matrix, dataset):
    return matrix * np.tile(as_matrix(dataset, ["mask"]), 2)


def test_chosen_pod_modes_give_the_truncated_svd(cli, pulse):
    model = lvmodes.pod(pulse, rank=6)
    result = cli.json("reconstruct", "-", "--modes", "1-3,5", stdin=str(model.store))
    assert result["store"].endswith("pulse.pod-r6.rebuilt-m1-3_5.zarr") and result["rank"] == 4
    source = load(pulse)
    truth = as_matrix(source, "uv")
    basis = np.linalg.svd(truth, full_matrices=False)[2][[0, 1, 2, 4]]
    expected, rebuilt = truth @ basis.T @ basis, load(result["store"])
    np.testing.assert_allclose(as_matrix(rebuilt, "uv"), in_fluid(expected, source), atol=1e-5)
    assert rebuilt["mask"].equals(source["mask"])
    assert result["rrmse"]["all"] == pytest.approx(rrmse(expected, truth), rel=1e-5)
    assert result["rrmse_fluid"]["all"] == pytest.approx(rrmse(as_matrix(rebuilt, "uv"), truth))


@pytest.mark.parametrize("center", ["none", "mean", "phase"])
def test_a_pod_rebuilds_with_the_errors_that_it_recorded(pulse, center):
    options = {"fields": "velocity,pressure", "split": (6, 2, 2), "period": 1, "center": center}
    model = lvmodes.pod(pulse, rank=4, **options)
    for memory in (None, "1.5MB"):
        result = lvmodes.reconstruct(model, memory=memory, force=True)
        for measure in ("rrmse", "rrmse_fluid", "rrmse_fluctuations", "rrmse_phase_mean", "mse"):
            assert result.scores[measure] == pytest.approx(model.scores[measure], rel=1e-4)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_reloaded_weights_give_the_stored_reconstruction(tmp_path, pulse, arch):
    model = lvmodes.ae_train(pulse, arch=arch, rank=4, epochs=40, precision="float32")
    moved = shutil.copytree(model, tmp_path / "elsewhere/model.zarr")
    from_chronos = lvmodes.reconstruct(moved)
    encoded_again = lvmodes.reconstruct(moved, pulse)
    assert "not beside it" in from_chronos.notes[0] and load(from_chronos)["mask"].all()
    source, stored = load(pulse), load(model)
    truth, rebuilt = as_matrix(source, "uv"), as_matrix(load(from_chronos), "uv")
    again = as_matrix(load(encoded_again), "uv")
    np.testing.assert_allclose(again, in_fluid(rebuilt, source), atol=1e-5)
    assert rrmse(rebuilt[40:], truth[40:]) == pytest.approx(model.rrmse["test"], rel=1e-4)
    assert encoded_again.rrmse == pytest.approx(model.rrmse, rel=1e-5)
    # The loss in training, outside the span included, is the error of these fields.
    energy = truth[:30].var(axis=0).sum()
    loss = 100 * ((rebuilt - truth)[30:40] ** 2).sum(axis=1).mean() / energy
    assert stored["validation_loss"][model.best_epoch] == pytest.approx(loss, rel=1e-3)


@pytest.mark.parametrize("arch", ["nonlin", "cae"])
def test_each_mode_adds_the_most_energy_that_any_could(tmp_path, pulse, arch):
    model = lvmodes.ae_train(pulse, arch=arch, rank=3, epochs=40, precision="float32")

    def left(*modes):
        return (lvmodes.reconstruct(model, modes=modes).scores["rrmse_fluctuations"]["train"]) ** 2

    assert left(1) < min(left(2), left(3)) and left(1, 2) < left(1, 3)
    added = -np.diff([left(1), left(1, 2), left(1, 2, 3)]) / 100**2
    np.testing.assert_allclose(model.energy[1:], added, atol=1e-5)


def test_one_mode_of_a_linear_decoder_is_its_chronos_times_its_shape(tmp_path):
    fields, _ = travelling_pulse()
    model = lvmodes.ae_train(write_snapshots(tmp_path / "a.zarr", fields), arch="lin", epochs=20)
    alone = as_matrix(load(lvmodes.reconstruct(model, modes=[2])), "uv")
    stored = load(model)
    chronos = stored["chronos"].to_numpy()[:, 1]
    expected = np.outer(chronos - chronos[0], mode_matrix(stored)[1])
    found = alone - alone[0]
    np.testing.assert_allclose(*(a / np.linalg.norm(a) for a in (found, expected)), atol=1e-6)


def test_a_basis_applies_to_another_run(cli, pulse):
    other = write_pulse(cli.folder / "other.zarr", count=7, step=0.037, seed=1)
    model = lvmodes.pod(pulse, rank=5, center="mean", split=(6, 2, 2))
    result = cli.json("reconstruct", model.store.name, "other.zarr", "--rank", 3)
    assert result["store"] == "other.rebuilt-pulse.pod-r5-mean-split6_2_2-m1-3.zarr"
    truth, mean = as_matrix(load(other), "uv"), as_matrix(load(pulse), "uv")[:30].mean(axis=0)
    basis = mode_matrix(load(model))[:3]
    expected = mean + (truth - mean) @ basis.T @ basis
    assert result["rrmse"] == pytest.approx({"all": rrmse(expected, truth)}, rel=1e-5)
    assert "snapshots" in cli("inspect", result["store"]).stdout
    assert lvmodes.pod(cli.folder / result["store"]).split == [7, 0, 0]


def test_phase_means_follow_the_times_of_new_snapshots(tmp_path, pulse):
    model = lvmodes.pod(pulse, rank=1, center="phase", period=1)
    fields, mask = travelling_pulse(seed=1)
    later = {name: values[3:9] for name, values in fields.items()}
    times = 7 + 0.1 * np.arange(3, 9)
    on_phase = write_snapshots(tmp_path / "on.zarr", later, times, mask[3:9])
    assert lvmodes.reconstruct(model, on_phase).rrmse["all"] < 2
    with pytest.raises(lvmodes.DataError, match="do not fall on them"):
        lvmodes.reconstruct(model, write_snapshots(tmp_path / "off.zarr", later, times + 0.04))


def test_changed_snapshots_are_not_taken_for_the_models_own(pulse):
    model = lvmodes.pod(pulse, rank=3)
    shutil.rmtree(pulse)
    write_pulse(pulse, seed=1)
    result = lvmodes.reconstruct(model, rank=2)
    assert result.scores == {} and "not beside it" in result.notes[0]


def test_mismatches_are_refused_and_inputs_are_safe(cli, pulse):
    model = lvmodes.pod(pulse, rank=3, fields="u,p").store
    write_pulse(cli.folder / "finer.zarr", (14, 9))
    write_snapshots(cli.folder / "bare.zarr", {"u": travelling_pulse()[0]["u"]})
    assert "different grids" in cli.error("reconstruct", model, "finer.zarr")
    assert "lacks p" in cli.error("reconstruct", model, "bare.zarr")
    assert "modes 1 to 3" in cli.error("reconstruct", model, "--modes", "2,4", code=2)
    assert "such as 1-3,7" in cli.error("reconstruct", model, "--modes", "3-1", code=2)
    rebuilt = lvmodes.reconstruct(model)
    with pytest.raises(lvmodes.UsageError, match="overlaps the input"):
        lvmodes.reconstruct(model, rebuilt, rebuilt, force=True)
    with pytest.raises(lvmodes.UsageError, match="not both"):
        lvmodes.reconstruct(model, modes=[1], rank=1)


def test_damaged_weights_are_an_error(pulse):
    model = lvmodes.ae_train(pulse, epochs=2)
    shard = model.store / "weights/c.0"
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    with pytest.raises(lvmodes.DataError, match="the store is damaged"):
        lvmodes.reconstruct(model)


def test_a_constant_quantity_has_no_fluctuations_to_miss(tmp_path):
    u, v = np.random.default_rng(0).normal(size=(2, 20, 5, 6))
    store = write_snapshots(tmp_path / "a.zarr", {"u": u, "v": v, "p": 0 * u + 101325.1})
    modes = lvmodes.pod(store, rank=3, fields="velocity,p", center="mean", split=(6, 2, 2))
    for scores in (modes.scores, lvmodes.reconstruct(modes).scores):
        each = {name: one["rrmse_fluctuations"] for name, one in scores["quantities"].items()}
        assert set(each["pressure"].values()) == {None}
        assert scores["rrmse_fluctuations"] == pytest.approx(each["velocity"])
