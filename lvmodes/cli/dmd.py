"""`lvmodes dmd`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

import lvmodes
from lvmodes.cli import options
from lvmodes.cli.output import announce
from lvmodes.cli.pod import Center, Energy, Tolerance, energy_share, subject
from lvmodes.cli.tables import counted, error_table, table

if TYPE_CHECKING:
    from lvmodes.stages.dmd import DmdResult

_LISTED_ROWS = 10


def dmd(
    store: options.SnapshotStore,
    output: options.Output = None,
    delay: Annotated[
        int | None,
        Option(
            metavar="D",
            help="Snapshots to stack: 1 is exact DMD, more is higher-order.  "
            "[default: one cycle if two or more are known, else 1]",
        ),
    ] = None,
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
    """Dynamic mode decomposition: modes of one frequency and growth rate each.

    An oscillation takes two modes. With --split, the held-out snapshots are a forecast.

    \b
    Example:
      lvmodes dmd data.zarr --delay 40 --rank 21    # writes data.dmd-d40-r21.zarr
    """
    result = lvmodes.dmd(
        options.store_path(store),
        output,
        delay=delay,
        tol=tol,
        rank=rank,
        energy=energy_share(energy),
        fields=fields or "",
        center=center,
        split=options.shares(split),
        period=period,
        force=force,
        workers=workers,
        memory=memory,
        scheduler=scheduler,
    )
    announce(result, summary(result), json)


def summary(result: "DmdResult") -> Iterator[str]:
    method = "Exact DMD" if result.delay == 1 else f"Higher-order DMD (delay {result.delay})"
    yield f"{method} of {subject(result)}: {counted(result.rank, 'mode')}"
    unit, period = result.frequency_unit, result.period
    heads = ["mode", f"frequency ({unit})", f"growth rate ({unit})", "amplitude"]
    firsts = [i for i in range(result.rank) if result.eigenvalue_imag[i] >= 0]
    rows = [
        [
            f"{i + 1}-{i + 2}" if result.eigenvalue_imag[i] else f"{i + 1}",
            f"{result.frequency[i]:.6g}",
            f"{result.growth_rate[i]:.3g}",
            f"{result.amplitude[i]:.6g}",
            *([f"{result.frequency[i] * period:.3f}"] if period else []),
        ]
        for i in firsts[:_LISTED_ROWS]
    ]
    yield from table([heads + ["harmonic"] * bool(period), *rows])
    if weaker := firsts[_LISTED_ROWS:]:
        yield f"  and {counted(result.rank - weaker[0], 'weaker mode')}, which --json lists"
    yield from error_table(result.scores)
