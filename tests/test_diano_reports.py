"""What an operator's reports and names claim, and the calls that could make them mislead."""

import re
from dataclasses import replace

import numpy as np
import pytest
from stores import load, write_snapshots
from waves import write_pulse

import lvmodes
from lvmodes.cli.operators import operator_summary
from lvmodes.stages.operator_data import Roles
from lvmodes.stages.operator_run import Runner
from lvmodes.store.opening import open_snapshots
from lvmodes.training.memory import plan_memory

TINY = {"width": 4, "fourier_modes": 2, "compression": 2, "epochs": 1, "workers": 1}


@pytest.fixture
def pulse(tmp_path):
    return write_pulse(tmp_path / "p.zarr", (12, 12), count=20)


def test_another_store_is_measured_against_a_mean_named_as_its_own(pulse, tmp_path):
    trained = lvmodes.diano_train(pulse, fields="p", **TINY)
    values = load(pulse)["p"].to_numpy() + 4500
    other = write_snapshots(tmp_path / "other.zarr", {"p": values})
    baseline = lvmodes.reconstruct(trained, other).scores["baseline"]
    assert baseline["name"] == "this store's own mean"
    assert baseline["mse"]["all"] == pytest.approx(values.var(axis=0).mean(), rel=1e-4)
    assert lvmodes.reconstruct(trained).scores["baseline"]["name"] == "the training mean"


def test_another_flow_at_the_same_times_has_no_split(pulse, tmp_path):
    other = write_pulse(tmp_path / "other.zarr", (15, 15), count=20, step=0.037, seed=3)
    assert list(lvmodes.reconstruct(lvmodes.diano_train(pulse, **TINY), other).rrmse) == ["all"]


@pytest.mark.parametrize("options", [{"shuffle": True}, {"split": (8, 2, 0)}])
def test_a_rollout_says_which_steps_were_not_held_out(pulse, options):
    trained = lvmodes.diano_train(pulse, task="march", horizon=3, **options, **TINY)
    result, labels = lvmodes.reconstruct(trained, steps=3), load(trained)["split"].to_numpy()
    start = result.rollout["start"]
    assert labels[start] == labels.max()
    parts = [("train", "validation", "test")[label] for label in labels[start + 1 : start + 4]]
    assert result.rollout["part"] == parts
    assert f"{3 - parts.count('test')} of the 3 measured steps" in result.notes[0]
    assert [line.split()[-1] for line in operator_summary(result)][-3:] == parts


def test_numpy_numbers_make_the_same_request_as_plain_ones(pulse):
    options = TINY | {"seed": 2, "horizon": 2, "latent_dt": 0.5, "period": 0.5, "shuffle": True}
    from_numpy = {name: np.array(value)[()] for name, value in options.items()}
    from_numpy |= {"latent_dt": np.float32(0.5), "period": np.float32(0.5)}
    trained = lvmodes.diano_train(pulse, task="march", **from_numpy)
    assert lvmodes.diano_train(pulse, task="march", **options).reused
    assert lvmodes.reconstruct(trained, steps=np.int64(2), start=np.int64(1)).snapshots == 2


def test_the_default_name_ignores_the_order_of_a_stores_arrays(pulse):
    source = open_snapshots(pulse)
    source.fields = ["v", "p", "u"]
    assert Roles.chosen(source, "static", None).tag(source) is None
    assert Roles.chosen(source, "static", "v,u").tag(source) == "v+u"


@pytest.mark.parametrize("fields", ["u", "velocity", "u,p"])
def test_fuse_refuses_fields_that_it_would_ignore(pulse, fields):
    with pytest.raises(lvmodes.UsageError, match="the field to predict"):
        lvmodes.diano_train(pulse, task="fuse", fields=fields, **TINY)


def test_learn_may_have_spaces_and_an_operator_is_named_properly(pulse):
    trained = lvmodes.diano_train(pulse, task="march", learn="V, nu", **TINY)
    assert "learnvelocity_viscosity" in trained.store.name
    with pytest.raises(lvmodes.UsageError, match="is an operator store"):
        lvmodes.derive(trained)


def test_examples_stay_in_memory_if_they_fit_and_train_the_same(pulse, tmp_path, monkeypatch):
    remarks, loaded, load_examples = [], [], Runner.examples

    def counting(runner, pairs, numbers):
        loaded.extend(numbers)
        return load_examples(runner, pairs, numbers)

    monkeypatch.setattr("lvmodes.stages.diano_job.remark", remarks.append)
    monkeypatch.setattr(Runner, "examples", counting)
    held = lvmodes.diano_train(pulse, **TINY)
    assert re.search(r"about [\d.]+ ?\w+ on the \w+, snapshots held in memory", remarks[0])
    assert loaded == list(range(16))
    monkeypatch.setattr(
        "lvmodes.stages.operator_run.plan_memory",
        lambda footprint, *rest: plan_memory(replace(footprint, example_bytes=2**50), *rest),
    )
    streamed = lvmodes.diano_train(pulse, tmp_path / "streamed.zarr", **TINY)
    assert "streamed" in remarks[1]
    assert len(loaded) > 2 * 16
    np.testing.assert_array_equal(load(streamed)["weights"], load(held)["weights"])


def test_a_note_says_when_memory_changed_the_batch_statistics(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "lvmodes.stages.operator_run.plan_memory",
        lambda footprint, _, *rest: plan_memory(footprint, range(1, 2), *rest),
    )
    store = write_pulse(tmp_path / "a.zarr", (17, 3), count=2)
    trained = lvmodes.diano_train(store, model="cno", split=[1, 0, 0], epochs=1, workers=1)
    assert "Memory allowed only 1" in trained.notes[-1]


def test_inspect_names_the_axis_that_a_reduced_latent_keeps(pulse, cli):
    trained = lvmodes.diano_train(pulse, task="reduce", collapse="x", **TINY)
    grid = cli("inspect", trained.store).stdout.split("Grid:")[1].splitlines()
    assert grid[2].split()[:2] == ["y", "6"]
