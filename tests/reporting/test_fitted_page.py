"""The page of a run that `fit` made, and the files that `report` may replace."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import page, reported

from sensorcast.data.clock import Clock
from sensorcast.data.panel import make_panel, site_coordinates
from sensorcast.data.schema import COORDINATES, Schema, Variable
from sensorcast.errors import UserError
from sensorcast.forecasting.fitting import fit
from sensorcast.reporting import curves, report
from sensorcast.reporting.canvas import styled
from sensorcast.reporting.fitted import Verdict
from sensorcast.reporting.scored import Scored
from sensorcast.runs import Run

STORED = Path(__file__).parents[1] / "stored" / "3edfdf4"
SCALES = np.array([1.0, 3.0, 1000.0])


def walks(steps, sites=1):
    return np.random.default_rng(0).standard_normal((sites, steps, 3)).cumsum(axis=1) * SCALES


def fitted(folder, schema, values, horizon=4, **more):
    times = pd.date_range("2024-01-01", periods=values.shape[1], freq="h").to_numpy()
    fit(make_panel("mine", schema, times, values, **more), horizon, folder, model="ridge")
    return folder


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Random walks, on which the last value is the reference to beat."""
    targets = (Variable("a", quantity="load"), Variable("b", quantity="load"), Variable("c", quantity="cost"))
    inputs = (Variable("sky", "known", categories=("clear", "grey")), Variable("wind", "past"))
    schema = Schema(Clock("h"), targets, inputs, holidays="DE")
    arrays = {variable.name: np.zeros((1, 400, 1)) for variable in inputs}
    return reported(fitted(tmp_path_factory.mktemp("table"), schema, walks(400), inputs=arrays))


def test_it_leads_with_each_quantitys_error_beside_the_best_reference(table):
    scores = pd.DataFrame(Run.open(table).read("fit.json")["scores"])
    texts = [text for text in page(table).texts if text]
    for label, rows in {"load, mean of 2 series": ["a", "b"], "cost": ["c"]}.items():
        own, reference = texts[texts.index(f"MAE of {label}") + 1 :][:2]
        assert float(own.replace(",", "")) == pytest.approx(scores.loc[rows, "ridge"].mean(), 1e-3)
        assert float(reference.removeprefix("Last value: ").replace(",", "")) == pytest.approx(
            scores.loc[rows, "last value"].mean(), 1e-3
        )
    multiple = np.exp(np.log(scores["ridge"] / scores["last value"]).mean())
    assert page(table).after("Times the last value's error") == f"{multiple:.2f}"
    assert "scaled" not in " ".join(texts[texts.index("MAE of cost") - 5 : texts.index("The role of each column")])


def test_error_by_lead_is_in_the_datas_units(table):
    run = Run.open(table)
    with styled():
        load, cost = curves.lead_time(Scored(run, "test")).figure.axes
    assert load.get_title("left") == "load"
    assert cost.lines[0].get_ydata().mean() == pytest.approx(run.read("fit.json")["scores"]["ridge"]["c"])


def test_it_gives_each_columns_role_and_says_which_weights_were_scored(table):
    parsed = page(table)
    assert parsed.after("sky").startswith("Known") and parsed.after("wind").startswith("Past")
    assert parsed.after("load") == "Forecast" and "Holidays of DE" in parsed.texts
    assert "only from the data before 2024-01-1" in parsed.text and "every row up to 2024-01-17 15:00" in parsed.text


def test_stations_may_measure_anything(tmp_path):
    targets = (Variable("PM2.5", unit="µg/m³"), Variable("wd", quantity="Bearing", circular=True), Variable("TMP"))
    schema = Schema(Clock("h"), targets, static=tuple(Variable(x, "static") for x in COORDINATES), sites=("x", "y"))
    places = site_coordinates(np.array([[40.0, 116.0, 0.0], [40.5, 116.5, 0.0]]))
    parsed = page(reported(fitted(tmp_path, schema, walks(300, 2), static=places)))
    assert {"MAE of PM2.5 (µg/m³)", "MAE of Bearing", "MAE of TMP"} <= set(parsed.texts)
    assert "station_map" in parsed.figures and "350°" in parsed.text
    assert "UTC" not in parsed.text and "°C" not in parsed.text


@pytest.mark.parametrize(
    ("steps", "said", "figures"),
    [
        (14, ["On the validation period", "flatters the model", "no test period"], {"forecasts", "lead_time"}),
        (9, ["No data was held out", "no validation or test period"], set()),
    ],
)
def test_short_data_of_one_series(steps, said, figures, tmp_path):
    parsed = page(reported(fitted(tmp_path, Schema(Clock("h"), (Variable("a"),)), walks(steps)[..., :1])))
    assert all(words in parsed.text for words in said)
    assert parsed.figures == figures


def test_a_fit_of_the_first_release_has_a_verdict():
    run = Run.open(STORED / "fit")
    verdict = Verdict.of(run, Scored.splits(run))
    assert "STID+ beats the seasonal repeat on 1 of 3 series, with 1.02 times" in verdict.sentence()


def test_a_page_replaces_only_a_page_of_ours(table, tmp_path):
    path = tmp_path / "page.html"
    figures = tmp_path / "page_figures"
    path.write_text("<html>my notes on the sensorcast report</html>")
    with pytest.raises(UserError, match="not an earlier output"):
        report(table, path)
    assert "my notes" in path.read_text() and not figures.exists()

    unsigned = page(table).html.replace('<meta name="generator" content="sensorcast report">\n', "")
    path.write_text(unsigned.replace('id="worst"', 'id="stale"'), encoding="utf-8")  # as the first release wrote it
    figures.mkdir()
    (figures / "worst.png").write_bytes(b"mine")
    with pytest.raises(UserError, match=r"worst\.png is not an earlier output"):
        report(table, path)
    (figures / "worst.png").rename(figures / "mine.png")

    for name in ("stale.png", "my copy.png"):
        shutil.copy(table / "report_figures/worst.png", figures / name)
    path.chmod(0o640)
    os.link(path, tmp_path / "linked.html")
    report(table, path)
    assert (tmp_path / "linked.html").read_bytes() == (table / "report.html").read_bytes()
    assert path.stat().st_mode & 0o777 == 0o640
    assert {one.stem for one in figures.iterdir()} == page(table).figures | {"mine", "my copy"}
