"""The kernels of `fused_numba.py` as differentiable functions of tensors."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from sensorcast.ops import fused_numba
from sensorcast.ops.threads import match_torch_threads
from sensorcast.ops.tiles import as_array, views


class Layer(ABC):
    """What differs between the kernels. They work on bare addresses, so `output_shape` checks all that they assume."""

    def __call__(self, x: Tensor, *weights: Tensor) -> Tensor:
        return _Differentiable.apply(self, x, *weights)

    @abstractmethod
    def output_shape(self, x: Tensor, *weights: Tensor) -> tuple[int, ...]: ...

    @abstractmethod
    def run(self, tensors: list[Tensor], weights: list[np.ndarray]) -> np.ndarray:
        """`tensors` are the input and the output, or else the input and the gradients of the output and the input."""


def _require(suits: bool, *tensors: Tensor) -> None:
    if not suits or any(x.dtype != torch.float32 for x in tensors):
        raise ValueError(f"These tensors do not make a float32 layer: {[(*x.shape, x.dtype) for x in tensors]}.")


class Scan(Layer):
    def __init__(self, keep_size: bool, floor: float, reverse: bool, last: int, delay: Tensor | None) -> None:
        self.keep_size, self.floor = keep_size, floor
        self.reverse, self.last = reverse, last
        self.delays = [] if delay is None else [delay]

    def output_shape(self, x: Tensor, *weights: Tensor) -> tuple[int, ...]:
        dim, states = x.shape[-1], weights[2].shape[-1]
        outputs = 3 * dim + 2 * states
        shapes = [(outputs, dim), (outputs,), (dim, states), (dim,)] + [(*x.shape[:-1], 1) for _ in self.delays]
        suits = x.ndim in (3, 4) and 0 < self.last <= x.shape[1]
        _require(suits and [one.shape for one in (*weights, *self.delays)] == shapes, x, *weights, *self.delays)
        return (len(x), self.last, *x.shape[2:])

    def run(self, tensors: list[Tensor], weights: list[np.ndarray]) -> np.ndarray:
        x = tensors[0]
        options = bool(self.keep_size), self.floor, bool(self.delays), len(tensors) > 2
        rows = x.numel() // (x.shape[1] * x.shape[-1])
        return fused_numba.ssm(views(tensors + self.delays, self.reverse), rows, *weights, options)


class TwoLayers(Layer):
    def output_shape(self, x: Tensor, *weights: Tensor) -> tuple[int, ...]:
        hidden, outputs = len(weights[0]), len(weights[2])
        shapes = [(hidden, x.shape[-1]), (hidden,), (outputs, hidden), (outputs,)]
        _require([one.shape for one in weights] == shapes, x, *weights)
        return (*x.shape[:-1], outputs)

    def run(self, tensors: list[Tensor], weights: list[np.ndarray]) -> np.ndarray:
        rows = [x.reshape(-1, 1, x.shape[-1]) for x in tensors]  # those that are written are contiguous, so are views
        return fused_numba.mlp(views(rows), len(rows[0]), *weights)


class Filter(Layer):
    def output_shape(self, x: Tensor, *weights: Tensor) -> tuple[int, ...]:
        _require(x.ndim == 3 and x.shape[1] > 0 and weights[0].shape == x.shape[1:], x, *weights)
        return x.shape

    def run(self, tensors: list[Tensor], weights: list[np.ndarray]) -> np.ndarray:
        return fused_numba.circular_filter(views(tensors), len(tensors[0]), *weights)


def _launch(layer: Layer, tensors: list[Tensor], weights: list[Tensor]) -> np.ndarray:
    match_torch_threads()
    dense = [x if x.stride(-1) == 1 else x.contiguous() for x in tensors]
    return layer.run(dense, [as_array(weight) for weight in weights])


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, x: Tensor, *weights: Tensor) -> Tensor:
        y = x.new_empty(layer.output_shape(x, *weights))
        _launch(layer, [x, y], list(weights))
        ctx.layer = layer
        ctx.save_for_backward(x, *weights)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        dx = x.new_empty(x.shape)
        flat = _launch(ctx.layer, [x, dy, dx], weights)
        gradients = []
        for weight in weights:
            gradients.append(torch.from_numpy(flat[: weight.numel()].reshape(weight.shape)))
            flat = flat[weight.numel() :]
        return None, dx, *gradients
