"""From the names in `--fields` to the arrays of a solver file."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lvmodes.errors import DataError
from lvmodes.fields import VELOCITY, parse_fields

# Spellings are compared in lower case, without spaces and punctuation. The earlier one wins.
_VECTOR = ("velocity", "u")
_PRESSURE = ("pressure", "staticpressure", "p", "svp")
_COMPONENTS = [
    [pattern.format(mark) for mark in marks]
    for pattern, marks in (
        ("{}velocity", "xyz"),
        ("velocity{}", "uvw"),
        ("velocity{}", "xyz"),
        ("velocity{}", "012"),
        ("sv{}", "uvw"),
        ("u{}", "xyz"),
        ("u{}", "012"),
        ("{}", "uvw"),
    )
]
_TAKEN_NAMES = {"time", "x", "y", "z", "mask", "p", *VELOCITY}


class Column(NamedTuple):
    array: str
    component: int


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def store_name(name: str) -> str:
    """A name that can be a folder of the store, and is none of its standard arrays."""
    label = re.sub(r"\W", "_", name).lstrip("_")
    return label if label and label.lower() not in _TAKEN_NAMES else f"field_{label}"


def find_columns(
    wanted: Sequence[str] | None,
    widths: Mapping[str, int],
    components: int,
    order: Sequence[int] = (0, 1, 2),
) -> dict[str, Column]:
    """The place of each field of the store, in a file whose arrays have `widths` components.

    By default the fields are the `components` of the velocity, and the pressure if there is one.
    `name=array` picks an array for a field. Axis i of the store is the file's axis `order[i]`.
    """
    scalars = [array for array in widths if widths[array] == 1]
    # All components are spelled one way: beside Ux and Uy, U is the speed and V a cell's volume.
    spelled = set(map(plain, scalars))
    parts = max(_COMPONENTS, key=lambda names: len(spelled.intersection(names)))
    if wanted is None:
        wanted = ["velocity", "p"] if _match(_PRESSURE, scalars) else ["velocity"]
    columns: dict[str, Column] = {}
    for entry in wanted:
        name, _, source = (part.strip() for part in entry.partition("="))
        (name,) = parse_fields([name])
        if name == "velocity" or (name in VELOCITY and not source):
            vectors = [array for array in widths if widths[array] in (2, 3)]
            vector = _named(source, vectors) if source else _match(_VECTOR, vectors)
            for part in VELOCITY[:components] if name == "velocity" else [name]:
                axis = order[VELOCITY.index(part)]
                if vector and axis < widths[vector]:
                    columns[part] = Column(vector, axis)
                elif not vector and not source and (found := _match([parts[axis]], scalars)):
                    columns[part] = Column(found, 0)
                else:
                    raise _missing(source or ("velocity" if part == "u" else part), widths)
        elif name in ("p", *VELOCITY):
            if not (found := _named(source, scalars) if source else _match(_PRESSURE, scalars)):
                raise _missing(source or "pressure", widths)
            columns[name] = Column(found, 0)
        else:
            columns |= _other(name, source or name, widths, order)
    return columns


def _other(
    name: str, source: str, widths: Mapping[str, int], order: Sequence[int]
) -> dict[str, Column]:
    if not (array := _named(source, list(widths))):
        raise _missing(source, widths)
    if widths[array] > 3:
        raise DataError(f"{array} has {widths[array]} components, and a field at most three")
    if widths[array] == 1:
        return {store_name(name): Column(array, 0)}
    axes = [(axis, i) for axis, i in zip("xyz", order, strict=True) if i < widths[array]]
    return {f"{store_name(name)}_{axis}": Column(array, i) for axis, i in axes}


def _named(name: str, arrays: Sequence[str]) -> str | None:
    return name if name in arrays else _match((plain(name), f"sv{plain(name)}"), arrays)


def _match(spellings: Sequence[str], arrays: Sequence[str]) -> str | None:
    for spelling in spellings:
        found = [array for array in arrays if plain(array) == spelling]
        if len(found) > 1:
            raise DataError(f"its arrays {' and '.join(found)} are spelled too much alike")
        if found:
            return found[0]
    return None


def _missing(label: str, widths: Mapping[str, int]) -> DataError:
    return DataError(f"it has no {label}; its arrays are {', '.join(widths)}")
