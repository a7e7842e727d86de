"""Arrays in `.npy`, `.npz`, `.mat` and `.h5` files, read a part at a time."""

import math
import mmap
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from lvmodes.errors import UsageError
from lvmodes.readers.damage import Damage, open_input, reading

SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")
Cuts = tuple[slice, ...]

_WINDOW_BYTES = 1 << 25  # of a file that are mapped in at a time
_ZIP_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the name and the extra field
_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical")


class Stored(NamedTuple):
    """A numeric array, with its axes as the program that saved it had them."""

    shape: tuple[int, ...]
    read: Callable[[Cuts], np.ndarray]  # a slice for each axis
    whole_only: bool = False  # reading any part loads all of it
    outer_axis: int | None = None  # one index of this axis is one stretch of the file

    def whole(self) -> np.ndarray:
        return self.read((slice(None),) * len(self.shape))


@contextmanager
def open_arrays(path: Path, scratch: Path) -> Iterator[dict[str, Stored]]:
    """A compressed member of an `.npz` is unpacked into the folder `scratch` when it is read."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UsageError(f"{path} is none of {', '.join(SUFFIXES)}. For a mesh, use interpolate.")
    with ExitStack() as stack:
        with reading(path):
            stream = stack.enter_context(open_input(path))
            if suffix == ".npy":
                found = {path.stem: _from_npy(stream, lambda: (stream, 0))}
            elif suffix == ".npz":
                found = _from_npz(stream, scratch, stack)
            elif suffix == ".mat" and not stream.read(16).startswith((b"MATLAB 7.3", b"\x89HDF")):
                found = _from_old_mat(path)
            else:
                found = _from_hdf5(path, stack, matlab=suffix == ".mat")

        def guarded(array: Stored, cuts: Cuts) -> np.ndarray:
            with reading(path):
                return array.read(cuts)

        yield {name: a._replace(read=partial(guarded, a)) for name, a in found.items() if a}


def _from_npy(header: IO[bytes], place: Callable[[], tuple[IO[bytes], int]]) -> Stored | None:
    """`place` gives a file that holds the same bytes as `header`, and where they start."""
    first_version = npy.read_magic(header) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    try:
        shape, fortran, dtype = read_header(header)
    except TokenError:
        raise Damage("its header is damaged") from None
    if dtype.kind not in "fiub":
        return None
    skipped, place = header.tell(), cache(place)

    def read(cuts: Cuts) -> np.ndarray:
        stream, start = place()
        mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        if start + skipped + math.prod(shape) * dtype.itemsize > len(mapped):
            raise Damage("it is truncated")
        order = -1 if fortran else 1
        whole: Any = np.ndarray(shape[::order], dtype, mapped, start + skipped)
        part = whole[(*cuts[::order], ...)]
        values = np.empty(part.shape, dtype)
        _copy(part, values, mapped)
        return values.T if fortran else values

    return Stored(shape, read, outer_axis=len(shape) - 1 if fortran else 0)


def _copy(source: np.ndarray, target: np.ndarray, mapped: mmap.mmap) -> None:
    """In windows, each dropped after use: a few times of an array can touch all of its pages."""
    spans = [(size - 1) * stride for size, stride in zip(source.shape, source.strides, strict=True)]
    if sum(spans) <= _WINDOW_BYTES:
        target[...] = source
        mapped.madvise(mmap.MADV_DONTNEED)
        return
    axis = next(axis for axis, span in enumerate(spans) if span)
    for halves in zip(
        np.array_split(source, 2, axis), np.array_split(target, 2, axis), strict=True
    ):
        _copy(*halves, mapped)


def _from_npz(stream: IO[bytes], scratch: Path, stack: ExitStack) -> dict[str, Stored | None]:
    def place(member: zipfile.ZipInfo) -> tuple[IO[bytes], int]:
        with _unzipping(), archive.open(member) as source:
            if member.compress_type == zipfile.ZIP_STORED:
                while source.read(_WINDOW_BYTES):  # checks its CRC
                    pass
                stream.seek(member.header_offset)
                lengths = _ZIP_HEADER.unpack(stream.read(_ZIP_HEADER.size))
                return stream, stream.tell() + sum(lengths)
            unpacked = stack.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
            shutil.copyfileobj(source, unpacked)
            unpacked.flush()
            return unpacked, 0

    found = {}
    with _unzipping():
        archive = stack.enter_context(zipfile.ZipFile(stream))
        for member in archive.infolist():
            with archive.open(member) as header:
                found[member.filename.removesuffix(".npy")] = _from_npy(
                    header, partial(place, member)
                )
    return found


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except zipfile.BadZipFile as error:
        raise Damage(f"it is truncated or damaged ({error})") from None


def _from_old_mat(path: Path) -> dict[str, Stored | None]:
    from scipy.io import matlab

    @cache
    def load(name: str) -> np.ndarray:
        values = matlab.loadmat(path, variable_names=[name])[name]
        if values.dtype.kind not in "fiub":
            raise Damage(f"its {name} is not an array of real numbers")
        return values

    try:
        listed = matlab.whosmat(path)
    except matlab.MatReadError as error:
        raise Damage(f"it is truncated or damaged ({error})") from None
    return {
        name: Stored(shape, lambda cuts, name=name: load(name)[cuts], whole_only=True)  # type: ignore[misc]
        for name, shape, kind in listed
        if kind.startswith(_MATLAB_NUMBERS)
    }


def _from_hdf5(path: Path, stack: ExitStack, matlab: bool) -> dict[str, Stored | None]:
    """MATLAB stores its arrays with their axes reversed."""
    import h5py

    found: dict[str, Stored | None] = {}

    def add(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset) and item.dtype.kind in "fiub" and name[0] != "#":
            if matlab or "MATLAB_class" in item.attrs:
                array = Stored(item.shape[::-1], lambda cuts: item[cuts[::-1]].T)
                outer = item.ndim - 1
            else:
                array, outer = Stored(item.shape, lambda cuts: np.asarray(item[cuts])), 0
            array = _unpacked(array, item.attrs)
            layered = not item.chunks or item.chunks[0] == 1
            found[name] = array._replace(outer_axis=outer) if layered else array

    stack.enter_context(h5py.File(path, "r", locking=False)).visititems(add)
    return found


def _unpacked(array: Stored, attributes: Mapping[str, Any]) -> Stored:
    """Applies NetCDF's attributes for packed and for missing values."""
    scale = np.asarray(attributes.get("scale_factor", 1), np.float64).item()
    offset = np.asarray(attributes.get("add_offset", 0), np.float64).item()
    fills = [
        fill
        for name in ("_FillValue", "missing_value")
        for fill in np.asarray(attributes.get(name, []), np.float64).flat
        if not np.isnan(fill) and (fill or offset)  # a true 0 is a value
    ]
    if (scale, offset, fills) == (1, 0, []):
        return array

    def read(cuts: Cuts) -> np.ndarray:
        packed = array.read(cuts)
        marks = np.array(fills, packed.dtype if packed.dtype.kind == "f" else np.float64)
        return np.where(np.isin(packed, marks), np.nan, packed * scale + offset)

    return array._replace(read=read)
