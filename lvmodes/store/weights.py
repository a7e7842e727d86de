"""A network's weights as one plain array, `weights`, with the name and shape of each part."""

import math
from collections.abc import Mapping

import numpy as np

from lvmodes.store.array import StoredArray
from lvmodes.store.draft import Draft

Layout = dict[str, list[int]]

_CHUNK_VALUES = 4_000_000


def write_weights(draft: Draft, weights: Mapping[str, np.ndarray]) -> Layout:
    """Write real arrays end to end in float32. Keep the returned layout in the results."""
    flat = np.concatenate([part.ravel() for part in weights.values()], dtype=np.float32)
    chunk = (min(len(flat), _CHUNK_VALUES),)
    array = draft.create("weights", ["weight"], flat.shape, flat.dtype, flat.shape, chunk)
    array.write_shard([0], flat)
    return {name: list(part.shape) for name, part in weights.items()}


def read_weights(array: StoredArray, layout: Layout) -> dict[str, np.ndarray]:
    ends = np.cumsum([math.prod(shape) for shape in layout.values()])
    parts = zip(layout.items(), np.split(array.read(), ends[:-1]), strict=True)
    return {name: part.reshape(shape) for (name, shape), part in parts}
