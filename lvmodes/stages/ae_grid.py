"""Train `cae` or `vae` on the grid, with the snapshots resident or streamed."""

import math

import numpy as np
import torch

from lvmodes.autoencoders.convolutional import Convolutional
from lvmodes.autoencoders.latents import Latents
from lvmodes.autoencoders.settings import SMALLEST_BATCH
from lvmodes.autoencoders.tiles import Tiling
from lvmodes.modal.gram import column_blocks
from lvmodes.modal.pod import Truncation, decompose
from lvmodes.stages.ae_job import Fitted, Job
from lvmodes.stages.networks import grid_network
from lvmodes.stages.rebuilding import read_fields
from lvmodes.store.modes import FieldSeries
from lvmodes.store.tiling import consecutive_runs, shape_of
from lvmodes.training.device import Execution, seeded
from lvmodes.training.examples import Batch, Examples, Resident, Streamed
from lvmodes.training.memory import Footprint, MemoryPlan

# Of each layer output: it and its normalised form are kept for the backward pass, beside gradients.
_ACTIVATION_COPIES = 4
# On a CPU, smaller passes stay in the cache. Fewer snapshots would make poor batch statistics.
_CPU_PASS_ACTIVATIONS = 8_000_000
_SOUND_PASS = 8
# bfloat16 rounds to 0.4%, which would show if POD misses less of the fluctuations than this.
_FINE_ERROR = 0.05
# Trying every latent in every round of the ranking would take as long as the training.
_SHORTLIST = 10


def fit_on_grid(job: Job) -> Fitted:
    design, fields = job.design, len(job.scales)
    job.require_space(design.rank)
    job.write(job.mean())
    mean_squares, dtype = _mean_squares(job), _dtype(job)
    tiling = Tiling.covering(mean_squares.max(axis=0) > 0)
    with torch.device("meta"):
        plan, notes = _plan(job, grid_network(tiling, fields, design.rank, design.beta), dtype)
    with seeded(job.recipe.seed):
        network = grid_network(tiling, fields, design.rank, design.beta)
    network.adapt(torch.from_numpy(tiling.to_tiles(mean_squares[None])[0]), job.split.train)
    examples, execution = (
        _examples(job, tiling, dtype, plan),
        Execution(job.device, dtype, plan.micro_batch),
    )
    _, facts = job.train(network, examples, execution)
    facts |= {"micro_batch": plan.micro_batch, "dtype": str(dtype).removeprefix("torch.")}

    latents = Latents(network.requires_grad_(False), examples, job.split.train, execution)
    live = latents.live()
    order, energy = latents.ranking(live, _SHORTLIST)
    if design.mode_definition == "decoder":
        _write_decoder_modes(job, tiling, latents, order)
    else:
        job.write(job.snapshot_modes(latents, order))
    job.draft.put("tile_used", [f"tile_{a}" for a in job.stream.source.coordinates], tiling.used)
    return Fitted(network, latents, order, live[order], energy, facts, notes)


def _dtype(job: Job) -> torch.dtype:
    basis = decompose(job.moments, Truncation(rank=job.design.rank))
    judged = slice(job.split.train if job.split.validation else 0, job.seen)
    left = 1 - np.sum(basis.chronos[judged] ** 2) / (job.energies[judged].sum() or 1)
    return job.dtype if left > _FINE_ERROR**2 else torch.float32


def _examples(job: Job, tiling: Tiling, dtype: torch.dtype, plan: MemoryPlan) -> Examples:
    source, fields, mean = job.stream.source, job.stream.fields, job.draft["mean"].read()
    divisors = job.unit * np.reshape([*job.scales.values()], (-1, *[1] * len(source.shape)))

    def load(numbers: np.ndarray) -> Batch:
        batch = torch.empty((len(numbers), tiling.count, tiling.nodes, len(fields)), dtype=dtype)
        row = 0
        for run in consecutive_runs(numbers):
            values = read_fields(source, fields, slice(run[0], run[-1] + 1))
            values -= mean
            values /= divisors.astype(np.float32)
            batch[row : row + len(run)] = torch.from_numpy(tiling.to_tiles(values))
            row += len(run)
        return (batch,)

    streamed = Streamed(load, job.device)
    return Resident.copy_of(streamed, job.seen, plan.micro_batch) if plan.resident else streamed


def _plan(job: Job, network: Convolutional, dtype: torch.dtype) -> tuple[MemoryPlan, list[str]]:
    footprint = Footprint(
        sum(tensor.numel() for tensor in network.state_dict().values()),
        job.seen,
        example_bytes=dtype.itemsize * network.input_gain.numel(),
        reading_bytes=4 * len(job.scales) * math.prod(job.stream.source.shape),
        activation_bytes=_ACTIVATION_COPIES * 4 * network.activations,
    )
    most = min(job.recipe.batch_size, job.split.train)
    if job.device.type == "cpu":
        most = min(most, max(_CPU_PASS_ACTIVATIONS // network.activations, _SOUND_PASS))
    # Batch normalisation needs two values a channel, which one snapshot of one tile lacks.
    fewest = 1 if len(network.input_gain) > 1 else min(SMALLEST_BATCH, most)
    plan = job.plan(footprint, range(fewest, most + 1))
    if plan.micro_batch >= min(most, _SOUND_PASS):
        return plan, []
    return plan, [
        f"Memory allowed only {plan.micro_batch} of a batch's snapshots at a time, so the batch "
        "statistics were noisy. More memory may give a lower error."
    ]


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
