import numpy as np
import pandas as pd
import pytest
from helpers import command, contents, hours, read, tiny_panel, tiny_values
from hypothesis import given
from hypothesis import strategies as st

import sensorcast
from sensorcast.comparing.folds import fold_origins
from sensorcast.data.clock import Clock
from sensorcast.data.panel import table_panel
from sensorcast.datasets.stations.synthetic import write_stations
from sensorcast.errors import UserError

BRIEF = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 5}
HORIZON = 6
OPTIONS = {"models": ["STID+"], "folds": 2, "first_fit": "2020-01-19", "at": "06:00", "settings": BRIEF, "gpus": "cpu"}
INPUTS = {"known": ["price"], "past": ["stock"]}
OPTIONS |= INPUTS
FOLDS = np.array_split(pd.date_range("2020-01-19 06:00", periods=7), 2)


@pytest.fixture(scope="module")
def table():
    table = pd.DataFrame(tiny_values(600, 2).astype(float), hours(600), ["a", "=b"])
    table.iloc[[300, 465, 466], 0] = np.nan
    price, stock = np.random.default_rng(0).normal(size=(2, 600))
    return table.assign(price=price, stock=stock)


@pytest.fixture(scope="module")
def found(table, tmp_path_factory):
    return sensorcast.backtest(table, HORIZON, tmp_path_factory.mktemp("backtest"), **OPTIONS).require_all()


def test_the_figures_are_those_of_a_loop_over_fit_and_predict(table, found):
    parts = []
    for fold, origins in enumerate(FOLDS, 1):
        known = table[table.index < origins[0]]
        forecaster = sensorcast.fit(known, HORIZON, model="STID+", settings=BRIEF, gpus="cpu", **INPUTS)
        for origin in origins:
            part = forecaster.predict(table[table.index < origin], future=table[origin:][["price"]][:HORIZON])
            scale = part["series"].map(known.diff(24).abs().mean())
            parts.append(part.assign(fold=fold, lead=(part["timestamp"] - origin).dt.seconds // 3600 + 1, scale=scale))
    actual = table.rename_axis("timestamp").reset_index().melt("timestamp", var_name="series").dropna()
    rows = pd.concat(parts).merge(actual)
    rows["error"] = (rows["forecast"] - rows["value"]).abs()

    own = found.table.loc["STID+"]
    assert own["MAE"] == pytest.approx(rows["error"].mean(), rel=1e-5) and own["values"] == len(rows)
    assert own["MASE"] == pytest.approx((rows["error"] / rows["scale"]).groupby(rows["series"]).mean().mean(), rel=1e-5)
    assert own["coverage_80"] == pytest.approx(rows["value"].between(rows["q0.1"], rows["q0.9"]).mean())
    for key, scores in {"fold": found.by_fold, "lead": found.by_lead, "series": found.by_series}.items():
        mine = scores[scores["model"] == "STID+"].set_index(key)["MAE"]
        assert mine.to_dict() == pytest.approx(rows.groupby(key)["error"].mean().to_dict(), rel=1e-5)


def test_no_forecast_sees_a_later_row(table, found, tmp_path):
    def first_forecasts(folder):
        forecasts = pd.concat(map(pd.read_parquet, folder.glob("runs/STID+*/forecasts.parquet")))
        return forecasts[forecasts["timestamp"] < FOLDS[0][2]].reset_index(drop=True)

    spoilt = table.copy()
    spoilt.loc[FOLDS[0][1] :, ["a", "=b", "stock"]] *= -70
    spoilt.loc[FOLDS[0][2] :, "price"] += 1000
    sensorcast.backtest(spoilt, HORIZON, tmp_path, **OPTIONS).require_all()
    assert len(first_forecasts(tmp_path)) == 2 * 2 * HORIZON
    pd.testing.assert_frame_equal(first_forecasts(tmp_path), first_forecasts(found.folder), check_exact=True)


def test_the_results_are_written_and_only_what_is_missing_runs_again(table, found):
    results = pd.read_csv(found.folder / "results.csv")
    assert list(results) == ["model", "seed", "metric", "value", "dataset", "horizon", "fold"]
    values = results.set_index(["model", "metric", "fold"])["value"].sort_index()
    best, second = found.table.index[:2]
    gap = values[second, "MAE", "all"] - values[best, "MAE", "all"]
    assert values[second, "MAE_above_best_low", "all"] < gap < values[second, "MAE_above_best_high", "all"]
    assert set(results["model"]) == {"STID+", "seasonal", "last"} and set(results["fold"]) == {"1", "2", "all"}
    assert "'=b" in (found.folder / "by_series.csv").read_text()

    lost = next(found.folder.glob("runs/last*/forecasts.parquet"))
    before = contents(found.folder / "runs")
    lost.unlink()
    assert sensorcast.backtest(table, HORIZON, found.folder, **OPTIONS).facts == found.facts
    after = contents(found.folder / "runs")
    assert [name for name in before if before[name] != after[name]] == [f"{lost.parent.name}/output.txt"]


def test_the_command_scores_stations_by_variable_and_writes_its_page(tmp_path):
    stations = write_stations(tmp_path / "stations", 2, 2020, 1)
    options = ["--horizon", 3, "--folds", 1, "--every", 700, "--gpus", "cpu", "--out", tmp_path / "out"]
    command("backtest", stations, "--models", "last", *options)
    facts = read(tmp_path / "out", "backtest.json")
    assert facts["ranked_by"] == "MASE" and "MAE" not in facts["rows"][0]["scores"]
    best, other = facts["rows"]
    assert other["difference"]["value"] == pytest.approx(other["scores"]["MASE"] - best["scores"]["MASE"])
    assert max(row["scores"]["WND_ANGLE/MAE"] for row in facts["rows"]) <= 180
    assert "the best plain reference" in (tmp_path / "out" / "report.html").read_text()


@given(st.integers(1, 48), st.integers(1, 6), st.integers(60, 2000))
def test_folds_follow_one_another_and_end_with_the_data(horizon, folds, steps):
    origins = fold_origins(tiny_panel(np.ones((steps, 1))), horizon, folds)
    every = np.concatenate(origins)
    assert len(origins) == folds and all(map(len, origins)) and (np.diff(every) > 0).all()
    assert every[0] >= 3 and every[-1] + horizon == steps


def test_times_of_day_are_local_across_a_change_of_clocks():
    times = pd.date_range("2023-10-01", "2023-11-03", freq="h").to_numpy()
    panel = table_panel("local", np.ones((len(times), 1)), times, Clock("h", "Europe/Berlin"), ["a"])
    steps = np.concatenate(fold_origins(panel, 4, 2, "2023-10-27", ["02:00"]))
    local = panel.clock.index(panel.times[steps])
    assert set(local.hour) == {2} and list(local.day) == [27, 28, 29, 30, 31, 1, 2]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"models": ["Boostin"]}, "Did you mean Boosting"),
        ({"at": "06:30"}, "No step of the tested period is at 06:30"),
        ({"at": "six"}, "such as 06:00"),
        ({"first_fit": "2019-01-01"}, "later --first-fit"),
        ({"folds": 50}, "too few for 50 folds"),
        ({"folds": 0}, "--folds must be"),
        ({"every": 3}, "Leave one out"),
    ],
)
def test_mistakes_are_refused_before_any_fit(table, options, words, tmp_path):
    with pytest.raises(UserError, match=words):
        sensorcast.backtest(table, HORIZON, tmp_path / "out", **OPTIONS | options)
    assert not (tmp_path / "out").exists()


def test_a_users_file_is_not_replaced(table, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(UserError, match="not replaced"):
        sensorcast.backtest(table, HORIZON, tmp_path, **OPTIONS)
