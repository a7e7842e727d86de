"""`lvmodes demo`."""

import shlex
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import lvmodes
from lvmodes.cli import options
from lvmodes.cli.output import announce, notes_of, tell


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to work.")] = Path(
        "lvmodes-demo"
    ),
    json: options.Json = False,
) -> None:
    """Run the pipeline on a small simulated ventricle, showing each command, and write a report.

    \b
    Example:
      lvmodes demo
    """
    result = lvmodes.demo(folder, before=_show_command, after=_show_result)
    announce(result, ["", "Repeat any of these commands, or change one. The modes are in:"], json)


def _show_command(words: list[str]) -> None:
    tell("", f"$ {shlex.join(words)}")


def _show_result(command: str, result: Any) -> None:
    tell(*import_module(f"lvmodes.cli.{command}").summary(result), *notes_of(result))
