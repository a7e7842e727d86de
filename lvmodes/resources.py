"""The cores and the memory that a job may use: its grant, not the size of the node."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lvmodes.errors import ResourceError, UsageError

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_PREFIXES = "KMGT"
# Python, its libraries and the slack of the allocator, which no estimate of arrays covers.
_INTERPRETER_BYTES = 200_000_000


@dataclass(frozen=True)
class Resources:
    """`workers` threads, in a process of at most `memory` bytes."""

    workers: int
    memory: int

    @classmethod
    def granted(
        cls,
        workers: int | None = None,
        memory: int | str | None = None,
        *,
        tasks: int = 1,
        ranks: int = 1,
    ) -> "Resources":
        """What the user asked for, else the tightest of affinity, cgroup and SLURM limits.

        Those are shared by `tasks` of srun on this node, and by the `ranks` that run in each.
        """
        if workers is not None and workers < 1:
            raise UsageError(f"--workers must be at least 1, not {workers}.")
        return cls(
            max(_granted_cores(tasks) // ranks, 1) if workers is None else int(workers),
            _granted_memory(tasks) // ranks if memory is None else parse_size(str(memory)),
        )

    @property
    def array_memory(self) -> int:
        """The bytes of the budget that arrays may take."""
        return max(self.memory - _INTERPRETER_BYTES, self.memory // 2)

    def workers_within(self, *, shared: float, each: float, job: str, remedy: str) -> int:
        """How many workers of `each` bytes fit beside `shared` bytes; an error if none does."""
        fitting = int((self.array_memory - shared) // max(each, 1))
        if fitting < 1:
            needed = min(shared + each + _INTERPRETER_BYTES, 2 * (shared + each))
            raise ResourceError(
                f"{job} needs about {format_size(needed)} of memory, but the budget is "
                f"{format_size(self.memory)}. Raise --memory or the job's grant, or {remedy}."
            )
        return min(self.workers, fitting)


def process_bytes(arrays: float) -> int:
    """The memory of a process that holds that many bytes of arrays."""
    return int(arrays) + _INTERPRETER_BYTES


def parse_size(text: str) -> int:
    """Bytes in a size such as 500MB, 2GB (powers of 1000) or 2GiB (powers of 1024)."""
    match = re.fullmatch(rf"(\d+\.?\d*) *(?:([{_PREFIXES}])(I?))?B?", text.strip().upper())
    if not match or not float(match[1]):
        raise UsageError(f"--memory takes a size such as 500MB or 2GB, not {text!r}.")
    power = _PREFIXES.index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def format_size(size: float) -> str:
    """A byte count as people write it: 1.26 GB."""
    power = min(int(math.log10(max(size, 1) * 1.0006) // 3), len(_PREFIXES))
    return f"{size / 1000**power:.3g} {_PREFIXES[power - 1] if power else ''}B"


def _granted_cores(tasks: int) -> int:
    """Of one task. srun may have bound it to cores of its own, so the affinity is not divided."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    if slurm := _slurm_cores(tasks):
        limits.append(slurm)
    for folder in _cgroups("cpu"):
        quota = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]) // tasks)
    return min(limits)


def _granted_memory(tasks: int) -> int:
    """Of one task."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    per_task = _slurm("MEM_PER_CPU") * (_slurm_cores(tasks) or 1)
    if mebibytes := _slurm("MEM_PER_NODE") or per_task * tasks:
        limits.append(mebibytes * 2**20)
    for folder in _cgroups("memory"):
        limits += _numbers(folder, "memory.max", "memory.limit_in_bytes")
    return min(limits) // tasks


def _slurm_cores(tasks: int) -> int:
    on_node = _slurm("CPUS_ON_NODE")
    return _slurm("CPUS_PER_TASK") or (on_node and max(on_node // tasks, 1))


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's cgroup folders, v1 or v2, and their parents, where SLURM sets its limits."""
    lines = _CGROUP_MEMBERSHIP.read_text().splitlines() if _CGROUP_MEMBERSHIP.exists() else []
    for line in lines:
        _, controllers, member = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(member.lstrip("/"))
            yield from (_CGROUP_ROOT / controllers / level for level in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The whole numbers in those of the files that exist. No limit is written max or -1."""
    texts = [(folder / name).read_text() for name in names if os.access(folder / name, os.R_OK)]
    return [int(word) for word in " ".join(texts).split() if word.isdigit()]
