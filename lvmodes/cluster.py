"""The parallel map on a running dask.distributed cluster, whose workers share our file system."""

import io
import json
import pickle
import platform
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker
from distributed.comm.core import CommClosedError
from threadpoolctl import threadpool_limits

from lvmodes import __version__
from lvmodes.allocator import keep_freed_memory
from lvmodes.errors import ResourceError, UsageError
from lvmodes.parallel import Crew, Item, Memo, Value, map_threads
from lvmodes.progress import remark
from lvmodes.resources import Resources, format_size
from lvmodes.stopping import Stopped

_POLL_SECONDS = 0.1
_CHECK_SECONDS = 2
# Workers come from a queue or load their software first, so they get longer than a connection.
_TIMEOUTS_FOR_WORKERS = 10
# Above this share of its limit, Dask pauses a worker (distributed.worker.memory.pause).
_USABLE_MEMORY = 0.8
_MOST_CLIENTS = 4

# In a worker: each client's current map, so that its tasks share what they cache.
_maps: Memo[Memo[Any]] = Memo(_MOST_CLIENTS)


@contextmanager
def joined(scheduler: str, files: Sequence[Path]) -> Iterator[Crew]:
    with _connected(scheduler) as client:
        check = _check_of_workers([str(file.absolute()) for file in files])
        with _loss_explained(client):
            _await_workers(client)
            for fault in filter(None, client.run(check, on_error="ignore").values()):
                raise ResourceError(fault)
            cluster = _Cluster(client, check)
        yield cluster
        with suppress(ResourceError), _loss_explained(client):  # the work is done
            client.run(_forget, client.id, on_error="ignore")


@contextmanager
def _loss_explained(client: Client) -> Iterator[None]:
    """Without its scheduler, a client fails in many ways, and may not yet know why."""
    try:
        yield
    except (Stopped, KeyboardInterrupt):
        raise
    except BaseException as error:
        connected = client.status == "running" and client.scheduler_comm is not None
        if connected and not isinstance(error, CommClosedError):
            raise
        raise ResourceError(
            "The Dask scheduler has gone. Start it again, and rerun the command to resume."
        ) from None


class _Cluster(Crew):
    """Its resources are those of the smallest worker."""

    remote = True

    def __init__(self, client: Client, check: Callable[[], str | None]) -> None:
        self._client, self._check = client, check
        workers = _workers(client)
        limits = [int(_USABLE_MEMORY * w["memory_limit"]) for w in workers if w["memory_limit"]]
        memory = min(limits, default=Resources.granted().memory)
        threads = min((worker["nthreads"] for worker in workers), default=1)
        super().__init__(Resources(threads, memory), max(len(workers), 1))
        remark(f"Dask workers: {len(workers)}; threads: {threads}, {format_size(memory)} in each.")

    def map(
        self, function: Callable[[Item], Value], items: Sequence[Item], workers: int
    ) -> Iterator[Value]:
        client, name = self._client, f"lvmodes-{uuid.uuid4().hex}"
        packed = io.BytesIO()
        for part in (self._check, (function, items)):
            _Packer(packed, workers).dump(part)
        numbers = range(len(items))
        keys = [(name, number) for number in numbers]
        with _loss_explained(client):
            # As a task and not as scattered data, so that it outlives the worker that holds it.
            parcel = client.submit(bytes, packed.getvalue(), key=f"parcel-{name}")
            facts = {"owner": client.id, "name": name, "parcel": parcel, "slots": workers}
            futures = client.map(_run, numbers, key=keys, **facts)[::-1]
        while futures:
            with _loss_explained(client):
                value = self._result(futures.pop())
            yield value

    def _result(self, future: Future) -> Any:
        try:
            while not future.done():
                try:
                    future.exception(timeout=_CHECK_SECONDS)
                except TimeoutError:
                    _await_workers(self._client)
            return future.result()
        except KilledWorker:
            raise ResourceError(
                "Several Dask workers died on the same task, most likely out of memory. Give each "
                "more memory or fewer threads, and rerun the command to resume."
            ) from None


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Workers run in a folder of their own, and fill their own caches, for `threads` at a time."""

    def __init__(self, stream: io.BytesIO, threads: int) -> None:
        super().__init__(stream)
        self._threads = threads

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Path):
            return Path, (str(value.absolute()),)
        if isinstance(value, Memo) and value.per_thread:
            return Memo, (value.size, True)
        if isinstance(value, Memo):
            return Memo, (value.size and max(value.size, self._threads),)
        return super().reducer_override(value)


def _run(number: int, *, owner: str, name: str, parcel: bytes, slots: int) -> Any:
    def unpack() -> Any:
        packed = io.BytesIO(parcel)
        if fault := pickle.load(packed)():  # this worker may have joined since the first check
            raise ResourceError(fault)
        unpacked = pickle.load(packed)
        keep_freed_memory()
        threadpool_limits(1, "blas")  # each of the worker's threads has one core
        return *unpacked, threading.Semaphore(slots)

    function, items, slot = _maps.get(owner, lambda: Memo(1)).get(name, unpack)
    map_threads.set(slots)
    with slot:
        return function(items[number])


def _forget(owner: str) -> None:
    _maps.get(owner, lambda: Memo(1)).get(None, lambda: None)


def _timeout() -> float:
    return dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


def _came_true(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _connected(scheduler: str) -> Client:
    address, file = scheduler, Path(scheduler)
    is_address = "://" in scheduler or scheduler.rpartition(":")[2].isdigit()
    if file.exists() or not is_address:
        # A job script starts the scheduler just before us.
        if not _came_true(lambda: _is_written(file), _timeout()) and not file.is_file():
            raise UsageError(
                f"--scheduler takes an address such as tls://node1:8786, or a scheduler file, "
                f"and no file {scheduler} has appeared within {_timeout():g} s."
            )
        try:
            address = json.loads(file.read_bytes())["address"]
        except (ValueError, KeyError, TypeError):
            raise UsageError(
                f"{scheduler} names no scheduler. Give the file that dask scheduler writes with "
                "--scheduler-file."
            ) from None
    try:
        return Client(address, set_as_default=False)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise ResourceError(
            f"Cannot join a Dask scheduler at {address}: {error.__cause__ or error}. Check that "
            "it runs, and that Dask's settings name its TLS certificates."
        ) from None


def _is_written(file: Path) -> bool:
    """Dask does not write in one step, so the start of a JSON object is not enough."""
    text = file.read_bytes() if file.is_file() else b""
    try:
        json.loads(text)
    except ValueError:
        return text[:1] not in (b"", b"{")
    return True


def _await_workers(client: Client) -> None:
    if _can_work(client):
        return
    seconds = _TIMEOUTS_FOR_WORKERS * _timeout()
    remark(f"Waiting up to {seconds:g} s for a Dask worker.")
    if _came_true(lambda: _can_work(client), seconds):
        return
    if client.nthreads():
        raise ResourceError(
            f"All Dask workers have been paused for {seconds:g} s, as their memory is nearly full. "
            "Give each more memory or fewer threads, and rerun the command to resume."
        )
    raise ResourceError(
        f"The Dask cluster has had no worker for {seconds:g} s. Start one, and rerun the command "
        "to resume."
    )


def _can_work(client: Client) -> bool:
    """A paused worker ends the tasks that it has begun, but may never take another."""
    # Only `nthreads` fails when the scheduler has gone.
    return bool(client.nthreads()) and any(
        worker["status"] == "running" or worker["metrics"].get("task_counts", {}).get("executing")
        for worker in _workers(client)
    )


def _workers(client: Client) -> list[dict[str, Any]]:
    return list(client.scheduler_info(n_workers=-1)["workers"].values())


def _check_of_workers(files: list[str]) -> Callable[[], str | None]:
    def fault() -> str | None:
        """What keeps a worker from the job. It travels by value, so it runs without lvmodes."""
        import importlib.util

        found = importlib.util.find_spec("lvmodes") and importlib.import_module("lvmodes")
        worker, version = f"A Dask worker on {platform.node()}", getattr(found, "__version__", None)
        if version != __version__:
            has = f"lvmodes {version}" if version else "no lvmodes"
            return f"{worker} has {has}. Start it from this environment, which has {__version__}."
        for file in files:
            if not Path(file).exists():
                return (
                    f"{worker} cannot see {file}. Keep the input and the output on a file system "
                    "that all nodes mount at the same path."
                )
        return None

    return fault
