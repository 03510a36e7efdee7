import base64
import dataclasses
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import WIDTHS, Line, command, hours, read, tiny_config, tiny_files, tiny_values, using
from matplotlib import dates
from matplotlib.text import Text

from sensorcast.baselines.STID import figures as stid_figures
from sensorcast.baselines.STID.recipe import plus_model
from sensorcast.baselines.TSSM import figures as tssm_figures
from sensorcast.baselines.TSSM.recipe import tssm, tssm_plus
from sensorcast.comparing import compare
from sensorcast.data.clock import Clock
from sensorcast.data.panel import table_panel
from sensorcast.datasets.stations import open_store
from sensorcast.datasets.stations.synthetic import write_store
from sensorcast.errors import UserError
from sensorcast.reporting import chances, curves, examples, labels, report
from sensorcast.reporting.canvas import legend, panels, render, styled
from sensorcast.reporting.forecast import forecast_figure, plot_forecast
from sensorcast.reporting.scored import Scored
from sensorcast.reporting.station_map import station_map
from sensorcast.runners import launch
from sensorcast.runs import Run

NAMES = ["<script>", "=1+1", "a_b&c", "$x^$", "_hidden", "温度", '"><img src=x>']
MODEL = "<b>$m^$</b>"
ZONE = "Asia/Kolkata"
USUAL = {"forecasts", "lead_time", "worst", "learning"}
IDENTITIES = {"node_identities", "time_identities", "weekday_identities"}
CHANCES = {"reliability", "hits_and_false_alarms"}
BRIEF = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 2, "TRAIN.DATA.BATCH_SIZE": 4}

pytestmark = pytest.mark.filterwarnings("error:Glyph", "error::RuntimeWarning:sensorcast.reporting")


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.texts = html, [], []
        self.feed(html)
        self.text = "\n".join(self.texts)
        self.figures = {attributes["id"] for tag, attributes in self.tags if tag == "figure"}

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def after(self, text):
        return self.texts[self.texts.index(text) + 1]


def page(folder):
    return Parsed((folder / "report.html").read_text(encoding="utf-8"))


def reported(folder):
    report(folder)
    return folder


def words(figure):
    return [text.get_text() for text in figure.findobj(Text)]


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


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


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


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    """A real comparison, then given a hostile label, a second protocol, a published row and a failure."""
    folder = tmp_path_factory.mktemp("comparison")
    compare(tiny_files(folder), ["STID", "HI"], folder / "out", seeds=1, gpus="cpu").require_all()

    def extend(facts):
        (group,) = facts["groups"]
        group["rows"][1]["label"] = "_<script>$x^$"
        alone = group["rows"][0] | {"label": "moved", "runs": ["gone"]}
        alone["scores"] = alone["scores"] | {"TMP/MAE": {"mean": 2.5, "std": None}}
        other = {"rows": [alone], "variables": ["TMP"], "columns": ["MAE", "TMP/MAE"]}
        facts["groups"].append(group | other | {"protocol": group["protocol"] | {"horizon": 9}})
        group["published"] = [{"label": "Old (paper)", "scores": {"MAE": 1.5}}]
        facts["failures"] = [{"label": "a_b&c", "seed": 1, "message": "<b>broke</b>", "run": "gone"}]

    edit(folder / "out/comparison.json", extend)
    return reported(folder / "out")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("stid", USUAL | IDENTITIES),
        ("stid_plus", USUAL | IDENTITIES | CHANCES),
        ("stations", USUAL | CHANCES | {"station_map", "past_periods"}),
        ("comparison", {"differences_1", "lead_time_1", "learning_1"}),
    ],
)
def test_a_page_has_its_figures_and_refers_to_nothing_outside(request, kind, expected):
    folder = request.getfixturevalue(kind)
    parsed, files = page(folder), list((folder / "report_figures").iterdir())
    assert parsed.figures == {path.stem for path in files} == expected
    links = [value for _, one in parsed.tags for name, value in one.items() if name in ("src", "href", "srcset")]
    inlined = {"data:image/png;base64," + base64.b64encode(path.read_bytes()).decode() for path in files}
    assert {link for link in links if not link.startswith("#")} == inlined
    assert not {tag for tag, _ in parsed.tags} & {"script", "link", "iframe", "object", "b", "i"}
    assert "url(" not in parsed.html and "@import" not in parsed.html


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
    _, rule, curve = chances.hits_and_false_alarms(scored).figure.axes[0].lines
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
    nodes, *notes = stid_figures.figures(Run.open(train_table(tmp_path, changes, tiny_values(series=2), ["a", "b"])))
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
    facts = read(stations, "run.json")
    facts["stations"]["coordinates"] = [[-17, east, 0] for east in longitudes]
    (block,) = station_map(Scored(Run(stations, facts), "test"))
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
    edit(run / "run.json", lambda facts: facts["config"].update({"MODEL.ARCH": f"{run}/own.py:Line"}))
    (run / "training.json").unlink()
    figures = tmp_path / "out/page_figures"
    figures.mkdir(parents=True)
    (figures / "stale.png").write_bytes(render(panels("")[0], signed=True))
    (figures / "mine.png").write_bytes(render(panels("")[0]))
    with matplotlib.rc_context({"text.usetex": True}):
        command("report", run, "-o", tmp_path / "out/page.html")
    parsed = Parsed((tmp_path / "out/page.html").read_text(encoding="utf-8"))
    assert not (tmp_path / "ran").exists()
    assert parsed.after("MAE") == "undefined"
    assert {path.stem for path in figures.iterdir()} == {"forecasts", "lead_time", "mine"}


def test_an_unfinished_run_says_what_it_lacks(stid, tmp_path):
    shutil.copy(stid / "run.json", tmp_path)
    text = page(reported(tmp_path)).text
    assert "no scores yet" in text and "no trained weights" in text


def test_a_comparison_keeps_protocols_apart_and_shows_what_failed(comparison):
    parsed = page(comparison)
    assert {"Protocol 1: Tiny, 4 steps", "Protocol 2: Tiny, 9 steps", "_<script>$x^$"} <= set(parsed.texts)
    assert float(parsed.after("Old (paper) (published)")) == 1.5
    assert "Temperature (°C) moved 2.500" in " ".join(parsed.text.split())
    assert "a_b&c failed (seed 1): <b>broke</b>" in parsed.text
    assert "The curves leave out moved" in parsed.text and "embed_dim" in parsed.text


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


def long_tables(names, variables=None):
    times = pd.date_range("2024-03-30 20:00", periods=10, freq="h", tz="Europe/Amsterdam")
    levels = {"timestamp": times, "series": names} | ({"variable": variables} if variables else {})
    rows = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    rows["value"] = np.arange(len(rows), dtype=float)
    ahead = rows[rows["timestamp"] >= times[7]].rename(columns={"value": "forecast"})
    return rows[rows["timestamp"] < times[7]], ahead


def test_a_plot_says_how_many_series_it_left_out():
    recent, ahead = long_tables([*NAMES, *"abcdefgh"])
    figure = forecast_figure(recent, ahead.assign(**{"q0.1": 0.0, "q0.9": 200.0, "q0.99": 300.0}))
    assert [axes.get_title("left") for axes in figure.axes][:5] == NAMES[:5] and len(figure.axes) == 12
    assert "3 left out" in figure.get_suptitle()
    assert {"Quantiles 0.1 to 0.99", "Quantiles 0.5 to 0.9", "Time (Europe/Amsterdam)"} <= set(words(figure))
    assert figure.axes[1].lines[1].get_ydata().tolist() == [106, 121, 136]
    np.testing.assert_allclose(np.diff(figure.axes[0].lines[0].get_xdata()), 1 / 24)  # the clocks change here


def test_a_plot_gives_each_station_a_column():
    figure = forecast_figure(*long_tables(["x", "y"], ["TMP", "SLP"]))
    assert [axes.get_title("left")[:6] for axes in figure.axes] == ["x: Tem", "y: Tem", "x: Sea", "y: Sea"]


def test_a_plot_takes_its_format_from_the_suffix(tmp_path):
    recent, ahead = long_tables(["$x^$"])
    for name, start in {"a.PNG": b"\x89PNG", "a.svg": b"<?xml", "a.pdf": b"%PDF"}.items():
        plot_forecast(recent.iloc[:0], ahead, tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    with pytest.raises(UserError, match=r"\.png"):
        plot_forecast(recent, ahead, tmp_path / "a.csv")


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
    assert "script" not in tags and tags.count("img") == len(USUAL | IDENTITIES)
