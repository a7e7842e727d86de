"""How the ranks find each other, and how those on one node divide it."""

import itertools
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from lvmodes.errors import UsageError
from lvmodes.parallel import ordered_map
from lvmodes.resources import Resources
from lvmodes.training.device import choose_device
from lvmodes.training.launch import LOOPBACK, Launch
from lvmodes.training.team import ALONE, LostRankError, Team

# Many nodes that import torch from one shared disk can start minutes apart.
_ARRIVAL = timedelta(minutes=10)
# The leader may wait for a lock, or read the snapshots, for as long as the job lasts.
_NO_LIMIT = timedelta(days=365)

_current: ContextVar[Team | None] = ContextVar("team", default=None)
_meetings = itertools.count()


class Seat(NamedTuple):
    """What one rank has to work with."""

    team: Team
    device: torch.device
    resources: Resources  # its share of the memory, with the cores that it has while others wait
    threads: int  # its share of the cores


@contextmanager
def joined(distributed: bool = True) -> Iterator[Team]:
    """The ranks of the caller's process group, else those of srun or torchrun, else this one.

    All leave the block together, and with the same error if one of them fails in it.
    """
    if team := _current.get() if distributed else ALONE:
        yield team
        return
    with ExitStack() as stack:
        team = Team(_connect(stack))
        if team.size == 1:
            yield team
            return
        stack.callback(_current.reset, _current.set(team))
        stack.push(lambda kind, error, traceback: team.disband(error))
        yield team


def take_seat(team: Team, device: str, workers: int | None, memory: int | str | None) -> Seat:
    """`workers` and `memory` are for each rank. By default, those on a node share its grant."""
    host, task = socket.gethostname(), os.environ.get("SLURM_PROCID")
    everyone = team.gather([host, task])
    tasks = [other_task for other_host, other_task in everyone if other_host == host]
    share = Resources.granted(workers, memory, tasks=len(set(tasks)), ranks=tasks.count(task))
    place = choose_device(device)
    if team.size > 1:
        place = _own_device(team, place, sum(other == host for other, _ in everyone[: team.rank]))
    cores = Resources.granted(workers).workers if team.leads else share.workers
    return Seat(team, place, Resources(cores, share.memory), share.workers)


def _own_device(team: Team, device: torch.device, rank_on_node: int) -> torch.device:
    """A rank sees all the GPUs of its node, or only its own if SLURM binds them."""
    identity = None
    if device.type == "cuda":
        device = torch.device("cuda", rank_on_node % torch.cuda.device_count())
        torch.cuda.set_device(device)
        identity = str(torch.cuda.get_device_properties(device).uuid)
    gpus = set(team.gather(identity))
    if gpus != {None} and len(gpus - {None}) < team.size:
        raise UsageError(
            f"Each of the {team.size} ranks needs its own GPU, and they have "
            f"{len(gpus - {None})}. Start one rank for each GPU, or use --device cpu."
        )
    return device


def _connect(stack: ExitStack) -> "dist.ProcessGroup | None":
    """A gloo group of our own, so that the caller's keeps its backend and its time limit."""
    callers = dist.is_available() and dist.is_initialized()
    launch = None if callers else Launch.described_by(os.environ)
    if not launch and not (callers and dist.get_world_size() > 1):
        return None
    if not launch:
        return dist.new_group(backend="gloo", timeout=_NO_LIMIT)
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        if launch.one_node and name not in os.environ:
            os.environ[name] = socket.if_indextoname(1)  # the loopback interface
            stack.callback(os.environ.pop, name)
    prefix = f"lvmodes/{launch.name}/{next(_meetings)}"

    def meet(launch: Launch) -> None:
        keys = dist.PrefixStore(prefix, _store(launch))  # type: ignore[attr-defined]
        dist.init_process_group(
            "gloo", store=keys, rank=launch.rank, world_size=launch.size, timeout=_ARRIVAL
        )

    try:
        # In a thread, since Python takes no signal while torch waits for the others.
        list(ordered_map(meet, [launch], workers=1))
        stack.callback(dist.destroy_process_group)
        return dist.new_group(backend="gloo", timeout=_NO_LIMIT)
    except (RuntimeError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise LostRankError(
            f"Rank {launch.rank} of {launch.size} could not meet the others at {launch.address}:"
            f"{launch.port}. Set MASTER_ADDR or MASTER_PORT, or WORLD_SIZE=1 to train alone. "
            f"({cause})"
        ) from error


@cache  # else a second call could reach the first one's server just as it closes
def _store(launch: Launch) -> Any:
    serves = launch.rank == 0 and not launch.served
    # By itself, torch listens on every interface whatever the address.
    private = serves and launch.address == LOOPBACK
    listener = socket.create_server((LOOPBACK, launch.port)).detach() if private else None
    return dist.TCPStore(  # type: ignore[attr-defined]
        launch.address,
        launch.port,
        is_master=serves,
        timeout=_ARRIVAL,
        wait_for_workers=False,
        multi_tenant=True,
        master_listen_fd=listener,
    )
