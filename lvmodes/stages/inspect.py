"""`lvmodes inspect`: what solver files or a store hold, before a job is queued."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lvmodes.resources import Resources
from lvmodes.stages.results import Result
from lvmodes.store.group import is_store


@dataclass(frozen=True, kw_only=True)
class Inspection(Result):
    """`store` is what was inspected. A fact that a problem keeps unknown is None."""

    problems: list[str]  # one line for each damaged file, or for what `interpolate` would refuse
    verified: bool
    times: list[float] | None = None
    time_is_step: bool | None = None
    gaps: list[list[float]] = field(default_factory=list)  # the two times around each uneven step
    fields: list[str] | None = None
    shape: list[int] | None = None  # of the grid
    bounds: list[float] | None = None
    disk: int | None = None  # bytes: of the store, or of the one that `interpolate` would write


def inspect(
    inputs: Any,
    *,
    verify: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
    **options: Any,
) -> Inspection:
    """Describe a store, or solver files as `interpolate` would read them with these `options`.

    Faults in the data are listed in the result, not raised. `verify` reads every value.
    """
    resources = Resources.granted(workers, memory)
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if len(paths) == 1 and is_store(Path(paths[0])):
        from lvmodes.stages.inspect_store import inspect_store

        return inspect_store(Path(paths[0]), verify, resources)
    from lvmodes.stages.inspect_series import inspect_series  # a store needs no compiled loops

    return inspect_series(paths, verify, resources, **options)
