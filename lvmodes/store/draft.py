"""A store while it is being written, and the journal from which a stopped run resumes."""

import json
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lvmodes import __version__
from lvmodes.errors import ResourceError
from lvmodes.resources import format_size
from lvmodes.store.array import StoredArray
from lvmodes.store.fingerprint import Fingerprint, digest_of_file
from lvmodes.store.group import FORMAT_VERSION, Record, write_record
from lvmodes.store.tiling import Shape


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
    """The folder `path` appears with the first array, marked as unfinished."""

    def __init__(self, path: Path, request: Request, workers: int) -> None:
        self.path, self._request, self._workers = path, request, workers
        self._arrays: dict[str, StoredArray] = {}
        self._journal = path / "journal.jsonl"
        self._journal_lock = threading.Lock()
        self._resumed: dict[Path, str] = {}

    def __getitem__(self, name: str) -> StoredArray:
        return self._arrays[name]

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
        if not self._arrays:
            record = self._record(finished=False)
            self.path.mkdir(exist_ok=True)
            write_record(self.path, record, {})
        self._arrays[name] = StoredArray.create(self.path / name, dims, shape, dtype, shard, chunk)
        return self._arrays[name]

    def put(self, name: str, dims: Sequence[str], values: ArrayLike) -> None:
        """Write a small array whole."""
        values = np.asarray(values)
        array = self.create(name, dims, values.shape, values.dtype, values.shape, values.shape)
        array.write_shard([0] * values.ndim, values)

    def log(self, step: int, shards: Sequence[Path], facts: Any) -> None:
        """Note that `step` wrote `shards`. Only success is recorded: a full disk takes no note."""
        files = {
            str(shard.relative_to(self.path)): self._arrays[shard.parent.name].written[shard]
            for shard in shards
        }
        with self._journal_lock, self._journal.open("a") as journal:
            # The leading newline parts this entry from one that a kill cut short.
            journal.write("\n" + json.dumps({"step": step, "files": files, "facts": facts}))

    def logged(self) -> dict[int, Any]:
        """The facts of each step of an earlier run whose shards are still intact."""
        lines = self._journal.read_bytes().splitlines() if self._journal.exists() else []
        steps = {}
        for line in lines:
            try:
                entry = json.loads(line)
                files = {self.path / name: digest for name, digest in entry["files"].items()}
                if all(digest_of_file(file) == digest for file, digest in files.items()):
                    steps[entry["step"]] = entry["facts"]
                    self._resumed |= files
            except (ValueError, FileNotFoundError):
                continue
        return steps

    def finish(self, results: Record) -> Record:
        """Mark the store as whole, with `results` in its record."""
        known = dict(self._resumed)
        for array in self._arrays.values():
            known |= array.written
        files = [file for array in self._arrays.values() for file in array.files()]
        contents = Fingerprint(files, self._workers, self.path, known=known)
        record = self._record(finished=True) | {
            "arrays": list(self._arrays),
            "contents": {"digest": contents.digest, "stamp": contents.stamp},
            "results": results,
        }
        write_record(self.path, record, self._arrays)
        self._journal.unlink(missing_ok=True)
        return record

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
