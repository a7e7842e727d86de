"""HDF5 as Fluent uses it: sections of arrays, and settings as text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import deflate
import h5py
import numpy as np

from lvmodes.readers.damage import Damage, open_input, reading
from lvmodes.store.fingerprint import digest_of

BEST_COMPRESSION = 1100  # of gzip, so a dataset that claims more has a damaged header


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Any fault that shows inside this block is reported as damage to `path`."""
    # A running Fluent or a cluster's file system can refuse HDF5's lock.
    with reading(path), open_input(path), h5py.File(path, "r", locking=False) as file:
        yield file


def number(item: h5py.HLObject, attribute: str) -> int:
    return int(np.ravel(item.attrs[attribute])[0])


def sections(group: h5py.Group) -> list[tuple[range, h5py.HLObject]]:
    """The members of `group`, each with the cells, faces or nodes that it covers, from 0."""
    # h5py holds its lock while it iterates, and an error midway would leave it locked for good.
    members = list(group.values())
    found = [(range(number(s, "minId") - 1, number(s, "maxId")), s) for s in members]
    return sorted(found, key=lambda section: section[0].start)


def assemble(group: h5py.Group, target: np.ndarray) -> np.ndarray:
    """Copy each section of `group` into its rows of `target`."""
    for rows, dataset in sections(group):
        if rows.start < 0 or rows.stop > len(target) or len(dataset) != len(rows):
            raise Damage(f"its section {dataset.name} does not fit its mesh")
        target[rows.start : rows.stop] = read(dataset)
    return target


def read(dataset: h5py.Dataset) -> np.ndarray:
    """A whole dataset.

    Fluent writes each as one gzip chunk. HDF5 would inflate it at a third of this speed, and
    under a lock that all threads share.
    """
    if dataset.nbytes > BEST_COMPRESSION * dataset.id.get_storage_size():
        raise Damage(f"its array {dataset.name} is incomplete")
    filters = dataset.id.get_create_plist().get_nfilters()
    if dataset.chunks != dataset.shape or dataset.compression != "gzip" or filters != 1:
        return dataset[()]
    skipped, chunk = dataset.id.read_direct_chunk((0,) * dataset.ndim)
    try:
        raw = chunk if skipped else deflate.zlib_decompress(chunk, dataset.nbytes)
    except deflate.DeflateError:
        raise Damage(f"its array {dataset.name} is damaged") from None
    return np.frombuffer(raw, dataset.dtype).reshape(dataset.shape)


def digest(group: h5py.Group) -> str:
    """A hash of the datasets below `group` as they are stored, which costs no inflating."""
    pieces: list[bytes] = []

    def add(name: bytes) -> None:
        member = h5py.h5o.open(group.id, name)
        if not isinstance(member, h5py.h5d.DatasetID):
            return
        pieces.append(name)
        if member.get_create_plist().get_layout() == h5py.h5d.CHUNKED:
            offsets = (
                member.get_chunk_info(i).chunk_offset for i in range(member.get_num_chunks())
            )
            pieces.extend(member.read_direct_chunk(offset)[1] for offset in offsets)
        else:
            pieces.append(np.asarray(h5py.Dataset(member)[()]).tobytes())

    h5py.h5o.visit(group.id, add)
    return digest_of(*pieces)


def text(group: h5py.Group, name: str) -> str:
    """A dataset that holds one string; empty if there is none."""
    return np.ravel(group[name][()])[0].decode(errors="replace") if name in group else ""
