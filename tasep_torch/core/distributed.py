"""The processes that share a job under `torchrun`."""

import atexit
import os
import pickle
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Ranks:
    """This process's place among those that share a job. A process on its own is rank 0 of 1."""

    rank: int = 0
    count: int = 1

    def share(self, items: int) -> range:
        """This rank's run of the items."""
        each = self._longest_share(items)
        return range(min(self.rank * each, items), min((self.rank + 1) * each, items))

    def _longest_share(self, items: int) -> int:
        return -(-items // self.count)

    def gather(self, part: torch.Tensor, items: int, dimension: int) -> torch.Tensor:
        """Every rank's `share`, joined."""
        if self.count == 1:
            return part
        shape = list(part.shape)
        shape[dimension] = self._longest_share(items)  # all_gather wants parts of one size
        mine = part.new_zeros(shape)
        mine.narrow(dimension, 0, part.shape[dimension]).copy_(part)
        parts = [torch.empty_like(mine) for _ in range(self.count)]
        dist.all_gather(parts, mine)
        return torch.cat(parts, dimension).narrow(dimension, 0, items)

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """The sum over ranks, in place."""
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def exchange(self, value: Any) -> list[Any]:
        """Every rank's value."""
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def failing_together(self) -> AbstractContextManager[None]:
        """If the block raises on any rank, raise on all as they leave it, so that none waits for a rank that has gone.

        The block must not itself communicate, since a rank that has failed would not take part.
        """
        return nullcontext() if self.count == 1 else self._exchanging_failures()

    @contextmanager
    def _exchanging_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.exchange(_for_other_ranks(error, self.rank))
            raise
        for failure in self.exchange(None):
            if failure is not None:
                raise failure


def _for_other_ranks(error: Exception, rank: int) -> Exception:
    """An error that names the rank, of the nearest type that can be made from a message and sent."""
    message = f"On rank {rank}: {error}"
    for kind in type(error).__mro__:
        if kind is Exception:
            break
        with suppress(Exception):
            return pickle.loads(pickle.dumps(kind(message)))
    return RuntimeError(message)


def join_ranks(wanted: bool, device: torch.device) -> tuple[Ranks, torch.device]:
    """All the ranks of a `torchrun`, or this process alone, and the device that is this rank's own."""
    if not (wanted and dist.is_available() and (dist.is_initialized() or "TORCHELASTIC_RUN_ID" in os.environ)):
        return Ranks(), device
    if device.type == "cuda" and device.index is None and "LOCAL_RANK" in os.environ:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return Ranks(dist.get_rank(), dist.get_world_size()), device
