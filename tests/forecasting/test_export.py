"""`export`. Tracing is slow, so most cases run the very modules that are traced, in torch."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import command
from hypothesis import given, settings
from hypothesis import strategies as st
from shops import BRIEF, READS_EVERYTHING, ReadsEverything, panel_with_inputs

import sensorcast
from sensorcast.data.clock import Clock
from sensorcast.data.panel import make_panel, site_coordinates
from sensorcast.data.schema import COORDINATES, Schema, Variable
from sensorcast.forecasting import almanac
from sensorcast.forecasting.exporting import is_export, rows_model, served_model
from sensorcast.forecasting.served import model_inputs

STORED = Path(__file__).parents[1] / "stored" / "3edfdf4"
FITTED_STEPS = 24 * 21  # to 22 March 2023. Berlin's clocks go forward on the 26th, and back on 29 October
HORIZON = 6
LEVEL = 1e9
QUICK = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 2, "TRAIN.PRECISION": "float32"}


def part(panel, stop, start=0, future=0):
    """The values of steps [start, stop), and the inputs for `future` steps more."""
    values = panel.measured(start, stop + future) + panel.schema.levels
    values[:, stop - start :] = np.nan
    inputs = {name: array[:, start : stop + future] for name, array in panel.inputs.items()}
    return make_panel(
        "part", panel.schema, panel.times[start : stop + future], values, inputs=inputs, static=panel.static
    )


def raw_rows(panel, wanted):
    """`panel` as the graph takes it. `wanted` is the `inputs` of its metadata."""
    feeds = {"times": panel.clock.wall(panel.times).astype(np.int64)}
    for name, about in list(wanted.items())[1:]:
        array = panel.values + panel.schema.levels if name == "values" else panel.inputs[name.partition(":")[2]]
        shared = [axis for axis, label in ((1, "station"), (2, "series")) if label not in about["axes"]]
        feeds[name] = array.astype(float).transpose(1, 0, 2).squeeze(tuple(shared))
    return feeds


def in_torch(model, arrays):
    with torch.no_grad():
        return {name: x.numpy() for name, x in model({name: torch.tensor(x) for name, x in arrays.items()}).items()}


def assert_as_predicted(found, table, forecaster, quantiles=False):
    """`found` has leads before any stations. They agree to 1e-4 of each series' deviation."""
    outputs = {"forecast": found["forecast"]}
    if quantiles:
        outputs |= {"q0.1": found["quantiles"][0], "q0.9": found["quantiles"][1]}
    for name, values in outputs.items():
        expected = np.moveaxis(table[name].to_numpy().reshape(*values.shape[1:], -1), -1, 0)
        assert np.abs((values - expected) / forecaster.run.scaling.std).max() < 1e-4, name
    if "forecast_times" in found:
        times = table["timestamp"][: len(found["forecast"])].dt.tz_localize(None).to_numpy("datetime64[s]")
        np.testing.assert_array_equal(found["forecast_times"], times.astype(np.int64))


def first_sample(outputs):
    return {name: values[0] for name, values in outputs.items()}


@pytest.fixture(scope="module")
def shops():
    """Ten months with every kind of input and some gaps. One series is huge, and one is often zero."""
    panel = panel_with_inputs(24 * 310, zone="Europe/Berlin")
    values = panel.values.astype(float) + np.array([LEVEL, -50, 0])
    values[..., 1] = values[..., 1].clip(0)
    values[:, :, 2][np.random.default_rng(1).random((1, panel.steps)) < 0.1] = np.nan
    first, second, third = panel.schema.targets
    schema = replace(panel.schema, targets=(replace(first, level=LEVEL), second, replace(third, markers=(-9999.0,))))
    return make_panel("shops", schema, panel.times, values, inputs=panel.inputs, static=panel.static)


@pytest.fixture(scope="module")
def plus(shops, tmp_path_factory):
    changes = BRIEF | QUICK | {"DATASET.PARAM.neighbours": 2}
    return sensorcast.fit(part(shops, FITTED_STEPS), HORIZON, tmp_path_factory.mktemp("plus"), settings=changes)


@pytest.fixture(scope="module")
def exported(plus, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    command("export", plus.run.folder, "-o", path, "--from-rows", "--years", 1)
    session = onnxruntime.InferenceSession(path)
    return path, session, {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}


def run_rows(session, feeds):
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))


def step_of(panel, time):
    return int(np.searchsorted(panel.times, np.datetime64(time)))


def test_raw_rows_need_only_numpy_and_onnxruntime(shops, plus, exported, tmp_path, capfd):
    path, _, about = exported
    assert list(about["inputs"]) == ["times", "values", "known:heat", "known:sky", "past:visits"]
    assert about["inputs"]["known:sky"] == {"axes": ["row"], "categories": ["a", "b"]}
    assert [one.name for one in path.parent.iterdir()] == [path.name] and b"site-packages" not in path.read_bytes()
    recent = part(shops, FITTED_STEPS, future=HORIZON)
    np.savez(tmp_path / "rows.npz", **raw_rows(recent, about["inputs"]))
    script = Path(__file__).with_name("onnx_alone.py")
    subprocess.run([sys.executable, script, path, tmp_path / "rows.npz", tmp_path / "found.npz"], check=True)
    assert "constant fold" not in capfd.readouterr().err
    assert_as_predicted(dict(np.load(tmp_path / "found.npz")), plus.predict(recent), plus, quantiles=True)


@pytest.mark.parametrize(
    "origin",  # in UTC: across both changes of clocks, within the repeated hour, days after, Easter and Christmas
    ["03-25T22", "03-28T00", "10-28T22", "10-29T01", "10-29T02", "11-05T00", "04-09T19", "12-24T20"],
)
def test_the_graph_follows_the_calendar(origin, shops, plus, exported):
    _, session, about = exported
    stop = step_of(shops, f"2023-{origin}")
    recent = part(shops, stop, max(0, stop - about["rows"]), HORIZON)
    expected = plus.predict(part(shops, stop, future=HORIZON))
    assert_as_predicted(run_rows(session, raw_rows(recent, about["inputs"])), expected, plus)


def test_absent_rows_and_markers_are_gaps_and_an_empty_series_has_no_forecast(shops, exported):
    _, session, about = exported
    feeds = raw_rows(part(shops, 2000, future=HORIZON), about["inputs"])
    absent = np.arange(1985, 1990)
    untidy = {name: np.delete(rows, absent, axis=0) for name, rows in feeds.items()}
    untidy["values"][:, 2] = np.nan_to_num(untidy["values"][:, 2], nan=-9999)
    whole = run_rows(session, feeds)["forecast"]
    for name in list(feeds)[1:]:
        feeds[name][absent] = np.nan
    np.testing.assert_array_equal(run_rows(session, untidy)["forecast"], run_rows(session, feeds)["forecast"])
    assert np.abs(run_rows(session, feeds)["forecast"] - whole).max() > 0
    feeds["values"][:, 1] = np.nan
    assert np.isnan(run_rows(session, feeds)["forecast"]).tolist() == [[False, True, False]] * HORIZON


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda feeds: feeds | {"times": feeds["times"] + 1800}, "between the model's steps"),
        (lambda feeds: feeds | {"times": feeds["times"] * 1000}, "within the origins"),
        (lambda feeds: feeds | {"times": feeds["times"] + 400 * 86400}, "export again"),
        (lambda feeds: feeds | {"values": feeds["values"] * np.nan}, "No row has a value"),
        (lambda feeds: {name: rows[-10:] for name, rows in feeds.items()}, "fewer than the look-back"),
        (lambda feeds: {name: rows[:-1] for name, rows in feeds.items()}, "known input is absent"),
        (lambda feeds: feeds | {"known:heat": feeds["known:heat"] * np.nan}, "known input is absent"),
    ],
)
def test_the_graph_says_what_is_wrong_with_its_rows(change, message, shops, exported):
    _, session, about = exported
    with pytest.raises(Exception, match=message):
        session.run(None, change(raw_rows(part(shops, FITTED_STEPS, future=HORIZON), about["inputs"])))


def test_windows_give_the_forecast_and_an_updates_intervals(shops, plus):
    for forecaster, stop in ((plus, FITTED_STEPS), (plus.update(part(shops, 600)), 600)):
        recent = part(shops, stop, future=HORIZON)
        found = in_torch(served_model(forecaster, [0.1, 0.9])[0], forecaster.model_inputs(recent))
        assert_as_predicted(first_sample(found), forecaster.predict(recent), forecaster, quantiles=True)
        assert found["quantiles"][..., 1].min() == 0


@pytest.fixture(scope="module")
def reads_everything(shops):
    forecaster = sensorcast.fit(
        part(shops, FITTED_STEPS), HORIZON, model=ReadsEverything, settings=READS_EVERYTHING | QUICK
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(almanac, "STEPS_AT_ONCE", 1000)
        return forecaster, *rows_model(forecaster, [], 1)


@settings(max_examples=10)
@given(stop=st.integers(FITTED_STEPS, 7400), negative=st.booleans())
def test_every_field_reaches_the_model_in_both_forms(shops, reads_everything, stop, negative):
    forecaster, model, about = reads_everything
    recent = part(shops, stop, stop - about["rows"], HORIZON)
    recent.values[0, -HORIZON - 1, 1] = -5 if negative else 0
    expected = forecaster.predict(recent)
    assert_as_predicted(in_torch(model, raw_rows(recent, about["inputs"])), expected, forecaster)
    assert_as_predicted(first_sample(in_torch(model.served, forecaster.model_inputs(recent))), expected, forecaster)


def assert_cuts_the_windows_that_predict_does(forecaster, panel, stops):
    model, about = rows_model(forecaster, [], None)
    seen = []
    model.served.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    for stop in stops:
        recent = part(panel, stop, future=HORIZON)
        found = in_torch(model, raw_rows(recent, about["inputs"]))
        situation = forecaster.situation(recent, None, None, {})
        for name, expected in model_inputs(forecaster.member, situation, np.arange(situation.sites)).items():
            np.testing.assert_array_equal(seen[-1][name], expected, name)
        assert_as_predicted(found, forecaster.predict(recent), forecaster)


class ReadsThePast(ReadsEverything):
    def forward(self, inputs, history, known, times, inputs_timestamps, targets_timestamps):
        return self.gain * inputs[:, -self.output_len :]


@pytest.mark.parametrize(
    ("clock", "fold"),
    [(Clock("ME"), {"year": 2}), (Clock("B"), {"week": 2}), (Clock("D", "America/Santiago"), {"year": 1})],
)
def test_longer_steps_and_past_years(clock, fold):
    times = clock.around(np.datetime64("2023-02-28T03" if clock.zone else "2023-02-28T00"), 400, 500)
    schema = Schema(clock, (Variable("a"),), holidays="US")
    panel = make_panel("long", schema, times, np.random.default_rng(0).random((1, 900, 1)))
    changes = QUICK | {"DATASET.PARAM.fold": fold, "DATASET.PARAM.input_len": 12}
    forecaster = sensorcast.fit(part(panel, 400), HORIZON, model=ReadsThePast, settings=changes)
    stops = (400, 411, 412, 500) if clock.freq == "ME" else (400, 584, 590, 764, 767)
    assert_cuts_the_windows_that_predict_does(forecaster, panel, stops)


@pytest.fixture(scope="module")
def stations():
    """The third is too far away to be anyone's neighbour."""
    random = np.random.default_rng(0)
    targets = (Variable("dust", lowest=0.0), Variable("bearing", lowest=0.0, highest=360.0, circular=True))
    static = tuple(Variable(name, "static") for name in COORDINATES)
    schema = Schema(Clock("h"), targets, (Variable("rain", "past"),), static, ("x", "y", "z"))
    times = pd.date_range("2024-01-01", periods=1500, freq="h").to_numpy()
    places = site_coordinates(np.array([[40, 116, 10], [40.2, 116, 50], [10, 10, 0]]))
    inputs = {"rain": random.random((3, 1500, 1))}
    return make_panel("air", schema, times, 360 * random.random((3, 1500, 2)), inputs=inputs, static=places)


def fit_stations(stations, model):
    changes = QUICK | {"MODEL.PARAM.kernel": "twin", "TRAIN.DATA.BATCH_SIZE": 4, "VAL.STRIDE": 29, "TEST.STRIDE": 29}
    changes |= {"MODEL.PARAM.depth": 1, "MODEL.PARAM.hidden": 16} if model == "TSSM+" else {}
    return sensorcast.fit(part(stations, 1200), HORIZON, model=model, settings=changes)


@pytest.mark.parametrize("model", ["TSSM", "TSSM+"])
def test_stations_and_their_neighbours(model, stations):
    assert_cuts_the_windows_that_predict_does(fit_stations(stations, model), stations, (1200, 1420))


@pytest.mark.parametrize("model", ["STID", "TSSM+"])
def test_windows_export_at_any_batch_size(model, stations, tmp_path):
    forecaster = sensorcast.load(STORED / "stid") if model == "STID" else fit_stations(stations, model)
    recent = STORED / "table.csv" if model == "STID" else None
    session = onnxruntime.InferenceSession(forecaster.export(tmp_path / "model.onnx"))
    inputs = forecaster.model_inputs(recent)
    sites = len(inputs["inputs"])
    for samples in (np.arange(sites), np.arange(7) % sites):
        outputs = run_rows(session, {field: values[samples] for field, values in inputs.items()})
        found = {output: np.moveaxis(values[:sites], 0, -2) for output, values in outputs.items()}
        assert_as_predicted(found, forecaster.predict(recent), forecaster, quantiles="quantiles" in found)


def test_what_cannot_be_exported_is_refused(plus, exported, tmp_path):
    theirs = onnx.load(exported[0])
    del theirs.metadata_props[:]
    onnx.save(theirs, tmp_path / "theirs.onnx")
    assert is_export(exported[0])
    for name, options, message in [
        ("theirs.onnx", {}, "not an earlier output"),
        ("model.pt", {}, "End its name"),
        ("model.onnx", {"years": 2}, "Add --from-rows"),
        ("model.onnx", {"years": 5000, "from_rows": True}, "up to 100"),
    ]:
        with pytest.raises(sensorcast.UserError, match=message):
            plus.export(tmp_path / name, **options)
    blend = sensorcast.load(plus.run.folder)
    blend.partner = blend.member
    with pytest.raises(sensorcast.UserError, match="without --with"):
        blend.export(tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["theirs.onnx"]
