"""The page of one run."""

from importlib import import_module

from sensorcast.errors import UserError
from sensorcast.families import family_of
from sensorcast.reporting import chances, curves, examples, run_tables
from sensorcast.reporting.blocks import Block, Note, Page, Section
from sensorcast.reporting.fitted import Verdict, scored_weights
from sensorcast.reporting.roles import column_roles
from sensorcast.reporting.scored import Scored, period_sizes, unit_of
from sensorcast.reporting.station_map import station_map
from sensorcast.reporting.worst import worst
from sensorcast.runs import Run

FLATTERED = "Intervals and warnings were calibrated on this same validation data, which flatters them."
UNFINISHED = "There are no scores yet. Let the run finish, or start it again."
NOTHING_HELD_OUT = "No data was held out, so this run has no scores. Treat its forecasts with care."


def _own_figures(run: Run) -> list[Block]:
    family = family_of(str(run.config.MODEL.ARCH))
    if family is None or family.figures is None:
        return []
    try:
        return import_module(family.figures).figures(run)
    except UserError as error:  # weights are often deleted, and the rest of the page does not need them
        return [Note(f"The model's own figures are left out. {error}", warning=True)]


def _caveats(scored: Scored) -> list[Note]:
    return [Note(FLATTERED, warning=True)] if "reliability" in scored.errors and scored.split == "val" else []


def _scores(splits: list[Scored], folded: bool) -> list[Block]:
    tables = [table for one in splits for table in run_tables.score_tables(one, folded or one is not splits[0])]
    return [*_caveats(splits[0]), *tables]


def _figures(scored: Scored) -> list[Section]:
    by_lead = [curves.lead_time(scored)] if len(scored.errors["count"]) > 1 else []
    extremes = []
    if "reliability" in scored.errors:
        extremes = [*chances.reliability(scored), *chances.hits_and_false_alarms(scored)]
    return [
        Section("Forecasts", [examples.forecasts(scored)]),
        Section("Errors", [*by_lead, *worst(scored), *station_map(scored)]),
        Section("Extremes", [*_caveats(scored), *extremes] if extremes else []),
    ]


def run_page(run: Run) -> Page:
    """The page of `run`. A fitted run leads with its verdict, and any other with its overall scores."""
    splits = Scored.splits(run)
    verdict = Verdict.of(run, splits)
    facts = [run_tables.description(run, splits), *column_roles(run), run_tables.settings(run)]
    what = Section("What was run", facts)
    headlines = []
    if verdict:
        subtitle = verdict.sentence()
        headlines = verdict.headlines()
        result = Section("Result", [*verdict.blocks(), *scored_weights(run, splits)])
        sections = [result, what, *_figures(splits[0]), Section("All scores", _scores(splits, folded=True))]
    elif splits:
        subtitle = f"Overall scores on {splits[0].words} ({unit_of(run)})"
        headlines = run_tables.headlines(splits[0])
        scores = Section("Scores", [*_scores(splits, folded=False), *scored_weights(run, splits)])
        sections = [what, scores, *_figures(splits[0])]
    else:
        sizes = period_sizes(run)
        held_out = sizes["val"] or sizes["test"]
        subtitle = "Not scored yet" if held_out else "Not scored"
        sections = [Section("Scores", [Note(UNFINISHED if held_out else NOTHING_HELD_OUT, warning=True)]), what]
    sections += [Section("Training", curves.learning(run)), Section("Inside the model", _own_figures(run))]
    data = run.facts["data"]
    return Page(f"{run.facts['name']} on {data['name']}", subtitle, data["synthetic"], sections, headlines)
