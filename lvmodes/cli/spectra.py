"""`lvmodes spectra`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

import lvmodes
from lvmodes.cli import options, parsing
from lvmodes.cli.output import present
from lvmodes.cli.tables import table

if TYPE_CHECKING:
    from lvmodes.stages.spectra import SpectraResult


def spectra(
    store: options.ModalStore,
    welch: Annotated[
        bool, Option("--welch", help="Average over overlapping segments, for noisy chronos.")
    ] = False,
    segment: Annotated[
        int | None,
        Option(metavar="N", help="Snapshots in one of Welch's segments.  [default: a quarter]"),
    ] = None,
    period: options.Period = None,
    output: options.ResultFile = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """The amplitude spectrum and the peak frequency of each mode.

    \b
    Example:
      lvmodes spectra data.pod.zarr -o spectra.csv
    """
    result = lvmodes.spectra(**parsing.arguments(locals(), "output", "force"))
    present(result, summary(result), _columns(result), json, output, force)


def summary(result: "SpectraResult") -> Iterator[str]:
    unit = "per step" if result.frequency_unit == "1/step" else "per unit of time"
    method = f", Welch segments of {result.segment}" if result.segment else ""
    yield (
        f"Spectra of {result.store} over {result.snapshots} snapshots{method}: frequencies {unit}, "
        f"{result.frequency[1]:.6g} apart, up to {result.frequency[-1]:.6g}"
    )
    columns = {
        "peak frequency": result.peak_frequency,
        "harmonic": result.peak_harmonic,
        "amplitude": result.peak_amplitude,
    }
    peaks = {name: values for name, values in columns.items() if values is not None}
    rows = [
        (
            i + 1,
            *("steady" if result.steady[i] else f"{values[i]:.5g}" for values in peaks.values()),
            f"{result.amplitude[i, 0]:.5g}",
        )
        for i in range(result.rank)
    ]
    yield from table([("mode", *peaks, "|mean|"), *rows])


def _columns(result: "SpectraResult") -> Iterator[tuple[object, ...]]:
    name = "frequency_per_step" if result.frequency_unit == "1/step" else "frequency"
    columns = {name: result.frequency}
    if result.period:
        columns["harmonic"] = result.frequency * result.period
    columns |= {f"mode_{mode}": values for mode, values in enumerate(result.amplitude, 1)}
    yield tuple(columns)
    yield from zip(*(values.tolist() for values in columns.values()), strict=True)
