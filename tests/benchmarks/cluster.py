"""Dask workers of one thread each on this machine, beside local threads on the same cores."""

import os
import shutil
import tempfile
from pathlib import Path

from main_job import write_store, write_tetrahedra
from timing import CORES, main, ours, row

from dask_cluster import DaskCluster  # isort: skip

os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # as in dask.sbatch


def seconds(*call, repeats=2):
    """The best run. None may wait for the disk to take or delete the last one's gigabytes."""
    runs = []
    for _ in range(repeats):
        os.sync()
        runs.append(ours(*call, repeats=1).seconds)
        shutil.rmtree(call[call.index("-o") + 1])
    return min(runs)


def on_dask(workers, *call, repeats=2):
    """The workers are up already, as in a job."""
    with tempfile.TemporaryDirectory() as folder, DaskCluster(Path(folder), workers) as cluster:
        return seconds(*call, "--scheduler", cluster.file, repeats=repeats)


def beside_local(work, *call):
    local, dask = seconds(*call), on_dask(CORES, *call)
    row(work, f"{local:.1f} s", f"{dask:.1f} s", f"{dask / local:.2f}")
    return local, dask


def interpolate(folder):
    """Each file is another position of a mesh of 1M tetrahedra."""
    files = write_tetrahedra(folder, moving=True, count=220)
    call = ["interpolate", *files, "--shape", "128,128,256", "-o", folder / "out.zarr"]
    local, dask = beside_local(f"interpolate, {len(files)} files onto 128x128x256", *call)
    alone = seconds(*call, "--workers", 1, repeats=1), on_dask(1, *call, repeats=1)
    row("the same with one worker", *(f"{time:.1f} s" for time in alone), "")
    row(f"gain of {CORES} workers", f"{alone[0] / local:.2f}", f"{alone[1] / dask:.2f}", "")


def store(folder):
    data, output = write_store(folder, 800, [64, 64, 128]), ["-o", folder / "out.zarr"]
    beside_local("pod, 1.57M values x 800 snapshots", "pod", data, "--rank", 40, *output)
    beside_local(
        "derive, vorticity and Q of the same", "derive", data, "--fields=vorticity,q", *output
    )


if __name__ == "__main__":
    main({case.__name__: case for case in (interpolate, store)}, ["Local", "Dask", "Ratio"])
