"""Progress on stderr: bars on a terminal, a few plain lines in a log, and by default nothing."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

Advance = Callable[[int], None]

_SECONDS_BETWEEN_LOG_LINES = 10
_MOST_LOG_LINES = 10
_shown = ContextVar("shown", default=False)


@contextmanager
def show_progress() -> Iterator[None]:
    """Report the progress of the lvmodes functions that are called inside this block."""
    token = _shown.set(True)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def track(description: str, total: int) -> Iterator[Advance]:
    """Give a function to call with the number of newly finished items, out of `total`."""
    if not _shown.get():
        yield lambda count: None
    elif sys.stderr.isatty():
        with _bar(description, total) as advance:
            yield advance
    else:
        yield _LogLines(description, total).advance


@contextmanager
def _bar(description: str, total: int) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bars:
        task = bars.add_task(description, total=total)
        yield lambda count: bars.advance(task, count)


class _LogLines:
    def __init__(self, description: str, total: int) -> None:
        self._description, self._total = description, total
        self._start = self._last_time = time.monotonic()
        self._done, self._next_report = 0, 1.0

    def advance(self, count: int) -> None:
        self._done += count
        now = time.monotonic()
        if self._done < self._next_report or now - self._last_time < _SECONDS_BETWEEN_LOG_LINES:
            return
        self._last_time, self._next_report = now, self._done + self._total / _MOST_LOG_LINES
        left = timedelta(seconds=round((now - self._start) * (self._total / self._done - 1)))
        print(f"{self._description}: {self._done}/{self._total}, {left} left", file=sys.stderr)
