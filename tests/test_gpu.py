"""The CUDA paths against the CPU. `tests/benchmarks/gpu.py --smoke` runs these on the CPU, tiny."""

import copy
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from live_bytes import step
from stores import load
from test_training import Regression, problem, trained
from waves import write_pulse

import lvmodes
from lvmodes.autoencoders.settings import ARCHITECTURES
from lvmodes.diano.design import Design
from lvmodes.diano.operator import build
from lvmodes.stages.operator_run import footprint
from lvmodes.training.device import choose_device, choose_dtype
from lvmodes.training.examples import Resident, Streamed
from lvmodes.training.memory import free_gpu_bytes, plan_memory
from lvmodes.training.norms import normalise
from lvmodes.training.team import ALONE

SMOKE = bool(os.environ.get("LVMODES_GPU_SMOKE"))
DEVICE, EPOCHS = ("cpu", 2) if SMOKE else ("cuda", 200)
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not SMOKE and not torch.cuda.is_available(), reason="needs a CUDA device"),
]


@pytest.fixture
def pulse(tmp_path):
    return write_pulse(tmp_path / "pulse.zarr")


def test_a_step_of_the_papers_3d_operator_stays_within_its_plan():
    shape, device = (10 if SMOKE else 256,) * 3, choose_device(DEVICE)
    design = Design(task="fuse", fourier_modes=2 if SMOKE else None).completed(shape)
    free = free_gpu_bytes(device)
    if not SMOKE:
        torch.cuda.reset_peak_memory_stats()
    model, loss = step(design, shape, 3, 1, DEVICE)
    plan = plan_memory(footprint(model, math.prod(shape), 4, 1, 0), range(1, 2), free, 10**10)
    assert loss.isfinite() and all(weights.isfinite().all() for weights in model.parameters())
    assert torch.cuda.max_memory_allocated() <= plan.size < 80e9


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_gpu_trains_like_the_cpu(precision):
    gpu, tensors = choose_device(DEVICE), problem()
    streamed = Streamed(lambda numbers: tuple(tensor[numbers] for tensor in tensors), gpu)
    options = {"device": gpu, "dtype": choose_dtype(precision, gpu), "epochs": EPOCHS}
    sources = [streamed, Resident.copy_of(streamed, 80, 20)]
    first, second = (trained(Regression(), source, **options) for source in sources)
    torch.testing.assert_close(first, second)
    on_cpu = trained(Regression(), Resident(tensors), epochs=EPOCHS)
    torch.testing.assert_close(first, on_cpu, atol=0.2, rtol=0)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_model_from_a_gpu_is_as_good_and_runs_on_a_cpu(pulse, arch):
    options = {"arch": arch, "rank": 3, "epochs": EPOCHS, "force": True, "workers": 1}
    on_cpu = lvmodes.ae_train(pulse, device="cpu", **options)
    first, second = (lvmodes.ae_train(pulse, device=DEVICE, **options) for _ in range(2))
    assert first.rrmse == pytest.approx(second.rrmse, rel=1e-6)
    assert second.rrmse["test"] < 1.5 * on_cpu.rrmse["test"]
    assert lvmodes.reconstruct(second, device="cpu").rrmse == pytest.approx(second.rrmse, rel=1e-3)


@pytest.mark.parametrize(
    ("task", "shape", "learn"),
    [
        ("march", (33, 24), ["V", "nu"]),
        ("reduce", (16, 9, 12), ["V"]),
        ("fuse", (12, 11, 16), ["rho"]),
    ],
)
def test_a_gpu_gives_the_loss_and_the_gradients_of_the_cpu(task, shape, learn):
    torch.manual_seed(0)
    channels = len(shape) if task == "fuse" else 1
    design = Design(task=task, learn=learn, width=4 if SMOKE else None)
    model = build(design.completed(shape), shape, channels)
    fields, targets = torch.randn(2, channels, *shape), torch.randn(2, 1, *shape)
    batch = fields, torch.rand(2, *shape) < 0.7, torch.tensor([1, 5]), targets
    found = []
    for device in ("cpu", DEVICE):
        moved = copy.deepcopy(model).to(device)
        loss = moved(*(part.to(device) for part in batch), None)
        gradients = torch.autograd.grad(loss, list(moved.parameters()))
        found.append(torch.cat([part.ravel().cpu() for part in (loss, *gradients)]))
    assert (found[1] - found[0]).norm() < 1e-3 * found[0].norm()


@pytest.mark.parametrize("task", ["march", "fuse"])
def test_an_operator_from_a_gpu_runs_on_a_cpu(pulse, task):
    sizes = {"width": 4, "fourier_modes": 2, "compression": 2, "epochs": 1, "batch_size": 15}
    result = lvmodes.diano_train(pulse, task=task, device=DEVICE, workers=1, **sizes)
    assert lvmodes.reconstruct(result, device="cpu").rrmse == pytest.approx(result.rrmse, rel=1e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize("shape", [(50, 4), (3, 4, 5, 6)])
def test_the_ranks_batch_normalisation_is_torchs(shape, dtype, tolerance):
    torch.manual_seed(0)
    values, d_output = (3 + torch.randn(2, *shape)).to(DEVICE, dtype)
    found = []
    for ours in (False, True):
        norm = (torch.nn.BatchNorm1d if len(shape) == 2 else torch.nn.BatchNorm2d)(4).to(DEVICE)
        inputs = values.clone().requires_grad_()
        output = normalise(norm, ALONE, True, inputs) if ours else norm(inputs)
        found.append([output, *torch.autograd.grad(output, [inputs, norm.weight], d_output - 3)])
        found[-1] += [norm.running_mean, norm.running_var]
    for expected, tensor in zip(*found, strict=True):
        assert (tensor - expected).norm() < tolerance * expected.norm()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_two_gpus_train_like_one(pulse):
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [
        "-m",
        "lvmodes",
        "ae-train",
        pulse,
        "--arch=vae",
        "--epochs=3",
        "--precision=float32",
    ]
    shared = pulse.with_name("shared.zarr")
    everything = [sys.executable, *launch, "--nproc-per-node=2", *command, "-o", shared]
    subprocess.run(everything, check=True, timeout=100)
    alone = lvmodes.ae_train(pulse, arch="vae", epochs=3, precision="float32")
    np.testing.assert_allclose(load(shared)["training_loss"], load(alone)["training_loss"], 1e-3)
