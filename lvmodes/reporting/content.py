"""What a report is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from matplotlib.figure import Figure

from lvmodes.spreadsheet import Rows


class Drawing(Protocol):
    """One object gives the picture and its numbers, so the two cannot disagree."""

    def draw(self) -> Figure: ...

    def rows(self) -> Rows: ...


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    caption: str
    drawing: Drawing


@dataclass(frozen=True)
class Table:
    """The first of `rows` is the header. The page rounds numbers, and the CSV file does not."""

    name: str
    caption: str
    rows: Sequence[Sequence[object]]


@dataclass
class Section:
    title: str
    lead: str
    items: list[Chart | Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    topics: set[str] = field(default_factory=set)  # the definitions that its numbers need
