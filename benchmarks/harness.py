"""What the benchmarks share: a process for each contender, the machine's matrix-product rate, and tables."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from tabulate import tabulate

Result = TypeVar("Result")


def memory_mb(kind: str, process: int | str = "self") -> float:
    """A line of Linux's account of a process: VmHWM is its own peak, where `getrusage` starts from its parent's."""
    try:
        found = re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    except OSError:
        found = None
    return int(found[1]) * 1024 / 1e6 if found else float("nan")


def timed(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def timed_process(*words: Any) -> tuple[float, float]:
    """A Python command's elapsed seconds, and the peak megabytes of its first process."""
    start, peak = time.perf_counter(), 0.0
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([sys.executable, *map(str, words)], stdout=output, stderr=output)
        while process.poll() is None:
            peak = max(peak, memory_mb("VmHWM", process.pid))
            time.sleep(0.01)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(output.read().decode()[-2000:])
    return time.perf_counter() - start, peak


def _with_peak(function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    return function(*arguments), memory_mb("VmHWM")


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
    return 2 * size**3 / min(map(timed, products * rounds)) / 1e9


def print_table(records: Sequence[Mapping[str, Any]], formats: Mapping[str, str]) -> None:
    """One column for each key of `formats`. A record may lack any of them."""
    rows = [[format(record[key], form) if key in record else "" for key, form in formats.items()] for record in records]
    sides = ["right" if form else "left" for form in formats.values()]
    print(tabulate(rows, list(formats), colalign=sides, disable_numparse=True))
