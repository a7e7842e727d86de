"""What a format must say about one instant. Its methods run inside `damage.reading`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lvmodes.errors import UsageError
from lvmodes.readers.mesh import Topology

Zones = Sequence[str] | None  # the user's choice; None leaves it to the file


class Header(NamedTuple):
    """What is cheap to know. Two frames with equal keys have equal cells, or equal points."""

    connectivity: str
    points: str
    arrays: dict[str, int]  # the number of components of each
    time: float | None = None
    step: int | None = None  # as the file states it, not its name
    notes: tuple[str, ...] = ()
    # For a list of points, whose cells are costly: their count, and two corners of their box.
    cloud: tuple[int, np.ndarray] | None = None
    rigid: bool = False  # its solver never moves the mesh, whatever arrays it writes
    particulars: Any = None  # for the format's own `Frame.heed`


class Array(NamedTuple):
    table: np.ndarray  # (row, component), over all the file's nodes or cells
    nodal: bool
    on_walls: np.ndarray | None = None  # (wall of the topology, component); NaN where unknown


class Frame(ABC):
    """It holds no mesh and no values, so that thousands can be listed."""

    file: Path  # the one that stands for it in messages, and whose name may hold its step
    files: Sequence[Path]  # all that it reads
    place = ""  # where it lies in a file of several instants, such as " at time 0.5"
    has_cells = True

    @property
    def label(self) -> str:
        return f"{self.file}{self.place}"

    @abstractmethod
    def header(self) -> Header:
        """It may be read on another node, so it changes nothing but a `Memo`."""

    def heed(self, header: Header) -> None:  # noqa: B027
        """Keep what this frame or the others of its series need of its `header`."""

    @abstractmethod
    def topology(self, zones: Zones) -> Topology:
        """The fluid cells. The headers of the whole series are heeded before this is called."""

    @abstractmethod
    def points(self) -> np.ndarray:
        """All the file's nodes, over (node, 2 or 3)."""

    @abstractmethod
    def arrays(self, names: Sequence[str], topology: Topology) -> dict[str, Array]: ...

    def zones(self) -> dict[str, str]:
        """The names that `--zones` takes, each with a few words about it."""
        return {}

    def check(self, names: Sequence[str], topology: Topology, motion: str) -> None:  # noqa: B027
        """Refuse early if these arrays cannot belong to this mesh."""


def chosen_zones(file: Path, known: dict[str, str], zones: Sequence[str]) -> list[str]:
    """The keys of `known` that `zones` name, in any letter case."""
    by_name = {name.lower(): name for name in known}
    if unknown := [zone for zone in zones if zone.lower() not in by_name]:
        advice = f"Choose --zones from: {listed(known)}" if known else "Leave out --zones"
        raise UsageError(f"{file} has no fluid zone {unknown[0]!r}. {advice}.")
    return [by_name[zone.lower()] for zone in zones]


def listed(zones: dict[str, str]) -> str:
    return ", ".join(f"{name} ({about})" for name, about in zones.items())
