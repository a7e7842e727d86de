"""`lvmodes export`: a store as a file for ParaView, NumPy, MATLAB or a spreadsheet."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.exporting import chronos, mat, npz, pvd, vtkhdf
from lvmodes.exporting.publishing import publish
from lvmodes.exporting.series import Series
from lvmodes.resources import Resources
from lvmodes.stages import export_series
from lvmodes.stages.naming import beside, fields_tag
from lvmodes.stages.results import Result
from lvmodes.store import modes, operators
from lvmodes.store.group import Store, StorePath, own_record, require_group
from lvmodes.store.opening import open_snapshots

_FORMATS = {"hdf": "vtkhdf"} | {name: name for name in ("vtkhdf", "pvd", "npz", "mat", "csv")}


@dataclass(frozen=True, kw_only=True)
class ExportResult(Result):
    """`store` is the file that was written."""

    reused: bool  # the file held this very export already
    format: str  # vtkhdf, pvd, npz, mat or csv
    content: str  # snapshots, modes, latents or chronos
    fields: list[str]
    steps: int  # times, or modes
    shape: list[int]  # of one field at one step


def export(
    store: StorePath,
    output: StorePath | None = None,
    *,
    fields: str | Sequence[str] | None = None,
    latent: bool = False,
    mat73: bool = False,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
) -> ExportResult:
    """Write a store's snapshots, modes or latents in the format that the suffix of `output` names.

    That is .vtkhdf (the default) or .hdf, .pvd, .npz, .mat, or .csv for chronos. `fields` picks
    among the fields of snapshots. `latent` takes the latents of snapshots that an operator has
    rebuilt. `mat73` writes MATLAB's version 7.3 even where version 5 would hold the data.
    """
    source, resources = Path(store), Resources.granted(workers, memory)
    form = "vtkhdf" if output is None else _FORMATS.get(Path(output).suffix[1:].lower())
    if form is None:
        raise UsageError(
            f"-o takes a file that ends in .vtkhdf, .pvd, .npz, .mat or .csv, not {output}."
        )
    if mat73 and form != "mat":
        raise UsageError("--mat73 needs an -o that ends in .mat.")
    require_group(source)
    record = own_record(source)
    own = Store(source, record["kind"]) if record else None
    if own:
        own.fingerprint(resources.workers)  # whole files that were swapped pass their checksums
    if form == "csv":
        name, times, table = _chronos(source, own, fields)
        write: Callable[[Path], None] = partial(chronos.write, name, times, table)
        content, shape, tag = "chronos", table.shape, None
        names, notes = list[str](), list[str]()
    else:
        series, notes, tag = _series(source, own, fields, latent, resources)
        writer, caveats = _writer(source, series, form, mat73)
        write, names, notes = partial(writer, series), series.fields, notes + caveats
        content = {"tensor": "snapshots", "latent": "latents"}.get(series.name, series.name)
        shape = (len(series.steps), *series.shape)
    path = beside(source, [tag]).with_suffix(".vtkhdf") if output is None else Path(output)
    reused = publish(path, write, inputs=_origins(source), force=force)
    return ExportResult(
        store=path,
        notes=notes,
        reused=reused,
        format=form,
        content=content,
        fields=names,
        steps=shape[0],
        shape=list(shape[1:]),
    )


def _series(
    path: Path,
    own: Store | None,
    fields: str | Sequence[str] | None,
    latent: bool,
    resources: Resources,
) -> tuple[Series, list[str], str | None]:
    """What to export, notes on it, and the tag of its default name."""
    kind = own and own.record["kind"]
    if fields is not None and (latent or kind in (modes.KIND, operators.KIND)):
        raise UsageError("--fields picks among snapshots. Modes and latents are exported whole.")
    if latent or kind == operators.KIND:
        # An autoencoder's `latent` only numbers its modes.
        if not own or kind == modes.KIND or "latent" not in own:
            raise UsageError(f"{path} is not from an operator, and has no latents. Drop --latent.")
        tag = None if kind == operators.KIND else "latent"
        return export_series.of_latents(own, resources), [], tag
    if kind == modes.KIND:
        return *export_series.of_modes(modes.Modes(path), resources), None
    source = open_snapshots(path, resources.workers)
    names = source.fields if fields is None else source.select(fields)
    tag = None if fields is None else fields_tag(names, source.fields) or "velocity"
    return export_series.of_snapshots(source, names, resources), [], tag


def _chronos(
    path: Path, own: Store | None, fields: str | Sequence[str] | None
) -> tuple[str, np.ndarray, np.ndarray]:
    """The name of the time axis, the times, and a (time, mode) table."""
    for name in ("chronos", "latent"):
        if own and name in own and list(own[name].sizes) == ["time", "mode"] and fields is None:
            axis = export_series.time_name(own.record["results"]["time_is_step"])
            return axis, own["time"].read(), own[name].read()
    raise UsageError(
        f"A .csv takes all the chronos of a modal store, and no fields. For those of {path}, use "
        ".vtkhdf, .pvd, .npz or .mat."
    )


def _writer(
    path: Path, series: Series, form: str, mat73: bool
) -> tuple[Callable[[Series, Path], None], list[str]]:
    """The function that writes `form`, and notes on what a reader of the file should know."""
    if form == "npz":
        return npz.write, []
    if form == "mat":
        if mat73:
            return mat.write_version_73, []
        if mat.fits_version_5(series):
            return mat.write_version_5, []
        return mat.write_version_73, [
            "Above 2 GiB a .mat must be of version 7.3. MATLAB and h5py read that, but "
            "scipy.io.loadmat does not: for Python, export .npz."
        ]
    if "mode" in series.coordinates:
        raise UsageError(f"The latents of {path} lie on no grid. Use .csv, .npz or .mat.")
    notes = []
    if series.phase_mean:
        notes.append("The phase means are left out. An .npz or a .mat has them.")
    if (scales := series.tables.get("scale")) is not None and (scales != 1).any():
        each = (f"{name} by {scale:.9g}" for name, scale in zip(series.fields, scales, strict=True))
        notes.append(f"The modes are scaled. For physical units, multiply {', '.join(each)}.")
    return (pvd.write if form == "pvd" else vtkhdf.write), notes


def _origins(path: Path) -> set[str]:
    """The names of the files behind a store, as far back as its inputs lie beside it."""
    names: set[str] = set()
    with suppress(DataError):  # a damaged input does not harm what was made from it
        while (record := own_record(path)) and (new := set(record["inputs"]["names"]) - names):
            names |= new
            path = path.resolve().parent / min(new)
    return names
