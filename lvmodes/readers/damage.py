"""How a fault in a file becomes one line that names the file."""

import errno
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lvmodes.errors import DataError, LvmodesError, UnreadableError

_LFS_POINTER = b"version https://git-lfs"
# What NumPy, HDF5, gzip and the XML parser raise when the bytes are not what they should be.
_SYMPTOMS = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    zlib.error,
)
_FAULTS_OF_FILE_SYSTEMS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE)


class Damage(DataError):
    """Only the cause, such as "it has no cells". `reading` adds the file and the remedy."""


@contextmanager
def reading(file: Path | str) -> Iterator[None]:
    try:
        yield
    except Damage as error:
        raise _about(file, str(error)) from None
    except LvmodesError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        cause = (error.strerror or str(error)).lower()
        file = error.filename or file
        raise _about(file, f"it cannot be opened ({cause})", UnreadableError) from None
    except _SYMPTOMS as error:
        symptom = " ".join(str(error).strip("'\"").split())[:120]
        if getattr(error, "errno", None) in _FAULTS_OF_FILE_SYSTEMS:
            raise _about(file, f"it cannot be read ({symptom})", UnreadableError) from error
        raise _about(file, f"it is truncated or damaged ({symptom})") from error


def open_input(file: Path) -> IO[bytes]:
    """The file, inflated if its name ends in .gz."""
    with file.open("rb") as stream:
        start = stream.read(len(_LFS_POINTER))
    if not start or start == _LFS_POINTER:
        raise Damage("it is a Git LFS pointer, not the data" if start else "it is empty")
    return gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb")  # type: ignore[return-value]


def read_input(file: Path, size: int = -1) -> bytes:
    with reading(file), open_input(file) as stream:
        return stream.read(size)


def _about(file: Path | str, cause: str, kind: type[DataError] = DataError) -> DataError:
    return kind(f"{file}: {cause}. Copy or export the file again, or leave it out.")
