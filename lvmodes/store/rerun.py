"""The rules for running a command whose output may exist: reuse, resume, refuse or replace."""

import errno
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lvmodes import __version__
from lvmodes.errors import DataError, LvmodesError, ResourceError, UnreadableError, UsageError
from lvmodes.progress import remark
from lvmodes.store.array import METADATA
from lvmodes.store.draft import Draft, Request
from lvmodes.store.group import Record, Store, draft_path, own_record
from lvmodes.store.lease import Lease


def produce(
    path: Path, request: Request, write: Callable[[Draft], Record], *, force: bool, workers: int
) -> tuple[Record, bool]:
    """Make the store `path` answer `request`. Return its results, and whether it did already.

    `write` fills a draft beside `path` and returns the results. The draft takes the place of
    `path` only when it is whole.
    """
    target = path.resolve()
    _protect_inputs(path, request)
    seen = _inode(path)
    try:
        results = _reusable(path, request, force, workers)
    except (LvmodesError, OSError):
        if _inode(path) == seen:
            raise
        results = None  # another command has just replaced it, so look again under the lock
    litter = any(_hidden(target, role).exists() for role in ("lock", "replaced"))
    if results is not None and not (litter and os.access(target.parent, os.W_OK)):
        return results, True
    with sole_writer(path) as lock:
        # Another process may have done the work while this one waited for the lock.
        if (results := _reusable(path, request, force, workers)) is not None:
            shutil.rmtree(_hidden(target, "replaced"), ignore_errors=True)
            return results, True
        _clear_unless_resumable(draft_path(target), request, force)
        if (results := _whole_draft(draft_path(target), request, workers)) is None:
            draft = Draft(draft_path(target), request, workers, lock)
            try:
                results = write(draft)
                draft.finish(results)
            except (DataError, UsageError) as error:
                # Before the work begins, the fault may lie in --scheduler or --device instead.
                if draft.begun and not isinstance(error, UnreadableError):
                    _remove(draft.path)  # this request can never finish
                raise
            finally:
                draft.lease.give_up()
        _replace(target, draft_path(target))
    return results, False


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _protect_inputs(path: Path, request: Request) -> None:
    target, inputs = path.resolve(), request.inputs
    sources = [source.resolve() for source in ([inputs.root] if inputs.root else inputs.files)]
    for source in [*sources, *map(Path.resolve, request.other_inputs)]:
        if source.is_relative_to(target) or target.is_relative_to(source):
            raise UsageError(
                f"The output {path} overlaps the input {source.name}. Choose another -o."
            )


def _reusable(path: Path, request: Request, force: bool, workers: int) -> Record | None:
    """The results of a finished store that answers `request`. None if `path` may be written."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return None
    if force and _looks_ours(path):
        return None
    record = own_record(path)
    if record is None:
        raise _not_ours(path)
    if difference := _difference(record, request):
        raise UsageError(
            f"{path} exists and {difference}. Choose another -o, or replace it with --force."
        )
    Store(path, request.kind).fingerprint(workers)
    return record["results"]


def _looks_ours(path: Path) -> bool:
    """Whether `--force` may replace `path`: it is ours, if damaged, and holds nothing else."""
    try:
        record = own_record(path)
    except DataError:
        return any(path.glob("time/c.0"))  # no other program names its chunks so
    members = {member.name for member in path.iterdir()} if record else set()
    if record and (added := members - {METADATA, *record.get("arrays", members)}):
        raise UsageError(
            f"{path} holds {min(added)}, which lvmodes did not write and --force would delete. "
            "Move it out, or choose another -o."
        )
    return record is not None


def _clear_unless_resumable(draft: Path, request: Request, force: bool) -> None:
    if not draft.exists():
        return
    record = own_record(draft)
    if record is None:
        if any(not file.name.startswith(METADATA) for file in draft.iterdir()):
            raise _not_ours(draft)
    elif difference := _difference(record, request):
        if not force:
            raise UsageError(
                f"{draft} holds a stopped run that {difference}. Rerun that command to resume it, "
                "choose another -o, or discard it with --force."
            )
    elif record["versions"]["lvmodes"] == __version__:
        return
    _remove(draft)


def _whole_draft(draft: Path, request: Request, workers: int) -> Record | None:
    """The results of a draft whose run was stopped just before it was moved into place."""
    record = own_record(draft)
    if not (record and record["finished"]):
        return None
    try:
        Store(draft, request.kind).fingerprint(workers)
    except DataError:
        return None
    return record["results"]


def _difference(record: Record, request: Request) -> str | None:
    if record["command"] != request.command:
        return f"was made by {record['command']}"
    changed = [
        f"{name} {record['settings'].get(name)}, not {value}"
        for name, value in request.settings.items()
        if record["settings"].get(name) != value
    ]
    if changed:
        return f"has other settings ({'; '.join(changed)})"
    return None if request.inputs.matches(record["inputs"]) else "was made from other inputs"


def _hidden(target: Path, role: str) -> Path:
    return target.with_name(f".{target.name}.{role}")


def _replace(target: Path, draft: Path) -> None:
    Lease.clear(draft)
    retired = _hidden(target, "replaced")
    if target.exists():
        shutil.rmtree(retired, ignore_errors=True)
        target.rename(retired)
    draft.rename(target)
    shutil.rmtree(retired, ignore_errors=True)


def _remove(draft: Path) -> None:
    """Delete the record last, so that a kill leaves a folder that is still known as ours."""
    if not draft.exists():
        return
    Lease.clear(draft)
    for member in sorted(draft.iterdir(), key=lambda member: member.name == METADATA):
        if member.is_dir():
            shutil.rmtree(member)
        else:
            member.unlink()
    draft.rmdir()


@contextmanager
def sole_writer(path: Path) -> Iterator[Path]:
    """Hold the lock file of `path`, and explain a full disk."""
    try:
        with _lock(path) as lock:
            yield lock
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ResourceError(
            f"{path} cannot be written: {os.strerror(error.errno).lower()}. Make room and rerun "
            "the command to resume, or write it elsewhere with -o."
        ) from None


@contextmanager
def _lock(path: Path) -> Iterator[Path]:
    """Wait for other writers of `path`. The system frees the lock of a process that dies."""
    lock = _hidden(path.resolve(), "lock")
    while True:
        try:
            lock.parent.mkdir(parents=True, exist_ok=True)
            file = lock.open("a")
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EROFS):
                raise
            raise ResourceError(
                f"{path} cannot be written: its folder is read-only. Choose another place with -o."
            ) from None
        with file:
            _await_lock(file.fileno(), path)
            # The last holder unlinks the file, and a lock on an unlinked file excludes no one.
            if _names(lock, file.fileno()):
                try:
                    yield lock
                finally:
                    lock.unlink()
                return


def _names(file: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(file.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def _await_lock(descriptor: int, path: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        remark(f"Waiting for another command that is writing {path}.")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError as error:
        raise ResourceError(
            f"{path} cannot be locked against other writers ({error.strerror}). Write it to a file "
            "system that has flock with -o."
        ) from None


def _not_ours(path: Path) -> UsageError:
    return UsageError(
        f"{path} exists and is not a store of lvmodes, so even --force leaves it alone. "
        "Choose another -o."
    )
