"""The table of a paper: data sets, horizons and scores down the side, and models across."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sensorcast.comparing.summary import PREFIX, SHARED_TARGETS
from sensorcast.comparing.tables import (
    OWN_BUDGET_MARK,
    Facts,
    TextTable,
    data_name,
    marked_label,
    score_text,
    seeds_note,
)
from sensorcast.data.splits import WORDS
from sensorcast.text import latex_safe

USUAL_STEPS = (3, 6, 12)  # traffic papers give these beside the mean over all steps
ALL_STEPS = "All"
LONGEST_NAME = 18
MOST_MODELS_IN_ONE_LINE = 3  # with more, a deviation goes under its mean
MOST_MODELS_IN_SMALL_TYPE = 6
RANK_STYLES = {1: r"\textbf", 2: r"\underline"}


class Cell(NamedTuple):
    text: str
    rank: int | None = None  # 1 for the best in its line. Scores that read the same share a rank


@dataclass(frozen=True)
class Line:
    labels: dict[str, str]  # by the heading of the column
    cells: dict[str, Cell]  # by the heading of the model's column
    group: int


def _cells(group: Facts, name: str, higher_is_better: bool) -> dict[str, Cell]:
    scores = {marked_label(row): row["scores"][name] for row in group["rows"] if name in row["scores"]}
    size = min((score["mean"] for score in scores.values()), default=1)
    rounded = {model: float(score_text(name, size, score["mean"]).rstrip("%")) for model, score in scores.items()}
    order = sorted(set(rounded.values()), reverse=higher_is_better)
    cells = {}
    for model, score in scores.items():
        rank = order.index(rounded[model]) + 1 if len(scores) > 1 else None
        cells[model] = Cell(score_text(name, size, score["mean"], score["std"]), rank)
    for row in group["published"]:
        if name in row["scores"]:
            cells[f"{row['label']} (published)"] = Cell(score_text(name, size, row["scores"][name]))
    return cells


def _lines(facts: Facts) -> Iterator[Line]:
    prefix = PREFIX[facts["split"]]
    seen: Counter[tuple[str, int]] = Counter()
    for number, group in enumerate(facts["groups"]):
        name, horizon = data_name(group["data"]), group["protocol"]["horizon"]
        seen[name, horizon] += 1
        if seen[name, horizon] > 1:
            name += f" (protocol {seen[name, horizon]})"
        parts = {str(step): f"horizon_{step}/" for step in USUAL_STEPS}
        if not all(f"{prefix}{part}MAE" in group["rows"][0]["scores"] for part in parts.values()):
            parts = {}
        for step, part in (parts | {ALL_STEPS: ""}).items():
            for column in group["columns"]:
                metric = column.removeprefix(prefix)
                if cells := _cells(group, f"{prefix}{part}{metric}", column in group.get("higher_is_better", ())):
                    yield Line({"Data": name, "Horizon": str(horizon), "Step": step, "Score": metric}, cells, number)


class PaperTable:
    def __init__(self, facts: Facts) -> None:
        """`facts` is the content of comparison.json."""
        self.facts = facts
        self.lines = list(_lines(facts))
        has_steps = any(line.labels["Step"] != ALL_STEPS for line in self.lines)
        self.headings = ["Data", "Horizon", "Step", "Score"] if has_steps else ["Data", "Horizon", "Score"]
        models = dict.fromkeys(model for line in self.lines for model in line.cells)
        ranked = {marked_label(row) for group in facts["groups"] for row in group["rows"]}
        self.models = sorted(models, key=lambda model: model not in ranked)  # published figures come last

    def _labels(self) -> Iterator[list[str]]:
        """Each line's labels, less the leading ones that repeat the line above."""
        above: list[str] = []
        for line in self.lines:
            labels = [line.labels[heading] for heading in self.headings]
            yield ["" if labels[: place + 1] == above[: place + 1] else label for place, label in enumerate(labels)]
            above = labels

    def text(self) -> TextTable:
        """The table without styles."""
        body = [
            [*labels, *(line.cells.get(model, Cell("")).text for model in self.models)]
            for labels, line in zip(self._labels(), self.lines, strict=True)
        ]
        return TextTable("All data sets and horizons", [*self.headings, *self.models], body)

    def _short_names(self) -> list[str]:
        """A path keeps its end, unless two names would then be the same."""
        ends = [
            model.replace("\\", "/").rpartition("/")[2] if len(model) > LONGEST_NAME else model for model in self.models
        ]
        return [end if ends.count(end) == 1 else model for end, model in zip(ends, self.models, strict=True)]

    def _latex_heading(self, name: str) -> str:
        words = name.split()
        if len(self.models) <= MOST_MODELS_IN_ONE_LINE or len(words) < 2:
            return latex_safe(name)
        return r"\shortstack{" + r"\\".join(map(latex_safe, words)) + "}"

    def _latex_cell(self, cell: Cell | None) -> str:
        if cell is None:
            return "--"
        mean, _, deviation = cell.text.partition(" ± ")
        if deviation.endswith("%"):
            mean, deviation = f"{mean}%", deviation.removesuffix("%")
        text = latex_safe(mean)
        if cell.rank in RANK_STYLES:
            text = f"{RANK_STYLES[cell.rank]}{{{text}}}"
        if not deviation:
            return text
        small = rf"{{\tiny$\pm${deviation}}}"
        return text + small if len(self.models) <= MOST_MODELS_IN_ONE_LINE else rf"\shortstack{{{text}\\{small}}}"

    def _caption(self) -> str:
        groups = self.facts["groups"]
        sentences = [f"{WORDS[self.facts['split']].capitalize()} scores.", seeds_note(self.facts)]
        if len(self.models) > 1:
            sentences.append("Best in bold, second underlined.")
        if any(row.get("own_budget") for group in groups for row in group["rows"]):
            sentences.append(f"{OWN_BUDGET_MARK} Trained on its own budget.")
        if any(len(row["seeds"]) < self.facts["seeds"] for group in groups for row in group["rows"]):
            sentences.append("Some seeds failed.")
        if any(SHARED_TARGETS in group.get("notes", ()) for group in groups):
            sentences.append("Adjacent splits share targets.")
        return " ".join(sentences)

    def latex(self) -> str:
        """A `table` environment that needs only the package booktabs."""
        header = [*self.headings, *map(self._latex_heading, self._short_names())]
        rows = [r"\toprule", " & ".join(header) + r" \\"]
        group = None
        for labels, line in zip(self._labels(), self.lines, strict=True):
            if line.group != group:
                rows.append(r"\midrule")
            elif any(labels[:-1]):
                rows.append(r"\addlinespace")
            group = line.group
            cells = [self._latex_cell(line.cells.get(model)) for model in self.models]
            rows.append(" & ".join([*map(latex_safe, labels), *cells]) + r" \\")
        size = r"\small" if len(self.models) <= MOST_MODELS_IN_SMALL_TYPE else r"\scriptsize"
        columns = "l" * len(self.headings) + "c" * len(self.models)
        opening = [r"\begin{table}", r"\centering", size, r"\setlength{\tabcolsep}{3pt}"]
        opening.append(r"\setlength{\belowcaptionskip}{4pt}")
        opening += [rf"\caption{{{latex_safe(self._caption())}}}", rf"\begin{{tabular}}{{{columns}}}"]
        return "\n".join([*opening, *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"])
