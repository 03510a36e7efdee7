"""A comparison's figures as data: results.csv, and a DataFrame."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from sensorcast.comparing.tables import Facts
from sensorcast.text import spreadsheet_safe

COLUMNS = ("model", "seed", "metric", "value", "dataset", "horizon", "fold")
COSTS = ("seconds", "score_seconds", "peak_memory_mb")
DIFFERENCE = {"value": "MAE_above_best", "low": "MAE_above_best_low", "high": "MAE_above_best_high"}


def csv_text(records: Iterable[Sequence[Any]], columns: Sequence[str] = COLUMNS) -> str:
    """`records` under `columns` as CSV, in which text stays text in a spreadsheet."""
    rows = [[spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in record] for record in records]
    return pd.DataFrame(rows, columns=list(columns), dtype=object).to_csv(index=False, lineterminator="\n")


def difference_figures(difference: Facts | None) -> dict[str, float]:
    """A row's `difference` from the best, under the names that results.csv gives it."""
    found = difference or {}
    return {name: found[key] for key, name in DIFFERENCE.items() if found.get(key) is not None}


def _constants(row: Facts) -> dict[str, Any]:
    """A row's figures that no seed has its own of."""
    return {"parameters": row["parameters"], **difference_figures(row["difference"])}


def _by_seed(row: Facts) -> dict[str, Any]:
    return row["scores"] | {name: row[name] for name in COSTS if row[name]}


def _records(group: Facts) -> Iterator[tuple[Any, ...]]:
    where = group["data"]["name"], group["protocol"]["horizon"], None
    for row in group["rows"]:
        for place, seed in enumerate(row["seeds"]):
            values = {name: figure["values"][place] for name, figure in _by_seed(row).items()} | _constants(row)
            yield from ((row["label"], seed, name, value, *where) for name, value in values.items())
    for row in group["published"]:
        yield from ((row["label"], "published", name, value, *where) for name, value in row["scores"].items())


def csv(facts: Facts) -> str:
    """Every figure of the comparison `facts`, one to a line."""
    return csv_text(record for group in facts["groups"] for record in _records(group))


def frame(facts: Facts) -> pd.DataFrame:
    """One row for each model in each group of the comparison `facts`."""
    rows = []
    for number, group in enumerate(facts["groups"], 1):
        where = {"group": number, "dataset": group["data"]["name"], "horizon": group["protocol"]["horizon"]}
        for row in group["rows"]:
            shown = {name: figure for name, figure in _by_seed(row).items() if name in (*group["columns"], *COSTS)}
            means = {name: figure["mean"] for name, figure in shown.items()}
            spreads = {f"{name}_std": shown[name]["std"] for name in group["columns"] if name in shown}
            rows.append({"model": row["label"], **where, "published": False} | means | spreads | _constants(row))
        for row in group["published"]:
            scores = {name: value for name, value in row["scores"].items() if name in group["columns"]}
            rows.append({"model": row["label"], **where, "published": True} | scores)
    return pd.DataFrame(rows or {"model": []}).set_index("model")
