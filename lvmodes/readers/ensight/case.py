"""The `.case` or `.encas` file, which lists the geometry and the variables at each time."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from lvmodes.errors import DataError
from lvmodes.readers.damage import Damage, read_input, reading

_SECTIONS = ("FORMAT", "GEOMETRY", "VARIABLE", "TIME", "FILE", "MATERIAL", "SCRIPTS")
_VARIABLE = re.compile(r"(scalar|vector) per (node|element)")

Lines = list[tuple[str, str]]  # each keyword, with the text up to the next


class Variable(NamedTuple):
    file: Path
    width: int
    nodal: bool


class Step(NamedTuple):
    time: float | None
    geometry: Path
    connectivity: Path  # another file than `geometry` if only the coordinates change
    variables: dict[str, Variable]


class _TimeSet(NamedTuple):
    times: list[float]
    numbers: list[int]


def read_case(path: Path) -> list[Step]:
    with reading(path):
        sections = _sections(read_input(path).decode("utf-8-sig", "replace"))
        if "gold" not in dict(sections["FORMAT"]).get("type", "").lower() or sections["FILE"]:
            raise DataError(
                f"{path} is not EnSight Gold with a file for each time. Export it in that form."
            )
        sets = _time_sets(sections["TIME"], path.parent)
        model = _words(dict(sections["GEOMETRY"])["model"])
        options = (
            model[model.index("change_coords_only") :] if "change_coords_only" in model else []
        )
        *geometry_set, geometry = model[: len(model) - len(options)]
        listed = [
            (kind, _words(text))
            for key, text in sections["VARIABLE"]
            if (kind := _VARIABLE.fullmatch(key))
        ]
        uses = [words[:-2] for _, words in listed if "*" in words[-1]]
        uses += [geometry_set] * ("*" in geometry) + [[]] * bool(sets)

        listed.sort(key=lambda line: line[0][2] == "node")  # of two namesakes, the nodal one counts

        def time_set(named: list[str]) -> _TimeSet:
            return sets[named[0]] if named else next(iter(sets.values()))

        def file(pattern: str, named: list[str], time: float | None) -> Path:
            """The file of `time`, or of the latest time before it."""
            if "*" in pattern:
                times, numbers = time_set(named)
                index = max((i for i, t in enumerate(times) if t <= (time or 0)), default=0)
                pattern = re.sub(
                    r"\*+", lambda stars: f"{numbers[index]:0{len(stars[0])}d}", pattern
                )
            return path.parent / pattern

        times: list[float | None] = [*time_set(uses[0]).times] if uses else [None]
        steps = []
        for time in times:
            variables = {
                name: Variable(
                    file(pattern, named, time), 3 if kind[1] == "vector" else 1, kind[2] == "node"
                )
                for kind, (*named, name, pattern) in listed
                if "*" not in pattern or time in time_set(named).times
            }
            cells_at = time_set(geometry_set).times[int([*options, "0"][1])] if options else time
            files = [file(geometry, geometry_set, t) for t in (time, cells_at)]
            steps.append(Step(time, files[0], files[1], variables))
        return steps


def _words(text: str) -> list[str]:
    return [word.strip('"') for word in shlex.split(text, posix=False)]


def _sections(text: str) -> dict[str, Lines]:
    sections: dict[str, Lines] = {name: [] for name in _SECTIONS}
    lines: Lines = []
    for line in (line.partition("#")[0].strip() for line in text.splitlines()):
        key, colon, rest = line.partition(":")
        if line.upper() in sections:
            lines = sections[line.upper()]
        elif colon:
            lines.append((" ".join(key.lower().split()), rest))
        elif lines:
            lines[-1] = (lines[-1][0], f"{lines[-1][1]} {line}")
    if not sections["GEOMETRY"]:
        raise Damage("it names no geometry")
    return sections


def _time_sets(lines: Lines, folder: Path) -> dict[str, _TimeSet]:
    groups: dict[str, dict[str, list[str]]] = {}
    for key, text in lines:
        if key == "time set":
            group = groups[text.split()[0]] = {}
        elif not groups:
            raise Damage("its TIME section does not start with a time set")
        elif key.endswith(" file"):
            group[key.removesuffix(" file")] = read_input(folder / _words(text)[0]).decode().split()
        else:
            group[key] = text.split()
    sets = {}
    for name, group in groups.items():
        times = [float(word) for word in group["time values"]]
        start, step = (
            int(group.get(f"filename {key}", "1")[0]) for key in ("start number", "increment")
        )
        numbers = [int(word) for word in group.get("filename numbers", [])]
        numbers = numbers or [start + step * i for i in range(len(times))]
        if not len(times) == len(numbers) == int(group["number of steps"][0]):
            raise Damage("it does not list a time and a file for each of its steps")
        if len(set(times)) < len(times):
            raise Damage("it lists one time twice")
        sets[name] = _TimeSet(times, numbers)
    return sets
