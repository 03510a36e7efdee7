"""Where a forecast starts, which series and times it has, and what it does with inputs."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import command
from hypothesis import given
from hypothesis import strategies as st
from shops import BRIEF, ROLES, shops

import sensorcast
from sensorcast.datasets.synthetic import sensor_table

HOUR = pd.Timedelta(hours=1)
SALES = shops(24 * 50)
END = SALES["time"].min() + 24 * 40 * HOUR


@pytest.fixture(scope="module")
def meters():
    return sensor_table(2, 24 * 40)


@pytest.fixture(scope="module")
def plain(meters):
    return sensorcast.fit(meters, 6, settings=BRIEF)


@pytest.fixture(scope="module")
def with_inputs():
    return sensorcast.fit(SALES[SALES["time"] < END], 6, settings=BRIEF, holidays="DE", **ROLES)


def split_at(origin):
    ahead = SALES[SALES["time"].between(origin, origin + 5 * HOUR)]
    return SALES[SALES["time"] < origin], ahead[["time", "shop", "heat", "offer"]]


def test_a_forecast_starts_after_the_last_value_or_at_the_origin(plain, meters):
    expected = plain.predict(meters)
    blank_rows = meters.reindex(pd.date_range(meters.index[0], periods=len(meters) + 9, freq="h"))
    pd.testing.assert_frame_equal(plain.predict(), expected)
    pd.testing.assert_frame_equal(plain.predict(blank_rows), expected)
    assert plain.predict(blank_rows, origin=blank_rows.index[-1] + HOUR)["timestamp"][0] == blank_rows.index[-1] + HOUR


@pytest.mark.parametrize(
    ("origin", "message"), [("soon", "takes a time"), ("2024-02-01 08:20", "08:00:00 or .* 09:00")]
)
def test_an_origin_that_is_no_step_is_refused(plain, origin, message):
    with pytest.raises(sensorcast.UserError, match=message):
        plain.predict(origin=origin)


def test_rows_that_the_shipped_weights_saw_are_forecast_by_the_scored_ones(meters):
    changed = meters.copy()
    changed.iloc[-20:] *= 3
    one, other = (sensorcast.fit(table, 6, settings=BRIEF) for table in (meters, changed))
    origin = meters.index[-20]
    pd.testing.assert_frame_equal(one.predict(origin=origin), other.predict(origin=origin))
    later = meters.shift(len(meters), freq="h")
    assert not one.predict(later)["forecast"].equals(other.predict(later)["forecast"])


@given(hours=st.integers(0, 200))
def test_nothing_from_the_origin_on_counts_but_known_inputs_over_the_horizon(with_inputs, hours):
    origin = END + hours * HOUR
    past, ahead = split_at(origin)
    expected = with_inputs.predict(past, future=ahead)
    changed = SALES.copy()
    changed.loc[SALES["time"] >= origin, ["sales", "visits"]] = -77.0
    changed.loc[SALES["time"] >= origin + 6 * HOUR, "heat"] = 25.0
    pd.testing.assert_frame_equal(with_inputs.predict(changed, origin=origin), expected)
    pd.testing.assert_frame_equal(with_inputs.predict(pd.concat([past, ahead])), expected)


def test_known_inputs_count_and_one_that_is_absent_is_refused_by_name(with_inputs):
    past, ahead = split_at(END)
    usual, hot = (with_inputs.predict(past, future=rows) for rows in (ahead, ahead.assign(heat=30.0)))
    assert not usual["forecast"].equals(hot["forecast"])
    pd.testing.assert_frame_equal(with_inputs.predict(future=ahead), usual)
    short = ahead[ahead["time"] < END + 4 * HOUR]
    for future, name in ((None, "heat"), (ahead.drop(columns="offer"), "offer"), (short, "heat")):
        with pytest.raises(sensorcast.UserError, match=f"known input '{name}' has no values"):
            with_inputs.predict(past, future=future)


def test_a_new_series_is_forecast_in_its_own_terms_and_so_is_one_whose_last_days_are_missing(plain, meters):
    table = meters.assign(shed=1000 * meters["meter 1"])
    table.iloc[-72:, 1] = np.nan
    means = plain.predict(table).groupby("series")["forecast"].mean()
    assert means["shed"] == pytest.approx(1000 * means["meter 1"], rel=0.1)
    assert meters["meter 2"].min() < means["meter 2"] < meters["meter 2"].max()


def test_closed_hours_get_no_rows_until_they_open(meters):
    open_hours = meters[(meters.index.hour >= 9) & (meters.index.hour < 17)]
    forecaster = sensorcast.fit(open_hours, 24, settings=BRIEF)
    assert sorted(set(forecaster.predict()["timestamp"].dt.hour)) == list(range(9, 17))
    assert len(forecaster.predict(meters[-168:].shift(168, freq="h"))) == 48


def test_a_series_that_has_been_negative_loses_its_floor():
    table = sensor_table(1, 600) * 0 + np.random.default_rng(0).exponential(1, (600, 1))
    forecaster = sensorcast.fit(table, 6, settings=BRIEF)
    assert forecaster.predict(quantiles=[0.001])["q0.001"].min() == 0
    assert forecaster.predict((table - 3).shift(600, freq="h"))["forecast"].max() < 0


def test_a_large_reading_keeps_its_digits_in_the_file(tmp_path):
    table = sensor_table(1, 600).astype(float).cumsum() / 500 + 1e9
    table.to_csv(tmp_path / "meter.csv")
    sensorcast.fit(tmp_path / "meter.csv", 6, tmp_path / "run", model="last")
    command("predict", tmp_path / "run", "-o", tmp_path / "forecast.csv")
    assert pd.read_csv(tmp_path / "forecast.csv")["forecast"].tolist() == pytest.approx(
        [table.iloc[-1, 0]] * 6, abs=1e-3
    )


@pytest.mark.parametrize(("steps", "part"), [(5, None), (19, "val"), (28, "test")])
def test_short_data_still_gets_a_forecast(steps, part, tmp_path):
    table = sensor_table(2, steps, "D")
    forecaster = sensorcast.fit(table, 6, tmp_path, settings=BRIEF)
    forecast = forecaster.predict()
    assert forecaster.run.read("fit.json")["part"] == part and len(forecast) == 12
    assert forecast["forecast"].between(0, 2 * table.max().max()).all()


def test_intervals_follow_recent_errors(plain, meters):
    noise = np.random.default_rng(0).normal(0, 1, meters.shape) * meters.mean().to_numpy()
    noise[-200:] = 0  # so that the model's own spread has little to go by
    later = meters.shift(7 * 6, freq="D")
    widths = []
    for table in (later, later + np.abs(noise)):
        situation = plain.situation(table, None, None, {})
        assert len(situation.earlier_steps) > 50
        widths.append(plain.member._with_recent_errors(situation)[1].factors().mean())
    assert widths[1] > 1.1 * widths[0]


def test_a_forecaster_needs_no_folder(meters, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = sensorcast.fit(meters, 6, "run", settings=BRIEF).predict(percentile=90)
    loaded = sensorcast.load("run")
    shutil.rmtree("run")
    monkeypatch.chdir(tmp_path.parent)
    again = pickle.loads(pickle.dumps(loaded))
    pd.testing.assert_frame_equal(sensorcast.predict(again.save(tmp_path / "kept"), percentile=90), expected)


@pytest.mark.parametrize("part", ["history.npy", "calibration.npz", "refitted.pt", "profile.npz"])
def test_a_part_of_another_run_is_refused(part, plain, meters, tmp_path):
    plain.save(tmp_path / "run")
    sensorcast.fit((meters - 100)[::-1].set_axis(meters.index), 6, tmp_path / "other", settings=BRIEF)
    shutil.copy(tmp_path / "other" / part, tmp_path / "run")
    with pytest.raises(sensorcast.UserError, match=f"{part} is damaged, or belongs to another run"):
        sensorcast.load(tmp_path / "run")


def test_only_an_earlier_forecast_is_replaced(plain, meters, tmp_path, capsys):
    run, out = plain.save(tmp_path / "run"), tmp_path / "forecast.csv"
    meters.to_csv(out)
    table = out.read_bytes()
    with pytest.raises(SystemExit, match="2"):
        command("predict", run, "-o", out)
    assert out.read_bytes() == table and "not an earlier output" in capsys.readouterr().err
    out.write_text("timestamp,series,forecast\n")
    out.chmod(0o640)
    (tmp_path / "link.csv").symlink_to(out)
    command("predict", run, "-o", tmp_path / "link.csv")
    assert len(pd.read_csv(out)) == 12 and out.stat().st_mode & 0o777 == 0o640
