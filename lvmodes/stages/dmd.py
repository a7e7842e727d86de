"""`lvmodes dmd`: the two passes of `pod`, with the dynamics fitted to its coefficients between."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError, UsageError, about
from lvmodes.modal.dmd import Dynamics, first_truncation, fit_dynamics, rebuilt_error
from lvmodes.modal.pod import Expansion, Truncation
from lvmodes.modal.sampling import even_step, steps_per_cycle
from lvmodes.parallel import Scheduler
from lvmodes.resources import Resources
from lvmodes.stages.decomposing import Job
from lvmodes.stages.naming import number_tag
from lvmodes.stages.results import ScoredResult
from lvmodes.stages.streaming import SlabStream
from lvmodes.store.draft import Draft
from lvmodes.store.group import Record, StorePath
from lvmodes.store.snapshots import Snapshots

_PER_MODE = ("frequency", "growth_rate", "amplitude", "eigenvalue_real", "eigenvalue_imag")
_MATRICES = 4  # of the stacked snapshots' size, while their singular vectors are found
_SERIES = 16  # real arrays over (time, mode), while the complex modes are fitted
_POOR_FIT = 4  # the energy that the fit misses, over that which POD does
_NOTABLE = 0.01  # of the energy
_CANCELLING = 10  # the energy of the modes one by one, over that of their sum


@dataclass(frozen=True, kw_only=True)
class DmdResult(ScoredResult):
    """The arrays lie over the modes. The two modes of a conjugate pair are neighbours."""

    reused: bool  # the store was finished already
    fields: list[str]
    center: str
    split: list[int]  # snapshots for training, validation and test
    delay: int
    rank: int
    period: float | None
    time_step: float
    frequency_unit: str  # also of the growth rate: "1/time", or "1/step" where no time is known
    frequency: np.ndarray  # cycles, not radians
    growth_rate: np.ndarray  # sigma in exp(sigma t)
    amplitude: np.ndarray  # the envelope of the chronos at the first snapshot
    eigenvalue_real: np.ndarray  # of the map from one snapshot to the next
    eigenvalue_imag: np.ndarray

    @property
    def eigenvalues(self) -> np.ndarray:
        return self.eigenvalue_real + 1j * self.eigenvalue_imag


def dmd(
    store: StorePath,
    output: StorePath | None = None,
    *,
    delay: int = 1,
    tol: float | None = None,
    rank: int | None = None,
    energy: float | None = None,
    fields: str | Sequence[str] = "velocity",
    center: str = "none",
    split: Sequence[float] | None = None,
    period: float | None = None,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: Scheduler = None,
) -> DmdResult:
    """Decompose a snapshot store into modes of one frequency each, and write a modal store.

    `delay` snapshots are stacked: 1 is exact DMD, and more is higher-order DMD, which a ventricle
    needs. `tol`, `rank` or `energy` truncates the singular values of the stacks. The other options
    are those of `pod`, but the chronos of the snapshots that `split` holds out are a forecast.
    """
    truncation, resources = Truncation.chosen(tol, rank, energy), Resources.granted(workers, memory)
    job = Job(store, truncation, fields, center, split, period, resources)
    source, step, train = job.source, _step(job.source), job.split.train
    if not 1 <= delay < train:
        raise UsageError(
            f"--delay must be at least 1 and below the number of training snapshots, of which "
            f"{source.path} has {train}; not {delay}."
        )
    tag = number_tag("d", None if delay == 1 else delay)
    path = job.default_path("dmd", tag) if output is None else Path(output)
    write = partial(_write, job, delay, step)
    results, reused = job.run("dmd", path, write, force, scheduler, delay=delay)
    return DmdResult(
        store=path,
        notes=results["notes"],
        scores=results["scores"],
        reused=reused,
        fields=job.fields,
        center=center,
        split=job.split.counts,
        delay=delay,
        rank=len(results["frequency"]),
        period=job.period,
        time_step=step,
        frequency_unit="1/step" if source.time_is_step else "1/time",
        **{name: np.array(results[name]) for name in _PER_MODE},
    )


def _step(source: Snapshots) -> float:
    if len(source.times) < 2:
        raise DataError(f"{source.path} has one snapshot, and DMD needs at least two.")
    with about(source.path, "DMD needs one step: add the missing snapshots, or use an even range."):
        return even_step(source.times)


def _cycle_note(period: float | None, step: float, train: int, delay: int) -> list[str]:
    cycle = round(steps_per_cycle(period, step)) if period else 0
    if delay > 1 or not 4 <= 2 * cycle <= train:
        return []
    return [
        "Exact DMD takes the differences between cycles for decay. For the growth rates of a "
        f"heartbeat, stack one cycle: --delay {cycle}."
    ]


def _write(job: Job, delay: int, step: float, draft: Draft, stream: SlabStream) -> Record:
    source, split, truncation = job.source, job.split, job.truncation
    moments, basis = job.first_pass(draft, stream, first_truncation(truncation, delay))
    coefficients, stacks = basis.chronos[: split.train], split.train - delay + 1
    stream.spare.workers_within(
        shared=0,
        each=8 * _MATRICES * stacks * min(stacks, delay * coefficients.shape[1]),
        job=f"Stacking {delay} snapshots",
        remedy="lower --delay",
    )

    def admit(rank: int) -> None:
        each = 8 * _SERIES * len(source.times) * rank
        stream.spare.workers_within(
            shared=0, each=each, job=f"Fitting {rank} modes", remedy="keep fewer with --rank"
        )

    with about(source.path, "Keep fewer modes, or choose another --delay or --split."):
        found = fit_dynamics(coefficients, len(source.times), delay, truncation, admit)
    # Modes that cancel would magnify the errors of float32 sums.
    expansion = Expansion(found.shapes @ basis.weights, found.chronos, basis.scales, np.float64)
    scores = job.second_pass(draft, stream, moments, expansion, rebuilt_error)
    columns = (
        found.frequency(step),
        found.growth_rate(step),
        found.amplitude(),
        found.eigenvalues.real,
        found.eigenvalues.imag,
    )
    per_mode = dict(zip(_PER_MODE, columns, strict=True))
    for name, values in per_mode.items():
        draft.put(name, ["mode"], values)
    return {name: values.tolist() for name, values in per_mode.items()} | {
        "time_step": step,
        "scores": scores,
        "notes": [
            *_notes(found, coefficients, job.center, delay),
            *_cycle_note(job.period, step, split.train, delay),
        ],
    }


def _notes(found: Dynamics, coefficients: np.ndarray, center: str, delay: int) -> list[str]:
    (size, rank), train = found.chronos.shape, len(coefficients)
    notes = []
    if train < size:
        notes.append(
            f"The last {size - train} snapshots are a forecast from the first {train}, and so are "
            "their errors. pod projects such snapshots instead, which is an easier task."
        )
    if found.at_noise_floor:
        notes.append(
            f"The snapshots hold only {rank} modes above the rounding noise. If they have more "
            "frequencies than shapes, as standing waves do, raise --delay."
        )
    if found.interpolates:
        notes.append(
            "There is about a mode for every step, which fits noise as well as flow"
            + (" and, with the mean removed, gives Fourier's frequencies" * (center == "mean"))
            + ". Trust only the modes that stay with a lower --rank or another --delay."
            + " Exact DMD also takes that noise for decay." * (delay == 1)
        )
    energies = np.square(coefficients).sum(axis=0)
    missed = np.square(found.chronos[:train] @ found.shapes - coefficients).sum()
    if delay == 1 and missed > max(_POOR_FIT * energies[rank:].sum(), _NOTABLE * energies.sum()):
        notes.append(
            "The fit is much worse than POD's with as many modes. Exact DMD mistakes what its "
            "modes leave out for decay, so distrust the growth rates, and try --delay."
        )
    if np.square(found.chronos[:train]).sum() > _CANCELLING * energies.sum():
        notes.append(
            "Some modes are much larger than the flow and cancel each other, so their amplitudes "
            "mean little. Keep fewer modes, or raise --delay."
        )
    return notes
