"""The processes that train one model, and all that passes between them.

Every exchange starts with a roll call. A rank that fails answers the next one with its error, which
the others then raise too: wherever it failed, none is left waiting. The roll call runs on gloo,
which waits without limit and notices a dead process at once. NCCL does neither, so it carries only
the gradients, once all have answered. Messages are JSON: a pickle from the network could run code.
"""

import json
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from lvmodes import errors
from lvmodes.stopping import Stopped, notice_of_stop


class LostRankError(errors.LvmodesError):
    """Another rank died, or never came."""


class Team:
    """The ranks of a gloo `group`. With none it is this process alone, and exchanges nothing."""

    def __init__(self, group: "dist.ProcessGroup | None" = None) -> None:
        self._group = group
        self._gpu_group: dist.ProcessGroup | None = None
        self.rank, self.size = (0, 1) if group is None else (group.rank(), group.size())
        self.leads = self.rank == 0
        self._alerted = self._out_of_step = False

    def gather(self, message: Any) -> list[Any]:
        """Every rank's message."""
        if self.size == 1:
            return [message]
        with self._exchange():
            return self._gather(message)

    def hear(self, message: Any = None) -> Any:
        """The leader's message."""
        return self.gather(message if self.leads else None)[0]

    def follow(self, tensors: Iterable[Tensor]) -> None:
        """Give `tensors` the leader's values."""
        if self.size == 1:
            return
        for tensor in tensors:
            staged = tensor.cpu().contiguous()
            with self._exchange():
                dist.broadcast(staged, 0, self._group)
            tensor.copy_(staged)

    def add_up(self, tensor: Tensor) -> Tensor:
        """Replace `tensor` by its sum over the ranks."""
        if self.size > 1:
            with self._exchange():
                if tensor.is_cuda and self._gpu_group is None:
                    self._gpu_group = dist.new_group(backend="nccl")
                dist.all_reduce(tensor, group=self._gpu_group if tensor.is_cuda else self._group)
        return tensor

    def disband(self, error: BaseException | None) -> None:
        """Wait for the others. Unless it is this `error`, raise that of the first that failed."""
        own = None if error is None else _describe(error)
        try:
            if self._out_of_step:
                return
            with self._in_step():
                if not self._alerted:
                    self._gather(own)  # as a roll call, for those still at work
                failures = self._gather(own)
        except LostRankError:
            if error is None:
                raise
            return
        finally:
            for group in filter(None, (self._gpu_group, self._group)):
                dist.destroy_process_group(group)
            self._group = self._gpu_group = None  # closes the connections
        if next(filter(None, failures), None) != own:
            raise _first_error(failures) from error

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        with self._in_step():
            failures = self._gather(None)
            self._alerted = any(failures)
            if not self._alerted:
                yield
        if self._alerted:
            raise _first_error(failures)

    @contextmanager
    def _in_step(self) -> Iterator[None]:
        """A rank that leaves an exchange half-way cannot take part in another."""
        with notice_of_stop():
            self._out_of_step = True
            try:
                yield
            except RuntimeError as error:
                # gloo only ever says that a connection closed. NCCL names faults of the set-up.
                cause = "" if "gloo" in str(error) else f" ({' '.join(str(error).split())})"
                raise LostRankError(
                    f"Rank {self.rank} lost contact with another rank, which may have been killed "
                    f"or run out of memory. Rerun the command to resume.{cause}"
                ) from error
            self._out_of_step = False

    def _gather(self, message: Any) -> list[Any]:
        text = b"" if message is None else json.dumps(message).encode()
        lengths = torch.zeros(self.size, dtype=torch.int64, device="cpu")
        lengths[self.rank] = len(text)
        dist.all_reduce(lengths, group=self._group)
        if not lengths.any():
            return [None] * self.size
        letters = torch.zeros(int(lengths.sum()), dtype=torch.uint8, device="cpu")
        texts = [part.numpy().data for part in torch.split(letters, lengths.tolist())]
        texts[self.rank][:] = text
        dist.all_reduce(letters, group=self._group)
        return [json.loads(bytes(part)) if len(part) else None for part in texts]


ALONE = Team()


def _describe(error: BaseException) -> list[Any]:
    if isinstance(error, Stopped | KeyboardInterrupt):
        return [Stopped.__name__, getattr(error, "number", signal.SIGINT.value)]
    if isinstance(error, errors.LvmodesError):
        return [type(error).__name__, str(error)]
    return [errors.LvmodesError.__name__, f"{type(error).__name__}: {error}"]


def _first_error(failures: list[Any]) -> BaseException:
    rank, (kind, detail) = next((rank, one) for rank, one in enumerate(failures) if one)
    if kind == Stopped.__name__:
        return Stopped(detail)
    known = getattr(errors, kind, errors.LvmodesError)
    return known(f"On rank {rank}: {detail}" if rank else detail)
