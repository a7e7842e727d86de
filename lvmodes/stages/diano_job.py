"""What `diano-train` is asked for, and how its ranks carry that out."""

import math
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import torch

from lvmodes.diano.design import Design
from lvmodes.diano.model import Model
from lvmodes.diano.operator import Diano, build
from lvmodes.diano.pairs import TRAIN, VALIDATION, Pairs
from lvmodes.errors import DivergenceError, UsageError, about
from lvmodes.fields import AXES
from lvmodes.modal.sampling import even_step
from lvmodes.modal.splits import split_snapshots
from lvmodes.progress import remark
from lvmodes.stages.naming import changed_tags
from lvmodes.stages.operator_data import Frames, Roles
from lvmodes.stages.operator_run import Magnitudes, Runner, planned
from lvmodes.stages.operator_scores import Tally
from lvmodes.stages.streaming import grid_notes
from lvmodes.stages.training import parts_note, pooled, save_network, train_into
from lvmodes.store import operators
from lvmodes.store.draft import Draft
from lvmodes.store.group import Record
from lvmodes.store.snapshots import Snapshots, write_axes
from lvmodes.training.device import Execution, seeded
from lvmodes.training.examples import Examples, Resident, Streamed
from lvmodes.training.loop import Trainer
from lvmodes.training.memory import MemoryPlan
from lvmodes.training.rendezvous import Seat
from lvmodes.training.schedule import Recipe

_ORIENTING_SNAPSHOTS = 8
SHARES = [6.0, 2.0, 2.0]
_SHORT_NAMES = {
    **{"fourier_modes": "m", "compression": "c", "width": "w", "rank": "r", "collapse": "no"},
    **{"latent_velocity": "V", "latent_viscosity": "nu", "latent_density": "rho"},
    **{"latent_dt": "dt", "epochs": "e", "batch_size": "b", "learning_rate": "lr", "seed": "s"},
    **{"pde": "", "boundary": ""},
}


@dataclass(frozen=True)
class Job:
    source: Snapshots
    roles: Roles
    design: Design
    recipe: Recipe
    horizon: int
    shares: list[float]
    shuffle: bool
    period: float | None

    def __post_init__(self) -> None:
        if self.horizon < 1 or (self.horizon > 1 and not self.design.marches):
            raise UsageError("--horizon takes 1 or more steps, with --task march or reduce.")
        axes = tuple(self.source.coordinates)
        if (self.design.collapse or self.design.line) and axes != AXES[: len(axes)]:
            raise UsageError(
                f"{self.source.path} lies over {' and '.join(axes)}, but --task reduce and a line "
                "equation need x and y. lvmodes derive renames them."
            )

    @property
    def settings(self) -> Record:
        data = {"fields": self.roles.inputs, "targets": self.roles.targets, "period": self.period}
        split = {"split": self.shares, "shuffle": self.shuffle, "horizon": self.horizon}
        return asdict(self.design) | asdict(self.recipe) | data | split

    def tags(self, usual: Recipe) -> list[str | None]:
        """The task or the baseline, and each setting that is not its default."""
        design, source, roles = self.design, self.source, self.roles
        defaults = design.defaults(source.shape) | asdict(usual)
        defaults |= {"horizon": 1, "split": SHARES, "period": source.period}
        first = f"diano-{design.task}" if design.model == "diano" else design.model
        changed = changed_tags(self.settings, defaults, _SHORT_NAMES)
        return [first, *changed, roles.tag(source), "shuffled" if self.shuffle else None]

    def write(self, seat: Seat, draft: Draft) -> Record:
        """The leader's part."""
        pairs, training, _ = self._pairs()
        source, labels, time_step = self.source, self._labels(), self._time_step()
        plan, execution, frames, parameters = self._plan(seat, len(pairs))
        remark(f"{parameters:,} parameters, {plan.describe(seat.device)}")
        magnitudes = frames.magnitudes(np.flatnonzero(labels == TRAIN))
        draft.require_space(24 * parameters, "use fewer --fourier-modes")
        write_axes(draft, source.times, {})
        operators.write_training_grid(draft, source.coordinates)
        draft.put("split", ["time"], labels.astype(np.int8))

        runner = self._runner(frames, seat.team.hear(magnitudes), execution)
        try:
            trainer, at_once = self._trainer(seat, runner, plan)
            run = train_into(draft, trainer, "Training", seat.threads)
        except DivergenceError as error:
            raise DivergenceError(f"{source.path}: {error}. Lower --learning-rate.") from None
        if isinstance(model := runner.model, Diano):
            some = training[:: math.ceil(len(training) / _ORIENTING_SNAPSHOTS)]
            model.orient(runner.inputs(pairs, one)[0].to(seat.device) for one in some[:, None])
        results = run | _write_latents(draft, runner, labels, self.period)
        results |= {
            "weights": save_network(draft, model),
            "magnitudes": magnitudes,
            "parameters": parameters,
            "coefficients": model.coefficients() if isinstance(model, Diano) else {},
            "split": np.bincount(labels, minlength=3).tolist(),
            "shape": list(source.shape),
            "time_step": time_step,
            "time_is_step": source.time_is_step,
            **{key: self.settings[key] for key in ("pde", "fields", "targets", "period")},
        }
        notes = self._notes(results)
        if self.design.model == "cno" and at_once < min(self.recipe.batch_size, len(training)):
            notes.append(parts_note(at_once))
        return results | {"notes": notes}

    def assist(self, seat: Seat, magnitudes: Record) -> None:
        """The part of every other rank."""
        plan, execution, frames, _ = self._plan(seat, len(self._pairs()[0]))
        trainer, _ = self._trainer(seat, self._runner(frames, magnitudes, execution), plan)
        trainer.run()

    def _pairs(self) -> tuple[Pairs, np.ndarray, np.ndarray]:
        """The examples, and the numbers of those for training and for validation."""
        labels = self._labels()
        pairs = Pairs.fitted(labels, self.design.marches, self.horizon, self.recipe.seed)
        training, validation = (
            np.flatnonzero(labels[pairs.targets] == p) for p in (TRAIN, VALIDATION)
        )
        if not len(training):
            raise UsageError(
                f"{self.source.path} has no two training snapshots in a row to march between. "
                "Use more snapshots, or give training a larger share of --split."
            )
        return pairs, training, validation

    def _build(self) -> Model:
        return build(self.design, self.source.shape, len(self.roles.inputs))

    def _plan(self, seat: Seat, examples: int) -> tuple[MemoryPlan, Execution, Frames, int]:
        """How this rank runs its share of a batch, and the number of parameters."""
        with torch.device("meta"):  # measured before it takes any memory
            outline = self._build()
        nodes = math.prod(self.source.shape)
        share = math.ceil(self.recipe.batch_size / seat.team.size)
        plan, execution, cache = planned(
            outline, nodes, self.roles, share, seat.device, seat.resources, examples
        )
        parameters = sum(weights.numel() for weights in outline.parameters())
        return plan, execution, Frames(self.source, self.roles, cache), parameters

    def _runner(self, frames: Frames, magnitudes: Magnitudes, execution: Execution) -> Runner:
        with seeded(self.recipe.seed):
            model = self._build()
        return Runner(self.design, model, frames, magnitudes, execution, self.source.coordinates)

    def _trainer(self, seat: Seat, runner: Runner, plan: MemoryPlan) -> tuple[Trainer, int]:
        """The trainer, and the most examples that all ranks pass through the model at once."""
        pairs, training, validation = self._pairs()
        shared = pooled(runner.execution, seat.team, self.recipe.batch_size)
        examples: Examples = Streamed(partial(runner.examples, pairs), seat.device)
        if plan.resident:
            examples = Resident.copy_of(examples, len(pairs), plan.micro_batch)
        trainer = Trainer(
            runner.model, examples, training, validation, self.recipe, shared, seat.team
        )
        return trainer, shared.micro_batch

    def _labels(self) -> np.ndarray:
        """Each snapshot's part of the split."""
        period = None if self.shuffle else self.period
        labels = split_snapshots(self.source.times, self.shares, period).labels()
        return (
            np.random.default_rng(self.recipe.seed).permutation(labels) if self.shuffle else labels
        )

    def _time_step(self) -> float | None:
        if not self.design.marches:
            return None
        with about(self.source.path, "Marching needs one step: use an evenly spaced part."):
            return even_step(self.source.times)

    def _notes(self, results: Record) -> list[str]:
        notes, scores = grid_notes(self.source), results["scores"]
        part = list(scores["mse"])[-1]
        if scores["mse"][part] >= scores["baseline"]["mse"][part]:
            notes.append(f"The model does no better than {scores['baseline']['name']} ({part}).")
        if part in ("all", "validation"):
            notes.append("No snapshot was held out for a test, so these errors flatter the model.")
        if self.shuffle:
            notes.append("With --shuffle, held-out snapshots have near-twins in training.")
        if self.roles.fuses:
            notes.append(f"Each snapshot's mean {self.roles.targets[0]} over the fluid is removed.")
        return notes


def _write_latents(
    draft: Draft, runner: Runner, labels: np.ndarray, period: float | None
) -> Record:
    """Pass every snapshot through the model. Write its latent, and score its prediction."""
    count, roles, axes = len(labels), runner.frames.roles, runner.latent_axes()
    starts = np.arange(count)
    pairs = Pairs(starts, starts + runner.design.marches)
    latents = operators.LatentWriter(draft, "latent", count, axes)
    if roles.fuses:
        velocities = operators.LatentWriter(draft, "latent_velocity", count, axes)
    tally, residuals = Tally(runner), []
    for start, outcome in enumerate(runner.outcomes(pairs)):
        latents.write(start, outcome.solved if roles.fuses else outcome.encoded)
        if roles.fuses:
            velocities.write(start, outcome.encoded)
        if pairs.targets[start] < count:
            tally.add(start, pairs.targets[start], outcome.output)
        residuals += [] if outcome.residual is None else [outcome.residual]
    return {
        "scores": tally.scores(labels, period),
        "latent_shape": [len(positions) for positions in axes.values()],
        "poisson_residual": math.fsum(residuals) / count if residuals else None,
    }
