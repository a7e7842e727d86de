"""Block-structured meshes, described for OpenFOAM's blockMesh."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Point = tuple[float, float]
PatchOf = Callable[[np.ndarray], str]

_SIDES = [(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)]
_PATCH_TYPES = {"wall": "wall", "flat": "empty", "mirror": "symmetryPlane"}


@dataclass(frozen=True)
class Block:
    """A quadrilateral in the x-y plane, with its corners anticlockwise."""

    corners: Sequence[Point]
    cells: tuple[int, int]
    grading: tuple[float, float] = (1, 1)  # along each side, the last cell over the first


def rectangle(x: Point, y: Point, cells: tuple[int, int], grading: Point = (1, 1)) -> Block:
    return Block([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])], cells, grading)


def ring(half_side: float, radius: float, cells: tuple[int, int], grading: float) -> list[Block]:
    """Four blocks between a square and a circle. `cells` counts outwards, then along a side."""
    diagonals = np.array([(1, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])
    inner, outer = (diagonals * reach for reach in sorted([half_side, radius / np.sqrt(2)]))
    return [
        Block([inner[i], outer[i], outer[i + 1], inner[i + 1]], cells, (grading, 1))
        for i in range(4)
    ]


def block_mesh(
    blocks: Sequence[Block], depth: Point, layers: int, patch_of: PatchOf, radius: float = 0
) -> str:
    """The blockMeshDict of `blocks`, extruded over `depth` in z.

    `patch_of` names the patch of a boundary face from its corners (4, 3). Edges whose ends lie
    at `radius` from the z axis become arcs.
    """
    numbers: dict[tuple[float, ...], int] = {}
    hexahedra = [
        [
            numbers.setdefault((round(x, 12), round(y, 12), z), len(numbers))
            for z in depth
            for x, y in block.corners
        ]
        for block in blocks
    ]
    points = np.array(list(numbers))
    sides = [[corners[i] for i in side] for corners in hexahedra for side in _SIDES]
    uses = Counter(map(frozenset, sides))
    patches: dict[str, list[str]] = {}
    for side in sides:
        if uses[frozenset(side)] == 1:
            patches.setdefault(patch_of(points[side]), []).append(row(side))

    on_circle = np.isclose(np.hypot(*points[:, :2].T), radius) & (radius > 0)
    edges = {tuple(sorted((side[i - 1], side[i]))) for side in sides for i in range(4)}
    entries = {
        "vertices": map(row, points),
        "blocks": (
            f"hex {row(corners)} {row([*block.cells, layers])} "
            f"simpleGrading {row([*block.grading, 1])}"
            for corners, block in zip(hexahedra, blocks, strict=True)
        ),
        "edges": (
            f"arc {a} {b} origin {row([0, 0, points[a, 2]])}"
            for a, b in sorted(edges)
            if on_circle[a] and on_circle[b] and points[a, 2] == points[b, 2]
        ),
        "boundary": (
            f"{name} {{ type {_PATCH_TYPES.get(name, 'patch')}; faces ({' '.join(faces)}); }}"
            for name, faces in patches.items()
        ),
    }
    return "\n".join("\n".join([name, "(", *lines, ");"]) for name, lines in entries.items())


def row(numbers: Sequence[float]) -> str:
    return "(" + " ".join(f"{number:.15g}" for number in numbers) + ")"
