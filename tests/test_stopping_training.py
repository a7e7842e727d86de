"""Training that a signal stops, anywhere, and the same command resumes."""

import itertools
import signal

import numpy as np
import pytest
import torch
from ranks import job_step, listening_addresses, outcomes, pausing_cli, wait_for_pause
from stores import load
from test_training import Regression, problem, trainer_of
from waves import write_pulse

import lvmodes
from lvmodes.autoencoders.base import Autoencoder
from lvmodes.autoencoders.settings import ARCHITECTURES
from lvmodes.diano.model import Model
from lvmodes.stopping import Stopped, notice_of_stop, stop_on_signals
from lvmodes.store.checkpoint import Checkpoint
from lvmodes.store.draft import Draft
from lvmodes.training.examples import Resident

OPERATOR = {"width": 4, "fourier_modes": 2, "compression": 2, "epochs": 2, "batch_size": 3}
RUNS = {
    **{arch: {"arch": arch, "rank": 2, "epochs": 5, "batch_size": 3} for arch in ARCHITECTURES},
    "static": OPERATOR,
    "march": OPERATOR | {"task": "march", "learn": "V", "horizon": 3},
    "reduce": OPERATOR | {"task": "reduce"},
    "fuse": OPERATOR | {"task": "fuse", "learn": "rho", "sweeps": 5},
    "nn-ae": {"model": "nn-ae", "epochs": 2, "batch_size": 3},
    "cnn-ae": {"model": "cnn-ae", "epochs": 2, "batch_size": 3},
}


@pytest.fixture
def pulse(tmp_path):
    return write_pulse(tmp_path / "pulse.zarr", (13, 10), count=10)


def stopped_in(chosen_pass, run):
    """Whether `run` makes so many passes through its model, and so gets a SIGTERM in that one."""
    passes = itertools.count(1)

    def send(module, arguments):
        if isinstance(module, Autoencoder | Model | Regression) and next(passes) == chosen_pass:
            signal.raise_signal(signal.SIGTERM)

    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(send):
            run()
    except Stopped:
        stop_on_signals()
        return True
    return False


def files_of(store):
    chunks = store.glob("*/*")
    return {p.name for p in store.iterdir()}, {p.relative_to(store): p.read_bytes() for p in chunks}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_is_stopped_again_and_again_ends_bit_for_bit(pulse, handlers, name):
    train = lvmodes.ae_train if name in ARCHITECTURES else lvmodes.diano_train
    options, output = RUNS[name] | {"device": "cpu", "workers": 1}, pulse.with_name("out.zarr")
    untrained = 7 if name == "march" else 4  # passes before there is anything to save
    stops, lengths = 0, itertools.chain([untrained], itertools.cycle([1, 2, 3]))
    while stopped_in(next(lengths), lambda: train(pulse, output, **options)):
        stops += 1
        assert stops < 20 and not output.exists(), "it gets on, a few passes at a time"
    assert stops >= 3
    assert files_of(output) == files_of(train(pulse, **options).store)


def test_a_step_of_several_passes_is_undone_whole(tmp_path, handlers):
    def trainer():
        model = Regression(normalised=True, jitter=0.1)
        return trainer_of(model, Resident(problem()), micro_batch=10, batch_size=30, epochs=2)

    unbroken = trainer()
    unbroken.run()
    for chosen in itertools.count(1):
        checkpoint, resumed = Checkpoint(tmp_path / f"{chosen}.npz"), trainer()
        if not stopped_in(chosen, lambda: trainer().run(checkpoint)):  # noqa: B023
            break
        resumed.run(checkpoint)
        torch.testing.assert_close(resumed.state(), unbroken.state(), atol=0, rtol=0)
    assert chosen == 1 + 8 + 2 * 8 + 6  # untrained, two epochs, and the settled statistics


def test_a_checkpoint_serves_only_its_own_request(pulse, handlers):
    output = pulse.with_name("out.zarr")
    assert stopped_in(9, lambda: lvmodes.ae_train(pulse, output, **RUNS["vae"]))
    assert any(pulse.parent.glob("out.zarr.partial/*/training.npz"))
    other = RUNS["vae"] | {"beta": 0.5}  # its checkpoint has the same shapes
    with pytest.raises(lvmodes.UsageError, match="holds a stopped run"):
        lvmodes.ae_train(pulse, output, **other)
    lvmodes.ae_train(pulse, output, force=True, **other)
    assert files_of(output) == files_of(lvmodes.ae_train(pulse, **other).store)


def test_only_a_second_ctrl_c_does_not_wait(handlers):
    reached = []
    with pytest.raises(Stopped) as stop, notice_of_stop() as notice:
        with notice_of_stop():
            for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGUSR1):
                signal.raise_signal(number)
        reached.append(notice.signal)
        signal.raise_signal(signal.SIGINT)
        reached.append(None)
    assert reached == [signal.SIGTERM] and stop.value.exit_code == 130 and stop.value.abrupt


def test_the_command_saves_in_mid_epoch_and_listens_on_no_port(pulse):
    options = {"width": 4, "fourier_modes": 2, "epochs": 3, "batch_size": 1, "workers": 1}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [*pausing_cli(8), "diano-train", pulse, *flags, "--device=cpu", "-o", "out.zarr"]
    with job_step(pulse.parent, command, SLURM_NTASKS="4") as (task,):
        wait_for_pause(task)
        assert not listening_addresses(task)
        for number in (signal.SIGINT, signal.SIGCONT):
            task.send_signal(number)
        assert outcomes([task])[:2] == ([130], [""])
    (checkpoint,) = pulse.parent.glob("out.zarr.partial/*/training.npz")
    with np.load(checkpoint) as saved:
        assert (len(saved["history"]), saved["step"]) == (2, 2)  # of 6 steps an epoch
    checkpoint.with_suffix(".new").write_bytes(b"as a kill leaves it")
    resumed = lvmodes.diano_train(pulse, pulse.with_name("out.zarr"), device="cpu", **options)
    assert load(resumed).equals(load(lvmodes.diano_train(pulse, device="cpu", **options)))
    assert not list(pulse.parent.glob("**/training.*"))


@pytest.mark.parametrize("steps", [None, 30])
def test_a_stopped_operator_goes_on_from_its_last_pass(tmp_path, monkeypatch, steps):
    pulse = write_pulse(tmp_path / "pulse.zarr", (13, 10), count=260 if steps is None else 25)
    operator = lvmodes.diano_train(pulse, **OPERATOR | {"epochs": 1, "task": "march"}).store
    options, log = {"steps": steps, "start": steps and 0, "device": "cpu"}, Draft.log

    def log_until_ctrl_c(draft, shards, facts):
        if 21 in facts:
            raise KeyboardInterrupt
        log(draft, shards, facts)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Draft, "log", log_until_ctrl_c)
        lvmodes.reconstruct(operator, pulse, tmp_path / "out.zarr", **options)
    early = (tmp_path / "out.zarr.partial/mask/c.2.0.0").stat().st_mtime_ns
    resumed = lvmodes.reconstruct(operator, pulse, tmp_path / "out.zarr", **options)
    assert (resumed.store / "mask/c.2.0.0").stat().st_mtime_ns == early
    whole = lvmodes.reconstruct(operator, pulse, **options)
    assert (resumed.scores, resumed.rollout) == (whole.scores, whole.rollout)
    assert files_of(resumed.store) == files_of(whole.store)
