"""Print docs/reference.md from the command line's own help. `make reference` runs this."""

import inspect
import re
import textwrap
from collections import Counter

from typer.main import get_command

from lvmodes.cli import app

INTRODUCTION = """\
# Command reference

`make reference` generates this page from `lvmodes COMMAND --help`. [Commands](commands.md) has the
rules for pipes, output names, reruns and exit codes."""
HEADER = "| Argument or option | Meaning | Default |\n|---|---|---|"


def rows_of(command):
    """A table row for each argument and option, by its name."""
    context, rows = command.context_class(command), {}
    for parameter in command.params:
        usage, text = parameter.get_help_record(context)
        meaning, _, default = text.removesuffix("[required]").partition("[default: ")
        usage = re.sub(" <.*>", " PATH" if usage.startswith("-") else "", usage)
        cells = (f"`{usage}`", meaning.strip(), default.removesuffix("]"))
        rows[parameter.opts[0]] = "| " + " | ".join(c.replace("|", r"\|") for c in cells) + " |"
    return rows


def section(name, command, shared):
    purpose, examples = re.split(r"\s*\x08\nExamples?:\n", inspect.cleandoc(command.help))
    rows = rows_of(command)
    own = [row for row in rows.values() if row not in shared]
    common = ", ".join(f"`{word}`" for word, row in rows.items() if row in shared)
    yield from (f"## `{name}`", purpose, f"```sh\n{textwrap.dedent(examples)}\n```")
    yield "\n".join([HEADER, *own])
    yield f"[Shared options](#shared-options): {common}."


def reference():
    commands = get_command(app).commands
    uses = Counter(row for command in commands.values() for row in rows_of(command).values())
    shared = [row for row, count in uses.items() if count > len(commands) / 2]
    parts = [INTRODUCTION, " · ".join(f"[{name}](#{name})" for name in commands)]
    parts += ["## Shared options", "\n".join([HEADER, *shared])]
    parts += [part for name, one in commands.items() for part in section(name, one, shared)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
