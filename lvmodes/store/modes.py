"""Modal stores: field = mean + scale * sum over modes of chronos * mode."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lvmodes.store.array import StoredArray
from lvmodes.store.draft import Draft
from lvmodes.store.group import Store, StorePath
from lvmodes.store.snapshots import Snapshots, write_axes
from lvmodes.tiling import Region, Shape, shape_of

KIND = "modal"


class Modes:
    """Read access to a modal store.

    Its results hold `period`, `time_is_step`, `center`, `scores` and the `split` counts.
    """

    def __init__(self, path: StorePath) -> None:
        self.store = store = Store(path, KIND)
        self.path, self.results = store.path, store.record["results"]
        self.times, self.coordinates = store["time"].read(), store.coordinates()
        self.fields: list[str] = store["field"].read().tolist()
        self.scales, self.chronos = store["scale"].read(), store["chronos"].read()
        self.rank = self.chronos.shape[1]
        self.live = store["live"].read() if "live" in store else np.ones(self.rank, bool)
        self.shape, self.slab = store["modes"].shape[2:], store["modes"].chunk[2:]

    def read(self, field: str, region: Region = ()) -> np.ndarray:
        """One field of every mode, over (mode, *space)."""
        index = self.fields.index(field)
        return self.store["modes"].read((slice(None), slice(index, index + 1), *region))[:, 0]


class FieldStack:
    """A float32 array over ([member,] field, *space), written one field of one slab at a time.

    `members` names and sizes the leading dimension, such as ("mode", 40).
    """

    def __init__(
        self,
        draft: Draft,
        name: str,
        members: tuple[str, int] | None,
        source: Snapshots,
        fields: Sequence[str],
        slab: Shape,
    ) -> None:
        dims, sizes = ((members[0],), (members[1],)) if members else ((), ())
        self._fields, self._sizes = list(fields), sizes
        self._array: StoredArray = draft.create(
            name,
            (*dims, "field", *source.coordinates),
            (*sizes, len(fields), *source.shape),
            "float32",
            shard=(*sizes, 1, *slab),
            chunk=(*[1] * len(sizes), 1, *slab),
        )

    def write(self, field: str, region: Region, values: np.ndarray) -> Path:
        """`values` lies over (member, node of the slab). Returns the file."""
        corner = (
            *[0] * len(self._sizes),
            self._fields.index(field),
            *(cut.start for cut in region),
        )
        return self._array.write_shard(corner, values.reshape(*self._sizes, 1, *shape_of(region)))


class FieldSeries:
    """A float32 array over (member, field, *space), written one whole member at a time."""

    def __init__(
        self,
        draft: Draft,
        name: str,
        members: tuple[str, int],
        source: Snapshots,
        fields: Sequence[str],
        slab: Shape,
    ) -> None:
        dims, member = (members[0], "field", *source.coordinates), (len(fields), *source.shape)
        self._array = draft.create(
            name, dims, (members[1], *member), "float32", shard=(1, *member), chunk=(1, 1, *slab)
        )

    def write(self, member: int, values: np.ndarray) -> None:
        self._array.write_shard((member, *[0] * values.ndim), values[None])


def write_coefficients(
    draft: Draft,
    source: Snapshots,
    scales: dict[str, float],
    chronos: np.ndarray,
    split: np.ndarray,
) -> None:
    """Write the small arrays that every modal store has. `scales` maps each field to its scale."""
    write_axes(draft, source.times, source.coordinates)
    draft.put("mode", ["mode"], np.arange(1, chronos.shape[1] + 1))
    draft.put("field", ["field"], list(scales))
    draft.put("scale", ["field"], np.array(list(scales.values()), np.float64))
    draft.put("chronos", ["time", "mode"], chronos)
    draft.put("split", ["time"], split.astype(np.int8))
