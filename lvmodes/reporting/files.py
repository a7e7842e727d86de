"""Name a report's files, and never write them over anything that is not a report's."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path

from lvmodes.errors import UsageError
from lvmodes.spreadsheet import Rows, to_csv
from lvmodes.store.fingerprint import digest_of_file
from lvmodes.store.publishing import require_outside_stores, staged, write_whole

PAGE_MARK = '<meta name="generator" content="lvmodes report">'
_LEDGER = ".lvmodes-figures.json"  # by name, the digests of what reports wrote into the folder
_ROWS_AT_ONCE = 20_000
_LONGEST_STEM = 60  # characters, of up to four bytes each


def check_page(page: Path, force: bool) -> None:
    require_outside_stores(page)
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UsageError(f"-o takes a file that ends in .html, not {page}.")
    if page.exists() and not force:
        with page.open("rb") as stream:
            if PAGE_MARK.encode() not in stream.read(500):
                raise _foreign(page, "-o")


def csv_pieces(rows: Rows) -> Iterator[bytes]:
    remaining = iter(rows)
    while some := list(islice(remaining, _ROWS_AT_ONCE)):
        yield to_csv(some).encode(errors="replace")


def numbered(names: Iterable[str], pattern: str) -> list[str]:
    """`names`, distinct even where case does not count: `pattern` gives a namesake its number."""
    found: dict[str, str] = {}
    for name in names:
        choices = chain([name], (pattern.format(name, copy) for copy in count(2)))
        free = next(choice for choice in choices if choice.casefold() not in found)
        found[free.casefold()] = free
    return list(found.values())


def file_stems(names: Iterable[str]) -> list[str]:
    """Distinct names that are safe in any shell."""
    plain = (re.sub(r"[^\w.-]", "_", name)[-_LONGEST_STEM:].lstrip(".-") for name in names)
    return numbered(plain, "{}-{}")


class FigureFolder:
    """A file is ours to replace while it is as some report left it."""

    def __init__(self, path: Path, force: bool) -> None:
        require_outside_stores(path, "--figures")
        if path.exists() and not path.is_dir():
            raise UsageError(f"--figures takes a folder, and {path} is a file.")
        self._path, self._force = path, force
        self.written: list[Path] = []
        try:
            self._digests = dict(json.loads((path / _LEDGER).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            self._digests = {}

    def check(self, names: Sequence[str]) -> None:
        for file in (self._path / name for name in names if not self._force):
            if file.exists() and digest_of_file(file) not in self._ours(file.name):
                raise _foreign(file, "--figures")

    def write(self, name: str, pieces: Iterable[bytes]) -> None:
        """The ledger lists the old content and the new before one replaces the other."""
        with staged(file := self._path / name) as new:
            with new.open("wb") as stream:
                stream.writelines(pieces)
            self._digests[name] = " ".join(sorted({*self._ours(name), digest_of_file(new)}))
            write_whole(self._path / _LEDGER, [json.dumps(self._digests).encode()])
            new.replace(file.resolve())
        self.written.append(file)

    def _ours(self, name: str) -> list[str]:
        return str(self._digests.get(name, "")).split()


def _foreign(file: Path, option: str) -> UsageError:
    return UsageError(
        f"{file} exists and is not what a report wrote. Choose another {option}, or replace it "
        "with --force."
    )
