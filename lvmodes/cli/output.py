"""Results go to stdout and files, summaries to stderr. All is plain text: rich would wrap paths."""

import dataclasses
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lvmodes.errors import UsageError
from lvmodes.spreadsheet import Rows, to_csv

if TYPE_CHECKING:
    from lvmodes.stages.results import Result

_RESULT_SUFFIXES = (".csv", ".json", ".txt", ".tex")  # all that --force may replace


def announce(result: "Result", summary: Iterable[str], as_json: bool) -> None:
    """End a command that makes a store: stdout gets only its path, or the JSON object."""
    if getattr(result, "reused", False):
        summary = [f"{result.store} is already finished.", *summary]
    tell(*summary, *notes_of(result))
    _print(to_json(result) if as_json else str(result.store))


def present(
    result: "Result",
    lines: Iterable[str],
    rows: Rows,
    as_json: bool,
    file: Path | None,
    force: bool,
    latex: str | None = None,
) -> None:
    """End a command whose result is its text. `rows` is what a .csv `file` gets, `latex` a .tex."""
    text = to_json(result) if as_json else "\n".join([*lines, *notes_of(result)])
    if as_json:
        tell(*notes_of(result))
    if file:
        formats = {".json": lambda: to_json(result) + "\n", ".csv": lambda: to_csv(rows)}
        if latex:
            formats[".tex"] = lambda: latex
        _save(file, formats.get(file.suffix.lower(), lambda: text + "\n")(), force)
    _print(text)


def tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def to_json(result: "Result") -> str:
    return json.dumps(result, default=_plain, allow_nan=False)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = dict(vars(value))
        scores = fields.pop("scores", {})
        return fields | scores
    return os.fspath(value) if isinstance(value, Path) else value.tolist()


def notes_of(result: "Result") -> list[str]:
    return [f"Note: {note}" for note in result.notes]


def _save(file: Path, text: str, force: bool) -> None:
    from lvmodes.store.publishing import require_outside_stores, write_whole  # they load NumPy

    require_outside_stores(file)
    if file.is_file() and file.read_bytes() != text.encode():
        if file.suffix.lower() not in _RESULT_SUFFIXES:
            raise UsageError(f"{file} exists and is not a saved result. Choose another -o.")
        if not force:
            raise UsageError(
                f"{file} exists and differs. Choose another -o, or replace it with --force."
            )
    if file.exists() and not file.is_file():  # such as /dev/stderr, which must not be replaced
        file.write_bytes(text.encode())
    else:
        write_whole(file, [text.encode()])


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # `| head` has seen enough, which must not fail a pipefail script
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
