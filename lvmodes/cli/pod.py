"""`lvmodes pod`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

import lvmodes
from lvmodes.cli import options, parsing
from lvmodes.cli.output import announce
from lvmodes.cli.tables import counted, error_table, table

if TYPE_CHECKING:
    from lvmodes.stages.dmd import DmdResult
    from lvmodes.stages.pod import PodResult

_LISTED_MODES = 8
_CENTRING = {"none": "mean kept", "mean": "mean removed", "phase": "phase mean removed"}

Tolerance = Annotated[
    float | None,
    Option(metavar="EPS", help="Keep the fewest modes r with s[r+1]/s[1] <= EPS.  [default: 1e-3]"),
]
Energy = Annotated[
    str | None, Option(metavar="99%", help="Keep the fewest modes with this share of the energy.")
]
Center = Annotated[
    str, Option(metavar="none|mean|phase", help="What to subtract from each snapshot.")
]


def pod(
    store: options.SnapshotStore,
    output: options.Output = None,
    tol: Tolerance = None,
    rank: options.Rank = None,
    energy: Energy = None,
    fields: options.Fields = "velocity",
    center: Center = "none",
    split: options.Split = None,
    period: options.Period = None,
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Proper orthogonal decomposition of a snapshot store.

    \b
    Example:
      lvmodes pod data.zarr --rank 10 --center mean    # writes data.pod-r10-mean.zarr
    """
    result = lvmodes.pod(**parsing.arguments(locals()))
    announce(result, summary(result), json)


def summary(result: "PodResult") -> Iterator[str]:
    yield (
        f"POD of {subject(result)}: {counted(result.rank, 'mode')} "
        f"with {result.energy.sum():.4%} of the energy"
    )
    values, so_far = result.singular_values, result.energy.cumsum()
    listed = sorted({*range(min(result.rank, _LISTED_MODES)), result.rank - 1})
    rows = [
        (i + 1, f"{values[i]:.6g}", f"{result.energy[i]:.3%}", f"{so_far[i]:.3%}") for i in listed
    ]
    yield from table([("mode", "singular value", "energy", "cumulative"), *rows])
    if result.mean_mode:
        likeness = f"MAC {result.mean_mode_mac:.2f}"
        yield f"Mode {result.mean_mode} is the most like the mean flow ({likeness})."
    yield from error_table(result.scores)


def subject(result: "PodResult | DmdResult") -> str:
    """What was decomposed."""
    fitted, total = result.split[0], sum(result.split)
    return (
        f"{','.join(result.fields)} in {f'the first {fitted} of ' * (fitted < total)}"
        f"{counted(total, 'snapshot')}, {_CENTRING[result.center]}"
    )
