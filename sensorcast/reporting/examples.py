"""A run's saved example windows against the truth."""

from collections.abc import Callable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sensorcast.reporting.canvas import Chart, legend, panels
from sensorcast.reporting.labels import drawable, is_direction, variable_label
from sensorcast.reporting.scored import Scored, zone_of
from sensorcast.reporting.timeline import Timeline, draw_timeline, moment, time_label

Backdrop = Callable[[Axes, Timeline, int, int], list[tuple[Artist, str]]]  # also given the window and the column


def _timeline(scored: Scored, window: int, column: int, direction: bool) -> Timeline:
    found = scored.examples
    inputs, targets, prediction = (found[name][window, :, column] for name in ("inputs", "targets", "prediction"))
    times = scored.run.clock.index(found["times"][window])
    bands = {}
    if "low" in found:
        bands["80% interval"] = found["low"][window, :, column], found["high"][window, :, column]
    return Timeline((times, np.append(inputs, targets)), (times[len(inputs) :], prediction), bands, direction)


def example_grid(scored: Scored, title: str, backdrop: Backdrop | None = None) -> Figure:
    """A row for each series and a column for each window. `backdrop` draws more, and returns its legend entries."""
    run, sites, series = scored.run, scored.examples["site"], scored.examples["series"]
    figure, grid = panels(f"{title}, {scored.words}", len(series) * len(sites), len(sites), 1.9)
    entries = []
    for place, axes in enumerate(grid):
        column, window = divmod(place, len(sites))
        name = run.series[series[column]]
        timeline = _timeline(scored, window, column, bool(run.station_ids) and is_direction(name))
        entries += draw_timeline(axes, timeline)
        entries += backdrop(axes, timeline, window, column) if backdrop else []
        if column == 0:
            station = f"Station {drawable(run.station_ids[sites[window]], 26)}\n" if run.station_ids else ""
            axes.set_title(f"{station}From {moment(timeline.forecast[0][0])}")
        if window == 0:
            label = variable_label(name) if run.station_ids else f"Series {name}" if name.isdigit() else name
            axes.set_ylabel(drawable(label, 24))
        if column == len(series) - 1:
            axes.set_xlabel(time_label(zone_of(run)))
    figure.align_ylabels()
    legend(figure, entries)
    return figure


def forecasts(scored: Scored) -> Chart:
    caption = "Evenly spaced windows, in the data's units. The dotted line is the first step forecast, and a break is "
    caption += "a gap in the data."
    if not scored.run.station_ids and len(scored.run.series) > 1:
        caption += " Rows run from the series with the largest MAE to that with the smallest."
    return Chart("forecasts", example_grid(scored, "Forecasts against the truth"), caption)
