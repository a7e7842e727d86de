"""What `torchrun` or `srun` tells a process about the others that it started."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from lvmodes.errors import UsageError

LOOPBACK = "127.0.0.1"
# Below those that Linux hands to outgoing connections, which start at 32768.
_PORTS = range(20000, 32000)
_PORTS_BETWEEN_JOBS = 101  # shares no factor with the number of ports


@dataclass(frozen=True)
class Launch:
    rank: int
    size: int
    address: str  # of the rendezvous
    port: int
    one_node: bool
    served: bool  # torchrun serves the rendezvous; else rank 0 does
    name: str  # tells this start from any other that meets at the same port

    @classmethod
    def described_by(cls, variables: Mapping[str, str]) -> "Launch | None":
        """None for a process that is on its own. torchrun wins over the srun that started it."""
        if variables.get("WORLD_SIZE") == "1":
            return None
        if "WORLD_SIZE" in variables and "RANK" in variables:
            rank, size = _number(variables, "RANK"), _number(variables, "WORLD_SIZE")
            one_node = variables.get("LOCAL_WORLD_SIZE") == str(size)
        # SLURM_NTASKS is also set in a batch script, and `srun --pty` gives one task a shell.
        elif "SLURM_STEP_NUM_TASKS" in variables and "SLURM_PTY_PORT" not in variables:
            rank = _number(variables, "SLURM_PROCID")
            size, one_node = _number(variables, "SLURM_STEP_NUM_TASKS"), False
        else:
            return None
        if rank >= size:
            raise UsageError(f"The environment makes this rank {rank} of {size}. {_ALONE}")
        if size == 1:
            return None
        served = variables.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        nodes = variables.get("SLURM_STEP_NODELIST", "")
        if "LOCAL_WORLD_SIZE" not in variables:
            on_loopback = variables.get("MASTER_ADDR") in (LOOPBACK, "localhost")
            one_node = first_host(nodes) == nodes if nodes else on_loopback
        address = variables.get("MASTER_ADDR") or first_host(nodes)
        if one_node and not served:
            address = LOOPBACK
        if not address:
            raise UsageError(f"MASTER_ADDR must name the node of rank 0. {_ALONE}")
        parts = ("SLURM_JOB_ID", "SLURM_STEP_ID", "TORCHELASTIC_RESTART_COUNT")
        # Each node's torchrun may be a step of its own, so only its restarts count.
        name = ".".join(variables.get(part, "") for part in parts[2 * ("RANK" in variables) :])
        return cls(rank, size, address, _port(variables), one_node, served, name)


_ALONE = "Start the command with srun or torchrun, or set WORLD_SIZE=1 to train alone."


def first_host(nodes: str) -> str:
    """Of one of SLURM's compressed lists: `gpu[07-09,12],fat1` starts with gpu07."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes).partition(",")[0]


def _port(variables: Mapping[str, str]) -> int:
    if "MASTER_PORT" in variables or "SLURM_STEP_ID" not in variables:
        return _number(variables, "MASTER_PORT", below=2**16)
    job, step = _number(variables, "SLURM_JOB_ID"), _number(variables, "SLURM_STEP_ID")
    return _PORTS[(_PORTS_BETWEEN_JOBS * job + step) % len(_PORTS)]


def _number(variables: Mapping[str, str], name: str, below: int = 2**64) -> int:
    text = variables.get(name, "")
    if not text.isdecimal() or int(text) >= below:
        raise UsageError(f"Training on several ranks needs a valid {name}, not {text!r}. {_ALONE}")
    return int(text)
