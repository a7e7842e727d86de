"""A store while it is being written, and the journal from which a stopped run resumes."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lvmodes import __version__
from lvmodes.errors import ResourceError
from lvmodes.parallel import Crew, Scheduler, crew_of, ordered_map
from lvmodes.resources import Resources, format_size
from lvmodes.store.array import METADATA, StoredArray
from lvmodes.store.checkpoint import Checkpoint
from lvmodes.store.fingerprint import Fingerprint, digest_of_file
from lvmodes.store.group import FORMAT_VERSION, Record, group_metadata
from lvmodes.store.lease import Lease
from lvmodes.tiling import Shape


@dataclass(frozen=True)
class Request:
    """All that decides the content of a store. Workers, memory and device are no part of it."""

    command: str
    kind: str
    settings: dict[str, Any]  # as JSON gives them back: lists, not tuples
    inputs: Fingerprint
    packages: tuple[str, ...] = ("numpy",)  # whose versions are recorded
    other_inputs: tuple[Path, ...] = ()  # also read; the settings must hold their digests


class Draft:
    """The folder `path` appears with the first array or checkpoint, marked as unfinished.

    `lock` is the file that keeps other commands out.
    """

    def __init__(self, path: Path, request: Request, workers: int, lock: Path) -> None:
        self.path, self._request, self._workers, self._lock = path, request, workers, lock
        self.lease, self.begun = Lease(path), False
        self._arrays: dict[str, StoredArray] = {}
        self._resumed: dict[Path, str] = {}
        if path.exists():
            self.lease.take()

    def __getitem__(self, name: str) -> StoredArray:
        return self._arrays[name]

    def __getstate__(self) -> dict[str, Any]:
        """A Dask worker needs no list of the inputs."""
        return vars(self) | {"_request": None, "_resumed": {}}

    def crew(self, scheduler: Scheduler, resources: Resources) -> AbstractContextManager[Crew]:
        """Those who will fill this draft."""
        return crew_of(scheduler, resources, [self._request.inputs.files[0], self._lock])

    def checkpoint(self, name: str) -> Checkpoint:
        """It lasts from run to run, until the draft is finished."""
        self._begin()
        return Checkpoint(self.lease.folder / f"{name}.npz")

    def require_space(self, size: float, remedy: str) -> None:
        """Refuse at once if a store of about `size` bytes cannot fit on the disk."""
        present = sum(file.stat().st_size for file in self.path.glob("*/c.*"))
        free = shutil.disk_usage(self.path.parent).free + present
        if size > free:
            raise ResourceError(
                f"{self.path.with_suffix('')} would take about {format_size(size)}, but its disk "
                f"has {format_size(free)} free. Write it elsewhere with -o, or {remedy}."
            )

    def create(
        self,
        name: str,
        dims: Sequence[str],
        shape: Shape,
        dtype: DTypeLike,
        shard: Shape,
        chunk: Shape,
    ) -> StoredArray:
        self._begin()
        array = StoredArray.create(self.path / name, dims, shape, dtype, shard, chunk, self.lease)
        self._arrays[name] = array
        return array

    def put(self, name: str, dims: Sequence[str], values: ArrayLike) -> None:
        """Write a small array whole."""
        values = np.asarray(values)
        array = self.create(name, dims, values.shape, values.dtype, values.shape, values.shape)
        array.write_shard([0] * values.ndim, values)

    def log(self, shards: Sequence[Path], steps: Mapping[int, Any]) -> None:
        """Note the facts of the `steps` that wrote `shards`. A failure leaves no note."""
        files = {
            str(shard.relative_to(self.path)): self._arrays[shard.parent.name].written[shard]
            for shard in shards
        }
        self.lease.note({"files": files, "steps": list(steps.items())})

    def logged(self, wanted: Callable[[Any], bool] = lambda facts: True) -> dict[int, Any]:
        """The facts of each step of an earlier run whose shards are still intact."""

        def intact(entry: Record) -> dict[Path, str]:
            files = {self.path / name: digest for name, digest in entry["files"].items()}
            same = all(file.exists() and digest_of_file(file) == files[file] for file in files)
            return files if same else {}

        entries = [e for e in self.lease.entries(own=False) if wanted(e["steps"][0][1])]
        steps: dict[int, Any] = {}
        for entry, files in zip(entries, ordered_map(intact, entries, self._workers), strict=True):
            if files:
                steps.update(entry["steps"])
                self._resumed |= files
        return steps

    def finish(self, results: Record) -> None:
        """Mark the store as whole, with `results` in its record."""
        known = self._resumed | self._journalled()
        for array in self._arrays.values():
            known |= array.written
        files = [file for array in self._arrays.values() for file in array.files()]
        contents = Fingerprint(files, self._workers, self.path, known=known)
        record = self._record(finished=True) | {
            "arrays": list(self._arrays),
            "contents": {"digest": contents.digest, "stamp": contents.stamp},
            "results": results,
        }
        self.lease.place(self.path / METADATA, [group_metadata(record, self._arrays)])

    def _begin(self) -> None:
        if self.begun:
            return
        unfinished, self.begun = group_metadata(self._record(finished=False), {}), True
        if self.path.exists():
            self.lease.place(self.path / METADATA, [unfinished])
        else:  # the record comes first, since it marks the folder as ours
            self.path.mkdir()
            unplaced = self.path / f"{METADATA}.new"
            unplaced.write_bytes(unfinished)
            unplaced.replace(self.path / METADATA)
            self.lease.take()

    def _journalled(self) -> dict[Path, str]:
        """The digests of this run's shards. Dask may run a task twice, and its nodes may differ."""
        digests: dict[str, set[str]] = {}
        for entry in self.lease.entries(own=True):
            for name, digest in entry["files"].items():
                digests.setdefault(name, set()).add(digest)
        return {self.path / name: min(found) for name, found in digests.items() if len(found) == 1}

    def _record(self, finished: bool) -> Record:
        request = self._request
        return {
            "format_version": FORMAT_VERSION,
            "kind": request.kind,
            "finished": finished,
            "command": request.command,
            "settings": request.settings,
            "seed": request.settings.get("seed"),
            "versions": {"lvmodes": __version__} | {p: version(p) for p in request.packages},
            "inputs": request.inputs.describe(),
        }
