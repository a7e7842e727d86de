"""The right to write into a draft, which the next run takes away.

A run's files pass through a folder with a name of its own. Renaming that folder shuts out all of
the run's writers at once, even Dask workers that outlive it on other nodes.
"""

import json
import os
import platform
import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_PREFIX = "run-"
_JOURNAL, _UNPLACED = ".jsonl", ".new"


class Lease:
    """Its folder holds the journals and checkpoints of all the runs so far."""

    def __init__(self, draft: Path) -> None:
        self.folder = draft / f"{_PREFIX}{uuid.uuid4().hex}"

    def take(self) -> None:
        for earlier in _folders(self.folder.parent):
            earlier.rename(self.folder)
        self.folder.mkdir(exist_ok=True)
        for unplaced in self.folder.glob(f"*{_UNPLACED}"):
            unplaced.unlink()

    def give_up(self) -> None:
        if self.folder.exists():
            self.folder.rename(Lease(self.folder.parent).folder)

    @classmethod
    def clear(cls, draft: Path) -> None:
        """Shut out all writers, and remove what a resumed run would need."""
        # It makes no folder: in a draft without a record, a kill would leave that as a stranger's.
        for earlier in _folders(draft):
            shutil.rmtree(earlier.rename(cls(draft).folder))

    def place(self, file: Path, pieces: Sequence[bytes]) -> None:
        """Make `file` hold `pieces`, in one step."""
        unplaced = self.folder / f"{uuid.uuid4().hex}{_UNPLACED}"
        with unplaced.open("wb") as stream:
            stream.writelines(pieces)
        unplaced.replace(file)

    def note(self, entry: Any) -> None:
        # A journal for each process: appending from several nodes is not safe on NFS.
        name = f"{self.folder.name}-{platform.node()}-{os.getpid()}{_JOURNAL}"
        with (self.folder / name).open("a") as journal:
            # The leading newline parts this entry from one that a full disk cut short.
            journal.write("\n" + json.dumps(entry))

    def entries(self, *, own: bool) -> Iterator[Any]:
        """What this run has noted, or else all runs."""
        for journal in self.folder.glob(f"{self.folder.name * own}*{_JOURNAL}"):
            for line in journal.read_bytes().splitlines():
                try:
                    yield json.loads(line)
                except ValueError:
                    continue


def _folders(draft: Path) -> list[Path]:
    return list(draft.glob(_PREFIX + "[0-9a-f]" * 32))
