"""`lvmodes reconstruct` with an operator store: apply it to snapshots, or roll it out in time."""

import math
from dataclasses import dataclass

import numpy as np

from lvmodes.diano.design import Design
from lvmodes.diano.operator import Diano, build
from lvmodes.diano.pairs import TEST, Pairs
from lvmodes.errors import DataError, UsageError, about
from lvmodes.fields import quantity_of
from lvmodes.grid.resample import Resampling, same_box
from lvmodes.modal.sampling import even_step
from lvmodes.modal.splits import PARTS
from lvmodes.resources import Resources
from lvmodes.stages.operator_data import Frames, Roles
from lvmodes.stages.operator_run import Runner, planned
from lvmodes.stages.operator_scores import Tally
from lvmodes.stages.training import load_network
from lvmodes.store.draft import Draft
from lvmodes.store.group import Record
from lvmodes.store.operators import LatentWriter, Operator
from lvmodes.store.snapshots import Snapshots, SnapshotWriter, same_grid
from lvmodes.training.device import choose_device, running_on, seeded

_STEP_SLACK = 0.01
# Half the smallest step between usual units, such as mm/s and cm/s.
_MAGNITUDE_SLACK = 5
_BATCH = 8
_LATENT = "latent"  # in the journal, where a snapshot has its errors


@dataclass(frozen=True)
class Application:
    """`own` says that `source` is the store that the operator was trained on.

    With `steps`, the snapshot numbered `start` is encoded once and marched in the latent space.
    With `native`, the network runs on the grid of `source` instead of its training grid.
    """

    saved: Operator
    source: Snapshots
    own: bool
    steps: int | None
    start: int | None
    native: bool

    def __post_init__(self) -> None:
        saved, source = self.saved, self.source
        if self.steps is not None and not self.design.marches:
            raise UsageError(f"--steps needs an operator that marches; {saved.path} does not.")
        if self.steps is not None and self.steps < 1:
            raise UsageError(f"--steps must be at least 1, not {self.steps}.")
        if self.start is not None and not (self.steps and 0 <= self.start < len(source.times)):
            raise UsageError(f"--start goes with --steps, and takes 0 to {len(source.times) - 1}.")
        if self.design.marches and not self.steps and len(source.times) < 2:
            raise UsageError(f"{source.path} has one snapshot. March from it with --steps.")
        if len(source.shape) != len(saved.coordinates):
            raise DataError(
                f"{saved.path} was trained in {len(saved.coordinates)}D, and {source.path} is "
                f"{len(source.shape)}D. Train another operator."
            )
        if self.native and self.design.model == "nn-ae":
            raise UsageError("nn-ae runs only on its training grid. Leave out --native.")
        self._check_axes()
        if missing := [field for field in self.roles.inputs if field not in source.fields]:
            raise DataError(
                f"{source.path} lacks {','.join(missing)}, which {saved.path} needs. Interpolate "
                "or derive it with those --fields."
            )
        self._check_time_step()

    @property
    def design(self) -> Design:
        return Design.among(self.saved.settings)

    @property
    def roles(self) -> Roles:
        return Roles(self.saved.results["fields"], self.saved.results["targets"])

    @property
    def labels(self) -> np.ndarray | None:
        """The training split, if these are its snapshots. Equal times do not prove that."""
        return self.saved.store["split"].read() if self.own else None

    @property
    def pairs(self) -> Pairs:
        """A rollout starts by default from the first snapshot of the last part of the split."""
        if self.steps is None:
            return Pairs.scored(len(self.source.times), self.design.marches)
        first = 0 if self.labels is None else int(self.labels.argmax())
        return Pairs.rollout(first if self.start is None else self.start, self.steps)

    def write(self, draft: Draft, device: str, resources: Resources) -> Record:
        with running_on(resources.workers):
            return self._write(draft, self.runner(device, resources))

    @property
    def _regridded(self) -> bool:
        return not same_grid(self.saved.coordinates, self.source.coordinates)

    @property
    def _period(self) -> float | None:
        return self.saved.results["period"] if self.own else self.source.period

    @property
    def _parts(self) -> list[str] | None:
        """The part of the split that each measured step of a rollout lands in."""
        if (labels := self.labels) is None or not self.steps:
            return None
        return [PARTS[labels[target]] for target in self.pairs.targets if target < len(labels)]

    def _write(self, draft: Draft, runner: Runner) -> Record:
        source, pairs, frames, names = self.source, self.pairs, runner.frames, self.roles.targets
        draft.require_space(
            4 * len(pairs) * len(names) * frames[0].mask.sum(), "take fewer snapshots or --steps"
        )
        known = np.minimum(pairs.targets, len(frames) - 1)
        beyond = pairs.targets - known
        if not self.own and (beyond.all() or not frames.has_targets):
            self._check_magnitudes(frames)
        times = source.times[known] + beyond * (self.saved.results["time_step"] or 0)
        writer = SnapshotWriter(draft, times, source.coordinates, names)
        latents = LatentWriter(draft, "latent", len(pairs), runner.latent_axes("latent_"))
        tally, logged = Tally(runner), draft.logged(lambda facts: facts != _LATENT)
        done = logged.keys() & draft.logged(lambda facts: facts == _LATENT)
        # The last is always run, since an outcome tells the shape of the latents.
        first = min({*range(len(pairs))} - done, default=len(pairs) - 1)
        for index in filter(logged.get, range(first)):
            tally.keep(pairs.targets[index], logged[index])
        for index, outcome in enumerate(runner.outcomes(pairs, first), first):
            start, target = pairs.starts[index], pairs.targets[index]
            mask = frames[self._same_phase(target)].mask
            output = runner.on_frames_grid(outcome.output, mask)
            measured = frames.has_targets and not beyond[index]
            errors = tally.add(start, target, output) if measured else None
            draft.log([latents.write(index, outcome.solved)], {index: _LATENT})
            writer.write(index, dict(zip(names, output * mask, strict=True)), mask, errors)
        results = {"fields": names, "period": self._period, "time_is_step": source.time_is_step}
        scores = tally.scores(self.labels, self._period) if len(tally) else {}
        course = {"start": int(pairs.starts[0]), "part": self._parts}
        rollout = self.steps and course | tally.by_step()
        notes = self._notes(frames, int(beyond.max()))
        return results | {"scores": scores, "rollout": rollout, "notes": notes}

    def runner(self, device: str, resources: Resources, keep_frames: bool = True) -> Runner:
        saved, source, place = self.saved, self.source, choose_device(device)
        with seeded(0):  # leaves the caller's random numbers alone
            model = build(self.design, saved.results["shape"], len(self.roles.inputs))
        load_network(model, saved.store["weights"], saved.results["weights"])
        grid, resampling = source.coordinates, None
        if self._regridded and not self.native:
            grid = saved.coordinates
            resampling = Resampling(source.coordinates, grid), Resampling(grid, source.coordinates)
        elif isinstance(model, Diano):
            model.require_room(source.shape)
        nodes = max(math.prod(source.shape), math.prod(map(len, grid.values())))
        _, execution, cache = planned(model, nodes, self.roles, _BATCH, place, resources)
        frames = Frames(source, self.roles, cache if keep_frames else 0)
        magnitudes = saved.results["magnitudes"]
        return Runner(self.design, model.to(place), frames, magnitudes, execution, grid, resampling)

    def _same_phase(self, target: int) -> int:
        """`target` if it is stored; else the last snapshot of its phase, or simply the last."""
        last = len(self.source.times) - 1
        if target <= last:
            return target
        cycle = round((self._period or 0) / self.saved.results["time_step"])
        return last - (last - target) % cycle if 0 < cycle <= last + 1 else last

    def _check_axes(self) -> None:
        saved, source = self.saved, self.source
        trained, given = saved.coordinates, source.coordinates
        if list(trained) != list(given):
            raise DataError(
                f"{source.path} lies over {','.join(given)}, but {saved.path} was trained over "
                f"{','.join(trained)}. Rename its axes, or train another operator."
            )
        turned = [
            a for a in given if (given[a][-1] < given[a][0]) != (trained[a][-1] < trained[a][0])
        ]
        if self.native and turned:
            raise DataError(
                f"{turned[0]} runs the other way in {source.path} than {saved.path} was trained "
                "on, so the network would see a mirror image. Reverse it, or leave out --native."
            )
        aligned = {axis: nodes[::-1] if axis in turned else nodes for axis, nodes in given.items()}
        if not (self.native or same_box(trained, aligned)):
            raise DataError(
                f"{source.path} covers another box than {saved.path} was trained on. Interpolate "
                "it with the same --bounds, or stretch the operator over it with --native."
            )

    def _check_magnitudes(self, frames: Frames) -> None:
        """With nothing to measure against, no error would betray another unit."""
        names = np.array([quantity_of(field) for field in self.roles.inputs])
        inputs = (frames[index].inputs.reshape(len(names), -1) for index in range(len(frames)))
        peaks = np.max([np.abs(values).max(axis=1) for values in inputs], axis=0)
        for name in dict.fromkeys(names.tolist()):
            peak = float(peaks[names == name].max())
            trained = self.saved.results["magnitudes"][name]["peak"]
            if not 1 / _MAGNITUDE_SLACK <= peak / trained <= _MAGNITUDE_SLACK:
                raise DataError(
                    f"The {name} of {self.source.path} reaches {peak:.3g}, against {trained:.3g} "
                    f"in the training of {self.saved.path}. Convert it to the training's unit; "
                    "if it is a quiet part of the cycle, give the whole cycle."
                )

    def _check_time_step(self) -> None:
        trained, source = self.saved.results["time_step"], self.source
        if trained is None or len(source.times) < 2:
            return
        with about(source.path, "Marching needs one step: use an evenly spaced part."):
            step = even_step(source.times)
        if not math.isclose(step, trained, rel_tol=_STEP_SLACK):
            raise DataError(
                f"The snapshots of {source.path} are {step:g} apart, but {self.saved.path} marches "
                f"by {trained:g}. Use snapshots with that step, or train another operator."
            )

    def _notes(self, frames: Frames, unmeasured: int) -> list[str]:
        notes, trained = [], " x ".join(map(str, self.saved.results["shape"]))
        if self._regridded:
            way = "ran on this grid instead" if self.native else "ran there, with cubic resampling"
            notes.append(f"The network was trained on a grid of {trained} nodes, and {way}.")
        if self.roles.fuses:
            notes.append(f"{self.roles.targets[0]} is relative to its mean over the fluid.")
        if not frames.has_targets:
            notes.append(
                f"{self.source.path.name} has no {self.roles.targets[0]} to measure against."
            )
        parts = self._parts or []
        if seen := len(parts) - parts.count(PARTS[TEST]):
            notes.append(
                f"Training or validation used the snapshots of {seen} of the {len(parts)} measured "
                "steps, so their errors flatter the model."
            )
        if (self.steps or 0) > (horizon := self.saved.settings["horizon"]):
            notes.append(
                f"The operator was trained with --horizon {horizon}. Its error can grow quickly "
                "beyond that many steps."
            )
        if unmeasured:
            notes.append(
                f"The last {unmeasured} steps lie beyond the snapshots. They have no error, and "
                "take the mask of the latest snapshot of their phase, or else of the last."
            )
        return notes
