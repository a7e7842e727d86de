"""Aligned tables of text."""

from collections.abc import Mapping, Sequence
from typing import Any

_MEASURES = {
    "rrmse": "whole grid",
    "rrmse_fluid": "fluid only",
    "rrmse_fluctuations": "of the fluctuations",
    "rrmse_phase_mean": "phase mean instead",
}


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Indented lines, with the first column flush left and the others flush right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    ]


def error_table(scores: Mapping[str, Any]) -> list[str]:
    """The RRMSE of each quantity, by part of the split."""
    parts = list(scores["rrmse"])
    rows: list[list[str]] = [["RRMSE", *parts]]
    for quantity, measures in scores.get("quantities", {"": scores}).items():
        rows += [
            [f"{quantity} {label}".strip(), *(percent(measures[key][part]) for part in parts)]
            for key, label in _MEASURES.items()
            if key in measures
        ]
    if baseline := scores.get("baseline"):
        rows.append([f"{baseline['name']} instead", *map(percent, baseline["rrmse"].values())])
    return table(rows)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}%" if value < 100 else f"{value:.0f}%"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
