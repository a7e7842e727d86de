"""Put an export in its place only when it is whole, and only over what may be replaced."""

import filecmp
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

from lvmodes.errors import UsageError
from lvmodes.store.publishing import staged

_STEP_FILE = re.compile(r"\d{6,}\.vt[ir]")


def publish(
    path: Path, write: Callable[[Path], None], *, inputs: Collection[str], force: bool
) -> bool:
    """Make `path` what `write` writes. Return whether it was that already, byte for byte.

    `write` may put a folder of steps beside its file. `inputs` names the files that the data came
    from, which are never replaced.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise UsageError(f"{path} exists and is not a file. Choose another -o.")
    if target.exists() and (path.name in inputs or target.name in inputs):
        raise UsageError(
            f"{path} has the name of an input of the store, so even --force leaves it alone. "
            "Choose another -o."
        )
    with staged(path) as new:
        write(new)
        return _move_in(new.parent, target, force)


def _move_in(staging: Path, target: Path, force: bool) -> bool:
    # The file comes last: while it exists, so do all the steps that it lists.
    members = sorted(staging.iterdir(), key=Path.is_file)
    moves = {new: target.with_name(new.name) for new in members}
    if not force:
        moves = {new: old for new, old in moves.items() if not _same(new, old)}
    for new, old in moves.items():
        if os.path.lexists(old):
            _require_replaceable(old, new.is_dir(), force)
    if any(new.is_dir() for new in moves):
        target.unlink(missing_ok=True)
        moves[staging / target.name] = target
    for new, old in moves.items():
        if old.is_dir():
            old.rename(staging / f"{old.name}.replaced")
        new.replace(old)
    return not moves


def _same(new: Path, old: Path) -> bool:
    if not new.is_dir():
        return new.exists() and old.is_file() and filecmp.cmp(new, old, shallow=False)
    names = {file.name for folder in (new, old) if folder.is_dir() for file in folder.iterdir()}
    return all(_same(new / name, old / name) for name in filter(_STEP_FILE.fullmatch, names))


def _require_replaceable(old: Path, by_folder: bool, force: bool) -> None:
    if by_folder and not (
        old.is_dir() and all(_STEP_FILE.fullmatch(file.name) for file in old.iterdir())
    ):
        raise UsageError(
            f"{old} holds what lvmodes did not write, so even --force leaves it alone. Move it "
            "away, or choose another -o."
        )
    if not force:
        raise UsageError(
            f"{old} exists and differs. Choose another -o, or replace it with --force."
        )
