"""Choosing the device and the precision."""

import ctypes
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from sensorcast.config.schema import Config
from sensorcast.errors import UserError
from sensorcast.runners.ranks import Ranks

log = logging.getLogger("sensorcast")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def gpu_ids(gpus: str | None) -> list[int]:
    """The CUDA devices to use; none means the CPU."""
    present = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if gpus is None:
        return list(range(present if Ranks().size > 1 else min(present, 1)))
    words = [word.strip().lower() for word in str(gpus).split(",")]
    if words in ([""], ["cpu"]):
        return []
    if not all(word.isdecimal() for word in words) or len(set(words)) < len(words):
        raise UserError(f"--gpus takes distinct device ids, such as 0 or 0,1, or cpu; not {gpus!r}.")
    ids = [int(word) for word in words]
    if ids == [0] and not present:
        log.warning("No CUDA device was found, so this runs on the CPU.")
        return []
    if max(ids) >= present:
        have = f"GPUs 0 to {present - 1}" if present else "no CUDA device"
        raise UserError(f"There is no GPU {max(ids)}: this machine has {have}. Change --gpus, or leave it out.")
    return ids


def choose_device(gpus: str | None) -> torch.device:
    ids, ranks = gpu_ids(gpus), Ranks()
    if not ids:
        return torch.device("cpu")
    if ranks.local >= len(ids) or (len(ids) > 1 and ranks.size == 1):
        raise UserError("Each process takes one GPU. Use `sensorcast train --gpus 0,1`, or torchrun with one per GPU.")
    torch.cuda.set_device(ids[ranks.local])
    return torch.device("cuda", ids[ranks.local])


def cpu_has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def uses_bfloat16(precision: str, model: nn.Module, device: torch.device) -> bool:
    """`auto` needs a CPU with the instructions, and a model that says that it keeps its accuracy with them."""
    suits = device.type == "cpu" and getattr(model, "trains_in_bfloat16", False) and cpu_has_bfloat16()
    return precision == "bfloat16" or (precision == "auto" and bool(suits))


@contextmanager
def tensor_float32(allowed: bool) -> Iterator[None]:
    """Whether CUDA may round float32 products to TF32. Left to itself, torch does so in convolutions."""
    products, convolutions = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    torch.backends.cudnn.allow_tf32 = bool(allowed)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(products)
        torch.backends.cudnn.allow_tf32 = convolutions


@contextmanager
def backend_settings(config: Config) -> Iterator[None]:
    """The `ENV` switches, for the length of one job: the process may go on to other work. TF32 is off."""
    cudnn, exact = torch.backends.cudnn, torch.are_deterministic_algorithms_enabled()
    before = cudnn.enabled, cudnn.benchmark, cudnn.deterministic
    wanted = (bool(config[f"ENV.CUDNN.{key}"]) for key in ("ENABLED", "BENCHMARK", "DETERMINISTIC"))
    cudnn.enabled, cudnn.benchmark, cudnn.deterministic = wanted
    if switched := config.ENV.DETERMINISTIC and not exact:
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
