"""The one parallel map, on the threads of this process or on those of a Dask cluster.

Threads suffice: the heavy work releases the GIL, and they share their arrays.
"""

import os
import shlex
import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from typing import Generic, TypeVar

from threadpoolctl import threadpool_limits

from lvmodes.errors import UsageError
from lvmodes.resources import Resources
from lvmodes.stopping import signalled

Item = TypeVar("Item")
Value = TypeVar("Value")
Scheduler = str | os.PathLike[str] | None  # a Dask scheduler's address, or its scheduler file

_REMOTE_TASKS, _LOCAL_TASKS = 8, 64  # for each thread, before items are grouped
_LONGEST_RUN = 32

# In a thread of a map: how many threads of this process work on that map.
map_threads = ContextVar("map_threads", default=1)


def ordered_map(
    function: Callable[[Item], Value], items: Iterable[Item], workers: int, cores: int = 0
) -> Iterator[Value]:
    """Yield `function(item)` in the order of `items`, so that sums do not depend on `workers`.

    At most `2 * workers - 1` results exist at a time. When memory allows fewer workers than
    there are `cores`, the spare cores go to the matrix products.
    """
    pending: deque[Future[Value]] = deque()
    patient = True
    pool = ThreadPoolExecutor(workers, initializer=map_threads.set, initargs=(workers,))
    with threadpool_limits(max(cores // workers, 1), "blas"):
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) == 2 * workers - 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except KeyboardInterrupt:
            patient = False
            raise
        finally:  # a signal does not wait for the items under way
            pool.shutdown(wait=patient and not signalled(), cancel_futures=True)


class Crew:
    """The `processes` that run a map, each with `resources`. Here: this process alone.

    A function that is mapped may run on a copy of all that it refers to. So it reports through
    its value and through files, and changes nothing else but a `Memo`.
    """

    remote = False

    def __init__(self, resources: Resources, processes: int = 1) -> None:
        self.resources, self.processes = resources, processes

    def map(
        self, function: Callable[[Item], Value], items: Sequence[Item], workers: int
    ) -> Iterator[Value]:
        """`function` of each item, in order, with `workers` items at a time in each process."""
        return ordered_map(function, items, workers, self.resources.workers)

    def runs(self, items: range, workers: int, quick: bool = False) -> list[range]:
        """Group items so that a task is worth sending, or if they are `quick` worth starting."""
        tasks = (_REMOTE_TASKS if self.remote else _LOCAL_TASKS) * self.processes * workers
        length = min(-(-len(items) // tasks), _LONGEST_RUN) if self.remote or quick else 1
        return [items[start : start + length] for start in range(0, len(items), length or 1)]


def crew_of(
    scheduler: Scheduler, resources: Resources, files: Sequence[Path]
) -> AbstractContextManager[Crew]:
    """The workers of `scheduler`, who must see `files`; without one, this process's threads."""
    if scheduler is None:
        return nullcontext(Crew(resources))
    if not find_spec("distributed"):
        raise UsageError(
            "--scheduler needs Dask, the cluster extra. Install it with: "
            f"{shlex.quote(sys.executable)} -m pip install distributed"
        )
    from lvmodes.cluster import joined

    return joined(os.fspath(scheduler), files)


class Memo(Generic[Value]):
    """The `size` most recently used values. Threads that want one key compute it only once.

    With `per_thread` it keeps that many for each of the `map_threads`, which the memory limits.
    """

    def __init__(self, size: int, per_thread: bool = False) -> None:
        self.size, self.per_thread = size, per_thread
        self._lock = threading.Lock()
        self._slots: OrderedDict[Hashable, tuple[threading.Lock, list[Value]]] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            computing, slot = self._slots.setdefault(key, (threading.Lock(), []))
            self._slots.move_to_end(key)
            while len(self._slots) > self.size * (map_threads.get() if self.per_thread else 1):
                self._slots.popitem(last=False)
        with computing:
            if not slot:
                slot.append(compute())
        return slot[0]
