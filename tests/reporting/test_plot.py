"""The picture of `predict --plot`."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pages import NAMES, words

from sensorcast.data.clock import Clock
from sensorcast.data.schema import Schema, Variable
from sensorcast.errors import UserError
from sensorcast.reporting.canvas import STYLE, WIDTH, styled
from sensorcast.reporting.forecast import forecast_figure, plot_forecast, require_drawable

ZONE = "Europe/Amsterdam"
BEARING = Variable("wd", quantity="Bearing", circular=True)
STARTS = {"PNG": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF", "jpg": b"\xff\xd8", "webp": b"RIFF"}


@pytest.fixture(autouse=True)
def style():
    with styled():
        yield


def long_tables(names, variables=None, steps=10):
    """Seven recent rows of each series, the forecast that follows, and their schema."""
    times = pd.date_range("2024-03-30 20:00", periods=steps, freq="h", tz=ZONE)
    levels = {"timestamp": times, "series": names}
    schema = Schema(Clock("h", ZONE), tuple(Variable(str(name)) for name in names))
    if variables:
        levels["variable"] = [variable.name for variable in variables]
        schema = Schema(schema.clock, tuple(variables), sites=tuple(names))
    rows = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    rows["value"] = np.arange(len(rows), dtype=float)
    ahead = rows[rows["timestamp"] >= times[7]].rename(columns={"value": "forecast"})
    return rows[rows["timestamp"] < times[7]], ahead, schema


def test_a_plot_says_how_many_series_it_left_out():
    recent, ahead, schema = long_tables([*NAMES, *"abcdefgh"])
    figure = forecast_figure(recent, ahead.assign(**{"q0.1": 0.0, "q0.9": 200.0, "q0.99": 300.0}), schema)
    assert [axes.get_title("left") for axes in figure.axes][:5] == NAMES[:5] and len(figure.axes) == 12
    assert "3 left out" in figure.get_suptitle()
    assert {"Quantiles 0.1 to 0.99", "Quantiles 0.5 to 0.9", "Time (Europe/Amsterdam)"} <= set(words(figure))
    assert figure.axes[1].lines[1].get_ydata().tolist() == [106, 121, 136]
    np.testing.assert_allclose(np.diff(figure.axes[0].lines[0].get_xdata()), 1 / 24)  # the clocks change here


def test_a_plot_gives_each_station_a_column():
    figure = forecast_figure(*long_tables(["x", "y"], [Variable("PM2.5", unit="µg/m³"), BEARING]))
    titles = [axes.get_title("left") for axes in figure.axes]
    assert titles == ["x: PM2.5 (µg/m³)", "y: PM2.5 (µg/m³)", "x: Bearing", "y: Bearing"]
    assert [axes.lines[1].get_linestyle() for axes in figure.axes] == ["-", "-", "None", "None"]


def test_a_variable_that_a_station_lacks_leaves_its_place_empty():
    recent, ahead, schema = long_tables(["x", "y"], [Variable("a"), Variable("b")])
    figure = forecast_figure(recent, ahead.query("series == 'y' or variable == 'b'").sort_values("series"), schema)
    assert [axes.get_title("left") for axes in figure.axes if axes.get_visible()] == ["x: b", "y: b", "y: a"]


def test_closed_hours_are_gaps():
    recent, ahead, schema = long_tables([7], steps=14)
    ahead = ahead.assign(**{"q0.1": 0.0, "q0.9": 20.0}).drop([9, 10, 11])
    (axes,) = forecast_figure(recent, ahead, schema).axes
    np.testing.assert_array_equal(axes.lines[1].get_ydata(), [7, 8, np.nan, np.nan, np.nan, 12, 13])
    assert len(axes.collections[0].get_paths()) == 2


def test_the_largest_effects_are_drawn_under_each_series():
    recent, ahead, schema = long_tables(["a", "b"])
    effects = {f"effect_{name}": size * ahead["forecast"] for size, name in enumerate("uvwxyz")}
    figure = forecast_figure(recent, ahead.assign(**effects), schema)
    first, second, _, under_second = figure.axes
    assert under_second.get_shared_x_axes().joined(under_second, second) and first.get_title("left") == "a"
    assert under_second.lines[1].get_ydata().tolist() == [75, 85, 95]
    assert [text for text in words(figure) if text.startswith("Effect")] == [f"Effect of {name}" for name in "zyxwv"]
    assert "5 largest of 6 effects" in figure.get_suptitle()


@pytest.mark.parametrize("suffix", STARTS)
def test_a_plot_replaces_only_a_picture_of_ours(suffix, tmp_path):
    recent, ahead, schema = long_tables(["$x^$"])
    path = tmp_path / f"a.{suffix}"
    forecast_figure(recent, ahead, schema).savefig(path)  # unsigned, as the first release saved it
    path.chmod(0o640)
    (tmp_path / f"link.{suffix}").symlink_to(path)
    plot_forecast(recent.iloc[:0], ahead, tmp_path / f"link.{suffix}", schema)
    assert path.read_bytes().startswith(STARTS[suffix]) and b"sensorcast" in path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o640
    require_drawable(path)

    theirs = Figure((WIDTH, 1))
    theirs.suptitle("Forecast from my own script", x=0.005, ha="left", color="black")
    theirs.savefig(path, dpi=STYLE["savefig.dpi"])
    for content in (path.read_bytes(), b"notes"):
        path.write_bytes(content)
        with pytest.raises(UserError, match="not an earlier output"):
            plot_forecast(recent, ahead, path, schema)
        assert path.read_bytes() == content


def test_a_plot_needs_the_suffix_of_a_picture(tmp_path):
    with pytest.raises(UserError, match=r"\.png"):
        require_drawable(tmp_path / "a.csv")
