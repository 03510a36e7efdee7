"""The Triton kernel against the twin: on a GPU if there is one, and always in Triton's interpreter.

Triton picks its mode at import, so one test runs the `gpu` tests again in an interpreting process.
"""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from scan_cases import (
    as_slices,
    assert_matches_twin,
    assert_same,
    check_later_steps_are_unseen,
    check_rows_are_independent,
    extreme_case,
    make_case,
    results,
    spread_out,
)

from sensorcast.errors import UserError
from sensorcast.ops.scan import triton_works

triton = pytest.importorskip("triton", minversion="3.3")

from triton.backends.compiler import GPUTarget  # noqa: E402

from sensorcast.ops import scan_triton  # noqa: E402

INTERPRETING = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETING else "cuda"

both_ways = pytest.mark.parametrize("reverse", [False, True])
not_interpreted = pytest.mark.skipif(INTERPRETING, reason="needs Triton's compiler")


@pytest.mark.gpu
@pytest.mark.skipif(not (INTERPRETING or torch.cuda.is_available()), reason="needs a CUDA device")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's NumPy, on infinities
class TestKernel:
    @pytest.mark.parametrize(
        ("length", "reverse"), [(1, False), (1, True), (5, True), (16, False), (17, True), (42, True), (300, False)]
    )
    def test_lengths(self, length, reverse):
        assert_matches_twin(make_case((3, length), device=DEVICE), "triton", reverse)

    def test_70000_rows(self, monkeypatch):
        if INTERPRETING:  # it takes the same time for a tile of any size
            monkeypatch.setattr(scan_triton, "TILE", 2**16)
        assert_matches_twin(make_case((70_000, 8), 2, 2, device=DEVICE), "triton")

    @pytest.mark.parametrize(("channels", "states", "reverse"), [(1, 1, False), (7, 3, True), (97, 17, True)])
    def test_odd_widths_as_slices_of_one_projection(self, channels, states, reverse):
        assert_matches_twin(as_slices(make_case((2, 3, 2), channels, states, device=DEVICE)), "triton", reverse)

    def test_programs_take_several_tiles_in_turn(self, monkeypatch):
        monkeypatch.setattr(scan_triton, "MAX_PROGRAMS", 4)
        monkeypatch.setattr(scan_triton, "SEGMENT", 2)
        assert_matches_twin(make_case((3, 5, 3), 70, 4, device=DEVICE), "triton")

    def test_transposed_and_broadcast_inputs(self):
        u, delta, A, B, C, D, z, dy = make_case((3, 2, 2), device=DEVICE)
        u, A = u.transpose(0, 2).contiguous().transpose(0, 2), torch.cat([A, A], 1)[:, :4]
        assert_matches_twin([u, delta, A, B[:1].expand_as(B), C, D, z, dy[:, :1].expand_as(dy)], "triton")

    def test_extreme_inputs(self):
        assert_matches_twin(extreme_case(DEVICE), "triton")

    def test_tiny_steps_keep_their_digits(self):
        case = make_case((3, 4), device=DEVICE)
        case[1] -= 15
        case[5].zero_()
        assert_matches_twin(case, "triton")

    def test_no_rows(self):
        case = make_case((0, 4), device=DEVICE)
        assert_same(results(case, "triton"), results(case, "twin"))

    @pytest.mark.parametrize(("axis", "reverse"), [(0, False), (1, False), (1, True), (2, False)])
    def test_offsets_past_32_bits(self, axis, reverse):
        if not INTERPRETING and torch.cuda.get_device_properties(0).total_memory < 12e9:
            pytest.skip("needs a GPU with 12 GB")
        case = spread_out(make_case((3, 3, 3), device=DEVICE), axis)
        assert_matches_twin(case, "triton", reverse)

    def test_the_start_up_check_passes(self):
        assert triton_works.__wrapped__(torch.device(DEVICE))

    def test_rows_are_independent(self):
        check_rows_are_independent("triton", DEVICE)

    @both_ways
    def test_later_steps_are_unseen(self, reverse):
        check_later_steps_are_unseen("triton", reverse, DEVICE)


@pytest.mark.gpu
@not_interpreted
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@both_ways
def test_full_gpu_is_right_and_repeats_bit_for_bit(reverse):
    """Races cannot show in the interpreter, which runs one program at a time."""
    case = make_case((1500, 42), 96, 16, device="cuda")
    assert_matches_twin(case, "triton", reverse)
    assert_same(results(case, "triton", reverse), results(case, "triton", reverse))


@not_interpreted
def test_kernel_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", f"{__file__}::TestKernel", "-p", "no:cacheprovider"]
    env = {**os.environ, "TRITON_INTERPRET": "1", "PYTEST_ADDOPTS": ""}
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "skipped" not in run.stdout


@pytest.fixture
def launches(monkeypatch):
    """Replaces both launches with a record of the kernel and its arguments."""
    calls = []
    monkeypatch.setattr(scan_triton, "_check_device", lambda u: None)
    for name in ("_forward_tile", "_backward_tiles"):
        kernel = getattr(scan_triton, name)
        monkeypatch.setattr(kernel, "run", lambda *args, kernel=kernel, **kwargs: calls.append((kernel, args, kwargs)))
    return calls


@not_interpreted
@pytest.mark.parametrize(
    ("steps", "channels", "states", "reverse"),
    [((2, 42, 5), 256, 16, True), ((9, 8), 32, 4, False), ((1, 1), 1, 1, False)],
)
def test_compiles_for_sm_90(steps, channels, states, reverse, launches, monkeypatch):
    """With a launch's own arguments, since Triton specialises on their values and alignment."""
    driver = SimpleNamespace(
        get_current_device=lambda: "sm_90",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    monkeypatch.setattr("triton.runtime.jit.driver", SimpleNamespace(active=driver))
    results(make_case(steps, channels, states), "triton", reverse)
    assert len(launches) == 2
    for kernel, args, kwargs in launches:
        compiled = triton.JITFunction.run(kernel, *args, **{**kwargs, "warmup": True})
        assert ".target sm_90" in compiled.asm["ptx"]
        assert compiled.asm["cubin"]


def test_backward_never_holds_the_expanded_state(launches):
    rows, length, channels, states = 70_000, 8, 256, 16
    small = make_case((1, length), channels, states)
    case = [x.to("meta").expand(rows, -1, -1) if x.ndim > 2 else x.to("meta") for x in small]
    scan_triton.backward(*case, False)
    [(_, args, _)] = launches
    tensors = [arg[0] if isinstance(arg, tuple) else arg for arg in args]
    assert sum(x.untyped_storage().nbytes() for x in tensors) < rows * length * channels * states * 4 / 4


@not_interpreted
def test_cpu_tensors_are_refused():
    with pytest.raises(UserError, match="runs on a CUDA device, not on cpu"):
        results(make_case((2, 3)), "triton")
