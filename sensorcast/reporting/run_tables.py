"""What was run and how it scored, as text."""

import json
from typing import Any

import numpy as np

from sensorcast.comparing.tables import PERCENTAGES
from sensorcast.data.splits import WORDS
from sensorcast.metrics.extremes import RARITIES
from sensorcast.reading.names import count
from sensorcast.reading.steps import describe
from sensorcast.reporting.blocks import Table
from sensorcast.reporting.labels import number, variable_label
from sensorcast.reporting.scored import Scored, training_of, unit_of, zone_of
from sensorcast.runs import Run

HEADLINES = 6


def _score(name: str, value: float | None) -> str:
    share = name.endswith(PERCENTAGES) or name.startswith("coverage")
    return f"{100 * value:,.2f}%" if share and value is not None else number(value)


def _of_extremes(name: str) -> bool:
    return name.endswith(tuple(f"_{rarity:g}" for rarity in RARITIES))


def headlines(scored: Scored) -> list[tuple[str, str]]:
    names = [name for name in scored.metrics["overall"] if not _of_extremes(name)][:HEADLINES]
    return [(name, _score(name, scored.metrics["overall"][name])) for name in names]


def _score_table(scored: Scored, title: str, extremes: bool, folded: bool) -> Table:
    """Scores are rows, since there may be dozens. A blank is a score that does not apply."""
    columns = {name.replace("_", " ").capitalize(): one for name, one in scored.metrics.items() if name != "variables"}
    columns |= {variable_label(name): one for name, one in scored.metrics.get("variables", {}).items()}
    names = dict.fromkeys(name for one in columns.values() for name in one if _of_extremes(name) == extremes)
    columns = {label: one for label, one in columns.items() if one.keys() & names}
    body = [[name, *(_score(name, one[name]) if name in one else "" for one in columns.values())] for name in names]
    return Table(f"{scored.words.capitalize()}: {title}", ["Score", *columns], body, folded=folded)


def score_tables(scored: Scored, folded: bool) -> list[Table]:
    units = f"{'overall in ' * ('variables' in scored.metrics)}{unit_of(scored.run)}"
    usual = _score_table(scored, f"{count(scored.record['windows'], 'window')}, {units}", False, folded)
    extremes = _score_table(scored, "extremes, by percentile", True, True)
    return [table for table in (usual, extremes) if table.body]


def _period(run: Run, *times: Any) -> str:
    first, last = run.clock.index(np.array(times, "datetime64[s]"))
    return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} {zone_of(run) or ''}".strip()


def _data(run: Run) -> str:
    data, size = run.facts["data"], f"{len(run.series):,} series"
    if run.station_ids:
        size = f"{count(len(run.station_ids), 'station')} with {count(len(run.series), 'variable')}"
    steps = f"{count(data['steps'], 'step')} of {describe(run.clock.freq, run.clock.seconds)}"
    period = _period(run, data["first_time"], data["last_time"])
    return f"{data['name']}{' (synthetic data)' * data['synthetic']}: {size}; {steps}; {period}"


def _windows(run: Run) -> str:
    framing = run.framing
    parts = [f"{count(framing.lookback, 'step')} in, {framing.output_len:,} out"]
    parts += [count(rows, f"past {period}") for period, rows in framing.fold.items()]
    parts += [f"up to {count(framing.neighbours, 'neighbour')}"] * bool(framing.neighbours)
    parts += [f"targets equal to {framing.null} are not scored"] * (framing.null is not None)
    return "; ".join(parts)


def _modes(run: Run) -> str:
    hide, rounds, members = (run.config[f"EVAL.{key}"] for key in ("HIDE", "ROUNDS", "MEMBERS"))
    parts = [f"{hide:.0%} of the look-back hidden"] * bool(hide) + [f"{rounds} forecasts chained"] * (rounds > 1)
    parts += [f"the mean of {members} members"] * (members > 1)
    return "; ".join(parts + ["filled-in values count as observed"] * run.framing.filled)


def _training(run: Run) -> dict[str, str]:
    config, training = run.config, training_of(run)
    if training is None:
        return {"Training": "This folder has no record of training."}
    steps, patience = config["TRAIN.STEPS_PER_EPOCH"], config["TRAIN.EARLY_STOPPING_PATIENCE"]
    budget = count(config["TRAIN.NUM_EPOCHS"], "epoch") + f" of {steps} steps" * bool(steps)
    budget += f", batches of {config['TRAIN.DATA.BATCH_SIZE']}" + f", patience {patience}" * bool(patience)
    done = f"{count(len(training['epochs']), 'epoch')}{', stopped early' * training['stopped_early']}"
    done += f", epoch {training['best_epoch']} kept" * bool(training["best_epoch"])
    if all(epoch["train_loss"] is None for epoch in training["epochs"]):
        budget, done = "", "No gradient steps"
    cost = f"{training['seconds']:,.1f} s on the {training['device'].upper()}, {count(training['threads'], 'thread')}"
    memory = f"; peak memory {training['peak_memory_mb']:,.0f} MB" if training["peak_memory_mb"] else ""
    return {"Budget": budget, "Training": f"{done}; {cost}, {training['precision']}{memory}"}


def description(run: Run, splits: list[Scored]) -> Table:
    split = run.facts["split"]
    sizes = np.diff([split["start"], *split["edges"]])
    facts = {
        "Model": f"{run.facts['name']}: {count(run.facts['parameters'], 'parameter')}, seed {run.config['ENV.SEED']}",
        "Class": str(run.config["MODEL.ARCH"]),
        "Data": _data(run),
        "Windows": _windows(run),
        "Split": ", ".join(f"{size:,} {word}" for size, word in zip(sizes, WORDS.values(), strict=True)) + " steps",
        **{
            f"{WORDS[one.split].capitalize()} forecasts start": _period(run, *one.errors["origin_times"][[0, -1]])
            for one in reversed(splits)
        },
        "Scored with": _modes(run),
        **_training(run),
    }
    return Table("", [], [[name, text] for name, text in facts.items() if text], numeric=False)


def settings(run: Run) -> Table:
    body = [
        [key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
        for key, value in run.config.items()
        if value is not None
    ]
    return Table("All settings", [], body, numeric=False, folded=True)
