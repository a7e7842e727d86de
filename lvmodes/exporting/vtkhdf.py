"""VTKHDF 2.0: the whole series in one file, as an image where that can hold the grid."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from lvmodes.exporting.hdf5 import new_hdf5
from lvmodes.exporting.series import Series
from lvmodes.exporting.vtk_data import Grid, corners, packed_steps

_CELL_TYPES = {1: 1, 2: 3, 4: 8, 8: 11}  # by their corners: vertex, line, pixel, voxel


def write(series: Series, path: Path) -> None:
    grid, count = Grid.of(series), len(series.steps)
    nodes = [size for size in grid.shape[::-1] if size > 1]
    sizes = {"PointData": nodes, "CellData": [size - 1 for size in nodes]}
    # The reader drops an image's flat axes, and can be relied on only if they are the last ones.
    is_image = grid.is_even and bool(nodes) and min(grid.shape[: len(nodes)]) > 1
    if not is_image:
        sizes = {place: [math.prod(shape)] for place, shape in sizes.items()}
    elif count > 1:  # the reader takes a single step for data without time
        sizes = {place: [1, *shape] for place, shape in sizes.items()}
    with new_hdf5(path) as file:
        root = file.create_group("VTKHDF")
        root.attrs["Version"] = [2, 0]
        (_describe_image if is_image else _describe_cells)(root, grid)
        groups = {place: root.create_group(place) for place in sizes}
        for index, step in enumerate(packed_steps(series)):
            for place, group in groups.items():
                for name, array in step[place].items():
                    one = (*sizes[place], *[array.components] * (array.components > 1))
                    if index == 0:
                        shape = (count * one[0], *one[1:])
                        group.create_dataset(name, shape, array.dtype, chunks=one, compression=1)
                    corner = (index * one[0], *[0] * (len(one) - 1))
                    group[name].id.write_direct_chunk(corner, array.data)
        if count > 1:
            _describe_steps(root, series.steps, is_image)


def _describe_image(root: Any, grid: Grid) -> None:
    root.attrs.update(
        Type=np.bytes_("ImageData"),
        WholeExtent=grid.extent,
        Origin=grid.origin,
        Spacing=grid.spacing,
        Direction=np.eye(3).ravel(),
    )


def _describe_cells(root: Any, grid: Grid) -> None:
    """One mesh for all the steps. Only the newest readers know a rectilinear grid."""
    root.attrs["Type"] = np.bytes_("UnstructuredGrid")
    points = np.stack(np.meshgrid(*grid.nodes[::-1], indexing="ij")[::-1], axis=-1)
    numbers = np.arange(math.prod(grid.shape)).reshape(grid.shape[::-1])
    connectivity = np.stack([corner.ravel() for corner in corners(numbers)], axis=1)
    cells, width = connectivity.shape
    root["Points"], root["NumberOfPoints"] = points.reshape(-1, 3), [numbers.size]
    root["Connectivity"], root["NumberOfConnectivityIds"] = connectivity.ravel(), [cells * width]
    root["Types"], root["NumberOfCells"] = np.full(cells, _CELL_TYPES[width], np.uint8), [cells]
    root["Offsets"] = width * np.arange(cells + 1)


def _describe_steps(root: Any, values: np.ndarray, is_image: bool) -> None:
    steps, numbers = root.create_group("Steps"), np.arange(len(values))
    steps.attrs["NSteps"], steps["Values"] = len(values), values
    if is_image:
        return
    steps["NumberOfParts"] = np.ones_like(numbers)
    for name in ("Part", "Point", "Cell", "ConnectivityId"):
        steps[f"{name}Offsets"] = np.zeros_like(numbers)
    for place in ("PointData", "CellData"):
        for name, dataset in root[place].items():
            steps[f"{place}Offsets/{name}"] = dataset.chunks[0] * numbers
