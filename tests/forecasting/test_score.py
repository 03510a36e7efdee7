"""`score`, on forecasts whose errors are known."""

import numpy as np
import pandas as pd
import pytest
from helpers import command
from hypothesis import given, settings
from hypothesis import strategies as st

import sensorcast
from sensorcast.forecasting.output import write_forecast

NAMES = ["hall", "=1+1", "007"]
SIZES = np.array([1.0, 1000.0, 10.0])
DAYS = range(10, 30)


def readings(zone=None, days=30):
    """A daily wave with noise of 1, in units of three sizes. In Berlin the clocks go back on the 17th day."""
    times = pd.date_range("2024-10-11", periods=24 * days, freq="h", tz=zone, name="time")
    wave = 50 + 10 * np.sin(2 * np.pi * np.arange(len(times)) / 24)[:, None]
    noise = np.random.default_rng(0).standard_normal((len(times), 3))
    return pd.DataFrame((wave + noise) * SIZES, times, NAMES).round(3), pd.DataFrame(wave * SIZES, times, NAMES)


def forecast_of(expected, start, steps=24, width=1.2816):
    rows = expected[start : start + steps].rename_axis("timestamp").melt(var_name="series", ignore_index=False)
    rows = rows.reset_index().rename(columns={"value": "forecast"})
    size = width * rows["series"].map(dict(zip(NAMES, SIZES, strict=True)))
    return rows.assign(**{"q0.1": rows["forecast"] - size, "q0.9": rows["forecast"] + size}).round(
        dict.fromkeys(["forecast", "q0.1", "q0.9"], 4)
    )


def daily(expected, **options):
    return [forecast_of(expected, 24 * day, **options) for day in DAYS]


def assert_same(card, other):
    pd.testing.assert_frame_equal(card.by_series_and_lead, other.by_series_and_lead, rtol=1e-4, atol=1e-3)


@pytest.fixture(scope="module")
def zoned():
    actual, expected = readings("Europe/Berlin")
    forecasts = [forecast_of(expected, 24 * day) for day in (15, 16, 17)]
    return actual, forecasts, sensorcast.score(forecasts, actual)


def test_the_figures_are_those_worked_out_by_hand():
    actual, expected = readings()
    card = sensorcast.score(daily(expected), actual)
    errors = (expected - actual)[240:]
    found = card.by_series.loc[NAMES]
    seasonal = actual.diff(24).abs()
    last = (actual[240:] - actual[239:-1:24].to_numpy().repeat(24, axis=0)).abs()
    by_hand = {
        "MAE": errors.abs().mean(),
        "MASE": errors.abs().mean() / seasonal[:240].mean(),
        "coverage_80": (errors.abs() <= 1.2816 * SIZES).mean(),
        "MAE of seasonal repeat": seasonal[240:].mean(),
        "MAE of last value": last.mean(),
    }
    for name, values in by_hand.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-3, err_msg=name)
    assert card.by_series_and_lead.loc[("hall", 3), "MAE"] == pytest.approx(errors["hall"][2::24].abs().mean(), 1e-3)
    scaled = errors[2::24].abs() / seasonal[:240].mean()
    assert card.by_lead.loc[3, "MASE"] == pytest.approx(scaled.mean(axis=None), 1e-3)
    assert "MAE" not in card.by_lead  # the three series need not share a unit
    row = card.against_references.loc["seasonal repeat"]
    assert row["forecast"] == pytest.approx(by_hand["MASE"].mean(), 1e-3)
    assert row["low"] < row["forecast"] - row["reference"] < row["high"] < 0
    assert "beat the seasonal repeat" in card.verdict and "80% interval holds" in card.verdict


def test_the_verdict_follows_the_errors():
    actual, expected = readings()
    stale = sensorcast.score(daily(expected + 2 * SIZES), actual)
    assert "worse than the seasonal repeat" in stale.verdict and "beat the last value" in stale.verdict
    assert "is too narrow" in stale.verdict and "better on 3 of 3 series" in stale.verdict
    assert "is too wide" in sensorcast.score(daily(expected, width=3), actual).verdict
    drifting = expected + np.where(np.arange(720) >= 600, 1.2, 0)[:, None] * SIZES
    assert "But the latest quarter" in sensorcast.score(daily(drifting), actual).verdict
    lone = sensorcast.score(forecast_of(expected, 240), actual)
    assert {*lone.against_references["verdict"], *lone.intervals["verdict"]} == {"unclear"}


def test_each_interval_has_its_coverage():
    actual, expected = readings()
    pairs = zip(daily(expected), daily(expected, width=1.96), daily(expected, width=2.326), strict=True)
    forecasts = [a.assign(**{"q0.025": b["q0.1"], "q0.975": b["q0.9"], "q0.99": c["q0.9"]}) for a, b, c in pairs]
    found = sensorcast.score(forecasts, actual).intervals
    assert found["stated"].to_dict() == {"95% interval": 0.95, "80% interval": 0.8, "range below q0.99": 0.99}
    np.testing.assert_allclose(found["covered"], found["stated"], atol=0.02)


def test_what_cannot_be_scored_is_counted():
    actual, expected = readings()
    actual.iloc[300:305, 0] = np.nan
    expected.iloc[480, 0] = np.nan
    card = sensorcast.score(daily(expected), actual[250:-30].drop(columns="007"))
    assert list(card.left_out.values()) == [60, 20, 5, 1, 480]
    assert card.by_series["values"].to_dict() == {"hall": 434, "=1+1": 440}
    assert card.by_lead.loc[11, "values"] == 38  # the first forecast keeps its leads, though it starts before the rows
    assert "60 values that have not come yet" in str(card) and "lack '007'" in str(card)
    assert "begin too late" in sensorcast.score(forecast_of(expected, 240), actual[240:]).verdict


@settings(max_examples=8)
@given(origin=st.integers(30, 600), steps=st.integers(1, 60), gaps=st.sampled_from([0.0, 0.4]))
def test_the_references_read_nothing_from_the_origin_on(origin, steps, gaps):
    actual, expected = readings()
    actual[1:origin] = actual[1:origin].mask(np.random.default_rng(origin).random((origin - 1, 3)) < gaps)
    actual[origin:] = 100 * SIZES + np.arange(720 - origin)[:, None]
    series = actual["hall"].to_numpy()
    known = pd.Series(series[:origin])
    repeat = []
    for lead in range(steps):
        latest = origin - 24 + lead % 24
        repeat.append([*known.reindex([latest, latest - 24, latest - 48]).dropna(), known.ffill()[latest]][0])
    found = sensorcast.score(forecast_of(expected, origin, steps), actual, keep_outliers=True).by_series.loc["hall"]
    truth = series[origin : origin + steps]
    assert found["MAE of seasonal repeat"] == pytest.approx(np.abs(truth - repeat).mean(), 1e-4)
    assert found["MAE of last value"] == pytest.approx(np.abs(truth - known.dropna().iloc[-1]).mean(), 1e-4)


def test_files_folders_and_globs_give_what_frames_do(zoned, tmp_path, capsys):
    actual, forecasts, card = zoned
    actual.to_csv(tmp_path / "actual.csv")
    for forecast, name in zip(forecasts, ["f1.csv", "f2.csv.gz", "f3.parquet"], strict=True):
        write_forecast(forecast, tmp_path / name)
    write_forecast(forecasts[0], tmp_path / "f1 again.parquet")
    (tmp_path / "f1.png").write_bytes(b"\x89PNG")
    for source in (tmp_path, tmp_path / "f*"):
        assert_same(sensorcast.score(source, tmp_path / "actual.csv"), card)
    for _ in range(2):
        command("score", tmp_path, "--actuals", tmp_path / "actual.csv", "-o", tmp_path / "scores.csv")
    assert card.verdict in capsys.readouterr().out
    written = pd.read_csv(tmp_path / "scores.csv", dtype={"series": str}).set_index(["series", "lead"])
    assert written.loc[("'=1+1", "all"), "MAE"] == pytest.approx(card.by_series.loc["=1+1", "MAE"], 1e-4)
    for name in ("actual.csv", "f1.csv"):
        with pytest.raises(sensorcast.UserError, match="input of this command"):
            sensorcast.score(tmp_path, tmp_path / "actual.csv", out=tmp_path / name)


def in_a_spreadsheet(forecast, path):
    """Local times without their offsets, an id turned into a number, and a German locale."""
    saved = forecast.assign(timestamp=forecast["timestamp"].dt.strftime("%d.%m.%Y %H:%M")).replace("007", "7")
    saved.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    return path


def appended(forecasts, path):
    path.write_text("".join(forecast.to_csv(index=False) for forecast in forecasts))
    return path


@pytest.mark.parametrize(
    "saved",
    [
        lambda forecasts, home: [in_a_spreadsheet(one, home / f"{at}.csv") for at, one in enumerate(forecasts)],
        lambda forecasts, home: appended(forecasts, home / "all.csv"),
        lambda forecasts, _: pd.concat(forecasts),
        lambda forecasts, _: [one.sample(frac=1, random_state=0) for one in forecasts],
        lambda forecasts, _: [one.sort_values("timestamp").set_index("timestamp") for one in forecasts],
        lambda forecasts, _: [one.assign(timestamp=one["timestamp"].dt.tz_convert("UTC")) for one in forecasts],
        lambda forecasts, _: pd.concat(x.assign(origin=x["timestamp"].min()) for x in forecasts).sort_values("q0.1"),
    ],
)
def test_forecasts_may_be_saved_otherwise(saved, zoned, tmp_path):
    actual, forecasts, card = zoned
    assert_same(sensorcast.score(saved(forecasts, tmp_path), actual), card)


def test_one_series_laid_end_to_end_is_cut_by_the_horizon():
    actual, expected = readings()
    forecasts = daily(expected[["hall"]])
    card = sensorcast.score(forecasts, actual)
    assert_same(sensorcast.score(pd.concat(forecasts), actual, horizon=24), card)
    assert set(card.against_references["score"]) == {"MAE"}


@pytest.mark.parametrize("options", [{"station_column": "site"}, {"series_column": "site"}])
def test_stations_are_scored_by_variable(options):
    actual, expected = readings()
    table = pd.concat([(actual[["hall", "007"]] + shift).assign(site=site) for shift, site in enumerate("xy")])
    one = forecast_of(expected[["hall", "007"]], 240).rename(columns={"series": "variable"})
    card = sensorcast.score(pd.concat([one.assign(series=site) for site in "yx"]), table, **options)
    errors = (expected - actual)[240:264]
    by_hand = [(errors[name] - shift).abs().mean() for shift in (0, 1) for name in ("hall", "007")]
    np.testing.assert_allclose(card.by_series["MAE"], by_hand, rtol=1e-3)


def test_months_and_a_run_that_supplies_the_earlier_rows():
    months = pd.date_range("2015-01-01", periods=96, freq="MS")
    sales = 100 + np.random.default_rng(0).normal(0, 5, (2, 96))
    table = pd.concat(
        [pd.DataFrame({"month": months, "shop": at, "sales": x, "cost": 1 + x}) for at, x in enumerate(sales)]
    )
    older = table["month"] < "2022"
    forecaster = sensorcast.fit(table[older], 6, model="seasonal", series_column="shop", value_column="sales")
    card = sensorcast.score([forecaster.predict(), forecaster.predict(table)], table[~older], run=forecaster)
    np.testing.assert_allclose(card.by_series["MAE"], np.abs(sales[:, 84:90] - sales[:, 72:78]).mean(axis=1), 1e-5)
    np.testing.assert_allclose(card.by_series["MAE"], card.by_series["MAE of seasonal repeat"], 1e-5)
    assert card.left_out == {"have not come yet": 12}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda forecast, actual: (actual, forecast.drop(columns="series")[:24]), "is no forecast"),
        (lambda forecast, actual: (forecast, actual.add_prefix("x")), "none of the forecasts' series"),
        (lambda forecast, actual: (forecast, actual[:200]), "nothing to score yet"),
        (lambda forecast, actual: (forecast, actual[::2]), "between the steps"),
        (lambda forecast, actual: (forecast[::2], actual), "2 times as long"),
        (lambda forecast, actual: ([forecast, forecast.assign(forecast=1.0)], actual), "different forecasts"),
        (lambda forecast, actual: (forecast.assign(timestamp="soon"), actual), "'soon' is not a time"),
        (lambda forecast, actual: (forecast[:0], actual), "no rows"),
    ],
)
def test_mistakes_are_explained(change, message):
    actual, expected = readings()
    with pytest.raises(sensorcast.UserError, match=message):
        sensorcast.score(*change(forecast_of(expected, 240), actual))
