"""A backtest's results: `backtest.json`, and the tables that are made from it.

format       1
data         {name, synthetic, unit}. The unit is null unless every series has the same
horizon, seed
ranked_by    "MAE", or "MASE" where the series measure different quantities, so that errors cannot be averaged
folds        [{first, last, origins}]: the first and last origin, and their number
failures     [{label, fold, message}]
notes        sentences on what was left out
rows         best first
  label, reference   its name, and whether it is a plain reference
  scores, by_fold, by_lead   {name: value}, and lists of those. A score that is undefined is left out
  difference         as in comparison.json, for the score that ranks
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.comparing import tables
from sensorcast.comparing.records import csv_text, difference_figures
from sensorcast.comparing.tables import Facts, TextTable
from sensorcast.forecasting.times import in_words
from sensorcast.metrics.pooled import Sums, Truth, differences, scores_by
from sensorcast.reading.names import count
from sensorcast.text import one_line

FORMAT = 1
BACKTEST = "backtest.json"
BY_SERIES = "by_series.csv"
IN_UNITS = ["MAE", "RMSE", "bias"]
EVERY_FOLD = "all"


def _defined(scores: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in scores.items() if np.isfinite(value)}


class Results:
    """Scores the forecasts of the models that finished every fold, on the values that all of them forecast."""

    def __init__(
        self, truth: Truth, folds: Sequence[np.ndarray], horizon: int, files: Mapping[str, list[Path]]
    ) -> None:
        """`folds` has each fold's origins, and `files` each model's forecasts in each fold."""
        self.truth = truth
        self.folds = folds
        self.horizon = horizon
        schema = truth.panel.schema
        self.one_quantity = len({target.quantity for target in schema.targets}) == 1 and not (
            schema.sites and len(schema.series) > 1
        )
        self.sums = {label: Sums() for label in files}
        self.left_out = 0
        for fold, origins in enumerate(folds if files else ()):
            found = {label: truth.beside(pd.read_parquet(paths[fold])) for label, paths in files.items()}
            models_with = pd.concat([table["actual"] for table in found.values()], axis=1).notna()
            common = models_with.index[models_with.all(axis=1)]
            self.left_out += len(models_with) - len(common)
            scales = truth.scales(int(origins[0]))
            for label, table in found.items():
                self.sums[label].add_fold(truth, table.loc[common], scales)

    def _grouped(self, sums: pd.DataFrame, key: Any, groups: Sequence[Any]) -> list[dict[str, float]]:
        """The scores of each of `groups`. Errors in different units are given by variable, and not averaged."""
        scores = scores_by(sums, key)
        if not self.one_quantity:
            scores = scores.drop(columns=IN_UNITS)
            names = self.truth.panel.series
            labels = sums.index.get_level_values(key) if isinstance(key, str) else key
            series = sums.index.get_level_values("column") % len(names)
            for place in np.unique(series):
                scores[f"{names[place]}/MAE"] = scores_by(sums[series == place], labels[series == place])["MAE"]
        return [_defined(row) for row in scores.reindex(groups).to_dict("records")]

    def _row(self, label: str, references: Collection[str]) -> dict[str, Any]:
        by_origin = self.sums[label].by_origin
        return {
            "label": label,
            "reference": label in references,
            "scores": self._grouped(by_origin, np.zeros(len(by_origin), int), [0])[0],
            "by_fold": self._grouped(by_origin, "fold", range(1, len(self.folds) + 1)),
            "by_lead": self._grouped(self.sums[label].by_lead, "lead", range(1, self.horizon + 1)),
            "difference": None,
        }

    def facts(self, references: Collection[str]) -> dict[str, Any]:
        """The content of `backtest.json`, but for the seed and the failures. `references` are among the labels."""
        panel = self.truth.panel
        score = "MAE" if self.one_quantity else "MASE"
        rows = [self._row(label, references) for label in self.sums]
        rows.sort(key=lambda row: row["scores"].get(score, np.inf))
        if rows and score in rows[0]["scores"]:
            found = differences(self.sums, rows[0]["label"], score, panel, np.concatenate(self.folds), self.horizon)
            for row in rows[1:]:
                row["difference"] = found[row["label"]]._asdict()
        units = {target.unit for target in panel.schema.targets}
        note = f"{count(self.left_out, 'value')} that some model did not forecast are left out for every model."
        return {
            "format": FORMAT,
            "data": {
                "name": panel.name,
                "synthetic": panel.synthetic,
                "unit": units.pop() if len(units) == 1 else None,
            },
            "horizon": self.horizon,
            "ranked_by": score,
            "folds": [
                {
                    "first": in_words(panel.times[origins[0]], panel.clock),
                    "last": in_words(panel.times[origins[-1]], panel.clock),
                    "origins": len(origins),
                }
                for origins in self.folds
            ],
            "notes": [note] if self.left_out else [],
            "rows": rows,
        }

    def by_series(self, labels: Sequence[str]) -> pd.DataFrame:
        """One row for each series and each of the models `labels`."""
        parts = []
        for label in labels:
            scores = scores_by(self.sums[label].by_origin, "column")
            parts.append(self.truth.labels(scores.index).join(scores).assign(model=label))
        table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({"model": []})
        return table[["model", *table.columns.drop("model")]]


def by_part(facts: Facts, part: str) -> pd.DataFrame:
    """One row for each model of `facts` and each `part`, which is "fold" or "lead"."""
    rows = [
        {"model": row["label"], part: number, **scores}
        for row in facts["rows"]
        for number, scores in enumerate(row[f"by_{part}"], 1)
    ]
    return pd.DataFrame(rows or {"model": [], part: []})


def overall(row: Facts, score: str) -> dict[str, float]:
    """The scores of `row` over all folds, with its difference from the best in `score`."""
    difference = difference_figures(row["difference"])
    return row["scores"] | {name.replace("MAE", score): value for name, value in difference.items()}


def _records(facts: Facts) -> Iterator[tuple[Any, ...]]:
    where = facts["data"]["name"], facts["horizon"]
    for row in facts["rows"]:
        for fold, scores in [(EVERY_FOLD, overall(row, facts["ranked_by"])), *enumerate(row["by_fold"], 1)]:
            yield from ((row["label"], facts["seed"], name, value, *where, fold) for name, value in scores.items())


def results_csv(facts: Facts) -> str:
    return csv_text(_records(facts))


def table_csv(table: pd.DataFrame) -> str:
    return csv_text(table.itertuples(index=False), list(table.columns))


def cell_text(scores: Mapping[str, float], name: str, size: float) -> str:
    """The score `name` among `scores`, with the decimals that suit `size`, or nothing if it is undefined."""
    if name not in scores:
        return ""
    return f"{scores[name]:.0%}" if name == "coverage_80" else tables.score_text(name, size, scores[name])


def score_table(facts: Facts) -> TextTable:
    rows, score = facts["rows"], facts["ranked_by"]
    names = dict.fromkeys(name for row in rows for name in row["scores"] if name.endswith(("MAE", "MASE", "_80")))
    sizes = {name: min(row["scores"][name] for row in rows if name in row["scores"]) for name in names}
    body = []
    for row in rows:
        cells = [cell_text(row["scores"], name, sizes[name]) for name in names]
        body.append([row["label"], *cells, tables.difference_text(row["difference"], sizes.get(score, 1))])
    headings = ["Within the 80% interval" if name == "coverage_80" else name for name in names]
    forecasts = count(sum(fold["origins"] for fold in facts["folds"]), "forecast")
    title = f"{tables.data_name(facts['data'])}: {forecasts} of {count(facts['horizon'], 'step')}"
    return TextTable(
        f"{title}, in {count(len(facts['folds']), 'fold')}", ["Model", *headings, f"{score} above best (95%)"], body
    )


def fold_table(facts: Facts) -> TextTable:
    rows, score = facts["rows"], facts["ranked_by"]
    size = rows[0]["scores"].get(score, 1) if rows else 1
    body = [
        [str(place + 1), fold["first"], str(fold["origins"])]
        + [cell_text(row["by_fold"][place], score, size) for row in rows]
        for place, fold in enumerate(facts["folds"])
    ]
    return TextTable(f"{score} by fold", ["Fold", "Fitted at", "Forecasts", *(row["label"] for row in rows)], body)


def notes(facts: Facts) -> list[str]:
    return [
        "MAE is in the data's units. MASE is each series' MAE over that of its seasonal repeat before the fold, "
        "averaged over the series.",
        "Where an interval holds zero, this period cannot tell that model from the best.",
        *facts["notes"],
    ]


def terminal(facts: Facts) -> str:
    shown = [score_table(facts), fold_table(facts)] if facts["rows"] else []
    parts = [f"{one_line(table.title)}\n{table.drawn('simple', one_line)}" for table in shown]
    return "\n\n".join([*parts, "\n".join([*notes(facts), *tables.failures(facts, "fold")])])
