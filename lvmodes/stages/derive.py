"""`lvmodes derive`: vorticity, Q and the like, in a box or a plane, as a new snapshot store."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.fields import AXES, VELOCITY, parse_fields, quantity_of, velocity_along
from lvmodes.grid.derivatives import REACH, Gradient, has_derivative
from lvmodes.grid.kinematics import OF_GRADIENT, QUANTITIES, field_names, kinematics, spelt
from lvmodes.grid.window import Window
from lvmodes.parallel import Crew, Memo, Scheduler
from lvmodes.progress import track
from lvmodes.resources import Resources
from lvmodes.stages.naming import beside, number_tag
from lvmodes.stages.results import Result
from lvmodes.store import snapshots
from lvmodes.store.draft import Draft, Request
from lvmodes.store.fingerprint import digest_of
from lvmodes.store.group import Record, StorePath
from lvmodes.store.opening import open_snapshots
from lvmodes.store.rerun import produce
from lvmodes.store.snapshots import Snapshots, SnapshotWriter

_WORKING_COPIES = 32  # of one field: the velocity, its gradient, the results and their terms


@dataclass(frozen=True, kw_only=True)
class DeriveResult(Result):
    reused: bool  # the store was finished already
    fields: list[str]
    ranges: dict[str, list[float]]  # of each field in the fluid, over all snapshots
    snapshots: int
    shape: list[int]
    bounds: list[float]  # the first and the last node of each axis in turn


def derive(
    store: StorePath,
    output: StorePath | None = None,
    *,
    fields: str | Sequence[str] = QUANTITIES,
    bounds: Sequence[float] | None = None,
    plane: str | None = None,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: Scheduler = None,
) -> DeriveResult:
    """Compute quantities from the velocity of a snapshot store, and write them as a new one.

    `fields` takes vorticity, q, speed, kinetic_energy and divergence, and stored fields to copy.
    `bounds` (x0, x1, y0, y1[, z0, z1]) crops the grid, and a `plane` such as "y=0.01" makes it 2D.
    Neither changes a value: derivatives are taken before the cut.
    """
    resources = Resources.granted(workers, memory)
    source = open_snapshots(store, resources.workers)
    box = None if bounds is None else np.ravel(bounds).astype(float).tolist()
    window = Window.chosen(source.coordinates, box, plane)
    names = list(dict.fromkeys(spelt(name) for name in parse_fields(fields)))
    derivation = _Derivation(source, names, window)
    tags = [
        "derived" if names == list(QUANTITIES) else "+".join(names),
        number_tag("box", box),
        plane and plane.replace(" ", "").replace("=", ""),
    ]
    path = beside(source.path, tags) if output is None else Path(output)
    nodes = [[cut.start, cut.stop] for cut in window.region]
    settings = {"fields": names, "nodes": nodes, "normal": window.normal}
    request = Request("derive", snapshots.KIND, settings, source.fingerprint(resources.workers))

    def write(draft: Draft) -> Record:
        with draft.crew(scheduler, resources) as crew:
            return derivation.write(draft, crew)

    results, reused = produce(path, request, write, force=force, workers=resources.workers)
    axes = window.coordinates.values()
    return DeriveResult(
        store=path,
        reused=reused,
        **{key: results[key] for key in ("notes", "fields", "ranges")},
        snapshots=len(source.times),
        shape=[len(axis) for axis in axes],
        bounds=[float(axis[end]) for axis in axes for end in (0, -1)],
    )


class _Derivation:
    """Works in the window's frame: on a plane, u and v lie in it and w points across."""

    def __init__(self, source: Snapshots, names: list[str], window: Window) -> None:
        self._source, self._window = source, window
        has_velocity = set(VELOCITY[:2]) <= set(source.fields)
        stored = set() if has_velocity else {quantity_of(f).lower() for f in source.fields}
        self._kept = [name for name in names if name in QUANTITIES and name in stored]
        derived = [name for name in names if name in QUANTITIES and name not in stored]
        self._old_axes = [list(source.coordinates)[axis] for axis in window.order]
        self._turned = _turned(source.fields, self._old_axes)
        self._flipped: set[str] = set()
        self._derived = [f for name in derived for f in field_names(name, len(window.coordinates))]
        self._copied = [f for name in names if name not in derived for f in self._stored(name)]
        if "vorticity" in self._kept and window.normal is not None:
            self._keep_normal_vorticity()
        self._velocity = source.select("velocity") if derived else []
        self._differentiates = bool(set(derived) & set(OF_GRADIENT))
        self._region, self._inner = window.with_margin(REACH * self._differentiates)
        self._axes = window.axes(self._region)
        self._fields = [*self._derived, *self._copied]
        if len(set(self._fields)) < len(self._fields):
            raise UsageError(f"--fields names one field twice: {','.join(self._fields)}.")
        if self._differentiates:
            self._require_derivatives()

    def _require_derivatives(self) -> None:
        source = self._source
        if source.mixes_units:
            raise DataError(
                f"{source.path} has no coordinate {source.counted_axes[0]}, so its derivatives "
                "along that axis would be in another unit. Add it with xarray."
            )
        for name, nodes in source.coordinates.items():
            if not has_derivative(nodes):
                raise DataError(
                    f"{source.path} has no derivative along {name}, which needs two or more nodes "
                    "in order. Sort that axis with xarray, or drop it if it has one node."
                )

    def write(self, draft: Draft, crew: Crew) -> Record:
        source, coordinates = self._source, self._window.coordinates
        each = 4 * _WORKING_COPIES * math.prod(map(len, self._axes))
        workers = crew.resources.workers_within(
            shared=0, each=each, job="derive", remedy="crop with --bounds"
        )
        fluid = source.read_mask(self._window.region, slice(0, 1)).sum()
        draft.require_space(
            4 * fluid * len(self._fields) * len(source.times), "name fewer --fields"
        )
        writer = SnapshotWriter(draft, source.times, coordinates, self._fields)
        facts, gradients = draft.logged(), Memo[Gradient](workers)

        def write_group(group: range) -> dict[int, Record]:
            found = {}
            for index, fields, mask, lost in self._snapshots(group, gradients):
                found[index] = {"ranges": self._ranges(index, fields, mask), "lost": lost}
                writer.write(index, fields, mask, found[index])
            return found

        with track("Deriving", len(source.times) - len(facts)) as advance:
            for found in crew.map(write_group, writer.groups(facts), workers):
                facts |= found
                advance(len(found))
        ranges = np.array([found["ranges"] for found in facts.values() if found["ranges"]])
        if not len(ranges):
            raise DataError(f"{source.path} has no fluid there. Choose other --bounds or --slice.")
        extremes = np.column_stack([ranges.min(axis=(0, 2)), ranges.max(axis=(0, 2))])
        return {
            "fields": self._fields,
            "period": source.period,
            "time_is_step": source.time_is_step,
            "ranges": dict(zip(self._fields, extremes.tolist(), strict=True)),
            "notes": self._notes(max(found["lost"] for found in facts.values())),
        }

    def _snapshots(
        self, group: range, gradients: Memo[Gradient]
    ) -> Iterator[tuple[int, dict[str, np.ndarray], np.ndarray, int]]:
        """The number, the fields and the mask of each, and how many nodes have no derivative."""
        times, order = slice(group.start, group.stop), [0, *np.add(self._window.order, 1)]

        def read(name: str) -> np.ndarray:
            values = self._source.read(self._turned.get(name, name), self._region, times)
            values = -values if name in self._flipped else values
            return np.ascontiguousarray(values.transpose(order), np.result_type(values, np.float32))

        masks = np.ascontiguousarray(self._source.read_mask(self._region, times).transpose(order))
        velocity = [read(name) for name in self._velocity]
        copied, inner = {name: read(name) for name in self._copied}, (slice(None), *self._inner)
        # Neighbours in time with one mask are differentiated together.
        for key, places in groupby(range(len(group)), lambda place: digest_of(masks[place])):
            first, *others = places
            run, mask = slice(first, first + 1 + len(others)), masks[first]
            gradient = None
            if self._differentiates:
                gradient = gradients.get(key, partial(Gradient, mask, self._axes))
            with np.errstate(all="ignore"):  # `_ranges` reports what is not finite
                fields = kinematics(self._derived, [values[run] for values in velocity], gradient)
            fields |= {name: values[run] for name, values in copied.items()}
            known = (gradient.known if gradient else mask)[self._inner]
            fields = {name: np.where(known, values[inner], 0) for name, values in fields.items()}
            lost = int(np.count_nonzero(mask[self._inner]) - np.count_nonzero(known))
            for place, index in enumerate(group[run]):
                yield index, {name: values[place] for name, values in fields.items()}, known, lost

    def _ranges(
        self, index: int, fields: dict[str, np.ndarray], mask: np.ndarray
    ) -> list[list[float]]:
        fluid = (values[mask] for values in fields.values() if mask.any())
        ranges = [[float(values.min()), float(values.max())] for values in fluid]
        if not np.isfinite(ranges).all():
            raise self._source.not_finite_at(self._source.times[index])
        return ranges

    def _stored(self, name: str) -> list[str]:
        try:
            found = self._source.select([name])
        except DataError:
            raise UsageError(
                f"There is no {name} to derive or to copy. --fields takes {', '.join(QUANTITIES)}, "
                f"and the stored {', '.join(self._source.fields)}."
            ) from None
        if self._window.normal is not None and quantity_of(found[0]) == "velocity":
            self._source.select("velocity")  # the components change places, so all must exist
        return found

    def _keep_normal_vorticity(self) -> None:
        """Of a stored vector, a plane gets the component that it would have computed."""
        components, normal = field_names("vorticity", 3), self._window.order[-1]
        if set(components) <= set(self._copied):
            self._copied = ["vorticity", *(f for f in self._copied if f not in components)]
            self._turned["vorticity"] = components[normal]
            if AXES[normal] == "y":  # x, z, y is left-handed
                self._flipped.add("vorticity")

    def _notes(self, lost: int) -> list[str]:
        notes = []
        x, y, z = dict.fromkeys([*self._old_axes, *AXES])
        if self._window.normal is not None:
            position = self._window.axes(self._window.region)[-1][0]
            notes.append(f"The nearest plane of nodes is {z} = {position:.6g}.")
        if self._turned.get("w", "w") != "w":
            notes.append(
                f"In the new store x and u lie along the old {x}, y and v along the old {y}, "
                f"and w along the old {z}. Its vorticity is dv/dx - du/dy in these new names."
            )
        elif y != "y":
            notes.append(
                f"In the new store x lies along the old {x}, and y along the old {y}."
                + " Its vorticity is dv/dx - du/dy in these new names." * bool(self._flipped)
            )
        if self._differentiates and self._source.counted_axes:
            notes.append("No coordinates are stored, so derivatives are per spacing of the nodes.")
        if self._kept:
            notes.append(
                f"With no velocity to derive from, the stored {', '.join(self._kept)} is copied."
            )
        planar = [name for name in ("q", "divergence") if name in self._derived]
        if planar and len(self._velocity) > len(self._source.shape):
            notes.append(
                f"{self._source.path.name} is a plane of a 3D flow, so w and all derivatives "
                f"across it are left out of {' and '.join(planar)}. For the 3D values, derive "
                "from the 3D store with --slice."
            )
        if lost:
            notes.append(
                f"Up to {lost} fluid nodes of a snapshot are too cut off to have a derivative, and "
                "became ghosts. A finer grid would keep them."
            )
        return notes


def _turned(fields: Sequence[str], axes: Sequence[str]) -> dict[str, str]:
    """For each component of a stored 3D vector, the old one that lies along its new axis."""
    order = [VELOCITY.index(name) for name in velocity_along(axes)]
    vectors = [VELOCITY, *([f"{quantity_of(field)}_{axis}" for axis in AXES] for field in fields)]
    return {
        name: vector[old]
        for vector in vectors
        if set(vector) <= set(fields)
        for name, old in zip(vector, order, strict=True)
    }
