"""MATLAB's .mat: version 5, which SciPy reads too, and 7.3 (HDF5), which has no limit of size."""

import struct
from pathlib import Path

import numpy as np

from lvmodes.exporting.hdf5 import new_hdf5
from lvmodes.exporting.series import Series
from lvmodes.exporting.tensors import LargeArray, large_arrays, small_arrays

_LARGEST_VARIABLE = 2**31 - 1024  # bytes in version 5, less room for its name and shape
_USER_BLOCK = 512  # bytes of an HDF5 file that hold MATLAB's header
_INT8, _INT32, _UINT32, _MATRIX = 1, 5, 6, 14  # version 5's types of data element
# For each dtype, the class and flags of the array, and the type of its data element.
_CODES = {"float32": (7, 7), "float64": (6, 9), "bool": (0x200 | 9, 2)}
_CLASSES = {"float32": "single", "float64": "double", "bool": "logical"}  # integers keep theirs


def fits_version_5(series: Series) -> bool:
    return all(array.nbytes <= _LARGEST_VARIABLE for array in large_arrays(series).values())


def write_version_5(series: Series, path: Path) -> None:
    from scipy.io import savemat

    with path.open("wb") as file:
        file.write(_header("5.0", 0x100))
        # Past the start of a file, SciPy appends. It cannot write an array in parts.
        small = small_arrays(series) | {"fields": ",".join(series.fields)}
        savemat(file, small, oned_as="column")
        for name, array in large_arrays(series).items():
            file.write(_matrix_head(name, array))
            file.writelines(block.data for block in array.blocks())
            file.write(bytes(-array.nbytes % 8))


def write_version_73(series: Series, path: Path) -> None:
    """Its datasets have MATLAB's axes in reverse."""
    with new_hdf5(path, _USER_BLOCK) as file:
        for name, array in large_arrays(series).items():
            stored = _stored(array.dtype)
            dataset = file.create_dataset(name, array.shape[::-1], stored)
            dataset.attrs.update(_attributes(array.dtype.name))
            for index, block in enumerate(array.blocks()):
                place = np.s_[index : index + 1] if array.stack.count > 1 else np.s_[:]
                dataset[place] = block.view(stored).reshape(-1, *dataset.shape[1:])
        for name, values in small_arrays(series).items():
            file[name] = np.atleast_2d(values.T).view(_stored(values.dtype))
            file[name].attrs.update(_attributes(values.dtype.name))
        file["fields"] = np.frombuffer(",".join(series.fields).encode("utf-16-le"), "<u2")[:, None]
        file["fields"].attrs.update(_attributes("char"))
    with path.open("r+b") as stream:
        stream.write(_header("7.3", 0x200))


def _header(version: str, code: int) -> bytes:
    """Without the usual date, so that the same export gives the same bytes."""
    text = f"MATLAB {version} MAT-file, written by lvmodes"
    return text.encode().ljust(116) + struct.pack("<8xH2s", code, b"IM")


def _matrix_head(name: str, array: LargeArray) -> bytes:
    """All of a variable that comes before its values."""
    flags, kind = _CODES[array.dtype.name]
    head = (
        _element(_UINT32, struct.pack("<II", flags, 0))
        + _element(_INT32, np.array(array.shape, "<i4").tobytes())
        + _element(_INT8, name.encode())
        + struct.pack("<II", kind, array.nbytes)
    )
    return struct.pack("<II", _MATRIX, len(head) + array.nbytes + -array.nbytes % 8) + head


def _element(kind: int, data: bytes) -> bytes:
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def _stored(dtype: np.dtype) -> np.dtype:
    """h5py would write booleans as an enumeration."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def _attributes(dtype: str) -> dict[str, np.generic]:
    attributes: dict[str, np.generic] = {"MATLAB_class": np.bytes_(_CLASSES.get(dtype, dtype))}
    if width := {"bool": 1, "char": 2}.get(dtype):
        attributes["MATLAB_int_decode"] = np.int32(width)
    return attributes
