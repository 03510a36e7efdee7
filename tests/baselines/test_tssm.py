"""TSSM's parts, and TSSM+'s."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.baselines.TSSM.arch import TSSM
from sensorcast.baselines.TSSM.arch.block import running_average
from sensorcast.baselines.TSSM.arch.layers import Fusion
from sensorcast.baselines.TSSM.arch.surroundings import fill_from_each_other, local_plane, offsets, wind_vector
from sensorcast.baselines.TSSM.loss import balanced_mae
from sensorcast.config import load_config
from sensorcast.data.clock import Clock
from sensorcast.data.windows import Framing, Windows
from sensorcast.errors import UserError


def model_and_batch(past=24, future=24, years=3, **settings):
    torch.manual_seed(0)
    model = TSSM({"num_variables": 3, "input_len": past, "output_len": future, "dim": 8, "states": 2, **settings})
    inputs, history = torch.randn(2, past, 3), torch.randn(2, years, past + future, 3)
    return model, (inputs, torch.rand_like(inputs) > 0.1, history, torch.rand_like(history) > 0.1)


@given(past=st.integers(1, 50), future=st.integers(1, 50), years=st.integers(1, 4), levels=st.integers(1, 3))
def test_scoring_gives_the_last_row_of_the_training_path(past, future, years, levels):
    model, batch = model_and_batch(past, future, years, levels=levels, shuffle=False)
    trained = model.train()(*batch)
    assert trained["past_prediction"].shape == (2 * (years - 1), future, 3)
    torch.testing.assert_close(model.eval()(*batch)["prediction"], trained["prediction"], atol=1e-5, rtol=1e-4)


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


def test_a_masked_value_is_never_read():
    model, (inputs, seen, history, known) = model_and_batch()
    spoilt = inputs.where(seen, torch.nan), seen, history.where(known, 1e9), known
    assert torch.equal(model.eval()(*spoilt)["prediction"], model(inputs, seen, history, known)["prediction"])


@pytest.mark.parametrize("branches", ["THV", "HV"])
def test_a_huge_reading_moves_the_forecast_at_most_in_proportion(branches):
    model, (inputs, seen, history, known) = model_and_batch(branches=branches, levels=3)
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


def test_the_filter_is_the_papers_product_of_spectra():
    torch.manual_seed(0)
    fusion, u = Fusion(4, 9, "auto"), torch.randn(3, 7, 4)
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


@pytest.mark.parametrize("settings", [{"branches": "V"}, {"branches": "TX"}, {"levels": 9}, {"dims": 3}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        model_and_batch(**settings)


def test_neighbours_are_the_nearest_in_reach_and_cross_the_date_line():
    places = np.array([[0, 179.5, 0], [0, -179.9, 0], [0, 178, 0], [50, 0, 0], [np.nan] * 3])
    windows = Windows(Framing(4, 4, neighbours=3), np.zeros(0), Clock("h"), coordinates=places)
    assert windows.nearest.tolist() == [[1, 2, -1], [0, 2, -1], [0, 1, -1], [-1] * 3, [-1] * 3]


def test_the_local_plane_finds_a_slope_and_is_zero_with_no_neighbours():
    places = torch.tensor([[[north, east, 0.0] for north in (-3, 0, 3) for east in (-3, 0, 3)]])
    values, mask = (7 + 1.112 * places[..., 1])[..., None], torch.ones(1, 9, 1, dtype=torch.bool)  # 1 per 100 km east
    apart = offsets(torch.zeros(1, 3), places)
    assert local_plane(values, mask, apart).flatten().tolist() == pytest.approx([7, 1, 0], abs=0.01)
    assert not local_plane(0 * values, ~mask, apart).any()


def test_a_gap_follows_the_region_at_the_stations_own_offset():
    whole = (torch.arange(12.0).sin() + torch.tensor([0.0, 5, -3, 9])[:, None]).view(1, 4, 12, 1)
    mask = torch.ones_like(whole).bool()
    mask[0, 0, -3:] = mask[0, 1, 4] = mask[0, 3] = False
    filled, seen = fill_from_each_other(whole * mask, mask)
    torch.testing.assert_close(filled[:, :3], whole[:, :3], atol=0.01, rtol=0)
    assert torch.equal(filled[mask], whole[mask]) and seen.flatten().tolist() == [True, True, True, False]


def test_a_calm_is_a_known_wind_and_a_gale_with_no_direction_is_not():
    has_direction = torch.tensor([True, False, False])
    vector, known = wind_vector(
        torch.tensor([90.0, 0, 0]), torch.tensor([4.0, 0.5, 9]), has_direction, torch.tensor(True)
    )
    torch.testing.assert_close(vector, torch.tensor([[0.0, 4], [0, 0], [0, 0]]))
    assert known[:, 0].tolist() == [True, True, False]


def test_the_balanced_loss_is_a_geometric_mean_over_observed_variables():
    errors, mask = torch.tensor([[[1.0, 4, 50]]]), torch.tensor([[[True, True, False]]])
    assert balanced_mae(errors, 0 * errors, mask).item() == pytest.approx(2, abs=0.01)
