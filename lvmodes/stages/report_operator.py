"""The part of a report about one operator store. Only running the network needs torch."""

from collections.abc import Iterator, Sequence

import numpy as np

from lvmodes.reporting.content import Chart, Section, Table
from lvmodes.reporting.curves import Curve, Curves, Plot
from lvmodes.reporting.planes import Panel, Planes, Strip
from lvmodes.reporting.units import Units
from lvmodes.stages.report_training import loss_chart
from lvmodes.stages.report_view import Plane, View, spread
from lvmodes.store.opening import open_input_of
from lvmodes.store.operators import Operator
from lvmodes.store.snapshots import Snapshots

_INSTANTS = 4
_PROBES = 4


def operator_section(name: str, saved: Operator, given: Sequence[Snapshots], view: View) -> Section:
    """The training snapshots are sought among the `given` ones, and then beside the operator."""
    settings, results, workers = saved.settings, saved.results, view.resources.workers
    units, inputs = view.units_for(results["time_is_step"]), saved.store.record["inputs"]
    section = Section(
        f"Operator: {name}",
        f"The model {settings['model']}, with {results['parameters']:,} parameters, for the task "
        f"{settings['task']}. Input: {', '.join(results['fields'])}. Output: "
        f"{', '.join(results['targets'])}. Latent equation: {results['pde']}.",
        [_scores(name, saved)],
        topics={"errors", "operator"},
    )
    latents = Latents(name, saved, units)
    matching = (one for one in given if one.fingerprint(workers).matches(inputs))
    if source := next(matching, None) or open_input_of(saved.store, workers):
        from lvmodes.stages.report_predictions import prediction_charts

        section.items += prediction_charts(latents, source, view)
    else:
        section.notes.append(
            f"The training snapshots, {inputs['names'][0]}, are not beside this store. To see its "
            "input, output, error and rollout, name them too."
        )
        plane = view.plane_of(saved.coordinates, lambda: np.ones(results["shape"]))
        section.items += latents.chart(plane)
    section.items += [latents.series(), *loss_chart(name, saved.store)]
    return section


def _scores(name: str, saved: Operator) -> Table:
    scores = saved.results["scores"]
    baseline, parts = scores["baseline"], list(scores["rrmse"])
    measures = {
        "RRMSE (%)": scores["rrmse"],
        "RRMSE, fluid only (%)": scores["rrmse_fluid"],
        "MSE": scores["mse"],
        f"RRMSE of {baseline['name']} (%)": baseline["rrmse"],
        "RRMSE of the phase mean (%)": scores.get("rrmse_phase_mean"),
    }
    rows = [[label, *map(values.get, parts)] for label, values in measures.items() if values]
    caption = "The operator's errors, and those of the guesses that it has to beat."
    return Table(f"{name}.errors", caption, [["measure", *parts], *rows])


class Latents:
    """The first channel of an operator's stored latents. `instants` are the snapshots to show."""

    def __init__(self, name: str, saved: Operator, units: Units) -> None:
        self.name, self.saved, self.units = name, saved, units
        self._array, self.times = saved.store["latent"], saved.store["time"].read()
        self._grid = {
            axis: saved.store[axis].read()
            for axis in self._array.sizes
            if axis not in ("time", "channel")
        }
        self._label = "latent" + ", channel 1" * ("channel" in self._array.sizes)
        # A snapshot is shown if its prediction lands in the last part of the split.
        self.lead = int(saved.results["time_step"] is not None)
        labels = saved.store["split"].read()[self.lead :]
        self.part, last = int(labels.max()), np.flatnonzero(labels == labels.max())
        if period := saved.results["period"]:  # over several cycles, they could share a phase
            last = last[self.times[last] > self.times[last[-1]] - 0.999 * period]
        self.instants = last[spread(0, len(last), _INSTANTS)]

    def read(self, index: int) -> np.ndarray:
        values = self._array.read((slice(index, index + 1),))
        return values.reshape(-1, *map(len, self._grid.values()))[0]

    def spans(self, plane: Plane) -> bool:
        return set(plane.axes) <= set(self._grid)

    def strip(self, plane: Plane) -> Strip:
        """A 3D latent is cut at its layer nearest to `plane`."""
        panels, axes = [], self._axes(plane)
        cut = tuple(
            slice(None) if axis in axes else np.abs(nodes - plane.position).argmin()
            for axis, nodes in self._grid.items()
        )
        for index in self.instants:
            time, nodes = float(self.times[index]), [self._grid[axis] for axis in axes]
            panels.append(
                Panel(self.units.instant(time), time, nodes, self.read(index)[cut].copy())
            )
        return Strip(self._label, "", panels, signed=False)

    def chart(self, plane: Plane) -> Iterator[Chart]:
        """The latents by themselves."""
        name, length = f"{self.name}.latent", self.units.of("length")
        if len(self._grid) > 1:
            place = f", nearest to the flow{plane.phrase(self.units)}" * (len(self._grid) == 3)
            drawing = Planes([self.strip(plane)], self._axes(plane), length, "time")
            yield Chart(name, f"The latent field{place}.", drawing)
            return
        ((axis, nodes),) = self._grid.items()
        curves = [
            Curve(self.units.instant(self.times[index]), nodes, self.read(index))
            for index in self.instants
        ]
        plot = Plot(axis if axis == "mode" else f"{axis} ({length})", self._label, curves)
        yield Chart(name, "The latent at some instants.", Curves([plot]))

    def series(self) -> Chart:
        samples = np.array([self.read(index).ravel() for index in spread(0, len(self.times), 16)])
        variance = samples.var(axis=0)
        blocks = np.array_split(np.arange(len(variance)), min(_PROBES, len(variance)))
        probes = [block[variance[block].argmax()] for block in blocks]
        values = np.array([self.read(index).ravel()[probes] for index in range(len(self.times))])
        curves = [
            Curve(self._place(probe), self.times, series)
            for probe, series in zip(probes, values.T, strict=True)
        ]
        caption = (
            f"The latent over time, at the node that varies most in each of {len(probes)} equal "
            "parts of it."
        )
        plot = Plot(self.units.time, self._label, curves)
        return Chart(f"{self.name}.latent-series", caption, Curves([plot]))

    def _axes(self, plane: Plane) -> list[str]:
        return plane.axes if self.spans(plane) else list(self._grid)

    def _place(self, node: int) -> str:
        index = np.unravel_index(node, [len(nodes) for nodes in self._grid.values()])
        places = zip(self._grid.items(), index, strict=True)
        return ", ".join(f"{axis} = {nodes[i]:.3g}" for (axis, nodes), i in places)
