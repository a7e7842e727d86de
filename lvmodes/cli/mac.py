"""`lvmodes mac`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import lvmodes
from lvmodes.cli import options, parsing
from lvmodes.cli.output import present
from lvmodes.cli.tables import error_table, independence_rows, table

if TYPE_CHECKING:
    from lvmodes.stages.mac import MacResult

_SHOWN_MODES = 15
_SHOWN_PAIRS = 10


def mac(
    store: options.ModalStore,
    other: Annotated[
        str | None, Argument(metavar="[OTHER]", help="A second modal store on the same grid.")
    ] = None,
    cosine: Annotated[bool, Option("--cosine", help="Use the root of the MAC.")] = False,
    output: options.ResultFile = None,
    force: options.Force = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Orthogonality of modes, and matches between two stores.

    \b
    Example:
      lvmodes mac healthy.pod.zarr dilated.pod.zarr -o mac.csv
    """
    result = lvmodes.mac(**parsing.arguments(locals(), "output", "force"))
    header = ["mode", *range(1, result.mac.shape[1] + 1)]
    rows = [header, *([mode, *row] for mode, row in enumerate(result.mac.tolist(), 1))]
    present(result, summary(result), rows, json, output, force)


def summary(result: "MacResult") -> Iterator[str]:
    measure = "cosine" if result.cosine else "MAC"
    for one in filter(None, (result, result.other)):
        yield from _independence(one, measure)
    shown = result.mac[:_SHOWN_MODES, :_SHOWN_MODES]
    sides = f", {result.store.name} down, {result.other.store.name} across" if result.other else ""
    cut = f" (up to mode {_SHOWN_MODES}; -o FILE.csv saves all)" * (shown.size < result.mac.size)
    yield f"Matrix of the {measure}{sides}{cut}:"
    rows = [(i, *(f"{value:.2f}" for value in row)) for i, row in enumerate(shown, 1)]
    yield from table([("", *range(1, shown.shape[1] + 1)), *rows])
    if result.matches is not None and result.subspace_angles is not None:
        yield "Best matches:"
        matches = [(pair.mode, pair.other_mode, f"{pair.mac:.4f}") for pair in result.matches]
        yield from table([("mode", "other mode", measure), *matches])
        yield f"Subspace angles, degrees: {' '.join(f'{a:.1f}' for a in result.subspace_angles)}"


def _independence(result: "MacResult", measure: str) -> Iterator[str]:
    yield f"{result.store}:"
    redundant = ("redundant pairs", len(result.redundant_pairs))
    yield from table([*independence_rows(result, measure), redundant])
    for pair in result.redundant_pairs[:_SHOWN_PAIRS]:
        yield f"    modes {pair.mode} and {pair.other_mode}: {measure} {pair.mac:.2f}"
    yield from error_table(result.scores)
