"""A real Dask cluster on loopback, started as a job script would start it."""

import json
import subprocess
import sys
import time

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def until(condition, seconds=120, pause=0.005):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)


class DaskCluster:
    """Its processes run in `folder`, which is not the folder of the command that joins it."""

    def __init__(self, folder, workers, *worker_options):
        self.folder, self.file, self.workers = folder, folder / "scheduler.json", []
        self._worker_options = worker_options
        self.scheduler = self._start("scheduler", "--port", "0")
        until(lambda: self.file.exists() and self.file.stat().st_size)
        self.address = json.loads(self.file.read_text())["address"]
        for _ in range(workers):
            self.add_worker()

    def add_worker(self, prefix=()):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.folder]
        self.workers.append(self._start("worker", *options, *self._worker_options, prefix=prefix))
        registered = len(self.workers)
        until(lambda: self._log().count("Registered to") >= registered)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _start(self, role, *options, prefix=()):
        program = [sys.executable, "-m", f"distributed.cli.dask_{role}"]
        command = [*program, "--scheduler-file", self.file, *LOOPBACK, *options]
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen([*prefix, *command], cwd=self.folder, stdout=log, stderr=log)

    def _log(self):
        return (self.folder / "log").read_text()
