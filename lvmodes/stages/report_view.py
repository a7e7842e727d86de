"""What all the parts of a report share: the plane, the fields and the units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lvmodes.fields import quantity_of
from lvmodes.grid.kinematics import spelt
from lvmodes.grid.window import Window
from lvmodes.reporting.plane_choice import symmetry_plane
from lvmodes.reporting.units import Units
from lvmodes.resources import Resources
from lvmodes.store.snapshots import same_grid


@dataclass(frozen=True)
class Plane:
    """The nodes of a grid that pictures show: all of a 2D grid, or one layer of a 3D one."""

    window: Window

    @property
    def axes(self) -> list[str]:
        """Across and upward."""
        return [name for axis, name in enumerate(self.window.grid) if axis != self.window.normal]

    @property
    def nodes(self) -> list[np.ndarray]:
        return [self.window.grid[name] for name in self.axes]

    @property
    def normal(self) -> str | None:
        return next((name for name in self.window.grid if name not in self.axes), None)

    @property
    def position(self) -> float:
        """Along the normal."""
        return float(self.window.axes(self.window.region)[-1][0])

    def cut(self, values: np.ndarray) -> np.ndarray:
        """(across, upward), from values over the whole grid."""
        return values[self.window.region].reshape([len(nodes) for nodes in self.nodes])

    def phrase(self, units: Units) -> str:
        """For a caption."""
        place = f"{self.normal} = {self.position:.4g} {units.of('length')}"
        return f" on the plane {place}" if self.normal else ""


@dataclass(frozen=True)
class View:
    """None leaves the choice to each store."""

    fields: list[str] | None
    limits: Mapping[str, float]  # the tops of colour scales, by field or quantity
    plane: str | None
    modes: int  # the most modes to draw of each store
    period: float | None
    units: Units
    resources: Resources
    _planes: list[Plane] = field(default_factory=list)
    _components: dict[str, str] = field(default_factory=dict)

    def plane_of(self, grid: Mapping[str, np.ndarray], weight: Callable[[], np.ndarray]) -> Plane:
        """Stores on one grid get one plane, which the first one's `weight` >= 0 decides."""
        for known in self._planes:
            if same_grid(known.window.grid, grid):
                return known
        wanted = None if len(grid) == 2 else self.plane or symmetry_plane(grid, weight())
        self._planes.append(Plane(Window.chosen(grid, None, wanted)))
        return self._planes[-1]

    def component(self, preferred: str, available: Sequence[str]) -> str:
        """Shapes are there to be compared, so the first store decides for each quantity."""
        first = self._components.setdefault(quantity_of(preferred), preferred)
        return first if first in available else preferred

    def chosen_among(self, available: Sequence[str]) -> list[str]:
        """Those of `available` that were asked for."""
        found = (match for name in self.fields or [] for match in meant_by(name, available))
        return list(dict.fromkeys(found))

    def limit_of(self, name: str) -> float | None:
        named = (limit for key, limit in self.limits.items() if meant_by(key, [name]))
        return self.limits.get(name) or next(named, None)

    def units_for(self, time_is_step: bool) -> Units:
        return replace(self.units, time_is_step=time_is_step)


def meant_by(name: str, available: Sequence[str]) -> list[str]:
    """The field of that name, or else the components of that quantity."""
    if name in available:
        return [name]
    wanted = spelt(name).lower()
    return [one for one in available if wanted in (one.lower(), quantity_of(one).lower())]


def spread(first: int, count: int, most: int) -> list[int]:
    """At most `most` of the `count` numbers from `first` on, evenly spaced."""
    taken = min(count, most)
    return [first + step * count // taken for step in range(taken)]
