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

import logging
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import silu, softplus

from sensorcast.errors import UserError, unknown
from sensorcast.ops.tracing import is_exporting

log = logging.getLogger("sensorcast")

KERNELS = ("auto", "twin", "numba", "triton")
# The start-up check has several tiles of rows, a ragged block of channels, and more steps than one segment.
CHECK_STEPS, CHECK_CHANNELS, CHECK_STATES = (2, 18, 2), 72, 8
CHECK_TOLERANCE = 1e-4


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

    `kernel` is one of KERNELS: see `choose_kernel`. The kernels compute in float32 and have first derivatives only;
    float64 always goes to the twin. Inputs are read in place, whatever their strides, if the last axis is dense.
    """
    kernel = choose_kernel(kernel, u.device)
    inputs = (u, delta, A, B, C, D, z)
    if kernel == "twin" or _working_dtype(inputs) == torch.float64:
        return selective_scan_twin(*inputs, reverse=reverse)
    readable = (x if x.dtype in _dtypes(x, kernel) else x.float() for x in inputs)
    return torch.ops.sensorcast.selective_scan(*readable, reverse, kernel).to(u.dtype)


def choose_kernel(kernel: str, device: torch.device) -> str:
    """Resolve "auto": Numba on the CPU, Triton on a GPU where it matches the twin, and else or in export the twin."""
    if kernel not in KERNELS:
        raise unknown("scan kernel", kernel, KERNELS)
    if kernel != "auto":
        return kernel
    if is_exporting():
        return "twin"
    if device.type == "cpu":
        return "numba"
    return "triton" if device.type == "cuda" and triton_works(device) else "twin"


@cache
def triton_works(device: torch.device) -> bool:
    """Whether Triton runs on this device and agrees with the twin, both ways and in every gradient."""
    try:
        worst = max(_error_of_triton(device, reverse) for reverse in (False, True))
    except Exception as error:  # no Triton, no C compiler, an old card or an old driver: the twin serves them all
        cause = f"does not run ({type(error).__name__}: {str(error).strip()[:200]})"
    else:
        if worst <= CHECK_TOLERANCE:
            return True
        cause = f"differs from the plain scan by {worst:.1e}"
    log.warning("The Triton scan %s on %s. Using the plain scan, which needs more time and memory.", cause, device)
    return False


def _error_of_triton(device: torch.device, reverse: bool) -> float:
    """The largest error, as a share of its tensor's largest value. It draws nothing from torch's own generators."""
    generator = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(device)

    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
        u, delta, z, dy = (normal(*CHECK_STEPS, CHECK_CHANNELS) for _ in range(4))
        B, C = (normal(*CHECK_STEPS, CHECK_STATES) for _ in range(2))
        A, D = -normal(CHECK_CHANNELS, CHECK_STATES).exp(), normal(CHECK_CHANNELS)
        inputs = [x.requires_grad_() for x in (u, delta, A, B, C, D, z)]
        outputs = (selective_scan(*inputs, reverse=reverse, kernel=kernel) for kernel in ("triton", "twin"))
        got, wanted = ([y.detach(), *torch.autograd.grad(y, inputs, dy)] for y in outputs)
    errors = [(x - right).abs().max() / right.abs().max() for x, right in zip(got, wanted, strict=True)]
    return float(torch.stack(errors).nan_to_num(torch.inf).max())


def _dtypes(x: Tensor, kernel: str) -> tuple[torch.dtype, ...]:
    """Numba reads the tensors that have steps in bfloat16 too."""
    return (torch.float32, torch.bfloat16) if kernel == "numba" and x.ndim > 2 else (torch.float32,)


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
    if any(x.dtype not in _dtypes(x, kernel) or x.device != u.device for x in tensors):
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
