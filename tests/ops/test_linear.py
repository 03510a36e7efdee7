"""The oneDNN layer against torch's own."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.ops import linear


@pytest.mark.skipif(not linear.AVAILABLE, reason="needs oneDNN on x86")
@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), st.integers(1, 90), st.integers(1, 90), st.booleans())
def test_values_and_gradients_match(rows, inputs, outputs, strided):
    torch.manual_seed(0)
    x = torch.randn(*rows, 2 * inputs)[..., :: 1 + strided][..., :inputs]
    given = [one.requires_grad_() for one in (x, torch.randn(outputs, inputs), torch.randn(outputs))]
    dy = torch.randn(outputs).expand(*rows, outputs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "SMALLEST", 0)
        found, wanted = linear.linear(*given), torch.nn.functional.linear(*given)
    assert "OneDNN" in found.grad_fn.next_functions[0][0].name()
    results = ([y, *torch.autograd.grad(y, given, dy)] for y in (found, wanted))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-3)
