"""Interpolation from one position of a mesh onto the grid."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from lvmodes.grid.cartesian import Grid
from lvmodes.grid.enclosure import enclosed, extrapolation
from lvmodes.grid.fan import Fan, face_centroids, measure
from lvmodes.grid.isoparametric import BASES
from lvmodes.grid.locate import Hits, locate
from lvmodes.grid.node_fit import Neighbours, fit_nodes
from lvmodes.grid.rows import WIDTH, Rows, extend, scatter
from lvmodes.grid.weights import cell_rows, nodal_rows
from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage
from lvmodes.readers.mesh import Mesh, Topology
from lvmodes.readers.snapshot import Field
from lvmodes.vectors import padded

_NO_CENTROIDS = np.empty((0, 3))
_MOST_STENCILS = 8


class _Stencil(NamedTuple):
    """The weights for the fields that have their values in the same places."""

    mask: np.ndarray
    table_rows: int  # the samples, then any values that `to_nodes` derives from them
    to_nodes: Rows | None
    to_grid: list[Rows]
    volume: float
    inexact: bool


class Interpolated(NamedTuple):
    fields: dict[str, np.ndarray]  # float32 over the grid, 0 at the ghost nodes
    mask: np.ndarray
    mesh_volume: float
    inexact: bool  # somewhere the cells are too few across to give a slope


class Transfer:
    """The weights depend on geometry alone. They are worked out on first use, by one thread."""

    def __init__(self, mesh: Mesh, grid: Grid) -> None:
        self._mesh, self._grid = mesh, grid
        self._stencils: Memo[_Stencil] = Memo(_MOST_STENCILS)

    def __call__(self, fields: Mapping[str, Field]) -> Interpolated:
        groups: dict[Hashable, list[str]] = {}
        for name, field in fields.items():
            groups.setdefault((field.nodal, _known_walls(field).tobytes()), []).append(name)
        on_grid: dict[str, np.ndarray] = {}
        stencils = []
        for key, names in groups.items():
            stencil = self._stencils.get(key, lambda: self._stencil(fields[names[0]]))  # noqa: B023
            stencils.append(stencil)
            for first in range(0, len(names), WIDTH):
                batch = names[first : first + WIDTH]
                values = self._apply(stencil, [fields[name] for name in batch])
                on_grid |= dict(zip(batch, values, strict=False))
        mask = stencils[0].mask
        if len(stencils) > 1:  # their simplices differ, and so can rounding at the wall
            mask = np.logical_and.reduce([stencil.mask for stencil in stencils])
            on_grid = {name: np.where(mask, values, 0) for name, values in on_grid.items()}
        return Interpolated(on_grid, mask, stencils[0].volume, any(s.inexact for s in stencils))

    def _apply(self, stencil: _Stencil, fields: list[Field]) -> np.ndarray:
        table = np.zeros((stencil.table_rows, WIDTH))
        for column, field in zip(table.T, fields, strict=False):
            column[: len(field.values)] = field.values
            if field.on_walls is not None:
                on_walls = field.on_walls[_known_walls(field)]
                column[len(field.values) :][: len(on_walls)] = on_walls
        if stencil.to_nodes is not None:
            extend(stencil.to_nodes, table)
        values = np.zeros((WIDTH, self._grid.size), np.float32)
        for rows in stencil.to_grid:
            scatter(rows, table, values)
        return values.reshape(WIDTH, *self._grid.shape)

    def _stencil(self, field: Field) -> _Stencil:
        grid, topology = self._grid, self._mesh.topology
        cells, dimension, points = topology.cells, topology.dimension, self._in_spacings(self._mesh)
        centroids = _NO_CENTROIDS if field.nodal else np.empty((len(cells.shape), 3))
        volume = _volume(topology, points, centroids) * grid.spacing.prod()
        mask, hits = self._locate(self._mesh, points, centroids)
        if self._mesh.wall:
            return self._within_wall(self._mesh.wall, points, mask, hits)
        if field.nodal:
            rows = nodal_rows(cells, points, dimension, hits, mask.shape, BASES)
            return _Stencil(mask.reshape(grid.shape), len(points), None, [rows], volume, False)
        walls = _known_walls(field)
        if len(walls):
            physical = face_centroids(topology.walls.take(walls), padded(self._mesh.points, 0))
            on_walls = (physical[:, -dimension:] - grid.bounds[:, 0]) / grid.spacing
            centroids = np.concatenate([centroids, padded(on_walls, 0)])
        rows = cell_rows(cells, hits, len(centroids))
        needed = np.zeros(len(centroids) + len(points), bool)
        needed[rows.columns] = True
        to_nodes, inexact = fit_nodes(
            _neighbours(topology, walls),
            centroids,
            points,
            tuple(padded(grid.spacing, 0)),
            np.flatnonzero(needed[len(centroids) :]),
        )
        return _Stencil(
            mask.reshape(grid.shape), len(needed), to_nodes, [rows], volume, inexact > 0
        )

    def _within_wall(
        self, wall: Mesh, points: np.ndarray, reached: np.ndarray, hits: Hits
    ) -> _Stencil:
        grid, topology, outline = self._grid, self._mesh.topology, self._in_spacings(wall)
        if len(wall.topology.cells.shape) == 1 and topology.dimension == 3:
            inside = np.zeros_like(reached)
            enclosed(wall.topology.cells, outline, Fan.empty(wall.topology), inside)
        else:
            inside, _ = self._locate(wall, outline, _NO_CENTROIDS)
        kept = inside.ravel()[hits.node]
        hits = Hits(*(column[kept] for column in hits))
        rows = [nodal_rows(topology.cells, points, topology.dimension, hits, inside.shape, BASES)]
        if (missed := inside & ~reached).any():
            rows.append(extrapolation(topology, points, missed, tuple(padded(grid.spacing, 0))))
        return _Stencil(inside.reshape(grid.shape), len(points), None, rows, volume_of(wall), False)

    def _in_spacings(self, mesh: Mesh) -> np.ndarray:
        return padded((mesh.points - self._grid.bounds[:, 0]) / self._grid.spacing, 0)

    def _locate(
        self, mesh: Mesh, points: np.ndarray, centroids: np.ndarray
    ) -> tuple[np.ndarray, Hits]:
        # Solvers store coordinates in float32, which can move a wall past a node that lies on it.
        rounding = np.finfo(np.float32).eps * np.abs(mesh.extent).max(axis=1) / self._grid.spacing
        mask, topology = np.zeros(padded(np.array(self._grid.shape), 1), bool), mesh.topology
        fan, tolerance = Fan.empty(topology), tuple(padded(rounding, 0))
        return mask, locate(
            topology.cells, points, topology.dimension, fan, centroids, tolerance, mask
        )


def volume_of(mesh: Mesh) -> float:
    """In 2D, the area."""
    return _volume(mesh.topology, padded(np.ascontiguousarray(mesh.points), 0), _NO_CENTROIDS)


def _volume(topology: Topology, points: np.ndarray, centroids: np.ndarray) -> float:
    fan = Fan.empty(topology)
    volume, open_cells = measure(topology.cells, points, topology.dimension, fan, centroids)
    if open_cells:
        raise Damage(f"the faces of {open_cells} of its cells do not close")
    if not 0 < volume < np.inf:
        raise Damage("its cells enclose no finite volume")
    return volume


def _known_walls(field: Field) -> np.ndarray:
    return np.flatnonzero(() if field.on_walls is None else ~np.isnan(field.on_walls))


def _neighbours(topology: Topology, walls: np.ndarray) -> Neighbours:
    """A mesh that only deforms keeps them."""
    return topology.derived.get(
        walls.tobytes(),
        lambda: Neighbours.of(
            topology.cells.nodes, topology.walls.take(walls), topology.node_count
        ),
    )
