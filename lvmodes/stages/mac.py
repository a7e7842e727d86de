"""`lvmodes mac`: how alike the modes of one store are, or those of two."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lvmodes.errors import DataError
from lvmodes.fields import quantity_of
from lvmodes.modal.centring import Centring
from lvmodes.modal.gram import DenseGram
from lvmodes.modal.mac import (
    mac_matrix,
    off_diagonal,
    orthogonality,
    redundant_pairs,
    subspace_angles,
)
from lvmodes.parallel import ordered_map
from lvmodes.progress import track
from lvmodes.resources import Resources
from lvmodes.stages.results import ScoredResult
from lvmodes.store.group import StorePath
from lvmodes.store.modes import Modes
from lvmodes.store.snapshots import same_grid
from lvmodes.tiling import Region, slab_shape, slabs

_SLAB_NODES = 65536
_UNLIKE_SCALES = 3
CAVEATS = {
    "center": ("centring", "Modes also have to carry whatever mean was not removed."),
    "mode_definition": ("mode definition", "Modes differ by that alone."),
    "split": ("split", "The errors refer to different snapshots."),
}


@dataclass(frozen=True)
class ModePair:
    """Two modes, numbered from 1, and their MAC."""

    mode: int
    other_mode: int
    mac: float


@dataclass(frozen=True, kw_only=True)
class MacResult(ScoredResult):
    """With two stores, `mac` has a row per mode of the first and a column per mode of `other`."""

    cosine: bool  # every figure here uses the root of the MAC
    rank: int
    live_modes: int
    mac: np.ndarray
    orthogonality: float  # O, over the live modes
    largest_mac: float  # between two different live modes
    chronos_orthogonality: float  # O of the live modes' chronos, over the training snapshots
    redundant_pairs: list[ModePair]
    other: "MacResult | None" = None  # the second store by itself
    matches: list[ModePair] | None = None  # for each live mode, the most alike in `other`
    subspace_angles: np.ndarray | None = None  # degrees, rising


def mac(
    store: StorePath,
    other: StorePath | None = None,
    *,
    cosine: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
) -> MacResult:
    """Measure the orthogonality of a modal store's modes, and match them with those of `other`.

    MAC_ij = (a_i . b_j)^2 / (|a_i|^2 |b_j|^2); `cosine` takes its root.
    """
    resources = Resources.granted(workers, memory)
    first = Modes(store)
    if other is None:
        return _alone(first, _products([first], resources), cosine)
    second = Modes(other)
    _require_same_space(first, second)
    products = _products([first, second], resources)
    size = first.rank
    cross = mac_matrix(products, cosine)[:size, size:]
    best = np.where(second.live, cross, -1).argmax(axis=1).tolist()
    live = np.concatenate([first.live, second.live])
    # The second store's own figures hold in its own scales.
    same_scales = np.ptp(_scales_of(second, first) / first.scales) == 0
    own = products[size:, size:] if same_scales else _products([second], resources)
    return replace(
        _alone(first, products[:size, :size], cosine),
        notes=differences(first, second) + _unlike_scales(first, second),
        mac=cross,
        other=_alone(second, own, cosine),
        matches=_pairs([(i, j) for i, j in enumerate(best) if first.live[i]], cross),
        subspace_angles=subspace_angles(products[np.ix_(live, live)], first.live.sum()),
    )


def _alone(modes: Modes, products: np.ndarray, cosine: bool) -> MacResult:
    matrix = mac_matrix(products, cosine)
    among_live = matrix[np.ix_(modes.live, modes.live)]
    chronos = modes.chronos[: modes.results["split"][0], modes.live].astype(np.float64)
    redundant = redundant_pairs(mac_matrix(products) * np.outer(modes.live, modes.live))
    return MacResult(
        store=modes.path,
        notes=[],
        scores=modes.results["scores"],
        cosine=cosine,
        rank=modes.rank,
        live_modes=len(among_live),
        mac=matrix,
        orthogonality=orthogonality(among_live),
        largest_mac=float(off_diagonal(among_live).max(initial=0)),
        chronos_orthogonality=orthogonality(mac_matrix(chronos.T @ chronos, cosine)),
        redundant_pairs=_pairs(redundant, matrix),
    )


def _products(stores: Sequence[Modes], resources: Resources) -> np.ndarray:
    """The inner products of all the modes, with each field in the first store's scale."""
    first, count = stores[0], sum(modes.rank for modes in stores)
    factors = [_scales_of(modes, first) / first.scales for modes in stores]
    per_node, matrix = 12 * count, 8 * count**2
    room = (resources.array_memory - 5 * matrix) // per_node
    slab = slab_shape(first.slab, int(np.clip(room, 1, _SLAB_NODES)))
    workers = resources.workers_within(
        shared=matrix,
        each=4 * matrix + per_node * math.prod(slab),
        job=f"Comparing {count} modes",
        remedy="keep fewer modes",
    )

    def of_slab(region: Region) -> np.ndarray:
        total = np.zeros((count, count))
        for index, field in enumerate(first.fields):
            rows = np.vstack([m.read(field, region).reshape(m.rank, -1) for m in stores])
            scale = np.repeat([factor[index] for factor in factors], [m.rank for m in stores])
            total += DenseGram.of(rows, Centring.none(count)).matrix * np.outer(scale, scale)
        return total

    regions, products = slabs(first.shape, slab), np.zeros((count, count))
    with track("Comparing modes", len(regions)) as advance:
        for partial in ordered_map(of_slab, regions, workers, resources.workers):
            products += partial
            advance(1)
    return products


def _scales_of(modes: Modes, order: Modes) -> np.ndarray:
    return modes.scales[[modes.fields.index(field) for field in order.fields]]


def _unlike_scales(first: Modes, second: Modes) -> list[str]:
    ratios = _scales_of(second, first) / first.scales
    if (factor := ratios.max() / ratios.min()) < _UNLIKE_SCALES:
        return []
    large, small = (quantity_of(first.fields[i]) for i in (ratios.argmax(), ratios.argmin()))
    return [
        f"Beside the {small}, the {large} is {factor:.3g} times as large in {second.path.name} as "
        f"in {first.path.name}, whose scales the MAC uses. Check that both have the same units."
    ]


def _pairs(indices: Sequence[tuple[int, int]], matrix: np.ndarray) -> list[ModePair]:
    return [ModePair(i + 1, j + 1, float(matrix[i, j])) for i, j in indices]


def _require_same_space(first: Modes, second: Modes) -> None:
    if set(first.fields) != set(second.fields):
        raise DataError(
            f"{first.path} has modes of {','.join(first.fields)} and {second.path} of "
            f"{','.join(second.fields)}. Make both with the same --fields."
        )
    if not same_grid(first.coordinates, second.coordinates):
        raise DataError(
            f"{first.path} and {second.path} lie on different grids. Interpolate both runs with "
            "the same --bounds and --shape."
        )


def differences(first: Modes, second: Modes) -> list[str]:
    """What keeps the figures of two stores from being comparable."""
    return [
        f"The {name} differs: {first.results[key]} in {first.path.name}, "
        f"{second.results[key]} in {second.path.name}. {consequence}"
        for key, (name, consequence) in CAVEATS.items()
        if key in first.results.keys() & second.results
        and first.results[key] != second.results[key]
    ]
