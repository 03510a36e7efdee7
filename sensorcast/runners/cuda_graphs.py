"""A training step captured in a CUDA graph, so that it costs one launch."""

from collections.abc import Callable
from typing import Any

import torch
from basicts.runners.callback import EarlyStopping, GradientClipping

from sensorcast.data.batches import Batch
from sensorcast.errors import UserError
from sensorcast.runners.job import Job

WARM_UP_STEPS = 3


def require_capturable(job: Job, callbacks: list[Any]) -> None:
    """A replay runs no Python, so neither `job` nor its `callbacks` may decide anything step by step."""
    steady = all(type(one) is EarlyStopping or (type(one) is GradientClipping and not one.log) for one in callbacks)
    if job.device.type != "cuda" or job.ranks.size > 1 or not steady or {"step", "epoch"} & set(job.fields):
        raise UserError(
            "TRAIN.CUDA_GRAPH needs one GPU, no callbacks but clipping and early stopping, and a model that reads "
            "neither `step` nor `epoch`. Turn it off."
        )


class DeviceRates:
    """A captured step reads its learning rates from fixed tensors. Schedulers and checkpoints put others in place."""

    def __init__(self, optimizer: torch.optim.Optimizer, device: torch.device) -> None:
        self.optimizer = optimizer
        self.rates = [torch.zeros((), device=device) for _ in optimizer.param_groups]

    def refresh(self) -> None:
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            if group["lr"] is not rate:
                group["lr"] = rate.fill_(float(group["lr"]))


class GraphedStep:
    def __init__(self, learn: Callable[[Batch], None], optimizer: torch.optim.Optimizer, device: torch.device) -> None:
        self.learn = learn
        self.rates = DeviceRates(optimizer, device)
        self.steps = 0
        self.size = 0  # of the first batch, which is the size that is captured
        self.graph = torch.cuda.CUDAGraph()
        self.stream = torch.cuda.Stream()
        self.batch = Batch()

    def __call__(self, data: Batch) -> None:
        self.rates.refresh()
        self.steps += 1
        self.size = self.size or len(data["inputs"])
        if self.steps <= WARM_UP_STEPS or len(data["inputs"]) != self.size:  # an epoch's last batch may be short
            self._eagerly(data)
            return
        if not self.batch:
            self._capture(data)
        for name, x in data.items():
            self.batch[name].copy_(x)
        self.graph.replay()

    def _eagerly(self, data: Batch) -> None:
        """A real step, on the stream of the capture, which lets torch make its buffers beforehand."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.learn(data)
        torch.cuda.current_stream().wait_stream(self.stream)

    def _capture(self, data: Batch) -> None:
        self.batch = {name: x.clone() for name, x in data.items()}
        try:
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.learn(self.batch)
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"This step cannot be captured ({cause}). Turn TRAIN.CUDA_GRAPH off.") from error
