"""The series or stations with the largest errors."""

import numpy as np

from sensorcast.reporting.blocks import Block, Note, Table
from sensorcast.reporting.canvas import BLUE, GREY, VERMILION, Chart, panels
from sensorcast.reporting.labels import drawable, number, variable_label
from sensorcast.reporting.scored import Scored, unit_of

MOST = 12


def ranked(errors: np.ndarray) -> np.ndarray:
    """Positions from the largest of `errors` to the smallest, without those that were never scored."""
    return np.argsort(-errors, kind="stable")[: np.isfinite(errors).sum()]


def _chart(title: str, names: list[str], errors: np.ndarray, noun: str, label: str) -> Chart:
    order = ranked(errors)
    top = order[:MOST]
    median = float(np.nanmedian(errors))
    figure, grid = panels(title, 2 if len(order) > MOST else 1, height=0.5 + 0.23 * len(top))
    bars = grid[0].barh(range(len(top)), errors[top], 0.68, color=VERMILION)
    grid[0].bar_label(bars, [number(value) for value in errors[top]], padding=3, fontsize=8.5)
    grid[0].set_yticks(range(len(top)), [drawable(names[place]) for place in top])
    grid[0].set(xlabel=label, ylim=(len(top) - 0.4, -0.6), xmargin=0.12)
    grid[0].grid(False, axis="y")
    for axes in grid[1:]:
        grid[0].set_title(f"The worst {MOST}")
        axes.plot(np.arange(1, len(order) + 1), errors[order], color=BLUE)
        axes.plot(np.arange(1, MOST + 1), errors[top], "o", color=VERMILION)
        axes.axhline(median, color=GREY, linestyle=":")
        axes.set(
            title=f"All {len(order):,} {noun}, and their median",
            xlabel="Rank, worst first",
            ylabel=label,
            ylim=(0, 1.08 * errors[top[0]] or 1),
        )
    return Chart("worst", figure, f"MAE over all windows and lead times. The median is {number(median)}.")


def worst(scored: Scored) -> list[Block]:
    """A ranking of the stations of `scored`, or else of its series, if it has more than one."""
    schema = scored.run.schema
    if schema.sites:
        noun = "stations"
        label = "MAE (scaled values)"
        errors = scored.by_station
        columns = dict(zip(map(variable_label, schema.targets), scored.by_station_and_variable.T, strict=True))
    else:
        noun = "series"
        label = f"MAE ({unit_of(scored.run)})"
        errors = scored.by_series
        columns = {"MAE (data's units)": errors * scored.errors["unit"]}
    names = list(schema.sites or schema.series)
    order = ranked(errors)
    columns = {label: errors} | columns
    blocks: list[Block] = []
    if len(order) > 1:
        blocks.append(_chart(f"The worst {noun}, {scored.words}", names, errors, noun, label))
        body = [[names[place], *(number(column[place]) for column in columns.values())] for place in order[:MOST]]
        blocks.append(Table(f"The worst {noun} as a table of MAE", ["Name", *columns], body, folded=True))
    if unscored := len(names) - len(order):
        blocks.append(Note(f"Left out for having nothing to score: {unscored:,} of {len(names):,} {noun}."))
    return blocks
