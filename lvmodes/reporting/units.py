"""The units on the axes. Stores record none, so what the user does not name stays a symbol."""

from collections.abc import Mapping
from dataclasses import dataclass

from lvmodes.errors import UsageError
from lvmodes.fields import quantity_of

_SYMBOLS = {"length": "L", "time": "T", "velocity": "U", "pressure": "P"}
_SYSTEMS = {
    "si": {"length": "m", "time": "s", "velocity": "m/s", "pressure": "Pa"},
    "cgs": {"length": "cm", "time": "s", "velocity": "cm/s", "pressure": "dyn/cm²"},
}
_POWERS = {2: "²", 3: "³", 4: "⁴", 5: "⁵"}


@dataclass(frozen=True)
class Units:
    """They only label: no number is ever converted."""

    named: Mapping[str, str]  # by quantity
    time_is_step: bool = False

    @classmethod
    def parse(cls, text: str | None) -> "Units":
        """From a list such as `SI,pressure=mmHg`, in which later entries win."""
        named: dict[str, str] = {}
        for entry in [] if text is None else text.split(","):
            name, _, unit = (word.strip() for word in entry.partition("="))
            if name and unit:
                named[quantity_of(name)] = unit
            elif name.lower() in _SYSTEMS:
                named |= _SYSTEMS[name.lower()]
            else:
                raise UsageError(
                    "--units takes SI, CGS or pairs such as length=mm,time=s,velocity=m/s,"
                    f"pressure=Pa; not {entry!r}."
                )
        return cls(named)

    @property
    def symbols(self) -> dict[str, str]:
        """Those that stand for units which were not named."""
        return {name: symbol for name, symbol in _SYMBOLS.items() if name not in self.named}

    @property
    def time(self) -> str:
        return "solver step" if self.time_is_step else f"time ({self._base('time')})"

    @property
    def per_time(self) -> str:
        return "1/step" if self.time_is_step else f"1/{self._base('time')}"

    def instant(self, time: float) -> str:
        return f"step {time:.10g}" if self.time_is_step else f"t = {time:.7g} {self._base('time')}"

    def label(self, field: str, name: str | None = None) -> str:
        """`name`, or else the field's, and its unit if it is known."""
        unit = self.of(field)
        return f"{name or field} ({unit})" if unit else name or field

    def of(self, field: str) -> str:
        quantity, (velocity, length) = quantity_of(field), map(self._base, ("velocity", "length"))
        rate = f"1/{self._base('time')}" if self._coherent else _ratio(velocity, length)
        known = {name: self._base(name) for name in _SYMBOLS} | {
            "speed": velocity,
            "vorticity": rate,
            "divergence": rate,
            "q": f"{rate}²" if self._coherent else _ratio(_power(velocity, 2), _power(length, 2)),
            "kinetic_energy": _power(velocity, 2),
        }
        return self.named.get(quantity, known.get(quantity, ""))

    def volume(self, dimension: int) -> str:
        return _power(self._base("length"), dimension)

    def energy(self, dimension: int) -> str:
        """Of the integral of a squared velocity over space."""
        if self._coherent:
            return f"{self.volume(dimension + 2)}/{_power(self._base('time'), 2)}"
        return f"{_power(self._base('velocity'), 2)} {self.volume(dimension)}"

    @property
    def _coherent(self) -> bool:
        """Lengths in mm often come with velocities in m/s, so this is never assumed."""
        return self._base("velocity") == f"{self._base('length')}/{self._base('time')}"

    def _base(self, quantity: str) -> str:
        return self.named.get(quantity, _SYMBOLS[quantity])


def _bracketed(unit: str) -> str:
    return unit if unit.isalnum() or unit.endswith(")²") else f"({unit})"


def _power(unit: str, exponent: int) -> str:
    return _bracketed(unit) + _POWERS[exponent]


def _ratio(top: str, bottom: str) -> str:
    return f"{_bracketed(top)}/{_bracketed(bottom)}"
