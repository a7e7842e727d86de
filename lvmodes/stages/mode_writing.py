"""The second pass of a linear decomposition: its modes are weighted sums of the snapshots."""

import math

import numpy as np

from lvmodes.fields import quantity_of
from lvmodes.modal.columns import in_runs, picked, placed
from lvmodes.modal.pod import Expansion, combine
from lvmodes.modal.scores import ghost_error
from lvmodes.stages.streaming import SlabStream
from lvmodes.store.draft import Draft
from lvmodes.store.fingerprint import digest_of
from lvmodes.store.modes import FieldStack


def write_modes(
    draft: Draft, stream: SlabStream, center: str, found: Expansion
) -> dict[str, np.ndarray]:
    """Write the centres and the modes.

    Returns, for each quantity, the squared error of each rebuilt snapshot at its ghost nodes.
    """
    weights, chronos, scales = found.weights, found.chronos, found.scales
    source, centring, rank = stream.source, stream.centring, len(weights)
    size = 4 * (rank + centring.count) * len(stream.fields) * math.prod(source.shape)
    fluid_share = np.mean(source.read_mask(times=slice(0, 1)))
    draft.require_space(size * fluid_share, "keep fewer modes")
    layout = (source, stream.fields, stream.slab)
    shapes = FieldStack(draft, "modes", ("mode", rank), *layout)
    centres = None
    if center == "mean":
        centres = FieldStack(draft, "mean", None, *layout)
    elif center == "phase":
        centres = FieldStack(draft, "phase_mean", ("phase", centring.count), *layout)
        draft.put("phase_number", ["time"], centring.membership.argmax(axis=1))
    on_snapshots = centring.on_snapshots(weights)
    # On another node a pair of equal singular values can give other modes, which must not mix.
    basis = digest_of(weights.tobytes(), chronos.tobytes(), repr(stream.slab).encode())

    def write_slab(slab: int) -> np.ndarray:
        region, mask = stream.regions[slab], stream.mask(slab)
        ever_ghost = ~mask.all(axis=0)
        errors, shards = {quantity: np.zeros(len(mask)) for quantity in scales}, []
        for field in stream.fields:
            scale = scales[quantity_of(field)]
            values, columns = stream.block(field, slab)
            rows = np.vstack([on_snapshots / scale, centring.averaging], dtype=found.precision)
            combined = placed(combine(rows, values), columns, mask.shape[1])
            shards.append(shapes.write(field, region, combined[:rank]))
            if centres:
                shards.append(centres.write(field, region, combined[rank:]))
            swept = in_runs(ever_ghost & (combined != 0).any(axis=0))
            amplitudes = np.hstack([scale * chronos, centring.membership], dtype=np.float32)
            rebuilt = amplitudes @ picked(combined, swept)
            errors[quantity_of(field)] += ghost_error(rebuilt, picked(mask, swept))
        table = np.array(list(errors.values()))
        draft.log(shards, {slab: {"basis": basis, "errors": table.tolist()}})
        return table

    logged = draft.logged(lambda facts: facts["basis"] == basis)
    by_slab = {slab: np.array(facts["errors"]) for slab, facts in logged.items()}
    missing = [slab for slab in range(len(stream.regions)) if slab not in by_slab]
    by_slab |= dict(zip(missing, stream.map("Building modes", write_slab, missing), strict=True))
    total = np.sum([by_slab[slab] for slab in sorted(by_slab)], axis=0)
    return dict(zip(scales, total, strict=True))
