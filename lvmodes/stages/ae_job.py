"""What the two ways of training an autoencoder share: their input, and their outcome."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from lvmodes.autoencoders.base import MEAN_ENERGY, Autoencoder
from lvmodes.autoencoders.latents import Latents
from lvmodes.autoencoders.settings import Design
from lvmodes.fields import quantity_of
from lvmodes.modal.columns import placed
from lvmodes.modal.moments import Moments
from lvmodes.modal.pod import combine
from lvmodes.modal.splits import Split
from lvmodes.progress import remark
from lvmodes.resources import Resources
from lvmodes.stages.streaming import SlabStream
from lvmodes.store.draft import Draft
from lvmodes.store.group import Record
from lvmodes.store.modes import FieldStack
from lvmodes.store.snapshots import Snapshots
from lvmodes.tiling import shape_of
from lvmodes.training.device import Execution
from lvmodes.training.examples import Examples
from lvmodes.training.loop import Trainer
from lvmodes.training.memory import Footprint, MemoryPlan, free_gpu_bytes, plan_memory
from lvmodes.training.rendezvous import Seat
from lvmodes.training.schedule import Recipe
from lvmodes.training.team import Team


class Sums(NamedTuple):
    """An array whose members are weighted sums of the snapshots."""

    name: str
    dimension: str | None  # that of the members; None for a single one
    weights: np.ndarray  # (members, K)
    scaled: bool = True  # each quantity is divided by its scale


@dataclass(frozen=True)
class Fitted:
    """A trained network whose modes are written."""

    network: Autoencoder
    latents: Latents
    order: np.ndarray  # (r,): the latent of each mode
    live: np.ndarray  # (r,), per mode
    energy: np.ndarray  # (r,): each mode's share of the energy of the training fluctuations
    facts: Record  # about the run, and whatever else `open_network` needs
    notes: list[str]


@dataclass(frozen=True)
class Task:
    """What every rank knows before the snapshots are read."""

    source: Snapshots
    fields: list[str]
    split: Split
    design: Design
    recipe: Recipe
    seat: Seat

    @property
    def seen(self) -> int:
        """The number of snapshots, from the first, that training may read."""
        return self.split.train + self.split.validation

    @property
    def title(self) -> str:
        return f"Training {self.design.arch}, rank {self.design.rank}, seed {self.recipe.seed}"

    def plan(self, footprint: Footprint, micro_batches: range, room: Resources) -> MemoryPlan:
        """Fit the run into the memory, and say how before it starts."""
        device = self.seat.device
        plan = plan_memory(footprint, micro_batches, free_gpu_bytes(device), room.array_memory)
        if self.seat.team.leads:
            remark(f"{self.title}: {footprint.parameters:,} weights, {plan.describe(device)}")
        return plan

    def trainer(
        self, network: Autoencoder, examples: Examples, execution: Execution, team: Team
    ) -> Trainer:
        training, validation = np.split(np.arange(self.seen), [self.split.train])
        return Trainer(network, examples, training, validation, self.recipe, execution, team)


@dataclass(frozen=True)
class Job(Task):
    """The leader's task.

    A network sees x = (X - training mean) / (scale * unit), with each quantity's scale.
    """

    draft: Draft
    stream: SlabStream
    moments: Moments  # about the training mean
    dtype: torch.dtype  # for large layers

    @cached_property
    def scales(self) -> dict[str, float]:
        """Per field."""
        scales = self.moments.scales()
        return {field: scales[quantity_of(field)] for field in self.stream.fields}

    @cached_property
    def energies(self) -> np.ndarray:
        """|X_k - training mean|^2 of each snapshot, with each quantity over its scale."""
        grams, count = self.moments.grams, sum(self.split.counts)
        scaled = [grams[q].diagonal()[:count] / s**2 for q, s in self.moments.scales().items()]
        return np.sum(scaled, axis=0)

    @cached_property
    def unit(self) -> float:
        return math.sqrt(self.energies[: self.split.train].mean() / MEAN_ENERGY)

    def require_space(self, members: int) -> None:
        """Refuse at once if that many sets of fields cannot fit on the disk."""
        source = self.stream.source
        fluid_nodes = int(source.read_mask(times=slice(0, 1)).sum())
        self.draft.require_space(4 * members * len(self.scales) * fluid_nodes, "use a lower --rank")

    def mean(self) -> Sums:
        return Sums("mean", None, self.moments.centring.averaging, scaled=False)

    def write(self, *arrays: Sums) -> None:
        """Write sums of the snapshots, all in one pass."""
        stream = self.stream
        layout = (stream.source, stream.fields, stream.slab)
        stacks = [
            FieldStack(self.draft, name, (dim, len(weights)) if dim else None, *layout)
            for name, dim, weights, _ in arrays
        ]

        def write_slab(slab: int) -> None:
            region = stream.regions[slab]
            for field, scale in self.scales.items():
                snapshots, columns = stream.block(field, slab)
                for stack, (_, _, weights, scaled) in zip(stacks, arrays, strict=True):
                    values = combine(weights / scale if scaled else weights, snapshots)
                    stack.write(field, region, placed(values, columns, math.prod(shape_of(region))))

        list(stream.map(f"Building the {arrays[0].name}", write_slab))

    def modes(self, weights: np.ndarray) -> Sums:
        """The sums with (r, K) weights, each brought to norm 1 unless it is 0."""
        rows = self.moments.centring.on_rows(weights).T
        squares = [
            np.einsum("km,km->m", rows, self.moments.grams[quantity].times(rows)) / scale**2
            for quantity, scale in self.moments.scales().items()
        ]
        norms = np.sqrt(np.sum(squares, axis=0).clip(min=0))[:, None]
        return Sums("modes", "mode", weights / np.where(norms > 0, norms, np.inf))

    def snapshot_modes(self, latents: Latents, order: np.ndarray) -> Sums:
        """Mode i as sum_k z_ki X_k, over the training snapshots."""
        codes = latents.codes.numpy(force=True).astype(np.float64).T[order]
        return self.modes(np.pad(codes, [(0, 0), (0, sum(self.split.counts[1:]))]))
