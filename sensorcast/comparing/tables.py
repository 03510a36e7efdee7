"""A comparison's tables and notes as plain text, from which each format is drawn."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tabulate import tabulate

from sensorcast.data.splits import WORDS
from sensorcast.reading.names import count
from sensorcast.text import one_line

Facts = Mapping[str, Any]
PERCENTAGES = ("MAPE", "WAPE")
SIGNIFICANT_FIGURES = 4
MOST_DECIMALS = 6
OWN_BUDGET_MARK = "†"


class TextTable(NamedTuple):
    title: str
    header: list[str]
    body: list[list[str]]

    def drawn(self, style: str, safe: Callable[[str], str], align: str = "right") -> str:
        """In a `style` of tabulate's, with each cell passed through `safe`, and all but the first set to `align`."""
        header, *body = ([safe(cell) for cell in row] for row in (self.header, *self.body))
        sides = ["left", *[align] * (len(header) - 1)]
        return tabulate(body, header, style, disable_numparse=True, colalign=sides if body else None)


def decimals(size: float) -> int:
    """How many decimals give a number of this `size` four significant figures."""
    whole_digits = math.floor(math.log10(abs(size) or 1)) + 1
    return min(MOST_DECIMALS, max(0, SIGNIFICANT_FIGURES - whole_digits))


def score_text(name: str, size: float, mean: float, std: float | None = None) -> str:
    """The score `name` as `mean ± std`, with the decimals that suit `size`."""
    is_percentage = name.endswith(PERCENTAGES)
    scale = 100 if is_percentage else 1
    text = " ± ".join(f"{scale * x:.{decimals(scale * size)}f}" for x in (mean, std) if x is not None)
    return f"{text}%" if is_percentage else text


def difference_text(difference: Facts | None, size: float) -> str:
    """A row's `difference` from the best with its interval, with the decimals that suit `size`."""
    if difference is None:
        return "best"
    form = f"+.{decimals(size)}f"
    if difference["low"] is None:
        return f"{difference['value']:{form}} (too few windows)"
    return f"{difference['value']:{form}} ({difference['low']:{form}} to {difference['high']:{form}})"


def data_name(data: Facts) -> str:
    """The name of a group's `data`, which says if it is synthetic."""
    return f"{data['name']} (synthetic data)" if data["synthetic"] else data["name"]


def _title(facts: Facts, group: Facts) -> str:
    protocol = group["protocol"]
    parts = [f"{protocol['horizon']} steps ahead", f"{group['windows']:,} {WORDS[facts['split']]} windows"]
    if protocol["units"] != "data":
        parts.append("overall MAE on scaled values" if group["variables"] else "on scaled values")
    if protocol["filled"]:
        parts.append("official protocol")
    return f"{data_name(group['data'])}: {', '.join(parts)}"


def marked_label(row: Facts) -> str:
    """The label of `row`, with a mark if it kept its own budget."""
    return row["label"] + OWN_BUDGET_MARK if row.get("own_budget") else row["label"]


def _row_name(facts: Facts, row: Facts) -> str:
    name = marked_label(row)
    finished = len(row["seeds"])
    return f"{name} ({finished} of {facts['seeds']} seeds)" if finished < facts["seeds"] else name


def score_table(facts: Facts, group: Facts) -> TextTable:
    """The models of one `group` of `facts`, best first, with their scores and costs."""
    columns, rows = group["columns"], group["rows"]
    sizes = {name: min(row["scores"][name]["mean"] for row in rows if name in row["scores"]) for name in columns}
    body = []
    for row in rows:
        scores = {name: score for name, score in row["scores"].items() if name in columns}
        cells = {name: score_text(name, sizes[name], score["mean"], score["std"]) for name, score in scores.items()}
        difference = difference_text(row["difference"], next(iter(sizes.values()), 1))
        memory = f"{row['peak_memory_mb']['mean']:.0f}" if row["peak_memory_mb"] else ""
        costs = f"{row['parameters']:,}", f"{row['seconds']['mean']:.1f}", memory
        body.append([_row_name(facts, row), *(cells.get(name, "") for name in columns), difference, *costs])
    for row in group["published"]:
        cells = {name: score_text(name, sizes[name], score) for name, score in row["scores"].items() if name in columns}
        body.append([f"{row['label']} (published)", *(cells.get(name, "") for name in columns), "", "", "", ""])
    header = ["Model", *columns, "MAE above best (95%)", "Parameters", "Training (s)", "Peak memory (MB)"]
    return TextTable(_title(facts, group), header, body)


def budget_text(budget: Facts, of_one_model: bool = True) -> str:
    """A `budget` in words. Under a time limit each model has its own batch size, so that is said only of one."""
    epochs = count(budget["epochs"], "epoch")
    if budget["steps_per_epoch"]:
        epochs += f" of {budget['steps_per_epoch']} steps"
    seconds = budget.get("seconds")
    parts = [f"{seconds:g} s of training, at most {epochs}" if seconds else epochs]
    if of_one_model or not seconds:
        parts.append(f"{budget['forecasts_per_step']} forecasts a step")
    if budget["patience"]:
        parts.append(f"patience {budget['patience']}")
    return ", ".join(parts)


def _group_name(group: Facts) -> str:
    return f"{group['data']['name']}, {group['protocol']['horizon']} steps"


def settings_table(facts: Facts) -> TextTable:
    """Each model's budget, and its settings that are not the defaults."""
    body = []
    for group in facts["groups"]:
        for row in group["rows"]:
            unused = ["MODEL.NAME", "MODEL.ARCH", "RUNNER"]
            budget = budget_text(row["budget"])
            if not row["learns"]:
                unused.append("TRAIN.")
                budget = "no gradient steps; run once"
            if row["weights_of"]:
                budget = f"the weights of {row['weights_of']}"
            settings = [f"{key}={value}" for key, value in row["settings"].items() if not key.startswith(tuple(unused))]
            name = f"{row['label']} ({_group_name(group)})" if len(facts["groups"]) > 1 else row["label"]
            body.append([name, budget, "; ".join(settings)])
    return TextTable("Settings", ["Model", "Budget", "Settings"], body)


def seeds_note(facts: Facts) -> str:
    return f"Mean ± standard deviation over {facts['seeds']} seeds." if facts["seeds"] > 1 else "One seed."


def _budget_notes(facts: Facts) -> list[str]:
    budgets = [(group, budget_text(group.get("budget", facts["budget"]), False)) for group in facts["groups"]]
    if len({text for _, text in budgets}) > 1:
        found = [f"Budget on {group['data']['name']}: {text}." for group, text in budgets]
    else:
        found = [f"Budget: {text}." for _, text in budgets]
    keeping = [row for group in facts["groups"] for row in group["rows"] if row.get("own_budget")]
    return found + [
        f"{OWN_BUDGET_MARK} {row['label']} kept its own budget: {budget_text(row['budget'])}." for row in keeping
    ]


def notes(facts: Facts) -> list[str]:
    """What a reader of the tables must know."""
    groups = facts["groups"]
    found = [
        seeds_note(facts),
        *_budget_notes(facts),
        *(note for group in groups for note in group.get("notes", ())),
        "The interval is a paired block bootstrap over time of errors averaged over seeds, so it leaves out the "
        "spread between seeds.",
    ]
    if len(groups) > 1:
        found.append("The tables differ in data or protocol, so rows are ranked only within a table.")
    if any(group["published"] for group in groups):
        found.append("Published figures come from their authors' own budgets and protocols, and are not ranked.")
    return list(dict.fromkeys(found))


def failures(facts: Facts, unit: str = "seed") -> list[str]:
    """A sentence for each way in which a model failed, with each `unit`, seed or fold, in which it did."""
    numbers: dict[tuple[str, str], list[str]] = {}
    for failure in facts["failures"]:
        numbers.setdefault((failure["label"], failure["message"]), []).append(str(failure[unit]))
    return [
        f"{label} failed ({unit if len(found) == 1 else unit + 's'} {', '.join(found)}): {one_line(message)}"
        for (label, message), found in numbers.items()
    ]
