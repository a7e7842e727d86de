"""Write a plain file, such as a page or an export, so that it appears whole or not at all."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lvmodes.errors import UsageError
from lvmodes.store.group import is_store
from lvmodes.store.rerun import sole_writer


def require_outside_stores(path: Path, option: str = "-o") -> None:
    places = {path.resolve(), path.parent.resolve()}
    if any(is_store(f) for place in places for f in (place, *place.parents) if f.name):
        raise UsageError(f"{path} is a store or lies inside one. Choose another {option}.")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A namesake of `path` in a hidden folder beside it. What is not moved out is deleted."""
    require_outside_stores(path)
    target = path.resolve()
    folder = target.with_name(f".{target.name}.partial")
    with sole_writer(path):
        shutil.rmtree(folder, ignore_errors=True)  # left by a run that was killed
        folder.mkdir()
        try:
            yield folder / target.name
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    """A reader sees the old file or the new one, never a part."""
    with staged(path) as new:
        with new.open("wb") as stream:
            stream.writelines(pieces)
        new.replace(path.resolve())
