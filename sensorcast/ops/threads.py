"""Runs Numba's parallel loops on the threads that PyTorch already has."""

import os
from functools import cache

import numba
import torch


@cache
def _start_pool() -> None:
    # Idle workers spin, so two pools that take turns starve each other. Numba's OpenMP layer binds to the
    # runtime that torch has loaded, which leaves one pool.
    if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
        numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]
    wanted = torch.get_num_threads()
    numba.get_num_threads()
    # Starting that layer resets the shared runtime to one thread per core.
    if torch.get_num_threads() != wanted:
        torch.set_num_threads(wanted)


def match_torch_threads() -> int:
    """Give the next `prange` loops as many threads as torch has, and return that count.

    Call it before each kernel: the count is per calling thread, and users may change torch's at any time.
    """
    _start_pool()
    count = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(count)
    return count
