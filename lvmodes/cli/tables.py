"""Aligned tables of text."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lvmodes.stages.ae_train import AeTrainResult
    from lvmodes.stages.mac import MacResult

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


def independence_rows(
    result: "MacResult | AeTrainResult", measure: str = "MAC"
) -> list[tuple[str, object]]:
    """O is easy to please, so it never appears without the others."""
    return [
        ("orthogonality O", f"{result.orthogonality:.5f}"),
        ("live modes", f"{result.live_modes} of {result.rank}"),
        (f"largest {measure} between two modes", f"{result.largest_mac:.3g}"),
        ("O of the chronos", f"{result.chronos_orthogonality:.5f}"),
    ]


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}%" if value < 100 else f"{value:.0f}%"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
