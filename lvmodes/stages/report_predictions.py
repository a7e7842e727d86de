"""Run an operator for a report: what goes in and comes out, and the error of a rollout."""

from collections.abc import Sequence

import numpy as np

from lvmodes.diano.pairs import Pairs
from lvmodes.fields import quantity_of
from lvmodes.modal.splits import PARTS
from lvmodes.reporting.content import Chart
from lvmodes.reporting.planes import Panel, Planes, Strip
from lvmodes.stages.operator_apply import Application
from lvmodes.stages.operator_run import Runner
from lvmodes.stages.operator_scores import Tally
from lvmodes.stages.report_operator import Latents
from lvmodes.stages.report_training import rollout_chart
from lvmodes.stages.report_view import Plane, View
from lvmodes.store.snapshots import Snapshots
from lvmodes.training.device import running_on

_MOST_STEPS = 40


def prediction_charts(latents: Latents, source: Snapshots, view: View) -> list[Chart]:
    application = Application(latents.saved, source, True, None, None, False)
    with running_on(view.resources.workers):
        runner = application.runner("cpu", view.resources, keep_frames=False)
        plane = view.plane_of(
            source.coordinates,
            lambda: np.sum([runner.frames[i].inputs ** 2 for i in latents.instants], axis=(0, 1)),
        )
        charts = [_passage(latents, runner, plane, view)]
        if not latents.spans(plane):
            charts += latents.chart(plane)
        if latents.lead:
            charts.append(_rollout(latents, runner))
    return charts


def _passage(latents: Latents, runner: Runner, plane: Plane, view: View) -> Chart:
    frames, roles, units = runner.frames, runner.frames.roles, latents.units
    starts, targets = latents.instants, latents.instants + latents.lead
    target = (view.chosen_among(roles.targets) or roles.targets)[0]
    given = (view.chosen_among(roles.inputs) or roles.inputs)[0]
    place = roles.targets.index(target)
    outputs = [plane.cut(o.output[place]).copy() for o in runner.outcomes(Pairs(starts, targets))]
    truths = [plane.cut(frames[index].targets[place]).copy() for index in targets]
    inputs = [plane.cut(frames[index].inputs[roles.inputs.index(given)]).copy() for index in starts]

    def strip(
        role: str,
        field: str,
        indices: np.ndarray,
        cuts: Sequence[np.ndarray],
        like: Strip | None = None,
    ) -> Strip:
        panels = [
            Panel(units.instant(time), time, plane.nodes, np.where(plane.cut(mask), cut, np.nan))
            for time, mask, cut in zip(
                latents.times[indices].tolist(),
                (frames[i].mask for i in indices),
                cuts,
                strict=True,
            )
        ]
        signed = role == "error in" or quantity_of(field) in ("velocity", "vorticity")
        limit = None if role == "error in" else view.limit_of(field)
        return Strip(field, units.of(field), panels, signed, role, limit, like)

    truth = strip("true", target, targets, truths)
    strips = [strip("input", given, starts, inputs, None if roles.fuses else truth)]
    strips += [latents.strip(plane)] * latents.spans(plane)
    strips += [truth] * bool(roles.fuses or latents.lead)
    errors = [output - true for output, true in zip(outputs, truths, strict=True)]
    strips += [strip("output", target, targets, outputs, truth)]
    strips += [strip("error in", target, targets, errors)]
    caption = (
        f"Snapshots on their way through the operator{plane.phrase(units)}, from the part "
        f"“{PARTS[latents.part]}” of the split. The error is the output less the truth, and those "
        "two share a colour scale. Ghost nodes are blank, but count in the errors of the table."
    )
    drawing = Planes(strips, plane.axes, units.of("length"), "time")
    return Chart(f"{latents.name}.passage", caption, drawing)


def _rollout(latents: Latents, runner: Runner) -> Chart:
    """From the first snapshot of the last part of the split, as in `reconstruct --steps`."""
    labels = latents.saved.store["split"].read()
    start = min(int(labels.argmax()), len(labels) - 2)
    pairs, tally = Pairs.rollout(start, min(len(labels) - 1 - start, _MOST_STEPS)), Tally(runner)
    for target, outcome in zip(pairs.targets, runner.outcomes(pairs), strict=True):
        tally.add(start, target, outcome.output)
    course = {"start": start, "part": [PARTS[label] for label in labels[pairs.targets]]}
    return rollout_chart(latents.name, course | tally.by_step())
