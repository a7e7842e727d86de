"""Train `cae` or `vae` on the grid, with the snapshots resident or streamed."""

import math
from typing import NamedTuple

import numpy as np
import torch

from lvmodes.autoencoders.convolutional import Convolutional
from lvmodes.autoencoders.latents import Latents
from lvmodes.autoencoders.settings import SMALLEST_BATCH
from lvmodes.autoencoders.tiles import Tiling
from lvmodes.modal.gram import column_blocks
from lvmodes.modal.pod import Truncation, decompose
from lvmodes.resources import Resources
from lvmodes.stages.ae_job import Fitted, Job, Task
from lvmodes.stages.networks import grid_network
from lvmodes.stages.rebuilding import read_fields
from lvmodes.stages.training import parts_note, pooled, train_into
from lvmodes.store.group import Record
from lvmodes.store.modes import FieldSeries
from lvmodes.tiling import consecutive_runs, shape_of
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


class _Setup(NamedTuple):
    network: Convolutional
    examples: Examples
    own: Execution  # of this rank by itself
    shared: Execution  # of all the ranks
    notes: list[str]


def fit_on_grid(job: Job) -> Fitted:
    design, team = job.design, job.seat.team
    job.require_space(design.rank)
    job.write(job.mean())
    mean_squares, dtype = _mean_squares(job), str(_dtype(job)).removeprefix("torch.")
    tiling = Tiling.covering(mean_squares.max(axis=0) > 0)
    divisors = [job.unit * scale for scale in job.scales.values()]
    message = team.hear({"used": tiling.used.tolist(), "divisors": divisors, "dtype": dtype})
    network, examples, own, shared, notes = _set_up(
        job, message, tiling, job.draft["mean"].read(), job.stream.spare
    )
    network.adapt(torch.from_numpy(tiling.to_tiles(mean_squares[None])[0]))
    facts = train_into(
        job.draft, job.trainer(network, examples, shared, team), job.title, job.seat.threads
    )
    facts |= {"micro_batch": shared.micro_batch, "dtype": dtype}

    latents = Latents(network.requires_grad_(False), examples, job.split.train, own)
    live = latents.live()
    order, energy = latents.ranking(live, _SHORTLIST)
    if design.mode_definition == "decoder":
        _write_decoder_modes(job, tiling, latents, order)
    else:
        job.write(job.snapshot_modes(latents, order))
    job.draft.put("tile_used", [f"tile_{a}" for a in job.stream.source.coordinates], tiling.used)
    return Fitted(network, latents, order, live[order], energy, facts, notes)


def assist_on_grid(task: Task, message: Record) -> None:
    """The part of every rank but the leader."""
    shape, seat = task.source.shape, task.seat
    tiling = Tiling(shape, np.array(message["used"]))
    mean = np.empty((len(task.fields), *shape), np.float32)
    setup = _set_up(task, message, tiling, mean, seat.resources)
    task.trainer(setup.network, setup.examples, setup.shared, seat.team).run()


def _set_up(
    task: Task, message: Record, tiling: Tiling, mean: np.ndarray, room: Resources
) -> _Setup:
    """On every rank, from the leader's `message`. `mean` takes the leader's values."""
    design, team, dtype = task.design, task.seat.team, getattr(torch, message["dtype"])
    team.follow([torch.from_numpy(mean)])
    sizes = (tiling, len(task.fields), design.rank, design.beta)
    with torch.device("meta"):
        plan, most = _plan(task, grid_network(*sizes), dtype, room)
    own = Execution(task.seat.device, dtype, plan.micro_batch)
    shared = pooled(own, team, most)
    with seeded(task.recipe.seed):
        network = grid_network(*sizes)
    # Whole snapshots leave further latents nothing to learn, but recombined tiles do not.
    network.blend_by_tile = design.rank >= task.split.train
    examples: Examples = _streamed(task, tiling, mean, message["divisors"], dtype)
    if plan.resident:
        examples = Resident.copy_of(examples, task.seen, plan.micro_batch)
    notes = [parts_note(shared.micro_batch)] if shared.micro_batch < most else []
    return _Setup(network, examples, own, shared, notes)


def _dtype(job: Job) -> torch.dtype:
    basis = decompose(job.moments, Truncation(rank=job.design.rank))
    judged = slice(job.split.train if job.split.validation else 0, job.seen)
    left = 1 - np.sum(basis.chronos[judged] ** 2) / (job.energies[judged].sum() or 1)
    return job.dtype if left > _FINE_ERROR**2 else torch.float32


def _streamed(
    task: Task, tiling: Tiling, mean: np.ndarray, scales: list[float], dtype: torch.dtype
) -> Streamed:
    source, fields = task.source, task.fields
    divisors = np.array(scales, np.float32).reshape(-1, *[1] * len(source.shape))

    def load(numbers: np.ndarray) -> Batch:
        batch = torch.empty((len(numbers), tiling.count, tiling.nodes, len(fields)), dtype=dtype)
        row = 0
        for run in consecutive_runs(numbers):
            values = read_fields(source, fields, slice(run[0], run[-1] + 1))
            values -= mean
            values /= divisors
            batch[row : row + len(run)] = torch.from_numpy(tiling.to_tiles(values))
            row += len(run)
        return (batch,)

    return Streamed(load, task.seat.device)


def _plan(
    task: Task, network: Convolutional, dtype: torch.dtype, room: Resources
) -> tuple[MemoryPlan, int]:
    """This rank's plan, and the size of a pass if memory is no limit."""
    footprint = Footprint(
        sum(tensor.numel() for tensor in network.state_dict().values()),
        task.seen,
        example_bytes=dtype.itemsize * network.input_gain.numel(),
        reading_bytes=4 * len(task.fields) * math.prod(task.source.shape),
        activation_bytes=_ACTIVATION_COPIES * 4 * network.activations,
    )
    most = min(task.recipe.batch_size, task.split.train)
    if task.seat.device.type == "cpu":
        most = min(most, max(_CPU_PASS_ACTIVATIONS // network.activations, _SOUND_PASS))
    # Batch normalisation needs two values a channel, which one snapshot of one tile lacks.
    fewest = 1 if len(network.input_gain) > 1 else min(SMALLEST_BATCH, most)
    share = max(math.ceil(most / task.seat.team.size), fewest)
    return task.plan(footprint, range(fewest, share + 1), room), most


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
