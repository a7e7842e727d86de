"""Turn sections into one page that needs no other file, and into files for a paper."""

import base64
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from lvmodes import __version__
from lvmodes.progress import track
from lvmodes.reporting.content import Chart, Section, Table
from lvmodes.reporting.files import PAGE_MARK, FigureFolder, csv_pieces, file_stems
from lvmodes.reporting.style import render
from lvmodes.store.publishing import write_whole

_SCREEN_DPI, _PRINT_DPI = 220, 300
_PIXELS_PER_INCH = 125  # on the page, so that all figures have the same size of type


def write_page(
    page: Path,
    title: str,
    sections: Sequence[Section],
    records: Sequence[Table],
    symbols: Mapping[str, str],
    folder: FigureFolder | None,
) -> list[str]:
    """Returns the items' names. `records` are the settings; `symbols` stand for unknown units."""
    items = [item for section in sections for item in section.items]
    stems = file_stems(item.name for item in items)
    if folder:
        named = zip(stems, items, strict=True)
        folder.check([f"{stem}.{kind}" for stem, item in named for kind in _formats(item)])
    shown = {}
    with track("Drawing", len(items)) as advance:
        for stem, item in zip(stems, items, strict=True):
            image = _image(item, stem, folder) if isinstance(item, Chart) else {}
            if folder:
                rows = item.drawing.rows() if isinstance(item, Chart) else item.rows
                folder.write(f"{stem}.csv", csv_pieces(rows))
            shown[id(item)] = {"stem": stem, **image}
            advance(1)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "shown": lambda item: shown[id(item)]}
    text = environment.get_template("page.html").render(
        mark=PAGE_MARK,
        version=__version__,
        title=title,
        sections=sections,
        records=records,
        symbols=symbols,
        topics=set().union(*(section.topics for section in sections)),
    )
    write_whole(page, [text.encode(errors="replace")])
    return stems


def _formats(item: Chart | Table) -> list[str]:
    return ["png", "pdf", "csv"] if isinstance(item, Chart) else ["csv"]


def _image(chart: Chart, stem: str, folder: FigureFolder | None) -> dict[str, object]:
    printed = ["png", "pdf"] if folder else []
    png, *files = render(chart.drawing, ("png", _SCREEN_DPI), *((k, _PRINT_DPI) for k in printed))
    if folder:
        for kind, content in zip(printed, files, strict=True):
            folder.write(f"{stem}.{kind}", [content])
    (pixels,) = struct.unpack_from(">I", png, 16)  # the width, in a PNG's header
    return {
        "png": base64.b64encode(png).decode(),
        "width": pixels * _PIXELS_PER_INCH // _SCREEN_DPI,
    }


def _cell(value: object) -> str:
    if value is None:
        return "\N{EN DASH}"
    return f"{value:#.4g}".removesuffix(".") if isinstance(value, float) else str(value)
