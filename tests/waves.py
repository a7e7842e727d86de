"""Small flows for the autoencoders, with a known structure."""

import numpy as np
from stores import write_snapshots

PER_CYCLE = 10


def travelling_pulse(shape=(13, 9), count=50, noise=0.02, step=1 / PER_CYCLE, seed=0):
    """The fields and the mask of a pulse that circles along x inside a moving wall.

    One angle describes a snapshot, but POD needs two modes for each of its harmonics.
    """
    rng = np.random.default_rng(seed)
    time, x, y, *_ = np.meshgrid(
        step * np.arange(count), *(np.linspace(0, 1, n) for n in shape), indexing="ij"
    )
    pulse = np.exp(1.5 * np.cos(2 * np.pi * (x - time)))
    mask = y < 0.9 + 0.08 * np.sin(2 * np.pi * time)
    clean = {"u": pulse * (1 - y**2), "v": 0.3 * pulse * y, "w": 0.5 - 0.2 * pulse * x}
    clean = dict(list(clean.items())[: len(shape)]) | {"p": 900 * pulse * x}
    fields = {
        name: ((values + noise * values.std() * rng.normal(size=x.shape)) * mask).astype("f4")
        for name, values in clean.items()
    }
    return fields, mask


def write_pulse(path, *shape, **options):
    fields, mask = travelling_pulse(*shape, **options)
    return write_snapshots(path, fields, mask=mask)


def rrmse(rebuilt, truth):
    return 100 * np.linalg.norm(rebuilt - truth) / np.linalg.norm(truth)
