"""Scores against epochs and against lead time, for one run or for many overlaid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sensorcast.data.clock import DAY, HOUR, SHORTEST_MONTH, Clock
from sensorcast.data.schema import Schema
from sensorcast.data.splits import WORDS
from sensorcast.reporting.canvas import GREY, MOST_PANELS, Chart, legend, line_style, panels
from sensorcast.reporting.labels import drawable, variable_label
from sensorcast.reporting.scored import Scored, period_sizes, unit_of
from sensorcast.runs import Run, names

Models = Mapping[str, Sequence[Scored]]  # by label, with a run for each seed
ANGLE_NOTE = "A direction is scored as a plain number here, so 350° against 10° counts as 340°."
SECONDS_IN = {"weeks": 7 * DAY, "days": DAY, "hours": HOUR, "minutes": 60, "seconds": 1}
HOUR_TICKS = (1, 1.2, 2.4, 3, 6, 10)  # so that ticks fall on 6, 12 and 24
MOST_QUANTITIES = 6  # of a fitted table that get a panel each


def _lead_times(clock: Clock, count: int) -> tuple[np.ndarray, str]:
    steps = np.arange(1, count + 1)
    if clock.freq == "B":
        return steps, "business days"
    if clock.seconds >= SHORTEST_MONTH:
        months = round(12 * clock.seconds / (365 * DAY))
        return (steps * months // 12, "years") if months % 12 == 0 else (steps * months, "months")
    unit = next(name for name, size in SECONDS_IN.items() if clock.seconds >= size)
    if unit == "minutes" and clock.seconds * count >= 6 * HOUR:
        unit = "hours"
    return steps * clock.seconds / SECONDS_IN[unit], unit


def _whole_ticks(axes: Axes, label: str, steps: Sequence[float] = (1, 2, 5, 10)) -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=steps, integer=True, min_n_ticks=1))


def lead_axis(axes: Axes, clock: Clock, count: int) -> np.ndarray:
    """Make lead time the x axis of `axes`, and return where the first `count` steps of `clock` lie on it."""
    leads, unit = _lead_times(clock, count)
    if unit == "hours":
        _whole_ticks(axes, "Lead time (hours)", HOUR_TICKS)
    else:
        _whole_ticks(axes, f"Lead time ({unit})")
    return leads


def quantities(schema: Schema) -> dict[str, list[int]]:
    """The places of the series of `schema` that share a unit, under its label."""
    groups: dict[str, list[int]] = {}
    for place, target in enumerate(schema.targets):
        groups.setdefault(variable_label(target), []).append(place)
    return groups


def _lead_panels(run: Run) -> Mapping[str, list[int] | None]:
    """The series in each panel, by its title. None stands for all, in the scores' units."""
    groups = quantities(run.schema)
    if run.has(names.FITTED) and len(groups) <= MOST_QUANTITIES:
        return groups
    if not run.schema.sites:
        return {f"All series ({unit_of(run)})": None}
    return {f"All variables ({unit_of(run)})": None, **dict(list(groups.items())[: MOST_PANELS - 1])}


def _lead_chart(title: str, caption: str, lines: Mapping[str, tuple[Sequence[Scored], int]], from_zero: bool) -> Chart:
    """Each line is the mean of some runs' errors to one power."""
    first = next(iter(lines.values()))[0][0]
    run = first.run
    titles = _lead_panels(run)
    crowded = len(titles) > 1
    figure, grid = panels(f"{title}, {first.words}", len(titles), height=2.6 if crowded else 3.2)
    entries = []
    for axes, (name, series) in zip(grid, titles.items(), strict=True):
        leads = lead_axis(axes, run.clock, len(first.errors["count"]))
        for place, (label, (runs, power)) in enumerate(lines.items()):
            errors = np.mean([one.by_lead(series, power) for one in runs], axis=0)
            look = line_style(place, len(leads) * (2 if crowded else 1))
            entries.append((axes.plot(leads, errors, **look)[0], drawable(label, 50)))
        axes.set(title=drawable(name, 40), ylabel="Error" if series is None else "Error (data's units)")
        if from_zero:
            axes.set_ylim(0, 1.04 * axes.get_ylim()[1])
    legend(figure, entries)
    return Chart("lead_time", figure, f"{caption} {ANGLE_NOTE}" if run.schema.circular else caption)


def lead_time(scored: Scored) -> Chart:
    """The MAE and RMSE of `scored` at each lead."""
    caption = "Each point pools every scored window at that lead."
    return _lead_chart("Error by lead time", caption, {"MAE": ([scored], 1), "RMSE": ([scored], 2)}, True)


def lead_times(models: Models) -> Chart:
    """The MAE of each of `models` at each lead."""
    lines = {label: (runs, 1) for label, runs in models.items()}
    return _lead_chart("MAE by lead time", "Each line is a model's mean over seeds.", lines, False)


def _by_epoch(training: Mapping[str, Any] | None, key: str) -> np.ndarray:
    """(2, point): the epochs that recorded `key`, and its values."""
    epochs = training["epochs"] if training else []
    return np.array([(one["epoch"], one[key]) for one in epochs if one.get(key) is not None]).reshape(-1, 2).T


def _scaled(run: Run) -> str:
    """A loss or a metric may be in any unit, so only this much is known."""
    return "" if run.config.SCALER.PARAM.rescale else f" ({unit_of(run)})"


def learning(run: Run) -> list[Chart]:
    """The learning curves of `run`, if it took gradient steps for more than one epoch."""
    training = run.get(names.TRAINING)
    if _by_epoch(training, "train_loss").shape[1] < 2:
        return []
    target = run.config.METRICS.TARGET
    titles = {"loss": "Loss", target: drawable(target)}
    keys = [key for key in titles if any(_by_epoch(training, f"{split}_{key}").size for split in WORDS)]
    figure, grid = panels("Learning curves", len(keys))
    entries = []
    for axes, key in zip(grid, keys, strict=True):
        for place, (split, word) in enumerate(WORDS.items()):
            epochs, values = _by_epoch(training, f"{split}_{key}")
            if len(epochs):
                entries.append((axes.plot(epochs, values, **line_style(place, len(epochs)))[0], word.capitalize()))
        if training["best_epoch"]:
            entries.append((axes.axvline(training["best_epoch"], color=GREY, linestyle=":"), "Epoch kept"))
        axes.set_title(titles[key] + _scaled(run))
        _whole_ticks(axes, "Epoch")
    legend(figure, entries)
    kept = "There is no validation period, so the last epoch's weights are kept."
    if period_sizes(run)["val"]:
        kept = f"The weights of the epoch with the best validation {target} are kept."
    return [Chart("learning", figure, f"{kept} The training loss is a mean over the epoch, while the weights move.")]


def learnings(models: Models) -> list[Chart]:
    """The validation curves of `models`. Each has the same colour here as in `lead_times`."""
    first = next(iter(models.values()))[0].run
    target = first.config.METRICS.TARGET
    figure, (axes,) = panels(f"Validation {drawable(target)} during training", height=3.2)
    entries = []
    for place, (label, runs) in enumerate(models.items()):
        for training in (one.run.get(names.TRAINING) for one in runs):
            epochs, values = _by_epoch(training, f"val_{target}")
            if len(epochs) and _by_epoch(training, "train_loss").size:
                line = axes.plot(epochs, values, linewidth=1.2, **line_style(place, len(epochs)))[0]
                entries.append((line, drawable(label, 50)))
    axes.set_ylabel(drawable(target) + _scaled(first))
    _whole_ticks(axes, "Epoch")
    legend(figure, entries)
    caption = "One line for each seed. Models that take no gradient steps, or borrow their weights, have none."
    return [Chart("learning", figure, caption)] if entries else []
