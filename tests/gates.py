"""Hold another process at a chosen call, so that a signal or a kill lands there on any machine."""

import itertools
import os
import pkgutil
import sys
import time
from pathlib import Path

from lvmodes.stopping import signalled

JOURNAL = "lvmodes.store.draft:Draft.log"
SNAPSHOT = "lvmodes.store.snapshots:SnapshotWriter.write"
TRAINING_STEP = "lvmodes.training.optimiser:Optimiser.step"
_SCRIPT = """#!{python}
import sys
sys.path.append({tests!r})
import gates, lvmodes.cli
gates.install({folder!r}, {method!r}, {passes})
if __name__ == "__main__":
    lvmodes.cli.main()
"""


def until(condition, seconds=120, pause=0.005):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)


class Gate:
    """Each process may call `method` `passes` times. It then waits for `open`, or for a signal.

    `script` is the command line with this gate. Imported, it sets the gate and does no more.
    """

    def __init__(self, folder, method, passes=0):
        self._folder, self.script = folder, folder / "gated.py"
        facts = {"folder": str(folder), "method": method, "passes": passes}
        tests = str(Path(__file__).parent)
        self.script.write_text(_SCRIPT.format(python=sys.executable, tests=tests, **facts))
        self.script.chmod(0o755)

    def wait(self, job=None, processes=1):
        """Until so many are held. `job` must not end before."""

        def reached():
            assert job is None or job.poll() is None, job.communicate()
            return len(list(self._folder.glob("held-*"))) >= processes

        until(reached)

    def open(self):
        (self._folder / "open").touch()


def install(folder, method, passes):
    owner, _, name = method.rpartition(".")
    owner, folder, calls = pkgutil.resolve_name(owner), Path(folder), itertools.count()
    original = getattr(owner, name)

    def gated(*arguments, **options):
        if next(calls) >= passes:
            (folder / f"held-{os.getpid()}").touch()
            until(lambda: signalled() or (folder / "open").exists(), seconds=600)
        return original(*arguments, **options)

    setattr(owner, name, gated)
