"""The page of a comparison or a study."""

from dataclasses import replace
from pathlib import Path

from sensorcast.comparing import tables
from sensorcast.comparing.paper import PaperTable
from sensorcast.comparing.summary import COMPARISON, FORMAT, PREFIX
from sensorcast.data.splits import WORDS
from sensorcast.errors import UserError
from sensorcast.files import read_json
from sensorcast.reading.names import count
from sensorcast.reporting import curves
from sensorcast.reporting.blocks import Block, Note, Page, Section, Table
from sensorcast.reporting.canvas import Chart
from sensorcast.reporting.differences import differences
from sensorcast.reporting.labels import variable_label
from sensorcast.reporting.scored import Scored
from sensorcast.runs import Run


def _overlays(folder: Path, group: tables.Facts, split: str) -> list[Block]:
    """These need the run folders, which the tables do not."""
    models = {}
    blocks: list[Block] = []
    for row in group["rows"]:
        try:
            runs = [Scored(Run.open(folder / path), split) for path in dict.fromkeys(row["runs"])]
            if all(one.errors for one in runs):
                models[row["label"]] = runs
        except UserError as error:
            blocks.append(Note(f"The curves leave out {row['label']}. {error}", warning=True))
    return [*blocks, curves.lead_times(models), *curves.learnings(models)] if models else blocks


def _score_tables(facts: tables.Facts, group: tables.Facts) -> list[Table]:
    """Station variables get a table of their own, since one table of everything is wider than a page."""
    title, header, body = tables.score_table(facts, group)
    names = {f"{PREFIX[facts['split']]}{name}/MAE": variable_label(name) for name in group["variables"]}

    def part(title: str, places: list[int]) -> Table:
        labels = [names.get(header[place], header[place]) for place in places]
        return Table(title, labels, [[row[place] for place in places] for row in body], aside=len(group["published"]))

    apart = [place for place, name in enumerate(header) if name in names]
    main = part(title, [place for place in range(len(header)) if place not in apart])
    return [main, part("MAE by variable", [0, *apart])] if apart else [main]


def _group(folder: Path, facts: tables.Facts, number: int) -> Section:
    group = facts["groups"][number - 1]
    blocks: list[Block] = [
        *_score_tables(facts, group),
        Note(" ".join(tables.notes(facts))),
        *differences(group["rows"], "MAE", "data's units" if group["protocol"]["units"] == "data" else "scaled values"),
        *_overlays(folder, group, facts["split"]),
    ]
    if len(facts["groups"]) == 1:
        return Section("Results", blocks)
    numbered = [replace(one, name=f"{one.name}_{number}") if isinstance(one, Chart) else one for one in blocks]
    return Section(f"Protocol {number}: {group['data']['name']}, {group['protocol']['horizon']} steps", numbered)


def comparison_page(folder: Path) -> Page:
    """The page of the comparison in `folder`."""
    facts = read_json(folder / COMPARISON)
    if not isinstance(facts, dict) or facts.get("format") != FORMAT:
        raise UserError(f"{folder / COMPARISON} is not in format {FORMAT}. If a newer sensorcast wrote it, upgrade.")
    groups = facts["groups"]
    settings = tables.settings_table(facts)
    together = PaperTable(facts).text()
    sections = [
        Section("Failures", [Note(line, warning=True) for line in tables.failures(facts)]),
        Section(together.title, [Table("", together.header, together.body)] if len(groups) > 1 else []),
        *(_group(folder, facts, number + 1) for number in range(len(groups))),
        Section("Settings", [Table("", settings.header, settings.body, numeric=False)] if groups else []),
    ]
    names = ", ".join(dict.fromkeys(group["data"]["name"] for group in groups))
    title = f"Study {facts['study']}" if facts["study"] else "Comparison"
    if names:
        title += f" on {names}"
    models = count(len({row["label"] for group in groups for row in group["rows"]}), "model")
    summary = f"{models} ranked by MAE on {WORDS[facts['split']]} data, with {count(facts['seeds'], 'seed')}"
    subtitle = ". ".join(filter(None, [facts["about"], summary]))
    return Page(title, subtitle, any(group["data"]["synthetic"] for group in groups), sections)
