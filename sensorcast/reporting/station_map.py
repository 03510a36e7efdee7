"""Each station's error, where the station stands."""

import numpy as np

from sensorcast.reporting.blocks import Block, Note
from sensorcast.reporting.canvas import INK, MOST_PANELS, RAMP, WIDTH, Chart, panels, say
from sensorcast.reporting.labels import drawable, variable_label
from sensorcast.reporting.scored import Scored
from sensorcast.reporting.worst import ranked

CROWD = 100  # with more stations, a few outliers must not use up the colours


def _limits(degrees: np.ndarray, least: float) -> tuple[float, float]:
    span = max(float(np.ptp(degrees)), least)
    half = span / 2 + min(0.07 * span, 3)
    middle = (degrees.max() + degrees.min()) / 2
    return middle - half, middle + half


def _longitude(degrees: float, _: object) -> str:
    east = (degrees + 180) % 360 - 180
    return f"{abs(east):g}°{'' if east in (0, -180) else 'E' if east > 0 else 'W'}"


def _latitude(degrees: float, _: object) -> str:
    return f"{abs(degrees):g}°{'' if degrees == 0 else 'N' if degrees > 0 else 'S'}"


def station_map(scored: Scored) -> list[Block]:
    """A map for each variable of `scored`, if it has more than one station."""
    run = scored.run
    if run.coordinates is None or len(run.schema.sites) < 2:
        return []
    placed = np.flatnonzero(np.isfinite(run.coordinates[:, :2]).all(axis=1))
    if not len(placed):
        return [Note("There is no map, because the stations have no coordinates.")]
    north, east = run.coordinates[placed, :2].T
    if np.ptp(east % 360) < np.ptp(east) / 2:  # they lie around the date line
        east = east % 360
    stretch = 1 / np.cos(np.radians(min(abs(north.max() + north.min()) / 2, 70)))
    tall = max(np.ptp(north), 0.45 * np.ptp(east) / stretch, 0.5)
    x = _limits(east, 0.9 * tall * stretch)
    y = np.clip(_limits(north, tall), -90, 90)
    shape = (y[1] - y[0]) * stretch / (x[1] - x[0])
    columns = 2 if shape < 0.7 else 3

    shown = run.schema.targets[: MOST_PANELS - 1]
    layers = dict(zip(map(variable_label, shown), scored.by_station_and_variable.T, strict=False))
    if len(layers) > 1:
        layers = {"All variables (scaled values)": scored.by_station} | layers
    height = 0.72 * WIDTH / columns * shape + 0.5
    figure, grid = panels(f"MAE by station, {scored.words}", len(layers), columns, height)
    crowded = len(placed) > CROWD
    for axes, (title, layer) in zip(grid, layers.items(), strict=True):
        axes.set(title=drawable(title, 40), xlim=x, ylim=y, aspect=stretch)
        axes.locator_params(nbins=7 if columns == 2 else 5, steps=[1, 3, 6, 10] if np.ptp(x) > 90 else [1, 2, 5, 10])
        axes.xaxis.set_major_formatter(_longitude)
        axes.yaxis.set_major_formatter(_latitude)
        errors = layer[placed]
        order = ranked(errors)[::-1]  # the worst are drawn on top
        if not len(order):
            say(axes, "Nothing was scored")
            continue
        low, high = np.percentile(errors[order], [2, 98] if crowded else [0, 100])
        size = float(np.clip(6000 / len(placed), 3, 70))
        edge = 0 if crowded else 0.5
        dots = axes.scatter(east[order], north[order], size, errors[order], cmap=RAMP, linewidths=edge, edgecolors=INK)
        dots.set_clim(low, high)
        figure.colorbar(dots, axes.inset_axes((1.03, 0, 0.04, 1)), extend="both" if crowded else "neither")
    caption = "Each dot is a station, and yellow is worst."
    if crowded:
        caption += " Colours span the 2nd to the 98th percentile."
    if missing := len(run.schema.sites) - len(placed):
        caption += f" Left out for having no coordinates: {missing:,}."
    return [Chart("station_map", figure, caption)]
