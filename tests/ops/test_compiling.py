"""Kernels are cached where they can be, and still run where they cannot."""

import runpy

import numba

KERNEL = """
from sensorcast.ops.compiling import cached_kernel

@cached_kernel(nogil=True)
def double(x):
    return 2 * x
"""


def kernel_in(folder):
    (folder / "kernel.py").write_text(KERNEL)
    return runpy.run_path(str(folder / "kernel.py"))["double"]


def test_a_kernel_is_cached_beside_its_source(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    assert kernel_in(tmp_path).stats.cache_path == str(tmp_path / "__pycache__")


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path, monkeypatch):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even root
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("HOME", str(blocked))
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    double = kernel_in(tmp_path)
    assert double.stats.cache_path is None
    assert double(21) == 42
