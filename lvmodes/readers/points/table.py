"""A header of names over rows of numbers, as Fluent, CFD-Post and spreadsheets save them."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np

from lvmodes.readers.damage import Damage
from lvmodes.readers.names import plain

_UNIT = re.compile(r"\s*(?:\[([^\]]*)\]|\(([^)]*)\))")
_COMPONENT = re.compile(r"[\[(]([012ijk])[\])]")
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
        f"initial{a}",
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
    found = [
        _block(block.partition("\n[")[0] + "\n" * ("\n[" in block))
        for block in blocks[1:] or [text]
    ]
    if any(heading != found[0][0] for heading, _ in found):
        raise Damage("its blocks of data have different columns")
    return found[0][0], np.concatenate([values for _, values in found])


def _text(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()


def _heading(line: str) -> Heading | None:
    line = line.strip(" \t,;").lstrip("#%")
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
    columns = [next((i for i, s in enumerate(spellings) if s in axis), -1) for axis in _COORDINATES]
    if -1 in columns[:2]:
        return None
    return Heading(names, units, [column for column in columns if column >= 0], separator)


def _block(text: str) -> tuple[Heading, np.ndarray]:
    lines = text.split("\n", _LONGEST_PREAMBLE)
    headings = ((i, heading) for i, line in enumerate(lines[:-1]) if (heading := _heading(line)))
    first, heading = next(headings, (0, None))
    if heading is None:
        raise Damage("it has no header with the coordinates x and y")
    body, separator = "\n".join(lines[first + 1 :]).replace('"', ""), heading.separator
    if separator != "," and "," in body:
        if "." in body:
            raise Damage(
                "its numbers have both points and commas, so their decimal sign is unclear"
            )
        body = body.replace(",", ".")
    # A spreadsheet pads rows with separators, and so leaves empty rows and columns.
    rows = [row for line in body.split("\n") if (row := line.strip(" \t,;")) and row[0] != "#"]
    if not rows:
        raise Damage("it has a header and no rows")
    _refuse_cut_number(rows, text, separator)
    try:
        values = np.loadtxt(rows, delimiter=separator, ndmin=2)
    except ValueError:  # words and gaps become NaN, which matters only in a column that is used
        _require_columns(rows, heading)
        values = np.genfromtxt(rows, delimiter=separator, comments="\0", ndmin=2)
    _require_columns(rows[:1], heading)
    return heading, values


def _refuse_cut_number(rows: list[str], text: str, separator: str | None) -> None:
    """Where the last column is always as long, a shorter end without a line end was cut."""
    lengths = [len(row.split(separator)[-1].strip(" -")) for row in rows[-20:]]
    if not text[-1].isspace() and len(set(lengths[:-1])) == 1 and lengths[-1] < lengths[0] > 6:
        raise Damage("it is truncated in its last number")


def _require_columns(rows: list[str], heading: Heading) -> None:
    for number, row in enumerate(rows, 1):
        if (count := len(row.split(heading.separator))) != len(heading.names):
            raise Damage(
                f"row {number} below its header has {count} values for {len(heading.names)} "
                "columns, as when a file is truncated or its decimal sign is its separator"
            )
