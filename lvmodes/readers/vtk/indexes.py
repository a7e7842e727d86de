"""The files that list `.vtu` files: `.pvtu` by partition, and `.pvd` by time."""

from pathlib import Path
from xml.etree import ElementTree

from lvmodes.errors import DataError
from lvmodes.readers.damage import Damage, read_input, reading


def with_pieces(file: Path) -> list[Path]:
    if file.suffix.lower() != ".pvtu":
        return [file]
    with reading(file):
        pieces = ElementTree.fromstring(read_input(file)).iter("Piece")
        return [file, *(file.parent / piece.attrib["Source"] for piece in pieces)]


def collection(file: Path) -> dict[float, dict[Path, str]]:
    """By time, the files and the name of the part that each belongs to."""
    parts: dict[float, dict[Path, str]] = {}
    seen = set()
    with reading(file):
        for item in ElementTree.fromstring(read_input(file)).iter("DataSet"):
            member = file.parent / item.attrib["file"]
            if member.suffix.lower() not in (".vtu", ".pvtu"):
                raise DataError(f"{file} lists {member.name}, and lvmodes reads .vtu and .pvtu.")
            time, name = float(item.get("timestep") or 0), item.get("name") or item.get("group", "")
            # A part that stands twice at one time is a duplicate snapshot, not another piece.
            if (key := (time, name, item.get("part", ""))) in seen:
                raise DataError(f"{file} lists the time {time:g} twice. Remove one of its lines.")
            seen.add(key)
            parts.setdefault(time, {}).update(dict.fromkeys(with_pieces(member), name))
        if not parts:
            raise Damage("it lists no files")
    return parts
