"""One instant of the fluid, whatever format it came from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lvmodes.readers.mesh import Mesh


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
    label: str  # its file, for messages
    geometry: str  # equal only where the coordinates and the connectivity are
    extent: np.ndarray  # `Mesh.extent`
    cells: int
    fields: list[str]
    mesh: Callable[[], Mesh]
    values: Callable[[], dict[str, Field]]
