"""The report's figure for TSSM and TSSM+: a forecast beside the past periods that it was made from."""

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sensorcast.reading.names import count
from sensorcast.reporting.blocks import Block, Note
from sensorcast.reporting.canvas import Chart
from sensorcast.reporting.examples import example_grid
from sensorcast.reporting.scored import Scored
from sensorcast.reporting.timeline import Timeline, draw_curve
from sensorcast.runs import Run


def figures(run: Run) -> list[Block]:
    splits, fold = Scored.splits(run), run.framing.fold
    if not splits:
        return []
    if "history" not in splits[0].examples:
        return [Note("With these settings the model reads no rows of past periods, so there are none to draw.")]
    history = splits[0].examples["history"]  # (window, row, step, series), oldest row first
    ages = [(lag, rows, period) for period, rows in fold.items() for lag in range(rows, 0, -1)]

    def draw_past(axes: Axes, timeline: Timeline, window: int, column: int) -> list[tuple[Artist, str]]:
        times, entries = timeline.observed[0][: history.shape[2]], []
        for values, (lag, rows, period) in zip(history[window, :, :, column], ages, strict=True):
            if np.isfinite(values).any():
                colour = colormaps["Oranges"](0.7 - 0.45 * (lag - 1) / max(rows - 1, 1))
                line = draw_curve(axes, (times, values), timeline.direction, color=colour, linewidth=0.8)
                if lag in (1, rows) and not timeline.direction:
                    entries.append((line, f"{count(lag, period)} before"))
        return entries[::-1]

    periods = " and ".join(f"{period}s" for period in fold)
    caption = f"Orange lines are the same window in past {periods}, as the model was given them. Older ones are paler."
    return [Chart("past_periods", example_grid(splits[0], f"Forecasts against past {periods}", draw_past), caption)]
