"""How many snapshots of a store are best read at once."""

from lvmodes.store.snapshots import OwnSnapshots, Snapshots


def snapshots_per_chunk(source: Snapshots) -> int:
    """Reading fewer at a time decodes each chunk several times."""
    if isinstance(source, OwnSnapshots):
        return 1
    import xarray  # slow to import

    dataset = xarray.open_zarr(source.path, chunks=None, consolidated=False, decode_cf=False)
    chunks = (array.encoding["preferred_chunks"] for array in dataset.data_vars.values())
    return max(sizes.get("time", 1) for sizes in chunks)
