import dataclasses
import os
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import WIDTHS, Line, command, hours, read, tiny_config, tiny_values, using
from matplotlib import dates
from pages import NAMES, Parsed, assert_self_contained, page, reported, words

from sensorcast.baselines.STID import figures as stid_figures
from sensorcast.baselines.STID.recipe import plus_model
from sensorcast.baselines.TSSM import figures as tssm_figures
from sensorcast.baselines.TSSM.recipe import tssm, tssm_plus
from sensorcast.data.clock import Clock
from sensorcast.data.panel import table_panel
from sensorcast.datasets.stations import open_store
from sensorcast.datasets.stations.synthetic import write_store
from sensorcast.errors import UserError
from sensorcast.reporting import chances, curves, examples, labels, report
from sensorcast.reporting.canvas import legend, panels, render, styled
from sensorcast.reporting.scored import Scored
from sensorcast.reporting.station_map import station_map
from sensorcast.runners import launch
from sensorcast.runs import Run, names

MODEL = "<b>$m^$</b>"
ZONE = "Asia/Kolkata"
USUAL = {"forecasts", "lead_time", "worst"}
IDENTITIES = {"node_identities", "time_identities", "weekday_identities"}
CHANCES = {"reliability", "hits_and_false_alarms"}
BRIEF = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 2, "TRAIN.DATA.BATCH_SIZE": 4}

pytestmark = pytest.mark.filterwarnings("error:Glyph", "error::RuntimeWarning:sensorcast.reporting")


def train_table(out, changes, values, names):
    clock = Clock("h", ZONE, first_weekday=4)
    panel = table_panel("<i>Tiny", values, hours(len(values)).to_numpy(), clock, names, synthetic=True)
    return launch.train(tiny_config(changes), out, "cpu", panel)


def train_stations(folder, changes):
    panel = open_store(write_store(folder / "store", stations=3, years=3))
    panel = dataclasses.replace(panel, schema=dataclasses.replace(panel.schema, sites=tuple(NAMES[:3])))
    sparse = {"VAL.STRIDE": 397, "TEST.STRIDE": 397, "SCALER.PARAM.rescale": False, "METRICS.NULL_VAL": None}
    lengths = {"DATASET.PARAM.input_len": 48, "DATASET.PARAM.output_len": 12, "EVAL.HORIZONS": None}
    config = tiny_config({"MODEL.PARAM": {}} | changes | BRIEF | sparse | lengths)
    return launch.train(config, folder / "run", "cpu", panel)


@pytest.fixture(autouse=True)
def style():
    with styled():
        yield


@pytest.fixture(scope="module")
def stid(tmp_path_factory):
    return reported(train_table(tmp_path_factory.mktemp("stid"), {"MODEL.NAME": MODEL}, tiny_values(series=7), NAMES))


@pytest.fixture(scope="module")
def stid_plus(tmp_path_factory):
    changes = plus_model(3600, 6, 4) | BRIEF | {"MODEL.PARAM": {"width": 8, "kernel": "twin"}, "EVAL.SPLITS": ["val"]}
    return reported(train_table(tmp_path_factory.mktemp("plus"), changes, tiny_values(600, 1), ["only"]))


@pytest.fixture(scope="module")
def stations(tmp_path_factory):
    changes = tssm_plus() | {"MODEL.PARAM": {"scans": True}}
    return reported(train_stations(tmp_path_factory.mktemp("stations"), changes))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("stid", USUAL | IDENTITIES | {"learning"}),
        ("stid_plus", (USUAL | IDENTITIES | CHANCES) - {"worst", "node_identities"}),
        ("stations", USUAL | CHANCES | {"station_map", "past_periods"}),
    ],
)
def test_a_page_has_its_figures_and_refers_to_nothing_outside(request, kind, expected):
    assert_self_contained(request.getfixturevalue(kind), expected)


def test_names_stay_text_in_html(stid, stations):
    assert {*NAMES, f"{MODEL} on <i>Tiny", "synthetic data"} <= set(page(stid).texts)
    assert set(NAMES[:3]) <= set(page(stations).texts)


def test_names_stay_text_in_figures(stid):
    nodes = stid_figures.figures(Run.open(stid))[0].figure
    assert set(NAMES[:5]) <= set(words(nodes))
    figure, (axes,) = panels("$x^$")
    legend(figure, [(axes.plot([0, 1])[0], name) for name in NAMES[:5]])
    render(figure)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == NAMES[:5]


def test_a_letter_without_a_font_is_spelt_as_its_code(monkeypatch):
    monkeypatch.setattr(labels, "font_with", lambda letter: None if letter == "温" else labels.FONT)
    assert labels.drawable("Ω温\n") == r"Ω\u6e29 "


def test_the_scores_are_the_runs(stid, stid_plus):
    assert float(page(stid).after("MAE")) == pytest.approx(read(stid, "test_metrics.json")["overall"]["MAE"], 1e-3)
    assert "flatters" in page(stid_plus).text and "flatters" not in page(stid).text


def test_error_by_lead_matches_the_scores(stid, stations):
    mae, rmse = curves.lead_time(Scored(Run.open(stid), "test")).figure.axes[0].lines
    last = read(stid, "test_metrics.json")["horizon_4"]
    assert (*mae.get_xydata()[-1], rmse.get_ydata()[-1]) == pytest.approx((4, last["MAE"], last["RMSE"]))
    pressure = curves.lead_time(Scored(Run.open(stations), "test")).figure.axes[-1]
    table = pd.read_csv(stations / "test_by_lead.csv").query("variable == 'SLP'")
    assert "hPa" in pressure.get_title("left")
    np.testing.assert_allclose(pressure.lines[0].get_ydata(), table["MAE"], rtol=1e-5)


def test_forecasts_are_drawn_at_their_times_in_the_datas_zone(stid):
    scored = Scored(Run.open(stid), "test")
    axes = examples.forecasts(scored).figure.axes[0]
    observed, forecast = axes.lines[:2]
    steps = hours(160).get_indexer(pd.DatetimeIndex(dates.num2date(observed.get_xdata())).round("s").tz_convert(None))
    truth = tiny_values(series=7)[steps, scored.examples["series"][0]]
    np.testing.assert_allclose(np.nan_to_num(observed.get_ydata()), truth, atol=1e-3)
    np.testing.assert_array_equal(forecast.get_xdata(), observed.get_xdata()[6:])
    assert axes.get_title("left").endswith(f"{hours(160)[steps[6]] + pd.Timedelta('5h30min'):%H:%M}")
    assert {tick.minute for tick in dates.num2date(axes.get_xticks())} == {30}  # whole hours in India


def test_the_warning_rule_lies_on_its_curve(stid_plus):
    scored = Scored(Run.open(stid_plus), "val")
    _, rule, curve = chances.hits_and_false_alarms(scored)[0].figure.axes[0].lines
    (false_alarms, hits), points = rule.get_xydata()[0], curve.get_xydata()
    assert hits == scored.metrics["overall"]["warning_hit_rate_90"]
    assert points[[0, -1]].tolist() == [[0, 0], [1, 1]] and 0 < false_alarms < 0.5
    assert points[points[:, 0] < false_alarms][-1, 1] <= hits <= points[points[:, 0] > false_alarms][0, 1]
    assert "80% interval" in words(examples.forecasts(scored).figure)


def test_weekdays_have_their_true_names(stid, monkeypatch):
    run = Run.open(stid)
    model, sunday = run.load_model(), run.clock.calendar(np.array(["2020-01-05T06:00"], "datetime64[s]"))[0, 1]
    with torch.no_grad():
        model.day_in_week_emb[sunday] = 100
    model.node_emb = model.time_in_day_emb = None
    monkeypatch.setattr(Run, "load_model", lambda _: model)
    names = stid_figures.figures(run)[-1].figure.axes[0].texts
    assert max(names, key=lambda name: abs(name.xy[0])).get_text() == "Sun"


def test_identities_may_be_switched_off(tmp_path):
    changes = BRIEF | {"MODEL.PARAM": WIDTHS | {"node_dim": 1, "if_T_i_D": False, "if_D_i_W": False}}
    nodes, *notes = stid_figures.figures(Run.open(train_table(tmp_path, changes, tiny_values(), list("abc"))))
    assert {"a", "b"} <= set(words(nodes.figure))
    assert [note.text.split()[1] for note in notes] == ["time", "weekday"]


def test_past_weeks_are_the_data_of_those_weeks(tmp_path):
    values = 1 + np.arange(900, dtype=np.float32)[:, None]
    run = Run.open(train_table(tmp_path, tssm({"week": 2}) | BRIEF, values, ["ramp"]))
    (chart,) = tssm_figures.figures(run)
    observed, *_, older, newer = (line.get_ydata() for line in chart.figure.axes[0].lines)
    np.testing.assert_allclose([observed - newer, observed - older], np.tile([[168], [336]], 10), atol=0.01)
    assert chart.figure.legends[0].get_texts()[-1].get_text() == "2 weeks before"


@pytest.mark.parametrize(
    ("longitudes", "dots", "widest"), [([179, -179, 178], 3, 5), ([5, None, None], 1, 2), ([None] * 3, 0, 0)]
)
def test_the_map_copes_with_the_date_line_and_unknown_places(stations, longitudes, dots, widest):
    run = Run.open(stations)
    run.facts["stations"]["coordinates"] = [[-17, east, 0] for east in longitudes]
    (block,) = station_map(Scored(run, "test"))
    if dots:
        axes = block.figure.axes[0]
        assert len(axes.collections[0].get_offsets()) == dots and np.ptp(axes.get_xlim()) < widest
    else:
        assert "no coordinates" in block.text


def test_a_users_class_is_not_run_and_undefined_stays_undefined(tmp_path):
    values = tiny_values(series=1)
    values[125:] = 0
    run = train_table(tmp_path / "run", using(Line) | BRIEF, values, ["a"])
    (run / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    facts = read(run, "run.json")
    facts["config"]["MODEL.ARCH"] = f"{run}/own.py:Line"
    Run.open(run).write({names.DESCRIPTION: facts}, remove=[names.TRAINING])
    with matplotlib.rc_context({"text.usetex": True}):
        command("report", run, "-o", tmp_path / "out/page.html")
    parsed = Parsed((tmp_path / "out/page.html").read_text(encoding="utf-8"))
    assert not (tmp_path / "ran").exists()
    assert parsed.after("MAE") == "undefined"
    assert {path.stem for path in (tmp_path / "out/page_figures").iterdir()} == {"forecasts", "lead_time"}


def test_an_unfinished_run_says_what_it_lacks(stid, tmp_path):
    folder = shutil.copytree(stid, tmp_path / "run")
    Run.open(folder).write({}, remove=[*names.FROM_WEIGHTS, *names.CHECKPOINTS])
    text = page(reported(folder)).text
    assert "no scores yet" in text and "no trained weights" in text


def test_mistakes_are_explained(stid, tmp_path):
    (tmp_path / "outer/run").mkdir(parents=True)
    (tmp_path / "outer/run/comparison.json").write_text("[]")
    for arguments, message in [
        ([tmp_path], "neither a run nor a comparison"),
        ([tmp_path / "absent"], "no folder"),
        ([tmp_path / "outer"], "Did you mean .*run"),
        ([tmp_path / "outer/run"], "not in format 1"),
        ([stid, stid / "run.json"], "must end in .html"),
    ]:
        with pytest.raises(UserError, match=message):
            report(*arguments)


def test_chromium_shows_names_as_text(stid, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    off = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path}", *(f"--disable-{one}" for one in off)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    arguments = [browser, *flags, "--dump-dom", (stid / "report.html").as_uri()]
    shown = Parsed(subprocess.run(arguments, capture_output=True, timeout=120, check=True).stdout.decode())
    tags = [tag for tag, _ in shown.tags]
    assert set(NAMES) <= set(shown.texts)
    assert "script" not in tags and tags.count("img") == len(page(stid).figures)
