"""From the names in `--fields` to the arrays of a solver file."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lvmodes.errors import DataError
from lvmodes.fields import VELOCITY, expand_velocity

_VECTOR_VELOCITY = ("velocity", "u")
_SCALARS = {"p": ("pressure", "p", "sv_p"), **{name: (name, f"sv_{name}") for name in VELOCITY}}
_TAKEN_NAMES = {"time", "x", "y", "z", "mask", *_SCALARS}


class Column(NamedTuple):
    array: str
    component: int


def find_columns(
    wanted: Sequence[str] | None, widths: Mapping[str, int], velocity_components: int
) -> dict[str, Column]:
    """The place of each field of the store, in a file whose arrays have `widths` components.

    By default the fields are the velocity, and the pressure if the file has it.
    """
    if wanted is None:
        wanted = ["velocity", "p"] if _standard("p", widths) else ["velocity"]
    columns: dict[str, Column] = {}
    for name in expand_velocity(wanted, velocity_components):
        found = _standard(name, widths) if name in _SCALARS else _other(name, widths)
        if not found:
            label = "pressure" if name == "p" else "velocity" if name == "u" else name
            raise DataError(f"it has no {label}; its arrays are {', '.join(widths) or 'none'}")
        columns |= found
    return columns


def _standard(name: str, widths: Mapping[str, int]) -> dict[str, Column]:
    if name in VELOCITY:
        vector = _match(_VECTOR_VELOCITY, [array for array in widths if widths[array] in (2, 3)])
        if vector is not None:
            component = VELOCITY.index(name)
            return {name: Column(vector, component)} if component < widths[vector] else {}
    scalar = _match(_SCALARS[name], [array for array in widths if widths[array] == 1])
    return {} if scalar is None else {name: Column(scalar, 0)}


def _other(name: str, widths: Mapping[str, int]) -> dict[str, Column]:
    array = name if name in widths else _match((name.lower(), f"sv_{name.lower()}"), list(widths))
    if array is None:
        return {}
    if widths[array] > 3:
        raise DataError(f"{array} has {widths[array]} components, and a field at most three")
    label = re.sub(r"\W", "_", name).lstrip("_")  # it names a folder of the store
    if not label or label.lower() in _TAKEN_NAMES:
        label = f"field_{label}"
    if widths[array] == 1:
        return {label: Column(array, 0)}
    return {f"{label}_{axis}": Column(array, i) for i, axis in enumerate("xyz"[: widths[array]])}


def _match(spellings: Sequence[str], arrays: Sequence[str]) -> str | None:
    """The array with the earliest of `spellings`, in any letter case."""
    for spelling in spellings:
        found = [array for array in arrays if array.strip().lower() == spelling]
        if len(found) > 1:
            raise DataError(f"its arrays {' and '.join(found)} differ only in letter case")
        if found:
            return found[0]
    return None
