"""Time the selective scan, forward with backward, beside its peers doing the same maths.

On the CPU the peers are a PyTorch step loop and mambapy. On a GPU they are the step loop, plain and compiled.
"""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from harness import print_table, timed
from mambapy.pscan import pscan
from torch import Tensor
from torch.nn.functional import silu, softplus

from sensorcast.ops.scan import selective_scan, selective_scan_twin

SHAPES = ((5376, 5), (3360, 8), (640, 42))  # rows by length: TSSM's variable, historical and temporal scans
CHANNELS, STATES = 64, 16
ROUNDS = {"cpu": 5, "cuda": 50}


def mambapy_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor) -> Tensor:
    """On (rows, length, channels)."""
    dt = softplus(delta)
    h = pscan(torch.exp(dt[..., None] * A), (dt * u)[..., None] * B[:, :, None])
    return ((h @ C[..., None]).squeeze(-1) + D * u) * silu(z)


def contenders(device: str) -> dict[str, Callable[..., Tensor]]:
    if device == "cpu":
        return {"sensorcast": selective_scan, "step_loop": selective_scan_twin, "mambapy": mambapy_scan}
    return {
        "sensorcast": partial(selective_scan, kernel="triton"),
        "step_loop": selective_scan_twin,
        "compiled_loop": torch.compile(selective_scan_twin, dynamic=False),
    }


def measure(rows: int, length: int, device: str = "cpu") -> dict[str, Any]:
    """Median milliseconds of each scan. They take turns, so a slow spell on the machine hits all of them."""
    generator = torch.Generator().manual_seed(0)
    u, delta, z, dy = (torch.randn(rows, length, CHANNELS, generator=generator).to(device) for _ in range(4))
    B, C = (torch.randn(rows, length, STATES, generator=generator) for _ in range(2))
    # Mamba's initial decay rates and step sizes, which also keep the peers clear of slow denormals.
    A = -torch.arange(1.0, STATES + 1).repeat(CHANNELS, 1)
    inputs = [x.to(device).requires_grad_() for x in (u, delta - 4, A, B, C, torch.ones(CHANNELS), z)]
    scans = contenders(device)

    def step(scan: Callable[..., Tensor]) -> tuple[Tensor, ...]:
        y = scan(*inputs)
        gradients = torch.autograd.grad(y, inputs, dy)
        if y.is_cuda:
            torch.cuda.synchronize()
        return y.detach(), *gradients

    expected = step(selective_scan_twin)
    for scan in scans.values():  # this also compiles them
        for got, wanted in zip(step(scan), expected, strict=True):
            torch.testing.assert_close(got, wanted, rtol=0, atol=1e-4 * float(wanted.abs().max()))

    times: dict[str, list[float]] = {name: [] for name in scans}
    for _ in range(ROUNDS[device]):
        for name, scan in scans.items():
            times[name].append(1e3 * timed(step, scan))
    ms = {f"{name}_ms": statistics.median(taken) for name, taken in times.items()}
    ours, *peers = ms.values()
    return {"rows": rows, "length": length, **ms, "speedup": min(peers) / ours}


def main(device: str = "cpu") -> None:
    records = [measure(rows, length, device) for rows, length in SHAPES]
    print(f"The scan, forward with backward, at {CHANNELS} channels and {STATES} states.")
    print_table(records, {"rows": "d", "length": "d"} | dict.fromkeys(list(records[0])[2:], ".1f"))
    print(f"Geometric mean over the faster peer: {statistics.geometric_mean(one['speedup'] for one in records):.1f}x")
