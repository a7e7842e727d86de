"""`lvmodes ae-train`, on small flows."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles
from stores import as_matrix, load, mode_matrix, with_singular_values, write_matrix, write_snapshots
from waves import rrmse, travelling_pulse, write_pulse

import lvmodes
from lvmodes.autoencoders.settings import ARCHITECTURES
from lvmodes.training.device import choose_dtype

each_architecture = pytest.mark.parametrize("arch", ARCHITECTURES)


@pytest.fixture
def pulse(tmp_path):
    return write_pulse(tmp_path / "pulse.zarr")


def train(store, arch, **options):
    return lvmodes.ae_train(
        store, arch=arch, **{"rank": 3, "epochs": 20, "device": "cpu"} | options
    )


def centred_pod(store, rank, **options):
    return lvmodes.pod(store, rank=rank, center="mean", split=(6, 2, 2), **options)


def test_the_store_goes_down_the_pipeline_like_pods(cli, pulse):
    done = cli("ae-train", "pulse.zarr", "--arch", "vae", "--rank", 2, "--epochs", 60, "--seed", 3)
    assert done.stdout == "pulse.vae-r2-epochs60-s3.zarr\n"
    assert "snapshots held in memory" in done.stderr and "live modes" in done.stderr
    again = cli.json(
        "ae-train", "-", "--arch=vae", "--rank=2", "--epochs=60", "--seed=3", stdin=pulse.name
    )
    assert again["reused"] and list(again["rrmse"]) == ["all", "train", "validation", "test"]
    matches = cli.json("mac", "-", centred_pod(pulse, 2).store, stdin=done.stdout)
    assert matches["orthogonality"] == again["orthogonality"] and matches["notes"] == []
    assert matches["rrmse"] == again["rrmse"]
    assert "ae-train" in cli("inspect", done.stdout.strip()).stdout
    peaks = cli.json("spectra", "-", stdin=done.stdout)["peak_frequency"]
    assert peaks == pytest.approx([1, 1])
    stored = load(cli.folder / done.stdout.strip())
    assert stored["modes"].dims == ("mode", "field", "x", "y")
    assert stored["chronos"].dims == ("time", "mode") and stored.attrs["lvmodes"]["seed"] == 3
    assert stored["validation_loss"].argmin("epoch") == again["best_epoch"]
    np.testing.assert_allclose(np.linalg.norm(mode_matrix(stored), axis=1), 1, atol=1e-6)


def test_lin_recovers_the_subspace_of_centred_pod(tmp_path):
    values = [10, 6, 3, 1.5, *np.geomspace(0.3, 0.03, 26)]
    matrix = with_singular_values(values, 80, 2 * 7 * 9) + 0.3
    result = lvmodes.ae_train(write_matrix(tmp_path / "a.zarr", matrix, (7, 9)), arch="lin", rank=4)
    fluctuations = matrix - matrix[:48].mean(axis=0)
    basis = np.linalg.svd(fluctuations[:48], full_matrices=False)[2][:4]
    assert np.degrees(subspace_angles(mode_matrix(load(result)).T, basis.T)).max() < 1
    left = fluctuations - fluctuations @ basis.T @ basis
    assert result.rrmse["test"] == pytest.approx(rrmse((matrix + left)[64:], matrix[64:]), rel=0.02)
    assert result.largest_mac > 1e-4, "it starts from random weights, not from POD"
    captured = 1 - (left[:48] ** 2).sum() / (fluctuations[:48] ** 2).sum()
    assert result.energy.sum() == pytest.approx(captured, abs=1e-3)


@pytest.mark.parametrize(
    ("arch", "shape"), [("cae", (13, 9)), ("vae", (11, 5, 9)), ("ordered", (11, 5, 9))]
)
def test_nonlinear_decoders_beat_pod_on_a_travelling_pulse(tmp_path, arch, shape):
    store = write_pulse(tmp_path / "pulse.zarr", shape, step=0.0731)
    result = train(store, arch, rank=2, epochs=150)
    assert result.rrmse["test"] < 0.6 * centred_pod(store, 2).rrmse["test"]


def test_a_cae_of_high_rank_reaches_beyond_the_span_of_the_snapshots(tmp_path):
    """16 tiles hold two patterns each, with their own amplitudes: more than 24 snapshots span."""
    rng = np.random.default_rng(0)
    tiles = np.einsum("kabm,mij->kaibj", rng.normal(size=(40, 4, 4, 2)), rng.normal(size=(2, 8, 8)))
    store = write_snapshots(tmp_path / "a.zarr", {"p": tiles.reshape(40, 32, 32)})
    floor = centred_pod(store, 24, fields="p").rrmse["test"]
    assert train(store, "cae", rank=32, fields="p", epochs=200).rrmse["test"] < 0.6 * floor


def test_ordered_modes_are_ranked_and_orthogonal_with_uncorrelated_chronos(pulse):
    result, basis = train(pulse, "ordered", rank=4, epochs=100), centred_pod(pulse, 4)
    stored = load(result)
    modes, chronos = mode_matrix(stored), stored["chronos"].to_numpy()[:30]
    np.testing.assert_allclose(modes, mode_matrix(load(basis)), atol=1e-5)
    np.testing.assert_allclose(np.corrcoef(chronos.T), np.eye(4), atol=1e-5)
    np.testing.assert_allclose(result.energy, basis.energy, rtol=1e-5)
    assert result.live_modes == 4 and result.rrmse["test"] < 0.8 * basis.rrmse["test"]


def test_ordered_is_pod_where_there_is_nothing_nonlinear_to_learn(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(100, 60)) * np.geomspace(1, 0.1, 60)
    store = write_matrix(tmp_path / "noise.zarr", matrix, (5, 6))
    result = train(store, "ordered", epochs=100)
    assert result.rrmse == pytest.approx(centred_pod(store, 3).rrmse, rel=1e-6)
    assert "this model is centred POD" in result.notes[0]


@pytest.mark.parametrize(("arch", "rank"), [("ordered", 3), ("lin", 5)])
def test_a_rank_above_that_of_the_data_is_explained(tmp_path, arch, rank):
    store = write_matrix(tmp_path / "a.zarr", with_singular_values([3, 2, 1], 40, 60), (5, 6))
    result = train(store, arch, rank=5, epochs=500)
    assert result.rank == rank and "only 3 independent modes" in result.notes[0]
    assert result.rrmse["test"] < 0.5


def test_a_run_too_short_to_learn_says_so(pulse):
    result = train(pulse, "cae", epochs=1, learning_rate=1e-12, precision="float32")
    notes = " ".join(result.notes)
    assert "these are its weights" in notes and "O is 1 by definition" in notes


@each_architecture
def test_the_units_of_the_input_change_nothing(tmp_path, arch):
    fields, mask = travelling_pulse()
    results = []
    for name, (speed, pressure) in {
        "si": (1, 1),
        "two": (2**-30, 2**9),
        "mm": (1e3, 7.5e-3),
    }.items():
        scaled = {k: values * (pressure if k == "p" else speed) for k, values in fields.items()}
        store = write_snapshots(tmp_path / f"{name}.zarr", scaled, mask=mask)
        results.append(
            train(store, arch, fields="velocity,pressure", precision="float32", epochs=8)
        )
    plain, exactly_scaled, rounded = results
    np.testing.assert_array_equal(load(exactly_scaled)["weights"], load(plain)["weights"])
    assert exactly_scaled.rrmse == pytest.approx(plain.rrmse, rel=1e-9)
    assert rounded.rrmse == pytest.approx(plain.rrmse, rel=0.01)
    assert rounded.orthogonality == pytest.approx(plain.orthogonality, abs=0.01)


@each_architecture
def test_test_snapshots_change_no_weight(tmp_path, arch):
    fields, _ = travelling_pulse((21, 9))
    for values in fields.values():
        values[:, 16:] = 0  # whole tiles in which only the changed snapshots have flow
    first = train(write_snapshots(tmp_path / "a.zarr", fields), arch, fields="u,v,p")
    for values in fields.values():
        values[40:] = np.random.default_rng(1).normal(scale=50, size=values[40:].shape)
    second = train(write_snapshots(tmp_path / "b.zarr", fields), arch, fields="u,v,p")
    for name in ("weights", "modes", "mean", "scale", "validation_loss"):
        np.testing.assert_array_equal(load(first)[name], load(second)[name])
    assert second.rrmse["test"] > 90 > first.rrmse["test"]


@pytest.mark.parametrize("arch", ["nonlin", "vae"])
def test_a_seed_decides_the_run(pulse, arch):
    first, again, other = (
        load(train(pulse, arch, seed=seed, force=True))["weights"] for seed in (4, 4, 5)
    )
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize("arch", ["nonlin", "cae"])
def test_modes_as_sums_of_snapshots(pulse, arch):
    result = train(pulse, arch, mode_definition="snapshots")
    stored = load(result)
    sums = stored["chronos"].to_numpy()[:30].T @ as_matrix(load(pulse), "uv")[:30]
    expected = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    np.testing.assert_allclose(mode_matrix(stored), expected, atol=1e-4)
    assert stored.attrs["lvmodes"]["results"]["mode_definition"] == "snapshots"
    assert "mode definition differs" in lvmodes.mac(result, train(pulse, arch)).notes[0]


@pytest.mark.parametrize("shape", [(1, 7), (3, 2, 1), (17, 8), (9, 1, 10)])
def test_any_grid_and_the_fewest_snapshots_will_do(tmp_path, shape):
    rng = np.random.default_rng(0)
    fields = {name: rng.normal(size=(5, *shape)) for name in "uvw"[: len(shape)]}
    store = write_snapshots(tmp_path / "a.zarr", fields)
    for arch in ARCHITECTURES:
        result = train(store, arch, rank=1, split=(1, 0, 0), batch_size=3, epochs=30)
        assert load(result)["modes"].shape == (1, len(shape), *shape)
        assert result.scores["rrmse_fluctuations"]["all"] < 100
        assert "no validation snapshots" in result.notes[-1]


def test_streaming_from_disk_gives_the_resident_result(tmp_path, capsys):
    store = write_pulse(tmp_path / "a.zarr", (64, 64), count=200, step=0.0731)
    options = {"epochs": 1, "batch_size": 4, "precision": "float32", "force": True}
    with lvmodes.show_progress():
        resident = load(train(store, "cae", **options))
        assert "held in memory" in capsys.readouterr().err
        streamed = load(train(store, "cae", memory="44MB", **options))
        assert "streamed from disk" in capsys.readouterr().err
    np.testing.assert_allclose(streamed["weights"], resident["weights"], atol=1e-6)
    assert "Memory allowed only" in train(store, "cae", memory="22MB", **options).notes[0]
    with pytest.raises(lvmodes.ResourceError, match="Raise --memory"):
        train(store, "cae", rank=30, memory="22MB", **options)


def test_bfloat16_is_not_used_where_its_rounding_would_show(tmp_path):
    store = write_pulse(tmp_path / "clean.zarr", noise=0)
    hardware = str(choose_dtype("auto", torch.device("cpu"))).removeprefix("torch.")
    for rank, dtype in {2: hardware, 9: "float32"}.items():
        record = load(train(store, "cae", rank=rank, epochs=1)).attrs["lvmodes"]
        assert record["results"]["network"]["dtype"] == dtype


def test_a_killed_run_resumes_from_its_checkpoint(tmp_path, pulse):
    quick = "import lvmodes.store.checkpoint as c; c._SECONDS_BETWEEN_SAVES = 0"
    script = f"{quick}; import lvmodes.cli; lvmodes.cli.main()"
    options = ["--arch=vae", "--rank=3", "--epochs=300", "--device=cpu", "--workers=1"]
    pattern = "out.zarr.partial/*/training.npz"
    command = [sys.executable, "-c", script, "ae-train", pulse, *options, "-o", "out.zarr"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as job:
        while not any(tmp_path.glob(pattern)) and job.poll() is None:
            time.sleep(0.01)
        job.kill()
    with pytest.raises(lvmodes.DataError, match="unfinished"):
        lvmodes.mac(tmp_path / "out.zarr")
    # Marking the checkpoint shows that the rerun starts from it.
    (checkpoint,) = tmp_path.glob(pattern)
    saved = dict(np.load(checkpoint))
    saved["history"][0, 0] = 123
    np.savez(checkpoint, **saved)
    resumed = load(train(pulse, "vae", epochs=300, workers=1, output=tmp_path / "out.zarr"))
    unbroken = load(train(pulse, "vae", epochs=300, workers=1))
    assert resumed["training_loss"][0] == 123 and not list(tmp_path.glob("**/*.npz"))
    assert resumed.drop_vars("training_loss").equals(unbroken.drop_vars("training_loss"))


def test_a_terminal_shows_the_loss_while_it_falls(tmp_path, pulse):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "lvmodes", "ae-train", pulse, "--epochs", "20", "--json"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "140"}
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.PIPE, env=environment) as job:
        os.close(terminal)  # so that reading fails if the command ends early
        shown = b""
        while b"RRMSE" not in shown and b"Error" not in shown:
            shown += os.read(screen, 4096)
        last = load(json.load(job.stdout)["store"])["validation_loss"][-1].item()
    os.close(screen)
    assert f"validation {last:.4g}".encode() in shown


def test_the_shares_of_energy_add_up_to_what_the_modes_recover(pulse):
    result = train(pulse, "cae", rank=2, precision="float32")
    for rank in (1, 2):
        missed = lvmodes.reconstruct(result, rank=rank).scores["rrmse_fluctuations"]["train"]
        assert result.energy[:rank].sum() == pytest.approx(1 - (missed / 100) ** 2, abs=1e-4)


def test_a_constant_quantity_gets_no_error_and_no_part_in_the_modes(tmp_path):
    fields, _ = travelling_pulse()
    store = write_snapshots(tmp_path / "a.zarr", fields | {"p": 0 * fields["p"] + 101325})
    result = train(store, "cae", epochs=2, fields="velocity,pressure")
    assert result.scores["quantities"]["pressure"]["rrmse"]["all"] == 0
    assert not load(result)["modes"].sel(field="p").any()


def test_divergence_is_an_error_that_leaves_nothing(cli, pulse):
    done = cli("ae-train", "pulse.zarr", "--arch", "cae", "--learning-rate", 1e3, code=1)
    assert "diverged" in done.stderr and "Lower --learning-rate" in done.stderr
    assert done.stdout == "" and list(cli.folder.iterdir()) == [pulse]


def test_a_run_that_never_beats_the_untrained_network_is_an_error(tmp_path):
    store = write_pulse(tmp_path / "a.zarr", (16, 16))
    with pytest.raises(lvmodes.DataError, match=r"(no epoch beat|diverged).*Lower --learning-rate"):
        train(store, "cae", learning_rate=3)


@pytest.mark.parametrize("arch", ["lin", "cae", "vae"])
def test_a_short_run_on_a_uniform_flow_gives_its_large_errors(tmp_path, arch):
    u = np.sin(0.7 * np.arange(5))[:, None, None] * np.ones((8, 8))
    store = write_snapshots(tmp_path / "a.zarr", {"u": u, "v": 0 * u})
    result = train(store, arch, rank=2, epochs=1, precision="float32")
    losses = load(result)["training_loss"]
    assert losses[-1] > 2 * losses[0] and result.scores["rrmse_fluctuations"]["test"] > 50


def test_a_large_kl_term_is_not_taken_for_divergence(pulse):
    losses = load(train(pulse, "vae", beta=1e3, epochs=2))["training_loss"]
    assert 1000 < losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"arch": "gan"}, "--arch takes lin, nonlin"),
        ({"rank": 0}, "--rank must be at least 1"),
        ({"rank": 10**9}, "more than the 234 values"),
        ({"beta": 0.1}, "lin has none"),
        ({"arch": "vae", "beta": -1}, "--beta must be"),
        ({"epochs": 0}, "--epochs must be"),
        ({"batch_size": 1}, "--batch-size must be"),
        ({"learning_rate": float("nan")}, "--learning-rate must be"),
        ({"seed": -1}, "--seed must be"),
        ({"split": (1, 50, 50)}, "needs at least two"),
        ({"period": 3}, "cannot fill 3 parts"),
        ({"device": "tpu"}, "--device takes"),
        ({"precision": "half"}, "--precision takes"),
        ({"mode_definition": "x"}, "--mode-definition takes"),
    ],
)
def test_a_wrong_call_names_its_cause(pulse, options, cause):
    with pytest.raises(lvmodes.UsageError, match=cause):
        train(pulse, **{"arch": "lin"} | options)
    assert list(pulse.parent.iterdir()) == [pulse]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_is_an_error(cli, pulse):
    assert "sees no GPU" in cli.error("ae-train", "pulse.zarr", "--device", "cuda", code=2)


@pytest.mark.parametrize("arch", ["lin", "cae"])
def test_steady_or_broken_data_is_refused(tmp_path, arch):
    fields, mask = travelling_pulse()
    steady = {name: values[[0] * 50] for name, values in fields.items()}
    with pytest.raises(lvmodes.DataError, match="do not differ from their mean"):
        train(write_snapshots(tmp_path / "steady.zarr", steady), arch)
    fields["v"][45, 2, 2] = np.inf
    with pytest.raises(lvmodes.DataError, match=r"NaN or infinite .* at time 4\.5\. .* in v\."):
        train(write_snapshots(tmp_path / "broken.zarr", fields, mask=mask), arch)
