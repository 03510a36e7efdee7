"""One forecast on a time axis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from sensorcast.reporting.canvas import BLUE, GREY, INK

Curve = tuple[pd.DatetimeIndex, np.ndarray]


@dataclass(frozen=True)
class Timeline:
    observed: Curve
    forecast: Curve
    bands: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # label: bounds, widest first
    direction: bool = False  # degrees wrap around, so they are drawn as dots


def days_of(times: pd.DatetimeIndex) -> np.ndarray:
    """`times` on the x axis. It is real time, so that a line runs straight on where clocks change."""
    return dates.date2num((times.tz_convert(None) if times.tz else times).to_numpy())


def _tint(strength: float) -> np.ndarray:
    """Opaque, so that nested bands keep the shades that the legend shows."""
    return 1 - strength * (1 - np.array(to_rgb(BLUE)))


def _alone(values: np.ndarray) -> np.ndarray:
    """The values between two gaps, which neither a line nor a band can show."""
    known = np.pad(np.isfinite(values), 1)
    return known[1:-1] & ~known[:-2] & ~known[2:]


def draw_curve(axes: Axes, curve: Curve, direction: bool, **look: Any) -> Artist:
    """Draw `curve` in `axes` with Matplotlib's arguments `look`: as dots if it is a `direction`, or else as a line."""
    times, values = curve
    alone = _alone(values)
    if direction:
        look |= {"linestyle": "none", "marker": "o", "markersize": 2.2}
    elif alone.any():
        look |= {"marker": "o", "markersize": 3, "markevery": alone.tolist()}
    return axes.plot(days_of(times), values, **look)[0]


def draw_timeline(axes: Axes, timeline: Timeline) -> list[tuple[Artist, str]]:
    """Draw `timeline` in `axes`, and return the legend's entries."""
    times = timeline.forecast[0]
    direction = timeline.direction
    days = days_of(times)
    entries = [
        (draw_curve(axes, timeline.observed, direction, color=INK, linewidth=1.1, zorder=3), "Observed"),
        (draw_curve(axes, timeline.forecast, direction, color=BLUE, linewidth=2, zorder=4), "Forecast"),
    ]
    for rank, (label, bounds) in enumerate(timeline.bands.items()):
        shade: dict[str, Any] = {"color": _tint(0.2 + 0.4 * rank / len(timeline.bands)), "zorder": 0.4}
        entries.append((axes.fill_between(days, *bounds, linewidth=0, **shade), label))
        if (alone := _alone(bounds[0])).any():
            axes.vlines(days[alone], bounds[0][alone], bounds[1][alone], linewidth=7, **shade)
    axes.axvline(days[0], color=GREY, linewidth=0.8, linestyle=":")
    # Ticks on round days of the month would collide where one month meets the next.
    round_ticks = not 4 <= np.ptp(axes.get_xlim()) <= 90
    locator = dates.AutoDateLocator(times.tz, minticks=3, maxticks=6, interval_multiples=round_ticks)
    locator.intervald[dates.HOURLY] = [1, 2, 3, 6, 12, 24]
    axes.xaxis.set_major_locator(locator)
    formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
    zeros = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    axes.xaxis.set_major_formatter(
        dates.ConciseDateFormatter(locator, times.tz, formats, zero_formats=zeros, show_offset=False)
    )
    if direction:
        axes.set(ylim=(-15, 375), yticks=range(0, 361, 90))
    return [] if direction and len(axes.figure.axes) > 1 else entries


def moment(time: pd.Timestamp) -> str:
    """`time` in words."""
    return f"{time:%a %d %b %Y, %H:%M}".removesuffix(", 00:00")


def time_label(zone: object) -> str:
    """The label of a time axis in `zone`, which may be None."""
    return f"Time ({zone})" if zone else "Time"
