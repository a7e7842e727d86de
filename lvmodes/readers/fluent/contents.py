"""What Fluent's case and data files hold, in either of their formats."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np

from lvmodes.readers.face_based import FaceMesh

_THREAD = re.compile(r"\((?:39|45) *\((\d+) (\S+) ([^\s()]+)")
_SLIDING = "(mgrid-motion? . #t)"


class Zone(NamedTuple):
    number: int
    rows: range  # of cells or of faces, from 0
    name: str = ""
    solid: bool = False


class Outline(NamedTuple):
    """What a case says without its mesh being decoded."""

    connectivity: str
    points: str
    cell_zones: list[Zone]
    face_zones: list[Zone]
    dynamic: bool
    axisymmetric: bool
    time: float | None  # at which it was saved
    overset: bool = False


class Block(NamedTuple):
    """The values of one variable on a run of cells or faces."""

    on_cells: bool
    rows: range
    read: Callable[[], np.ndarray]


class CaseFile(Protocol):
    def outline(self) -> Outline: ...

    def faces(self) -> tuple[FaceMesh, np.ndarray]:
        """With the cells that adaption has split: their parts stand in the mesh as well."""

    def points(self) -> np.ndarray: ...


class Results(Protocol):
    settings: str
    names: list[str]

    def blocks(self, name: str, cell_zones: Collection[int]) -> list[Block]: ...


class DataFile(Protocol):
    def case_name(self) -> str:
        """The file of its case, as it was called then; empty if it does not say."""

    def opened(self) -> AbstractContextManager[Results]: ...


def with_threads(zones: Sequence[Zone], threads: str) -> list[Zone]:
    """Only the text about a case's zones says which of them are solid."""
    known = {int(number): (kind, name) for number, kind, name in _THREAD.findall(threads)}
    found = [known.get(zone.number, ("fluid", str(zone.number))) for zone in zones]
    return [
        zone._replace(name=zone.name or name, solid=kind == "solid")
        for zone, (kind, name) in zip(zones, found, strict=True)
    ]


def variable(settings: str, name: str) -> float | None:
    """The number in `(name 0.25)`. The dotted pair `(name . 0.25)` is a history, and is skipped."""
    found = re.search(rf"\({re.escape(name)} ([-+]?\.?\d[^ ()]*)\)", settings)
    return float(found[1]) if found else None


def state(settings: str, threads: str) -> tuple[bool, bool, float | None]:
    """Whether a case's mesh deforms or slides, whether it is axisymmetric, and its time."""
    dynamic, axisymmetric = (
        f"({name} #t)" in settings or f"({name} . #t)" in settings
        for name in ("sg-dynmesh?", "rp-axi?")
    )
    return dynamic or _SLIDING in threads, axisymmetric, variable(settings, "flow-time")
