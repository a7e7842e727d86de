"""README.md and docs/: their commands run as written, and what they name exists."""

import dataclasses
import inspect
import os
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import typing
from collections import defaultdict
from pathlib import Path

import pytest
from doc_inputs import write_inputs
from typer.main import get_command

import lvmodes
from lvmodes.cli import app
from lvmodes.stages.inspect_series import SeriesInspection
from lvmodes.stages.inspect_store import StoreInspection
from lvmodes.stages.operator_reconstruct import OperatorResult

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
COMMANDS = get_command(app).commands
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# These need a cluster, minutes or a download, or are the help's examples. Their calls are parsed.
UNRUN_PAGES = {"clusters.md", "performance.md", "reference.md"}
UNRUN_BLOCK = re.compile(r"^(make|sbatch|srun|torchrun) ", re.MULTILINE)
CALL = re.compile(rf"\blvmodes ({'|'.join(COMMANDS)})\b((?:\\\n|[^|#`;&>)\n])*)")


def blocks(name):
    return FENCE.findall(PAGES[name].read_text())


def script_of(name):
    """The page's blocks in order, as one script that also checks each `# writes FILE`."""
    lines = []
    for language, code in [] if name in UNRUN_PAGES else blocks(name):
        if language == "python":
            lines.append(f"python - <<'END'\n{code}END")
        elif language == "sh" and not UNRUN_BLOCK.search(code):
            written = re.findall(r"#.*\bwrites ([\w.-]*\w)", code)
            lines += [code, *(f"ls -d {file}" for file in written)]
    return "\n".join(lines)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.mark.parametrize("name", [name for name in PAGES if script_of(name)])
def test_the_commands_run_and_print_what_the_page_shows(name, inputs, tmp_path):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    python = shlex.quote(sys.executable)
    programs = f'python() {{ {python} "$@"; }}; lvmodes() {{ python -m lvmodes "$@"; }}\n'
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", programs + script_of(name)],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    shown = "".join(code for language, code in blocks(name) if language == "text")
    assert set(shown.splitlines()) - set(done.stdout.splitlines()) == set(), done.stdout


@pytest.mark.parametrize("name", PAGES)
def test_every_call_parses_and_every_make_target_exists(name):
    text = PAGES[name].read_text()
    assert {language for language, _ in blocks(name)} <= {"sh", "python", "text"}
    code = [code for language, code in blocks(name) if language == "sh"]
    code += re.findall(r"`([^`\n]+)`", FENCE.sub("", text))
    for command, arguments in CALL.findall("\n".join(code)):
        if words := shlex.split(arguments.replace("\\\n", " ")):
            COMMANDS[command].make_context(command, words)
    for target in re.findall(r"^make (\w+)", "\n".join(code), re.MULTILINE):
        subprocess.run(["make", "--dry-run", target], cwd=ROOT, check=True, capture_output=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_and_named_files_exist(name):
    page, text = PAGES[name], PAGES[name].read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", text)):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
    for path in re.findall(r"(?<![\w/])(?:tests|examples)/[\w/.-]*\w", text):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    table = PAGES["README.md"].read_text().partition("## Documentation")[2]
    assert set(re.findall(r"([\w-]+\.md)\)", table)) == set(PAGES) - {"README.md"}


def test_the_reference_is_current():
    generated = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert PAGES["reference.md"].read_text() == generated, "Run make reference."


def test_an_option_has_one_help_text_and_is_a_keyword_of_its_function():
    texts = defaultdict(set)
    for name, command in COMMANDS.items():
        keywords = inspect.signature(function_of(name)).parameters
        for option in command.params:
            assert option.help, f"{name} {option.name}"
            if option.param_type_name == "option" and option.name not in (
                "output",
                "force",
                "json",
            ):
                texts[option.opts[0]].add(option.help)
                assert option.name in keywords or "options" in keywords, f"{name} {option.name}"
    # derive crops a grid that exists, and diano-train's only rank is that of nn-ae.
    assert {option for option, said in texts.items() if len(said) > 1} == {"--bounds", "--rank"}


def function_of(command):
    return getattr(lvmodes, {"import": "import_"}.get(command, command.replace("-", "_")))


def test_methods_has_each_numbered_equation_of_both_papers():
    rows = re.findall(r"^\| ([12]) \| (\d) \|(.*)", PAGES["methods.md"].read_text(), re.MULTILINE)
    numbers = [(int(paper), int(number)) for paper, number, _ in rows]
    assert numbers == [(1, n) for n in range(1, 8)] + [(2, n) for n in range(1, 10)]
    assert [row[:2] for row in rows if "`lvmodes." not in row[2]] == [("2", "1")]


@pytest.mark.parametrize("name", ["methods.md", "architecture.md"])
def test_the_named_functions_exist(name):
    modules = "|".join(module.name for module in pkgutil.iter_modules(lvmodes.__path__))
    named = re.findall(rf"`(?:lvmodes\.)?((?:{modules})\.[\w.]+)`", PAGES[name].read_text())
    assert named
    for dotted in named:
        pkgutil.resolve_name(f"lvmodes.{dotted}")


def test_the_listed_json_keys_are_fields_of_the_results():
    imported_late = {
        kind.__name__: kind for kind in (OperatorResult, SeriesInspection, StoreInspection)
    }
    table = PAGES["commands.md"].read_text().partition("## JSON keys")[2]
    rows = re.findall(r"^\| `([\w-]+)` \|(.*)", table, re.MULTILINE)
    assert {command for command, _ in rows} == set(COMMANDS) - {"demo"}
    for command, keys in rows:
        returned = typing.get_type_hints(function_of(command), localns=imported_late)["return"]
        kinds = typing.get_args(returned) or [returned, *returned.__subclasses__()]
        fields = {field.name for kind in kinds for field in dataclasses.fields(kind)}
        assert set(re.findall(r"`(\w+)`", keys)) - fields == set(), command
