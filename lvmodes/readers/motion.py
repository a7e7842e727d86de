"""Meshes that are stored at their reference position, with a Displacement, as SimVascular's are.

Any other displacement is applied only if the user names it. svpost's mesh never moves.
"""

from collections.abc import Sequence

import numpy as np

from lvmodes.errors import DataError
from lvmodes.readers.damage import Damage
from lvmodes.readers.frame import Frame, Header
from lvmodes.readers.mesh import Mesh, Topology
from lvmodes.readers.names import plain

MOTIONS = ("auto", "fixed", "moving")
_SOLID_DISPLACEMENT = "FS_Displacement"  # in the fluid, it is not where the mesh is
_SAMPLED_CELLS = 2000
_MOST_INVERTED = 0.01  # of the cells: rounding can turn a few flat ones


class Motion:
    """`choice` is one of `MOTIONS`. `name` is the user's array, which then always applies."""

    def __init__(
        self, choice: str, name: str | None, headers: Sequence[Header], series: Sequence[Header]
    ) -> None:
        """`headers` are those chosen from `series`, which alone may show that the points move."""
        arrays = list(dict.fromkeys(array for header in headers for array in header.arrays))
        usual = [array for array in arrays if plain(array) == "meshdisplacement"]
        self._name = name or [*usual, "Displacement"][0]
        self._choice = "moving" if name and choice == "auto" else choice
        positions = {(header.connectivity, header.points) for header in series}
        self._points_move = len(positions) > len({header.connectivity for header in series})
        self._expected = (
            name is not None
            or self._name in arrays
            or (choice == "moving" and len(positions) == 1 < len(headers))
            or (_SOLID_DISPLACEMENT in arrays and not self._points_move)
        )
        hints = [array for array in arrays if "displacement" in array.lower()]
        settled = choice == "fixed" or self._points_move or any(h.rigid for h in headers)
        self._unused = [] if settled else hints

    def read(self, frame: Frame, topology: Topology) -> np.ndarray:
        table, nodal, _ = frame.arrays([self._name], topology)[self._name]
        if not nodal or table.shape[1] < topology.dimension:
            raise Damage(f"its {self._name} is not a vector at the nodes")
        return table[topology.node_rows]

    def of(self, frame: Frame, header: Header, topology: Topology) -> np.ndarray | None:
        """What to add to the frame's points, if anything."""
        if self._choice == "fixed" or not frame.has_cells:
            return None
        if not self._expected:
            self._refuse_unused(frame, header, topology)
            return None
        if self._name not in header.arrays:
            raise DataError(
                f"{frame.label} lacks the {self._name} of the mesh, which alone says where the "
                "fluid is. Name its array with --displacement, or give --motion fixed."
            )
        displacement = self.read(frame, topology)
        if not self._moves(displacement, topology):
            return None
        if self._points_move and self._choice == "auto":
            raise DataError(
                f"{frame.label} has a {self._name}, but the points differ between files too. Give "
                "--motion fixed if they are displaced already, else --motion moving."
            )
        return displacement

    def check(self, frame: Frame, reference: np.ndarray, moved: Mesh) -> None:
        """No solver goes on with inverted cells. After remeshing, the reference may have some."""
        if self._choice != "auto":
            return
        before, after = (_handedness(moved.topology, at) for at in (reference, moved.points))
        if min(np.mean(before != after), after.mean(), 1 - after.mean()) > _MOST_INVERTED:
            raise DataError(
                f"The {self._name} of {frame.label} turns cells inside out, so it is not the "
                "motion of the mesh; the FSI equation's is not. Name the mesh's array with "
                "--displacement, or give --motion fixed."
            )

    def notes(self, applied: bool) -> list[str]:
        if applied:
            return [f"The mesh is moved by its {self._name}."]
        advice = "If that is the motion of the fluid mesh, name it with --displacement."
        return [f"The mesh is not moved by its {name}. {advice}" for name in self._unused[:1]]

    def _moves(self, displacement: np.ndarray, topology: Topology) -> bool:
        """A coupled-momentum run displaces only the wall, and its fluid mesh stays where it is."""
        decides = topology.interior if self._choice == "auto" and topology.interior.any() else ...
        return any(axis[decides].any() for axis in displacement.T)

    def _refuse_unused(self, frame: Frame, header: Header, topology: Topology) -> None:
        vectors = [name for name in self._unused if header.arrays.get(name) in (2, 3)]
        for name in vectors:
            table, nodal, _ = frame.arrays([name], topology)[name]
            if nodal and self._moves(table[topology.node_rows], topology):
                raise DataError(
                    f"{frame.label} has a {name} inside the fluid, and does not say whether its "
                    f"mesh is to be moved by it. Give --displacement '{name}' if so, else "
                    "--motion fixed."
                )


def _handedness(topology: Topology, points: np.ndarray) -> np.ndarray:
    """For a sample of the cells, on which side of its first face each one lies."""
    cells = topology.cells
    sample = np.arange(0, len(cells.shape), len(cells.shape) // _SAMPLED_CELLS + 1)
    nodes = cells.nodes.take(sample)
    centres = np.add.reduceat(points[nodes.values], nodes.offsets[:-1]) / nodes.sizes[:, None]
    face = cells.corners.offsets[cells.first_face[cells.shape[sample]]]
    corners = cells.corners.values[face[:, None] + np.arange(topology.dimension)]
    spokes = points[nodes.values[nodes.offsets[:-1, None] + corners]] - centres[:, None]
    return np.linalg.det(spokes) > 0
