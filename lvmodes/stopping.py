"""Stopping on a signal. Work that is journalled stops at once; other work first saves its state."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGUSR1, signal.SIGTERM)
_SECONDS_BEFORE_REPEAT = 0.01


class Stopped(BaseException):
    """A signal ended the work. Like Ctrl-C, it passes through `except Exception`."""

    def __init__(self, number: int, abrupt: bool = False) -> None:
        super().__init__(number)
        self.abrupt = abrupt  # a second Ctrl-C stopped the work wherever it was
        self.number, self.name = number, signal.Signals(number).name
        self.exit_code = 128 + number


@dataclass
class Notice:
    """The number of the signal that has asked for a stop; 0 while none has."""

    signal: int = 0

    def heed(self) -> None:
        """Stop here, if a signal has asked for it."""
        if self.signal:
            raise Stopped(self.signal)


_notice = Notice()
_holds = 0


def stop_on_signals() -> None:
    """Make the `SIGNALS` raise `Stopped`. For a process that runs one command."""
    _notice.signal = 0
    for number in SIGNALS:
        signal.signal(number, _receive)


def signalled() -> bool:
    return bool(_notice.signal)


@contextmanager
def notice_of_stop() -> Iterator[Notice]:
    """Hold back `Stopped` until the outermost such block ends, which should be soon.

    A second Ctrl-C does not wait. Other signals count only once: SLURM and torchrun repeat them.
    """
    global _holds
    known = _notice.signal
    _holds += 1
    try:
        yield _notice
    finally:
        _holds -= 1
    if not _holds and not known:
        _notice.heed()


def _receive(number: int, frame: FrameType | None) -> None:
    if not _notice.signal:
        _notice.signal = number
        if not _holds:
            raise Stopped(number)
    elif number == signal.SIGINT:
        raise Stopped(number, abrupt=True)


def repeat_if_dropped(dropped: "sys.UnraisableHookArgs") -> None:
    """For `sys.unraisablehook`: Python drops what is raised in a finaliser or a callback from C."""
    if not isinstance(stop := dropped.exc_value, Stopped):
        sys.__unraisablehook__(dropped)
        return

    def repeat(number: int) -> None:
        _notice.signal = 0
        os.kill(os.getpid(), number)

    # Later, since in this hook it would be dropped again. No thread starts once Python is exiting.
    with suppress(RuntimeError):
        threading.Timer(_SECONDS_BEFORE_REPEAT, repeat, [stop.number]).start()
