"""Field names, and the quantities that group the fields of one unit."""

from collections.abc import Iterable, Sequence

from lvmodes.errors import UsageError

AXES = ("x", "y", "z")
VELOCITY = ("u", "v", "w")
_STANDARD_NAMES = {"velocity": "velocity", "pressure": "p", **{name: name for name in "uvwp"}}


def parse_fields(fields: str | Sequence[str]) -> list[str]:
    """The names in a `--fields` list, without repeats. `pressure` becomes `p`."""
    names = [name.strip() for name in (fields.split(",") if isinstance(fields, str) else fields)]
    if not names or not all(names):
        raise UsageError(f"--fields takes names such as velocity,pressure, not {fields!r}.")
    return list(dict.fromkeys(_STANDARD_NAMES.get(name.lower(), name) for name in names))


def expand_velocity(names: Sequence[str], components: int) -> list[str]:
    """Replace `velocity` by its first `components` components."""
    groups = (VELOCITY[:components] if name == "velocity" else (name,) for name in names)
    return list(dict.fromkeys(field for group in groups for field in group))


def velocity_along(axes: Iterable[str]) -> list[str]:
    """The components along `axes`, then the rest: u, w, v for a grid over x and z."""
    return list(dict.fromkeys([*(VELOCITY["xyz".index(axis)] for axis in axes), *VELOCITY]))


def quantity_of(field: str) -> str:
    """`velocity` for u, v and w, `pressure` for p, `name` for name_x, name_y and name_z."""
    if field in VELOCITY:
        return "velocity"
    if field.endswith(("_x", "_y", "_z")):
        return field[:-2]
    return "pressure" if field == "p" else field
