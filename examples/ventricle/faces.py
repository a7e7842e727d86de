"""The mesh as OpenFOAM wants it: faces, the cells on either side, and the boundary patches."""

from dataclasses import dataclass

import numpy as np
from mesh import HEX_FACES, RADIUS

# Discs in the base: the x of the centre and the radius, m.
VALVES = {"mitral": (-0.275 * RADIUS, 0.6 * RADIUS), "aortic": (0.675 * RADIUS, 0.2 * RADIUS)}


@dataclass(frozen=True)
class Faces:
    """Internal faces first, sorted by owner and then by neighbour, followed by each patch."""

    quads: np.ndarray  # (faces, 4) point numbers; normals point out of the owner
    owner: np.ndarray  # (faces,) cell numbers
    neighbour: np.ndarray  # (internal faces,) cell numbers
    patches: dict[str, range]  # face numbers


def find_faces(points: np.ndarray, cells: np.ndarray) -> Faces:
    """Pair up the sides of the hexahedra (cells, 8) and sort the unpaired ones into patches."""
    sides = cells[:, HEX_FACES].reshape(-1, 4)
    cell_of = np.arange(len(sides)) // len(HEX_FACES)

    face_of = np.unique(np.sort(sides, axis=1), axis=0, return_inverse=True)[1].ravel()
    by_face = np.argsort(face_of, kind="stable")  # stable, so the lower cell owns the face
    pairs = np.flatnonzero(np.diff(face_of[by_face]) == 0)
    owning, facing = by_face[pairs], by_face[pairs + 1]
    order = np.lexsort((cell_of[facing], cell_of[owning]))
    owning, facing = owning[order], facing[order]

    boundary = np.setdiff1d(np.arange(len(sides)), np.concatenate([owning, facing]))
    patches = {}
    for name, on_patch in _patch_masks(points[sides[boundary]].mean(axis=1)).items():
        if not on_patch.any():
            raise ValueError(f"the mesh is too coarse: no face lies on the {name} patch")
        patches[name] = range(len(owning), len(owning) + on_patch.sum())
        owning = np.concatenate([owning, boundary[on_patch]])
    return Faces(sides[owning], cell_of[owning], cell_of[facing], patches)


def _patch_masks(centres: np.ndarray) -> dict[str, np.ndarray]:
    """Which of the boundary faces, with centres (faces, 3), belong to each patch."""
    x, y, z = centres.T
    masks = {
        name: np.isclose(z, 0) & (np.hypot(x - centre, y) < radius)
        for name, (centre, radius) in VALVES.items()
    }
    return masks | {"wall": ~(masks["mitral"] | masks["aortic"])}
