"""Where a network runs, in which precision, and on how many threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from threadpoolctl import threadpool_limits

from lvmodes.errors import ResourceError, UsageError

PRECISIONS = ("auto", "float32")


@dataclass(frozen=True)
class Execution:
    """How the work is done."""

    device: torch.device
    dtype: torch.dtype  # of the matrix products; weights stay in float32
    micro_batch: int  # the most examples in one pass; a batch's gradients are summed over passes

    def autocast(self) -> torch.autocast:
        mixed = self.dtype == torch.bfloat16
        return torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=mixed)


def choose_device(name: str) -> torch.device:
    """The device for `auto`, `cpu` or `cuda`; `auto` takes a GPU where there is one."""
    if name not in ("auto", "cpu", "cuda"):
        raise UsageError(f"--device takes auto, cpu or cuda; not {name!r}.")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError(
            "--device cuda was asked for, but PyTorch sees no GPU. Request one for the job and "
            "install a CUDA build of torch, or use --device cpu."
        )
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """For `auto`, bfloat16 where the hardware multiplies it natively: emulation is far slower."""
    if precision not in PRECISIONS:
        raise UsageError(f"--precision takes {' or '.join(PRECISIONS)}; not {precision!r}.")
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native and precision == "auto" else torch.float32


@contextmanager
def running_on(threads: int) -> Iterator[None]:
    """Keep torch and NumPy to `threads`, and explain a full GPU."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(threads, "blas"):
            yield
    except torch.OutOfMemoryError as error:
        raise ResourceError(
            "The GPU ran out of memory. Free it of other jobs, or use --device cpu."
        ) from error
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw the first weights of the modules built inside from `seed`, whatever their device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
