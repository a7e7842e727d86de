"""What `pod` and `dmd` share: their options, the name of the result, and its two passes."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from lvmodes.errors import about
from lvmodes.fields import quantity_of
from lvmodes.modal.centring import Centring
from lvmodes.modal.moments import Moments
from lvmodes.modal.pod import DEFAULT_TOLERANCE, Decomposition, Expansion, Truncation, decompose
from lvmodes.modal.sampling import check_period
from lvmodes.modal.scores import Scores, score
from lvmodes.modal.splits import check_shares, split_snapshots
from lvmodes.parallel import Scheduler
from lvmodes.resources import Resources
from lvmodes.stages.mode_writing import write_modes
from lvmodes.stages.naming import beside, fields_tag, number_tag
from lvmodes.stages.streaming import SlabStream, grid_notes
from lvmodes.store import modes
from lvmodes.store.draft import Draft, Request
from lvmodes.store.group import Record, StorePath
from lvmodes.store.opening import open_snapshots
from lvmodes.store.rerun import produce

_HIGH_LEVEL = 10  # standard deviations of the pressure over the fluid


class Job:
    """The checked options of a linear decomposition of one store."""

    def __init__(
        self,
        store: StorePath,
        truncation: Truncation,
        fields: str | Sequence[str],
        center: str,
        split: Sequence[float] | None,
        period: float | None,
        resources: Resources,
    ) -> None:
        self.truncation, self.center, self._resources = truncation, center, resources
        self._shares = None if split is None else check_shares(split)
        self.source = source = open_snapshots(store, resources.workers)
        self.fields = source.select(fields)
        self.period = check_period(period) or source.period
        self.split = split_snapshots(source.times, self._shares, self.period)
        self._centring = Centring.named(center, source.times, self.split.train, self.period)

    def default_path(self, *first: str | None, folder: StorePath | None = None) -> Path:
        """`first` are the tags of the command and of its own options."""
        source, kept = self.source, self.truncation
        tags = [
            *first,
            number_tag("r", kept.rank),
            number_tag("tol", None if kept.tol == DEFAULT_TOLERANCE else kept.tol),
            number_tag("e", kept.energy and 100 * kept.energy),
            fields_tag(self.fields, source.fields),
            None if self.center == "none" else self.center,
            number_tag("split", self._shares),
            number_tag("period", None if self.period == source.period else self.period),
        ]
        return beside(source.path, tags, folder)

    def run(
        self,
        command: str,
        path: Path,
        write: Callable[[Draft, SlabStream], Record],
        force: bool,
        scheduler: Scheduler,
        **own_settings: object,
    ) -> tuple[Record, bool]:
        """As `produce`. To the results of `write` it adds those that follow from the options."""
        source, resources = self.source, self._resources
        shared = {"center": self.center, "split": self._shares, "period": self.period}
        settings = own_settings | asdict(self.truncation) | {"fields": self.fields} | shared
        request = Request(command, modes.KIND, settings, source.fingerprint(resources.workers))

        def stream_into(draft: Draft) -> Record:
            with draft.crew(scheduler, resources) as crew, threadpool_limits(resources.workers):
                stream = SlabStream(source, self.fields, self._centring, resources, crew)
                known = shared | {"split": self.split.counts, "time_is_step": source.time_is_step}
                results = write(draft, stream)
                return known | results | {"notes": results["notes"] + self._notes()}

        return produce(path, request, stream_into, force=force, workers=resources.workers)

    def first_pass(
        self, draft: Draft, stream: SlabStream, truncation: Truncation
    ) -> tuple[Moments, Decomposition]:
        moments = stream.moments(self.split.train, draft.checkpoint("moments"))
        with about(self.source.path, "Check the data, and choose other --fields or --center."):
            return moments, decompose(moments, truncation)

    def second_pass(
        self,
        draft: Draft,
        stream: SlabStream,
        moments: Moments,
        found: Expansion,
        residual: Callable[[Moments, str, np.ndarray, np.ndarray], np.ndarray] = Moments.residual,
    ) -> Scores:
        """Write the modes and the chronos of `found`, and score what they rebuild."""
        ghost_errors = write_modes(draft, stream, self.center, found)
        scales = {field: found.scales[quantity_of(field)] for field in self.fields}
        modes.write_coefficients(draft, self.source, scales, found.chronos, self.split.labels())
        errors = {q: residual(moments, q, found.chronos, found.weights) for q in found.scales}
        sums = stream.error_sums(moments, errors, ghost_errors, found.scales, self.period)
        return score(sums, self.split)

    def _notes(self) -> list[str]:
        source, middle = self.source, len(self.source.times) // 2
        notes, now = grid_notes(source), slice(middle, middle + 1)
        if "p" in self.fields and (mask := source.read_mask(times=now)).any():
            pressure = source.read("p", times=now)[mask].astype(np.float64)
            if abs(pressure.mean()) > _HIGH_LEVEL * pressure.std():
                notes.append(
                    f"At time {source.times[middle]:g} the pressure has a level of "
                    f"{pressure.mean():.3g} and a spread of only {pressure.std():.3g}. The level "
                    "counts in the modes, and on a moving wall no centring removes it."
                )
        return notes
