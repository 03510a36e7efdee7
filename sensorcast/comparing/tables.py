"""A comparison as text: the terminal's table, CSV, Markdown, LaTeX and a DataFrame."""

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from tabulate import tabulate

from sensorcast.data.splits import WORDS
from sensorcast.files import write_text
from sensorcast.text import latex_safe, markdown_safe, one_line, spreadsheet_safe

Facts = Mapping[str, Any]
COSTS = ("seconds", "score_seconds", "peak_memory_mb")
DIFFERENCE = {"value": "MAE_above_best", "low": "MAE_above_best_low", "high": "MAE_above_best_high"}
PERCENTAGES = ("MAPE", "WAPE")


class Table(NamedTuple):
    title: str
    header: list[str]
    body: list[list[str]]


def _decimals(size: float) -> int:
    """Enough for four significant figures."""
    return min(6, max(0, 3 - math.floor(math.log10(abs(size) or 1))))


def _score(name: str, size: float, mean: float, std: float | None = None) -> str:
    scale, unit = (100, "%") if name.endswith(PERCENTAGES) else (1, "")
    return " ± ".join(f"{scale * x:.{_decimals(scale * size)}f}" for x in (mean, std) if x is not None) + unit


def _difference(row: Facts, size: float) -> str:
    if (found := row["difference"]) is None:
        return "best"
    value, low, high = (None if found[key] is None else f"{found[key]:+.{_decimals(size)}f}" for key in DIFFERENCE)
    return f"{value} (too few windows)" if low is None else f"{value} ({low} to {high})"


def _title(facts: Facts, group: Facts) -> str:
    data, protocol = group["data"], group["protocol"]
    notes = [f"{protocol['horizon']} steps ahead", f"{group['windows']:,} {WORDS[facts['split']]} windows"]
    if protocol["units"] != "data":
        notes.append("overall MAE on scaled values" if group["variables"] else "on scaled values")
    notes += ["official protocol"] * protocol["filled"]
    return f"{data['name']}{' (synthetic data)' * data['synthetic']}: {', '.join(notes)}"


def score_table(facts: Facts, group: Facts) -> Table:
    columns, rows, body = group["columns"], group["rows"], []
    sizes = {name: min(row["scores"][name]["mean"] for row in rows if name in row["scores"]) for name in columns}
    for row in rows:
        scores, memory = row["scores"], row["peak_memory_mb"]
        cells = [_score(n, sizes[n], scores[n]["mean"], scores[n]["std"]) if n in scores else "" for n in columns]
        short = f" ({len(row['seeds'])} of {facts['seeds']} seeds)" * (len(row["seeds"]) < facts["seeds"])
        costs = f"{row['parameters']:,}", f"{row['seconds']['mean']:.1f}", f"{memory['mean']:.0f}" if memory else ""
        body.append([row["label"] + short, *cells, _difference(row, next(iter(sizes.values()), 1)), *costs])
    for row in group["published"]:
        cells = [_score(name, sizes[name], row["scores"][name]) if name in row["scores"] else "" for name in columns]
        body.append([f"{row['label']} (published)", *cells, "", "", "", ""])
    header = ["Model", *columns, "MAE above best (95%)", "Parameters", "Training (s)", "Peak memory (MB)"]
    return Table(_title(facts, group), header, body)


def budget_text(budget: Facts) -> str:
    epochs = f"{budget['epochs']} epoch{'s' * (budget['epochs'] > 1)}"
    steps = f" of {budget['steps_per_epoch']} steps" if budget["steps_per_epoch"] else ""
    patience = f", patience {budget['patience']}" if budget["patience"] else ""
    return f"{epochs}{steps}, {budget['forecasts_per_step']} forecasts a step{patience}"


def settings_table(facts: Facts) -> Table:
    body = []
    for row in (row for group in facts["groups"] for row in group["rows"]):
        unused = ("MODEL.NAME", "MODEL.ARCH", "RUNNER") + ("TRAIN.",) * (not row["learns"])
        settings = [f"{key}={value}" for key, value in row["settings"].items() if not key.startswith(unused)]
        budget = budget_text(row["budget"]) if row["learns"] else "no gradient steps; run once"
        budget = f"the weights of {row['weights_of']}" if row["weights_of"] else budget
        body.append([row["label"], budget, "; ".join(settings)])
    return Table("Settings", ["Model", "Budget", "Settings"], body)


def notes(facts: Facts) -> list[str]:
    seeds = f"Mean ± standard deviation over {facts['seeds']} seeds" if facts["seeds"] > 1 else "One seed"
    found = [
        f"{seeds}. Budget: {budget_text(facts['budget'])}.",
        "The interval is a paired block bootstrap over time of errors averaged over seeds, so it leaves out the "
        "spread between seeds.",
    ]
    if len(facts["groups"]) > 1:
        found.append("The tables differ in data or protocol, so rows are ranked only within a table.")
    if any(group["published"] for group in facts["groups"]):
        found.append("Published figures come from their authors' own budgets and protocols, and are not ranked.")
    return found


def failures(facts: Facts) -> list[str]:
    seeds: dict[tuple[str, str], list[str]] = {}
    for failure in facts["failures"]:
        seeds.setdefault((failure["label"], failure["message"]), []).append(str(failure["seed"]))
    return [
        f"{label} failed (seed{'s' * (len(numbers) > 1)} {', '.join(numbers)}): {one_line(message)}"
        for (label, message), numbers in seeds.items()
    ]


def _drawn(table: Table, style: str, safe: Callable[[str], str], align: str = "right") -> str:
    header, *body = ([safe(cell) for cell in row] for row in (table.header, *table.body))
    sides = ["left", *[align] * (len(header) - 1)]
    return tabulate(body, header, style, disable_numparse=True, colalign=sides if body else None)


def _tables(facts: Facts) -> list[Table]:
    return [score_table(facts, group) for group in facts["groups"]]


def terminal(facts: Facts) -> str:
    parts = [f"{one_line(table.title)}\n{_drawn(table, 'simple', one_line)}" for table in _tables(facts)]
    return "\n\n".join([*parts, "\n".join([*notes(facts), *failures(facts)])])


def markdown(facts: Facts) -> str:
    parts = [markdown_safe(f"{facts['study']}: {facts['about']}")] if facts["study"] else []
    parts += [f"## {markdown_safe(table.title)}\n\n{_drawn(table, 'pipe', markdown_safe)}" for table in _tables(facts)]
    parts += map(markdown_safe, [" ".join(notes(facts)), *failures(facts)])
    parts += ["## Settings", _drawn(settings_table(facts), "pipe", markdown_safe, "left")]
    return "\n\n".join(parts) + "\n"


def latex(facts: Facts) -> str:
    parts = []
    for table in _tables(facts):
        caption = latex_safe(" ".join([f"{table.title}.", *notes(facts)]))
        tabular = _drawn(table, "latex_raw", latex_safe)
        parts.append(f"\\begin{{table}}\n\\centering\n\\caption{{{caption}}}\n{tabular}\n\\end{{table}}")
    return "\n\n".join([*parts, *(f"% {latex_safe(line)}" for line in failures(facts))]) + "\n"


def _constants(row: Facts) -> dict[str, Any]:
    """A row's figures that no seed has its own of."""
    difference = row["difference"] or {}
    named = {name: difference[key] for key, name in DIFFERENCE.items() if difference.get(key) is not None}
    return {"parameters": row["parameters"], **named}


def _by_seed(row: Facts) -> dict[str, Any]:
    return row["scores"] | {name: row[name] for name in COSTS if row[name]}


def _records(facts: Facts) -> Iterator[tuple[str, Any, str, Any]]:
    for group in facts["groups"]:
        for row in group["rows"]:
            for place, seed in enumerate(row["seeds"]):
                values = {name: figure["values"][place] for name, figure in _by_seed(row).items()} | _constants(row)
                yield from ((row["label"], seed, name, value) for name, value in values.items())
        for row in group["published"]:
            yield from ((row["label"], "published", name, value) for name, value in row["scores"].items())


def csv(facts: Facts) -> str:
    rows = [(spreadsheet_safe(model), seed, spreadsheet_safe(name), x) for model, seed, name, x in _records(facts)]
    table = pd.DataFrame(rows, columns=["model", "seed", "metric", "value"], dtype=object)
    return table.to_csv(index=False, lineterminator="\n")


def frame(facts: Facts) -> pd.DataFrame:
    rows = []
    for number, group in enumerate(facts["groups"], 1):
        for row in group["rows"]:
            shown = {name: figure for name, figure in _by_seed(row).items() if name in (*group["columns"], *COSTS)}
            means = {name: figure["mean"] for name, figure in shown.items()}
            spreads = {f"{name}_std": shown[name]["std"] for name in group["columns"] if name in shown}
            rows.append(
                {"model": row["label"], "group": number, "published": False} | means | spreads | _constants(row)
            )
        for row in group["published"]:
            scores = {name: value for name, value in row["scores"].items() if name in group["columns"]}
            rows.append({"model": row["label"], "group": number, "published": True} | scores)
    return pd.DataFrame(rows or {"model": []}).set_index("model")


def write_all(facts: Facts, folder: Path) -> None:
    for name, render in {"results.csv": csv, "results.md": markdown, "results.tex": latex}.items():
        write_text(folder / name, render(facts))
