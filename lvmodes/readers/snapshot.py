"""What every reader is asked for, and what it yields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from lvmodes.readers.mesh import Mesh

Value = TypeVar("Value")

MOTIONS = ("auto", "fixed", "moving")
DAMAGED_REMEDY = "Copy or export the file again, or leave it out."


@dataclass(frozen=True)
class Choice:
    """The user's choices. None leaves them to the reader."""

    fields: list[str] | None  # as `lvmodes.fields.parse_fields` gives them
    zones: list[str] | None
    motion: str
    workers: int  # how many meshes are in use at a time


class Field(NamedTuple):
    """One scalar, or one component of a vector, in the fluid."""

    values: np.ndarray  # per node or per cell of the topology
    nodal: bool
    on_walls: np.ndarray | None = None  # per face of `Topology.walls`; NaN where the file has none

    def scaled(self, factor: float) -> "Field":
        on_walls = None if self.on_walls is None else factor * self.on_walls
        return Field(np.multiply(factor, self.values, dtype=np.float64), self.nodal, on_walls)


@dataclass(frozen=True)
class Snapshot:
    """One instant. It holds no mesh and no values, so that thousands can be listed."""

    file: Path
    time: float | None
    step: int | None  # as the file states it, not its name
    geometry: str  # equal only where the coordinates and the connectivity are
    extent: np.ndarray  # `Mesh.extent`
    fields: list[str]
    mesh: Callable[[], Mesh]
    values: Callable[[], dict[str, Field]]


class EachFile(Protocol):
    """Calls a function on each of some files, in parallel."""

    def __call__(self, function: Callable[[Path], Value], files: Sequence[Path]) -> list[Value]: ...


class Series(Protocol):
    """The files of one run, in one format."""

    files: list[Path]  # all that are read, in no particular order
    notes: list[str]

    def survey(self, choice: Choice, each: EachFile) -> list[Snapshot]:
        """Check every file for what can be known before its values are read."""
