"""OpenFOAM's files: dictionaries, and long lists in text or binary."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from lvmodes.readers.damage import Damage, read_input
from lvmodes.readers.ragged import Ragged
from lvmodes.readers.text import counted_rows, reals, whole_numbers
from lvmodes.readers.vtk_cells import checked_rows
from lvmodes.store.fingerprint import digest_of

Entries = dict[str, Any]  # a sub-dictionary, or the words and lists up to the semicolon

WIDTHS = {"label": 1, "scalar": 1, "vector": 3, "sphericalTensor": 1, "symmTensor": 6, "tensor": 9}
_TOKEN = re.compile(
    rb'(?:\s|//[^\n]*|/\*.*?\*/)*+("[^"]*"|#\{.*?#\}|\$\{[^}]*\}|[{}();]|[^\s{}();"]+)?', re.DOTALL
)
_NESTED_END = re.compile(rb"\)\s*\)")


class FoamFile:
    """Reads on from the end of the header. With `size`, only that many bytes are loaded."""

    def __init__(self, path: Path, size: int = -1) -> None:
        self._content, self._position = read_input(path, size), 0
        if (self._token(), self._token()) != ("FoamFile", "{"):
            raise Damage("it does not start with a FoamFile header")
        self._binary, header = False, self.entries()
        self.kind, self._binary = header["class"][0], header["format"] == ["binary"]
        machine = "".join(header.get("arch", []))
        order = ">" if "MSB" in machine else "<"
        self._label = f"{order}i{8 if 'label=64' in machine else 4}"
        self._scalar = f"{order}f{4 if 'scalar=32' in machine else 8}"

    def digest(self) -> str:
        """Of all but the header, which names the folder."""
        return digest_of(memoryview(self._content)[self._position :])

    def entries(self, closing: str = "}") -> Entries:
        """Up to `closing`; the empty string is the end of the file."""
        entries: Entries = {}
        while (key := self._token()) != closing:
            if key.startswith("#"):  # a directive, as in initial conditions
                self._position = self._content.index(b"\n", self._position)
            elif key != ";":
                token = self._more()
                entries[key] = self.entries() if token == "{" else self._words(token)
        return entries

    def named_entries(self) -> Entries:
        """A counted list of named dictionaries, as of patches or zones."""
        if int(self._more()) == 0:
            return {}
        self._expect("(")
        return self.entries(")")

    def values(self, kind: str) -> np.ndarray:
        """A counted list of labels, scalars or vectors, over (item, component)."""
        count, width = int(self._more()), WIDTHS[kind]
        if count == 0:
            self._skip("(", ")")
            return np.empty((0, width), int)
        if not 0 < count < 2**31:
            raise Damage(f"a list in it claims {count} items")
        if self._skip("{"):  # all alike
            words = iter(self._more, "}")
            one = np.array(
                [word for word in words if word not in "()"], int if kind == "label" else float
            )
            return np.broadcast_to(one, (count, width))
        self._expect("(")
        if self._binary:
            dtype = self._label if kind == "label" else self._scalar
            values = np.frombuffer(self._content, dtype, count * width, self._position)
            self._position += values.nbytes
            self._expect(")")
        elif kind == "label":
            values = whole_numbers(self._text(nested=False))
        else:
            values = reals(self._text(nested=width > 1), count * width)
        return values.reshape(count, width)

    def faces(self) -> Ragged:
        if self.kind == "faceCompactList":
            offsets, nodes = self.values("label")[:, 0], self.values("label")[:, 0]
            return checked_rows(offsets[1:], nodes)
        count = int(self._more())
        self._expect("(")
        return counted_rows(whole_numbers(self._text(nested=True)), count)

    def _words(self, token: str) -> list[Any]:
        words: list[Any] = []
        depth = 0
        while token != ";" or depth:
            depth += (token in "({") - (token in ")}")
            kind = token.removeprefix("List<").removesuffix(">")
            words.append(self.values(kind) if kind != token and kind in WIDTHS else token)
            token = self._more()
        return words

    def _text(self, nested: bool) -> bytes:
        """The rest of a list, which is left behind."""
        end = (_NESTED_END if nested else re.compile(rb"\)")).search(self._content, self._position)
        if end is None:
            raise Damage("it is truncated: a list is not closed")
        start, self._position = self._position, end.end()
        return self._content[start : end.start()]

    def _token(self) -> str:
        found = _TOKEN.match(self._content, self._position)
        assert found is not None
        self._position = found.end()
        return (found[1] or b"").decode(errors="replace")

    def _more(self) -> str:
        if not (token := self._token()):
            raise Damage("it is truncated: an entry is not closed")
        return token

    def _skip(self, *tokens: str) -> bool:
        start = self._position
        if all(self._token() == token for token in tokens):
            return True
        self._position = start
        return False

    def _expect(self, token: str) -> None:
        if not self._skip(token):
            raise Damage(f"it is damaged near byte {self._position}, where {token} should follow")
