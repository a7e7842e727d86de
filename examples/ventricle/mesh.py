"""The chamber at end-systole: a half-ellipsoid of hexahedra, its base at z = 0, its apex below."""

import numpy as np

RADIUS = 0.02  # of the base, m
LENGTH = 0.08  # from base to apex, m

# VTK's order of a hexahedron's corners, and its faces with outward normals.
HEX_CORNERS = [(i, j, k) for k in (0, 1) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
HEX_FACES = [[0, 3, 2, 1], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]


def area_vectors(quads: np.ndarray) -> np.ndarray:
    """Normal times area (..., 3), m^2, of quadrilaterals with corners (..., 4, 3)."""
    return 0.5 * np.cross(quads[..., 2, :] - quads[..., 0, :], quads[..., 3, :] - quads[..., 1, :])


def cell_volumes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Signed volumes (cells,), m^3, by the divergence theorem."""
    quads = points[cells][:, HEX_FACES]
    return (quads.mean(axis=2) * area_vectors(quads)).sum(axis=(1, 2)) / 3


def o_grid(core: int, shell: int, axial: int) -> tuple[np.ndarray, np.ndarray]:
    """Points (points, 3), m, and hexahedra (cells, 8) of the chamber.

    A tapered block of `core` x `core` x `axial` cells runs down the axis. `shell` layers wrap its
    four sides and its tip, so that no cell degenerates on the axis or at the apex.
    """
    inner, wall = _core_and_wall(core, axial)
    core_ids = np.arange(inner[..., 0].size).reshape(inner.shape[:-1])
    wrapped = np.ones(core_ids.shape, bool)
    wrapped[1:-1, 1:-1, :-1] = False

    points = [inner.reshape(-1, 3)]
    ids = np.stack([core_ids] * (shell + 1))  # by layer; only the wrapped entries change
    for layer in range(1, shell + 1):
        ids[layer, wrapped] = sum(map(len, points)) + np.arange(wrapped.sum())
        fraction = layer / shell
        reach = 1.3 * fraction - 0.3 * fraction**2  # layers thin towards the wall
        points.append((inner + reach * (wall - inner))[wrapped])
    points = np.concatenate(points)

    blocks = [core_ids, ids[:, 0], ids[:, -1], ids[:, :, 0], ids[:, :, -1], ids[..., -1]]
    cells = np.concatenate([_block_cells(block) for block in blocks])
    inside_out = cell_volumes(points, cells) < 0  # some blocks are left-handed
    cells[inside_out] = np.roll(cells[inside_out], 4, axis=1)
    return points, cells


def _core_and_wall(core: int, axial: int) -> tuple[np.ndarray, np.ndarray]:
    """The core's points and their images on the wall, both (core + 1, core + 1, axial + 1, 3).

    The images have a meaning on the core's sides and tip only. The coefficients shape the cells
    and leave the chamber as it is.
    """
    across = np.linspace(-1, 1, core + 1)
    u, v, depth = np.meshgrid(across, across, np.linspace(0, 1, axial + 1), indexing="ij")
    square = np.stack([u, v], axis=-1)
    disc = np.stack([u * np.sqrt(1 - v**2 / 2), v * np.sqrt(1 - u**2 / 2)], axis=-1)
    off_axis = (disc**2).sum(axis=-1)  # 0 on the axis, 1 on the sides

    cap_radius = 0.45  # over RADIUS: where the side blocks meet the apical block
    z = -LENGTH * np.sqrt(1 - cap_radius**2) * (0.8 * depth + 0.3 * depth**2 - 0.1 * depth**6)
    section_radius = RADIUS * np.sqrt(1 - (z / LENGTH) ** 2)

    # A rounded square with a domed tip keeps the cells at the core's edges from flattening.
    core_xy = 0.6 * section_radius[..., None] * (0.6 * disc + 0.4 * square)
    core_z = z + RADIUS * (0.13 * depth**4 - 0.2 * (1 - off_axis) * depth**6)

    wall_xy = section_radius[..., None] * disc
    wall_z = -LENGTH * np.sqrt(np.maximum(1 - off_axis * (section_radius / RADIUS) ** 2, 0))
    wall_z[..., 0] = 0  # the square root magnifies rounding errors on the rim
    return (
        np.concatenate([core_xy, core_z[..., None]], axis=-1),
        np.concatenate([wall_xy, wall_z[..., None]], axis=-1),
    )


def _block_cells(ids: np.ndarray) -> np.ndarray:
    """Hexahedra (cells, 8) of a structured block, from its 3D array of point numbers."""
    side = (slice(None, -1), slice(1, None))
    return np.stack([ids[side[i], side[j], side[k]].ravel() for i, j, k in HEX_CORNERS], axis=-1)
