"""`lvmodes demo`: the main job on the ventricle that comes with the package."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lvmodes import sample
from lvmodes.stages.interpolate import InterpolateResult, interpolate
from lvmodes.stages.mac import MacResult, mac
from lvmodes.stages.pod import PodResult, pod
from lvmodes.stages.report import ReportResult, report
from lvmodes.stages.results import Result
from lvmodes.stages.spectra import SpectraResult, spectra
from lvmodes.store.group import StorePath

_SHAPE = (32, 32, 64)
_RANK = 10


@dataclass(frozen=True, kw_only=True)
class DemoResult(Result):
    """`store` is the modal store."""

    interpolate: InterpolateResult
    pod: PodResult
    mac: MacResult
    spectra: SpectraResult
    report: ReportResult


def demo(
    folder: StorePath = "lvmodes-demo",
    *,
    before: Callable[[list[str]], None] = lambda command: None,
    after: Callable[[str, Any], None] = lambda name, result: None,
) -> DemoResult:
    """Unpack the sample ventricle into `folder`, run the pipeline on it, and write a report.

    Around each stage, `before` gets the words of the command that repeats it, and `after` gets the
    stage's name and its result.
    """
    results: dict[str, Any] = {}

    def run(stage: Callable[..., Any], *sources: Path, **options: Any) -> Path:
        words = [word for name, value in options.items() for word in (f"--{name}", _typed(value))]
        before(["lvmodes", stage.__name__, *map(_typed, sources), *words])
        results[stage.__name__] = result = stage(*sources, **options)
        after(stage.__name__, result)
        return result.store

    series = Path(folder) / "ventricle"
    sample.write_series(series)
    timing = {"dt": sample.SNAPSHOT_DT, "period": sample.PERIOD}
    data = run(interpolate, series, output=Path(folder) / "lv.zarr", shape=_SHAPE, **timing)
    modes = run(pod, data, rank=_RANK, center="mean")
    run(mac, modes)
    run(spectra, modes)
    run(report, data, modes, output=Path(folder) / "report.html", units="SI")
    return DemoResult(store=modes, notes=[], **results)


def _typed(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return f"./{text}" if text.startswith("-") else text
