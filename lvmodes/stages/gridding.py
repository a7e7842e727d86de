"""The main pass of `interpolate`: each surveyed snapshot is read, interpolated and written."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lvmodes.errors import DataError, ResourceError, about
from lvmodes.fields import VELOCITY
from lvmodes.grid.cartesian import MOST_NODES, Grid, GridOptions
from lvmodes.grid.transfer import Transfer, volume_of
from lvmodes.parallel import Memo, ordered_map
from lvmodes.progress import track
from lvmodes.readers.mesh import Mesh
from lvmodes.readers.snapshot import DAMAGED_REMEDY, Field, Snapshot
from lvmodes.readers.timeline import Timeline
from lvmodes.resources import Resources
from lvmodes.store.draft import Draft
from lvmodes.store.group import Record
from lvmodes.store.snapshots import SnapshotWriter

Facts = dict[str, Any]  # about one snapshot, as the journal keeps them

_LONGEST_BATCH = 16
_BATCHES_PER_WORKER = 4
_LARGEST_VALUE = 1e30  # leaves room for extrapolation in float32; only a diverged run has more
_VOLUME_TOLERANCE = 0.02
_COARSER = "choose a coarser grid with --shape or --spacing"


class Units(NamedTuple):
    """The factors on the stored coordinates and velocities."""

    length: float
    velocity: float


class Gridding:
    def __init__(self, timeline: Timeline, options: GridOptions, units: Units) -> None:
        self._timeline, self._snapshots, self._units = timeline, timeline.snapshots, units
        extents = units.length * np.array([snapshot.extent for snapshot in self._snapshots])
        self._extent = np.column_stack([extents[..., 0].min(0), extents[..., 1].max(0)])
        self._fields, first = self._snapshots[0].fields, self._snapshots[0]
        mesh = first.mesh()
        with about(first.file, DAMAGED_REMEDY):
            self._volume = volume_of(mesh) * units.length ** len(self._extent)
            if not self._volume:
                raise DataError("its cells are flat: they enclose nothing")
        topology = mesh.topology
        # Tetrahedra outnumber their nodes, and the nodes of polyhedra outnumber them.
        samples = min(topology.node_count, len(topology.cells.shape))
        self._grid = Grid.chosen(options, self._extent, samples / self._volume)
        self._mesh_bytes = topology.nbytes + 100 * (topology.node_count + len(topology.cells.shape))
        self._nodes_per_cell = len(topology.cells.nodes.values) / len(topology.cells.shape)

    def write(self, draft: Draft, resources: Resources) -> Record:
        """Fill `draft` with the snapshots that it lacks, and return the results."""
        workers = self._fitting_workers(draft, resources)
        grid, facts = self._grid, draft.logged()
        writer = SnapshotWriter(draft, self._timeline.times, grid.coordinates, self._fields)
        transfers: Memo[Transfer] = Memo(workers)

        def write_one(index: int) -> Facts:
            snapshot = self._snapshots[index]
            fields = snapshot.values()
            ranges = {name: self._range(snapshot, name, field) for name, field in fields.items()}
            transfer = transfers.get(
                snapshot.geometry, lambda: Transfer(self._mesh(snapshot), grid)
            )
            with about(snapshot.file, DAMAGED_REMEDY):
                found = transfer(self._in_units(fields))
            known = {
                "ranges": ranges,
                "cells": transfer.cells,
                "mesh_volume": found.mesh_volume,
                "mask_volume": np.count_nonzero(found.mask) * grid.spacing.prod(),
                "inexact": found.inexact,
            }
            writer.write(index, found.fields, found.mask, known)
            return known

        def write_batch(batch: list[int]) -> dict[int, Facts]:
            return {index: write_one(index) for index in batch}

        with track("Interpolating", len(self._snapshots) - len(facts)) as advance:
            for written in ordered_map(write_batch, self._batches(facts, workers), workers):
                facts |= written
                advance(len(written))
        return self._results([facts[index] for index in range(len(self._snapshots))])

    def _mesh(self, snapshot: Snapshot) -> Mesh:
        mesh, scale = snapshot.mesh(), self._units.length
        return mesh if scale == 1 else replace(mesh, points=scale * mesh.points)

    def _in_units(self, fields: Mapping[str, Field]) -> Mapping[str, Field]:
        scale = self._units.velocity
        if scale == 1:
            return fields
        return {name: f.scaled(scale) if name in VELOCITY else f for name, f in fields.items()}

    def _range(self, snapshot: Snapshot, name: str, field: Field) -> list[float]:
        scale = self._units.velocity if name in VELOCITY else 1
        limits = [scale * float(field.values.min()), scale * float(field.values.max())]
        on_walls = () if field.on_walls is None else scale * np.abs(field.on_walls)
        if not np.abs(limits).max() < _LARGEST_VALUE or np.any(
            np.greater(on_walls, _LARGEST_VALUE)
        ):
            raise DataError(
                f"{snapshot.file}: {name} is NaN or infinite in the fluid, as when a run diverges. "
                "Leave out the files from there on."
            )
        return limits

    def _fitting_workers(self, draft: Draft, resources: Resources) -> int:
        """Refuse a grid that the disk or the memory cannot hold."""
        grid, fields = self._grid, len(self._fields)
        fluid = min(self._volume / grid.spacing.prod(), grid.size)
        # Ghost nodes compress to almost nothing.
        per_snapshot = (4 * fields + 1) * (fluid + grid.size / 200)
        draft.require_space(len(self._snapshots) * per_snapshot, _COARSER)
        job = f"A grid of {' x '.join(map(str, grid.shape))} nodes"
        if grid.size > MOST_NODES:
            raise ResourceError(f"{job} is past the limit of {MOST_NODES} in all: {_COARSER}.")
        weights = fluid * (36 + 8 * self._nodes_per_cell)
        values = grid.size * (1 + 4 * 4 * math.ceil(fields / 4)) + 8 * fluid
        each = 2 * self._mesh_bytes + 2 * weights + values
        return resources.workers_within(shared=0, each=each, job=job, remedy=_COARSER)

    def _batches(self, done: Mapping[int, Facts], workers: int) -> list[list[int]]:
        """Runs of snapshots on one geometry, so that its weights are worked out once."""
        groups: dict[str, list[int]] = {}
        for index, snapshot in enumerate(self._snapshots):
            if index not in done:
                groups.setdefault(snapshot.geometry, []).append(index)
        even_share = math.ceil(len(self._snapshots) / (_BATCHES_PER_WORKER * workers))
        size = 1 if len(groups) == 1 else min(even_share, _LONGEST_BATCH)
        return [
            group[i : i + size] for group in groups.values() for i in range(0, len(group), size)
        ]

    def _results(self, facts: list[Facts]) -> Record:
        grid, cells = self._grid, [one["cells"] for one in facts]
        mesh, mask = (
            np.array([one[key] for one in facts]) for key in ("mesh_volume", "mask_volume")
        )
        if not mask.any():
            box = ",".join(f"{bound:.6g}" for bound in self._extent.ravel())
            raise DataError(
                f"No node of the grid lies in the fluid of {self._snapshots[0].file}, which has "
                f"the bounds {box}. Choose other --bounds or a finer grid."
            )
        notes = []
        if not grid.encloses(self._extent):
            notes.append("The bounds leave out part of the fluid, so the mask has less volume.")
        elif (worst := np.abs(mask / mesh - 1).max()) > _VOLUME_TOLERANCE:
            notes.append(
                f"The mask's volume is up to {worst:.1%} off the mesh's. A finer grid follows the "
                "wall better."
            )
        if any(one["inexact"] for one in facts):
            notes.append("Where the mesh is one cell thick, values are constant across it.")
        ranges = {name: np.array([one["ranges"][name] for one in facts]) for name in self._fields}
        return {
            "fields": self._fields,
            "ranges": {name: [limits.min(), limits.max()] for name, limits in ranges.items()},
            "times": self._timeline.times.tolist(),
            "time_is_step": self._timeline.time_is_step,
            "shape": list(grid.shape),
            "bounds": grid.bounds.ravel().tolist(),
            "spacing": grid.spacing.tolist(),
            "cells": [min(cells), max(cells)],
            "meshes": len({snapshot.geometry for snapshot in self._snapshots}),
            "mesh_volume": mesh.tolist(),
            "mask_volume": mask.tolist(),
            "notes": notes,
        }
