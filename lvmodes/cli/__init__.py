"""The command line. Each command parses its options, calls one function and prints the result.

Nothing here imports NumPy, so that `--help` answers at once.
"""

import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

import lvmodes
from lvmodes.cli import process
from lvmodes.cli.ae_train import ae_train
from lvmodes.cli.compare import compare
from lvmodes.cli.demo import demo
from lvmodes.cli.derive import derive
from lvmodes.cli.diano_train import diano_train
from lvmodes.cli.dmd import dmd
from lvmodes.cli.export import export
from lvmodes.cli.import_ import import_
from lvmodes.cli.inspect import inspect
from lvmodes.cli.interpolate import interpolate
from lvmodes.cli.mac import mac
from lvmodes.cli.pod import pod
from lvmodes.cli.reconstruct import reconstruct
from lvmodes.cli.report import report
from lvmodes.cli.spectra import spectra
from lvmodes.stopping import Stopped, repeat_if_dropped, stop_on_signals

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    demo,
    inspect,
    interpolate,
    import_,
    derive,
    pod,
    dmd,
    ae_train,
    diano_train,
    mac,
    spectra,
    reconstruct,
    compare,
    report,
    export,
):
    name, purpose = command.__name__.strip("_").replace("_", "-"), command.__doc__ or ""
    app.command(name, short_help=purpose.partition("\n")[0])(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lvmodes {lvmodes.__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Modal analysis of cardiac CFD. A command that makes a store prints its path, so they pipe.

    \b
    Example:
      lvmodes interpolate 40-procs/ --solver-dt 5e-4 --period 0.8 -o lv.zarr |
        lvmodes pod - --tol 1e-3 | lvmodes spectra -
    """


def main() -> None:
    process.tune()
    sys.unraisablehook = repeat_if_dropped
    stop_on_signals()
    try:
        with lvmodes.show_progress():
            app(prog_name="lvmodes")
    except Stopped as stop:
        with suppress(OSError):  # Ctrl-C also ends the `tee` of a log
            print(f"Stopped by {stop.name}. Rerun the command to resume.", file=sys.stderr)
        os._exit(stop.exit_code)  # threads may be in the middle of long steps, now of no use
    except lvmodes.LvmodesError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}. Once that is mended, rerun the command.")
    except MemoryError:
        _fail("Out of memory. Ask for more, or set --memory to what is really free.")


def _fail(message: str, exit_code: int = 1) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(exit_code)
