"""Aligned tables of text."""

from collections.abc import Iterable, Mapping, Sequence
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


def span(values: Iterable[float], style: str) -> str:
    """From the lowest to the highest, or the one value."""
    values = list(values)
    return " to ".join(dict.fromkeys([format(min(values), style), format(max(values), style)]))


def time_span(times: Iterable[float], is_step: bool) -> str:
    return f"{'step' if is_step else 'time'} {span(times, '.8g')}"


def range_table(ranges: Mapping[str, Sequence[float]], where: str) -> list[str]:
    rows = [(name, f"{low:.6g}", f"{high:.6g}") for name, (low, high) in ranges.items()]
    return [f"Values {where}:", *table([("", "from", "to"), *rows])]


def grid_table(
    shape: Sequence[int], bounds: Sequence[float], axes: Sequence[str] = "xyz"
) -> list[str]:
    rows = [
        (
            axis,
            count,
            *(f"{value:.6g}" for value in (first, last, (last - first) / max(count - 1, 1))),
        )
        for axis, count, first, last in zip(axes, shape, bounds[::2], bounds[1::2], strict=False)
    ]
    return ["Grid:", *table([("", "nodes", "from", "to", "spacing"), *rows])]
