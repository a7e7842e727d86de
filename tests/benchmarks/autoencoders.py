"""`ae-train` beside the same model in a plain PyTorch loop, and its memory on a large store.

Both sides start from the store on disk, on the same device, and their validation error is noted
after every epoch. The time to an error is that of the first epoch that reaches it.
"""

import math
import time
from functools import partial
from unittest import mock

import numpy as np
import torch
from timing import CORES, SHARED_DATA, main, ours, row

# isort: split
from flows import write_ventricle
from plain_networks import PlainConvolutional, PlainDense

import lvmodes
from lvmodes.autoencoders import settings
from lvmodes.stages.rebuilding import read_fields
from lvmodes.store.opening import open_snapshots
from lvmodes.training.device import choose_device
from lvmodes.training.schedule import Schedule

RANK = 20
DEVICE = choose_device("auto")
# For the plain loop, from short trials of lin at 1e-4 to 1e-2 and of cae at 1e-3 to 1e-2.
ADAM_RATES = {"lin": 1e-3, "nonlin": 1e-3, "cae": 3e-3, "vae": 3e-3}
# On one core, processor time is the time on an idle machine.
clock = time.process_time if CORES == 1 and DEVICE.type == "cpu" else time.perf_counter


def ventricle(folder, shape):
    store = folder.parent / f"ventricle-{'x'.join(map(str, shape))}.zarr"
    if not store.exists():
        files = write_ventricle(SHARED_DATA, folder / "files", "cells")
        lvmodes.interpolate(files, store, shape=shape, dt=0.05, period=1, fields="velocity")
    return store


def plain_curve(store, arch, rate, epochs=settings.EPOCHS):
    """Adam in float32 on snapshots in memory, with early stopping: (seconds, loss) per epoch."""
    start, curve = clock(), []
    snapshots = torch.from_numpy(read_fields(open_snapshots(store), "uvw", slice(160))).to(DEVICE)
    snapshots -= snapshots[:120].mean(dim=0)
    snapshots *= math.sqrt(100 * 120) / snapshots[:120].square().sum().sqrt()
    training, validation = snapshots.split([120, 40])
    torch.manual_seed(0)
    if arch in settings.DENSE:
        model = PlainDense(training, RANK, nonlinear=arch == "nonlin").to(DEVICE)
    else:
        model = PlainConvolutional(training, RANK, settings.BETA * (arch == "vae")).to(DEVICE)
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for epoch in range(epochs):
        model.train()
        for batch in torch.randperm(120).split(40):
            optimiser.zero_grad()
            model(training[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            loss = model.eval()(validation).item()
        curve.append((clock() - start, loss))
        if epoch - np.argmin([loss for _, loss in curve]) >= settings.PATIENCE:
            break
    return np.array(curve)


def our_curve(store, arch, output, epochs=settings.EPOCHS):
    curve, record = [], Schedule.record

    def note(schedule, loss):
        curve.append((clock() - start, loss))
        record(schedule, loss)

    with mock.patch.object(Schedule, "record", note):
        start = clock()
        result = lvmodes.ae_train(store, output, arch=arch, rank=RANK, epochs=epochs, force=True)
    return np.array(curve), result


def speed(arch, folder):
    store = ventricle(folder, (24, 24, 48))
    basis = lvmodes.pod(store, folder / "pod.zarr", rank=RANK, center="mean", split=(6, 2, 2))
    our_curve(store, arch, folder / "model.zarr", epochs=1)  # imports
    mine, result = our_curve(store, arch, folder / "model.zarr")
    plain_curve(store, arch, ADAM_RATES[arch], epochs=1)  # imports
    plain = plain_curve(store, arch, ADAM_RATES[arch])
    per_root_loss = result.rrmse["validation"] / np.sqrt(mine[:, 1].min())
    for curve in (mine, plain):
        curve[:, 1] = per_root_loss * np.sqrt(curve[:, 1])
    best = mine[:, 1].min(), plain[:, 1].min()
    factor = 1.02 if arch == "lin" else 1.1
    good_enough = factor * basis.rrmse["validation"]
    targets = {f"{factor} x POD": good_enough, "lowest that both reach": max(best)}
    for name, target in targets.items():
        if target >= max(best):
            a, b = (curve[np.argmax(curve[:, 1] <= target), 0] for curve in (mine, plain))
            ends = f"best {best[0]:.2f}% and {best[1]:.2f}%"
            row(
                f"{arch} to {target:.2f}% ({name})",
                f"{a:.2f} s",
                f"{b:.1f} s",
                f"{b / a:.1f}x",
                ends,
            )


def memory(folder):
    """Two epochs on 1.26 GB of snapshots."""
    store = ventricle(folder, (64, 64, 128))
    for arch in ("lin", "ordered", "vae"):
        options = [
            "--arch",
            arch,
            "--rank",
            5,
            "--epochs",
            2,
            "--device",
            "cpu",
            "--memory",
            "800MB",
        ]
        run = ours("ae-train", store, "-o", folder / "model.zarr", *options, repeats=1)
        row(
            f"{arch} on 1.26 GB within 800 MB",
            f"{run.seconds:.0f} s, {run.megabytes:.0f} MB",
            *"---",
        )


if __name__ == "__main__":
    print(f"Device: {DEVICE}")
    main({arch: partial(speed, arch) for arch in ADAM_RATES} | {"memory": memory})
