"""NumPy's .npz: a zip archive of .npy files, uncompressed like that of `numpy.savez`."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from lvmodes.exporting.series import Series
from lvmodes.exporting.tensors import large_arrays, small_arrays


def write(series: Series, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in large_arrays(series).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": array.dtype.str, "fortran_order": True, "shape": array.shape}
                npy.write_array_header_1_0(member, header)
                for block in array.blocks():
                    member.write(block.data)
        for name, values in (small_arrays(series) | {"fields": np.array(series.fields)}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, values, allow_pickle=False)
