"""Fixtures that run the real command line in a fresh folder and find the shared data."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from gates import Gate
from hypothesis import HealthCheck, settings

from lvmodes.stopping import SIGNALS, stop_on_signals

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class CommandLine:
    """Runs `lvmodes` as a process in `folder`. A traceback always fails the test."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, code=0, stdin=""):
        command = [sys.executable, "-m", "lvmodes", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, input=stdin, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stderr
        return done

    def start(self, *arguments, prefix=(), program=("-m", "lvmodes")):
        """A running command, for a test to signal."""
        command = [*prefix, sys.executable, *program, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(command, cwd=self.folder, text=True, **pipes)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments, code=1, **options):
        """The one line that a failing command prints."""
        done = self(*arguments, code=code, **options)
        assert done.stdout == ""
        (message,) = done.stderr.splitlines()
        return message


@pytest.fixture
def handlers():
    before = {number: signal.getsignal(number) for number in SIGNALS}
    stop_on_signals()
    yield
    stop_on_signals()  # forgets the last stop
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture
def cli(tmp_path):
    return CommandLine(tmp_path)


@pytest.fixture
def gate_at(tmp_path_factory):
    """Makes gates, and leaves no process waiting at them."""
    with ExitStack() as stack:

        def make(method, passes=0):
            gate = Gate(tmp_path_factory.mktemp("gate"), method, passes)
            stack.callback(gate.open)
            return gate

        yield make


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return SHARED_DATA
