"""Inputs, drawn series and late series in a batch: the right values, and none from too late."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import tiny_config, tiny_panel, tiny_values
from hypothesis import given
from hypothesis import strategies as st
from shops import READS_EVERYTHING, panel_with_inputs

from sensorcast.data.batches import Batches
from sensorcast.data.clock import Clock
from sensorcast.data.joining import joined_panel, with_newcomers
from sensorcast.data.opening_hours import closed_slots
from sensorcast.data.panel import table_panel
from sensorcast.data.profile import first_negative
from sensorcast.data.schema import Schema, level_for
from sensorcast.data.task import Task
from sensorcast.models.calling import call_model
from sensorcast.runners import launch

HORIZON = 30  # longer than a day, so that yesterday's row reaches past the origin
SITE = np.zeros(1, int)


@pytest.fixture(scope="module", params=[None, "Europe/Berlin"])
def job(request):
    config = tiny_config(READS_EVERYTHING | {"DATASET.PARAM.output_len": HORIZON, "METRICS.NULL_VAL": None})
    return launch.make_job(config, "cpu", panel_with_inputs(zone=request.param))


def forecast(job, origin, name=None, first_changed=None):
    panel = job.task.panel
    values, inputs = panel.values.copy(), {key: array.copy() for key, array in panel.inputs.items()}
    if name:
        inputs.get(name, values)[:, first_changed:] -= 100
    panel = dataclasses.replace(panel, values=values, inputs=inputs)
    profile = dataclasses.replace(job.task.profile, first_negative=first_negative(panel))
    batches = Batches(panel, job.task.windows, job.scaling, job.device, profile)
    return call_model(job.model.eval(), batches.inputs(SITE, np.array([origin]), job.fields), HORIZON)["prediction"]


@given(origin=st.integers(10, 900) | st.integers(570, 630), name=st.sampled_from(["target", "visits", "heat"]))
def test_targets_and_past_inputs_stop_at_the_origin_and_known_ones_at_the_horizon(job, origin, name):
    unseen = origin + HORIZON if name == "heat" else origin
    assert torch.equal(forecast(job, origin), forecast(job, origin, name, unseen))
    assert not torch.equal(forecast(job, origin), forecast(job, origin, name, unseen - 1))


@given(st.lists(st.tuples(st.integers(1, 900), st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=4))
def test_drawn_series_are_columns_of_the_whole_window(job, draws):
    origin, series = np.array(draws)[:, 0], np.array(draws)[:, 1:]
    site = np.zeros(len(origin), int)
    whole, drawn = (job.batches.inputs(site, origin, job.fields, series=chosen) for chosen in (None, series))
    axes = {"inputs": 2, "history": 3, "known": 2, "known_history": 3, "past": 2, "nearby": 2, "static": 1, "zero": 1}
    for name, axis in axes.items():
        for window, chosen in enumerate(series):
            assert torch.equal(drawn[name][window], whole[name][window].index_select(axis - 1, torch.tensor(chosen)))


def test_numbers_are_scaled_on_the_training_period_and_holidays_come_last(job):
    panel, fitted = job.task.panel, job.task.split.fitted
    good_friday_noon = int(np.searchsorted(panel.times, np.datetime64("2023-04-07T12")))
    known = job.batches.inputs(SITE, np.array([good_friday_noon]), ["known"])["known"][0, -HORIZON:, 0]
    heat = panel.inputs["heat"][0, :, 0]
    assert known[0, 0] == pytest.approx((heat[good_friday_noon] - heat[:fitted].mean()) / heat[:fitted].std(), abs=1e-5)
    assert known[0, 1] == panel.inputs["sky"][0, good_friday_noon, 0]
    assert known[[0, 24], 2].tolist() == [1, 0]


def test_past_days_keep_the_local_hour_when_the_clocks_change_inside_the_window():
    index = pd.date_range("2023-10-01", "2023-11-05", freq="h", tz="Europe/Berlin")
    panel = table_panel(
        "hours",
        index.hour.to_numpy(float)[:, None],
        index.tz_convert(None).to_numpy(),
        Clock("h", str(index.tz)),
        ["hour"],
    )
    changes = {"DATASET.PARAM.fold": {"week": 1}, "DATASET.PARAM.local_clock": True, "DATASET.PARAM.output_len": 24}
    job = launch.make_job(tiny_config(changes | {"SCALER.TYPE": None, "MODEL.PARAM": {}}), "cpu", panel)
    origin = index.get_loc(pd.Timestamp("2023-10-28 20:00", tz=index.tz))
    history = job.batches.inputs(SITE, np.array([origin]), ["history"])["history"]
    assert history[0, 0, -24:, 0].tolist() == index.hour[origin : origin + 24].tolist()


def test_a_late_series_is_scaled_by_its_own_first_day_which_no_window_reads():
    values = tiny_values() * [1000, 1000, 0.01]
    values[:110, 2] = np.nan
    task = Task(tiny_config(), tiny_panel(values))
    assert task.scaling.mean[2] == pytest.approx(values[110:134, 2].mean())
    batches = Batches(task.panel, task.windows, task.scaling, torch.device("cpu"), task.profile)
    mask = batches.inputs(SITE, np.array([137]), ["inputs_mask"])["inputs_mask"]
    assert mask[0, :, 2].tolist() == [False] * 3 + [True] * 3


@given(st.floats(1e6, 1e11), st.floats(0.01, 10))
def test_a_level_keeps_the_changes_of_a_large_reading(start, change):
    values = start + change * np.arange(1, 500)
    stored = (values - level_for(values)).astype(np.float32)
    assert np.diff(stored) == pytest.approx(change, rel=0.01)


def test_ordinary_values_have_no_level_and_a_schema_survives_json():
    assert level_for(tiny_values()[:, 0]) == level_for(1013 + np.arange(50) % 7 / 2) == 0
    schema = panel_with_inputs().schema
    assert Schema.from_json(schema.to_json()) == schema


@given(st.floats(0, 0.6), st.integers(0, 100))
def test_only_slots_that_chance_cannot_explain_are_closed(gap_share, seed):
    times = pd.date_range("2023-01-02", periods=24 * 7 * 30, freq="h")
    shut = (times.hour < 9) | (times.day_of_week == 6)
    gaps = np.random.default_rng(seed).random((len(times), 2)) < gap_share
    gaps[:, 0] |= shut
    panel = table_panel("shop", np.where(gaps, np.nan, 1.0), times.to_numpy(), Clock("h"), ["shop", "meter"])
    closed = closed_slots(panel)[0]
    assert closed[:, 0].tolist() == shut[:168].tolist() and not closed[:, 1].any()


@given(first=st.integers(0, 30), steps=st.integers(1, 20), freq=st.sampled_from(["h", "B", "MS"]))
def test_joining_keeps_every_value_and_the_newer_one_wins(first, steps, freq):
    times = pd.date_range("2023-01-01", periods=50, freq=freq)
    older = pd.DataFrame({"a": 1.0, "b": 2.0}, times[:20])
    newer = pd.DataFrame({"c": 3.0, "a": [4.0, np.nan] * 25}, times)[first : first + steps]
    panels = [table_panel("t", one.to_numpy(), one.index.to_numpy(), Clock(freq), list(one)) for one in (older, newer)]
    joined = joined_panel(panels, with_newcomers(panels[0].schema, panels[1].schema), filled=False)
    expected = newer.combine_first(older).asfreq(freq)[["a", "b", "c"]]
    np.testing.assert_array_equal(joined.values[0], expected.to_numpy())
