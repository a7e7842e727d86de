"""The part of a report about one modal store: its shapes, and a table of its modes."""

from collections.abc import Iterator, Sequence

import numpy as np

from lvmodes.errors import UsageError
from lvmodes.fields import quantity_of
from lvmodes.modal.dmd import partners
from lvmodes.reporting.content import Chart, Section, Table
from lvmodes.reporting.curves import Curve, Curves, Plot
from lvmodes.reporting.planes import Panel, Planes, Strip
from lvmodes.stages.report_modes import Study
from lvmodes.stages.report_training import loss_chart
from lvmodes.stages.report_view import Plane, View
from lvmodes.store.modes import Modes
from lvmodes.tiling import slabs

_SHAPES_PER_FIGURE = 20
_CENTRES = {"none": "the mean kept", "mean": "the mean removed", "phase": "phase means removed"}


def modal_section(study: Study, view: View) -> Section:
    modes, (train, validation, test) = study.modes, study.modes.results["split"]
    section = Section(
        f"Modes: {study.name}",
        f"Method {study.method} at rank {modes.rank}, on {', '.join(modes.fields)}, with "
        f"{_CENTRES[modes.results['center']]}: {train} training, {validation} validation and "
        f"{test} test snapshots.",
        [*_shapes(study, view), *_dynamics(study), *loss_chart(study.name, modes.store)],
    )
    section.items.append(_table(study, view))
    if view.modes < modes.rank:
        section.notes.append(
            f"The first {view.modes} shapes, MACs and spectra are drawn. --max-shapes sets that."
        )
    if study.spectrum:
        section.notes += [f"Spectra: {note}" for note in study.spectrum.notes]
    else:
        section.notes.append("There are no spectra: they need two or more evenly spaced snapshots.")
    return section


def _shapes(study: Study, view: View) -> Iterator[Chart]:
    modes, count = study.modes, min(view.modes, study.modes.rank)
    plane = view.plane_of(modes.coordinates, lambda: _weight(modes))
    cuts = {field: _on_plane(modes, field, plane)[:count].copy() for field in modes.fields}
    # Modal stores have no mask, but a sum of snapshots is zero where no snapshot has fluid.
    reached = np.any([values.any(axis=0) for values in cuts.values()], axis=0)
    if not reached.any():
        raise UsageError(
            f"{modes.path} is zero{plane.phrase(study.units)}. Choose another --slice."
        )
    titles = [f"mode {i}" + " (dead)" * (not live) for i, live in enumerate(modes.live, 1)]
    usual = [view.component(f, modes.fields) for f in _strongest(cuts, _energies(modes)[:count])]
    for field in view.chosen_among(modes.fields) or usual:
        shapes = np.where(reached, cuts[field], np.nan)
        panels = [Panel(titles[i], i + 1, plane.nodes, shape) for i, shape in enumerate(shapes)]
        whole = Strip(field, "", panels)
        for start in range(0, count, _SHAPES_PER_FIGURE):
            some = panels[start : start + _SHAPES_PER_FIGURE]
            strip = Strip(field, "unit-norm mode", some, like=whole)
            span = f".{start + 1}-{start + len(some)}" * (count > _SHAPES_PER_FIGURE)
            yield Chart(
                f"{study.name}.modes.{field}{span}",
                f"The field {field} of the modes{plane.phrase(study.units)}. A whole mode has unit "
                "norm, and all share one colour scale. Nodes where every mode is zero are blank.",
                Planes([strip], plane.axes, study.units.of("length"), "mode"),
            )


def _on_plane(modes: Modes, field: str, plane: Plane) -> np.ndarray:
    """(mode, across, upward)."""
    return modes.read(field, plane.window.region).reshape(-1, *map(len, plane.nodes))


def _energies(modes: Modes) -> np.ndarray:
    return np.square(modes.chronos).sum(axis=0)


def _weight(modes: Modes) -> np.ndarray:
    """Each node's part of the energy, as if the modes were orthogonal."""
    weight, energies = np.zeros(modes.shape), _energies(modes)
    for region in slabs(modes.shape, modes.slab):
        for field in modes.fields:
            weight[region] += np.einsum("m,m...->...", energies, modes.read(field, region) ** 2)
    return weight


def _strongest(cuts: dict[str, np.ndarray], energies: np.ndarray) -> list[str]:
    """Of each quantity, the component that has the most energy on the plane."""
    rising = sorted(cuts, key=lambda field: np.square(cuts[field]).sum(axis=(1, 2)) @ energies)
    strongest = {quantity_of(field): field for field in rising}
    return [field for field in cuts if field in strongest.values()]


def _dynamics(study: Study) -> Iterator[Chart]:
    if (frequency := study.array("frequency")) is None:
        return
    rate = study.units.per_time
    level = _amplitude_label(study, "RMS amplitude")
    columns = {level: _rms_amplitude(study), f"growth rate ({rate})": study.array("growth_rate")}
    plots = [
        Plot(
            f"frequency ({rate})",
            label,
            [Curve(study.name, frequency, values)],
            log=label == level,
            stems=True,
        )
        for label, values in columns.items()
        if values is not None
    ]
    caption = (
        "The amplitude of each dynamic mode, as the RMS of its envelope over the training "
        "snapshots, and its growth rate, against its frequency. A mode with a negative growth rate "
        "dies away."
    )
    yield Chart(f"{study.name}.dynamics", caption, Curves(plots))


def _rms_amplitude(study: Study) -> np.ndarray | None:
    """At the first snapshot, a mode that dies at once can be as large as the heartbeat's."""
    if (imaginary := study.array("eigenvalue_imag")) is None:
        return None
    power = np.square(study.modes.chronos[: study.modes.results["split"][0]]).mean(axis=0)
    return np.sqrt(power + (imaginary != 0) * power[partners(1j * imaginary)])


def _amplitude_label(study: Study, name: str) -> str:
    """Modes have unit norm, so an amplitude has the unit of the field, unless that was scaled."""
    mixed = len(set(map(quantity_of, study.modes.fields))) > 1
    return f"{name} (scaled)" if mixed else study.units.label(study.modes.fields[0], name)


def _table(study: Study, view: View) -> Table:
    rate, energy, frequency = study.units.per_time, study.energy, study.array("frequency")
    period = view.period or study.modes.results["period"]
    columns: dict[str, np.ndarray | None] = {
        "mode": np.arange(1, study.modes.rank + 1),
        "singular value": study.array("singular_values"),
        "energy (%)": energy,
        "cumulative (%)": None if energy is None else energy.cumsum(),
        f"frequency ({rate})": frequency,
    }
    caption = "The modes one by one."
    if frequency is None and (spectrum := study.spectrum):
        moving = study.modes.live & ~spectrum.steady
        frequency = np.where(moving, spectrum.peak_frequency, np.nan)
        columns[f"peak frequency ({rate})"] = frequency
        caption += " A steady or dead mode has no peak." * (not moving.all())
    columns |= {
        "harmonic": frequency * period if period and frequency is not None else None,
        f"growth rate ({rate})": study.array("growth_rate"),
        _amplitude_label(study, "first amplitude"): study.array("amplitude"),
        _amplitude_label(study, "RMS amplitude"): _rms_amplitude(study),
    }
    given = {name: _cells(values) for name, values in columns.items() if values is not None}
    return Table(f"{study.name}.table", caption, [[*given], *zip(*given.values(), strict=True)])


def _cells(values: np.ndarray) -> Sequence[object]:
    return [None if np.isnan(value) else value for value in values.tolist()]
