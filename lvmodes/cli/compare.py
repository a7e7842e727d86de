"""`lvmodes compare`."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import lvmodes
from lvmodes.autoencoders import settings
from lvmodes.cli import options, parsing
from lvmodes.cli.latex import latex_table
from lvmodes.cli.output import notes_of, present, tell, to_json
from lvmodes.cli.tables import counted, table

if TYPE_CHECKING:
    from lvmodes.stages.compare import CompareResult, Row


def compare(
    store: options.SnapshotStore,
    ranks: Annotated[str, Option(metavar="R,R,...", help="The numbers of modes.")] = "5,10,20,40",
    archs: Annotated[
        str, Option(metavar="NAMES", help="The autoencoders to set against POD.")
    ] = ",".join(settings.ARCHITECTURES),
    seeds: Annotated[
        int, Option(metavar="N", help="Train each autoencoder N times, and give the spread.")
    ] = 1,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Save the table too: as .csv, .tex, .json, or as printed."),
    ] = None,
    folder: Annotated[
        Path | None, Option(metavar="DIR", help="Where the models lie.  [default: beside STORE]")
    ] = None,
    part: Annotated[
        str | None,
        Option(metavar="I/N", help="Make only this share of the models, for a job array."),
    ] = None,
    fields: options.Fields = "velocity",
    split: options.Split = "6,2,2",
    period: options.Period = None,
    epochs: options.Epochs = settings.EPOCHS,
    batch_size: options.BatchSize = settings.BATCH_SIZE,
    patience: options.Patience = settings.PATIENCE,
    beta: options.Beta = None,
    mode_definition: options.ModeDefinition = "decoder",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Errors and orthogonality of POD and the autoencoders, in one table.

    Trains the models that are missing, and reuses those that are finished.

    \b
    Example:
      lvmodes compare data.zarr --ranks 5,10,20,40 --seeds 3 -o table.tex
    """
    if part and output:
        raise lvmodes.UsageError("--part makes no table. Give -o to a last call without --part.")
    result = lvmodes.compare(**parsing.arguments(locals(), "output"))
    if part:
        tell(*notes_of(result))
        print(to_json(result) if json else "\n".join(map(str, result.stores)))
        return
    caption, blocks = _caption(result), _blocks(result)
    lines = [*caption, *table([row for rows in blocks for row in rows])]
    latex = latex_table(" ".join(caption), blocks, left=1)
    present(result, lines, _records(result), json, output, force, latex)


def _caption(result: "CompareResult") -> list[str]:
    train, validation, test = result.split
    spread = "" if result.seeds == 1 else "mean ± standard deviation of "
    return [
        f"RRMSE (%) and orthogonality O for {','.join(result.fields)} of {result.store.name}: "
        f"{train} training, {validation} validation and {test} test snapshots.",
        f"POD is centred. Autoencoders: {spread}{counted(result.seeds, 'seed')}, modes from the "
        f"{result.mode_definition}.",
    ]


def _blocks(result: "CompareResult") -> list[list[list[object]]]:
    """The header, the rows of each rank, and the baseline."""
    parts = [part for part in result.rows[0].rrmse if part != "all"] or ["all"]

    def cells(row: "Row") -> list[object]:
        return [
            row.method,
            row.rank,
            *(_figure(row.rrmse[part], row.rrmse_spread[part], 2) for part in parts),
            _figure(row.orthogonality, row.orthogonality_spread, 3),
            row.live_modes,
            f"{row.largest_mac:.3f}",
            f"{row.chronos_orthogonality:.3f}",
        ]

    header: list[object] = ["method", "r", *parts, "O", "live", "top MAC", "chronos O"]
    by_rank = groupby(result.rows, lambda row: row.rank)
    blocks = [[header], *([cells(row) for row in rows] for _, rows in by_rank)]
    if baseline := result.rrmse_phase_mean:
        errors = (_figure(baseline[part], None, 2) for part in parts)
        blocks.append([["phase mean", "", *errors, "", "", "", ""]])
    return blocks


def _figure(value: float | None, spread: float | None, decimals: int) -> str:
    if value is None:
        return "-"
    return f"{value:.{decimals}f}" + ("" if spread is None else f" ± {spread:.{decimals}f}")


def _records(result: "CompareResult") -> Iterator[list[object]]:
    """The same table with one number to a cell, unrounded."""
    parts = list(result.rows[0].rrmse)
    others = ["orthogonality", "orthogonality_spread", "live_modes", "largest_mac"]
    others.append("chronos_orthogonality")
    errors = [f"rrmse_{part}{suffix}" for part in parts for suffix in ("", "_spread")]
    yield ["store", "fields", "method", "rank", "runs", *errors, *others]
    data = [result.store.name, " ".join(result.fields)]
    for row in result.rows:
        figures = [one[part] for part in parts for one in (row.rrmse, row.rrmse_spread)]
        yield [*data, row.method, row.rank, len(row.stores), *figures, *map(vars(row).get, others)]
    if baseline := result.rrmse_phase_mean:
        figures = [figure for part in parts for figure in (baseline[part], None)]
        yield [*data, "phase mean", None, None, *figures, *[None] * len(others)]
