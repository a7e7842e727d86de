"""Progress on stderr: bars on a terminal, a few plain lines in a log, and by default nothing."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Protocol

_SECONDS_BETWEEN_LOG_LINES = 10
_MOST_LOG_LINES = 10
_shown = ContextVar("shown", default=False)


class Advance(Protocol):
    def __call__(self, count: int, status: str = "") -> None:
        """Report `count` newly finished items. `status` is shown beside the count."""


@contextmanager
def show_progress() -> Iterator[None]:
    """Report the progress of the lvmodes functions that are called inside this block."""
    token = _shown.set(True)
    try:
        yield
    finally:
        _shown.reset(token)


def remark(line: str) -> None:
    """Tell the user something about the work that is about to start."""
    if _shown.get():
        print(line, file=sys.stderr)


@contextmanager
def track(description: str, total: int) -> Iterator[Advance]:
    """Give a function to call with the number of newly finished items, out of `total`."""
    if not _shown.get():
        yield lambda count, status="": None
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
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bars:
        task = bars.add_task(description, total=total, status="")
        yield lambda count, status="": bars.update(task, advance=count, status=status)


class _LogLines:
    def __init__(self, description: str, total: int) -> None:
        self._description, self._total = description, total
        self._start = self._last_time = time.monotonic()
        self._done, self._next_report = 0, 1.0

    def advance(self, count: int, status: str = "") -> None:
        self._done += count
        now = time.monotonic()
        if self._done < self._next_report or now - self._last_time < _SECONDS_BETWEEN_LOG_LINES:
            return
        self._last_time, self._next_report = now, self._done + self._total / _MOST_LOG_LINES
        left = timedelta(seconds=round((now - self._start) * (self._total / self._done - 1)))
        line = f"{self._description}: {self._done}/{self._total}, {left} left"
        print(f"{line}, {status}" if status else line, file=sys.stderr)
