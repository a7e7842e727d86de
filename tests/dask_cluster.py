"""A real Dask cluster on loopback, started as a job script would start it."""

import json
import subprocess
import sys

from distributed import Client
from gates import until

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class DaskCluster:
    """Its processes run in `folder`, which is not the folder of the command that joins it."""

    def __init__(self, folder, workers, *worker_options):
        self.folder, self.file, self.workers = folder, folder / "scheduler.json", []
        self._worker_options = worker_options
        self.scheduler = self._start("scheduler", "--port", "0")
        until(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        self.add_workers(workers)

    def add_workers(self, count=1, prefix=()):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.folder]
        names = [f"worker-{len(self.workers) + number}" for number in range(count)]
        for name in names:
            named = [*options, "--name", name, *self._worker_options]
            self.workers.append(self._start("worker", *named, prefix=prefix))
        self.await_status(names, "running", "paused")

    def await_status(self, names, *statuses):
        """Until the scheduler knows that each of these workers has one of `statuses`."""

        def known():
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            return {worker["name"] for worker in workers if worker["status"] in statuses}

        with self._client() as client:
            until(lambda: known() >= set(names), pause=0.05)

    def set_gate(self, gate):
        with self._client() as client:
            client.run(exec, gate.script.read_text(), {})

    def await_rest(self):
        """Until no worker runs a task, be it one that the scheduler has dropped."""
        with self._client() as client:
            until(
                lambda: (
                    not any(
                        client.run(lambda dask_worker: len(dask_worker.active_threads)).values()
                    )
                )
            )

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

    def _client(self):
        return Client(self.address, set_as_default=False)
