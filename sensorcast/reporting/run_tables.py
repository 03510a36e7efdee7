"""What was run and how it scored, as text."""

import json
from typing import Any

import numpy as np

from sensorcast.comparing.tables import PERCENTAGES
from sensorcast.data.clock import DAY
from sensorcast.data.splits import WORDS
from sensorcast.metrics.extremes import RARITIES
from sensorcast.reading.names import count
from sensorcast.reading.steps import step_in_words
from sensorcast.reporting.blocks import Table
from sensorcast.reporting.labels import number, variable_label, zone_of
from sensorcast.reporting.scored import Scored, period_sizes, unit_of
from sensorcast.runs import Run, names

HEADLINES = 6


def _score(name: str, value: float | None) -> str:
    share = name.endswith(PERCENTAGES) or name.startswith("coverage")
    return f"{100 * value:,.2f}%" if share and value is not None else number(value)


def _of_extremes(name: str) -> bool:
    return name.endswith(tuple(f"_{rarity:g}" for rarity in RARITIES))


def headlines(scored: Scored) -> list[tuple[str, ...]]:
    """The first overall scores of `scored`, as tiles."""
    tiles = [(name, _score(name, value)) for name, value in scored.metrics["overall"].items() if not _of_extremes(name)]
    return [*tiles[:HEADLINES]]


def _score_table(scored: Scored, title: str, extremes: bool, folded: bool) -> Table:
    """Scores are rows, since there may be dozens. A blank is a score that does not apply."""
    columns = {name.replace("_", " ").capitalize(): one for name, one in scored.metrics.items() if name != "variables"}
    if "variables" in scored.metrics:
        columns |= {variable_label(one): scored.metrics["variables"][one.name] for one in scored.run.schema.targets}
    rows = dict.fromkeys(name for one in columns.values() for name in one if _of_extremes(name) == extremes)
    columns = {label: one for label, one in columns.items() if one.keys() & rows}
    body = [[name, *(_score(name, one[name]) if name in one else "" for one in columns.values())] for name in rows]
    return Table(f"{scored.words.capitalize()}: {title}", ["Score", *columns], body, folded=folded)


def score_tables(scored: Scored, folded: bool) -> list[Table]:
    """Every score of `scored`. With `folded`, the usual ones are closed until they are clicked, like the extremes."""
    units = f"overall in {unit_of(scored.run)}" if "variables" in scored.metrics else unit_of(scored.run)
    usual = _score_table(scored, f"{count(scored.record['windows'], 'window')}, {units}", False, folded)
    extremes = _score_table(scored, "extremes, by percentile", True, True)
    return [table for table in (usual, extremes) if table.body]


def time_in_words(run: Run, time: Any) -> str:
    """`time`, in the terms of a panel's times, on the clock of `run`."""
    local = run.clock.index(np.array([time], "datetime64[s]"))[0]
    if run.clock.seconds >= DAY:
        return f"{local:%Y-%m-%d}"
    return f"{local:%Y-%m-%d %H:%M:%S}" if run.clock.seconds % 60 else f"{local:%Y-%m-%d %H:%M}"


def _period(run: Run, first: Any, last: Any) -> str:
    return f"{time_in_words(run, first)} to {time_in_words(run, last)} {zone_of(run.schema) or ''}".strip()


def _data(run: Run) -> str:
    data = run.facts["data"]
    name = f"{data['name']} (synthetic data)" if data["synthetic"] else data["name"]
    size = f"{len(run.series):,} series"
    if run.schema.sites:
        size = f"{count(len(run.schema.sites), 'station')} with {count(len(run.series), 'variable')}"
    steps = f"{count(data['steps'], 'step')} of {step_in_words(run.clock.freq, run.clock.seconds)}"
    return f"{name}: {size}; {steps}; {_period(run, data['first_time'], data['last_time'])}"


def _windows(run: Run) -> str:
    framing = run.framing
    parts = [f"{count(framing.lookback, 'step')} in, {framing.output_len:,} out"]
    parts += [count(rows, f"past {period}") for period, rows in framing.fold.items()]
    if framing.neighbours:
        parts.append(f"up to {count(framing.neighbours, 'neighbour')}")
    if framing.null is not None:
        parts.append(f"targets equal to {framing.null} are not scored")
    return "; ".join(parts)


def _split(run: Run) -> str:
    sizes = period_sizes(run)
    present = ", ".join(f"{size:,} {WORDS[part]}" for part, size in sizes.items() if size)
    absent = " or ".join(WORDS[part] for part, size in sizes.items() if not size)
    return f"{present} steps; no {absent} period" if absent else f"{present} steps"


def _modes(run: Run) -> str:
    scoring = run.config.EVAL
    parts = []
    if scoring.HIDE:
        parts.append(f"{scoring.HIDE:.0%} of the look-back hidden")
    if scoring.ROUNDS > 1:
        parts.append(f"{scoring.ROUNDS} forecasts chained")
    if scoring.MEMBERS > 1:
        parts.append(f"the mean of {scoring.MEMBERS} members")
    if run.framing.filled:
        parts.append("filled-in values count as observed")
    return "; ".join(parts)


def _budget(run: Run) -> str:
    train = run.config.TRAIN
    budget = count(train.NUM_EPOCHS, "epoch")
    if train.STEPS_PER_EPOCH:
        budget += f" of {train.STEPS_PER_EPOCH} steps"
    budget += f", batches of {train.DATA.BATCH_SIZE}"
    if train.EARLY_STOPPING_PATIENCE:
        budget += f", patience {train.EARLY_STOPPING_PATIENCE}"
    return budget


def _training(run: Run) -> dict[str, str]:
    training = run.get(names.TRAINING)
    if training is None:
        return {"Training": "This folder has no record of training."}
    cost = f"{training['seconds']:,.1f} s on the {training['device'].upper()}, {count(training['threads'], 'thread')}"
    cost += f", {training['precision']}"
    if training["peak_memory_mb"]:
        cost += f"; peak memory {training['peak_memory_mb']:,.0f} MB"
    if all(epoch["train_loss"] is None for epoch in training["epochs"]):
        return {"Training": f"No gradient steps; {cost}"}
    done = count(len(training["epochs"]), "epoch")
    if training["stopped_early"]:
        done += ", stopped early"
    if training["best_epoch"]:
        done += f", epoch {training['best_epoch']} kept"
    return {"Budget": _budget(run), "Training": f"{done}; {cost}"}


def description(run: Run, splits: list[Scored]) -> Table:
    """The model, data and budget of `run`, and when the forecasts of its scored `splits` start."""
    facts = {
        "Model": f"{run.facts['name']}: {count(run.facts['parameters'], 'parameter')}, seed {run.config.ENV.SEED}",
        "Class": str(run.config.MODEL.ARCH),
        "Data": _data(run),
        "Windows": _windows(run),
        "Split": _split(run),
        **{
            f"{WORDS[one.split].capitalize()} forecasts start": _period(run, *one.errors["origin_times"][[0, -1]])
            for one in reversed(splits)
        },
        "Scored with": _modes(run),
        **_training(run),
    }
    return Table("", [], [[name, text] for name, text in facts.items() if text], numeric=False)


def settings(run: Run) -> Table:
    """Every key of the config of `run` that has a value."""
    body = [
        [key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
        for key, value in run.config.items()
        if value is not None
    ]
    return Table("All settings", [], body, numeric=False, folded=True)
