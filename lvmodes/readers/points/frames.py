"""Frames from lists of points. Their cells are the simplices that join them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lvmodes.errors import DataError
from lvmodes.parallel import Memo
from lvmodes.readers.damage import Damage, read_input
from lvmodes.readers.frame import Array, Frame, Header, Zones, chosen_zones
from lvmodes.readers.mesh import Topology
from lvmodes.readers.names import find_columns, plain
from lvmodes.readers.planes import flat_axes
from lvmodes.readers.points.outline import fill
from lvmodes.readers.points.table import Heading, read_table
from lvmodes.readers.welding import point_keys
from lvmodes.store.fingerprint import digest_of

_MOST_REPEATS = 0.3
_FEWEST_TO_JUDGE = 500  # points: fewer can fill a volume and yet all lie on its outside
_ROW_COUNTERS = ("nodenumber", "cellnumber")
_TIMES = ("time", "flowtime", "timevalue", "physicaltime", "solutiontime")


class _Cloud(NamedTuple):
    """Each point once, in an order that does not depend on that of the rows."""

    key: str
    points: np.ndarray
    columns: dict[str, np.ndarray]
    units: dict[str, str]
    rows: int
    time: float | None


def frames_of(files: Sequence[Path]) -> list[Frame]:
    clouds: Memo[_Cloud] = Memo(1, per_thread=True)
    units: dict[str, tuple[str, Path]] = {}
    return [PointFrame(file, clouds, units) for file in files]


class PointFrame(Frame):
    has_cells = False

    def __init__(
        self, file: Path, clouds: Memo[_Cloud], units: dict[str, tuple[str, Path]]
    ) -> None:
        self.file, self.files, self._clouds, self._units = file, [file], clouds, units

    def header(self) -> Header:
        cloud = self._cloud()
        repeats = f"Some of the {cloud.rows} rows repeat a point. The first of them counts."
        notes = (repeats,) * (cloud.rows > len(cloud.points))
        corners = np.array([cloud.points.min(axis=0), cloud.points.max(axis=0)])
        header = Header(cloud.key, cloud.key, dict.fromkeys(cloud.columns, 1), cloud.time)
        summary = len(cloud.points), corners
        return header._replace(notes=notes, cloud=summary, particulars=cloud.units)

    def heed(self, header: Header) -> None:
        for name, unit in header.particulars.items():
            first, file = self._units.setdefault(name, (unit, self.file))
            if unit != first:
                raise DataError(
                    f"{self.file} gives {name} in {unit}, and {file.name} in {first}. Export all "
                    "of them in one unit."
                )

    def topology(self, zones: Zones) -> Topology:
        chosen_zones(self.file, {}, zones or [])
        points = self._cloud().points
        spanning = np.delete(points, flat_axes(points), axis=1)
        spread = np.linalg.svd(spanning - spanning.mean(axis=0), compute_uv=False)
        if len(spread) < 2 or len(points) <= spanning.shape[1] or spread[-1] < 1e-5 * spread[0]:
            raise DataError(
                f"The points of {self.file} lie on a line or a slanted plane. Export a volume, or "
                "a plane at one x, y or z."
            )
        topology = fill(spanning)
        if len(points) >= _FEWEST_TO_JUDGE and topology.interior.mean() < 0.02:
            raise DataError(
                f"The points of {self.file} lie on surfaces, with nothing between them. Export "
                "a volume, or a single plane."
            )
        return topology

    def points(self) -> np.ndarray:
        return self._cloud().points

    def arrays(self, names: Sequence[str], topology: Topology) -> dict[str, Array]:
        return {name: Array(self._cloud().columns[name][:, None], True) for name in names}

    def _cloud(self) -> _Cloud:
        return self._clouds.get(self.file, self._read)

    def _read(self) -> _Cloud:
        heading, values = read_table(read_input(self.file))
        if not np.isfinite(values[:, heading.coordinates]).all():
            raise Damage("some of its coordinates are not numbers")
        every_key = point_keys(values[:, heading.coordinates])
        keys, rows, first = np.unique(every_key, return_index=True, return_inverse=True)
        # Zones repeat the points between them. Many repeats with other values are something else.
        measured = [i for i, name in enumerate(heading.names) if plain(name) not in _ROW_COUNTERS]
        if len(rows) < len(values) * (1 - _MOST_REPEATS):
            differing = (values != values[rows[first]])[:, measured].any(axis=1)
            if differing.mean() > _MOST_REPEATS:
                raise DataError(
                    f"{self.file} has {differing.sum()} rows that repeat a point with other "
                    "values. Give each time its own file, and name the coordinates x, y and z."
                )
        time, count, values = self._time_in(heading, values), len(values), values[rows]
        columns: dict[str, np.ndarray] = {}
        for i, name in enumerate(heading.names):
            if i not in heading.coordinates and plain(name) not in _ROW_COUNTERS:
                if name in columns and not np.array_equal(columns[name], values[:, i], True):
                    raise DataError(f"{self.file} has two different columns {name}. Remove one.")
                columns[name] = values[:, i]
        points = values[:, heading.coordinates]
        return _Cloud(digest_of(keys), points, columns, self._unit_of(heading), count, time)

    def _time_in(self, heading: Heading, values: np.ndarray) -> float | None:
        """A column `t` counts only if it is constant, and `T` never: they may be temperatures."""
        for name, column in zip(heading.names, values.T, strict=True):
            if (plain(name) not in _TIMES and name != "t") or np.isnan(column).all():
                continue
            first, last = np.nanmin(column), np.nanmax(column)
            if first == last:
                return float(first)
            if name != "t":
                raise DataError(
                    f"The column {name} of {self.file} runs from {first:g} to {last:g}. Give each "
                    "time its own file, or rename the column if it is not the flow's time."
                )
        return None

    def _unit_of(self, heading: Heading) -> dict[str, str]:
        """The stated unit of the coordinates, of the velocity and of each other column."""
        groups = dict.fromkeys((heading.names[i] for i in heading.coordinates), "the coordinates")
        for component in "uvw":
            with suppress(DataError):
                column = find_columns([component], dict.fromkeys(heading.names, 1), 3)[component]
                groups[column.array] = "the velocity"
        units: dict[str, str] = {}
        for name, unit in zip(heading.names, heading.units, strict=True):
            group = groups.get(name, name)
            if unit and units.setdefault(group, unit.lower()) != unit.lower():
                raise DataError(
                    f"{self.file} gives {group} in both {units[group]} and {unit}. Use one unit."
                )
        return units
