"""The part of a report that sets its modal stores side by side."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lvmodes.modal.splits import PARTS
from lvmodes.reporting.content import Chart, Section, Table
from lvmodes.reporting.curves import Curve, Curves, Plot
from lvmodes.reporting.matrices import MOST_ABREAST, Matrices, Method
from lvmodes.reporting.units import Units
from lvmodes.spacing import odd_gaps
from lvmodes.stages.mac import CAVEATS, MacResult, differences, mac
from lvmodes.stages.report_view import View
from lvmodes.stages.spectra import SpectraResult, spectra
from lvmodes.store.modes import Modes


@dataclass(frozen=True)
class Study:
    """A modal store with the results of `mac` and `spectra`."""

    name: str
    modes: Modes
    units: Units
    independence: MacResult
    spectrum: SpectraResult | None  # None unless the snapshots are evenly spaced

    @classmethod
    def of(cls, name: str, modes: Modes, view: View) -> "Study":
        even = len(modes.times) > 1 and not odd_gaps(modes.times)
        return cls(
            name,
            modes,
            view.units_for(modes.results["time_is_step"]),
            mac(modes.path, workers=view.resources.workers, memory=view.resources.memory),
            spectra(modes.path, period=view.period) if even else None,
        )

    @property
    def method(self) -> str:
        record = self.modes.store.record
        return record["settings"].get("arch", record["command"])

    def array(self, name: str) -> np.ndarray | None:
        """One that only some methods write."""
        return self.modes.store[name].read() if name in self.modes.store else None

    @property
    def energy(self) -> np.ndarray | None:
        """Each mode's share in percent."""
        if (values := self.array("singular_values")) is not None:
            return 100 * values**2 / self.modes.results["total_energy"]
        shares = self.array("energy")
        return None if shares is None else 100 * shares


def comparison_section(studies: Sequence[Study], view: View) -> Section:
    section = Section(
        "Modes",
        "How well each set of modes rebuilds the flow, how independent its modes are, and which "
        "frequencies they carry.",
        [_scores(studies), *_energies(studies), *_matrices(studies, view.modes)],
        topics={"errors", "mac"},
    )
    first = studies[0].modes
    # Stores that differ from the first in the same way need only one note.
    kinds = {str(list(map(s.modes.results.get, CAVEATS))): s.modes for s in reversed(studies)}
    section.notes += [note for other in kinds.values() for note in differences(first, other)]
    if len({study.modes.store.record["inputs"]["digest"] for study in studies}) > 1:
        section.notes.append("These stores come from different snapshots: see the settings.")
    if any(set(study.modes.fields) != set(first.fields) for study in studies):
        section.notes.append("These stores hold modes of different fields, and so do their errors.")
    return section


def _scores(studies: Sequence[Study]) -> Table:
    scores = [study.independence.scores for study in studies]
    parts = [part for part in ("all", *PARTS) if any(part in one["rrmse"] for one in scores)]
    rows: list[Sequence[object]] = []
    baselines: dict[tuple[object, ...], None] = {}
    for study, own in zip(studies, scores, strict=True):
        found, errors = study.independence, map(own["rrmse"].get, parts)
        measures = found.orthogonality, found.live_modes, found.largest_mac
        row = study.name, study.method, found.rank, *errors, *measures, found.chronos_orthogonality
        rows.append(row)
        if baseline := own.get("rrmse_phase_mean"):
            data = study.modes.store.record["inputs"]["names"][0].removesuffix(".zarr")
            # Methods reach the same baseline by different sums.
            figures = (baseline.get(part) and float(f"{baseline[part]:.6g}") for part in parts)
            baselines[data, "phase mean", None, *figures, *[None] * 4] = None
    header = ["store", "method", "r", *(f"RRMSE {part} (%)" for part in parts)]
    header += ["O", "live modes", "largest MAC", "O of the chronos"]
    caption = "The reconstruction error and the orthogonality O of each store."
    return Table("errors", caption, [header, *rows, *baselines])


def _energies(studies: Sequence[Study]) -> Iterator[Chart]:
    decays, totals = [], []
    for study in studies:
        numbers = np.arange(1, study.modes.rank + 1)
        if (values := study.array("singular_values")) is not None:
            decays.append(Curve(study.name, numbers, values / values[0]))
        if (energy := study.energy) is not None:
            totals.append(Curve(study.name, numbers, energy.cumsum()))
    plots = [
        Plot("mode", "singular value / first", decays, log=True),
        Plot("mode", "cumulative energy (%)", totals, from_zero=True),
    ]
    caption = "The singular values of POD, and the" if decays else "The"
    caption += (
        " energy that the first modes hold together. It is a share of the training snapshots' "
        "energy, after the removal of whatever mean the store removes."
    )
    if totals:
        yield Chart("energy", caption, Curves([plot for plot in plots if plot.curves]))


def _matrices(studies: Sequence[Study], most: int) -> Iterator[Chart]:
    """One figure, or else one for each rank, as in the paper."""
    groups = [list(studies)]
    if len(studies) > MOST_ABREAST:
        ranked = sorted(studies, key=lambda study: study.modes.rank)
        groups = [list(same) for _, same in itertools.groupby(ranked, lambda s: s.modes.rank)]
    caption = (
        "Above, the MAC between the modes of each store: 0 for orthogonal modes and 1 for equal "
        "ones. Below, the amplitude spectrum of each chronos, over its largest value; where "
        "frequencies are too dense to draw, a stripe shows the largest of several. Dead modes are "
        "blank."
    )
    for group in groups:
        size = math.ceil(len(group) / math.ceil(len(group) / MOST_ABREAST))
        name = "mac-spectra" + f"-r{group[0].modes.rank}" * (len(groups) > 1)
        for start in range(0, len(group), size):
            methods = [_method(study, most) for study in group[start : start + size]]
            yield Chart(name, caption, Matrices(methods))


def _method(study: Study, most: int) -> Method:
    live, spectrum = np.where(study.modes.live[:most], 1, np.nan), study.spectrum
    return Method(
        study.name,
        study.independence.mac[:most, :most] * np.outer(live, live),
        f"frequency ({study.units.per_time})",
        spectrum.frequency if spectrum else np.empty(0),
        spectrum.amplitude[:most] * live[:, None] if spectrum else np.empty((len(live), 0)),
    )
