"""Long runs of numbers in text files."""

import numpy as np

from lvmodes.compiled import helper, kernel
from lvmodes.readers.damage import Damage
from lvmodes.readers.ragged import Ragged, slices

_SEPARATOR, _FOREIGN = -1, 99
_DIGITS = np.full(256, _FOREIGN, np.int8)
_DIGITS[list(b" \t\r\n()")] = _SEPARATOR
for _spelling in (b"0123456789abcdef", b"0123456789ABCDEF"):
    _DIGITS[list(_spelling)] = range(16)
_POWERS_OF_TEN = np.array([float(10**power) for power in range(300)])
_MINUS, _PLUS, _POINT, _EXPONENT = b"-+.e"
_WITHOUT_PARENTHESES = bytes.maketrans(b"()", b"  ")


def reals(text: bytes, count: int) -> np.ndarray:
    """Exactly `count` numbers, between spaces and parentheses."""
    values, plain = _decimals(np.frombuffer(text, np.uint8), _DIGITS, _POWERS_OF_TEN)
    if not plain:  # NumPy takes five times as long, but knows nan, inf and what is no number
        values = np.array(text.translate(_WITHOUT_PARENTHESES).split(), np.float64)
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
def _decimals(text: np.ndarray, digits: np.ndarray, powers: np.ndarray) -> tuple[np.ndarray, bool]:
    """The numbers, to two units of their last place, and whether all were plain decimals."""
    values, count, place = np.empty(len(text) // 2 + 1), 0, 0
    while place < len(text):
        if digits[text[place]] == _SEPARATOR:
            place += 1
            continue
        sign, start = _sign(text, place)
        mantissa, power, place = _run_of_digits(text, digits, start, 0)
        length = place - start
        if place < len(text) and text[place] == _POINT:
            mantissa, dropped, end = _run_of_digits(text, digits, place + 1, mantissa)
            power, length, place = power + dropped - (end - place - 1), end - start - 1, end
        if length and place < len(text) and text[place] | 32 == _EXPONENT:
            direction, start = _sign(text, place + 1)
            exponent, _, place = _run_of_digits(text, digits, start, 0)
            power, length = power + direction * exponent, place - start
        ended = place == len(text) or digits[text[place]] == _SEPARATOR
        if not length or not ended or abs(power) >= len(powers):
            return values, False
        values[count] = sign * (
            mantissa * powers[power] if power > 0 else mantissa / powers[-power]
        )
        count += 1
    return values[:count], True


@helper
def _sign(text: np.ndarray, place: int) -> tuple[int, int]:
    if place < len(text) and (text[place] == _MINUS or text[place] == _PLUS):
        return -1 if text[place] == _MINUS else 1, place + 1
    return 1, place


@helper
def _run_of_digits(
    text: np.ndarray, digits: np.ndarray, place: int, value: int
) -> tuple[int, int, int]:
    """`value` with the digits from `place` appended, how many did not fit, and where they end."""
    dropped = 0
    while place < len(text) and 0 <= digits[text[place]] < 10:
        if value < 10**17:
            value = 10 * value + digits[text[place]]
        else:
            dropped += 1
        place += 1
    return value, dropped, place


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
