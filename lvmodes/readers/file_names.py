"""What the name of a solver file says: its format, its run, and its step or time."""

import re
from pathlib import Path

VTU, CASE, DATA = SUFFIXES = ".vtu", ".cas.h5", ".dat.h5"
_LAST_NUMBER = r"(\d+(?:\.\d+)?(?:[eE][-+]\d+)?)(\D*)$"


def suffix_of(file: Path) -> str:
    """One of `SUFFIXES`, in any letter case; else empty."""
    return next((suffix for suffix in SUFFIXES if file.name.lower().endswith(suffix)), "")


def stem_of(file: Path) -> str:
    return file.name[: len(file.name) - len(suffix_of(file))]


def number_in(file: Path) -> str | None:
    """The last number in the name, as it is written."""
    found = re.search(_LAST_NUMBER, stem_of(file))
    return found[1] if found else None


def run_of(file: Path) -> str:
    """The name with * for its number. Fluent also counts the cases of a run: root-2-00100."""
    case_number = r"(?:(?<=-)\d+-)?" if suffix_of(file) == DATA else ""
    return re.sub(case_number + _LAST_NUMBER, r"*\2", stem_of(file), count=1)


def numeric_order(file: Path) -> list[str | int]:
    """A sort key under which 999 comes before 1000."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(file)))]
