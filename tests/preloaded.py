"""What `forked` loads once, since each run would otherwise spend most of its time on it.

Nothing here may start a thread, which the forks would lack.
"""

import gc
from functools import cache
from importlib import import_module

import typer
from numba.core.registry import cpu_target
from threadpoolctl import ThreadpoolController

from lvmodes.cli import app

STAGES = "interpolate import_ derive pod dmd ae_train diano_train reconstruct export report inspect"
ON_FIRST_USE = "pytest forked h5py matplotlib.backends.backend_agg"

for name in [*(f"lvmodes.stages.{stage}" for stage in STAGES.split()), *ON_FIRST_USE.split()]:
    import_module(name)
# Every fork would find the same commands and the same libraries.
typer.main.get_command = cache(typer.main.get_command)
libraries = vars(ThreadpoolController())
ThreadpoolController.__init__ = lambda controller: vars(controller).update(libraries)
typer.main.get_command(app).commands["pod"].make_context("pod", ["any.zarr"])
cpu_target.target_context.refresh()
gc.freeze()
