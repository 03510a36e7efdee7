"""The picture that `predict --plot` draws."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sensorcast.data.clock import Clock
from sensorcast.data.schema import Schema
from sensorcast.errors import UserError
from sensorcast.files import output_file, require_replaceable
from sensorcast.forecasting.explaining import EFFECT
from sensorcast.reporting.canvas import COLOURS, GREY, MOST_PANELS, SIGNATURES, legend, panels, render, styled
from sensorcast.reporting.labels import drawable, series_label, zone_of
from sensorcast.reporting.own_files import is_our_picture
from sensorcast.reporting.timeline import Curve, Timeline, draw_curve, draw_timeline, moment, time_label

QUANTILE = re.compile(r"q(0?\.\d+)")
MOST_EXPLAINED = 6  # panels, when each has its effects below it
EFFECT_COLOURS = COLOURS[1:]  # the first is the forecast's
Entries = list[tuple[Artist, str]]


def image_kind(path: str | Path) -> str:
    """The format that the suffix of `path` asks for."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in SIGNATURES:
        raise UserError(f"Cannot draw to {path}. End its name with one of .{', .'.join(SIGNATURES)}.")
    return kind


def require_drawable(path: Path) -> None:
    """Refuse a `path` that names no kind of picture, or that holds a file which is not an earlier picture of ours."""
    image_kind(path)
    require_replaceable(path, is_our_picture)


def _curve(rows: pd.DataFrame, column: str) -> Curve:
    return pd.DatetimeIndex(rows.index), rows[column].to_numpy(float, na_value=np.nan)


def _every_step(times: pd.DatetimeIndex, clock: Clock) -> pd.DatetimeIndex:
    """From the first of `times` to the last. A forecast has no rows for closed hours, and lines must break there."""
    instants = (times.tz_convert(None) if times.tz else times).to_numpy().astype("datetime64[s]")
    steps = int(np.ptp(instants).astype(np.int64)) // clock.seconds
    spare = 2 + steps // 10  # months vary in length
    grid = clock.around(instants.min(), 1, steps + spare)
    return clock.index(grid[grid <= instants.max()])


def _bands(rows: pd.DataFrame) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Quantiles paired from the outside in. One that has no partner is paired with the forecast, the median."""
    columns = {float(found[1]): found[0] for name in rows if (found := QUANTILE.fullmatch(str(name)))}
    columns[0.5] = "forecast"
    lows = sorted(level for level in columns if level < 0.5)
    highs = sorted((level for level in columns if level > 0.5), reverse=True)
    bands = {}
    for rank in range(max(len(lows), len(highs))):
        low, high = (side[rank] if rank < len(side) else 0.5 for side in (lows, highs))
        label = f"{100 * (high - low):g}% interval" if np.isclose(low + high, 1) else f"Quantiles {low:g} to {high:g}"
        bands[label] = _curve(rows, columns[low])[1], _curve(rows, columns[high])[1]
    return bands


def _largest_effects(forecast: pd.DataFrame, keys: list[str]) -> list[str]:
    """The columns of effects, by their mean share of all that moved a series. `keys` tell the series apart."""
    effects = [name for name in forecast if str(name).startswith(EFFECT)]
    if not effects:
        return []
    sizes = forecast[effects].abs().groupby([forecast[key] for key in keys], observed=True).sum()
    shares = sizes.div(sizes.sum(axis=1), axis=0).mean()
    return list(shares.sort_values(ascending=False, kind="stable").index)


def _strip_below(axes: Axes) -> Axes:
    """Give the lower part of a panel to a new one with the same time axis."""
    place = axes.get_subplotspec()
    assert place is not None
    parts = place.subgridspec(2, 1, height_ratios=(5, 3))
    axes.set_subplotspec(parts[0])
    axes.tick_params(labelbottom=False)
    return axes.figure.add_subplot(parts[1], sharex=axes)


def _draw_effects(axes: Axes, rows: pd.DataFrame, effects: list[str]) -> Entries:
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set_ylabel("Moved by")
    entries = []
    for name, colour in zip(effects, EFFECT_COLOURS, strict=False):
        line = draw_curve(axes, _curve(rows, name), False, color=colour, linewidth=1.4)
        entries.append((line, f"Effect of {drawable(name.removeprefix(EFFECT))}"))
    return entries


def _columns(count: int) -> int:
    if count <= 3:
        return 1
    return 2 if count <= 8 else 3


def forecast_figure(recent: pd.DataFrame, forecast: pd.DataFrame, schema: Schema) -> Figure:
    """The figure that `plot_forecast` saves. It takes the same arguments."""
    if forecast.empty:
        raise UserError("The forecast has no rows, so there is nothing to draw.")
    keys = ["series", "variable"] if schema.sites else ["series"]
    effects = _largest_effects(forecast, keys)
    most = MOST_EXPLAINED if effects else MOST_PANELS
    names = forecast["series"].unique()
    every_variable = list(forecast["variable"].unique()) if schema.sites else []
    variables = every_variable[:most]
    shown = names[: most // max(len(variables), 1)]
    past, ahead = (
        dict(iter(rows[rows["series"].isin(shown)].set_index("timestamp").groupby(keys, sort=False, observed=True)))
        for rows in (recent, forecast)
    )
    horizon = _every_step(pd.DatetimeIndex(forecast["timestamp"]), schema.clock)

    title = f"Forecast from {moment(horizon[0])}"
    if left := len(names) - len(shown):
        noun = "stations" if schema.sites else "series"
        title += f": the first {len(shown)} of {len(names):,} {noun} ({left:,} left out)"
    if len(variables) < len(every_variable):
        title += f"; {len(variables)} of {len(every_variable):,} variables"
    if len(effects) > len(EFFECT_COLOURS):
        title += f"; the {len(EFFECT_COLOURS)} largest of {len(effects)} effects"
    # Each station has a column, so that a variable lies in a row.
    order = [(name, variable) for variable in variables for name in shown] or [(name,) for name in shown]
    columns = len(shown) if len(variables) > 1 and len(shown) > 1 else _columns(len(order))
    height = 3.4 if len(order) == 1 else 2.1
    figure, grid = panels(title, len(order), columns, 1.5 * height if effects else height)

    entries = []
    places = {name: place for place, name in enumerate(schema.series)}
    for position, (axes, key) in enumerate(zip(grid, order, strict=True)):
        if key not in ahead:  # the station does not measure it
            axes.set_visible(False)
            continue
        place = places[str(key[-1])]
        label = drawable(series_label(schema, place))
        axes.set_title(f"{drawable(key[0])}: {label}" if schema.sites else label)
        rows = ahead[key].reindex(horizon)
        before = past.get(key, recent.set_index("timestamp").iloc[:0]).sort_index()
        curves = _curve(before, "value"), _curve(rows, "forecast")
        entries += draw_timeline(axes, Timeline(*curves, _bands(rows), schema.targets[place].circular))
        lowest = axes
        if effects:
            lowest = _strip_below(axes)
            entries += _draw_effects(lowest, rows, effects)
        if position >= len(order) - columns:
            lowest.set_xlabel(time_label(zone_of(schema)))
    figure.align_ylabels()
    legend(figure, entries)
    return figure


def plot_forecast(recent: pd.DataFrame, forecast: pd.DataFrame, path: str | Path, schema: Schema) -> None:
    """Draw the first few series to an image file.

    Args:
        recent: A long table with `timestamp`, `series`, for stations `variable`, and `value`.
        forecast: What `predict` gave. Its quantiles become bands, and its effects a strip under each panel.
        path: The file, whose suffix chooses the format.
        schema: What was forecast.
    """
    path = Path(path)
    require_drawable(path)
    with styled():
        image = render(forecast_figure(recent, forecast, schema), image_kind(path))
    with output_file(path) as scratch:
        scratch.write_bytes(image)
