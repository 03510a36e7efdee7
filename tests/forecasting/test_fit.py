"""`fit`: its split, its choice of model, and what it leaves in the run folder."""

import gc
import logging

import numpy as np
import pandas as pd
import pytest
from helpers import command, contents, read, scores
from hypothesis import given
from hypothesis import strategies as st

import sensorcast
from sensorcast.data.clock import Clock
from sensorcast.data.panel import table_panel
from sensorcast.data.task import Task
from sensorcast.datasets.stations.synthetic import write_stations
from sensorcast.datasets.synthetic import sensor_table
from sensorcast.forecasting.planning import plan
from sensorcast.reading.stations import long_frame, read_stations

BRIEF = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 3, "MODEL.PARAM.kernel": "twin"}
FREQS = ["min", "15min", "h", "D", "B", "W-MON", "MS", "ME"]


def table(steps, freq="h", **where):
    return sensor_table(2, steps).set_axis(pd.date_range("2019-10-20", periods=steps, freq=freq, **where))


@pytest.fixture(scope="module")
def weather(tmp_path_factory):
    return long_frame(read_stations(write_stations(tmp_path_factory.mktemp("weather"), 3, 2014, 8)))


@given(horizon=st.integers(1, 60), spare=st.integers(0, 3000), freq=st.sampled_from(FREQS[:6]))
def test_any_long_enough_table_is_split_with_no_target_shared(horizon, spare, freq):
    times = pd.date_range("2020-01-01", periods=4 * horizon + 4 + spare, freq=freq).to_numpy()
    panel = table_panel("table", np.ones((len(times), 2)), times, Clock(freq), ["a", "b"])
    config, _ = plan(panel, horizon, None, {})
    train, val, test = (Task(config, panel).split.origins(part, horizon) for part in ("train", "val", "test"))
    assert train[-1] + horizon <= val[0] and val[-1] + horizon <= test[0] and test[-1] + horizon == len(times)
    assert config["MODEL.NAME"] == "STID+"


def test_the_split_follows_most_stations_and_one_that_ended_only_trains(weather):
    old = weather["STATION"] == weather["STATION"].iloc[0]
    panel = read_stations(weather[np.where(old, weather["DATE"] < "2019-06", weather["DATE"] >= "2018")])
    config, _ = plan(panel, 24, None, {})
    assert config["MODEL.NAME"] == "TSSM+"
    assert [date[:7] for date in config["DATASET.PARAM.split_dates"][:2]] == ["2021-03", "2021-08"]
    indexes = (Task(config, panel).index(part) for part in ("train", "val", "test"))
    assert [set(index.locate(np.arange(len(index)))[0]) for index in indexes] == [{0, 1, 2}, {1, 2}, {1, 2}]
    assert plan(read_stations(weather[weather["DATE"] < "2014-09"]), 24, None, {})[0]["MODEL.NAME"] == "STID+"


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("freq", FREQS)
def test_the_forecast_goes_on_in_the_datas_own_step_and_zone(freq, zone):
    whole = table(172, freq, tz=zone)  # hourly, its last six steps hold the hour that clocks repeat
    forecast = sensorcast.fit(whole[:-6], 6, settings=BRIEF).predict(whole[:-6])
    assert forecast["timestamp"][:6].tolist() == whole.index[-6:].tolist()
    assert str(forecast["timestamp"].dt.tz) == str(zone)


def test_constant_late_and_empty_series_and_markers_do_no_harm():
    frame = table(600).assign(still=7.0, never=np.nan, late=lambda rows: rows["meter 1"].where(np.arange(600) > 500))
    frame.iloc[[5, -2], 0] = -9999
    forecast = sensorcast.fit(frame, 6, settings=BRIEF).predict(frame).groupby("series")["forecast"]
    assert sorted(forecast.groups) == ["late", "meter 1", "meter 2", "still"]
    assert forecast.min().min() > 0 and forecast.mean()["still"] == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize("kind", ["file", "frame", "stations"])
def test_train_takes_the_written_config_and_gives_the_same_run(kind, weather, tmp_path):
    data, options = table(300, tz="Europe/Berlin"), {}
    if kind == "file":
        np.save(tmp_path / "values.npy", data.to_numpy())
        data, options = tmp_path / "values.npy", {"start": "2024-03-06 12:00", "freq": "15min", "missing": [0]}
    if kind == "stations":
        data = weather[weather["DATE"] < "2016"]
    settings = BRIEF | {"VAL.STRIDE": 199, "TEST.STRIDE": 199, "TRAIN.DATA.BATCH_SIZE": 8}
    sensorcast.fit(data, 6, tmp_path / "fit", settings=settings, **options)
    command("train", "-c", tmp_path / "fit" / "config.py", "--out", tmp_path / "again")
    assert scores(tmp_path / "again") == scores(tmp_path / "fit")


def test_one_station_needs_no_name_and_several_may_share_a_file(weather, tmp_path):
    recent, settings = weather[weather["DATE"] < "2016"], BRIEF | {"VAL.STRIDE": 199, "TEST.STRIDE": 199}
    one = recent[recent["STATION"] == recent["STATION"].iloc[0]]
    forecaster = sensorcast.fit(one, 6, settings=settings)
    one[-60:].drop(columns="STATION").to_csv(tmp_path / "latest.csv", index=False)
    recent[recent["DATE"] > "2015-12-25"].to_csv(tmp_path / "all.csv", index=False)
    for data in (tmp_path / "latest.csv", tmp_path / "all.csv", one.drop(columns="STATION")):
        pd.testing.assert_frame_equal(forecaster.predict(data)[:30], forecaster.predict(one))
    assert forecaster.predict(tmp_path / "all.csv")["series"].nunique() == 3  # the other two are new to the run


def test_the_score_beside_the_seasonal_repeat_is_in_the_datas_units(tmp_path, caplog):
    frame = table(500)
    with caplog.at_level(logging.INFO, "sensorcast"):
        forecaster = sensorcast.fit(frame, 6, tmp_path, settings=BRIEF)
    origins = range(read(tmp_path, "run.json")["split"]["edges"][1], 495)
    errors = frame.diff(24).abs()
    expected = np.mean([errors[origin : origin + 6].mean() for origin in origins], axis=0)
    np.testing.assert_allclose(forecaster.scores["seasonal repeat"], expected, rtol=1e-4)
    assert "beats the seasonal repeat on" in caplog.messages[-1]


def test_save_and_load_keep_a_forecast_and_overwrite_nothing(tmp_path):
    frame = table(200)
    forecaster = sensorcast.fit(frame, 6, settings=BRIEF)
    expected = forecaster.predict(frame)
    for _ in range(2):
        sensorcast.save(forecaster, tmp_path / "kept")
    kept = contents(tmp_path)
    other = sensorcast.fit(frame + 1, 6, settings=BRIEF)
    for refused in (lambda: other.save(tmp_path / "kept"), lambda: sensorcast.fit(frame + 1, 6, tmp_path / "kept")):
        with pytest.raises(sensorcast.UserError, match=r"in use|other data"):
            refused()
    del forecaster
    gc.collect()
    assert contents(tmp_path) == kept
    pd.testing.assert_frame_equal(sensorcast.predict(tmp_path / "kept", frame), expected)


@pytest.mark.parametrize(
    ("horizon", "options", "message"),
    [
        (0, {}, "whole number of steps"),
        (2.5, {}, "whole number of steps"),
        (199, {"model": "STID"}, "has no window"),
        (6, {"model": "STDI"}, "Did you mean STID"),
        (6, {"model": "TSSM+"}, "station"),
        (6, {"settings": {"TRAIN.NUM_EPOCH": 1}}, "Did you mean TRAIN.NUM_EPOCHS"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(horizon, options, message, tmp_path):
    with pytest.raises(sensorcast.UserError, match=message):
        sensorcast.fit(table(200), horizon, tmp_path / "run", **options)
    assert not any(tmp_path.iterdir())


def test_a_long_horizon_learns_to_revert_to_the_mean():
    noise = table(1500).pipe(lambda rows: 0 * rows + np.random.default_rng(0).standard_normal(rows.shape))
    settings = BRIEF | {"TRAIN.STEPS_PER_EPOCH": 150, "TRAIN.DATA.BATCH_SIZE": 8, "MODEL.PARAM.width": 4}
    assert sensorcast.fit(noise, 48, settings=settings).scores["STID+"].mean() < 0.87  # 0.80 at best, 1.13 by repeating
