"""Scores against epochs and against lead time, for one run or for many overlaid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sensorcast.data.clock import DAY, Clock
from sensorcast.data.splits import WORDS
from sensorcast.reporting.canvas import GREY, Chart, legend, line_style, panels
from sensorcast.reporting.labels import drawable, variable_label
from sensorcast.reporting.scored import Scored, training_of, unit_of
from sensorcast.runs import Run

Models = Mapping[str, Sequence[Scored]]  # by label, with a run for each seed
DIRECTION_NOTE = " Wind direction is scored as a plain number here, so 350° against 10° counts as 340°."


def _lead_times(clock: Clock, count: int) -> tuple[np.ndarray, str]:
    steps = np.arange(1, count + 1)
    if clock.freq == "B" or clock.seconds >= 28 * DAY:
        return steps, "business days" if clock.freq == "B" else "months"
    sizes = {"weeks": 7 * DAY, "days": DAY, "hours": 3600, "minutes": 60, "seconds": 1}
    unit = next(name for name, size in sizes.items() if clock.seconds >= size)
    unit = "hours" if unit == "minutes" and clock.seconds * count >= 6 * 3600 else unit
    return steps * clock.seconds / sizes[unit], unit


def _whole_ticks(axes: Axes, label: str, steps: Sequence[float] = (1, 2, 5, 10)) -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=steps, integer=True, min_n_ticks=1))


def _lead_chart(title: str, caption: str, lines: Mapping[str, tuple[Sequence[Scored], int]], from_zero: bool) -> Chart:
    """Each line is the mean of some runs' errors to one power. Stations have a panel for each variable too."""
    first = next(iter(lines.values()))[0][0]
    run, stations = first.run, bool(first.run.station_ids)
    leads, unit = _lead_times(run.clock, len(first.errors["count"]))
    titles: dict[int | None, str] = {None: f"All {'variables' if stations else 'series'} ({unit_of(run)})"}
    titles |= enumerate(map(variable_label, run.series)) if stations else {}
    figure, grid = panels(f"{title}, {first.words}", len(titles), height=2.6 if stations else 3.2)
    entries = []
    for axes, (series, name) in zip(grid, titles.items(), strict=True):
        for place, (label, (runs, power)) in enumerate(lines.items()):
            errors = np.mean([one.by_lead(series, power) for one in runs], axis=0)
            look = line_style(place, len(leads) * (2 if stations else 1))
            entries.append((axes.plot(leads, errors, **look)[0], drawable(label, 50)))
        axes.set(title=drawable(name, 40), ylabel="Error")
        if from_zero:
            axes.set_ylim(0, 1.04 * axes.get_ylim()[1])
        _whole_ticks(axes, f"Lead time ({unit})", (1, 1.2, 2.4, 3, 6, 10) if unit == "hours" else (1, 2, 5, 10))
    legend(figure, entries)
    return Chart("lead_time", figure, caption + DIRECTION_NOTE * stations)


def lead_time(scored: Scored) -> Chart:
    caption = "Each point pools every scored window at that lead."
    return _lead_chart("Error by lead time", caption, {"MAE": ([scored], 1), "RMSE": ([scored], 2)}, True)


def lead_times(models: Models) -> Chart:
    lines = {label: (runs, 1) for label, runs in models.items()}
    return _lead_chart("MAE by lead time", "Each line is a model's mean over seeds.", lines, False)


def _by_epoch(training: Mapping[str, Any] | None, key: str) -> np.ndarray:
    """(2, point): the epochs that recorded `key`, and its values."""
    epochs = training["epochs"] if training else []
    return np.array([(one["epoch"], one[key]) for one in epochs if one.get(key) is not None]).reshape(-1, 2).T


def _scaled(run: Run) -> str:
    """A loss or a metric may be in any unit, so only this much is known."""
    return "" if run.config["SCALER.PARAM.rescale"] else f" ({unit_of(run)})"


def learning(run: Run) -> list[Chart]:
    training, target = training_of(run), run.config["METRICS.TARGET"]
    if training is None or not _by_epoch(training, "train_loss").size:
        return []
    figure, grid = panels("Learning curves", 2)
    entries = []
    for axes, key, title in zip(grid, ("loss", target), ("Loss", drawable(target)), strict=True):
        for place, (split, word) in enumerate(WORDS.items()):
            epochs, values = _by_epoch(training, f"{split}_{key}")
            if len(epochs):
                entries.append((axes.plot(epochs, values, **line_style(place, len(epochs)))[0], word.capitalize()))
        if training["best_epoch"]:
            entries.append((axes.axvline(training["best_epoch"], color=GREY, linestyle=":"), "Epoch kept"))
        axes.set_title(title + _scaled(run))
        _whole_ticks(axes, "Epoch")
    legend(figure, entries)
    caption = f"The weights of the epoch with the best validation {target} are kept. The training loss is a mean over "
    return [Chart("learning", figure, caption + "the epoch, taken while the weights move.")]


def learnings(models: Models) -> list[Chart]:
    """A model has the same colour here as in `lead_times`."""
    first = next(iter(models.values()))[0].run
    target = first.config["METRICS.TARGET"]
    figure, (axes,) = panels(f"Validation {drawable(target)} during training", height=3.2)
    entries = []
    for place, (label, runs) in enumerate(models.items()):
        for training in (training_of(one.run) for one in runs):
            epochs, values = _by_epoch(training, f"val_{target}")
            if len(epochs) and _by_epoch(training, "train_loss").size:
                line = axes.plot(epochs, values, linewidth=1.2, **line_style(place, len(epochs)))[0]
                entries.append((line, drawable(label, 50)))
    axes.set_ylabel(drawable(target) + _scaled(first))
    _whole_ticks(axes, "Epoch")
    legend(figure, entries)
    caption = "One line for each seed. Models that take no gradient steps, or borrow their weights, have none."
    return [Chart("learning", figure, caption)] if entries else []
