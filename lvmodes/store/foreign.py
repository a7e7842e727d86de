"""Snapshot stores that users wrote with xarray, in Zarr v2 or v3 and in any axis order."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray
import zarr

from lvmodes.errors import DataError
from lvmodes.fields import AXES, VELOCITY
from lvmodes.store.fingerprint import Fingerprint
from lvmodes.store.snapshots import ALL_TIMES, Snapshots, slab_nodes
from lvmodes.tiling import Region, Shape, slab_shape

# Their chunks may span all of space, and are then decoded once per slab: so slabs are large.
_SLAB_VALUES = 256_000_000
_FIRST = (*VELOCITY, "p")
_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "milliseconds": 1e-3}
_SECONDS |= {"microseconds": 1e-6, "nanoseconds": 1e-9}


class ForeignSnapshots(Snapshots):
    """With no `mask`, NaN marks ghost nodes."""

    def __init__(self, path: Path, workers: int) -> None:
        self.path, self._held = path, False
        # The compiled pipeline decodes in place, four times as fast as Zarr's own.
        pipeline = {
            "codec_pipeline.path": "zarrs.ZarrsCodecPipeline",
            "threading.max_workers": workers,
        }
        with zarr.config.set(pipeline):
            dataset = self._open()
        standard = {
            name: str(name).lower() for name in dataset.data_vars if name in ("U", "V", "W", "P")
        }
        self._stored_names = {new: old for old, new in standard.items() if new not in dataset}
        dataset = dataset.rename_vars({old: new for new, old in self._stored_names.items()})
        axes = [axis for axis in AXES if axis in dataset.dims]
        self._dims = ("time", *axes)
        found = {
            str(name)
            for name, array in dataset.data_vars.items()
            if name != "mask" and set(array.dims) == set(self._dims) and array.dtype.kind in "fiu"
        }
        # Zarr lists its arrays in no fixed order.
        self.fields = [name for name in _FIRST if name in found] + sorted(found - set(_FIRST))
        if len(axes) < 2 or not self.fields or not all(dataset.sizes[dim] for dim in self._dims):
            raise DataError(
                f"{path} has no field over the dimensions (time, x, y) or (time, x, y, z); its "
                f"dimensions are {dict(dataset.sizes)}. Rename them with xarray."
            )
        if "mask" in dataset and not set(dataset["mask"].dims) <= set(self._dims):
            raise DataError(f"{path}: mask must lie over {self._dims}, not {dataset['mask'].dims}.")
        self.times = self._times(dataset["time"])
        if (np.diff(self.times) < 0).any():
            dataset, self.times = dataset.sortby("time"), np.sort(self.times)
        if not np.isfinite(self.times).all() or (np.diff(self.times) == 0).any():
            raise DataError(f"{path} has duplicate or missing times. Give each snapshot its own.")
        self._dataset, self.nan_marks_ghosts = dataset, "mask" not in dataset
        self.coordinates = {axis: np.asarray(dataset[axis], np.float64) for axis in axes}
        self.counted_axes = [axis for axis in axes if axis not in dataset.coords]
        # A store that was derived from one of ours keeps its period while it keeps its times.
        inherited = dataset.attrs.get("lvmodes", {}).get("results", {})
        same_times = np.isin(self.times, inherited.get("times", self.times)).all()
        self.period = inherited.get("period") if same_times else None
        self.time_is_step = "time" not in dataset.coords or bool(
            same_times and inherited.get("time_is_step")
        )

    def __reduce__(self) -> tuple[type, tuple[Path, int]]:
        """A Dask worker opens the store for itself, to decode in the thread of each task."""
        return ForeignSnapshots, (self.path, 1)

    def read(self, field: str, region: Region = (), times: slice = ALL_TIMES) -> np.ndarray:
        values = self._load(field, region, times)
        # Without a mask, a NaN that the other fields do not share stays, for the caller to refuse.
        own = field == self._masking_array()
        fluid = ~np.isnan(values) if own else self.read_mask(region, times)
        whole = fluid.all() and values.dtype.kind == "f"
        return values if whole else np.where(fluid, values, np.float32(0))

    def read_mask(self, region: Region = (), times: slice = ALL_TIMES) -> np.ndarray:
        if "mask" in self._dataset:
            mask = self._load("mask", region, times)
            if mask.dtype == bool:
                return mask
            if (mask < 0).any():
                raise DataError(
                    f"The mask of {self.path} has negative values, as when a mean is subtracted "
                    "from a whole dataset. Give it a mask that is true in the fluid."
                )
            return mask > 0
        return ~np.isnan(self._load(self._masking_array(), region, times))

    def hold(self, fields: Sequence[str], memory: int) -> int:
        names = {*fields, self._masking_array()}
        size = sum(self._dataset[name].nbytes for name in names)
        if size > memory:
            return 0
        for name in names:
            self._dataset[name] = self._decoded(name, self._dataset.variables[name])
        self._held = True
        return size

    def snapshots_per_chunk(self) -> int:
        chunks = (self._dataset[name].encoding.get("preferred_chunks", {}) for name in self.fields)
        return int(max(sizes.get("time", 1) for sizes in chunks))

    def _times(self, time: xarray.DataArray) -> np.ndarray:
        """Dates and durations become seconds."""
        if time.dtype.kind not in "fiu":
            raise DataError(f"The times of {self.path} are not numbers. Replace them with xarray.")
        unit = str(time.attrs.get("units", "")).partition(" ")[0]
        return np.asarray(time, np.float64) * _SECONDS.get(unit, 1)

    def _masking_array(self) -> str:
        return next(name for name in ("mask", "u", self.fields[0]) if name in self._dataset)

    def slab(self, most_nodes: int) -> Shape:
        count = len(self.times)
        wanted = slab_nodes(count) if self._held else _SLAB_VALUES // count
        # Decoding, transposing and masking hold several copies of a slab.
        return slab_shape(self.shape, max(min(most_nodes // 3, wanted), 1))

    def fingerprint(self, workers: int) -> Fingerprint:
        files = [file for file in self.path.rglob("*") if file.is_file()]
        return Fingerprint(files, workers, self.path)

    def _open(self) -> xarray.Dataset:
        try:
            raw = xarray.open_zarr(self.path, chunks=None, consolidated=False, decode_cf=False)
            for array in raw.variables.values():
                # Zarr v2 fills with 0 by default, and xarray would turn every true 0 into NaN.
                # With an offset, a stored 0 is no true 0.
                if array.attrs.get("_FillValue") == 0 and not array.attrs.get("add_offset"):
                    del array.attrs["_FillValue"]
            return xarray.decode_cf(raw, decode_times=False, decode_timedelta=False)
        except (KeyError, ValueError, TypeError) as error:
            raise DataError(
                f"xarray cannot open {self.path}: {error}. Write it with Dataset.to_zarr."
            ) from error

    def _load(self, name: str, region: Region, times: slice) -> np.ndarray:
        cuts = dict(zip(self._dims, (times, *region), strict=False))
        sizes = {
            dim: len(range(self._dataset.sizes[dim])[cuts.get(dim, ALL_TIMES)])
            for dim in self._dims
        }
        part = self._decoded(name, self._dataset.variables[name].isel(cuts, missing_dims="ignore"))
        return part.set_dims(sizes).to_numpy()  # type: ignore[no-untyped-call]

    def _decoded(self, name: str, variable: xarray.Variable) -> xarray.Variable:
        try:
            return variable.load()
        except (ValueError, RuntimeError, OSError) as error:
            folder = self.path / str(self._stored_names.get(name, name))
            raise DataError(
                f"{folder} is damaged or unreadable: {error}. Write it again."
            ) from None
