"""The processes that share a job under `torchrun`. With one process every method is a no-op."""

import itertools
import os
from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed, nn

from sensorcast.errors import UserError

_jobs = itertools.count()


@cache
def _meeting_place() -> distributed.Store:
    try:
        return next(distributed.rendezvous("env://"))[0]
    except ValueError as error:
        raise UserError(
            "WORLD_SIZE is set, but not the rest of what torchrun sets. Use torchrun, or unset it."
        ) from error


class Ranks:
    def __init__(self) -> None:
        self.rank = int(os.environ.get("RANK", 0))
        self.size = int(os.environ.get("WORLD_SIZE", 1))
        self.local = int(os.environ.get("LOCAL_RANK", 0))
        self.first = self.rank == 0

    def join(self, device: torch.device) -> None:
        if self.size > 1:
            # Each job has keys of its own: under an earlier job's, a rank would find addresses that are gone.
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
            store = distributed.PrefixStore(f"sensorcast/{attempt}/{next(_jobs)}", _meeting_place())
            backend = "nccl" if device.type == "cuda" else "gloo"
            bound = device if device.type == "cuda" else None
            distributed.init_process_group(backend, store=store, rank=self.rank, world_size=self.size, device_id=bound)

    def leave(self) -> None:
        if self.size > 1 and distributed.is_initialized():
            distributed.destroy_process_group()

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def add_up(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by its sum over the ranks."""
        if self.size > 1:
            for tensor in tensors:
                distributed.all_reduce(tensor)

    def from_first(self, value: Any) -> Any:
        """The `value` that the first rank gives, on every rank."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def share_buffers(self, model: nn.Module) -> None:
        if self.size > 1:
            for buffer in model.buffers():
                distributed.broadcast(buffer, 0)

    def weight(self, count: Tensor) -> Tensor:
        """The factor on a rank's mean loss that makes the ranks' average the mean over all their targets."""
        total = count.clone()
        self.add_up([total])
        return count * self.size / total.clamp(min=1)

    def average_gradients(self, parameters: list[nn.Parameter]) -> None:
        """One message for all of them. A parameter that no rank used keeps no gradient, as in one process."""
        if self.size == 1:
            return
        grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        real = [torch.view_as_real(grad) if grad.is_complex() else grad for grad in grads]
        flags = torch.tensor([p.grad is not None for p in parameters]).to(real[0], non_blocking=True)
        flat = torch.cat([*(x.flatten() for x in real), flags])
        self.add_up([flat])
        *parts, used = (flat / self.size).split([*(x.numel() for x in real), len(real)])
        for index, (parameter, grad, x, part) in enumerate(zip(parameters, grads, real, parts, strict=True)):
            x.copy_(part.view_as(x))
            if parameter.grad is None and used[index]:
                parameter.grad = grad
