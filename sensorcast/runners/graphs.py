"""A training step captured in a CUDA graph, so that it costs one launch."""

from collections.abc import Callable
from typing import Any

import torch
from basicts.runners.callback import EarlyStopping, GradientClipping

from sensorcast.data.batches import Batch
from sensorcast.errors import UserError

WARM_UP_STEPS = 3


class GraphedStep:
    def __init__(self, learn: Callable[[Batch], None]) -> None:
        self.learn, self.steps, self.stream = learn, 0, torch.cuda.Stream()
        self.graph, self.batch = torch.cuda.CUDAGraph(), Batch()

    def __call__(self, data: Batch) -> None:
        self.steps += 1
        if self.steps <= WARM_UP_STEPS:  # real steps, on a side stream, which let torch make its buffers
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.learn(data)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if not self.batch:
            self.batch = {name: x.clone() for name, x in data.items()}
            with torch.cuda.graph(self.graph):
                self.learn(self.batch)
        if data["inputs"].shape != self.batch["inputs"].shape:  # an epoch's short last batch
            self.learn(data)
            return
        for name, x in data.items():
            self.batch[name].copy_(x)
        self.graph.replay()


def graphed(learn: Callable[[Batch], None], runner: Any) -> Callable[[Batch], None]:
    """A replay runs no Python, so nothing that decides step by step may take part."""
    steady = all(isinstance(one, EarlyStopping | GradientClipping) for one in runner.callback_handler.callbacks)
    if runner.job.device.type != "cuda" or runner.ranks.size > 1 or not steady:
        raise UserError(
            "TRAIN.CUDA_GRAPH needs one GPU, and no callbacks but clipping and early stopping. Turn it off."
        )
    return GraphedStep(learn)
