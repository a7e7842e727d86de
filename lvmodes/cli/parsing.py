"""From the text of the options to the arguments of a command's function."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lvmodes.errors import UsageError

_HIGHEST_MODE = 100_000


def arguments(options: dict[str, Any], *own: str) -> dict[str, Any]:
    """A command's `options` as its function takes them, without those that are its `own`."""
    return {
        name: _read(name, value) if name in _READERS and value is not None else value
        for name, value in options.items()
        if name not in ("json", *own)
    }


def store_path(argument: str) -> Path:
    """The path itself. For `-`, the one that the previous command of a pipeline printed."""
    if argument != "-":
        return Path(argument)
    text = "" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.read().strip("\r\n")
    if not text.strip():
        raise UsageError(
            "- reads a store's path from stdin, which is empty. Did the previous command fail?"
        )
    if text.startswith("{") and not Path(text[:255]).exists():
        try:
            return Path(json.loads(text)["store"])
        except (ValueError, KeyError, TypeError):
            raise UsageError('stdin is not a JSON object with the key "store".') from None
    if "\n" in text:
        raise UsageError("- reads one store's path from stdin, which has several lines.")
    return Path(text)


def _read(name: str, text: str) -> Any:
    read, expected = _READERS[name]
    try:
        return read(text)
    except UsageError:
        raise
    except ValueError:
        raise UsageError(f"--{name.replace('_', '-')} takes {expected}, not {text!r}.") from None


def _list_of(read: Callable[[str], Any], separator: str = ",") -> Callable[[str], list[Any]]:
    return lambda text: [read(word) for word in text.split(separator)]


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _limits(text: str) -> dict[str, float]:
    pairs = (entry.partition("=") for entry in text.split(","))
    return {name.strip(): float(value) for name, _, value in pairs}


def _mode_numbers(text: str) -> list[int]:
    numbers: list[int] = []
    for ends in _list_of(_list_of(int, "-"))(text):
        if len(ends) > 2 or not ends[0] <= ends[-1] <= _HIGHEST_MODE:
            raise ValueError
        numbers += range(ends[0], ends[-1] + 1)
    return numbers


# By option: how its text is read, and what it should look like.
_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "store": (store_path, "a path"),
    "other": (store_path, "a path"),
    "shape": (_list_of(int), "numbers such as 64,64,128"),
    "bounds": (_list_of(float), "numbers such as -1,1,0,2.5"),
    "time_range": (_list_of(lambda w: float(w) if w.strip() else None), "numbers such as 8,10"),
    "split": (_list_of(float), "numbers such as 6,2,2"),
    "ranks": (_list_of(int), "numbers such as 5,10,20,40"),
    "part": (_list_of(int, "/"), "numbers such as 3/8"),
    "latent_velocity": (_list_of(float), "numbers such as 1,0"),
    "energy": (_share, "a share such as 99% or 0.99"),
    "limits": (_limits, "pairs such as vorticity=100,q=2500"),
    "modes": (_mode_numbers, "numbers and ranges such as 1-3,7"),
}
