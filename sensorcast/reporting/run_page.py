"""The page of one run."""

from importlib import import_module

from sensorcast.errors import UserError
from sensorcast.families import family_of
from sensorcast.reporting import chances, curves, examples, run_tables
from sensorcast.reporting.blocks import Block, Note, Page, Section
from sensorcast.reporting.scored import Scored, unit_of
from sensorcast.reporting.station_map import station_map
from sensorcast.reporting.worst import worst
from sensorcast.runs import Run

FLATTERED = "Intervals and warnings were calibrated on this same validation data, which flatters them."


def _own_figures(run: Run) -> list[Block]:
    family = family_of(str(run.config["MODEL.ARCH"]))
    if family is None or family.figures is None:
        return []
    try:
        return import_module(family.figures).figures(run)
    except UserError as error:  # weights are often deleted, and the rest of the page does not need them
        return [Note(f"The model's own figures are left out. {error}", warning=True)]


def _results(splits: list[Scored]) -> list[Section]:
    if not splits:
        return [Section("Scores", [Note("There are no scores yet. Let the run finish, or start it again.", True)])]
    scored, quantiles = splits[0], "reliability" in splits[0].errors
    caveats = [Note(FLATTERED, warning=True)] * (quantiles and scored.split == "val")
    tables = [table for one in splits for table in run_tables.score_tables(one, folded=one is not scored)]
    extremes = [chances.reliability(scored), chances.hits_and_false_alarms(scored)] if quantiles else []
    return [
        Section("Scores", [*caveats, *tables]),
        Section("Forecasts", [examples.forecasts(scored)]),
        Section("Errors", [curves.lead_time(scored), *worst(scored), *station_map(scored)]),
        Section("Extremes", [*caveats, *extremes]),
    ]


def run_page(run: Run) -> Page:
    splits, data = Scored.splits(run), run.facts["data"]
    sections = [
        Section("What was run", [run_tables.description(run, splits), run_tables.settings(run)]),
        *_results(splits),
        Section("Training", curves.learning(run)),
        Section("Inside the model", _own_figures(run)),
    ]
    subtitle = f"Overall scores on {splits[0].words} ({unit_of(run)})" if splits else "Not scored yet"
    headlines = run_tables.headlines(splits[0]) if splits else []
    return Page(f"{run.facts['name']} on {data['name']}", subtitle, data["synthetic"], sections, headlines)
