"""A header of names over rows of numbers, as Fluent, CFD-Post and spreadsheets save them."""

import csv
import io
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lvmodes.readers.damage import Damage
from lvmodes.readers.names import plain

_UNIT = re.compile(r"\s*(?:\[([^\]]*)\]|\(([^)]*)\))")
_COMPONENT = re.compile(r"[\[(]([012ijk])[\])]")
_PADDING = " \t,;"
_LONGEST_PREAMBLE = 200  # lines
_LONGEST_HEADER = 8000  # characters
_COORDINATES = [
    (
        a,
        f"{a}coordinate",
        f"{a}coord",
        f"coordinate{a}",
        f"points{i}",
        f"{a}position",
        *(a + unit for unit in ("m", "cm", "mm")),
    )
    for i, a in enumerate("xyz")
]


class Heading(NamedTuple):
    names: list[str]
    units: list[str]  # empty where the header gives none
    coordinates: list[int]  # the columns of x, y and perhaps z
    separator: str | None  # None for spaces


def is_table(start: bytes) -> bool:
    """Whether a file that starts so has a header with coordinates."""
    return b"\0" not in start and any(
        map(_heading, _text(start).split("\n", _LONGEST_PREAMBLE)[:-1])
    )


def read_table(content: bytes) -> tuple[Heading, np.ndarray]:
    """The header, and the values over (row, column). CFD-Post repeats it for each location."""
    text = _text(content)
    blocks = (
        re.split(r"(?im)^[ \"]*\[data\].*\n", text)
        if "[data]" in text[:_LONGEST_HEADER].lower()
        else []
    )
    parts = [block.partition("\n[")[0] + "\n" * ("\n[" in block) for block in blocks[1:]]
    found = [_block(part) for part in parts or [text]]
    if any(heading != found[0][0] for heading, _ in found):
        raise Damage("its blocks of data have different columns")
    return found[0][0], np.concatenate([values for _, values in found])


def _text(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()


def _heading(line: str) -> Heading | None:
    line = line.strip(_PADDING).lstrip("#%")
    line = _COMPONENT.sub(lambda found: f":{'012ijk'.index(found[1]) % 3}", line)
    if len(line) > _LONGEST_HEADER:
        return None
    separator = next((mark for mark in ";\t," if mark in _UNIT.sub("", line)), None)
    if separator:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = re.findall(r'("[^"]*"|[^\s\[(]+(?:\s*\[[^\]]*\]|\s*\([^)]*\))?)', line)
    names = [_UNIT.sub("", cell).strip().strip('"') for cell in cells]
    units = ["".join("".join(map("".join, _UNIT.findall(cell))).split()) for cell in cells]
    spellings = list(map(plain, names))
    columns = [_column_of(axis, spellings) for axis in _COORDINATES]
    if -1 in columns[:2]:
        return None
    return Heading(names, units, [column for column in columns if column >= 0], separator)


def _column_of(axis: tuple[str, ...], spellings: list[str]) -> int:
    """CFX's `Initial X` is where a moving node started, so any other coordinate comes first."""
    names = (axis, [f"initial{axis[0]}"])
    return next((i for known in names for i, name in enumerate(spellings) if name in known), -1)


def _block(text: str) -> tuple[Heading, np.ndarray]:
    lines = text.split("\n", _LONGEST_PREAMBLE)
    headings = ((i, heading) for i, line in enumerate(lines[:-1]) if (heading := _heading(line)))
    first, heading = next(headings, (0, None))
    if heading is None:
        raise Damage("it has no header with the coordinates x and y")
    header, separator = lines[first], heading.separator
    if (units := _row_of_units(lines[first + 1], separator)) is not None:
        first += 1
        if len(units) == len(heading.units) and not any(heading.units):
            heading = heading._replace(units=units)
    body = "\n".join(lines[first + 1 :]).replace('"', "")
    if separator != "," and "," in body:
        if "." in body:
            raise Damage(
                "its numbers have both points and commas, so their decimal sign is unclear"
            )
        body = body.replace(",", ".")
    # A spreadsheet pads rows with separators, and so leaves empty rows and columns.
    padded = [line for line in body.split("\n") if line.lstrip(_PADDING)[:1] not in ("", "#")]
    if not padded:
        raise Damage("it has a header and no rows")
    if separator and (unnamed := _unnamed_columns(header, padded[0], heading)):
        padded = [line.split(separator, unnamed)[-1] for line in padded]
    rows = [line.strip(_PADDING) for line in padded]
    _refuse_cut_number(rows, text, separator)
    with suppress(ValueError):
        values = np.loadtxt(rows, delimiter=separator, ndmin=2)
        if values.shape[1] == len(heading.names):
            return heading, values
    # Words and gaps become NaN, which matters only in a column that is used.
    rows = [_whole_row(line, number, heading) for number, line in enumerate(padded, 1)]
    return heading, np.genfromtxt(rows, delimiter=separator, comments="\0", ndmin=2)


def _row_of_units(line: str, separator: str | None) -> list[str] | None:
    """The units in a line that has words and no number."""
    cells = ["".join(cell.split()).strip('"[]()') for cell in line.strip(_PADDING).split(separator)]
    is_number = re.compile(r"[^a-z]*\d[^a-z]*(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE).fullmatch
    return cells if any(cells) and line[0] != "#" and not any(map(is_number, cells)) else None


def _unnamed_columns(header: str, row: str, heading: Heading) -> int:
    """How many columns come before the first name, such as the index that pandas writes."""
    count = header[: len(header) - len(header.lstrip(_PADDING))].count(heading.separator or "")
    cells = row.split(heading.separator)
    fits = len(cells) >= count + len(heading.names)
    return count if fits and all(re.fullmatch(r"\s*\d*\s*", c) for c in cells[:count]) else 0


def _refuse_cut_number(rows: list[str], text: str, separator: str | None) -> None:
    """Where the last column is always as long, a shorter end without a line end was cut."""
    lengths = [len(row.split(separator)[-1].strip(" -")) for row in rows[-20:]]
    if not text[-1].isspace() and len(set(lengths[:-1])) == 1 and lengths[-1] < lengths[0] > 6:
        raise Damage("it is truncated in its last number")


def _whole_row(line: str, number: int, heading: Heading) -> str:
    """One cell for each column, the empty ones too."""
    width = len(heading.names)
    cells = line.strip(_PADDING).split(heading.separator)
    if len(cells) < width:
        cells = line.split(heading.separator)
    if len(cells) < width or any(cell.strip(_PADDING) for cell in cells[width:]):
        raise Damage(
            f"row {number} below its header has {len(cells)} values for {width} "
            "columns, as when a file is truncated or its decimal sign is its separator"
        )
    return (heading.separator or " ").join(cell.strip() or "nan" for cell in cells[:width])
