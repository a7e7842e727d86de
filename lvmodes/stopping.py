"""Stopping on a signal. Work that is journalled stops at once; other work first saves its state."""

import os
import signal
import sys
import threading
import traceback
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
    owed: bool = False  # it came outside a hold, and has not yet been raised

    def heed(self) -> None:
        """Stop here, if a signal has asked for it."""
        if self.signal:
            self.owed = False
            raise Stopped(self.signal)


_notice = Notice()
_holds = 0
_imports_around_command = 0


def stop_on_signals() -> None:
    """Make the `SIGNALS` raise `Stopped`. For a process that runs one command."""
    global _imports_around_command
    _imports_around_command = _imports(sys._getframe())
    _notice.signal, _notice.owed = 0, False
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
        _notice.signal, _notice.owed = number, not _holds
    elif number == signal.SIGINT:
        _notice.owed = False
        raise Stopped(number, abrupt=True)
    if not _notice.owed:
        return
    # Libraries swallow what is raised while they load, or turn it into other errors.
    if _holds or _imports(frame) > _imports_around_command:
        _remind_soon()
    else:
        _notice.heed()


def _imports(frame: FrameType | None) -> int:
    """How many of the calls that led to `frame` are the import system's."""
    calls = traceback.walk_stack(frame) if frame else ()
    return sum(call.f_code.co_filename.startswith("<frozen importlib") for call, _ in calls)


def _remind_soon() -> None:
    def remind() -> None:
        if _notice.owed:  # with a signal that counts only once
            os.kill(os.getpid(), signal.SIGTERM)

    with suppress(RuntimeError):  # no thread starts once Python is exiting
        threading.Timer(_SECONDS_BEFORE_REPEAT, remind).start()


def repeat_if_dropped(dropped: "sys.UnraisableHookArgs") -> None:
    """For `sys.unraisablehook`: Python drops what is raised in a finaliser or a callback from C."""
    if isinstance(dropped.exc_value, Stopped):
        _notice.owed = True
        _remind_soon()  # in this hook it would be dropped again
    else:
        sys.__unraisablehook__(dropped)
