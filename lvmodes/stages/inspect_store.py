"""`inspect` on a store: its arrays, where it came from, and whether it is whole."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from lvmodes.errors import DataError
from lvmodes.parallel import ordered_map
from lvmodes.progress import track
from lvmodes.resources import Resources
from lvmodes.spacing import gap_limits
from lvmodes.stages.inspect import Inspection
from lvmodes.store import snapshots
from lvmodes.store.group import Store, own_record, require_group
from lvmodes.store.opening import open_snapshots
from lvmodes.tiling import slabs

_PROVENANCE = ("format_version", "command", "settings", "seed", "versions", "inputs")


@dataclass(frozen=True, kw_only=True)
class StoreInspection(Inspection):
    kind: str | None = None
    period: float | None = None
    axes: list[str] | None = None  # those of `shape`: a latent grid may lack any one
    arrays: dict[str, dict[str, int]] = field(
        default_factory=dict
    )  # the sizes of each's dimensions
    provenance: dict[str, Any] | None = None  # None if another program wrote the store


def inspect_store(path: Path, verify: bool, resources: Resources) -> StoreInspection:
    facts: dict[str, Any] = {"notes": []}
    problems: list[str] = []
    try:
        require_group(path)
        facts["disk"] = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
        reads = _describe(path, facts, resources)
        if verify:
            problems += _failures(reads, resources.workers)
        if "provenance" in facts and not problems:
            store = Store(path, facts["kind"])
            store.fingerprint(resources.workers, verify=verify)
    except DataError as error:
        problems.append(str(error))
    return StoreInspection(store=path, problems=problems, verified=verify, **facts)


def _describe(path: Path, facts: dict[str, Any], resources: Resources) -> list[Callable[[], Any]]:
    """Fill `facts`, and return calls that together read every chunk."""
    if (record := own_record(path)) is None:
        source = open_snapshots(path, resources.workers)
        times, coordinates = source.times, source.coordinates
        sizes = {"time": len(times)} | dict(zip(coordinates, source.shape, strict=True))
        results = {
            "fields": source.fields,
            "period": source.period,
            "time_is_step": source.time_is_step,
        }
        facts |= {"kind": snapshots.KIND, "arrays": dict.fromkeys(source.fields, sizes)}
        step = max(resources.array_memory // (16 * resources.workers * math.prod(source.shape)), 1)
        cuts = [slice(start, start + step) for start in range(0, len(times), step)]
        reads = [partial(source.read, name, times=cut) for name in source.fields for cut in cuts]
    else:
        facts |= {"kind": record["kind"], "provenance": {key: record[key] for key in _PROVENANCE}}
        store, results = Store(path, record["kind"]), record["results"]
        arrays = {name: store[name] for name in record["arrays"]}
        facts["arrays"] = {name: array.sizes for name, array in arrays.items()}
        facts["notes"] = results.get("notes", [])
        times, coordinates = store["time"].read(), store.coordinates()
        if "field" in store:
            results = results | {"fields": store["field"].read().tolist()}
        reads = [
            partial(a.read, shard) for a in arrays.values() for shard in slabs(a.shape, a.shard)
        ]
    facts |= {key: results.get(key) for key in ("fields", "period", "time_is_step")}
    facts |= {"times": times.tolist(), "gaps": gap_limits(times)}
    facts["axes"] = list(coordinates)
    facts["shape"] = [len(nodes) for nodes in coordinates.values()]
    facts["bounds"] = [float(end) for nodes in coordinates.values() for end in nodes[[0, -1]]]
    return list(reads)


def _failures(reads: list[Callable[[], Any]], workers: int) -> list[str]:
    def attempt(read: Callable[[], Any]) -> str | None:
        try:
            read()
        except DataError as error:
            return str(error)
        return None

    failures = []
    with track("Reading chunks", len(reads)) as advance:
        for failure in ordered_map(attempt, reads, workers):
            failures += [failure] if failure else []
            advance(1)
    return list(dict.fromkeys(failures))
