"""What can be established without a GPU: the memory of a step on one, and that its script runs."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from live_bytes import LiveBytes, peak_of_step
from torch.nn.functional import avg_pool3d, gelu, linear

from lvmodes.diano import tiled
from lvmodes.diano.design import Design
from lvmodes.stages.operator_run import footprint
from lvmodes.training.memory import plan_memory

PAPER = (256, 256, 256)
SCRIPT = Path(__file__).parent / "benchmarks" / "gpu.py"


def test_the_count_follows_tensors_through_a_backward_pass():
    with LiveBytes() as live:
        weights = torch.empty(1000, device="meta", requires_grad=True)
        with torch.no_grad():
            weights.exp().exp().exp().exp().exp().exp()
        forgetting = live.peak
        weights.exp().exp().exp().exp().exp().exp().sum().backward()
    assert forgetting == 3 * 4000 and 8 * 4000 <= live.peak < 10 * 4000


@pytest.mark.parametrize(
    ("options", "shape", "channels", "batch"),
    [
        ({"task": "fuse", "sweeps": 5}, PAPER, 3, 1),  # more sweeps take no more memory
        ({"task": "fuse", "sweeps": 5}, PAPER, 3, 8),
        ({"task": "static"}, PAPER, 3, 4),
        ({"task": "march"}, PAPER, 3, 4),
        ({"task": "reduce"}, PAPER, 3, 4),
        ({"width": 4, "compression": 2}, (255, 255, 255), 3, 8),
        ({}, (256, 256), 1, 30),
        ({"width": 4}, (256, 256), 1, 8),  # the tiles outweigh the examples
        ({"fourier_modes": 128}, (256, 256), 1, 200),
        ({"model": "cno"}, (256, 256), 1, 30),
    ],
)
def test_the_plan_for_an_80_gb_card_bounds_the_tensors_of_a_step(options, shape, channels, batch):
    design = Design(**options).completed(shape)
    fields = channels + (1 if design.task == "fuse" else channels)
    model, _ = peak_of_step(design, shape, channels, 1)
    sizes = footprint(model, math.prod(shape), fields, batch, examples=0)
    plan = plan_memory(sizes, range(1, batch + 1), 80 * 10**9, 64 * 10**9)
    _, peak = peak_of_step(design, shape, channels, plan.micro_batch)
    assert peak < plan.size <= 64e9


@pytest.mark.parametrize("tile_values", [1, 2**26], ids=["many tiles", "one tile"])
def test_redoing_tiles_gives_the_gradients_of_keeping_them(monkeypatch, tile_values):
    monkeypatch.setattr(tiled, "_CPU_TILE_VALUES", tile_values)
    torch.manual_seed(0)
    shapes = [(2, 6, 4, 4, 3), (2, 4, 4, 4, 5), (5, 5), (5,), (5, 3), (7, 5), (7,), (2, 7)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    field, waves, outer, bias, skip, *projection = inputs
    synthesis = torch.randn(6, 4, dtype=torch.float64)
    rows = tiled.block_tail(True, field, waves, synthesis, outer, bias, skip).flatten(0, -2)
    redone = tiled.perceptron(rows, *projection)
    hidden = gelu(torch.einsum("xk,bk...->bx...", synthesis, waves))
    active = gelu(linear(hidden, outer, bias) + linear(field, skip))
    rows = avg_pool3d(active.movedim(-1, 1), 2).movedim(1, -1).flatten(0, -2)
    kept = linear(gelu(linear(rows, *projection[:2])), projection[2])
    gradients = [torch.autograd.grad(output.square().sum(), inputs) for output in (redone, kept)]
    torch.testing.assert_close(*gradients, atol=1e-9, rtol=1e-11)


def test_the_gpu_script_runs_on_a_cpu_without_vtk_or_neuraloperator(tmp_path):
    for name in ("vtk", "vtkmodules", "pyvista", "neuralop"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('not on a GPU machine')")
    done = subprocess.run(
        [sys.executable, SCRIPT, "--smoke"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for part in ("passed, 1 skipped", "peer is plain PyTorch", "| 8 x 8 x 8 |", "| vae |"):
        assert part in done.stdout


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_the_gpu_script_does_not_pass_without_a_gpu():
    done = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True)
    assert done.returncode == 1 and "sees no GPU" in done.stderr and "Tests" not in done.stdout
