"""Runs that the release 3edfdf4 made from synthetic data open whole, and give the numbers that they gave then."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, contents, read

import sensorcast
from sensorcast.errors import UserError
from sensorcast.runs import Run, names

STORED = Path(__file__).parent / "3edfdf4"
RUNS = ("stid", "stid_plus", "tssm", "tssm_plus", "fit")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def assert_recorded_forecast(forecaster, name, rows):
    frame = pd.read_csv("stations.csv" if name == "tssm_plus" else "table.csv")
    if rows == "recent":
        frame = frame[frame["DATE" if "DATE" in frame else "time"] >= "2021-03-29"]
    recorded = pd.read_csv(f"{name}-{rows}.csv", parse_dates=["timestamp"])
    forecast = forecaster.predict(frame)
    pd.testing.assert_frame_equal(forecast, recorded, check_dtype=False, check_categorical=False, rtol=1e-5, atol=1e-4)


def numbers(scores, prefix=""):
    """A flat dict of the numbers in nested scores."""
    if not isinstance(scores, dict):
        return {} if scores is None else {prefix: scores}
    return {key: value for name, inner in scores.items() for key, value in numbers(inner, f"{prefix}/{name}").items()}


@pytest.mark.parametrize("name", RUNS)
def test_predict_gives_the_recorded_forecasts(name):
    forecaster = sensorcast.load(name)
    for rows in ("all", "recent"):
        assert_recorded_forecast(forecaster, name, rows)
    assert_recorded_forecast(sensorcast.load(forecaster.save("copy")), name, "recent")
    assert contents(Path(name)) == contents(STORED / name)


@pytest.mark.parametrize("name", RUNS)
def test_evaluate_gives_the_recorded_scores(name):
    config = "fit/config.py" if name == "fit" else f"{name}.py"
    command("evaluate", "-c", config, "-ckpt", name, "--gpus", "cpu", "--out", "again")
    recorded = numbers(read(Path(name), "test_metrics.json"))
    found = numbers(read(Path("again"), "test_metrics.json"))
    assert {key: found.get(key) for key in recorded} == pytest.approx(recorded, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("name", ["stid", "tssm_plus", "fit"])
def test_report_shows_the_recorded_score(name):
    command("report", name)
    scores = read(Path(name), "test_metrics.json")
    error = scores["variables"]["TMP"]["MAE"] if "variables" in scores else scores["overall"]["MAE"]
    assert f"{error:.4g}"[:4] in Path(name, "report.html").read_text(encoding="utf-8")


def test_a_comparison_is_reported_with_its_recorded_scores():
    command("report", "comparison")
    page = Path("comparison/report.html").read_text(encoding="utf-8")
    errors = pd.read_csv("comparison/results.csv").query("metric == 'MAE'")
    assert len(errors) == 3
    assert [row for row in errors.itertuples() if row.model not in page or f"{row.value:.4g}"[:4] not in page] == []


@pytest.mark.parametrize("name", RUNS)
def test_every_part_passes_its_check_and_survives_a_change_of_format(name):
    run = Run.open(name)
    before = {part: run.read_bytes(part) for part in run.listed() if run.intact(part)}
    assert before.keys() == contents(Path(name)).keys()
    run.write({})
    assert Run.open(name).facts == read(STORED / name, "run.json") | {"format": 2}
    assert [part for part in before if Run.open(name).read_bytes(part) != before[part]] == [names.DESCRIPTION]
    assert_recorded_forecast(sensorcast.load(name), name, "recent")


SPOILT = {
    "another scale": (names.HISTORY, lambda values: values * 2),
    "series in another order": (names.HISTORY, lambda values: values[..., ::-1]),
    "fewer steps": (names.HISTORY, lambda values: values[:, 1:]),
    "other times": (names.HISTORY_TIMES, lambda times: times + np.timedelta64(1, "D")),
    "another calibration": (names.CALIBRATION, lambda arrays: arrays | {"table": arrays["table"] * 1.5}),
    "a station run's calibration": (names.CALIBRATION, lambda _: Run.open("tssm_plus").read(names.CALIBRATION)),
}


@pytest.mark.parametrize(("part", "spoil"), SPOILT.values(), ids=SPOILT)
def test_a_foreign_part_is_refused_though_it_has_no_checksum(part, spoil):
    content = spoil(Run.open("stid_plus").read(part))
    if isinstance(content, dict):
        np.savez(f"stid_plus/{part}", **content)
    else:
        np.save(f"stid_plus/{part}", content)
    with pytest.raises(UserError, match=f"{part} is damaged, or belongs to another run"):
        assert_recorded_forecast(sensorcast.load("stid_plus"), "stid_plus", "recent")


def test_a_stored_run_trains_on_only_under_the_code_that_it_was_trained_with(monkeypatch, capsys):
    words = ["train", "-c", "stid.py", "--gpus", "cpu", "--out", "stid", "--set", "TRAIN.NUM_EPOCHS=3"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("sensorcast.baselines.STID.arch.STID.forward", lambda self, inputs: inputs[:, :6])
        command(*words)
    assert contents(Path("stid")) == contents(STORED / "stid")
    command(*words)
    assert "Resuming after epoch 2" in capsys.readouterr().out
    assert read(Path("stid"), "training.json")["epochs"][:2] == read(STORED / "stid", "training.json")["epochs"]


def test_evaluate_builds_the_model_as_the_stored_run_had_it(capsys):
    changed = ["--set", "MODEL.PARAM.width=16", "DATASET.PARAM.fold={day: 5}"]
    command("evaluate", "-c", "stid_plus.py", "-ckpt", "stid_plus", "--gpus", "cpu", "--out", "again", *changed)
    found, recorded = (read(Path(name), "test_metrics.json")["overall"]["MAE"] for name in ("again", "stid_plus"))
    assert found == pytest.approx(recorded) and "other settings of its model" in capsys.readouterr().err
