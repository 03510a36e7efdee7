"""A run's saved example windows against the truth."""

from collections.abc import Callable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sensorcast.reporting.canvas import Chart, legend, panels
from sensorcast.reporting.labels import drawable, series_label, zone_of
from sensorcast.reporting.scored import Scored, unit_of
from sensorcast.reporting.timeline import Timeline, draw_timeline, moment, time_label

Backdrop = Callable[[Axes, Timeline, int, int], list[tuple[Artist, str]]]  # also given the window and the column
MOST_ROWS = 8


def _timeline(scored: Scored, window: int, column: int, direction: bool) -> Timeline:
    found = scored.examples
    inputs, targets = (found[name][window, :, column] for name in ("inputs", "targets"))
    times = scored.run.clock.index(found["times"][window])

    def where_scored(name: str) -> np.ndarray:
        """So that closed hours, and variables that a station lacks, show no forecast."""
        return np.where(np.isnan(targets), np.nan, found[name][window, :, column])

    bands = {"80% interval": (where_scored("low"), where_scored("high"))} if "low" in found else {}
    forecast = times[len(inputs) :], where_scored("prediction")
    return Timeline((times, np.append(inputs, targets)), forecast, bands, direction)


def example_grid(scored: Scored, title: str, backdrop: Backdrop | None = None) -> Figure:
    """A figure called `title`, with a row for each series of `scored` and a column for each window.

    `backdrop` draws more in each panel, and returns its legend entries.
    """
    schema = scored.run.schema
    sites = scored.examples["site"]
    series = scored.examples["series"][:MOST_ROWS]
    height = 1.9 if len(series) > 1 else 2.6
    figure, grid = panels(f"{title}, {scored.words}", len(series) * len(sites), len(sites), height)
    entries = []
    for place, axes in enumerate(grid):
        column, window = divmod(place, len(sites))
        timeline = _timeline(scored, window, column, schema.targets[series[column]].circular)
        entries += draw_timeline(axes, timeline)
        if backdrop:
            entries += backdrop(axes, timeline, window, column)
        if column == 0:
            station = f"Station {drawable(schema.sites[sites[window]], 26)}\n" if schema.sites else ""
            axes.set_title(f"{station}From {moment(timeline.forecast[0][0])}")
        if window == 0:
            axes.set_ylabel(drawable(series_label(schema, series[column]), 24))
        if column == len(series) - 1:
            axes.set_xlabel(time_label(zone_of(schema)))
    figure.align_ylabels()
    legend(figure, entries)
    return figure


def forecasts(scored: Scored) -> Chart:
    """The example windows of `scored`."""
    schema = scored.run.schema
    caption = "Evenly spaced windows, in the data's units. The dotted line is the first step forecast, and a break is "
    caption += "a gap in the data."
    if len(scored.examples["series"]) > MOST_ROWS:
        caption += f" These are the first {MOST_ROWS} of {len(schema.targets):,} variables."
    elif not schema.sites and len(schema.targets) > 1:
        caption += f" Rows run from the series with the largest MAE ({unit_of(scored.run)}) to that with the smallest."
    return Chart("forecasts", example_grid(scored, "Forecasts against the truth"), caption)
