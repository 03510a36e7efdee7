"""What the page of a fitted run leads with: its error in the data's units, beside the best plain reference."""

from functools import cached_property

import numpy as np
import pandas as pd

from sensorcast.data.splits import WORDS
from sensorcast.forecasting.verdict import best_reference
from sensorcast.reporting.blocks import Block, Note, Table
from sensorcast.reporting.canvas import BLUE, INK, VERMILION, Chart, panels
from sensorcast.reporting.curves import ANGLE_NOTE, quantities
from sensorcast.reporting.labels import drawable, number, series_label
from sensorcast.reporting.run_tables import time_in_words
from sensorcast.reporting.scored import Scored
from sensorcast.runs import Run, names

MOST_TILES = 5
MOST_OPEN_ROWS = 12
MOST_ROWS = 1000
MOST_BARS = 20
FEWEST_BARS = 3


def _times(multiple: float) -> str:
    return f"{multiple:.2f}" if np.isfinite(multiple) else "undefined"


class Verdict:
    """The figures that `fit` recorded for the held-out period `scored`."""

    def __init__(self, scored: Scored) -> None:
        self.scored = scored
        self.run = scored.run
        self.schema = scored.run.schema
        # A row for each series, and a column for the model and then each reference.
        self.errors = pd.DataFrame(self.run.read(names.FITTED)["scores"], self.schema.series, dtype=float)
        self.model = self.errors.columns[0]
        self.reference, self.multiple = best_reference(self.errors)
        self.noun = "variables" if self.schema.sites else "series"

    @classmethod
    def of(cls, run: Run, splits: list[Scored]) -> "Verdict | None":
        """The verdict on `run`, whose scored `splits` are given, or None unless `fit` made and scored it."""
        fitted = run.get(names.FITTED, {})
        part = fitted.get("part", "test")  # the first release always tested
        found = [cls(one) for one in splits if one.split == part and fitted.get("scores")]
        return found[0] if found else None

    @cached_property
    def by_quantity(self) -> pd.DataFrame:
        """Means over the series that share a unit."""
        groups = quantities(self.schema)
        labels = np.empty(len(self.errors), object)
        for label, places in groups.items():
            labels[places] = label if len(places) == 1 else f"{label}, mean of {len(places):,} series"
        return self.errors.groupby(labels, sort=False).mean()

    def sentence(self) -> str:
        """Whether the model beats the best reference."""
        own = self.errors[self.model]
        better = int((own < self.errors[self.reference]).sum())
        start = f"On the {WORDS[self.scored.split]} period, {self.model}"
        size = f", with {self.multiple:.2f} times its error" if np.isfinite(self.multiple) else ""
        if len(own) == 1:
            return f"{start} {'beats' if better else 'does not beat'} the {self.reference}{size}."
        return f"{start} beats the {self.reference} on {better:,} of {own.count():,} {self.noun}{size}."

    def headlines(self) -> list[tuple[str, ...]]:
        """The first quantities, each beside the reference that does best on it, and then the figures over all."""
        tiles: list[tuple[str, ...]] = []
        for label, row in self.by_quantity.dropna()[:MOST_TILES].iterrows():
            best = row.iloc[1:].idxmin()
            tiles.append((f"MAE of {label}", number(row.iloc[0]), f"{str(best).capitalize()}: {number(row[best])}"))
        over = [f"Geometric mean of {len(self.errors):,} {self.noun}"] if len(self.errors) > 1 else []
        tiles.append((f"Times the {self.reference}'s error", _times(self.multiple), *over))
        coverage = self.scored.metrics["overall"].get("coverage_80")
        if coverage is not None and not self.run.has(names.PARTNER):  # a blend's is not recorded
            tiles.append(("Values inside the 80% interval", f"{coverage:.0%}"))
        return tiles

    def _table(self, title: str, errors: pd.DataFrame, folded: bool) -> Table:
        if len(errors) > MOST_ROWS:
            title += f": the first {MOST_ROWS:,} of {len(errors):,}"
        errors = errors[:MOST_ROWS]
        multiples = errors[self.model] / errors.iloc[:, 1:].min(axis=1)
        body = [
            [str(label), *map(number, row), _times(multiple)]
            for label, row, multiple in zip(errors.index, errors.to_numpy(), multiples, strict=True)
        ]
        references = [name.capitalize() for name in errors.columns[1:]]
        return Table(title, ["", self.model, *references, "Times the best reference's"], body, folded=folded)

    def _chart(self) -> list[Chart]:
        multiples = (self.errors[self.model] / self.errors[self.reference]).to_numpy()
        finite = np.flatnonzero(np.isfinite(multiples))
        order = finite[np.argsort(-multiples[finite], kind="stable")]
        if len(order) < FEWEST_BARS:
            return []
        ranked = multiples[order]
        label = f"MAE as a multiple of the {self.reference}'s"
        named = len(order) <= MOST_BARS
        title = f"{drawable(self.model)} against the {self.reference}, {self.scored.words}"
        figure, (axes,) = panels(title, height=0.5 + 0.23 * len(order) if named else 2.6)
        if named:
            bars = axes.barh(range(len(order)), ranked, 0.68, color=np.where(ranked < 1, BLUE, VERMILION))
            axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8.5)
            axes.set_yticks(range(len(order)), [drawable(series_label(self.schema, place)) for place in order])
            axes.set(xlabel=label, ylim=(len(order) - 0.4, -0.6))
            axes.grid(False, axis="y")
            axes.axvline(1, color=INK, linewidth=1)
        else:
            axes.plot(np.arange(1, len(order) + 1), ranked, color=BLUE)
            axes.set(xlabel=f"Rank among {len(order):,} {self.noun}, worst first", ylabel="Multiple of its MAE")
            axes.axhline(1, color=INK, linewidth=1)
            axes.set_ylim(bottom=0)
        return [Chart("against_reference", figure, f"Below 1, the model beats the {self.reference}.")]

    def blocks(self) -> list[Block]:
        """The tables and the chart."""
        title = f"MAE in the data's units, {self.scored.words}"
        blocks: list[Block] = [self._table(title, self.by_quantity, len(self.by_quantity) > MOST_OPEN_ROWS)]
        if len(self.by_quantity) < len(self.errors):
            blocks.append(self._table("MAE of each series", self.errors, folded=True))
        season = self.run.clock.season
        explained = f"The references forecast the same windows. The seasonal repeat repeats the last {season:,} steps."
        blocks.append(Note(f"{explained} {ANGLE_NOTE}" if self.schema.circular else explained))
        if self.run.has(names.PARTNER):
            share = self.run.read(names.FITTED)["partner_weight"]
            blend = "These figures are the blend's, at the weight that validation gave. Forecasts weigh the second "
            blend += f"model at {share:.0%}. The other sections are of {self.run.facts['name']} alone."
            blocks.append(Note(blend))
        if self.scored.split == "val":
            short = "There is no test score. This period also chose the epoch, so it flatters the model."
            blocks.append(Note(short, warning=True))
        return [*blocks, *self._chart()]


def scored_weights(run: Run, splits: list[Scored]) -> list[Note]:
    """Which weights of `run` its scored `splits` speak of, if `predict` uses others."""
    if not splits or not (run.has(names.REFITTED) or run.has(names.UPDATED)):
        return []
    dates = [date for date in run.config.DATASET.PARAM.split_dates or () if date]
    trained = f"the data before {dates[0]}" if dates else "the training period"
    text = f"Every score on this page is of the weights that learned only from {trained}. "
    last = (run.get(names.UPDATED) or run.get(names.FITTED, {})).get("last_time", run.facts["data"]["last_time"])
    how = "were updated with" if run.has(names.UPDATED) else "then learned from"
    text += f"Forecasts come from weights that {how} every row up to {time_in_words(run, last)}. "
    return [Note(f"{text}No rows are left to score those on, so check their forecasts later with sensorcast score.")]
