"""Python calls that a test makes alone, and that this script makes on each of several ranks."""

import json
import os
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import lvmodes
from lvmodes.autoencoders.convolutional import Convolutional
from lvmodes.training.device import Execution, seeded
from lvmodes.training.examples import Resident
from lvmodes.training.loop import Trainer
from lvmodes.training.rendezvous import joined, take_seat
from lvmodes.training.schedule import Recipe

GRID = {"rank": 3, "epochs": 3, "precision": "float32", "device": "cpu", "workers": 1}
OPERATOR = {"width": 6, "fourier_modes": 2, "compression": 2, "device": "cpu", "workers": 1}
CALLS = {
    "lin": ("ae_train", GRID | {"arch": "lin"}),
    "cae": ("ae_train", GRID | {"arch": "cae", "batch_size": 11}),
    "vae": ("ae_train", GRID | {"arch": "vae", "rank": 30}),  # blends tile by tile
    "march": ("diano_train", OPERATOR | {"task": "march", "learn": "V,nu", "epochs": 2}),
    "fuse": ("diano_train", OPERATOR | {"task": "fuse", "sweeps": 5, "epochs": 1}),  # batches of 1
}


def call(name, output, store="pulse.zarr", **changes):
    function, options = CALLS[name]
    return getattr(lvmodes, function)(store, output, **options | changes)


def train_in_float64(team):
    """Passes of 1 to 4 snapshots, on noise, so that training stops early. Returns all its state."""
    found = []
    for batch, micro_batch in ((7, 4), (3, 2)):
        with seeded(0):
            network, snapshots = Convolutional(2, 2, 1, 2, 0.1).double(), torch.randn(11, 2, 64, 1)
        recipe = Recipe(30, batch, 0.04, 1, 0)
        execution = Execution(torch.device("cpu"), torch.float64, micro_batch)
        examples, parts = Resident((snapshots.double(),)), np.split(np.arange(11), [7])
        trainer = Trainer(network, examples, *parts, recipe, execution, team)
        trainer.run()
        state = [
            t for name, t in trainer.state().items() if name.startswith(("model", "optimiser"))
        ]
        values = torch.cat([tensor.double().ravel() for tensor in state])
        found.append({"history": trainer.history, "state": values.tolist()})
    return found


def failure(*arguments, **changes):
    try:
        call(*arguments, **changes)
    except lvmodes.LvmodesError as error:
        return [error.exit_code, str(error)]


def failure_in_backward(failing):
    """The other ranks are then in the middle of a batch normalisation."""

    def run_out(gradient):
        raise MemoryError

    def watch(module, arguments, output):
        if failing and isinstance(module, torch.nn.Linear) and output.requires_grad:
            output.register_hook(run_out)

    with torch.nn.modules.module.register_module_forward_hook(watch):
        return failure("cae", "small-cae.zarr")


def main():
    rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_STEP_NUM_TASKS"])
    torch.set_num_threads(1)
    found = {name: call(name, f"shared-{name}.zarr").rrmse for name in CALLS}
    with joined() as team:
        found["float64"] = train_in_float64(team)
        seat = take_seat(team, "cpu", None, None)
        found["grant"] = [seat.threads, seat.resources.memory]
    found["reused"] = call("cae", "shared-cae.zarr").reused
    found["failures"] = {
        "other settings": failure("cae", "shared-cae.zarr", seed=1),
        "Lower --learning-rate": failure("cae", "bad.zarr", learning_rate=1e3),
        "NaN or infinite": failure("march", "bad.zarr", "spoilt.zarr"),
        "differ in their seed": failure("cae", "bad.zarr", seed=rank),
        "differ in their snapshots": failure(
            "cae", "bad.zarr", ["pulse.zarr", "spoilt.zarr"][rank % 2]
        ),
        "On rank 1: Training needs": failure(
            "march", "small.zarr", memory=1 if rank == 1 else None
        ),
        "On rank 2: MemoryError": failure_in_backward(rank == 2),
    }
    found["own seed"] = call("lin", f"own-{rank}.zarr", seed=rank, distributed=False).seed

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    meeting = Path("meeting").absolute().as_uri()
    dist.init_process_group("gloo", meeting, rank=rank, world_size=size)
    del os.environ["SLURM_STEP_NUM_TASKS"]
    found["own group"] = call("cae", "grouped.zarr").rrmse
    dist.all_reduce(count := torch.ones(()))
    found["group lives"] = count.item() == size
    dist.destroy_process_group()
    Path(f"found-{rank}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
