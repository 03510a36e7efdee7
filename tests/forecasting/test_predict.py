"""`predict`, on runs of both families."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import command, tiny_files
from hypothesis import given
from hypothesis import strategies as st

import sensorcast
from sensorcast.datasets.stations.synthetic import write_stations
from sensorcast.datasets.synthetic import sensor_table
from sensorcast.reading.stations import VARIABLES, long_frame, read_stations

BRIEF = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 8, "TRAIN.EMA": 0, "EVAL.SAVE_RESULTS": True}
TABLE = BRIEF | {"MODEL.PARAM.kernel": "twin", "TRAIN.PRECISION": "float32"}
STATIONS = TABLE | {"VAL.STRIDE": 499, "TEST.STRIDE": 59, "TRAIN.DATA.BATCH_SIZE": 8}
STATIONS |= {"MODEL.PARAM.dim": 8, "MODEL.PARAM.levels": 1, "MODEL.PARAM.patch": 24}
MODELS = ["STID", "STID+", "TSSM", "TSSM+"]


@pytest.fixture(scope="module")
def meters():
    """Its test period holds 29 February 2024."""
    table = sensor_table(3, 24 * 63).set_axis(["Hall", "=1+1", "roof"], axis=1)
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.02)


@pytest.fixture(scope="module")
def weather(tmp_path_factory):
    frame = long_frame(read_stations(write_stations(tmp_path_factory.mktemp("weather"), 3, 2021, 4)))
    return frame[frame["DATE"] < "2024-04-01"].assign(
        LATITUDE=frame["LATITUDE"] / 50, LONGITUDE=frame["LONGITUDE"] / 90
    )


@pytest.fixture(scope="module")
def runs(meters, weather, tmp_path_factory):
    """Each is moved away from where it was trained."""
    home = tmp_path_factory.mktemp("runs")
    for model in MODELS:
        data, settings = (meters, TABLE) if model.startswith("STID") else (weather, STATIONS)
        sensorcast.fit(data, 24, home / "made", model=model, settings=settings)
        (home / "made" / "data.parquet").unlink()
        (home / "made").rename(home / model)
    return {model: sensorcast.load(home / model) for model in MODELS}


def before(data, origin, hours):
    times = data.get("DATE", data.index)
    return data[(times < origin) & (times >= origin - pd.Timedelta(hours=hours))]


@pytest.mark.parametrize("model", MODELS)
def test_predict_gives_what_was_scored_and_crosses_29_february(model, runs, meters, weather):
    forecaster, stations = runs[model], model.startswith("TSSM")
    saved = {
        name: np.load(forecaster.run.folder / "test_results" / f"{name}.npy") for name in ("origin_time", "prediction")
    }
    scaled = saved["prediction"] * forecaster.run.scaling.std + forecaster.run.scaling.mean
    origins = np.unique(saved["origin_time"])
    for origin in (origins[0], origins[origins < np.datetime64("2024-02-29T12")][-1], origins[-1]):
        forecast = forecaster.predict(before(weather if stations else meters, origin, 48))
        expected = scaled[saved["origin_time"] == origin].transpose(0, 2, 1).ravel()
        np.testing.assert_allclose(forecast["forecast"], expected, rtol=1e-4, atol=1e-3)
        assert forecast["timestamp"].iloc[:24].tolist() == pd.date_range(origin, periods=24, freq="h").tolist()
    across = forecaster.predict(before(weather if stations else meters, pd.Timestamp("2024-02-28 12:00"), 48))
    assert across["timestamp"].max() == pd.Timestamp("2024-02-29 11:00")
    assert list(across) == [
        "timestamp",
        "series",
        *["variable"] * stations,
        "forecast",
        *["q0.1", "q0.9"] * ("+" in model),
    ]


@given(order=st.permutations(range(3)), rows=st.integers(48, 200), long=st.booleans(), shuffled=st.booleans())
def test_layout_order_and_letter_case_do_not_matter(runs, meters, order, rows, long, shuffled):
    recent = meters.iloc[-rows:, order].rename(columns=lambda name: f" {name.upper()}")
    recent = recent.melt(var_name="meter", ignore_index=False).reset_index() if long else recent
    recent = recent.sample(frac=1, random_state=0) if shuffled else recent
    pd.testing.assert_frame_equal(runs["STID+"].predict(recent), runs["STID+"].predict(meters))


def test_new_absent_and_empty_series_are_named_and_the_rest_are_forecast(runs, meters, caplog):
    whole = runs["STID"].predict(meters)
    forecast = runs["STID"].predict(meters.drop(columns="Hall").assign(shed=1.0, **{"=1+1": np.nan}))
    pd.testing.assert_frame_equal(forecast, whole[whole["series"] == "roof"].reset_index(drop=True))
    assert all(f"No forecast for {name!r}" in caplog.text for name in ("Hall", "shed", "=1+1"))


def test_newer_rows_join_the_history_that_the_run_carries(runs, meters, weather, caplog):
    longer = pd.concat([meters, meters.iloc[:5].set_axis(meters.index[-5:] + pd.Timedelta(hours=5))])
    pd.testing.assert_frame_equal(runs["STID+"].predict(longer[-5:]), runs["STID+"].predict(longer))
    newer = before(weather, pd.Timestamp("2024-04-01"), 6).assign(
        DATE=lambda rows: rows["DATE"] + pd.Timedelta(hours=6)
    )
    pd.testing.assert_frame_equal(runs["TSSM"].predict(newer), runs["TSSM"].predict(pd.concat([weather, newer])))
    assert "More rows" not in caplog.text
    runs["STID+"].predict(meters[-48:].shift(90, freq="D"))
    assert "also reads the past 7 days and 4 weeks" in caplog.text


def test_an_absent_station_is_left_out(runs, weather, caplog):
    ids = runs["TSSM+"].run.station_ids
    forecast = runs["TSSM+"].predict(weather[weather["STATION"] != ids[1]], quantiles=[0.001, 0.999])
    assert forecast["series"].unique().tolist() == [ids[0], ids[2]] and ids[1] in caplog.text
    assert forecast["variable"].unique().tolist() == VARIABLES
    assert forecast.loc[forecast["variable"] == "WND_RATE", "q0.001"].min() == 0


def test_chances_agree_with_quantiles_and_percentiles_with_the_training_data(runs, meters):
    forecaster = runs["STID+"]
    first = forecaster.predict(meters, quantiles=[0.9, 0.5, 0.2]).iloc[0]
    assert first["q0.2"] < first["q0.5"] == first["forecast"] < first["q0.9"]
    forecast = forecaster.predict(meters, quantiles=[], threshold={"hall": float(first["q0.9"])}, percentile=95)
    chance = forecast.iloc[:, 3]
    assert chance[0] == pytest.approx(0.1, abs=1e-3) and chance[24:].isna().all()
    training = meters[: forecaster.run.facts["split"]["fitted"]]
    assert forecast["p95"][::24].tolist() == pytest.approx(training.quantile(0.95).tolist(), rel=1e-5)
    assert forecast["chance_above_p95"].between(0, 1).all()


@pytest.mark.parametrize(
    ("model", "change", "options", "message"),
    [
        ("STID", lambda rows: rows[-10:].shift(3, freq="D"), {}, "covers 10 steps, and the run looks back over 48"),
        ("STID+", lambda rows: rows[-10:].shift(90, freq="D"), {}, "covers 10 steps"),
        ("STID", lambda rows: rows[::2], {}, "2 hours apart"),
        ("STID", lambda rows: rows.add_prefix("x"), {}, "none of the run's series"),
        ("STID", lambda rows: rows.mask(rows > 0), {}, "no values of the target"),
        ("STID", lambda rows: rows, {"quantiles": [0.1]}, "Train STID\\+ or TSSM\\+"),
        ("STID", lambda rows: rows, {"percentile": 90}, "Train STID\\+ or TSSM\\+"),
        ("STID+", lambda rows: rows, {"quantiles": [90]}, "from 0.001 to 0.999"),
        ("STID+", lambda rows: rows, {"threshold": "rof=3"}, "Did you mean roof"),
        ("STID+", lambda rows: rows, {"threshold": "warm"}, "must be a number"),
        ("STID+", lambda rows: rows, {"timezon": "UTC"}, "Did you mean timezone"),
        ("TSSM+", lambda rows: rows, {}, "forecasts weather stations"),
    ],
)
def test_what_cannot_be_forecast_is_refused(model, change, options, message, runs, meters):
    with pytest.raises(sensorcast.UserError, match=message):
        runs[model].predict(change(meters), **options)


def test_a_station_threshold_needs_a_variable(runs, weather):
    with pytest.raises(sensorcast.UserError, match="TMP=30"):
        runs["TSSM+"].predict(weather, threshold=30)
    forecast = runs["TSSM+"].predict(weather, threshold="TMP=30", percentile=90).set_index("variable")
    assert set(forecast.dropna(subset="chance_above_30").index) == {"TMP"}
    assert set(forecast.dropna(subset="chance_above_p90").index) == set(VARIABLES) - {"WND_ANGLE"}


def test_the_command_writes_safe_text_and_a_picture_and_spares_its_input(runs, meters, tmp_path, capsys):
    run, latest = runs["STID+"].run.folder, tmp_path / "latest.csv"
    meters[-60:].to_csv(latest, sep=";", decimal=",", encoding="utf-8-sig")
    command("predict", run, latest, "-o", tmp_path / "forecast.csv", "--plot")
    written = pd.read_csv(tmp_path / "forecast.csv")
    assert written["series"].unique().tolist() == ["Hall", "'=1+1", "roof"]
    np.testing.assert_allclose(written["forecast"], runs["STID+"].predict(meters)["forecast"], rtol=1e-6)
    assert (tmp_path / "forecast.png").read_bytes().startswith(b"\x89PNG")
    capsys.readouterr()
    command("predict", run, latest)
    assert capsys.readouterr().out == (tmp_path / "forecast.csv").read_text()
    content = latest.read_bytes()
    for out, message in ((latest, "input of this command"), (tmp_path / "forecast.xlsx", "End its name")):
        with pytest.raises(SystemExit, match="2"):
            command("predict", run, latest, "-o", out)
        assert message in capsys.readouterr().err
    assert latest.read_bytes() == content


def test_a_run_made_by_train_forecasts_without_loading_the_trainer(tmp_path):
    (tmp_path / "made").mkdir()
    command("train", "-c", tiny_files(tmp_path / "made"), "--out", tmp_path / "run", "--gpus", "cpu")
    shutil.move(tmp_path / "made" / "table.csv", tmp_path)
    script = (
        "import sys, sensorcast; print(len(sensorcast.predict('run', 'table.csv')), "
        "[name for name in ('basicts', 'numba', 'matplotlib', 'scipy') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "12 []\n"
