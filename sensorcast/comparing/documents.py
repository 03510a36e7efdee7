"""A comparison for the terminal, in Markdown and in LaTeX. Each function takes the content of comparison.json."""

from sensorcast.comparing.paper import PaperTable
from sensorcast.comparing.tables import Facts, TextTable, failures, notes, score_table, settings_table
from sensorcast.text import latex_safe, markdown_safe, one_line


def _tables(facts: Facts) -> list[TextTable]:
    tables = [score_table(facts, group) for group in facts["groups"]]
    return [*tables, PaperTable(facts).text()] if len(tables) > 1 else tables


def terminal(facts: Facts) -> str:
    parts = [f"{one_line(table.title)}\n{table.drawn('simple', one_line)}" for table in _tables(facts)]
    remarks = map(one_line, [*notes(facts), *failures(facts)])
    return "\n\n".join([*parts, "\n".join(remarks)])


def markdown(facts: Facts) -> str:
    parts = [markdown_safe(f"{facts['study']}: {facts['about']}")] if facts["study"] else []
    parts += [f"## {markdown_safe(table.title)}\n\n{table.drawn('pipe', markdown_safe)}" for table in _tables(facts)]
    parts += map(markdown_safe, [" ".join(notes(facts)), *failures(facts)])
    parts += ["## Settings", settings_table(facts).drawn("pipe", markdown_safe, "left")]
    return "\n\n".join(parts) + "\n"


def latex(facts: Facts) -> str:
    """The caption is short, so the notes go above the table as comments."""
    lines = [r"% This table needs \usepackage{booktabs}."]
    lines += [f"% {latex_safe(line)}" for line in (*notes(facts), *failures(facts))]
    if facts["groups"]:
        lines.append(PaperTable(facts).latex())
    return "\n".join(lines) + "\n"
