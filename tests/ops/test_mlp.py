import itertools
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad

from sensorcast.baselines.STID.arch.encoder import Encoder, Pointwise
from sensorcast.baselines.STID.arch.folded import folded
from sensorcast.baselines.STID.arch.stid import STID
from sensorcast.ops import mlp, mlp_rows
from sensorcast.ops.mlp import folding_pays
from sensorcast.ops.mlp_numba import BLOCK
from sensorcast.ops.mlp_simd import HAS_BFLOAT16

SIZES = {"embed_dim": 37, "node_dim": 21, "temp_dim_tid": 9, "temp_dim_diw": 16, "time_of_day_size": 24}


def stid(windows=5, series=7, inputs=13, outputs=6, seed=0, **settings):
    torch.manual_seed(seed)
    lengths = {"num_nodes": series, "input_len": inputs, "output_len": outputs}
    model = STID(lengths | SIZES | {"dropout": 0.0, "kernel": "folded"} | settings)
    return model, torch.randn(windows, inputs, series, requires_grad=True), torch.rand(windows, inputs, 2)


def outcome(model, x, times, kernel="folded", half=False):
    """The forecast, then the gradients of the input and of every parameter."""
    model.encoder.kernel = kernel
    with torch.autocast("cpu", enabled=half):
        y = model(x, times)
    weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    return [y.detach(), *torch.autograd.grad((y * weights).sum(), [x, *model.parameters()])]


def assert_near(found, wanted, tolerance=2e-5):
    for number, (got, truth) in enumerate(zip(found, wanted, strict=True)):
        assert got.shape == truth.shape
        assert (got - truth).norm() <= tolerance * truth.norm() + 1e-7, f"tensor {number}"


def assert_matches_twin(*case):
    assert_near(outcome(*case), outcome(*case, kernel="twin"))


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("switches", list(itertools.product((False, True), repeat=3)))
def test_each_identity_may_be_off(switches):
    assert_matches_twin(*stid(**dict(zip(("if_node", "if_T_i_D", "if_D_i_W"), switches, strict=True))))


@pytest.mark.parametrize("layers", [1, 2, 3, 4])
@pytest.mark.parametrize("channels", [1, 2, 3])
def test_depths_and_channels(layers, channels):
    assert_matches_twin(*stid(num_layer=layers, input_dim=channels))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("windows", "series"), [(1, 1), (1, BLOCK - 1), (BLOCK, 1), (1, BLOCK + 1), (23, 19)])
def test_short_last_blocks(windows, series, threads, set_threads):
    set_threads(threads)
    assert_matches_twin(*stid(windows, series))


@pytest.mark.parametrize("threads", [1, 2])
def test_activations_in_several_slabs(threads, set_threads, monkeypatch):
    set_threads(threads)
    monkeypatch.setattr(mlp_rows, "SLAB_BYTES", 1)
    assert_matches_twin(*stid(31, 29))


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 50), st.integers(1, 90), st.integers(1, 90), st.integers(0, 99)),
    settings=st.fixed_dictionaries(
        {"num_layer": st.integers(1, 4), "input_dim": st.integers(1, 3)}
        | dict.fromkeys(("embed_dim", "node_dim", "temp_dim_tid", "temp_dim_diw"), st.integers(1, 40))
        | dict.fromkeys(("if_node", "if_T_i_D", "if_D_i_W"), st.booleans())
    ),
)
def test_any_shape(shape, settings):
    assert_matches_twin(*stid(*shape, **settings))


@pytest.mark.parametrize("large", [mlp.LARGE_PRODUCT, 1])
def test_bfloat16_is_close(large, monkeypatch):
    monkeypatch.setattr(mlp, "LARGE_PRODUCT", large)
    case = stid(23, 19, inputs=70, outputs=70)
    found, wanted = outcome(*case, half=True), outcome(*case, kernel="twin")
    assert found[0].dtype == torch.float32
    assert torch.equal(found[0], outcome(*case)[0]) != HAS_BFLOAT16
    assert_near(found[:1], wanted[:1], 0.01)
    assert_near(found, wanted, 0.08)  # rounding turns a few units on or off


def test_parts_may_overlap_and_tensors_be_strided():
    torch.manual_seed(0)
    encoder, head = Encoder(40, 2, 0.0, "auto"), Pointwise(40, 5)
    shapes = (6, 11, 34), (40, 17), (11, 40), (11, 8), (6, 40), (1, 30)
    x, embedding, *parts = leaves = [torch.randn(shape, requires_grad=True) for shape in shapes]
    per_node, per_window = [(0, parts[0]), (3, parts[1])], [(0, parts[2]), (10, parts[3])]
    z = x[..., ::2] @ embedding.T + parts[0] + pad(parts[1], (3, 29)) + (parts[2] + pad(parts[3], (10, 0)))[:, None]
    results = [
        [y, *torch.autograd.grad(y.sum(), [*leaves, *encoder.parameters(), *head.parameters()])]
        for y in (folded(x[..., ::2], embedding, per_node, per_window, encoder, head), head(encoder(z)))
    ]
    assert_near(*results)


def test_scoring_gives_the_training_forecast_without_dropout():
    model, x, times = stid(23, 19, dropout=0.5)
    wanted = outcome(model.eval(), x, times, kernel="twin")[0]
    model.encoder.kernel = "folded"
    with torch.no_grad():
        assert_near([model(x, times)], [wanted])


def test_weights_learn_when_the_input_needs_no_gradient():
    model, x, times = stid(23, 19)
    with_input, without = (
        torch.autograd.grad(model(given, times).square().sum(), list(model.parameters())) for given in (x, x.detach())
    )
    assert_near(without, with_input, 0)


@pytest.mark.parametrize("half", [False, True])
def test_a_nan_reaches_its_own_forecast_only(half):
    model, x, times = stid()
    x.data[2, 0, 3] = torch.nan
    wanted = torch.zeros(5, 6, 7, dtype=torch.bool)
    wanted[2, :, 3] = True
    assert torch.equal(outcome(model, x, times, half=half)[0].isnan(), wanted)


def test_a_wrong_number_of_series_is_refused():
    model, _, times = stid()
    with pytest.raises(ValueError, match="7 rows"):
        model(torch.randn(5, 13, 8), times)


def dropout_factors(rate, layers, windows, series, width, seed=0, half=False):
    """What dropout multiplies each unit by, as (layer, window, series, unit), read through a network of constants."""
    encoder, head = Encoder(width, layers, rate, "folded"), Pointwise(width, width)
    x, embedding, factors = torch.zeros(windows, series, 1), torch.zeros(1, 1), []
    for block in encoder:
        with torch.no_grad(), torch.autocast("cpu", enabled=half):
            for parameter in (*encoder.parameters(), *head.parameters()):
                parameter.zero_()
            block.fc1.bias.fill_(1)
            block.fc2.weight[..., 0, 0] = head.weight[..., 0, 0] = torch.eye(width)
            torch.manual_seed(seed)
            factors.append(folded(x, embedding, [], [], encoder, head))
    return torch.stack(factors)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("rate", [0.15, 0.6])
def test_dropout_has_its_rate_and_no_pattern(rate, half):
    factors = dropout_factors(rate, 2, 40, 50, 96, half=half)
    assert factors.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=0.01)
    dropped = (factors == 0).float()
    assert dropped.mean().item() == pytest.approx(rate, abs=0.004)
    assert (dropped.mean((1, 2)) - rate).abs().max() < 0.05
    others = [dropped.roll(1, axis) for axis in range(4)]
    others.append((dropout_factors(rate, 2, 40, 50, 96, seed=1) == 0).float())
    for other in others:
        assert (dropped * other).mean().item() == pytest.approx(rate**2, abs=0.005)


def test_gradients_follow_the_units_that_were_dropped():
    model, x, times = stid(23, 19, dropout=0.3)
    for block, factors in zip(model.encoder, dropout_factors(0.3, 3, 23, 19, model.encoder.width), strict=True):
        block.drop.register_forward_hook(lambda _, given, __, factors=factors: given[0] * factors)
    torch.manual_seed(0)
    assert_matches_twin(model, x, times)


@pytest.mark.parametrize("half", [False, True])
def test_a_seed_fixes_every_bit(half, set_threads):
    set_threads(2)
    case, results = stid(23, 19, dropout=0.3), []
    for seed in (4, 4, 5):
        torch.manual_seed(seed)
        results.append(outcome(*case, half=half))
    assert all(map(torch.equal, results[0], results[1]))
    assert not torch.equal(results[0][0], results[2][0])


def test_folding_is_chosen_where_it_saves_work():
    assert folding_pays(64 * 307, 12, 32, 128, 3, 12)
    assert folding_pays(64 * 321, 336, 2048, 2072, 1, 336)
    assert not folding_pays(7, 336, 2048, 2072, 1, 336)
    assert not folding_pays(64 * 7, 3000, 128, 128, 3, 1008)


def test_a_cpu_with_neither_wide_vectors_nor_bfloat16():
    code = (
        "import test_mlp as t; from sensorcast.ops.mlp_simd import LANES; assert LANES == 8 and not t.HAS_BFLOAT16;"
        "case = t.stid(23, 19); t.assert_near(t.outcome(*case, half=True)[:1], t.outcome(*case, 'twin')[:1], 0.01);"
        "t.assert_matches_twin(*case)"
    )
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", code], cwd=os.path.dirname(__file__), env=generic, check=True)
