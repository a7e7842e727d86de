"""What a run will take, worked out before it starts, and how it is made to fit."""

from dataclasses import dataclass, replace

import torch

from lvmodes.errors import ResourceError
from lvmodes.resources import Resources, format_size

# In float32: the weight, its gradient, the best so far, and the optimiser's state and scratch.
_BYTES_PER_PARAMETER = 4 * 8
# Of a streamed example: one in use, one read ahead, and the reader's working copies.
_STREAMED_COPIES = 4
_USABLE_GPU_SHARE = 0.8


@dataclass(frozen=True)
class Footprint:
    """The sizes that decide a run's memory."""

    parameters: int
    examples: int
    example_bytes: int  # one example, as it is kept on the device
    reading_bytes: int  # one example, as it is read
    activation_bytes: int  # one example's forward and backward pass
    gpu_scratch_bytes: int = 0  # of a pass on a GPU, beside those of its examples


@dataclass(frozen=True)
class MemoryPlan:
    micro_batch: int
    resident: bool  # the examples stay on the device; else they are streamed
    size: int  # bytes on the device, besides the libraries

    def describe(self, device: torch.device) -> str:
        snapshots = "held in memory" if self.resident else "streamed from disk"
        return f"about {format_size(self.size)} on the {device.type}, snapshots {snapshots}"


def beside_torch(resources: Resources, device: torch.device) -> Resources:
    """What is left of the budget once PyTorch is loaded."""
    taken = 250e6 if torch.version.cuda is None else 600e6 if device.type == "cpu" else 2e9
    return replace(resources, memory=max(resources.memory - int(taken), resources.memory // 2))


def free_gpu_bytes(device: torch.device) -> int | None:
    """None for a CPU."""
    if device.type != "cuda":
        return None
    torch.cuda.empty_cache()  # what an earlier run left in the allocator is free too
    return torch.cuda.mem_get_info(device)[0]


def plan_memory(
    footprint: Footprint, micro_batches: range, gpu_bytes: int | None, host_bytes: int
) -> MemoryPlan:
    """The largest of `micro_batches` that fits, with the examples resident if they fit as well."""
    fixed = _BYTES_PER_PARAMETER * footprint.parameters
    reading = _STREAMED_COPIES * footprint.reading_bytes
    each = footprint.activation_bytes + reading
    room, place, remedy = host_bytes, "the memory budget", "Raise --memory or the job's grant"
    if gpu_bytes is not None:
        fixed += footprint.gpu_scratch_bytes
        room, place, remedy = int(_USABLE_GPU_SHARE * gpu_bytes), "the GPU", "Use --device cpu"
    readable = max(host_bytes // max(reading, 1), 1)
    micro_batch = min(micro_batches[-1], (room - fixed) // each, readable)
    if micro_batch < micro_batches[0]:
        raise ResourceError(
            f"Training needs about {format_size(fixed + micro_batches[0] * each)} for its arrays, "
            f"but {place} leaves {format_size(room)}. {remedy}, or use a coarser grid."
        )
    size, examples = fixed + micro_batch * each, footprint.examples * footprint.example_bytes
    resident = size + examples <= room
    return MemoryPlan(micro_batch, resident, size + examples * resident)
