"""Zarr v3 arrays in the one encoding that lvmodes writes: shards of LZ4 chunks with CRC-32C.

Chunks are decoded here, straight into the caller's array, for two reasons. Zarr libraries give
the fill value for a missing or empty shard, where this reader raises. And they read a slab over
all time at a fraction of the speed (docs/performance.md).
"""

import itertools
import json
import math
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, blosc
from numpy.typing import DTypeLike

from lvmodes.errors import DataError
from lvmodes.store.fingerprint import digest_of
from lvmodes.store.lease import Lease
from lvmodes.tiling import Region, Shape

METADATA = "zarr.json"
_INDEX_DTYPE = np.dtype("<u8")  # per chunk: its offset in the shard, then its length
_NO_CHUNK = 2**64 - 1
_CHECKSUM_BYTES = 4
_COMPRESSION_LEVEL = 5

blosc.use_threads = False  # the callers are parallel already


class _Overlap(NamedTuple):
    """Where one chunk meets a region, along one axis."""

    position: int  # this axis's term of the chunk's number within its shard
    in_chunk: slice
    in_region: slice


class StoredArray:
    """One array of a store. A shard is one file, written whole, by one writer."""

    def __init__(self, path: Path, metadata: dict[str, Any], lease: Lease | None = None) -> None:
        self.path, self.metadata, self._lease = path, metadata, lease
        self.shape: Shape = tuple(metadata["shape"])
        self.dtype = np.dtype(
            object if metadata["data_type"] == "string" else metadata["data_type"]
        )
        self.shard: Shape = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
        self.chunk: Shape = tuple(metadata["codecs"][0]["configuration"]["chunk_shape"])
        self._chunks_per_shard = [s // c for s, c in zip(self.shard, self.chunk, strict=True)]
        self._index_bytes = 2 * _INDEX_DTYPE.itemsize * math.prod(self._chunks_per_shard)
        self.written: dict[Path, str] = {}  # the digest of each shard that this object wrote

    @classmethod
    def create(
        cls,
        path: Path,
        dims: Sequence[str],
        shape: Shape,
        dtype: DTypeLike,
        shard: Shape,
        chunk: Shape,
        lease: Lease,
    ) -> "StoredArray":
        """Write the metadata. `shard` is rounded up to whole chunks.

        The shards of a stopped run stay, unless it had other memory and so another layout.
        """
        chunk = tuple(max(size, 1) for size in chunk)
        shard = tuple(max(-(-s // c), 1) * c for s, c in zip(shard, chunk, strict=True))
        name = "string" if np.dtype(dtype).kind in "OU" else np.dtype(dtype).name
        metadata = _metadata(dims, shape, name, shard, chunk)
        file, text = path / METADATA, json.dumps(metadata).encode()
        if file.exists() and file.read_bytes() != text:
            shutil.rmtree(path)
        path.mkdir(exist_ok=True)
        lease.place(file, [text])
        return cls(path, metadata, lease)

    @classmethod
    def open(cls, path: Path) -> "StoredArray | None":
        """The array at `path`, or None if another program encoded it."""
        found = read_metadata(path)
        try:
            array = cls(path, found)
            ours = _metadata((), array.shape, found["data_type"], array.shard, array.chunk)
        except (KeyError, TypeError):
            return None
        return (
            array
            if all(found[key] == ours[key] for key in ("codecs", "chunk_key_encoding"))
            else None
        )

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.metadata["dimension_names"], self.shape, strict=True))

    def files(self) -> list[Path]:
        """The metadata file and every shard that the whole array must have."""
        counts = (-(-size // shard) for size, shard in zip(self.shape, self.shard, strict=True))
        shards = itertools.product(*map(range, counts))
        return [self.path / METADATA, *(Path(self._shard_file(shard)) for shard in shards)]

    def write_shard(self, corner: Sequence[int], values: np.ndarray) -> Path:
        """Write all that one shard holds. `corner` is the index of its first element."""
        starts = (range(0, s, c) for s, c in zip(self.shard, self.chunk, strict=True))
        regions = (
            [slice(i, i + c) for i in axis] for axis, c in zip(starts, self.chunk, strict=True)
        )
        chunks = [self._encode(values[region]) for region in itertools.product(*regions)]
        lengths = np.array([len(chunk) for chunk in chunks])
        offsets = self._index_bytes + _CHECKSUM_BYTES + np.cumsum(lengths) - lengths
        index = np.column_stack([offsets, lengths]).astype(_INDEX_DTYPE).tobytes()
        pieces = [_with_checksum(index), *chunks]
        file = Path(self._shard_file([i // s for i, s in zip(corner, self.shard, strict=True)]))
        assert self._lease, "only a draft's arrays are written"
        self._lease.place(file, pieces)
        self.written[file] = digest_of(*pieces)
        return file

    def read(self, region: Region = ()) -> np.ndarray:
        """The values in a box of contiguous slices, one per leading axis."""
        padded = itertools.zip_longest(region, self.shape, fillvalue=slice(None))
        spans = [range(size)[cut] for cut, size in padded]  # type: ignore[arg-type]
        values = np.empty([len(span) for span in spans], self.dtype)
        axes = [self._overlaps(axis, span).items() for axis, span in enumerate(spans)]
        for shard in itertools.product(*axes):
            numbers, overlaps = zip(*shard, strict=True)
            self._read_shard(self._shard_file(numbers), overlaps, values)
        return values

    def _overlaps(self, axis: int, span: range) -> dict[int, list[_Overlap]]:
        """The chunks that meet `span`, by the number of their shard."""
        size, stride = self.chunk[axis], math.prod(self._chunks_per_shard[axis + 1 :])
        by_shard: dict[int, list[_Overlap]] = {}
        for start in range(span.start - span.start % size, span.stop, size) if span else ():
            shard, position = divmod(start // size, self._chunks_per_shard[axis])
            low, high = max(start, span.start), min(start + size, span.stop)
            in_region = slice(low - span.start, high - span.start)
            overlap = _Overlap(position * stride, slice(low - start, high - start), in_region)
            by_shard.setdefault(shard, []).append(overlap)
        return by_shard

    def _read_shard(
        self, file: str, overlaps: Sequence[list[_Overlap]], values: np.ndarray
    ) -> None:
        try:
            descriptor = os.open(file, os.O_RDONLY)
        except FileNotFoundError:
            raise damaged(file, "is missing") from None
        try:
            index_bytes = _read_checked(file, descriptor, 0, self._index_bytes + _CHECKSUM_BYTES)
            index = np.frombuffer(index_bytes, _INDEX_DTYPE).reshape(-1, 2)
            for chunk in itertools.product(*overlaps):
                positions, in_chunk, in_region = zip(*chunk, strict=True)
                encoded = _read_checked(file, descriptor, *index[sum(positions)].tolist())
                target = values[in_region]
                if self.dtype.hasobject:
                    target[...] = VLenUTF8().decode(encoded).reshape(self.chunk)[in_chunk]
                elif target.shape == self.chunk and target.flags.c_contiguous:
                    blosc.decompress(encoded, target)
                else:
                    whole = np.frombuffer(blosc.decompress(encoded), self.dtype)
                    target[...] = whole.reshape(self.chunk)[in_chunk]
        finally:
            os.close(descriptor)

    def _encode(self, values: np.ndarray) -> bytes:
        if values.shape != self.chunk:  # Zarr stores the chunks at an array's edge at full size
            missing = [
                (0, full - size) for full, size in zip(self.chunk, values.shape, strict=True)
            ]
            values = np.pad(values, missing, constant_values="" if self.dtype.hasobject else 0)
        values = np.ascontiguousarray(values, self.dtype)
        if self.dtype.hasobject:
            return _with_checksum(bytes(VLenUTF8().encode(values)))
        return _with_checksum(blosc.compress(values, b"lz4", _COMPRESSION_LEVEL, blosc.NOSHUFFLE))

    def _shard_file(self, numbers: Sequence[int]) -> str:
        return f"{self.path}/c.{'.'.join(map(str, numbers))}"


def read_metadata(path: Path) -> dict[str, Any]:
    """The content of the zarr.json in the folder `path`."""
    try:
        return dict(json.loads((path / METADATA).read_bytes()))
    except FileNotFoundError:
        raise damaged(path / METADATA, "is missing") from None
    except (ValueError, TypeError):
        raise damaged(path / METADATA, "is not valid JSON") from None


def damaged(file: Path | str, fault: str) -> DataError:
    return DataError(
        f"{file} {fault}: the store is damaged. Copy it again, or rerun the command that made it "
        "with --force."
    )


def _with_checksum(payload: bytes) -> bytes:
    return payload + google_crc32c.value(payload).to_bytes(_CHECKSUM_BYTES, "little")


def _read_checked(file: str, descriptor: int, offset: int, length: int) -> np.ndarray:
    if offset == _NO_CHUNK:
        raise damaged(file, "lacks a chunk")
    raw = os.pread(descriptor, length, offset)
    if len(raw) < length:
        raise damaged(file, "is empty or cut short")
    payload = np.frombuffer(raw, np.uint8, length - _CHECKSUM_BYTES)
    if google_crc32c.value(payload) != int.from_bytes(raw[-_CHECKSUM_BYTES:], "little"):
        raise damaged(file, "fails its checksum")
    return payload


def _metadata(
    dims: Sequence[str], shape: Shape, data_type: str, shard: Shape, chunk: Shape
) -> dict[str, Any]:
    little_endian = {"name": "bytes", "configuration": {"endian": "little"}}
    checksum = {"name": "crc32c"}
    if data_type == "string":
        codecs: list[Any] = [{"name": "vlen-utf8", "configuration": {}}]
    else:
        lz4 = {"cname": "lz4", "clevel": _COMPRESSION_LEVEL, "shuffle": "noshuffle", "blocksize": 0}
        typesize = np.dtype(data_type).itemsize
        codecs = [little_endian, {"name": "blosc", "configuration": {**lz4, "typesize": typesize}}]
    sharding = {
        "chunk_shape": list(chunk),
        "codecs": [*codecs, checksum],
        "index_codecs": [little_endian, checksum],
        "index_location": "start",
    }
    # NaN, so that other programs too see a lost shard as a gap and not as still fluid.
    fill = (
        "NaN" if data_type.startswith("float") else {"bool": False, "string": ""}.get(data_type, 0)
    )
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": data_type,
        "dimension_names": list(dims),
        "fill_value": fill,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(shard)}},
        # A flat folder per array: clusters limit the number of inodes.
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        "attributes": {},
    }
