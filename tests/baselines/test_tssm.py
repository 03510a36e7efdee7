"""TSSM: what each of the paper's equations must carry, and what is built around them."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.baselines.TSSM.arch import TSSM
from sensorcast.baselines.TSSM.arch.block import running_average
from sensorcast.baselines.TSSM.arch.layers import Fusion
from sensorcast.baselines.TSSM.recipe import ACROSS_VARIABLES, FAITHFUL, SMALL
from sensorcast.config import load_config
from sensorcast.errors import UserError

SHIPPED = FAITHFUL | SMALL | ACROSS_VARIABLES | {"circular": [1], "year_dropout": 0.0, "patch": 4, "dim": 8}


def model_and_batch(past=24, future=24, years=3, **settings):
    torch.manual_seed(0)
    model = TSSM({"num_variables": 3, "input_len": past, "output_len": future, "dim": 8, "states": 2, **settings})
    inputs, history = torch.randn(2, past, 3), torch.randn(2, years, past + future, 3)
    return model, (inputs, torch.rand_like(inputs) > 0.1, history, torch.rand_like(history) > 0.1)


def reach(function, x, axis):
    """(output, input) along one axis: whether that output depends on that input."""
    x = x.requires_grad_()
    outputs = function(x).unbind(axis)
    gradients = [torch.autograd.grad(y.square().sum(), x, retain_graph=True)[0] for y in outputs]
    return torch.stack([gradient.movedim(axis, 0).flatten(1).abs().amax(1) > 0 for gradient in gradients])


def triangle(size):
    return torch.ones(size, size, dtype=torch.bool).tril()


def block(**settings):
    return model_and_batch(**FAITHFUL | settings)[0].block


def test_equation_4_gives_each_step_a_token_of_its_own():
    model, batch = model_and_batch(6, 5, patch=1, levels=1, **FAITHFUL)
    assert (model.past, model.future) == (6, 5)
    values = torch.randn(3, 2, 11, 1)
    for axis, size in enumerate(values.shape[:3]):  # variables, years and steps
        found = reach(lambda x: model.tokenizer.tokens(x, torch.ones_like(x)), values, axis)
        assert torch.equal(found, torch.eye(size, dtype=torch.bool))
    assert model.eval()(*batch)["prediction"].shape == (2, 5, 3)


def test_equation_4_tells_a_gap_from_a_zero_and_north_from_nothing():
    tokenizer = model_and_batch(**SHIPPED)[0].tokenizer
    tokenizer.radians[1] = 1
    zeros, ones = torch.zeros(3, 1, 1, 4), torch.ones(3, 1, 1, 4)
    assert not torch.allclose(tokenizer.tokens(zeros, ones), tokenizer.tokens(zeros, zeros))
    same = torch.isclose(tokenizer.tokens(zeros, ones), tokenizer.tokens(2 * torch.pi * ones, ones), atol=1e-5)
    assert same.flatten(1).all(1).tolist() == [False, True, False]  # a whole turn is nothing to the angle alone


def test_equation_5_carries_earlier_years_forward_and_mixes_nothing_else():
    scan, tokens = block().historical, torch.randn(3, 4, 2, 8)
    present = torch.ones(3, 4, 2, 1)
    assert torch.equal(reach(lambda x: scan(x, present, 4), tokens, 1), triangle(4))
    assert torch.equal(reach(lambda x: scan(x, present, 4), tokens, 0), torch.eye(3, dtype=torch.bool))
    assert torch.equal(reach(lambda x: scan(x, present, 4), tokens, 2), torch.eye(2, dtype=torch.bool))


def test_equation_5_passes_over_a_missing_year():
    scan, tokens = block().historical, torch.randn(1, 4, 2, 8)
    present = torch.tensor([1.0, 0, 1, 1]).view(1, 4, 1, 1).expand(1, 4, 2, 1)
    torch.testing.assert_close(scan(tokens, present, 1), scan(tokens[:, [0, 2, 3]], torch.ones(1, 3, 2, 1), 1))


@pytest.mark.parametrize("kernel", ["numba", "twin"])
def test_equation_6_tells_a_large_departure_from_a_small_one(kernel):
    def growth(keep_size):
        scan = block(keep_size=keep_size, kernel=kernel).historical
        usual, departures, present = torch.randn(3, 1, 5, 8), torch.randn(3, 4, 5, 8), torch.ones(3, 4, 5, 1)
        small, large = (scan.extremes(usual + size * departures, present, 1).norm() for size in (1, 10))
        return (large / small).item()

    assert 5 < growth(keep_size=True) < 20
    assert growth(keep_size=False) == pytest.approx(1, abs=0.01)  # the layer norm, which stored runs have


def test_equation_6_reads_the_distance_from_the_average_and_not_its_sign_or_level():
    scan, tokens, present = block().historical, torch.randn(3, 4, 5, 8), torch.ones(3, 4, 5, 1)
    torch.testing.assert_close(scan.extremes(7 - tokens, present, 4), scan.extremes(tokens, present, 4))


@pytest.mark.parametrize("two_way", [False, True])
def test_equation_7_mixes_the_variables_of_one_time_and_year(two_way):
    scan, tokens = block(two_way=two_way).across_variables, torch.randn(3, 2, 2, 4, 8)
    wanted = torch.ones(3, 3, dtype=torch.bool) if two_way else triangle(3).T
    assert torch.equal(reach(lambda x: scan(x, None), tokens, 0), wanted)
    for axis in (1, 2, 3):
        assert torch.equal(reach(lambda x: scan(x, None), tokens, axis), torch.eye(tokens.shape[axis]).bool())


def test_equation_7_follows_each_samples_own_order():
    scan, tokens = block().across_variables, torch.randn(3, 2, 2, 4, 8)
    order = torch.tensor([[2, 0, 1], [1, 0, 2]]).T
    for sample in range(2):
        shuffled = tokens[order[:, sample]]
        torch.testing.assert_close(scan(tokens, order)[order[:, sample], :, sample], scan(shuffled, None)[:, :, sample])


def test_equation_8_reads_the_lookback_both_ways():
    assert reach(block().temporal[0], torch.randn(2, 4, 8), 1).all()


def test_equation_9_gives_the_condition_to_the_forward_scan_alone():
    scan, future, condition = block().temporal[1], torch.randn(2, 4, 8), torch.randn(2, 3, 8)
    assert reach(lambda x: scan(future, x), condition, 1).all()
    assert reach(lambda x: scan(x, condition), future, 1).all()
    torch.nn.init.zeros_(scan.forth.project.weight)
    assert torch.equal(scan(future, condition), scan(future, -condition))


def test_equation_10_forecasts_each_year_from_its_lookback_and_the_futures_before_it():
    model, (inputs, seen, history, _) = model_and_batch(4, 4, patch=2, **FAITHFUL)

    def past_years(lookbacks, futures):
        rows = torch.cat([lookbacks, futures], dim=2)
        return model.train()(inputs, seen, rows, torch.ones_like(rows).bool())["past_prediction"].view(2, 2, 4, 3)

    lookbacks, futures = history.split(4, dim=2)
    assert torch.equal(reach(lambda x: past_years(x, futures), lookbacks.clone(), 1), triangle(3)[1:])
    assert torch.equal(reach(lambda x: past_years(lookbacks, x), futures.clone(), 1), triangle(3)[:2])


def test_equation_12_goes_from_coarse_to_fine_through_one_block():
    model, batch = model_and_batch(16, 16, patch=2, levels=3, **FAITHFUL)
    calls, summed = [], []
    model.block.register_forward_hook(lambda _, arguments, output: calls.append((arguments, output)))
    model.hidden.register_forward_hook(lambda _, arguments, output: summed.append(arguments[0].flatten(0, 1)))
    model.eval()(*batch)
    (coarse, coarse_out), (middle, middle_out), (fine, fine_out) = calls
    assert [arguments[0].shape[3] for arguments in (coarse, middle, fine)] == [4, 8, 16]
    torch.testing.assert_close(middle[0], fine[0].unflatten(3, (8, 2)).mean(4))
    assert coarse[3] is None
    torch.testing.assert_close(fine[3], tuple(z.mean(1, keepdim=True) for z in middle_out))  # the head patches
    upscaled = (torch.nn.functional.interpolate(z[1].mT, 8, mode="linear").mT for z in (coarse_out, middle_out))
    torch.testing.assert_close(summed[0], fine_out[1] + sum(upscaled))


@given(
    past=st.integers(1, 50),
    future=st.integers(1, 50),
    years=st.integers(1, 4),
    levels=st.integers(1, 3),
    settings=st.sampled_from([{}, SHIPPED]),
)
def test_scoring_gives_the_last_row_of_the_training_path(past, future, years, levels, settings):
    model, batch = model_and_batch(past, future, years, **settings | {"levels": levels, "shuffle": False})
    trained = model.train()(*batch)
    assert trained["past_prediction"].shape == (2 * (years - 1), future, 3)
    torch.testing.assert_close(model.eval()(*batch)["prediction"], trained["prediction"], atol=1e-5, rtol=1e-4)


@given(levels=st.integers(1, 2), spoilt=st.integers(0, 29), future=st.sampled_from([16, 13]))
def test_overlapping_windows_share_work_and_get_their_own_forecasts(levels, spoilt, future):
    model = model_and_batch(8, future, **SHIPPED | {"levels": levels})[0].eval()
    record = torch.randn(4, 80, 3)  # by year
    starts = torch.tensor([*range(20), *range(40, 50)])
    windows = record[:, starts[:, None] + torch.arange(8 + future)].transpose(0, 1)
    mask = windows > -1.5
    mask[spoilt, 1, 3] = False  # as when a row is cut, or cells are hidden
    batch = windows[:, -1, :8], mask[:, -1, :8], windows[:, :-1], mask[:, :-1]
    tokens = []
    model.block.historical.register_forward_hook(lambda _, arguments, output: tokens.append(output.shape[2]))
    together = model(*batch)["prediction"]
    if future == 16:
        assert tokens[-1] < 0.7 * 30 * 6
    torch.testing.assert_close(together, model(*(x.flip(0) for x in batch))["prediction"].flip(0), atol=1e-5, rtol=0)


def test_weights_trained_without_the_size_are_refused_by_a_model_that_keeps_it():
    with pytest.raises(RuntimeError, match="keeps_size"):
        model_and_batch(keep_size=True)[0].load_state_dict(model_and_batch()[0].state_dict())


def test_year_dropout_hides_past_futures_in_training_only():
    model, (inputs, seen, history, known) = model_and_batch(year_dropout=0.999999, shuffle=False)
    for training in (True, False):
        found = reach(lambda x: model.train(training)(inputs, seen, x, known)["prediction"][:, None], history, 2)  # noqa: B023
        assert found[0, :24].any()
        assert bool(found[0, 24:].any()) != training


def test_a_years_known_inputs_reach_its_own_forecast_and_no_earlier_one():
    model, batch = model_and_batch(4, 6, patch=2, known=[0], **FAITHFUL)
    known, rows = torch.randn(2, 10, 3, 1), torch.randn(2, 3, 6, 3, 1)

    def past_years(x):
        found = model.train()(*batch, known, known > -9, x, x > -9)
        return found["past_prediction"].view(2, 2, 6, 3)

    assert reach(past_years, rows, 1).tolist() == [[True, True, False], [False, True, True]]


def test_shuffling_is_undone_and_is_off_in_scoring():
    model, batch = model_and_batch(branches="TH")  # with no variable scan, order cannot matter
    torch.testing.assert_close(model.train()(*batch)["prediction"], model.eval()(*batch)["prediction"])
    model, batch = model_and_batch()
    assert not torch.allclose(model.train()(*batch)["prediction"], model.eval()(*batch)["prediction"])
    assert torch.equal(model(*batch)["prediction"], model(*batch)["prediction"])


@pytest.mark.parametrize("branches", ["THV", "TH", "TV", "HV", "H", "T"])
def test_each_branch_carries_its_own_axis(branches):
    model, (inputs, seen, history, known) = model_and_batch(branches=branches)
    inputs.requires_grad_(), history.requires_grad_()
    model.eval()(inputs, seen, history, known)["prediction"][..., 0].sum().backward()
    assert bool(inputs.grad[..., 1:].any()) == ("V" in branches)
    assert bool(history.grad[:, 0].any()) == ("H" in branches)
    assert inputs.grad[..., 0].any()
    assert all(parameter.grad is not None for parameter in model.parameters())


@pytest.mark.parametrize("settings", [{}, SHIPPED])
def test_a_masked_value_is_never_read(settings):
    model, (inputs, seen, history, known) = model_and_batch(**settings)
    spoilt = inputs.where(seen, torch.nan), seen, history.where(known, 1e9), known
    assert torch.equal(model.eval()(*spoilt)["prediction"], model(inputs, seen, history, known)["prediction"])


@pytest.mark.parametrize("settings", [{}, {"branches": "HV"}, FAITHFUL, FAITHFUL | {"branches": "HV"}, SHIPPED])
def test_a_huge_reading_moves_the_forecast_at_most_in_proportion(settings):
    model, (inputs, seen, history, known) = model_and_batch(**settings | {"levels": 3})
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    usual, huge = (model.eval()(k * inputs, seen, k * history, known)["prediction"].abs().max() for k in (1, 1e3))
    assert huge < 1e4 * usual


def test_from_average_adds_the_mean_of_past_futures():
    (plain, batch), (added, _) = model_and_batch(), model_and_batch(from_average=True)
    past, known = batch[2][:, :, 24:], batch[3][:, :, 24:]
    difference = added.eval()(*batch)["prediction"] - plain.eval()(*batch)["prediction"]
    torch.testing.assert_close(difference, (past * known).sum(1) / known.sum(1).clamp(min=1))


def test_the_running_average_passes_over_absent_years():
    values, present = torch.tensor([5.0, 2, 9, 4]).view(1, 4, 1), torch.tensor([0.0, 1, 0, 1]).view(1, 4, 1)
    assert running_average(values, present).flatten().tolist() == [0, 2, 2, 3]


@pytest.mark.parametrize("kernel", ["numba", "twin"])
def test_equation_11_filters_by_the_product_of_spectra(kernel):
    torch.manual_seed(0)
    fusion, u = Fusion(4, 9, kernel), torch.randn(3, 7, 4)
    torch.nn.init.normal_(fusion.filter)
    spectrum = torch.fft.fft(u + fusion.mlp(u), dim=1) * torch.fft.fft(fusion.filter[:7], dim=0)
    filtered = torch.fft.ifft(spectrum, dim=1).real
    gate = 2 * fusion.modulator(filtered.mean(1, keepdim=True)).sigmoid()
    torch.testing.assert_close(fusion(u), filtered * gate, atol=1e-5, rtol=1e-4)


def test_the_full_config_has_about_five_million_parameters():
    model = TSSM(
        {"num_variables": 5, "input_len": 48, "output_len": 120, **load_config("TSSM/Weather5K")["MODEL.PARAM"]}
    )
    assert 4.7e6 < sum(parameter.numel() for parameter in model.parameters()) < 5.3e6


@pytest.mark.parametrize(
    "settings", [{"branches": "V"}, {"branches": "TX"}, {"levels": 9}, {"dims": 3}, {"year_dropout": 1}]
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        model_and_batch(**settings)
