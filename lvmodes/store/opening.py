"""Open a snapshot store with the reader that suits it."""

from pathlib import Path

from lvmodes.errors import LvmodesError
from lvmodes.resources import Resources
from lvmodes.store.group import Store, StorePath, own_record, require_group
from lvmodes.store.snapshots import KIND, OwnSnapshots, Snapshots


def open_snapshots(store: StorePath, workers: int | None = None) -> Snapshots:
    path = Path(store)
    require_group(path)
    if own_record(path) is not None:
        return OwnSnapshots(Store(path, KIND))
    from lvmodes.store.foreign import ForeignSnapshots  # xarray is slow to import

    return ForeignSnapshots(path, Resources.granted(workers).workers)


def open_input_of(made: Store, workers: int) -> Snapshots | None:
    """The snapshots that a store was made from, if they lie unchanged beside it."""
    inputs = made.record["inputs"]
    try:
        source = open_snapshots(made.path.resolve().parent / inputs["names"][0], workers)
    except LvmodesError:
        return None
    return source if source.fingerprint(workers).matches(inputs) else None
