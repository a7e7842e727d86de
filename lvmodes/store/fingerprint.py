"""Fingerprints of sets of files, which survive a copy and change with any byte."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash

from lvmodes.parallel import ordered_map


def digest_of(*pieces: Any) -> str:
    """The 128-bit XXH3 hash of the bytes of `pieces`, taken end to end."""
    hasher = xxhash.xxh3_128()
    for piece in pieces:
        hasher.update(piece)
    return hasher.hexdigest()


def digest_of_file(path: Path) -> str:
    with path.open("rb", buffering=0) as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


class Fingerprint:
    """The fingerprint of `files`, whose paths below `root` (else their common folder) count too.

    The digest reads every byte. The stamp only asks the file system for sizes and change times,
    and while it equals the stamp in `earlier`, so does the digest: a rerun reads nothing.
    """

    def __init__(
        self,
        files: Sequence[Path],
        workers: int = 1,
        root: Path | None = None,
        earlier: Mapping[str, Any] | None = None,
        known: Mapping[Path, str] | None = None,
    ) -> None:
        self.files, self.root = files, root
        base = root or Path(os.path.commonpath([file.absolute().parent for file in files]))
        skipped = len(base.absolute().parts)
        self._labels = ["/".join(file.absolute().parts[skipped:]) for file in files]
        self._workers, self._earlier, self._known = workers, earlier, dict(known or {})
        stats = [file.stat() for file in files]
        changes = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        self.stamp = digest_of(repr(sorted(zip(self._labels, changes, strict=True))).encode())

    def learn(self, digests: Mapping[Path, str]) -> None:
        """Take digests that were found beside another read, while the files were in the cache."""
        self._known |= digests

    def read(self, file: Path) -> str:
        """The digest of one file."""
        if file not in self._known:
            self._known[file] = digest_of_file(file)
        return self._known[file]

    @cached_property
    def digest(self) -> str:
        if self._earlier and self._earlier["stamp"] == self.stamp:
            return self._earlier["digest"]
        unread = [file for file in self.files if file not in self._known]
        if unread:
            list(ordered_map(self.read, unread, self._workers))
        digests = map(self.read, self.files)
        return digest_of(repr(sorted(zip(self._labels, digests, strict=True))).encode())

    def matches(self, earlier: Mapping[str, Any]) -> bool:
        return bool(earlier["stamp"] == self.stamp or earlier["digest"] == self.digest)

    def describe(self) -> dict[str, Any]:
        """What a store records. Folder names stay out: they can carry a patient's name."""
        names = (
            [self.root.resolve().name]
            if self.root
            else [*dict.fromkeys(file.name for file in self.files)]
        )
        return {"names": names, "digest": self.digest, "stamp": self.stamp}
