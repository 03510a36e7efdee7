"""Mamba's selective scan, for very many short rows.

    dt  = softplus(delta)
    h_t = exp(dt * A) * h_{t-1} + dt * B_t * u_t
    y_t = (sum_n C_t * h_t + D * u_t) * silu(z_t)

    u, delta, z, y   (outer, length, inner, channels)
    B, C             (outer, length, inner, states)
    A                (channels, states), negative
    D                (channels,)

A row is one (outer, inner) pair and the scan runs along `length`, so any axis of a contiguous tensor can be
scanned through a view. Without the `inner` axis, the shapes are (rows, length, channels or states).
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import silu, softplus

from sensorcast.errors import UserError, unknown
from sensorcast.ops.tracing import is_exporting

KERNELS = ("auto", "twin", "numba", "triton")


def selective_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor,
    z: Tensor,
    *,
    reverse: bool = False,
    kernel: str = "auto",
) -> Tensor:
    """Scan along axis 1, from the end if `reverse`. The result has the shape and dtype of `u`.

    "auto" is Numba on the CPU, and the twin on other devices and during export. The kernels compute in float32
    and have first derivatives only; float64 always goes to the twin. Inputs are read in place, whatever their
    strides, as long as the last axis is dense.
    """
    if kernel not in KERNELS:
        raise unknown("scan kernel", kernel, KERNELS)
    if kernel == "auto":
        kernel = "numba" if u.is_cpu and not is_exporting() else "twin"
    inputs = (u, delta, A, B, C, D, z)
    if kernel == "twin" or _working_dtype(inputs) == torch.float64:
        return selective_scan_twin(*inputs, reverse=reverse)
    return torch.ops.sensorcast.selective_scan(*(x.float() for x in inputs), reverse, kernel).to(u.dtype)


def selective_scan_twin(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor, *, reverse: bool = False
) -> Tensor:
    """The scan as a plain step loop, which the kernels are tested against."""
    inputs = (u, delta, A, B, C, D, z)
    if not torch.jit.is_tracing():
        _check_shapes(*inputs)
    result_dtype, dtype = u.dtype, _working_dtype(inputs)
    u, delta, A, B, C, D, z = (x.to(dtype) for x in inputs)

    dt = softplus(delta)
    steps = list(zip(dt.unbind(1), (dt * u).unbind(1), B.unbind(1), C.unbind(1), strict=True))
    h = u.new_zeros(())
    readouts = []
    for dt_t, drive_t, B_t, C_t in steps[::-1] if reverse else steps:
        h = torch.exp(dt_t[..., None] * A) * h + drive_t[..., None] * B_t[..., None, :]
        readouts.append((h * C_t[..., None, :]).sum(-1))
    readout = torch.stack(readouts[::-1] if reverse else readouts, dim=1)
    return ((readout + D * u) * silu(z)).to(result_dtype)


def _working_dtype(inputs: tuple[Tensor, ...]) -> torch.dtype:
    return torch.float64 if any(x.dtype == torch.float64 for x in inputs) else torch.float32


def _check_shapes(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor) -> None:
    if u.ndim not in (3, 4) or A.ndim != 2 or 0 in (u.shape[1], *A.shape):
        raise ValueError(
            "The scan needs u as (outer, length, [inner,] channels) and A as (channels, states), with at least "
            f"one step, channel and state, but got {tuple(u.shape)} and {tuple(A.shape)}."
        )
    *steps, channels = u.shape
    states = A.shape[1]
    for name, x, shape in (
        ("delta", delta, u.shape),
        ("A", A, (channels, states)),
        ("B", B, (*steps, states)),
        ("C", C, (*steps, states)),
        ("D", D, (channels,)),
        ("z", z, u.shape),
    ):
        if x.shape != shape:
            raise ValueError(f"The scan needs {name} of shape {tuple(shape)}, but got {tuple(x.shape)}.")


def _launch(direction: str, tensors: list[Tensor], reverse: bool, kernel: str) -> Any:
    """Run a kernel on u, delta, A, B, C, D, z and, going backward, the gradient of y.

    Kernels work on bare addresses, so all that they assume is checked here.
    """
    if kernel not in ("numba", "triton"):
        raise unknown("scan kernel", kernel, ("numba", "triton"))
    u = tensors[0]
    _check_shapes(*tensors[:7])
    if any(dy.shape != u.shape for dy in tensors[7:]):
        raise ValueError("The gradient of the scan's output must have the shape of u.")
    if any(x.dtype != torch.float32 or x.device != u.device for x in tensors):
        raise ValueError("The scan kernels need float32 tensors on one device.")
    if kernel == "triton" and find_spec("triton") is None:
        raise UserError("The triton scan kernel needs the triton package. Install it, or use the kernel 'auto'.")
    dense = (x if x.stride(-1) == 1 else x.contiguous() for x in tensors)
    return getattr(import_module(f"sensorcast.ops.scan_{kernel}"), direction)(*dense, reverse)


def _forward(*args: Any) -> Tensor:
    *inputs, reverse, kernel = args
    return _launch("forward", inputs, reverse, kernel)


def _backward(*args: Any) -> tuple[Tensor, ...]:
    *inputs, reverse, kernel = args
    return _launch("backward", inputs, reverse, kernel)


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.reverse, ctx.kernel = inputs
    ctx.save_for_backward(*tensors)


@once_differentiable
def _gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    return *torch.ops.sensorcast.selective_scan_backward(*ctx.saved_tensors, dy, ctx.reverse, ctx.kernel), None, None


# torch.library.custom_op would be shorter, but it costs more per call and imports Dynamo on the first.
_INPUTS = "Tensor u, Tensor delta, Tensor A, Tensor B, Tensor C, Tensor D, Tensor z"
_library = torch.library.Library("sensorcast", "FRAGMENT")
_library.define(f"selective_scan({_INPUTS}, bool reverse, str kernel) -> Tensor")
_library.define(
    f"selective_scan_backward({_INPUTS}, Tensor dy, bool reverse, str kernel) -> ({', '.join(['Tensor'] * 7)})"
)
_library.impl("selective_scan", _forward, "CompositeExplicitAutograd")
_library.impl("selective_scan_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("sensorcast::selective_scan", lambda u, *_: u.new_empty(u.shape), lib=_library)
torch.library.register_fake(
    "sensorcast::selective_scan_backward", lambda *args: tuple(x.new_empty(x.shape) for x in args[:7]), lib=_library
)
torch.library.register_autograd("sensorcast::selective_scan", _gradients, setup_context=_save_inputs, lib=_library)
