"""Compiling Numba kernels, with a cache on disk wherever one can be kept."""

import hashlib
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from numba import njit


def cached_kernel(*helpers: ModuleType, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function as `njit(cache=True, **options)` does, also in a read-only install.

    Numba caches beside the source, or else in the home folder or `NUMBA_CACHE_DIR`. Where it can write to none of
    them, the kernel is compiled again in each process. A shared temporary folder is no way out, since whoever can
    write to a cache can run code in its reader.

    Numba notices edits only to the kernel's own file. `helpers` are other modules whose edits outdate the cache too.
    """
    sources = "".join(inspect.getsource(module) for module in helpers)
    version = hashlib.sha256(sources.encode()).hexdigest()[:8]

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{version}"  # it names the cache's files
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # "cannot cache function: no locator available"
            return njit(**options)(function)

    return decorate
