"""Train `cae` or `vae` on the grid, with the snapshots resident or streamed."""

import math

import numpy as np
import torch

from lvmodes.autoencoders.convolutional import Convolutional
from lvmodes.autoencoders.latents import Latents
from lvmodes.autoencoders.settings import SMALLEST_BATCH
from lvmodes.autoencoders.tiles import Tiling
from lvmodes.modal.gram import column_blocks
from lvmodes.stages.ae_job import Fitted, Job
from lvmodes.stages.networks import grid_network
from lvmodes.stages.rebuilding import read_fields
from lvmodes.store.modes import FieldSeries
from lvmodes.store.tiling import shape_of
from lvmodes.training.device import Execution, seeded
from lvmodes.training.examples import Batch, Examples, Resident, Streamed
from lvmodes.training.memory import Footprint, MemoryPlan

# Of each layer output: it and its normalised form are kept for the backward pass, beside gradients.
_ACTIVATION_COPIES = 4
# On a CPU, smaller passes stay in the cache. Fewer snapshots would make poor batch statistics.
_CPU_PASS_ACTIVATIONS = 8_000_000
_CPU_PASS_SNAPSHOTS = 8
# Trying every latent in every round of the ranking would take as long as the training.
_SHORTLIST = 10


def fit_on_grid(job: Job) -> Fitted:
    job.require_space(job.design.rank)
    job.write(job.mean())
    network, tiling, examples, execution = _prepare(job)
    _, facts = job.train(network, examples, execution)
    latents = Latents(network.requires_grad_(False), examples, job.split.train, execution)
    live = latents.live()
    order, energy = latents.ranking(live, _SHORTLIST)
    if job.design.mode_definition == "decoder":
        _write_decoder_modes(job, tiling, latents, order)
    else:
        job.write(job.snapshot_modes(latents, order))
    job.draft.put("tile_used", [f"tile_{a}" for a in job.stream.source.coordinates], tiling.used)
    dtype = str(execution.dtype).removeprefix("torch.")
    facts |= {"micro_batch": execution.micro_batch, "dtype": dtype}
    return Fitted(network, latents, order, live[order], energy, facts, [])


def _prepare(job: Job) -> tuple[Convolutional, Tiling, Examples, Execution]:
    """All that training needs, once the mean is in the draft."""
    source, fields, design = job.stream.source, job.stream.fields, job.design
    mean_squares = _mean_squares(job)
    tiling = Tiling.covering(mean_squares.max(axis=0) > 0)
    with torch.device("meta"):
        plan = _plan(job, grid_network(tiling, len(fields), design.rank, design.beta))
    with seeded(job.recipe.seed):
        network = grid_network(tiling, len(fields), design.rank, design.beta)
    network.adapt(torch.from_numpy(tiling.to_tiles(mean_squares[None])[0]))
    mean = job.draft["mean"].read()
    divisors = job.unit * np.reshape([*job.scales.values()], (-1, *[1] * len(source.shape)))

    def load(numbers: np.ndarray) -> Batch:
        batch = torch.empty((len(numbers), *network.input_gain.shape), dtype=job.dtype)
        row = 0
        for run in np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1):
            values = read_fields(source, fields, slice(run[0], run[-1] + 1))
            values -= mean
            values /= divisors.astype(np.float32)
            batch[row : (row := row + len(run))] = torch.from_numpy(tiling.to_tiles(values))
        return (batch,)

    examples: Examples = Streamed(load, job.device)
    if plan.resident:
        examples = Resident.copy_of(examples, job.seen, plan.micro_batch)
    return network, tiling, examples, Execution(job.device, job.dtype, plan.micro_batch)


def _plan(job: Job, network: Convolutional) -> MemoryPlan:
    footprint = Footprint(
        sum(tensor.numel() for tensor in network.state_dict().values()),
        job.seen,
        example_bytes=job.dtype.itemsize * network.input_gain.numel(),
        reading_bytes=4 * len(job.scales) * math.prod(job.stream.source.shape),
        activation_bytes=_ACTIVATION_COPIES * 4 * network.activations,
    )
    most = min(job.recipe.batch_size, job.seen)
    if job.device.type == "cpu":
        most = min(most, max(_CPU_PASS_ACTIVATIONS // network.activations, _CPU_PASS_SNAPSHOTS))
    # Batch normalisation needs two values a channel, which one snapshot of one tile lacks.
    fewest = 1 if len(network.input_gain) > 1 else min(SMALLEST_BATCH, most)
    return job.plan(footprint, range(fewest, most + 1))


def _mean_squares(job: Job) -> np.ndarray:
    """Of the network's training inputs, over (field, *space)."""
    stream, train = job.stream, job.split.train
    mean_squares = np.zeros((len(job.scales), *stream.source.shape), np.float32)

    def measure(slab: int) -> None:
        region = stream.regions[slab]
        for target, (field, scale) in zip(mean_squares, job.scales.items(), strict=True):
            values, columns = stream.block(field, slab)
            parts = [values[:train, cut].var(axis=0, dtype=float) for cut in column_blocks(values)]
            variances = np.zeros(math.prod(shape_of(region)))
            variances[columns] = np.concatenate([[], *parts]) / (scale * job.unit) ** 2
            target[region] = variances.reshape(shape_of(region))

    list(stream.map("Measuring fluctuations", measure))
    return mean_squares


def _write_decoder_modes(job: Job, tiling: Tiling, latents: Latents, order: np.ndarray) -> None:
    stream = job.stream
    layout = (stream.source, stream.fields, stream.slab)
    modes = FieldSeries(job.draft, "modes", ("mode", len(order)), *layout)
    for mode, latent in enumerate(order):
        difference = tiling.to_grid(latents.difference(latent)[None])[0].astype(np.float64)
        modes.write(mode, difference / (np.linalg.norm(difference) or 1))
