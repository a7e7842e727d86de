"""The part of a report about one snapshot store."""

from dataclasses import dataclass

import numpy as np

from lvmodes.errors import UsageError
from lvmodes.fields import quantity_of, velocity_along
from lvmodes.grid.derivatives import REACH, Gradient, has_derivative
from lvmodes.grid.kinematics import OF_GRADIENT, QUANTITIES, field_names, kinematics
from lvmodes.modal.sampling import cycle_numbers
from lvmodes.reporting.content import Chart, Section
from lvmodes.reporting.curves import Curve, Curves, Plot
from lvmodes.reporting.planes import Panel, Planes, Strip
from lvmodes.reporting.units import Units
from lvmodes.stages.report_history import History, history_of, read_finite
from lvmodes.stages.report_view import Plane, View, spread
from lvmodes.store.snapshots import Snapshots

_INSTANTS = 6
_MOST_STORED_FIELDS = 4
_MOST_CYCLE_MARKS = 30
_SIGNED = ("velocity", *OF_GRADIENT)


def drawable_fields(source: Snapshots) -> list[str]:
    """Those that follow from the velocity, and the stored ones."""
    ordered = all(map(has_derivative, source.coordinates.values())) and not source.mixes_units
    quantities = [name for name in QUANTITIES if ordered or name not in OF_GRADIENT]
    derived = [field for name in quantities for field in field_names(name, len(source.shape))]
    return list(dict.fromkeys([*(derived if _velocity(source) else []), *source.fields]))


def _is_solid(source: Snapshots) -> bool:
    """A single layer of nodes is a plane, even with three axes."""
    return len(source.shape) == 3 and min(source.shape) > 1


def _velocity(source: Snapshots) -> list[str]:
    """Those along the grid's axes come first. A plane without w has u and v, whatever its axes."""
    ordered = velocity_along(source.coordinates)
    stored = [name for name in ordered if name in source.fields]
    if set(ordered[: len(source.shape)]) <= set(stored):
        return stored
    return ["u", "v"] if set(stored) == {"u", "v"} and not _is_solid(source) else []


def _derived(source: Snapshots, names: list[str]) -> list[str]:
    """A stored field is drawn as stored: on a slice, it may have had the whole 3D gradient."""
    return [name for name in names if name not in source.fields]


def snapshot_section(name: str, source: Snapshots, view: View) -> Section:
    period, units = view.period or source.period, view.units_for(source.time_is_step)
    part = _Part(name, source, view, period, units)
    first = quantity_of(source.fields[0])
    fields = _velocity(source) or [f for f in source.fields if quantity_of(f) == first]
    nodes = " \N{MULTIPLICATION SIGN} ".join(map(str, source.shape))
    section = Section(
        f"Snapshots: {name}",
        f"{len(source.times)} snapshots of {', '.join(source.fields)} on {nodes} nodes, from "
        f"{units.instant(source.times[0])} to {units.instant(source.times[-1])}"
        + (f", with a period of {period:g}." if period else "."),
        topics={"history"},
    )
    part.add_pictures(section, fields)
    history = history_of(source, fields, period, view.resources)
    section.items.append(part.history_chart(history))
    part.add_cycles(section, history, quantity_of(fields[0]))
    return section


@dataclass(frozen=True)
class _Part:
    name: str
    source: Snapshots
    view: View
    period: float | None
    units: Units

    def add_pictures(self, section: Section, leading: list[str]) -> None:
        source, (instants, span) = self.source, self._instants()

        def weight() -> np.ndarray:
            squares = (read_finite(source, f, i) ** 2 for f in leading for i in instants)
            return sum(squares, np.zeros(source.shape))

        plane = self.view.plane_of(source.coordinates, weight)
        names = self._fields(plane, section)
        cuts = [self._on_plane(names, plane, index) for index in instants]
        if all(np.isnan(values).all() for cut in cuts for values in cut.values()):
            raise UsageError(
                f"{source.path} has no fluid{plane.phrase(self.units)}. Choose another --slice."
            )
        times = source.times[instants].tolist()
        strips = [
            Strip(
                name,
                self.units.of(name),
                [
                    Panel(self.units.instant(time), time, plane.nodes, cut[name])
                    for time, cut in zip(times, cuts, strict=True)
                ],
                signed=quantity_of(name) in _SIGNED,
                limit=self.view.limit_of(name),
            )
            for name in names
        ]
        caption = (
            f"The flow{plane.phrase(self.units)}, over {span}. The wall is outlined, and "
            "ghost nodes are blank."
        )
        drawing = Planes(strips, plane.axes, self.units.of("length"), "time")
        section.items.append(Chart(f"{self.name}.flow", caption, drawing))

    def history_chart(self, history: History) -> Chart:
        source, units, dimension = self.source, self.units, 2 + _is_solid(self.source)
        size = "volume" if dimension == 3 else "area"
        series = {f"fluid {size} ({units.volume(dimension)})": history.volume}
        if moving := _velocity(source):
            series[f"kinetic energy / density ({units.energy(dimension)})"] = history.squares / 2
        first, last = source.times[[0, -1]]
        marked = self.period and last - first <= _MOST_CYCLE_MARKS * self.period
        marks = np.arange(first, last, self.period).tolist() if marked else []
        plots = [
            Plot(
                units.time, label, [Curve(self.name, source.times, y)], from_zero=True, marks=marks
            )
            for label, y in series.items()
        ]
        caption = f"The fluid's {size}{' and its kinetic energy' * bool(moving)} over time."
        caption += " Grey lines mark the start of each cycle." * bool(marks)
        return Chart(f"{self.name}.history", caption, Curves(plots))

    def add_cycles(self, section: Section, history: History, quantity: str) -> None:
        if not self.period:
            section.notes.append("No period is known. To compare the cycles, give --period.")
            return
        if np.isnan(history.changes).all():
            section.notes.append(
                "No cycles are compared: that takes more than one, with the same phases in each."
            )
            return
        cycles, counts, percent = history.by_cycle(self.source.times, self.period)
        label = "cycle-to-cycle difference (%)"
        plot = Plot("cycle", label, [Curve(self.name, cycles, percent)], log=True)
        caption = (
            f"How much the {quantity} differs from that one period earlier. Cycles are transient "
            "while this falls; the level at which it stays is the flow's own variability."
        )
        if (short := counts < counts.max()).any():
            caption += f" Compared in part only: cycle {', '.join(map(str, cycles[short]))}."
        section.items.append(Chart(f"{self.name}.cycles", caption, Curves([plot])))
        section.topics.add("cycles")

    def _instants(self) -> tuple[list[int], str]:
        """The last whole cycle is the least transient."""
        times = self.source.times
        if self.period:
            cycles, whole = cycle_numbers(times, self.period)
            if len(members := np.flatnonzero(cycles == whole - 1)):
                return spread(members[0], len(members), _INSTANTS), f"cycle {whole}"
        return spread(0, len(times), _INSTANTS), "the whole series"

    def _fields(self, plane: Plane, section: Section) -> list[str]:
        source, available = self.source, drawable_fields(self.source)
        names = self.view.chosen_among(available)
        # Of the vorticity, only the component across the plane turns in it.
        idle = {f"vorticity_{axis}" for axis in plane.axes} - set(self.view.fields or [])
        if not names and _velocity(source):
            usual = ["speed", *field_names("vorticity", len(source.shape)), "q"]
            names = [name for name in usual if name in available]
        names = [name for name in names if name not in idle]
        names = (
            names or ([f for f in available if f not in idle] or available)[:_MOST_STORED_FIELDS]
        )
        if any(quantity_of(name) in OF_GRADIENT for name in _derived(source, names)):
            section.topics.add("gradient")
            if len(_velocity(source)) > len(source.shape):
                section.notes.append(
                    "This is a plane of a 3D flow: derived fields lack the derivatives across it."
                )
        return names

    def _on_plane(self, names: list[str], plane: Plane, index: int) -> dict[str, np.ndarray]:
        """Each field over (across, upward), NaN where it has no value."""
        source, window, components = self.source, plane.window, _velocity(self.source)
        derived = _derived(source, names)
        sloped = [name for name in derived if quantity_of(name) in OF_GRADIENT]
        region, inner = window.with_margin(REACH)
        mask = np.ascontiguousarray(source.read_mask(region, slice(index, index + 1))[0])
        axes = [nodes[cut] for nodes, cut in zip(source.coordinates.values(), region, strict=True)]
        gradient = Gradient(mask, axes) if sloped else None
        velocity = [read_finite(source, name, index, region) for name in components]
        fields = kinematics(derived, velocity, gradient)
        fields |= {f: read_finite(source, f, index, region) for f in names if f not in derived}
        known = {name: gradient.known if gradient and name in sloped else mask for name in names}
        return {
            name: np.where(known[name], fields[name], np.nan).transpose(window.order)[inner].copy()
            for name in names
        }
