"""Compiling Numba kernels, with a cache on disk wherever one can be kept."""

from collections.abc import Callable
from typing import Any

from numba import njit


def cached_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function as `njit(cache=True, **options)` does, also in a read-only install.

    Numba caches beside the source, or else in the home folder or `NUMBA_CACHE_DIR`. Where it can write to none of
    them, the kernel is compiled again in each process. A shared temporary folder is no way out, since whoever can
    write to a cache can run code in its reader.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # "cannot cache function: no locator available"
            return njit(**options)(function)

    return decorate
