"""The container of a `.vtu` or `.vtp` file: its XML, and the arrays inside or after it.

VTK's reader is not used. It answers a damaged file with an empty mesh or a crash, keeps the
wrong one of two arrays of one name, and cannot skip the mesh of a file whose mesh is known.
"""

import binascii
import lzma
import mmap
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

import deflate
import lz4.block
import numpy as np
import pybase64

from lvmodes.readers.damage import Damage, open_input, reading
from lvmodes.store.fingerprint import digest_of

Bytes = bytes | bytearray | memoryview

_DECOMPRESSORS: dict[str, Callable[[Bytes, int], Bytes]] = {
    "vtkZLibDataCompressor": deflate.zlib_decompress,
    "vtkLZ4DataCompressor": lz4.block.decompress,
    "vtkLZMADataCompressor": lambda block, size: lzma.LZMADecompressor().decompress(block, size),
}
_DECODING_ERRORS = (deflate.DeflateError, lz4.block.LZ4BlockError, lzma.LZMAError, binascii.Error)
_NUMBER_TYPES = {f"{kind}Int{bits}" for kind in ("", "U") for bits in (8, 16, 32, 64)}
_NUMBER_TYPES |= {"Float32", "Float64"}
_BEST_COMPRESSION = 10_000  # no codec here does better, so a larger claim is a damaged header
_TAIL_BYTES = 256


@dataclass
class Array:
    """A DataArray element. Its encoded content lies between `start` and `stop` in the file."""

    name: str
    type: str
    width: int
    format: str
    start: int = 0
    stop: int = 0


@dataclass
class Piece:
    points: int
    cells: int
    # By section (Points, Cells, PointData, CellData) and name. Of two namesakes the last counts.
    arrays: dict[str, dict[str, Array]] = field(default_factory=dict)


class VtkFile:
    """`pieces` are those that have cells. Errors name the file."""

    def __init__(self, path: Path, kind: str = "UnstructuredGrid") -> None:
        self.path, self._kind = path, kind
        self.pieces: list[Piece] = []
        self._field_data: dict[str, Array] = {}
        self._open_tags: list[str] = []
        self._last_array: Array | None = None
        self._appended: list[Array] = []
        self._appended_encoding: str | None = None
        with reading(path):
            with open_input(path) as stream:
                self._map = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            self._bytes = memoryview(self._map)
            if b"</VTKFile>" not in self._map[-_TAIL_BYTES:]:
                raise Damage("it is truncated, or not a VTK XML file: the closing tag is missing")
            try:
                self._parse()
            except expat.ExpatError as error:
                raise Damage(f"its XML is damaged ({error})") from None
        self.pieces = [piece for piece in self.pieces if piece.cells]

    def time(self) -> float | None:
        stored = self._field_data.get("TimeValue")
        times = self.read(stored) if stored else np.empty(0)
        # Through its text, so that a float32 time of 0.1 is not 0.10000000149.
        return float(str(times[0])) if len(times) else None

    def widths(self, section: str) -> dict[str, int]:
        """The number of components of each numeric array of a section."""
        arrays = self.pieces[0].arrays.get(section, {})
        return {name: array.width for name, array in arrays.items() if array.type in _NUMBER_TYPES}

    def digest(self, section: str, name: str | None = None) -> str:
        """A hash of a section, or of one array in it, as it is encoded: that costs no decoding."""
        arrays = [a for piece in self.pieces for a in piece.arrays.get(section, {}).values()]
        arrays = [array for array in arrays if name in (None, array.name)]
        layout = repr([(p.points, p.cells) for p in self.pieces] + [a.type for a in arrays])
        return digest_of(layout.encode(), *(self._bytes[a.start : a.stop] for a in arrays))

    def table(self, section: str, name: str) -> np.ndarray:
        """An array of Points, PointData or CellData over all pieces: (rows, components)."""
        parts = []
        with reading(self.path):
            for piece in self.pieces:
                if (array := piece.arrays.get(section, {}).get(name)) is None:
                    raise Damage(f"it lacks the array {name}")
                values = self.read(array)
                rows = piece.cells if section == "CellData" else piece.points
                if len(values) != rows * array.width:
                    raise Damage(f"its array {name} has {len(values)} values for {rows} rows")
                parts.append(values.reshape(rows, array.width))
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def read(self, array: Array) -> np.ndarray:
        """All values of one array, flat."""
        with reading(self.path):
            try:
                return self._decode(array)
            except (ValueError, OverflowError, *_DECODING_ERRORS) as error:
                raise Damage(f"its array {array.name} is damaged ({error})") from None

    def _decode(self, array: Array) -> np.ndarray:
        if array.type not in _NUMBER_TYPES:
            raise ValueError(f"{array.type} is not a type of number")
        dtype = np.dtype(array.type.lower())
        content: Bytes = self._bytes[array.start : array.stop]
        if array.format == "ascii":
            return np.array(bytes(content).split(), dtype)
        if array.format == "binary" or self._appended_encoding == "base64":
            content = self._from_base64(array.start, array.stop)
        values = np.frombuffer(self._unpack(content), self._byte_order + dtype.str[1:])
        return values.astype(dtype, copy=False)

    def _from_base64(self, start: int, stop: int) -> Bytes:
        # Writers encode the header and the data apart or together, so padding can come between.
        padding = self._map.find(b"=", start, stop)
        middle = stop if padding < 0 else padding + 1 + (self._map[padding + 1] == ord("="))
        parts = (self._bytes[start:middle], self._bytes[middle:stop])
        return b"".join(pybase64.b64decode(part) for part in parts)

    def _unpack(self, content: Bytes) -> Bytes:
        """The bytes of the values, which follow a header of lengths."""
        content, word = memoryview(content), self._header_type.itemsize
        if self._decompress is None:
            size = int(np.frombuffer(content, self._header_type, 1)[0])
            if size > len(content) - word:
                raise ValueError("it is cut short")
            return content[word : word + size]
        if not (count := int(np.frombuffer(content, self._header_type, 1)[0])):
            return b""
        _, full, last, *lengths = np.frombuffer(content, self._header_type, 3 + count).tolist()
        sizes, start = [*[full] * (count - 1), last or full], (3 + count) * word
        if start + sum(lengths) > len(content) or sum(sizes) > _BEST_COMPRESSION * sum(lengths):
            raise ValueError("its header does not fit its length")
        unpacked, filled = np.empty(sum(sizes), np.uint8).data, 0
        for length, size in zip(lengths, sizes, strict=True):
            unpacked[filled : filled + size] = self._decompress(
                content[start : start + length], size
            )
            start, filled = start + length, filled + size
        return unpacked

    def _parse(self) -> None:
        """Give the XML parser the tags alone: the text between them is the bulk of the file."""
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._enter
        parser.EndElementHandler = lambda tag: self._open_tags.pop()
        position = 0
        while self._appended_encoding is None and (start := self._map.find(b"<", position)) >= 0:
            if (
                self._last_array
                and self._last_array.stop - self._last_array.start < start - position
            ):
                self._last_array.start, self._last_array.stop = position, start
            closing = b"-->" if self._map[start : start + 4] == b"<!--" else b">"
            if (end := self._map.find(closing, start)) < 0:
                raise ValueError("a tag is not closed")
            position = end + len(closing)
            parser.Parse(self._map[start:position])
            if "DataArray" not in self._open_tags:
                self._last_array = None
        if self._appended:
            self._place_appended(position)

    def _place_appended(self, after_tag: int) -> None:
        first, end = self._map.find(b"_", after_tag) + 1, self._map.rfind(b"</AppendedData>")
        offsets = sorted({array.start for array in self._appended})
        if self._appended_encoding is None or not 0 < first + offsets[-1] <= end:
            raise ValueError("the appended data is missing or cut short")
        stops = dict(zip(offsets, [*offsets[1:], end - first], strict=True))
        for array in self._appended:
            array.start, array.stop = first + array.start, first + stops[array.start]

    def _enter(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "VTKFile":
            self._read_settings(attributes)
        elif not self._open_tags:
            raise ValueError("it does not start with VTKFile")
        elif tag == "Piece":
            cells = "Polys" if self._kind == "PolyData" else "Cells"
            counts = [int(attributes[f"NumberOf{name}"]) for name in ("Points", cells)]
            if min(counts) < 0:
                raise ValueError("a count is negative")
            self.pieces.append(Piece(counts[0], counts[1]))
        elif tag == "AppendedData":
            self._appended_encoding = attributes["encoding"]
        elif tag == "DataArray":
            self._add_array(self._open_tags[-1], attributes)
        self._open_tags.append(tag)

    def _add_array(self, section: str, attributes: dict[str, str]) -> None:
        name = "Points" if section == "Points" else attributes.get("Name", "")
        width = max(int(attributes.get("NumberOfComponents") or 1), 1)
        array = Array(name, attributes["type"], width, attributes.get("format", "ascii"))
        if array.format == "appended":
            array.start = int(attributes["offset"])
            self._appended.append(array)
        else:
            self._last_array = array
        if section == "FieldData":
            self._field_data[name] = array
        else:
            self.pieces[-1].arrays.setdefault(section, {})[name] = array

    def _read_settings(self, attributes: dict[str, str]) -> None:
        if attributes["type"] != self._kind:
            raise Damage(f"it holds {attributes['type']}, not {self._kind}")
        self._byte_order = ">" if attributes.get("byte_order") == "BigEndian" else "<"
        bytes_per_word = {"UInt32": 4, "UInt64": 8}[attributes.get("header_type", "UInt32")]
        self._header_type = np.dtype(f"{self._byte_order}u{bytes_per_word}")
        compressor = attributes.get("compressor")
        self._decompress = _DECOMPRESSORS[compressor] if compressor else None
