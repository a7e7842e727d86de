"""`lvmodes report`: one page with the figures, tables and settings of some stores."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lvmodes.errors import UsageError, check_positive
from lvmodes.fields import parse_fields
from lvmodes.modal.sampling import check_period
from lvmodes.reporting.content import Section, Table
from lvmodes.reporting.files import FigureFolder, check_page, numbered
from lvmodes.reporting.page import write_page
from lvmodes.reporting.units import Units
from lvmodes.resources import Resources
from lvmodes.stages.naming import beside
from lvmodes.stages.report_modes import Study, comparison_section
from lvmodes.stages.report_operator import operator_section
from lvmodes.stages.report_shapes import modal_section
from lvmodes.stages.report_snapshots import drawable_fields, snapshot_section
from lvmodes.stages.report_training import rollout_chart
from lvmodes.stages.report_view import View, meant_by
from lvmodes.stages.results import Result
from lvmodes.store import modes as modal_stores
from lvmodes.store import operators
from lvmodes.store.group import Record, StorePath, own_record
from lvmodes.store.modes import Modes
from lvmodes.store.opening import open_snapshots
from lvmodes.store.operators import Operator
from lvmodes.store.snapshots import Snapshots

Opened = Snapshots | Modes | Operator


@dataclass(frozen=True, kw_only=True)
class ReportResult(Result):
    """`store` is the page."""

    stores: list[Path]  # those that it is about
    contents: list[str]  # the names of its figures and tables
    files: list[Path]  # those saved in the folder `figures`


def report(
    *stores: StorePath,
    output: StorePath | None = None,
    figures: StorePath | None = None,
    fields: str | Sequence[str] | None = None,
    plane: str | None = None,
    limits: Mapping[str, float] | None = None,
    max_shapes: int = 40,
    units: str | None = None,
    period: float | None = None,
    force: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
) -> ReportResult:
    """Write one self-contained HTML page about snapshot, modal and operator stores.

    The folder `figures` gets each figure as PDF and PNG, and its numbers as CSV. Pictures show
    `fields` on a `plane` such as "y=0.01", by default that of symmetry, and up to `max_shapes`
    modes a store. `limits`, such as {"q": 2500}, end the colour scales of the snapshots' fields.
    `units`, such as "SI" or "length=mm,time=s", label the axes and convert nothing.
    """
    if not stores:
        raise UsageError("Name at least one store to report on.")
    check_positive({"max_shapes": max_shapes})
    check_positive({f"limits {name}": end for name, end in (limits or {}).items()})
    view = View(
        None if fields is None else parse_fields(fields),
        dict(limits or {}),
        plane,
        int(max_shapes),
        check_period(period),
        Units.parse(units),
        Resources.granted(workers, memory),
    )
    paths = list({Path(store).resolve(): Path(store) for store in stores}.values())
    names = numbered(map(_name, paths), "{} ({})")
    opened = {name: _open(path, workers) for name, path in zip(names, paths, strict=True)}
    _check_view(view, list(opened.values()))
    page = Path(beside(paths[0], ["report"]).with_suffix(".html") if output is None else output)
    check_page(page, force)
    folder = None if figures is None else FigureFolder(Path(figures), force)
    records = {name: own_record(one.path) for name, one in opened.items()}
    sections = _sections(opened, records, view)
    first, *others = opened
    title = f"{first} and {len(others)} more" if len(others) > 1 else " and ".join(opened)
    settings = [_settings(name, record) for name, record in records.items()]
    contents = write_page(page, title, sections, settings, view.units.symbols, folder)
    return ReportResult(
        store=page,
        notes=[f"{section.title}. {note}" for section in sections for note in section.notes],
        stores=paths,
        contents=contents,
        files=folder.written if folder else [],
    )


def _name(path: Path) -> str:
    """Folders stay out of the page, as they can carry a patient's name."""
    last = Path(os.path.abspath(path)).name  # noqa: PTH100 - resolve() would follow links
    return os.fsencode(last).decode(errors="replace").removesuffix(".zarr") or last


def _open(path: Path, workers: int | None) -> Opened:
    kind = (own_record(path) or {}).get("kind")
    if kind == modal_stores.KIND:
        return Modes(path)
    return Operator(path) if kind == operators.KIND else open_snapshots(path, workers)


def _fields_of(store: Opened) -> list[str]:
    if isinstance(store, Operator):
        return store.results["fields"] + store.results["targets"]
    return store.fields if isinstance(store, Modes) else drawable_fields(store)


def _check_view(view: View, stores: Sequence[Opened]) -> None:
    """An option must apply to one of the stores at least."""
    available = list(dict.fromkeys(field for store in stores for field in _fields_of(store)))
    for option, names in {"--fields": view.fields or [], "--limits": list(view.limits)}.items():
        if unknown := [name for name in names if not meant_by(name, available)]:
            raise UsageError(
                f"No store has {unknown[0]} to draw. Choose {option} from: {', '.join(available)}."
            )
    if view.plane is not None and all(len(store.coordinates) == 2 for store in stores):
        raise UsageError("The grid is 2D already. Leave out --slice.")


def _sections(
    opened: dict[str, Opened], records: dict[str, Record | None], view: View
) -> list[Section]:
    """Snapshots come first, so that they decide the plane."""
    flows = {name: one for name, one in opened.items() if isinstance(one, Snapshots)}
    sections: dict[str | None, Section] = {
        name: snapshot_section(name, source, view) for name, source in flows.items()
    }
    studies = [Study.of(name, one, view) for name, one in opened.items() if isinstance(one, Modes)]
    if studies:
        sections[None] = comparison_section(studies, view)
    sections |= {study.name: modal_section(study, view) for study in studies}
    for name, one in opened.items():
        if isinstance(one, Operator):
            sections[name] = operator_section(name, one, list(flows.values()), view)
        section = sections[name]
        if view.fields and not view.chosen_among(_fields_of(one)):
            section.notes.append("This store has none of --fields, so its usual ones are drawn.")
        if record := records[name]:
            section.topics.add(record["command"])
            section.notes[:0] = record["results"].get("notes", [])
            if (rollout := record["results"].get("rollout")) and rollout["rrmse"]:
                section.items.append(rollout_chart(name, rollout))
                section.topics |= {"errors", "operator"}
    return list(sections.values())


def _settings(name: str, record: Record | None) -> Table:
    if record is None:
        return Table(name, "another program wrote it, so it records no settings.", [])
    names = record["inputs"]["names"]
    facts = {
        "inputs": f"{len(names)} files, {names[0]} to {names[-1]}" if len(names) > 2 else names,
        "fingerprint of the inputs": record["inputs"]["digest"],
        **record["settings"],
        "latent coefficients, after training": record["results"].get("coefficients") or None,
        "Poisson residual": record["results"].get("poisson_residual"),
        "versions": [f"{package} {version}" for package, version in record["versions"].items()],
    }
    rows = [(key.replace("_", " "), _spelt(v)) for key, v in facts.items() if v not in (None, [])]
    return Table(name, f"made by lvmodes {record['command']}.", [("setting", "value"), *rows])


def _spelt(value: object) -> str:
    """With all its digits."""
    if isinstance(value, list):
        return ", ".join(map(_spelt, value))
    return value if isinstance(value, str) else json.dumps(value)
