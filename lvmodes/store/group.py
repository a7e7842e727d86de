"""A finished store of ours: its record and its arrays."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from lvmodes.errors import DataError, UsageError
from lvmodes.fields import AXES
from lvmodes.store.array import METADATA, StoredArray, damaged, read_metadata
from lvmodes.store.fingerprint import Fingerprint
from lvmodes.tiling import slabs

FORMAT_VERSION = 1
_KEYS = (
    "kind",
    "command",
    "settings",
    "seed",
    "versions",
    "inputs",
    "arrays",
    "contents",
    "results",
)
Record = dict[str, Any]
StorePath = str | os.PathLike[str]


class Store:
    """Opens only if the store is finished, of a known format version, and of `kind`."""

    def __init__(self, path: StorePath, kind: str) -> None:
        self.path = Path(path)
        require_group(self.path)
        record = own_record(self.path)
        if record is None:
            raise DataError(f"{self.path} is not {_store_of(kind)} as lvmodes writes it.")
        if record["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{self.path} has store format {record['format_version']}, and this lvmodes "
                f"reads up to {FORMAT_VERSION}. Upgrade lvmodes."
            )
        if not record["finished"]:
            raise _unfinished(self.path)
        if record["kind"] != kind:
            raise UsageError(
                f"{self.path} is {_store_of(record['kind'])}, made by {record['command']}; "
                f"this command takes {_store_of(kind)}."
            )
        self.record = record
        self._arrays = {name: StoredArray.open(self.path / name) for name in record["arrays"]}

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> StoredArray:
        array = self._arrays[name]
        if array is None:
            raise damaged(self.path / name, "was rewritten by another program")
        return array

    def coordinates(self) -> dict[str, np.ndarray]:
        return {axis: self[axis].read() for axis in AXES if axis in self}

    def fingerprint(self, workers: int = 1, verify: bool = False) -> Fingerprint:
        """An error if a file has changed. Unless told to `verify`, unchanged dates are trusted."""
        files = [file for name in self._arrays for file in self[name].files()]
        contents = self.record["contents"]
        try:
            found = Fingerprint(files, workers, self.path, earlier=None if verify else contents)
        except FileNotFoundError as error:
            raise damaged(error.filename, "is missing") from None
        if found.digest != contents["digest"]:
            for name in self._arrays:  # name the file, if its own checksums show the change
                for shard in slabs(self[name].shape, self[name].shard):
                    self[name].read(shard)
            raise damaged(self.path, "has changed since it was written")
        return found


def _store_of(kind: str) -> str:
    return f"{'an' if kind.startswith(tuple('aeiou')) else 'a'} {kind.removesuffix('s')} store"


def draft_path(path: Path) -> Path:
    """Where the store `path` lies until it is whole."""
    return path.parent / f"{path.name}.partial"


def is_store(path: Path) -> bool:
    """Finished or not, and whoever wrote it."""
    return draft_path(path).exists() or any(
        (path / name).is_file() for name in (METADATA, ".zgroup")
    )


def require_group(path: Path) -> None:
    if not path.exists():
        if draft_path(path).exists():
            raise _unfinished(path)
        raise UsageError(f"{path} does not exist.")
    if not ((path / METADATA).is_file() or (path / ".zgroup").is_file()):
        raise DataError(
            f"{path} is not a Zarr store. To make one from solver files, run lvmodes interpolate."
        )


def own_record(path: Path) -> Record | None:
    """The record of a store that lvmodes wrote, finished or not; else None."""
    if not (path / METADATA).is_file():
        return None
    record = read_metadata(path).get("attributes", {}).get("lvmodes")
    if not isinstance(record, dict):
        return None
    finished = record.get("finished") and record.get("format_version") == FORMAT_VERSION
    if not {"format_version", *(_KEYS if finished else ["finished"])} <= set(record):
        raise damaged(path / METADATA, "lacks part of its record")
    # xarray copies our record into the stores that users derive from ours, but not our encoding.
    current = record["format_version"] <= FORMAT_VERSION
    if record["finished"] and current and _derived(path):
        return None
    return record


def group_metadata(record: Record, arrays: dict[str, StoredArray]) -> bytes:
    """The content of the group's zarr.json. It repeats the arrays', as xarray expects."""
    members = {name: array.metadata for name, array in arrays.items()}
    metadata = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": {"lvmodes": record},
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": members},
    }
    return json.dumps(metadata, allow_nan=False).encode()


def _derived(path: Path) -> bool:
    present = [array for array in path.iterdir() if (array / METADATA).is_file()]
    return bool(present) and not any(StoredArray.open(array) for array in present)


def _unfinished(path: Path) -> DataError:
    return DataError(
        f"{path} is unfinished: the command that writes it is still running, or was stopped. "
        "Rerun that command to resume."
    )
