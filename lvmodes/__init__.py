"""Modal analysis of cardiac CFD. Each command of the command line is one function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lvmodes.errors import DataError, LvmodesError, ResourceError, UsageError
from lvmodes.progress import show_progress

if TYPE_CHECKING:
    from lvmodes.stages.ae_train import ae_train
    from lvmodes.stages.compare import compare
    from lvmodes.stages.demo import demo
    from lvmodes.stages.derive import derive
    from lvmodes.stages.diano_train import diano_train
    from lvmodes.stages.dmd import dmd
    from lvmodes.stages.export import export
    from lvmodes.stages.import_ import import_
    from lvmodes.stages.inspect import inspect
    from lvmodes.stages.interpolate import interpolate
    from lvmodes.stages.mac import mac
    from lvmodes.stages.pod import pod
    from lvmodes.stages.reconstruct import reconstruct
    from lvmodes.stages.report import report
    from lvmodes.stages.spectra import spectra

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "LvmodesError",
    "ResourceError",
    "UsageError",
    "ae_train",
    "compare",
    "demo",
    "derive",
    "diano_train",
    "dmd",
    "export",
    "import_",
    "inspect",
    "interpolate",
    "mac",
    "pod",
    "reconstruct",
    "report",
    "show_progress",
    "spectra",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import a stage on first use, so that no command pays for another's libraries."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"lvmodes.stages.{name}"), name)


def __dir__() -> list[str]:
    return __all__
