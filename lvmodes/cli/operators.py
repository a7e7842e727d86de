"""Summaries of what an operator predicts."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from lvmodes.cli.tables import counted, error_table, percent, table

if TYPE_CHECKING:
    from lvmodes.stages.operator_reconstruct import OperatorResult

_LISTED_STEPS = 12


def operator_errors(scores: Mapping[str, Any]) -> Iterator[str]:
    baseline = scores["baseline"]
    yield from error_table(scores)
    rows = {"model": scores["mse_scaled"], f"{baseline['name']} instead": baseline["mse_scaled"]}
    yield from table(
        [
            ("MSE, scaled by the training maximum", *scores["mse"]),
            *((name, *(f"{mse:.3g}" for mse in row.values())) for name, row in rows.items()),
        ]
    )


def operator_summary(result: "OperatorResult") -> Iterator[str]:
    made, rollout = (
        f"{counted(result.snapshots, 'snapshot')} of {','.join(result.fields)}",
        result.rollout,
    )
    if rollout is None:
        yield f"{made} from a {result.task} operator"
        yield from operator_errors(result.scores) if result.scores else ()
        return
    yield f"{made}, marched in the latent space from snapshot {rollout['start']}"
    if count := len(rollout["rrmse"]):
        listed = sorted(
            {round((count - 1) * i / (_LISTED_STEPS - 1)) for i in range(_LISTED_STEPS)}
        )
        own, repeated, scaled = (rollout[key] for key in ("rrmse", "rrmse_baseline", "mse_scaled"))
        rows = [(i + 1, percent(own[i]), percent(repeated[i]), f"{scaled[i]:.3g}") for i in listed]
        parts = ["part", *(rollout["part"][i] for i in listed)] if rollout["part"] else None
        lines = [("step", "RRMSE", "repeating the input", "scaled MSE"), *rows]
        yield from table([(*line, parts[i] if parts else "") for i, line in enumerate(lines)])
