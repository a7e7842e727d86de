"""The numbered, parenthesised sections of Fluent's legacy files.

Section 13 in text is 2013 in single and 3013 in double precision, and so on.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lvmodes.readers.damage import Damage
from lvmodes.readers.text import reals, whole_numbers

_OPENING = re.compile(rb"\s*\(\s*(\d+)")
_HEADER = re.compile(rb"\s*\(([\w\s-]*)\)\s*(\()?")
_NESTING = re.compile(rb'"(?:[^"\\]|\\.)*"|[()]', re.DOTALL)
_BINARY_END = re.compile(rb"End of Binary Section *\d+\)(\))?")
_NUMERIC = {10, 12, 13, 58, 59, 61, 300}


class Section(NamedTuple):
    kind: int
    precision: int  # 0 for text, 2 for single, 3 for double
    header: list[bytes]
    body: memoryview

    def numbers(self, base: int) -> list[int]:
        return [int(word, base) for word in self.header]

    def text(self) -> str:
        return bytes(self.body).decode(errors="replace")

    def indices(self) -> np.ndarray:
        if self.precision:
            return np.frombuffer(self.body, "<i4")
        return whole_numbers(bytes(self.body), 16)

    def require(self, count: int) -> None:
        """Refuse a binary body that does not hold `count` reals."""
        if self.precision and (short := count * 2**self.precision - len(self.body)):
            raise Damage(
                f"a binary section is {abs(short)} bytes too {'short' if short > 0 else 'long'}, "
                "as after a change of line ends"
            )

    def reals(self, count: int) -> np.ndarray:
        self.require(count)
        if self.precision:
            return np.frombuffer(self.body, f"<f{2**self.precision}")
        return reals(bytes(self.body), count)


def sections(content: bytes) -> Iterator[Section]:
    view, position = memoryview(content), 0
    while opening := _OPENING.match(content, position):
        precision, kind = divmod(int(opening[1]), 1000)
        if precision > 4:
            raise Damage(
                f"it has a section {opening[1].decode()[:20]}, which Fluent does not write"
            )
        header = _HEADER.match(content, opening.end()) if kind in _NUMERIC else None
        words, start = (header[1].split(), header.end()) if header else ([], opening.end())
        if precision in (2, 3):
            if not (end := _BINARY_END.search(content, start)):
                raise Damage("it is truncated: a binary section has no end")
            # A mesh's list closes before the marker, and a field's after it.
            stop = (
                end.start() - 1 if end[1] else max(content.rfind(b")", start, end.start()), start)
            )
            position = end.end()
        elif header and header[2]:
            stop = content.find(b")", start)
            position = _past_closing(content, stop + 1 if stop >= 0 else len(content))
        else:
            position = _past_closing(content, start)
            start, stop = (start, start) if header else (opening.start(), position)
        yield Section(kind, precision, words, view[start:stop])
    if not position or content[position:].strip():
        raise Damage(f"it is not made of Fluent's sections from byte {position} on")


def _past_closing(content: bytes, position: int) -> int:
    depth = 1
    for mark in _NESTING.finditer(content, position):
        depth += (mark[0] == b"(") - (mark[0] == b")")
        if not depth:
            return mark.end()
    raise Damage("it is truncated: a section is not closed")
