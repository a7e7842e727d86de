"""The failures that lvmodes explains. Each message names the file, the cause and the remedy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class LvmodesError(Exception):
    """A failure that the command line reports in one message, without a traceback."""

    exit_code = 1


class UsageError(LvmodesError, ValueError):
    """The call is wrong: a bad option, or options that contradict each other or the data."""

    exit_code = 2


class DataError(LvmodesError):
    """An input is damaged, incomplete or ambiguous."""


class UnreadableError(DataError):
    """The system withholds a file whose content may be sound, so the same command may yet work."""


class DivergenceError(DataError):
    """A training loss grew without bound, so there is no result."""


class ResourceError(LvmodesError):
    """The job does not fit the disk or the memory that it was granted."""


def check_positive(options: Mapping[str, float | None]) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < float("inf"):
            raise UsageError(f"--{name.replace('_', '-')} must be positive, not {value:g}.")


@contextmanager
def about(file: object, remedy: str) -> Iterator[None]:
    """Add the file and the remedy to a `DataError` from code that knows only the cause."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{file}: {error}. {remedy}") from None
