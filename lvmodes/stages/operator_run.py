"""Run an operator on frames."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch

from lvmodes.diano.design import Design
from lvmodes.diano.layers import PROJECTION_WIDTH
from lvmodes.diano.model import Model
from lvmodes.diano.operator import Diano
from lvmodes.diano.pairs import Pairs
from lvmodes.diano.poisson import PressurePoisson
from lvmodes.diano.tiled import gpu_scratch_bytes
from lvmodes.errors import DataError
from lvmodes.fields import quantity_of
from lvmodes.grid.resample import Resampling
from lvmodes.progress import track
from lvmodes.resources import Resources
from lvmodes.stages.operator_data import Frames, Roles
from lvmodes.training.device import Execution
from lvmodes.training.examples import Batch, Streamed, even_groups
from lvmodes.training.memory import Footprint, MemoryPlan, beside_torch, free_gpu_bytes, plan_memory

Magnitudes = Mapping[str, Mapping[str, float]]


def footprint(model: Model, nodes: int, fields: int, batch: int, examples: int) -> Footprint:
    """`fields` counts the inputs and the targets."""
    frame = 4 * nodes * fields
    return Footprint(
        parameters=sum(weights.numel() for weights in model.parameters()),
        examples=examples,
        example_bytes=frame + nodes,  # with its mask
        reading_bytes=frame,
        activation_bytes=4 * nodes * model.values_per_node,
        gpu_scratch_bytes=gpu_scratch_bytes(batch * nodes * PROJECTION_WIDTH),
    )


def planned(
    model: Model,
    nodes: int,
    roles: Roles,
    batch: int,
    device: torch.device,
    resources: Resources,
    examples: int = 0,
) -> tuple[MemoryPlan, Execution, int]:
    """How to run `model` on a grid of `nodes`, and the bytes that are left to keep frames in.

    `examples` counts those that training would keep on the device.
    """
    host = beside_torch(resources, device).array_memory
    sizes = footprint(model, nodes, len(roles.inputs) + len(roles.targets), batch, examples)
    plan = plan_memory(sizes, range(1, batch + 1), free_gpu_bytes(device), host)
    spare = host - plan.size * (device.type == "cpu")
    return plan, Execution(device, torch.float32, plan.micro_batch), spare // 2


class Outcome(NamedTuple):
    """The prediction for one pair."""

    encoded: np.ndarray  # (channel, *coarse space)
    solved: np.ndarray
    output: np.ndarray  # (target, *space) on the runner's grid, in physical units and unmasked
    residual: float | None  # of the Poisson equation, if it is solved


@dataclass(frozen=True)
class Runner:
    """The network sees each quantity divided by its RMS, on the `grid` that it runs on.

    If that is not the frames' own, they are resampled on the way in and out.
    """

    design: Design
    model: Model
    frames: Frames
    magnitudes: Magnitudes
    execution: Execution
    grid: Mapping[str, np.ndarray]
    resampling: tuple[Resampling, Resampling] | None = None

    def inputs(self, pairs: Pairs, numbers: np.ndarray) -> Batch:
        """The fields, masks and steps of some of `pairs`, on the CPU."""
        starts, steps = pairs.starts[numbers], (pairs.targets - pairs.starts)[numbers]
        fields, masks = zip(*map(self._on_grid, starts), strict=True)
        scaled = np.stack(fields) / self._scales(self.frames.roles.inputs)
        return tuple(map(torch.from_numpy, (scaled, np.stack(masks), steps)))

    def examples(self, pairs: Pairs, numbers: np.ndarray) -> Batch:
        targets = np.stack([self.frames[index].targets for index in pairs.targets[numbers]])
        scaled = targets / self._scales(self.frames.roles.targets)
        return *self.inputs(pairs, numbers), torch.from_numpy(scaled)

    def outcomes(self, pairs: Pairs, first: int = 0) -> Iterator[Outcome]:
        """From the pair numbered `first`. The passes stay the same, and so does their rounding."""
        groups = even_groups(np.arange(len(pairs)), self.execution.micro_batch)
        groups = [group for group in groups if group[-1] >= first]
        reader = Streamed(lambda numbers: self.inputs(pairs, numbers), self.execution.device)
        with track("Applying the operator", sum(map(len, groups))) as advance:
            for group, (fields, masks, steps) in zip(groups, reader.batches(groups), strict=True):
                with torch.no_grad():
                    prediction = self.model.predict(fields, masks, steps)
                    residuals = self._residuals(prediction.encoded, masks)
                encoded, solved, outputs = (part.numpy(force=True) for part in prediction)
                outputs = outputs * self._scales(self.frames.roles.targets)
                if not np.isfinite(outputs).all():
                    raise DataError(
                        f"The operator's output for {self.frames.source.path} overflows. "
                        "Check that its units are those of the training snapshots."
                    )
                found = map(Outcome, encoded, solved, outputs, residuals)
                yield from compress(found, group >= first)
                advance(len(fields))

    def on_frames_grid(self, output: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """An outcome's output on the grid of its target's `mask`.

        Each side of the wall is resampled alone, so what strays onto ghosts still counts as error.
        """
        if not self.resampling:
            return output
        there, back = self.resampling
        fluid = there.mask(mask)
        stray = 0 if mask.all() else back.fields(output * ~fluid, np.ones_like(fluid))
        return np.where(mask, back.fields(output, fluid), stray)

    def latent_axes(self, prefix: str = "") -> dict[str, np.ndarray]:
        """The position of each coarse node among the nodes that it stands for."""
        ratio = self.model.compression
        if ratio is None:
            return {"mode": np.arange(1, (self.design.rank or 0) + 1)}
        span = ratio if self.model.centred else 1
        return {
            prefix + axis: np.array(
                [nodes[first : first + span].mean() for first in range(0, len(nodes), ratio)]
            )
            for axis, nodes in self.grid.items()
            if axis != self.design.collapse
        }

    def _on_grid(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        fields, _, mask = self.frames[index]
        if not self.resampling:
            return fields, mask
        fluid = self.resampling[0].mask(mask)
        return self.resampling[0].fields(fields, mask) * fluid, fluid

    def _scales(self, fields: list[str]) -> np.ndarray:
        scales = [self.magnitudes[quantity_of(field)]["rms"] for field in fields]
        return np.array(scales, np.float32).reshape(-1, *[1] * len(self.grid))

    def _residuals(self, encoded: torch.Tensor, masks: torch.Tensor) -> list[float | None]:
        if self.design.pde != "poisson":
            return [None] * len(masks)
        assert isinstance(self.model, Diano) and isinstance(self.model.solver, PressurePoisson)
        return self.model.solver.residual(encoded, self.model.latent_mask(masks)).tolist()
