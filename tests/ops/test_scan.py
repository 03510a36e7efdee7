"""The scan's twin against outside references, and the Numba kernel against the twin."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scan_cases import (
    as_slices,
    assert_matches_twin,
    assert_near,
    assert_same,
    check_later_steps_are_unseen,
    check_rows_are_independent,
    extreme_case,
    make_case,
    per_step,
    results,
    spread_out,
)
from torch.nn.functional import silu, softplus

from sensorcast.errors import UserError
from sensorcast.ops import scan
from sensorcast.ops.scan import selective_scan, selective_scan_twin

both_ways = pytest.mark.parametrize("reverse", [False, True])


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_twin_matches_mambapy():
    pscan = pytest.importorskip("mambapy.pscan").pscan
    u, delta, A, B, C, D, z = (x.double() for x in make_case((3, 11))[:7])
    dt = softplus(delta)
    h = pscan(torch.exp(dt[..., None] * A), (dt * u)[..., None] * B[:, :, None])
    wanted = ((h @ C[..., None]).squeeze(-1) + D * u) * silu(z)
    torch.testing.assert_close(selective_scan_twin(u, delta, A, B, C, D, z), wanted)


@pytest.mark.parametrize("kernel", ["twin", "numba"])
def test_reverse_is_the_scan_of_flipped_steps(kernel):
    def flip(tensors):
        return [x.flip(1) if x.ndim > 2 else x for x in tensors]

    case = make_case((3, 6))
    assert_near(results(case, kernel, reverse=True), flip(results(flip(case), kernel)))


@pytest.mark.parametrize("kernel", ["twin", "numba"])
def test_inner_axis_is_more_rows(kernel):
    def as_rows(tensors):
        return [x.transpose(1, 2).flatten(0, 1) if x.ndim > 2 else x for x in tensors]

    case = make_case((2, 5, 3))
    assert_near(as_rows(results(case, kernel)), results(as_rows(case), kernel))


@both_ways
@pytest.mark.parametrize("length", [1, 2, 3, 5, 8, 17, 42, 127, 128, 129, 300])
def test_lengths(length, reverse):
    assert_matches_twin(make_case((3, length), 64, 16), "numba", reverse)


def test_70000_rows():
    case = make_case((70_000, 8), 4, 2)
    assert_matches_twin(case, "numba")


@pytest.mark.parametrize(("channels", "states"), [(1, 1), (7, 3), (31, 5), (33, 1), (64, 17), (97, 8)])
def test_odd_widths_as_slices_of_one_projection(channels, states):
    assert_matches_twin(as_slices(make_case((3, 6, 4), channels, states)), "numba")


@given(
    steps=st.lists(st.integers(1, 9), min_size=2, max_size=3),
    channels=st.integers(1, 70),
    states=st.integers(1, 9),
    seed=st.integers(0, 2**16),
    reverse=st.booleans(),
    sliced=st.booleans(),
)
def test_any_shape(steps, channels, states, seed, reverse, sliced):
    case = make_case(steps, channels, states, seed)
    assert_matches_twin(as_slices(case) if sliced else case, "numba", reverse, tolerance=1e-4)


def test_transposed_and_broadcast_inputs():
    u, delta, A, B, C, D, z, dy = make_case((3, 5, 4))
    u = u.transpose(0, 2).contiguous().transpose(0, 2)
    delta, A = delta.mT.contiguous().mT, A.T.contiguous().T
    B, dy = B[:1].expand_as(B), dy[0, 0, 0, 0].expand_as(dy)
    assert_matches_twin([u, delta, A, B, C, D, z, dy], "numba")


def test_extreme_inputs():
    assert_matches_twin(extreme_case(), "numba")


def test_tiny_steps_keep_their_digits():
    case = make_case((3, 8))
    case[1] -= 15
    case[5].zero_()
    assert_matches_twin(case, "numba")


@pytest.mark.parametrize("which", range(7))
def test_nan_reaches_the_output(which):
    inputs = make_case((2, 3))[:7]
    inputs[which].view(-1)[0] = torch.nan
    assert torch.equal(selective_scan(*inputs).isnan(), selective_scan_twin(*inputs).isnan())


def test_no_rows():
    case = make_case((0, 4))
    assert_same(results(case, "numba"), results(case, "twin"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs 8 GB of address space that is mapped lazily")
@both_ways
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_offsets_past_32_bits(axis, reverse):
    case = make_case((3, 3, 3))
    assert_same(results(spread_out(case, axis), "numba", reverse), results(case, "numba", reverse))


def test_rows_are_independent():
    check_rows_are_independent("numba")


@both_ways
@pytest.mark.parametrize("kernel", ["twin", "numba"])
def test_later_steps_are_unseen(kernel, reverse):
    check_later_steps_are_unseen(kernel, reverse)


def test_thread_count_changes_no_bit(set_threads):
    case = make_case((1500, 5), 40, 4)
    set_threads(1)
    wanted = results(case, "numba")
    set_threads(2)
    assert_same(results(case, "numba"), wanted)


def test_first_call_keeps_torchs_thread_count():
    code = (
        "import torch, numba; from sensorcast.ops.threads import match_torch_threads; torch.set_num_threads(1);"
        "print(match_torch_threads(), torch.get_num_threads(), numba.get_num_threads());"
        "torch.set_num_threads(3); print(match_torch_threads(), numba.get_num_threads())"
    )
    env = {**os.environ, "NUMBA_NUM_THREADS": "4", "OMP_NUM_THREADS": "4"}
    run = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["1", "1", "1", "3", "3"]


def test_callers_denormals_survive():
    results(make_case((2, 3)), "numba")
    assert (torch.tensor(1e-30) * 1e-10).view(torch.int32) != 0


def test_only_the_inputs_are_saved():
    inputs, saved = [x.requires_grad_() for x in as_slices(make_case((4, 6)))[:7]], []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        selective_scan(*inputs)
    assert [x.data_ptr() for x in saved] == [x.data_ptr() for x in inputs]


@pytest.mark.parametrize("kernel", ["twin", "numba"])
@pytest.mark.parametrize("autocast", [False, True])
def test_bfloat16_is_computed_in_float32(kernel, autocast):
    case = [x.bfloat16() if x.ndim > 2 else x for x in make_case((4, 30))]
    exact = results([x.float() for x in case], kernel)
    with torch.autocast("cpu", dtype=torch.bfloat16, enabled=autocast):
        got = results(case, kernel)
    assert [x.dtype for x in per_step(got)] == [torch.bfloat16] * 6
    assert_same(got, [wanted.bfloat16() if wanted.ndim > 2 else wanted for wanted in exact])


def test_float64_keeps_its_precision():
    inputs = [x.double().requires_grad_() for x in make_case((2, 3), 2, 2)[:7]]
    assert torch.autograd.gradcheck(selective_scan, inputs)


def test_opcheck():
    *inputs, dy = as_slices(make_case((2, 3, 2), 5, 2))
    torch.library.opcheck(torch.ops.sensorcast.selective_scan_backward, (*inputs, dy, True, "numba"))
    inputs = [x.requires_grad_() for x in inputs]
    torch.library.opcheck(torch.ops.sensorcast.selective_scan, (*inputs, True, "numba"))


class Scan(torch.nn.Module):
    def forward(self, *inputs):
        return selective_scan(*inputs)


def test_export_holds_plain_ops_only():
    inputs = make_case((2, 3))[:7]
    program = torch.export.export(Scan(), tuple(inputs))
    assert not any("sensorcast" in str(node.target) for node in program.graph.nodes)
    torch.testing.assert_close(program.module()(*inputs), selective_scan(*inputs))


def test_compile_keeps_the_kernel_in_one_graph():
    if torch.compile(lambda x: x + int(torch.compiler.is_exporting()), backend="eager")(torch.zeros(())):
        pytest.skip("this torch takes compiling for exporting, so it compiles the twin")
    inputs = make_case((2, 3))[:7]
    compiled = torch.compile(selective_scan, backend="eager", fullgraph=True)
    assert torch.equal(compiled(*inputs), selective_scan(*inputs, kernel="numba"))


@pytest.mark.parametrize("kernel", ["twin", "numba"])
@pytest.mark.parametrize(("which", "name"), [(1, "delta"), (2, "A"), (3, "B"), (4, "C"), (5, "D"), (6, "z")])
def test_wrong_shape_is_named(which, name, kernel):
    inputs = make_case((2, 3))[:7]
    inputs[which] = inputs[which][:1]
    with pytest.raises(ValueError, match=f"needs {name} of shape"):
        selective_scan(*inputs, kernel=kernel)


@pytest.mark.parametrize(("length", "channels", "states"), [(0, 4, 2), (3, 0, 2), (3, 4, 0)])
def test_empty_rows_are_refused(length, channels, states):
    with pytest.raises(ValueError, match="at least one step, channel and state"):
        selective_scan(*make_case((2, length), channels, states)[:7])


def test_bare_ops_refuse_what_would_read_out_of_bounds():
    *inputs, dy = make_case((2, 3))
    with pytest.raises(ValueError, match="float32"):
        torch.ops.sensorcast.selective_scan(*(x.half() for x in inputs), False, "numba")
    with pytest.raises(ValueError, match="shape of u"):
        torch.ops.sensorcast.selective_scan_backward(*inputs, dy[:1], False, "numba")


def test_misspelt_kernel():
    with pytest.raises(UserError, match="Did you mean triton"):
        selective_scan(*make_case((2, 3))[:7], kernel="tritn")


def test_missing_triton_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(UserError, match="needs the triton package"):
        selective_scan(*make_case((2, 3))[:7], kernel="triton")


@pytest.mark.parametrize(("works", "kernel"), [(True, "triton"), (False, "twin")])
def test_a_gpu_gets_triton_only_if_the_check_passes(works, kernel, monkeypatch):
    monkeypatch.setattr(scan, "triton_works", lambda device: works)
    assert scan.choose_kernel("auto", torch.device("cuda")) == kernel
    assert scan.choose_kernel("auto", torch.device("mps")) == "twin"


@pytest.mark.parametrize(
    ("fault", "warning"),
    [
        (lambda x: x, None),
        (lambda x: 1.01 * x, "differs"),
        (lambda x: x * torch.nan, "differs"),
        (None, "does not run"),
    ],
)
def test_the_start_up_check_catches_a_wrong_gradient_or_a_crash(fault, warning, monkeypatch, caplog):
    """Numba stands in for Triton."""
    launch = scan._launch

    def stand_in(direction, tensors, reverse, kernel):
        found = launch(direction, tensors, reverse, "numba")
        return found if direction == "forward" else (*found[:6], fault(found[6]))

    monkeypatch.setattr(scan, "_launch", stand_in)
    state = torch.get_rng_state()
    with torch.inference_mode():  # scoring may be the first to ask
        assert scan.triton_works.__wrapped__(torch.device("cpu")) == (warning is None)
    assert warning in caplog.text if warning else not caplog.text
    assert torch.equal(state, torch.get_rng_state())
