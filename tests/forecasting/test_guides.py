"""The guides to `fit` and `predict`, run as they are written on generated data, and what the explanations recover."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, read
from shops import PER_DEGREE, PER_OFFER, ROLES, shops

import sensorcast

DOCS = Path(__file__).parents[2] / "docs"
BRIEFLY = ["--set", "TRAIN.NUM_EPOCHS=1", "TRAIN.STEPS_PER_EPOCH=5"]


def follow(page, more_words=None, **names):
    """Run each block of a page. `more_words` are added to the commands that they are listed under."""
    text = (DOCS / page).read_text(encoding="utf-8")
    for language, block in re.findall(r"```(bash|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, dict(names))
            continue
        for line in block.replace("\\\n", " ").splitlines():
            program, *words = shlex.split(line)
            assert program == "sensorcast"
            command(*words, *(more_words or {}).get(words[0], []))
    return text


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = follow("tutorial.md", {"fit": BRIEFLY})
    header = re.search(r"^timestamp,series,.*$", text, re.MULTILINE)[0]
    assert Path("forecast.csv").read_text().splitlines()[0] == header
    assert Path("forecast.png").exists() and Path("runs/meters/report.html").exists()
    assert read(Path("demo/tssm"), "run.json")["data"]["synthetic"]


def test_the_guide_to_daily_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = shops(48 * 22, ["only"], "30min").rename(columns={"sales": "demand", "heat": "temperature"})
    rows = rows[["time", "demand", "temperature"]]
    files = {
        "history": rows[:-96],
        "today": rows[-96:-48],
        "tomorrow": rows[-48:].drop(columns="demand"),
        "month": rows[-96:],
    }
    for name, table in files.items():
        table.to_csv(f"{name}.csv", index=False)
    follow("daily.md", {"fit": BRIEFLY, "backtest": [*BRIEFLY, "--models", "STID+"]})
    forecast = pd.read_csv(next(Path("forecasts").glob("*.csv")))
    assert {"effect_temperature", "effect_holidays"} <= set(forecast) and len(forecast) == 48
    assert sensorcast.load("run").history.steps == len(rows) - 48
    pooled = pd.read_csv("scores.csv").query("lead == 'all'")
    assert pooled["MAE"].item() == pytest.approx(
        np.abs(forecast["forecast"] - rows["demand"][-48:].to_numpy()).mean(), rel=1e-3
    )


def test_explanations_recover_known_effects():
    per_holiday = -30.0
    sales = shops(3 * 365, ["north", "south", "east", "west"], "D")
    holidays = pd.to_datetime(
        [f"{year}-{day}" for year in (2023, 2024, 2025) for day in ("01-01", "05-01", "10-03", "12-25", "12-26")]
    )
    movable = ["2023-04-07", "2023-04-10", "2023-05-18", "2023-05-29", "2024-03-29", "2024-04-01", "2024-05-09"]
    movable += ["2024-05-20", "2025-04-18", "2025-04-21", "2025-05-29", "2025-06-09"]
    sales["holiday"] = sales["time"].isin(holidays.append(pd.to_datetime(movable)))
    sales["sales"] += per_holiday * sales["holiday"]
    table, end = sales.drop(columns="holiday"), pd.Timestamp("2025-04-01")
    forecaster = sensorcast.fit(table[table["time"] < end], 7, holidays="DE", **ROLES)
    origins = pd.date_range(end, periods=28, freq="7D")
    found = pd.concat(forecaster.predict(table, origin=origin, explain=True) for origin in origins)
    found = found.merge(sales, left_on=["timestamp", "series"], right_on=["time", "shop"])
    assert np.polyfit(found["heat"], found["effect_heat"], 1)[0] == pytest.approx(PER_DEGREE, rel=0.15)
    assert found.query("offer == 1")["effect_offer"].mean() == pytest.approx(PER_OFFER, rel=0.15)
    assert found.query("holiday")["effect_holidays"].mean() == pytest.approx(per_holiday, rel=0.15)
    assert found["effect_visits"].abs().mean() < 0.05 * PER_OFFER  # it has no effect
