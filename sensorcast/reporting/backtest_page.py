"""The page of a backtest. It leads with the error in the data's units, beside the best plain reference's."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sensorcast.comparing import backtest_results, tables
from sensorcast.comparing.backtest_results import BACKTEST, BY_SERIES, FORMAT, cell_text
from sensorcast.comparing.tables import Facts
from sensorcast.errors import UserError
from sensorcast.files import read_json
from sensorcast.reporting.blocks import Block, Note, Page, Section, Table
from sensorcast.reporting.canvas import GREY, Chart, legend, line_style, panels
from sensorcast.reporting.differences import differences
from sensorcast.reporting.labels import drawable

MOST_SERIES = 50
COVERAGE = "coverage_80"
NOMINAL_COVERAGE = 0.8


def _unit(facts: Facts) -> str:
    if facts["ranked_by"] == "MASE":
        return "share of the seasonal repeat's error"
    return facts["data"]["unit"] or "data's units"


def _headlines(facts: Facts) -> list[tuple[str, str]]:
    score = facts["ranked_by"]
    rows = [row for row in facts["rows"] if score in row["scores"]]
    model = next((row for row in rows if not row["reference"]), None)
    reference = next((row for row in rows if row["reference"]), None)
    found = []
    for row, role in ((model, "the best model"), (reference, "the best plain reference")):
        if row:
            figure = cell_text(row["scores"], score, rows[0]["scores"][score])
            found.append((f"{score} of {row['label']}, {role} ({_unit(facts)})", figure))
    if model and reference and reference["scores"][score]:
        change = model["scores"][score] / reference["scores"][score] - 1
        found.append((f"Its error beside that of {reference['label']}", f"{change:+.0%}"))
    if model and COVERAGE in model["scores"]:
        found.append((f"Values within the 80% interval of {model['label']}", cell_text(model["scores"], COVERAGE, 1)))
    return found


def _curves(facts: Facts, part: str, title: str, label: str) -> Chart:
    """Each model's error, and its intervals' coverage, by `part`, which is "fold" or "lead"."""
    score = facts["ranked_by"]
    names = [score, COVERAGE] if any(COVERAGE in row["scores"] for row in facts["rows"]) else [score]
    figure, grid = panels(title, len(names), height=3.0)
    entries = []
    for axes, name in zip(grid, names, strict=True):
        for place, row in enumerate(facts["rows"]):
            values = [scores.get(name, np.nan) for scores in row[f"by_{part}"]]
            (line,) = axes.plot(range(1, len(values) + 1), values, **line_style(place, len(values)))
            entries.append((line, drawable(row["label"], 50)))
        axes.set_xlabel(label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if name == COVERAGE:
            axes.axhline(NOMINAL_COVERAGE, color=GREY, linewidth=1, linestyle="--")
            axes.set(title="Values within the 80% interval", ylim=(0, 1.02))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            axes.set(title=drawable(f"{score} ({_unit(facts)})", 60), ylim=(0, None))
    legend(figure, entries)
    caption = "Intervals are as wide as they should be at the dashed line." if COVERAGE in names else ""
    return Chart(f"by_{part}", figure, caption)


def _by_series(folder: Path, facts: Facts) -> list[Block]:
    if not (folder / BY_SERIES).is_file():
        return []
    table = pd.read_csv(folder / BY_SERIES, dtype=str, keep_default_na=False)
    keys = [name for name in ("series", "variable") if name in table]
    figures = table.set_index([*keys, "model"])[["MAE", "MASE"]].apply(pd.to_numeric, errors="coerce")
    models = list(dict.fromkeys(table["model"]))
    mae = figures["MAE"].unstack()[models]
    if len(mae) < 2:
        return []
    worst = figures["MASE"].unstack()[models[0]].sort_values(ascending=False).index[:MOST_SERIES]
    body = [
        [*np.atleast_1d(name), *(tables.score_text("MAE", errors.min(), error) for error in errors)]
        for name, errors in mae.loc[worst].iterrows()
    ]
    note = (
        f"Those with the highest MASE under {facts['rows'][0]['label']} come first. {BY_SERIES} has all {len(mae):,}."
    )
    return [Table("MAE by series", [*map(str.capitalize, keys), *models], body), Note(note)]


def backtest_page(folder: Path) -> Page:
    """The page of the backtest in `folder`."""
    facts = read_json(folder / BACKTEST)
    if not isinstance(facts, dict) or facts.get("format") != FORMAT:
        raise UserError(f"{folder / BACKTEST} is not in format {FORMAT}. If a newer sensorcast wrote it, upgrade.")
    scores = backtest_results.score_table(facts)
    sections = [Section("Failures", [Note(line, warning=True) for line in tables.failures(facts, "fold")])]
    if rows := facts["rows"]:
        results: list[Block] = [Table("", scores.header, scores.body), Note(" ".join(backtest_results.notes(facts)))]
        by_fold: list[Block] = [Table(*backtest_results.fold_table(facts))]
        if len(facts["folds"]) > 1:
            by_fold.append(_curves(facts, "fold", "From fold to fold", "Fold"))
        by_lead = [_curves(facts, "lead", "By lead time", "Steps ahead")] if facts["horizon"] > 1 else []
        sections += [
            Section("Results", [*results, *differences(rows, facts["ranked_by"], _unit(facts))]),
            Section("Folds", by_fold),
            Section("Lead time", by_lead),
            Section("Series", _by_series(folder, facts)),
        ]
    subtitle = f"{scores.title}, from {facts['folds'][0]['first']}. Each fold is fitted on the rows before it."
    return Page(
        f"Backtest on {facts['data']['name']}", subtitle, facts["data"]["synthetic"], sections, _headlines(facts)
    )
