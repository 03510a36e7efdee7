"""The scores of saved forecasts, as tables and as text."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from tabulate import tabulate

from sensorcast.data.panel import Panel
from sensorcast.forecasting.scoring import judging
from sensorcast.forecasting.scoring.matching import Matched
from sensorcast.forecasting.scoring.references import reference_forecasts
from sensorcast.forecasting.times import in_words
from sensorcast.metrics.pooled import HIGH, LOW, Truth, scores_by
from sensorcast.reading.names import JOIN, count, listing
from sensorcast.text import one_line

MOST_ROWS_SHOWN = 12
SEASONS_FOR_A_SCALE = 2
IN_DATA_UNITS = ["MAE", "RMSE", "bias"]
NO_REFERENCES = "The actuals begin too late for the plain references. Give earlier rows too, or the run with --run."


def _pooler(panel: Panel, first_origin: int) -> judging.Pooler:
    """MASE divides by the seasonal repeat's error before the first forecast, or else over all the actuals."""
    truth = Truth(panel)
    scales = truth.scales(panel.steps)
    if first_origin >= SEASONS_FOR_A_SCALE * panel.clock.season:
        earlier = truth.scales(first_origin)
        scales = np.where(np.isnan(earlier), scales, earlier)
    return judging.Pooler(truth, scales)


@dataclass(frozen=True, repr=False)
class Scorecard:
    """What `score` returns. Printing it gives the text of the command."""

    matched: Matched
    panel: Panel

    @property
    def left_out(self) -> dict[str, int]:
        """How many forecast values were not scored, by the reason."""
        return self.matched.left_out

    @cached_property
    def _pool(self) -> judging.Pooler:
        return _pooler(self.panel, int(self._level("origin").min()))

    @cached_property
    def _references(self) -> pd.DataFrame:
        return reference_forecasts(self.panel, self.matched.rows.index)

    def _level(self, name: str) -> np.ndarray:
        return self.matched.rows.index.get_level_values(name).to_numpy()

    @cached_property
    def _one_unit(self) -> bool:
        """Whether errors may be averaged in the data's units."""
        targets = self.panel.schema.targets
        scored = [targets[column % len(targets)] for column in np.unique(self._level("column"))]
        return len({target.quantity or target.name for target in scored}) == 1

    @cached_property
    def _sums(self) -> dict[str, pd.DataFrame]:
        """By (lead, column): the forecasts' under "", and each reference's under its name."""
        rows = self.matched.rows
        bounds = (rows[LOW], rows[HIGH]) if {LOW, HIGH} <= set(rows) else (np.nan, np.nan)
        sums = {"": self._pool(rows, rows["forecast"], bounds)}
        sums |= {name: self._pool(rows[one.notna()], one.dropna()) for name, one in self._references.items()}
        return {name: one.by_lead for name, one in sums.items()}

    def _scores(self, key: str, beside: str) -> pd.DataFrame:
        """By `key`, which is lead, column or both. The references' columns hold the score `beside`."""
        columns = len(self._pool.scales)
        found = {}
        for name, sums in self._sums.items():
            lead, column = (sums.index.get_level_values(level).to_numpy() for level in ("lead", "column"))
            found[name] = scores_by(sums, {"lead": lead, "column": column, "both": lead * columns + column}[key])
        table = found.pop("")
        if table["coverage_80"].isna().all():
            table = table.drop(columns="coverage_80")
        return table.assign(**{f"{beside} of {name}": one[beside] for name, one in found.items()})

    def _named(self, table: pd.DataFrame, columns: np.ndarray) -> pd.DataFrame:
        labels = self._pool.truth.labels(columns.tolist()).set_axis(table.index)
        return pd.concat([labels, table], axis=1).set_index(list(labels))

    @cached_property
    def by_series(self) -> pd.DataFrame:
        """Each series' scores in the data's units, its MASE, and the references' MAE."""
        table = self._scores("column", "MAE")
        return self._named(table, table.index.to_numpy())

    @cached_property
    def by_lead(self) -> pd.DataFrame:
        """The scores at each lead, from 1. They are in the data's units only if all series share one."""
        table = self._scores("lead", "MAE" if self._one_unit else "MASE").rename_axis("lead")
        return table if self._one_unit else table.drop(columns=IN_DATA_UNITS)

    @cached_property
    def by_series_and_lead(self) -> pd.DataFrame:
        """As `by_series`, at each lead."""
        table = self._scores("both", "MAE")
        lead, column = np.divmod(table.index.to_numpy(), len(self._pool.scales))
        order = np.lexsort((lead, column))
        return self._named(table.assign(lead=lead).iloc[order], column[order]).set_index("lead", append=True)

    @cached_property
    def against_references(self) -> pd.DataFrame:
        """For each reference: both scores, their difference with its 95% interval, and a `verdict`."""
        rows = self.matched.rows
        columns = self._level("column")
        has_scale = np.isfinite(self._pool.scales[columns])
        found = {}
        for name, reference in self._references.items():
            by_mae = len(np.unique(columns)) == 1 or not has_scale[reference.notna()].any()
            found[name] = judging.against(rows, reference, "MAE" if by_mae else "MASE", self._pool)
        return pd.DataFrame.from_dict(found, orient="index")

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """For each interval: the share `stated`, the share `covered` with its 95% interval, and a `verdict`."""
        return judging.coverage(self.matched.rows, self._pool)

    @property
    def verdict(self) -> str:
        """Whether the forecasts beat the references and the intervals hold, a sentence to a line."""
        lines = []
        for name, row in self.against_references.iterrows():
            lines.append(judging.reference_in_words(str(name), row))
            if row["values"] < len(self.matched.rows):
                lines[-1] += f" That is on the {row['values']:,} values that have earlier actuals to repeat."
        lines += self._losers() if lines else [NO_REFERENCES]
        return "\n".join(lines + [judging.interval_in_words(str(name), row) for name, row in self.intervals.iterrows()])

    def _losers(self) -> list[str]:
        """The series on which some reference does better, over the same values."""
        rows = self.matched.rows
        if len(self.by_series) == 1:
            return []
        losing: set[int] = set()
        for _, reference in self._references.items():
            both = rows[reference.notna()]
            own, other = (
                scores_by(self._pool(both, forecast).by_lead, "column")["MAE"]
                for forecast in (both["forecast"], reference.dropna())
            )
            losing.update(own.index[own > other])
        if not losing:
            return []
        names = [JOIN.join(parts) for parts in self._pool.truth.labels(sorted(losing)).to_numpy()]
        return [f"A reference does better on {len(names):,} of {len(self.by_series):,} series: {listing(names)}."]

    def _summary(self) -> list[str]:
        origin = self._level("origin")
        lead = self._level("lead")
        steps = origin + lead - 1
        first, last = (in_words(self.panel.times[step], self.panel.clock) for step in (steps.min(), steps.max()))
        forecasts = f"{count(len(np.unique(origin)), 'forecast')} of up to {count(int(lead.max()), 'step')}"
        lines = [f"Scored {count(len(steps), 'value')} from {forecasts}, for {first} to {last}."]
        if origin.min() == origin.max() and lead.max() > SEASONS_FOR_A_SCALE * self.panel.clock.season:
            lines.append("If these are several forecasts laid end to end, give the length of one with --horizon.")
        lines += [f"Left out {count(size, 'value')} that {reason}." for reason, size in self.left_out.items()]
        if self.matched.strangers:
            lines.append(f"The actuals lack {listing(self.matched.strangers)}.")
        return lines

    def __repr__(self) -> str:
        leads = np.unique(np.linspace(0, len(self.by_lead) - 1, MOST_ROWS_SHOWN // 2).round().astype(int))
        more = len(self.by_series) - MOST_ROWS_SHOWN
        series = _as_text(self.by_series[:MOST_ROWS_SHOWN]) + (f"\nand {more:,} more" if more > 0 else "")
        parts = ["\n".join(self._summary()), f"By series, in the data's units:\n{series}"]
        if len(self.by_lead) > 1:
            parts.append(f"By lead:\n{_as_text(self.by_lead.iloc[leads])}")
        return "\n\n".join([*parts, self.verdict])


def _as_text(table: pd.DataFrame) -> str:
    shown = table.drop(columns=["RMSE", "values"], errors="ignore")
    labels = shown.index.to_frame().map(lambda name: one_line(str(name)))
    body = [[*names, *map(_figure, row)] for names, row in zip(labels.to_numpy(), shown.to_numpy(), strict=True)]
    sides = ["left"] * labels.shape[1] + ["right"] * shown.shape[1]
    return tabulate(body, [*labels, *shown], disable_numparse=True, colalign=sides)


def _figure(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}"
