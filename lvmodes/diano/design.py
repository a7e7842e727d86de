"""What is to be built: the task, the network and the latent equation, with their defaults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from lvmodes.diano.coefficient import NAMES, learnt_among
from lvmodes.errors import UsageError, check_positive
from lvmodes.fields import AXES
from lvmodes.scalars import plain

MODELS = ("diano", "nn-ae", "cnn-ae", "cno")
BOUNDARIES = ("inflow", "periodic")
_TRANSPORT = ("advection-diffusion", "stokes", "inviscid", "line-x", "line-y", "line-z", "none")
# The equations of each task, with its default first.
EQUATIONS = {
    "static": ("none",),
    "march": _TRANSPORT,
    "reduce": _TRANSPORT,
    "fuse": ("poisson", "poisson-rhs", "none"),
}
# The paper's Fourier modes and compression.
_NETWORKS = {"static": (8, 4), "march": (16, 16), "reduce": (64, 1), "fuse": (8, 2)}
_MOST_MODES_IN_3D = 8  # the weights grow with their cube
_MARCHED_NODES = 16  # along an axis of the paper's latent grid
_POSITIVE = ("fourier_modes", "width", "rank", "latent_dt", "latent_density", "sweeps")


@dataclass(frozen=True, kw_only=True)
class Design:
    """None asks for the default. In a `completed` design it marks what does not apply."""

    task: str = "static"
    model: str = "diano"
    pde: str | None = None
    fourier_modes: int | None = None
    compression: int | None = None
    width: int | None = None
    rank: int | None = None  # the latent size of nn-ae
    collapse: str | None = None  # the axis that `reduce` removes
    latent_velocity: list[float] | None = None  # one for each latent axis
    latent_viscosity: float | None = None
    latent_density: float | None = None
    latent_dt: float | None = None
    boundary: str | None = None
    sweeps: int | None = None
    learn: str | Sequence[str] | None = None  # a list, once completed

    @classmethod
    def among(cls, settings: dict[str, Any]) -> "Design":
        return cls(**{field.name: settings[field.name] for field in fields(cls)})

    @property
    def marches(self) -> bool:
        return self.task in ("march", "reduce")

    @property
    def line(self) -> str | None:
        """The axis of an equation that acts along only one."""
        return self.pde[-1] if self.pde and self.pde.startswith("line") else None

    def latent_axes(self, dimension: int) -> list[str]:
        return [axis for axis in AXES[:dimension] if axis != self.collapse]

    def defaults(self, shape: Sequence[int]) -> dict[str, Any]:
        """The settings that apply to this task, model and equation, with their defaults."""
        _require_among("task", self.task, tuple(EQUATIONS))
        _require_among("model", self.model, MODELS)
        if self.model != "diano":
            if self.task != "static":
                raise UsageError(f"--model {self.model} is a baseline for --task static only.")
            return {"pde": "none"} | ({"rank": 16} if self.model == "nn-ae" else {})
        pde = self.pde or EQUATIONS[self.task][0]
        _require_among(f"pde, for --task {self.task},", pde, EQUATIONS[self.task])
        found: dict[str, Any] = {"pde": EQUATIONS[self.task][0], **_network(self.task, shape)}
        if self.task == "reduce":
            found["collapse"] = "x" if pde == "line-y" else "y"
        if pde == "none":
            return found
        found["learn"] = []
        if self.task == "fuse":
            return found | {"latent_density": 1.06} | ({"sweeps": 150} if pde == "poisson" else {})
        if pde != "stokes":
            found["latent_velocity"] = [1.0] * (len(shape) - (self.task == "reduce"))
        if pde != "inviscid":
            found["latent_viscosity"] = 0.01
        return found | {"latent_dt": 0.01, "boundary": BOUNDARIES[0]}

    def completed(self, shape: Sequence[int]) -> "Design":
        """This design for a grid of `shape`, checked and with its defaults filled in."""
        defaults, dimension = self.defaults(shape), len(shape)
        given = {name: plain(value) for name, value in vars(self).items() if value is not None}
        design = replace(self, **defaults | given)
        if unused := given.keys() - defaults.keys() - {"task", "model"}:
            raise UsageError(
                f"{_option(min(unused))} has no meaning with --task {self.task} --model "
                f"{self.model} --pde {design.pde}. Leave it out."
            )
        design._check_numbers()
        design._check_choices(dimension)
        return replace(design, latent_velocity=design._per_axis(dimension), learn=design._learnt())

    def _check_numbers(self) -> None:
        check_positive({name: getattr(self, name) for name in _POSITIVE})
        if not 0 <= (self.latent_viscosity or 0) < math.inf:
            raise UsageError(f"--latent-viscosity must be 0 or more, not {self.latent_viscosity}.")
        if (ratio := self.compression) is not None and (ratio < 1 or ratio.bit_count() != 1):
            raise UsageError(f"--compression is a power of 2, such as 4; not {ratio}.")

    def _check_choices(self, dimension: int) -> None:
        if self.model != "diano":
            _require_among(f"pde, for --model {self.model},", self.pde, ("none",))
        if self.collapse is not None:
            _require_among("collapse", self.collapse, AXES[:dimension])
        if self.boundary is not None:
            _require_among("boundary", self.boundary, BOUNDARIES)
        axes = self.latent_axes(dimension)
        if self.line and self.line not in axes:
            raise UsageError(
                f"--pde {self.pde} acts along {self.line}, but the latent grid has only "
                f"{' and '.join(axes)}."
            )

    def _per_axis(self, dimension: int) -> list[float] | None:
        if self.latent_velocity is None:
            return None
        speeds, axes = list(map(float, self.latent_velocity)), self.latent_axes(dimension)
        if len(speeds) not in (1, len(axes)) or not all(map(math.isfinite, speeds)):
            raise UsageError(
                f"--latent-velocity takes one number, or one each for {','.join(axes)}."
            )
        return speeds * (len(axes) // len(speeds))

    def _learnt(self) -> list[str] | None:
        if self.learn is None:
            return None
        known = tuple(n for n in NAMES.values() if getattr(self, f"latent_{n}") is not None)
        names = learnt_among(known, self.learn, f"--learn, for --pde {self.pde},")
        if "viscosity" in names and not self.latent_viscosity:
            raise UsageError("--learn viscosity needs a positive --latent-viscosity to start from.")
        return names


def _network(task: str, shape: Sequence[int]) -> dict[str, int]:
    """The paper's sizes. They are meant for 256 nodes a side, so a smaller grid compresses less."""
    modes, compression = _NETWORKS[task]
    while task == "march" and compression > 2 and min(shape) < compression * _MARCHED_NODES:
        compression //= 2
    modes = min(modes, _MOST_MODES_IN_3D) if len(shape) == 3 else modes
    return {"fourier_modes": modes, "compression": compression, "width": 32}


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def _require_among(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"--{option} takes {', '.join(choices)}; not {value!r}.")
