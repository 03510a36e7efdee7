"""Each fused layer against its twin in float64."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.ops.fused import circular_filter, gated_scan, two_layers

dims, seeds = st.sampled_from([1, 2, 7, 32, 33, 70]), st.integers(0, 2**16)


def results(layer, tensors, kernel, dtype):
    """The output, and the gradient of each tensor."""
    tensors = [x.to(dtype).requires_grad_() for x in (x.detach() for x in tensors)]
    y = layer(*tensors, kernel=kernel)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(dtype)
    return [y, *torch.autograd.grad(y, tensors, dy)]


def assert_matches_twin(layer, tensors):
    got, wanted = results(layer, tensors, "numba", torch.float32), results(layer, tensors, "twin", torch.float64)
    assert "Differentiable" in got[0].grad_fn.name(), "the kernel must be what ran"
    for x, right in zip(got, wanted, strict=True):
        torch.testing.assert_close(x.double(), right, rtol=0, atol=1e-4 * right.abs().max().item() + 1e-6)


def scan_tensors(steps, dim, states):
    outputs = 3 * dim + 2 * states
    x = 2 * torch.randn(*steps, dim + 3)[..., :dim]  # a view with gaps
    return [x, torch.randn(outputs, dim) / dim**0.5, torch.randn(outputs), -torch.rand(dim, states), torch.randn(dim)]


@given(
    steps=st.lists(st.integers(1, 11), min_size=2, max_size=3),
    dim=st.sampled_from([3, 7, 32, 33, 70]),
    states=st.sampled_from([1, 4, 17]),
    switches=st.tuples(*[st.booleans()] * 4),
    seed=seeds,
)
def test_the_scan_of_any_shape(steps, dim, states, switches, seed):
    torch.manual_seed(seed)
    keep_size, reverse, shortened, delayed = switches
    options = {"keep_size": keep_size, "reverse": reverse, "last": 1 + seed % steps[1] if shortened else None}
    options["delay"] = -30.0 * (torch.rand(*steps, 1) < 0.3) if delayed else None
    assert_matches_twin(lambda *x, kernel: gated_scan(*x, **options, kernel=kernel), scan_tensors(steps, dim, states))


@given(rows=st.integers(1, 200), sizes=st.tuples(dims, dims, dims), seed=seeds)
def test_two_layers_of_any_shape(rows, sizes, seed):
    torch.manual_seed(seed)
    inputs, hidden, outputs = sizes
    shapes = (2, rows, inputs), (hidden, inputs), (hidden,), (outputs, hidden), (outputs,)
    tensors = [torch.randn(shape) for shape in shapes]
    assert_matches_twin(lambda x, *weights, kernel: two_layers(x.transpose(0, 1), weights, kernel), tensors)


@given(rows=st.integers(1, 20), length=st.sampled_from([1, 2, 5, 50]), dim=dims, seed=seeds)
def test_the_filter_of_any_shape(rows, length, dim, seed):
    torch.manual_seed(seed)
    assert_matches_twin(circular_filter, [torch.randn(rows, length, dim), torch.randn(length, dim)])


def sized_scan(*tensors, kernel):
    return gated_scan(*tensors, keep_size=True, kernel=kernel)


def test_many_chunks_are_right_and_the_thread_count_changes_no_bit():
    torch.manual_seed(0)
    tensors, before = scan_tensors((301, 8), 32, 4), torch.get_num_threads()
    assert_matches_twin(sized_scan, tensors)
    found = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        found.append(results(sized_scan, tensors, "numba", torch.float32))
    torch.set_num_threads(before)
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("keep_size", [False, True])
def test_a_nan_stays_in_its_own_row(keep_size):
    tensors = scan_tensors((40, 3), 7, 2)
    clean = gated_scan(*tensors, keep_size=keep_size)
    tensors[0][1] = torch.nan
    spoilt = gated_scan(*tensors, keep_size=keep_size)
    assert spoilt[1].isnan().all()
    assert torch.equal(spoilt[2:], clean[2:])


@pytest.mark.parametrize("which", range(1, 5))
def test_what_would_read_out_of_bounds_is_refused(which):
    tensors = scan_tensors((2, 3), 8, 2)
    tensors[which] = tensors[which][:1]
    with pytest.raises(ValueError, match="do not make a float32 layer"):
        gated_scan(*tensors, keep_size=True)
