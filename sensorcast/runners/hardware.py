"""Choosing the device and the precision."""

import ctypes
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import nn

from sensorcast.config.schema import Config
from sensorcast.errors import UserError
from sensorcast.models.protocol import traits
from sensorcast.ops.processor import cpu_has_bfloat16
from sensorcast.runners import cards
from sensorcast.runners.ranks import Ranks

log = logging.getLogger("sensorcast")
M_TRIM_THRESHOLD = -1  # options of glibc's mallopt
M_MMAP_THRESHOLD = -3


def gpu_ids(gpus: str | None) -> list[int]:
    """The CUDA devices that the value `gpus` of `--gpus` stands for. An empty list means the CPU."""
    words = [] if gpus is None else [word.strip().lower() for word in str(gpus).split(",")]
    if words in ([""], ["cpu"]):
        return []
    if not all(word.isdecimal() for word in words) or len(set(words)) < len(words):
        raise UserError(f"--gpus takes distinct device ids, such as 0 or 0,1, or cpu; not {gpus!r}.")
    ids = [int(word) for word in words]
    present = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not present:
        cards.require_no_card(asked=bool(ids))
    if not ids:
        return list(range(present if Ranks().size > 1 else min(present, 1)))
    if ids == [0] and not present:
        log.warning("No CUDA device was found, so this runs on the CPU.")
        return []
    if max(ids) >= present:
        have = f"GPUs 0 to {present - 1}" if present else "no CUDA device"
        raise UserError(f"There is no GPU {max(ids)}: this machine has {have}. Change --gpus, or leave it out.")
    return ids


def choose_device(gpus: str | None) -> torch.device:
    """The device of this process, for the value `gpus` of `--gpus`."""
    ids = gpu_ids(gpus)
    ranks = Ranks()
    if not ids:
        return torch.device("cpu")
    if ranks.local >= len(ids) or (len(ids) > 1 and ranks.size == 1):
        raise UserError("Each process takes one GPU. Use `sensorcast train --gpus 0,1`, or torchrun with one per GPU.")
    if not cards.has_kernels_for(ids[ranks.local]):
        raise cards.unusable(cards.driven_card(ids[ranks.local]))
    torch.cuda.set_device(ids[ranks.local])
    return torch.device("cuda", ids[ranks.local])


def uses_bfloat16(precision: str, model: nn.Module, device: torch.device) -> bool:
    """`auto` needs a CPU with the instructions, and a model that says that it keeps its accuracy with them."""
    suits = device.type == "cpu" and traits(model).trains_in_bfloat16 and cpu_has_bfloat16()
    return precision == "bfloat16" or (precision == "auto" and bool(suits))


def _precision_switches() -> list[Any]:
    """What has an `fp32_precision`, from torch 2.9 on. One that is "none" follows another that comes before it."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return []
    cudnn = backends.cudnn
    mkldnn = backends.mkldnn
    return [backends, cudnn, backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]


@contextmanager
def tensor_float32(allowed: bool) -> Iterator[None]:
    """Whether CUDA may round float32 products to TF32. Left to itself, torch does so in convolutions."""
    products = "highest"
    convolutions = True
    # Torch refuses to read its older switches once a process has set the newer ones otherwise.
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        convolutions = torch.backends.cudnn.allow_tf32
    before = []
    for switch in _precision_switches():
        before.append((switch, switch.fp32_precision))
        switch.fp32_precision = "none"
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    torch.backends.cudnn.allow_tf32 = bool(allowed)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(products)
        torch.backends.cudnn.allow_tf32 = convolutions
        for switch, precision in before:
            switch.fp32_precision = precision


@contextmanager
def backend_settings(config: Config) -> Iterator[None]:
    """The `ENV` switches of `config`, for the length of one job: the process may go on to other work. TF32 is off."""
    cudnn = torch.backends.cudnn
    wanted = config.ENV.CUDNN
    before = cudnn.enabled, cudnn.benchmark, cudnn.deterministic
    cudnn.enabled = bool(wanted.ENABLED)
    cudnn.benchmark = bool(wanted.BENCHMARK)
    cudnn.deterministic = bool(wanted.DETERMINISTIC)
    switched = config.ENV.DETERMINISTIC and not torch.are_deterministic_algorithms_enabled()
    if switched:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    try:
        with tensor_float32(False):
            yield
    finally:
        cudnn.enabled, cudnn.benchmark, cudnn.deterministic = before
        if switched:
            torch.use_deterministic_algorithms(False)


def keep_freed_memory() -> None:
    """glibc hands each large buffer back to the kernel, and every step then pays to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def peak_memory_mb(device: torch.device) -> float | None:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**20
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
