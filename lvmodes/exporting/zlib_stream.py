"""zlib streams, the one compression that every VTK reader knows, at the speed of a copy.

The zeros of ghost nodes shrink to nothing, and floats in the fluid hardly at all. So only runs of
zeros are compressed, and the rest goes into deflate's stored blocks (RFC 1951).
"""

import struct
import zlib
from functools import cache

import deflate
import numpy as np

_GRAIN = 32  # bytes: a run starts and ends at a multiple of this
_LONGEST = 2047 * _GRAIN  # a stored block counts its bytes in 16 bits
_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"


def compress(values: np.ndarray) -> bytes:
    data = values.ravel().view(np.uint8)
    if values.dtype.kind != "f" or len(data) < _GRAIN:
        return bytes(deflate.zlib_compress(data.data, 1))
    whole = len(data) - len(data) % _GRAIN
    # Four flags, each for eight bytes, are tested as one number.
    filled = (data[:whole].view(np.uint64) != 0).view(np.uint32) != 0
    changes = _GRAIN * (np.flatnonzero(filled[1:] != filled[:-1]) + 1)
    edges = np.sort(np.r_[changes, 0:whole:_LONGEST, whole, len(data)])
    stored = np.append(filled, True)[edges[:-1] // _GRAIN]
    memory, pieces = data.data, list[bytes | memoryview]([_HEADER])
    runs = zip(edges[:-1].tolist(), np.diff(edges).tolist(), stored.tolist(), strict=True)
    for start, size, keep in runs:
        pieces += (_stored_head(size), memory[start : start + size]) if keep else (_zeros(size),)
    return b"".join([*pieces, _LAST_BLOCK, struct.pack(">I", deflate.adler32(memory))])


@cache
def _stored_head(size: int) -> bytes:
    return struct.pack("<BHH", 0, size, size ^ 0xFFFF)


@cache
def _zeros(size: int) -> bytes:
    """Blocks that end at a byte's border and refer to nothing before them."""
    packer = zlib.compressobj(wbits=-15)
    return packer.compress(bytes(size)) + packer.flush(zlib.Z_SYNC_FLUSH)
