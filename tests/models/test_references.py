"""The plain references on data with gaps, null readings and series that start late."""

import numpy as np
import pytest
import torch
from helpers import tiny_config, tiny_panel
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from sensorcast.data.task import Task
from sensorcast.models.calling import call_model
from sensorcast.models.choosing import with_model
from sensorcast.models.least_squares import Samples, least_squares
from sensorcast.models.references import Repeat, Ridge
from sensorcast.runners import launch

STEPS = 24 * 7 * 12
DAILY = 50 + 10 * np.sin(2 * np.pi * np.arange(STEPS) / 24)[:, None] * np.ones(2)


def fitted(name, values):
    panel = tiny_panel(values.astype(np.float32))
    base = tiny_config()
    job = launch.make_job(with_model(base, name, Task(base, panel).shape), "cpu", panel)
    if hasattr(job.model, "fit_statistics"):
        job.model.fit_statistics(job.task, job.batches)
    return job


def forecasts(job, origins):
    batch = job.batches.inputs(np.zeros(len(origins), int), origins, job.fields)
    return job.batches.scaler.undo(call_model(job.model.eval(), batch, 4)["prediction"]).numpy()


def with_gaps(values, share, filler=np.nan):
    return np.where(np.random.default_rng(1).random(values.shape) < share, filler, values)


@given(st.integers(0, 99), st.floats(0, 0.8))
def test_each_output_is_fitted_on_its_own_observed_samples(seed, share):
    torch.manual_seed(seed)
    inputs = torch.randn(200, 4)
    outputs = inputs @ torch.randn(4, 3) + torch.randn(200, 3) + 2
    observed = torch.rand(200, 3) > share
    observed[:, 1] = inputs[:, 0] > 0  # gaps that depend on the inputs
    observed[:, 2] = False
    halves = (x.chunk(2) for x in (inputs, outputs.where(observed, torch.nan), observed))
    weights = least_squares(map(Samples, *halves), 0.0)
    for column in range(2):
        rows = observed[:, column]
        expected = np.linalg.lstsq(np.c_[inputs[rows], np.ones(int(rows.sum()))], outputs[rows, column], rcond=None)[0]
        np.testing.assert_allclose(weights[:, column], expected, atol=2e-3)
    assert not weights[:, 2].any()


@pytest.mark.parametrize("name", ["ridge", "VAR"])
@pytest.mark.parametrize("filler", [np.nan, 0.0])
def test_gaps_in_training_leave_a_slope_of_one(name, filler):
    values = 60 + lfilter([1], [1, -0.995], np.random.default_rng(0).standard_normal((STEPS, 2)), axis=0)
    model = fitted(name, with_gaps(values, 0.3, filler)).model
    own_lags = model.weight[:-1, 0] if name == "ridge" else model.weight[:-1:2, 0]
    assert float(own_lags.sum()) == pytest.approx(1, abs=0.06)


def test_a_missing_target_does_not_draw_the_autoregression_towards_the_last_value():
    values = with_gaps(50 + np.random.default_rng(0).standard_normal((STEPS, 2)), 0.3)
    assert fitted("VAR", values).model.weight[:-1].abs().max() < 0.15


@pytest.mark.parametrize("name", ["seasonal", "weekly", "climatology", "past_years", "ridge"])
@pytest.mark.parametrize("filler", [np.nan, 0.0])
def test_a_pure_cycle_is_forecast_through_gaps_and_from_a_late_start(name, filler):
    values = with_gaps(DAILY, 0.1, filler)
    values[: 24 * 7 * 4, 1] = filler
    origins = np.arange(STEPS - 200, STEPS - 4)
    errors = np.abs(forecasts(fitted(name, values), origins) - DAILY[origins[:, None] + np.arange(4)])
    assert errors.mean() < 0.02


@pytest.mark.parametrize("name", ["last", "HI", "seasonal", "weekly", "past_years", "VAR"])
def test_a_series_that_starts_after_training_stays_at_its_own_level(name):
    values = DAILY * [100, 0] + [0, 7]
    values[:-30, 1] = np.nan
    found = forecasts(fitted(name, values), np.arange(STEPS - 28, STEPS - 4))
    np.testing.assert_allclose(found[..., 1], 7, atol=0.01)


def test_stored_settings_fill_a_gap_with_the_value_before_it():
    sizes = {"input_len": 4, "output_len": 2, "series": 1, "seconds": 3600}
    inputs = torch.tensor([1.0, 2, 3, 0]).view(1, 4, 1)
    assert Repeat(sizes | {"season": 2})(inputs, inputs > 0).flatten().tolist() == [3, 3]
    assert Repeat(sizes | {"season": 2, "seasonal_gaps": True})(inputs, inputs > 0).flatten().tolist() == [3, 2]
    ridge = Ridge(sizes)
    ridge.usual.table += 1
    ridge.weight[3] = 1
    empty = torch.zeros(1, 4, 1)
    assert not ridge(empty, empty > 0, torch.zeros(1, dtype=torch.long), torch.zeros(1, 6, dtype=torch.long)).any()
