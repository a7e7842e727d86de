"""Time whole processes, and print the results as a Markdown table."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CORES = len(os.sched_getaffinity(0))
SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"
sys.path.append(str(Path(__file__).parents[1]))  # the tests' writers of solver files

# A child's peak memory starts from its parent's, so a small process launches the one measured.
_LAUNCHER = """
import os, subprocess, sys
job = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(job.pid, 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process


def run(*arguments, repeats=1):
    """The fastest of `repeats` runs of Python with `arguments`."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        command = [sys.executable, "-Sc", _LAUNCHER, sys.executable, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        runs.append(Run(time.perf_counter() - start, int(done.stdout) * 1024 / 1e6))
    return min(runs)


def ours(*arguments, repeats=3):
    """The first of the runs also fills the cache of compiled loops."""
    return run("-m", "lvmodes", *arguments, "--force", repeats=repeats)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def compare(work, mine, peer, agreement):
    row(
        work,
        f"{mine.seconds:.2f} s, {mine.megabytes:.0f} MB",
        f"{peer.seconds:.1f} s, {peer.megabytes:.0f} MB",
        f"{peer.seconds / mine.seconds:.1f}x",
        agreement,
    )


def main(cases, columns=("lvmodes", "Peer", "Ratio", "Agreement")):
    """Run the named cases, or all. Each is a function of the folder that holds its inputs."""
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(cases)}")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs for later runs")
    options = parser.parse_args()
    row(f"Work, on {CORES} cores", *columns)
    row(*["---"] * (1 + len(columns)))
    for name in options.names or cases:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)) / name
            folder.mkdir(parents=True, exist_ok=True)
            cases[name](folder)
