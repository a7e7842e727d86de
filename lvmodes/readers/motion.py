"""Meshes that are stored at their reference position, with a Displacement, as SimVascular's are.

The capital matters: svpost's `displacement` belongs to a mesh that never moves.
"""

from collections.abc import Sequence

import numpy as np

from lvmodes.errors import DataError
from lvmodes.readers.damage import Damage
from lvmodes.readers.frame import Frame, Header
from lvmodes.readers.mesh import Topology
from lvmodes.readers.names import plain

MOTIONS = ("auto", "fixed", "moving")
_SOLID_DISPLACEMENT = "FS_Displacement"  # in the fluid, it is not where the mesh is


class Motion:
    """`choice` is one of `MOTIONS`. `name` is the user's array, which then always applies."""

    def __init__(self, choice: str, name: str | None, headers: Sequence[Header]) -> None:
        arrays = list(dict.fromkeys(array for header in headers for array in header.arrays))
        usual = [array for array in arrays if plain(array) == "meshdisplacement"]
        self._name = name or [*usual, "Displacement"][0]
        self._choice = "moving" if name and choice == "auto" else choice
        positions = {(header.connectivity, header.points) for header in headers}
        self._points_move = len(positions) > len({header.connectivity for header in headers})
        self._expected = (
            name is not None
            or self._name in arrays
            or (choice == "moving" and len(positions) == 1 < len(headers))
            or (_SOLID_DISPLACEMENT in arrays and not self._points_move)
        )
        hints = [array for array in arrays if "displacement" in array.lower()]
        self._unused = [] if choice == "fixed" or len(positions) > 1 else hints

    def read(self, frame: Frame, topology: Topology) -> np.ndarray:
        table, nodal, _ = frame.arrays([self._name], topology)[self._name]
        if not nodal or table.shape[1] < topology.dimension:
            raise Damage(f"its {self._name} is not a vector at the nodes")
        return table[topology.node_rows]

    def of(self, frame: Frame, header: Header, topology: Topology) -> np.ndarray | None:
        """What to add to the frame's points, if anything."""
        if self._choice == "fixed" or not frame.has_cells or not self._expected:
            return None
        if self._name not in header.arrays:
            raise DataError(
                f"{frame.label} lacks the {self._name} of the mesh, which alone says where the "
                "fluid is. Name its array with --displacement, or give --motion fixed."
            )
        displacement = self.read(frame, topology)
        # A coupled-momentum run displaces only the wall, and its fluid mesh stays where it is.
        decides = topology.interior if self._choice == "auto" and topology.interior.any() else ...
        if not any(axis[decides].any() for axis in displacement.T):
            return None
        if self._points_move and self._choice == "auto":
            raise DataError(
                f"{frame.label} has a {self._name}, but the points differ between files too. Give "
                "--motion fixed if they are displaced already, else --motion moving."
            )
        return displacement

    def notes(self, applied: bool) -> list[str]:
        if applied:
            return [f"The mesh is moved by its {self._name}."]
        advice = "If that is the motion of the fluid mesh, name it with --displacement."
        return [f"The mesh is not moved by its {name}. {advice}" for name in self._unused[:1]]
