"""The picture that `predict --plot` draws."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sensorcast.errors import UserError
from sensorcast.files import output_file
from sensorcast.reporting.canvas import legend, panels, render, styled
from sensorcast.reporting.labels import drawable, is_direction, variable_label
from sensorcast.reporting.timeline import Curve, Timeline, draw_timeline, moment, time_label

MOST_PANELS = 12
SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")
QUANTILE = re.compile(r"q(0?\.\d+)")


def image_kind(path: str | Path) -> str:
    """The format that a file's suffix asks for."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"Cannot draw to {path}. End its name with one of {', '.join(SUFFIXES)}.")
    return suffix[1:]


def require_drawable(path: Path) -> None:
    image_kind(path)


def _curve(rows: pd.DataFrame, column: str) -> Curve:
    return pd.DatetimeIndex(rows["timestamp"]), rows[column].to_numpy(float, na_value=np.nan)


def _bands(rows: pd.DataFrame) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Quantiles paired from the outside in. One that has no partner is paired with the forecast, the median."""
    levels = {float(found[1]): found[0] for name in rows if (found := QUANTILE.fullmatch(str(name)))}
    lows, highs = sorted(x for x in levels if x < 0.5), sorted((x for x in levels if x > 0.5), reverse=True)
    levels[0.5], bands = "forecast", {}
    for rank in range(max(len(lows), len(highs))):
        low, high = (side[rank] if rank < len(side) else 0.5 for side in (lows, highs))
        label = f"{100 * (high - low):g}% interval" if np.isclose(low + high, 1) else f"Quantiles {low:g} to {high:g}"
        bands[label] = _curve(rows, levels[low])[1], _curve(rows, levels[high])[1]
    return bands


def forecast_figure(recent: pd.DataFrame, forecast: pd.DataFrame) -> Figure:
    if forecast.empty:
        raise UserError("The forecast has no rows, so there is nothing to draw.")
    names, stations = forecast["series"].unique(), "variable" in forecast
    each = forecast["variable"].nunique() if stations else 1
    shown = names[: max(1, MOST_PANELS // each)]
    recent, forecast = (rows[rows["series"].isin(shown)] for rows in (recent, forecast))
    keys = ["series", "variable"] if stations else ["series"]
    past = dict(iter(recent.groupby(keys, sort=False, observed=True)))
    ahead = dict(iter(forecast.groupby(keys, sort=False, observed=True)))

    start = pd.DatetimeIndex(forecast["timestamp"]).min()
    title = f"Forecast from {moment(start)}"
    if left := len(names) - len(shown):
        title += f": the first {len(shown)} of {len(names):,} series ({left:,} left out)"
    columns = len(shown) if stations else 1 if len(ahead) <= 3 else 2 if len(ahead) <= 8 else 3
    figure, grid = panels(title, len(ahead), columns, 3.4 if len(ahead) == 1 else 2.1)
    # Each station has a column, so that a variable lies in a row.
    order = sorted(ahead, key=lambda key: list(forecast["variable"].unique()).index(key[1])) if stations else ahead
    entries = []
    for axes, key in zip(grid, order, strict=True):
        rows, before = (table.sort_values("timestamp") for table in (ahead[key], past.get(key, recent.iloc[:0])))
        direction = stations and is_direction(key[1])
        timeline = Timeline(_curve(before, "value"), _curve(rows, "forecast"), _bands(rows), direction)
        entries += draw_timeline(axes, timeline)
        axes.set_title(drawable(key[0]) + (f": {drawable(variable_label(key[1]))}" if stations else ""))
    for axes in grid[-columns:]:
        axes.set_xlabel(time_label(start.tz))
    legend(figure, entries)
    return figure


def plot_forecast(recent: pd.DataFrame, forecast: pd.DataFrame, path: str | Path) -> None:
    """Draw the first few series to an image file.

    Both tables are long, with `timestamp`, `series` and, for stations, `variable`. `recent` has `value`, and `forecast`
    has `forecast` and perhaps quantiles such as `q0.1`.
    """
    kind = image_kind(path)
    with styled():
        image = render(forecast_figure(recent, forecast), kind)
    with output_file(Path(path)) as scratch:
        scratch.write_bytes(image)
