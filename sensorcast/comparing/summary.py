"""The content of `comparison.json`, from which every table and the report are made.

Paths are relative to the file's folder. Scores are as in a run's `test_metrics.json`, so MAPE is a fraction.
A score that is undefined is left out.

    format       1
    study, about the study's name and description, or null for `compare`
    seeds        how many were asked for
    split        "test" or "val": the ranked split
    budget       the first base config's {epochs, steps_per_epoch, batch_size, forecasts_per_step, patience, seconds}
    failures     [{label, seed, message, run}]. Among several tables, a label also names its data set and horizon
    groups       one for each base config, horizon and protocol. Rows are ranked only within a group
      data         {name, synthetic, fingerprint, steps, first_time, last_time}
      protocol     {data, origins, horizon, null, filled, units}, as in a run's `scores.json`
      budget*      its base config's
      notes*       sentences on shared targets, and on what was changed to suit the budget
      windows      how many were scored
      variables    the series that are scored apart, such as a station's variables, or []
      columns      the scores that the tables show, in order
      higher_is_better*   those of them that are best at their highest
      best         the label of the first row
      published    [{label, scores: {name: value}}], never ranked
      rows         by rising MAE
        label, model   the row's name, and MODEL.NAME
        seeds, runs    the seeds that finished, and the run folder of each
        learns         false if there is nothing to learn: one run then stands for every seed
        weights_of     the label of the row whose weights were scored, or null
        scores         {name: {mean, std, values}} with a value for each seed; std is null for a single run
        parameters     a count
        seconds, score_seconds, peak_memory_mb   {mean, std, values} for training, scoring and training, or null
        difference     {value, low, high, block}: MAE less the best row's, its 95% interval, and the origins in a
                       block. The last three are null if there are too few origins. It is null for the best row
        settings       the model's dotted config keys that are not at their defaults
        budget         as above, for this row
        own_budget*    whether that is its own config's, and not the shared one
        device         {device, threads, precision}

Files of the first release lack the entries marked *, and the budget's `seconds`.

Scores are named `MAE`, `horizon_3/MAE`, `TMP/MAE` and, beside `ridge` on station data, `ridge_ratio`. Those of the
validation split start with `val/`, whichever split is ranked.
"""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from sensorcast.comparing.planning import Plan
from sensorcast.comparing.running import Attempts
from sensorcast.config.schema import Config
from sensorcast.errors import UserError
from sensorcast.families import families
from sensorcast.metrics.bootstrap import mae_difference, origins_in_a_week
from sensorcast.models.choosing import forecasts_per_window
from sensorcast.runs import Run, names

FORMAT = 1
COMPARISON = "comparison.json"
PREFIX = {"test": "", "val": "val/"}
RIDGE = "ridge"
RATIO = "ridge_ratio"
SHARED_TARGETS = (
    "The splits share targets: the last windows of each forecast into the next, as in the STID release. "
    "DATASET.PARAM.overlap=inputs keeps them apart."
)


class Contest(NamedTuple):
    """The models that ran beside one base config, at one horizon."""

    base: Config
    plans: Sequence[Plan]
    attempts: Mapping[str, Attempts]  # by label


def _by_origin(run: Run, split: str) -> np.ndarray:
    """(origin, 2): the summed absolute error, and the number of values scored."""
    return run.read(names.errors(split))["by_origin"]


def _flat(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flat(value, prefix if name in ("overall", "variables") else f"{prefix}{name}/")
        elif isinstance(value, int | float):
            yield f"{prefix}{name}", value


def _scores(run: Run, splits: Sequence[str]) -> dict[str, float]:
    scores: dict[str, float] = {}
    for split in sorted(splits):
        total, count = _by_origin(run, split).sum(0)
        if count:  # the config's metrics may lack it
            scores[f"{PREFIX[split]}MAE"] = float(total / count)
        scores.update(_flat(run.read(names.metrics(split)), PREFIX[split]))
    return scores


def _over_seeds(values: Sequence[Any], learns: bool) -> dict[str, Any] | None:
    if None in values:
        return None
    return {"mean": fmean(values), "std": stdev(values) if learns and len(values) > 1 else None, "values": list(values)}


def _budget(config: Config) -> dict[str, Any]:
    train = config.TRAIN
    return {
        "epochs": train.NUM_EPOCHS,
        "steps_per_epoch": train.STEPS_PER_EPOCH,
        "batch_size": train.DATA.BATCH_SIZE,
        "forecasts_per_step": train.DATA.BATCH_SIZE * forecasts_per_window(config),
        "patience": train.EARLY_STOPPING_PATIENCE,
        "seconds": train.TIME_LIMIT,
    }


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _row(plan: Plan, attempts: Attempts, split: str, folder: Path) -> dict[str, Any]:
    learns = attempts.learns
    runs = [Run.open(path) for path in attempts.runs.values()]
    scores = [_scores(run, plan.splits) for run in runs]
    trainings = [Run.open(path).read(names.TRAINING) for path in attempts.trainings.values()]
    pooled = {name: _over_seeds([one.get(name) for one in scores], learns) for name in scores[0]}
    return {
        "label": plan.label,
        "model": runs[0].facts["name"],
        "seeds": list(attempts.runs),
        "runs": [_relative(path, folder) for path in attempts.runs.values()],
        "learns": learns,
        "weights_of": plan.source and plan.source.label,
        "scores": {name: score for name, score in pooled.items() if score},
        "parameters": runs[0].facts["parameters"],
        "seconds": _over_seeds([one["seconds"] for one in trainings], learns),
        "score_seconds": _over_seeds([run.read(names.SCORES)[split]["seconds"] for run in runs], learns),
        "peak_memory_mb": _over_seeds([one["peak_memory_mb"] for one in trainings], learns),
        "difference": None,
        "settings": plan.settings,
        "budget": _budget(plan.config),
        "own_budget": plan.own_budget,
        "device": {key: trainings[0][key] for key in ("device", "threads", "precision")},
    }


def _add_ridge_ratios(rows: list[dict[str, Any]], variables: list[str]) -> None:
    """The mean over variables of MAE over ridge's, which weighs variables of any unit alike."""
    ridge: dict[str, Any] = next((row["scores"] for row in rows if row["model"] == RIDGE), {})
    for prefix in PREFIX.values():
        maes = [f"{prefix}{variable}/MAE" for variable in variables]
        maes = [name for name in maes if name in ridge and ridge[name]["mean"] > 0]
        if not maes:
            continue
        for row in rows:
            ratios = [np.divide(row["scores"][name]["values"], ridge[name]["mean"]) for name in maes]
            row["scores"][f"{prefix}{RATIO}"] = _over_seeds(np.mean(ratios, axis=0).tolist(), row["learns"])


def _published(data: Mapping[str, Any], horizon: int) -> list[dict[str, Any]]:
    tables = [family.published.get((data["name"], horizon), {}) for family in families().values()]
    return [{"label": label, "scores": dict(scores)} for table in tables for label, scores in table.items()]


def _group(contest: Contest, split: str, folder: Path, published: bool) -> dict[str, Any]:
    """For a contest whose plans all have runs, under one protocol."""
    plans = contest.plans
    runs = {plan.label: [Run.open(path) for path in contest.attempts[plan.label].runs.values()] for plan in plans}
    first = runs[plans[0].label][0]
    record = first.read(names.SCORES)[split]
    protocol = record["protocol"]
    variables = list(first.read(names.metrics(split)).get("variables", ()))

    errors = {label: np.mean([_by_origin(run, split) for run in seeds], axis=0) for label, seeds in runs.items()}
    rows = [_row(plan, contest.attempts[plan.label], split, folder) for plan in plans]
    rows.sort(key=lambda row: errors[row["label"]][:, 0].sum())
    best, count = errors[rows[0]["label"]].T
    stride = protocol["origins"][2]
    blocks = math.ceil(protocol["horizon"] / stride), origins_in_a_week(first.clock, stride)
    if count.any():
        for row in rows[1:]:
            row["difference"] = mae_difference(errors[row["label"]][:, 0], best, count, *blocks)._asdict()
    _add_ridge_ratios(rows, variables)

    metrics = plans[0].config.METRICS
    shown = [f"{name}/MAE" for name in variables] or list(metrics.FUNCS)
    columns = dict.fromkeys([*(PREFIX[split] + name for name in ("MAE", *shown)), f"val/{RATIO}", RATIO])
    notes = [note for plan in plans for note in plan.notes]
    if any(plan.shares_targets for plan in plans):
        notes.append(SHARED_TARGETS)
    return {
        "data": first.facts["data"],
        "protocol": protocol,
        "budget": _budget(contest.base),
        "notes": notes,
        "windows": record["windows"],
        "variables": variables,
        "columns": [name for name in columns if any(name in row["scores"] for row in rows)],
        "higher_is_better": [PREFIX[split] + metrics.TARGET] if metrics.BEST == "max" else [],
        "best": rows[0]["label"],
        "published": _published(first.facts["data"], protocol["horizon"]) if published and split == "test" else [],
        "rows": rows,
    }


def _by_protocol(contest: Contest, split: str) -> list[Contest]:
    alike: dict[str, list[Plan]] = {}
    for plan in contest.plans:
        if path := next(iter(contest.attempts[plan.label].runs.values()), None):
            protocol = Run.open(path).read(names.SCORES)[split]["protocol"]
            alike.setdefault(json.dumps(protocol, sort_keys=True), []).append(plan)
    return [contest._replace(plans=plans) for plans in alike.values()]


def _failures(contest: Contest, folder: Path, one_of_several: bool) -> Iterator[dict[str, Any]]:
    data = contest.base.DATASET
    where = f" on {data.NAME} at {data.PARAM.output_len} steps" if one_of_several else ""
    for label, attempts in contest.attempts.items():
        for seed, (message, run) in attempts.failures.items():
            yield {"label": label + where, "seed": seed, "message": message, "run": _relative(run, folder)}


def ranked_split(plans: Sequence[Plan]) -> str:
    """The split by which `plans` are ranked: the test split if all of them score it."""
    for split in ("test", "val"):
        if all(split in plan.splits for plan in plans):
            return split
    raise UserError("The configs score different splits. Name one for all, as in --set EVAL.SPLITS=[test].")


def summarise(contests: Sequence[Contest], folder: Path, seeds: int, published: bool) -> dict[str, Any]:
    """The content of `comparison.json`.

    Args:
        contests: what was run.
        folder: where the file will lie.
        seeds: how many were asked for.
        published: whether to list published figures.
    """
    split = ranked_split([plan for contest in contests for plan in contest.plans])
    groups = [alike for contest in contests for alike in _by_protocol(contest, split)]
    return {
        "format": FORMAT,
        "seeds": seeds,
        "split": split,
        "budget": _budget(contests[0].base),
        "failures": [failure for contest in contests for failure in _failures(contest, folder, len(contests) > 1)],
        "groups": [_group(group, split, folder, published) for group in groups],
    }
