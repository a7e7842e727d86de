"""The one parallel map. It runs on threads: the heavy work releases the GIL and shares arrays."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Value = TypeVar("Value")


def ordered_map(
    function: Callable[[Item], Value], items: Iterable[Item], workers: int, cores: int = 0
) -> Iterator[Value]:
    """Yield `function(item)` in the order of `items`, so that sums do not depend on `workers`.

    At most `2 * workers - 1` results exist at a time. When memory allows fewer workers than
    there are `cores`, the spare cores go to the matrix products.
    """
    pending: deque[Future[Value]] = deque()
    with threadpool_limits(max(cores // workers, 1), "blas"), ThreadPoolExecutor(workers) as pool:
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) == 2 * workers - 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


class Memo(Generic[Value]):
    """The `size` most recently used values. Threads that want one key compute it only once."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._slots: OrderedDict[Hashable, tuple[threading.Lock, list[Value]]] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            computing, slot = self._slots.setdefault(key, (threading.Lock(), []))
            self._slots.move_to_end(key)
            if len(self._slots) > self._size:
                self._slots.popitem(last=False)
        with computing:
            if not slot:
                slot.append(compute())
        return slot[0]
