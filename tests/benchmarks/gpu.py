"""Run the GPU tests and the GPU benchmarks, in under 8 minutes.

    python tests/benchmarks/gpu.py [--smoke]

It needs lvmodes' dependencies, pytest and hypothesis, but no installed lvmodes and no data.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CARD = """
import sys, torch
if not torch.cuda.is_available():
    sys.exit("PyTorch sees no GPU. Request one for the job, or try this script with --smoke.")
card = torch.cuda.get_device_properties(0)
print(f"{card.name}, {card.total_memory / 1e9:.0f} GB, torch {torch.__version__}")
"""


def parts(smoke, scratch):
    """The name of each, its arguments to Python, and its limit in seconds: 460 in all."""
    tiny, device = (["--smoke"], "cpu") if smoke else ([], "cuda")
    tests = [HERE.parent / "test_gpu.py", "-q", "-p", "no:cacheprovider", "--basetemp", scratch]
    return [
        ("Card", ["-c", "print('None: tiny sizes on the CPU')" if smoke else CARD], 40),
        ("Tests", ["-m", "pytest", *tests], 150),
        ("DIANO", [HERE / "diano.py", "--device", device, *tiny], 70),
        ("Autoencoders", [HERE / "gpu_autoencoders.py", *tiny], 200),
    ]


def run(arguments, limit, environment):
    """What went wrong, if anything. A part that is cut short keeps the rows that it printed."""
    command = [sys.executable, "-u", *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True) as job:
        try:
            return f"exit code {job.returncode}" if job.wait(limit) else None
        except subprocess.TimeoutExpired:
            return f"not finished in {limit} s"
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--smoke", action="store_true", help="the same code, tiny and on the CPU")
    smoke, start, failures = parser.parse_args().smoke, time.monotonic(), []
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            "CUDA_VISIBLE_DEVICES": "" if smoke else os.environ.get("CUDA_VISIBLE_DEVICES", "0,1"),
            "LVMODES_GPU_SMOKE": "1" if smoke else "",
            "TMPDIR": scratch,
            "WORLD_SIZE": "1",  # also inside a job step
        }
        for name, arguments, limit in parts(smoke, Path(scratch, "tests")):
            print(f"\n## {name}\n", flush=True)
            if failure := run(arguments, limit, environment):
                failures.append(f"{name}: {failure}")
                if name == "Card":
                    break
    print(f"\n{'; '.join(failures) or 'All parts passed'} ({time.monotonic() - start:.0f} s).")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
