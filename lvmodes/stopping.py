"""Stopping on a signal. Work that is journalled stops at once; other work first saves its state."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGUSR1, signal.SIGTERM)


class Stopped(BaseException):
    """A signal ended the work. Like Ctrl-C, it passes through `except Exception`."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.name = signal.Signals(number).name
        self.exit_code = 128 + number


@dataclass
class Notice:
    """The number of the signal that has asked for a stop; 0 while none has."""

    signal: int = 0


_notices: list[Notice] = []


def stop_on_signals() -> None:
    """Make the `SIGNALS` raise `Stopped`. For a process that runs one command."""
    for number in SIGNALS:
        signal.signal(number, _receive)


@contextmanager
def notice_of_stop() -> Iterator[Notice]:
    """Hold back `Stopped` until the block ends, which should be soon after the notice is given.

    A second Ctrl-C does not wait. Other signals do: SLURM and torchrun repeat them.
    """
    notice = Notice()
    _notices.append(notice)
    try:
        yield notice
    finally:
        _notices.pop()
    if notice.signal:
        raise Stopped(notice.signal)


def _receive(number: int, frame: FrameType | None) -> None:
    if not _notices or _notices[-1].signal == number == signal.SIGINT:
        raise Stopped(number)
    _notices[-1].signal = _notices[-1].signal or number
