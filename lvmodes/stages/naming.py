"""Default output names, which carry the settings that change the result."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lvmodes.fields import VELOCITY, quantity_of
from lvmodes.store.group import StorePath

_PREFIXES = {"shape": "", "spacing": "h", "bounds": "box", "solver_dt": "sdt", "time_range": "t"}
_PREFIXES |= {"fields": "", "motion": "", "array": "", "axes": ""}


def beside(source: Path, tags: Sequence[str | None], folder: StorePath | None = None) -> Path:
    """`data.zarr` with the tags pod and r10 gives `data.pod-r10.zarr`. Empty tags are left out."""
    if source.name in ("", ".."):
        source = Path(os.path.abspath(source))  # noqa: PTH100 - resolve() would follow links
    label = "-".join(re.sub(r"[^\w.+-]", "_", tag) for tag in tags if tag)
    parts = (source.name.removesuffix(".zarr"), label, "zarr")
    return Path(source.parent if folder is None else folder, ".".join(filter(None, parts)))


def number_tag(prefix: str, value: float | Sequence[float] | None, joint: str = "_") -> str | None:
    if value is None:
        return None
    numbers = value if isinstance(value, Sequence) else [value]
    return prefix + joint.join(f"{number:.12g}" for number in numbers)


def fields_tag(fields: Sequence[str], stored: Sequence[str]) -> str | None:
    """Nothing for the default, which is all the stored components of the velocity."""
    velocity = [name for name in VELOCITY if name in stored]
    if list(fields) == velocity:
        return None
    whole = bool(velocity) and list(fields[: len(velocity)]) == velocity
    return "+".join([quantity_of("u"), *fields[len(velocity) :]] if whole else fields)


def changed_tags(
    settings: Mapping[str, Any], defaults: Mapping[str, Any], prefixes: Mapping[str, str]
) -> list[str]:
    """A tag for each of `defaults` that `settings` changes. Its prefix is by default its name."""
    return [
        prefixes.get(name, name) + "_".join(_words(settings[name]))
        for name, default in defaults.items()
        if settings[name] != default
    ]


def setting_tags(settings: Any) -> list[str]:
    """A tag for each field of the dataclass `settings` that does not have its default."""
    tags = []
    for field in dataclasses.fields(settings):
        if (value := getattr(settings, field.name)) != field.default:
            values = value if isinstance(value, list) else [value]
            joint = "x" if field.name == "shape" else "+" if isinstance(values[0], str) else "_"
            tags.append(
                _PREFIXES.get(field.name, field.name.removesuffix("_scale"))
                + joint.join(_words(value))
            )
    return tags


def _words(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [v if isinstance(v, str) else "" if v is None else _number(v) for v in values]


def _number(value: float) -> str:
    """Two long seeds must not share a name."""
    return f"{value:d}" if isinstance(value, int) else f"{value:.12g}"
