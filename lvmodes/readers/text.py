"""Long runs of numbers in text files."""

import numpy as np
from numpy.typing import DTypeLike

from lvmodes.compiled import kernel
from lvmodes.readers.damage import Damage
from lvmodes.readers.ragged import Ragged, slices

_SEPARATOR, _FOREIGN = -1, 99
_DIGITS = np.full(256, _FOREIGN, np.int8)
_DIGITS[list(b" \t\r\n()")] = _SEPARATOR
for _spelling in (b"0123456789abcdef", b"0123456789ABCDEF"):
    _DIGITS[list(_spelling)] = range(16)
_WITHOUT_PARENTHESES = bytes.maketrans(b"()", b"  ")


def reals(text: bytes, count: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Exactly `count` numbers, between spaces and parentheses."""
    text = text.translate(_WITHOUT_PARENTHESES).strip()
    values = np.fromstring(text, dtype, sep=" ") if text else np.empty(0, dtype)
    if len(values) != count:
        raise Damage(f"a list in it has {len(values)} numbers in place of {count}")
    return values


def whole_numbers(text: bytes, base: int = 10) -> np.ndarray:
    """The int32 numbers, none negative, between spaces and parentheses."""
    values, valid = _whole_numbers(np.frombuffer(text, np.uint8), _DIGITS, base)
    if not valid:
        raise Damage("a list of indices in it holds something else")
    return values


def counted_rows(stream: np.ndarray, rows: int, extra: int = 0) -> Ragged:
    """Split `stream` into `rows`, each a count, that many numbers, and `extra` more."""
    starts = _row_starts(stream, min(rows, len(stream)), extra)
    if len(starts) != rows or (rows and starts[-1] + stream[starts[-1] - 1] + extra != len(stream)):
        raise Damage("a list of faces in it has the wrong length")
    return slices(stream, starts, stream[starts - 1].astype(np.int64) + extra)


@kernel
def _whole_numbers(text: np.ndarray, digits: np.ndarray, base: int) -> tuple[np.ndarray, bool]:
    values = np.empty(len(text) // 2 + 1, np.int32)
    count, value = 0, -1
    for place in range(len(text) + 1):
        digit = digits[text[place]] if place < len(text) else _SEPARATOR
        if digit != _SEPARATOR:
            value = max(value, 0) * base + digit
            if digit >= base or value >= 2**31:
                return values, False
        elif value >= 0:
            values[count] = value
            count, value = count + 1, -1
    return values[:count], True


@kernel
def _row_starts(stream: np.ndarray, rows: int, extra: int) -> np.ndarray:
    starts, position = np.empty(rows, np.int64), 0
    for row in range(rows):
        if position >= len(stream) or stream[position] < 0:
            return starts[:row]
        starts[row] = position + 1
        position += 1 + stream[position] + extra
    return starts
