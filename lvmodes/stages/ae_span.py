"""Train `lin`, `nonlin` or `ordered` on the snapshots' coordinates in their full POD basis."""

import numpy as np
import torch

from lvmodes.autoencoders.base import MEAN_ENERGY
from lvmodes.autoencoders.dense import SpanAutoencoder
from lvmodes.autoencoders.latents import Latents
from lvmodes.autoencoders.ordered import Ordered
from lvmodes.modal.pod import Truncation, decompose
from lvmodes.progress import remark
from lvmodes.stages.ae_job import Fitted, Job, Sums
from lvmodes.stages.networks import span_network
from lvmodes.stages.training import train_into
from lvmodes.store.group import Record
from lvmodes.training.device import Execution, seeded
from lvmodes.training.examples import Resident
from lvmodes.training.memory import Footprint
from lvmodes.training.team import ALONE

# A correction that gains less than this share of POD's validation loss may owe it to chance.
_CONVINCING_GAIN = 0.01
_BYTES_PER_COORDINATE = 24  # in a forward and backward pass


def fit_in_span(job: Job) -> Fitted:
    arch, rank, notes = job.design.arch, job.design.rank, []
    span = decompose(job.moments, Truncation(rank=job.split.train))
    size = len(span.singular_values)
    if rank > size:
        outcome = "and so does this model" if arch == "ordered" else "so some here are redundant"
        notes.append(f"The training snapshots have only {size} independent modes, {outcome}.")
        rank = size if arch == "ordered" else rank
    # A spare, empty direction leaves the correction a place even where POD leaves no error.
    spare = (0, int(arch == "ordered" and rank == size))
    basis = np.pad(span.weights, [spare, (0, 0)])
    coordinates = torch.from_numpy(np.pad(span.chronos[: job.seen], [(0, 0), spare]) / job.unit)
    outside = torch.from_numpy(job.energies[: job.seen]) / job.unit**2 - coordinates.square().sum(1)
    with seeded(job.recipe.seed):
        network = span_network(arch, len(basis), rank)
    if isinstance(network, Ordered):
        network.adapt(coordinates[: job.split.train])
    facts = _train(job, network, coordinates, outside.clamp(min=0), notes)

    # The weights are few, so all that follows from them can afford float64.
    network.to("cpu", torch.float64).requires_grad_(False)
    whole = Execution(torch.device("cpu"), torch.float64, job.split.train)
    latents = Latents(network, Resident((coordinates,)), job.split.train, whole)
    live = latents.live()
    if isinstance(network, Ordered):
        order, energy = np.arange(rank), latents.deviation.square().numpy() / MEAN_ENERGY
    else:
        order, energy = latents.ranking(live, shortlist=rank)

    def on_snapshots(rows: np.ndarray) -> np.ndarray:
        return job.moments.centring.on_snapshots(rows @ basis)

    if job.design.mode_definition == "decoder":
        modes = job.modes(on_snapshots(np.array([latents.difference(i) for i in order.tolist()])))
    else:
        modes = job.snapshot_modes(latents, order)
    inlet, outlet = network.inlet().numpy(force=True), network.outlet().numpy(force=True)
    job.require_space(len(inlet) + len(outlet) + rank)
    job.write(
        modes,
        job.mean(),
        Sums("encoder", "encoder_row", on_snapshots(inlet)),
        Sums("decoder", "decoder_row", on_snapshots(outlet)),
    )
    facts |= {"dimension": len(basis)}
    return Fitted(network, latents, order, live[order], energy, facts, notes)


def _train(
    job: Job,
    network: SpanAutoencoder,
    coordinates: torch.Tensor,
    outside: torch.Tensor,
    notes: list[str],
) -> Record:
    parameters = sum(parameter.numel() for parameter in network.parameters())
    dimension, batch = coordinates.shape[1], min(job.recipe.batch_size, job.seen)
    footprint = Footprint(parameters, job.seen, 4 * dimension, 0, _BYTES_PER_COORDINATE * dimension)
    job.plan(footprint, range(batch, batch + 1), job.stream.spare)
    device = job.seat.device
    examples = Resident(tuple(t.to(device, torch.float32) for t in (coordinates, outside)))
    # bfloat16 would hide the weak modes. Threads and ranks cost more than products this small.
    trainer = job.trainer(network, examples, Execution(device, torch.float32, batch), ALONE)
    if (ranks := job.seat.team.size) > 1:
        remark(f"This network is too small to share out, so 1 of the {ranks} ranks trains it")
    facts = train_into(job.draft, trainer, job.title, threads=1)
    untrained, best = trainer.history[0], trainer.history[trainer.best_epoch]
    convincing = best.validation < (1 - _CONVINCING_GAIN) * untrained.validation
    if isinstance(network, Ordered) and not convincing:
        network.drop_correction()
        facts["best_epoch"] = 0
        notes.append(
            f"No correction gained {_CONVINCING_GAIN:.0%} on POD in validation, so this model is "
            "centred POD."
        )
    return facts
