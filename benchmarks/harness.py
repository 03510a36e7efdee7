"""What the benchmarks share: a process for each contender, the machine's matrix-product rate, and tables."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from tabulate import tabulate

Result = TypeVar("Result")


def peak_mb() -> float:
    """This process's own peak resident memory, on Linux. `getrusage` would start from its parent's."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else float("nan")


def _with_peak(function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    return function(*arguments), peak_mb()


def in_fresh_process(function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """The function's result, and the peak megabytes of a process that did nothing else, its imports included."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def matmul_gflops(precision: str, size: int = 1536, rounds: int = 6) -> float:
    """The best rate of a large product on torch's threads. oneDNN is tried too: MKL is half as fast on AMD's CPUs."""
    import torch  # not at the top, where it would count in every contender's memory

    left, right = torch.randn(2, size, size).to(getattr(torch, precision))
    products = [lambda: left @ right.T]
    if precision == "float32" and torch.backends.mkldnn.is_available():
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], ""))
    seconds = []
    for product in products * rounds:
        start = time.perf_counter()
        product()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds) / 1e9


def print_table(records: Sequence[Mapping[str, Any]], formats: Mapping[str, str]) -> None:
    """One column for each key of `formats`. A record may lack any of them."""
    rows = [[format(record[key], form) if key in record else "" for key, form in formats.items()] for record in records]
    sides = ["right" if form else "left" for form in formats.values()]
    print(tabulate(rows, list(formats), colalign=sides, disable_numparse=True))
