"""The training loop, on models whose best weights are known."""

import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from lvmodes.errors import DivergenceError, ResourceError
from lvmodes.store.checkpoint import Checkpoint
from lvmodes.training.device import Execution, seeded
from lvmodes.training.examples import Resident, Streamed, even_groups
from lvmodes.training.loop import Trainer
from lvmodes.training.memory import Footprint, plan_memory
from lvmodes.training.optimiser import orthogonalise
from lvmodes.training.schedule import Recipe, Schedule

CPU = torch.device("cpu")
TRAINING, VALIDATION = np.arange(60), np.arange(60, 80)


class Regression(nn.Module):
    def __init__(self, normalised=False, jitter=0.0):
        super().__init__()
        with seeded(0):
            self.layers = nn.Sequential(*[nn.BatchNorm1d(6)] * normalised, nn.Linear(6, 3))
        self.jitter = jitter

    def forward(self, inputs, targets, noise):
        if noise is not None:
            inputs = inputs + self.jitter * noise.normal(inputs.device, 6)
        return (self.layers(inputs) - targets).square().sum(dim=1).mean()


def problem(error=0.1):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(80, 6)) * np.geomspace(1, 0.1, 6) + 0.5
    targets = inputs @ rng.normal(size=(6, 3)) + error * rng.normal(size=(80, 3))
    return torch.tensor(inputs).float(), torch.tensor(targets).float()


def trainer_of(model, examples, micro_batch=20, device=CPU, dtype=torch.float32, **choices):
    recipe = {"epochs": 40, "batch_size": 20, "learning_rate": 0.1, "patience": 500, "seed": 0}
    execution = Execution(device, dtype, micro_batch)
    return Trainer(model, examples, TRAINING, VALIDATION, Recipe(**recipe | choices), execution)


def trained(model, examples, **choices):
    trainer_of(model, examples, **choices).run()
    return torch.cat([weights.flatten().cpu() for weights in model.state_dict().values()])


def test_training_reaches_the_least_squares_optimum():
    inputs, targets = problem()
    trainer = trainer_of(Regression(), Resident((inputs, targets)), epochs=300, batch_size=60)
    trainer.run()
    design = np.column_stack([inputs[:60], np.ones(60)])
    optimum = np.linalg.lstsq(design, targets[:60].numpy())[1].sum() / 60
    assert trainer.history[-1].training == pytest.approx(optimum, rel=1e-3)


def test_early_stopping_restores_the_weights_that_validated_best():
    inputs, targets = problem()
    targets[60:] *= 0.5  # so that fitting the training examples soon hurts
    model = Regression()
    trainer = trainer_of(model, Resident((inputs, targets)), epochs=500, patience=20)
    trainer.run()
    losses = [losses.validation for losses in trainer.history]
    assert 0 < trainer.best_epoch < len(losses) - 20 < 100 and losses[-1] > 2 * min(losses)
    assert model(inputs[60:], targets[60:], None).item() == pytest.approx(min(losses), rel=1e-6)


def test_a_seed_repeats_a_run_and_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    runs = [trained(Regression(jitter=0.1), Resident(problem()), seed=seed) for seed in (1, 1, 2)]
    assert torch.equal(runs[0], runs[1]) and not torch.equal(runs[0], runs[2])
    assert torch.equal(before, torch.get_rng_state())


def test_micro_batches_add_up_to_the_batch():
    whole, parts = (
        trained(Regression(), Resident(problem()), micro_batch=size, epochs=5) for size in (20, 7)
    )
    torch.testing.assert_close(parts, whole, atol=1e-4, rtol=0)


def test_streamed_examples_train_like_resident_ones():
    tensors = problem()
    streamed = Streamed(lambda numbers: tuple(tensor[numbers] for tensor in tensors), CPU)
    sources = [Resident(tensors), streamed, Resident.copy_of(streamed, 80, 7)]
    first, *others = (trained(Regression(normalised=True), one, epochs=10) for one in sources)
    assert all(torch.equal(first, other) for other in others)


def test_the_next_batch_is_read_while_this_one_is_in_use():
    read = [threading.Event() for _ in range(3)]

    def load(numbers):
        read[numbers[0]].set()
        return (torch.tensor(numbers),)

    batches = Streamed(load, CPU).batches(np.split(np.arange(3), 3))
    assert next(batches)[0].tolist() == [0]
    assert read[1].wait(30) and not read[2].is_set()


@pytest.mark.parametrize("stop", [3, 24, 31], ids=["holding", "turning", "cooling"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, stop):
    checkpoint = Checkpoint(tmp_path / "checkpoint.npz")

    def save_once(trainer):
        if trainer.schedule.epoch == stop:
            trainer.save(checkpoint)

    models = [Regression(normalised=True, jitter=0.1) for _ in range(2)]
    unbroken, resumed = (trainer_of(model, Resident(problem())) for model in models)
    unbroken.run(after_epoch=save_once)
    epochs = []
    resumed.run(checkpoint, lambda trainer: epochs.append(trainer.schedule.epoch))
    assert epochs == list(range(stop + 1, 41)) and resumed.history == unbroken.history
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict(), atol=0, rtol=0)


def test_a_damaged_checkpoint_is_never_believed(tmp_path):
    checkpoint = Checkpoint(tmp_path / "checkpoint.npz")
    checkpoint.save({"weights": np.arange(100.0)})
    whole = checkpoint.path.read_bytes()
    for place in range(len(whole)):
        flipped = whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        for content in (flipped, whole[:place]):
            checkpoint.path.write_bytes(content)
            saved = checkpoint.load()
            assert "weights" not in saved or saved["weights"].tolist() == list(range(100))


def test_batch_normalisation_ends_with_the_statistics_of_the_training_examples():
    inputs, targets = problem(error=0)
    model = Regression(normalised=True)
    trainer_of(model, Resident((inputs, targets)), micro_batch=60).run()
    torch.testing.assert_close(model.layers[0].running_mean, inputs[:60].mean(dim=0))
    torch.testing.assert_close(model.layers[0].running_var, inputs[:60].var(dim=0))


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_a_diverging_loss_is_an_error(rate):
    with pytest.raises(DivergenceError, match="diverged in epoch 1"):
        trained(Regression(), Resident(problem()), learning_rate=rate)


def test_a_spike_in_the_training_loss_alone_is_no_divergence():
    class Spiking(Regression):
        def forward(self, inputs, targets, noise):
            return super().forward(inputs, targets, noise) + 1e9 * self.training

    assert trained(Spiking(), Resident(problem()), epochs=9).isfinite().all()
    with pytest.raises(DivergenceError, match="diverged in epoch 10"):
        trained(Spiking(), Resident(problem()), epochs=10)


@given(st.integers(1, 200), st.integers(1, 20), st.integers(0, 2**32))
def test_the_rate_is_positive_bounded_and_falls_at_the_end(epochs, patience, seed):
    schedule, rates = Schedule(Recipe(epochs, 50, 0.1, patience, 0)), []
    losses = iter(np.random.default_rng(seed).uniform(size=epochs))
    while schedule.epoch < schedule.end:
        rates.append(schedule.learning_rate(0.5))
        last = schedule.learning_rate(1)
        schedule.record(next(losses))
    assert min(rates) > 0 and max(rates) <= 0.1
    assert last == 0 and schedule.cooling_from < schedule.end <= epochs


@given(st.integers(1, 300), st.integers(1, 60))
def test_groups_are_even_and_hold_every_example_once(count, most):
    groups = even_groups(np.arange(count), most)
    sizes = [len(group) for group in groups]
    assert np.concatenate(groups).tolist() == list(range(count))
    assert max(sizes) <= most and max(sizes) - min(sizes) <= 1 and (len(sizes) - 1) * most < count


@pytest.mark.parametrize("shape", [(8, 40), (40, 8), (12, 12)])
def test_muon_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    with seeded(0):
        left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(0, -2, min(shape)) @ right
    middle = left.T @ orthogonalise(matrix, torch.float32) @ right.T
    torch.testing.assert_close(middle, middle.diagonal().diag(), atol=1e-3, rtol=0)
    assert middle.diagonal().min() > 0.5 and middle.diagonal().max() < 1.3


@given(st.integers(10**6, 10**9))
def test_a_memory_plan_fits_or_is_refused(budget):
    footprint = Footprint(10**5, 200, 10**6, 10**6, 10**7)
    try:
        plan = plan_memory(footprint, range(2, 51), None, budget)
    except ResourceError as error:
        assert budget < 3.2e7 and "Raise --memory" in str(error)
    else:
        assert 2e8 * plan.resident + 1e7 * plan.micro_batch < plan.size <= budget
        assert plan.resident or budget < 9.1e8
