"""The main pass of `interpolate`: each planned snapshot is read, interpolated and written."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lvmodes.errors import DataError, ResourceError
from lvmodes.fields import VELOCITY
from lvmodes.grid.cartesian import MOST_NODES
from lvmodes.grid.transfer import Transfer
from lvmodes.parallel import Crew, Memo
from lvmodes.progress import track
from lvmodes.readers.damage import reading
from lvmodes.readers.snapshot import Field, Snapshot
from lvmodes.readers.timeline import Blend
from lvmodes.resources import Resources
from lvmodes.stages.planning import Plan
from lvmodes.store.draft import Draft
from lvmodes.store.group import Record
from lvmodes.store.snapshots import SnapshotWriter

Facts = dict[str, Any]  # about one snapshot, as the journal keeps them

_LONGEST_BATCH = 16
_BATCHES_PER_WORKER = 4
_LARGEST_VALUE = 1e30  # leaves room for extrapolation in float32; only a diverged run has more
_VOLUME_TOLERANCE = 0.02
_COARSER = "choose a coarser grid with --shape or --spacing"


class _OnGrid(NamedTuple):
    fields: dict[str, np.ndarray]
    mask: np.ndarray
    facts: Facts


class Gridding:
    def __init__(self, plan: Plan, draft: Draft, resources: Resources) -> None:
        """Refuses a grid that the disk or the memory cannot hold."""
        self._plan, self._draft, grid = plan, draft, plan.grid
        draft.require_space(plan.disk_bytes, _COARSER)
        job = f"A grid of {' x '.join(map(str, grid.shape))} nodes"
        if grid.size > MOST_NODES:
            raise ResourceError(f"{job} is past the limit of {MOST_NODES} in all: {_COARSER}.")
        each = plan.bytes_per_worker
        self._workers = resources.workers_within(shared=0, each=each, job=job, remedy=_COARSER)
        self._transfers: Memo[Transfer] = Memo(self._workers)
        self._recent: Memo[_OnGrid] = Memo(2 * self._workers if plan.settings.resample else 0)

    def write(self, crew: Crew) -> Record:
        """Fill the draft with the snapshots that it lacks, and return the results.

        `crew` is no attribute, since this object is sent to its workers.
        """
        plan, facts = self._plan, self._draft.logged()
        times = np.array([blend.time for blend in plan.blends])
        # Snapshots a cycle apart may share their weights, and are then written out of order.
        recurring = 1 < plan.meshes < len(plan.snapshots) and not plan.settings.resample
        writer = SnapshotWriter(self._draft, times, plan.grid.coordinates, plan.fields, recurring)
        grouped = writer.group_size > 1
        batches = writer.groups(facts) if grouped else self._batches(facts, crew)

        def write_batch(batch: Sequence[int]) -> dict[int, Facts]:
            written = {}
            for index in batch:
                fields, mask, written[index] = self._blended(plan.blends[index])
                writer.write(index, fields, mask, written[index])
            return written

        with track("Interpolating", len(times) - len(facts)) as advance:
            for written in crew.map(write_batch, batches, self._workers):
                facts |= written
                advance(len(written))
        return self._results([facts[index] for index in range(len(times))])

    def _blended(self, blend: Blend) -> _OnGrid:
        """Between two snapshots the nearer gives the mask, and the values where only it has any."""
        if not blend.share:
            return self._on_grid(blend.before)
        near, far = self._on_grid(blend.before), self._on_grid(blend.before + 1)
        near, far, share = (
            (near, far, blend.share) if blend.share <= 0.5 else (far, near, 1 - blend.share)
        )
        weight = np.float32(share) * (near.mask & far.mask)
        fields = {
            name: one + weight * (far.fields[name] - one) for name, one in near.fields.items()
        }
        return near._replace(fields=fields)

    def _on_grid(self, index: int) -> _OnGrid:
        return self._recent.get(index, lambda: self._interpolated(self._plan.snapshots[index]))

    def _interpolated(self, snapshot: Snapshot) -> _OnGrid:
        grid, settings = self._plan.grid, self._plan.settings
        fields = snapshot.values()
        if (scale := settings.velocity_scale) != 1:
            fields = {
                name: f.scaled(scale) if name in VELOCITY else f for name, f in fields.items()
            }
        ranges = ranges_of(snapshot, fields)
        transfer = self._transfers.get(
            snapshot.geometry, lambda: Transfer(snapshot.mesh().scaled(settings.length_scale), grid)
        )
        with reading(snapshot.label):
            found = transfer(fields)
        facts = {
            "ranges": ranges,
            "mesh_volume": found.mesh_volume,
            "mask_volume": np.count_nonzero(found.mask) * grid.spacing.prod(),
            "inexact": found.inexact,
        }
        return _OnGrid(found.fields, found.mask, facts)

    def _batches(self, done: Mapping[int, Facts], crew: Crew) -> list[list[int]]:
        """Runs of snapshots on one geometry, so that its weights are worked out once.

        Resampled ones run in the order of time instead, since neighbours share their sources.
        """
        plan, resampled = self._plan, self._plan.settings.resample
        groups: dict[str, list[int]] = {}
        for index, blend in enumerate(plan.blends):
            if index not in done:
                key = "" if resampled else plan.snapshots[blend.before].geometry
                groups.setdefault(key, []).append(index)
        threads = crew.processes * self._workers
        even_share = math.ceil(len(plan.blends) / (_BATCHES_PER_WORKER * threads))
        size = 1 if len(groups) == 1 and not resampled else min(even_share, _LONGEST_BATCH)
        return [
            group[i : i + size] for group in groups.values() for i in range(0, len(group), size)
        ]

    def _results(self, facts: list[Facts]) -> Record:
        plan, grid = self._plan, self._plan.grid
        mesh, mask = (
            np.array([one[key] for one in facts]) for key in ("mesh_volume", "mask_volume")
        )
        if not mask.any():
            box = ",".join(f"{bound:.6g}" for bound in plan.extent.ravel())
            raise DataError(
                f"No node of the grid lies in the fluid of {plan.snapshots[0].label}, which has "
                f"the bounds {box}. Choose other --bounds or a finer grid."
            )
        ranges = [one["ranges"] for one in facts]
        notes = list(plan.notes)
        if not grid.encloses(plan.extent):
            notes.append("The bounds leave out part of the fluid, so the mask has less volume.")
        elif (worst := np.abs(mask / mesh - 1).max()) > _VOLUME_TOLERANCE:
            notes.append(
                f"The mask's volume is up to {worst:.1%} off the mesh's. A finer grid follows the "
                "wall better."
            )
        if any(one["inexact"] for one in facts):
            notes.append(
                "Some cells have no neighbours to give a slope, as in a mesh one cell thick or "
                "one whose cells share no nodes. Values are constant across those."
            )
        varies = [any(np.ptp(one[name]) for name in VELOCITY if name in one) for one in ranges]
        if any(varies) and not varies[0]:
            notes.append(
                "The first snapshot has a uniform velocity, as an initial guess does. "
                "--time-range leaves it out."
            )
        return {
            "fields": plan.fields,
            "ranges": widest(ranges),
            "times": [blend.time for blend in plan.blends],
            "time_is_step": plan.timeline.time_is_step,
            "period": plan.settings.period,
            "shape": list(grid.shape),
            "bounds": grid.bounds.ravel().tolist(),
            "spacing": grid.spacing.tolist(),
            "cells": plan.cells,
            "meshes": plan.meshes,
            "mesh_volume": mesh.tolist(),
            "mask_volume": mask.tolist(),
            "notes": notes,
        }


def widest(ranges: Sequence[Mapping[str, list[float]]]) -> dict[str, list[float]]:
    """Each field's range over all snapshots, from `ranges_of` each."""
    return {
        name: [min(one[name][0] for one in ranges), max(one[name][1] for one in ranges)]
        for name in ranges[0]
    }


def ranges_of(snapshot: Snapshot, fields: Mapping[str, Field]) -> dict[str, list[float]]:
    """The lowest and the highest value of each field in the fluid, which must be finite."""
    ranges = {}
    for name, field in fields.items():
        ranges[name] = [float(field.values.min()), float(field.values.max())]
        on_walls = np.abs(() if field.on_walls is None else field.on_walls)
        if not np.abs(ranges[name]).max() < _LARGEST_VALUE or (on_walls > _LARGEST_VALUE).any():
            raise DataError(
                f"{snapshot.label}: {name} is NaN, infinite or undefined in the fluid, as when a "
                "run diverges. Leave out the snapshots from there on."
            )
    return ranges
