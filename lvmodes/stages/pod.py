"""`lvmodes pod`: two passes over the snapshots, one for their Gram matrix and one for the modes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lvmodes.modal.pod import Decomposition, Truncation
from lvmodes.parallel import Scheduler
from lvmodes.resources import Resources
from lvmodes.stages.decomposing import Job
from lvmodes.stages.results import ScoredResult
from lvmodes.stages.streaming import SlabStream
from lvmodes.store.draft import Draft
from lvmodes.store.group import Record, StorePath


@dataclass(frozen=True, kw_only=True)
class PodResult(ScoredResult):
    reused: bool  # the store was finished already
    fields: list[str]
    center: str
    split: list[int]  # snapshots for training, validation and test
    rank: int
    singular_values: np.ndarray
    energy: np.ndarray  # each mode's share of the energy of all the training snapshots
    mean_mode: int | None  # the mode most like the mean flow, from 1, if the mean was kept
    mean_mode_mac: float | None


def pod(
    store: StorePath,
    output: StorePath | None = None,
    *,
    tol: float | None = None,
    rank: int | None = None,
    energy: float | None = None,
    fields: str | Sequence[str] = "velocity",
    center: str = "none",
    split: Sequence[float] | None = None,
    period: float | None = None,
    folder: StorePath | None = None,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: Scheduler = None,
) -> PodResult:
    """Decompose a snapshot store into orthonormal modes and write them as a modal store.

    Give at most one of `tol` (keep the smallest r with s[r+1] / s[1] <= tol; 1e-3 by default),
    `rank` and `energy` (a share between 0 and 1). `center` is none, mean or phase. `split` holds
    the shares for training, validation and test; only the first are fitted. `period` overrides
    the store's length of a cycle. With no `output`, the result lies in `folder` or beside `store`.
    """
    truncation, resources = Truncation.chosen(tol, rank, energy), Resources.granted(workers, memory)
    job = Job(store, truncation, fields, center, split, period, resources)
    path = job.default_path("pod", folder=folder) if output is None else Path(output)
    results, reused = job.run("pod", path, partial(_write, job), force, scheduler)
    singular_values = np.array(results["singular_values"])
    likeness = results["mean_mac"]
    return PodResult(
        store=path,
        notes=results["notes"],
        scores=results["scores"],
        reused=reused,
        fields=job.fields,
        center=center,
        split=job.split.counts,
        rank=len(singular_values),
        singular_values=singular_values,
        energy=singular_values**2 / results["total_energy"],
        mean_mode=int(np.argmax(likeness)) + 1 if likeness else None,
        mean_mode_mac=max(likeness) if likeness else None,
    )


def _write(job: Job, draft: Draft, stream: SlabStream) -> Record:
    moments, found = job.first_pass(draft, stream, job.truncation)
    scores = job.second_pass(draft, stream, moments, found)
    draft.put("singular_values", ["mode"], found.singular_values)
    return {
        "scores": scores,
        "singular_values": found.singular_values.tolist(),
        "total_energy": found.total_energy,
        "mean_mac": None if found.mean_mac is None else found.mean_mac.tolist(),
        "notes": _notes(found),
    }


def _notes(found: Decomposition) -> list[str]:
    count = len(found.singular_values)
    note = f"The snapshots hold only {count} modes above the rounding noise."
    return [note] if found.at_noise_floor else []
