"""The content of `comparison.json`, from which every table and the report are made.

Paths are relative to the file's folder. Scores are as in a run's `test_metrics.json`, so MAPE is a fraction.
A score that is undefined is left out.

    format       1
    study, about the study's name and description, or null for `compare`
    seeds        how many were asked for
    split        "test" or "val": the ranked split
    budget       the base config's {epochs, steps_per_epoch, batch_size, forecasts_per_step, patience}
    failures     [{label, seed, message, run}]
    groups       one for each protocol, in the order of the models. Rows are ranked only within a group
      data         {name, synthetic, fingerprint, steps, first_time, last_time}
      protocol     {data, origins, horizon, null, filled, units}, as in a run's `scores.json`
      windows      how many were scored
      variables    a station set's variables, or []
      columns      the scores that the tables show, in order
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
        device         {device, threads, precision}

Scores are named `MAE`, `horizon_3/MAE`, `TMP/MAE` and, beside `ridge` on station data, `ridge_ratio`. Those of the
validation split start with `val/`, whichever split is ranked.
"""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from sensorcast.comparing.bootstrap import paired_interval
from sensorcast.comparing.planning import Plan
from sensorcast.comparing.running import Outcome
from sensorcast.config.schema import Config
from sensorcast.families import families
from sensorcast.files import read_json
from sensorcast.models.choosing import BATCH_SIZE, forecasts_per_window
from sensorcast.runs import SCORES, TRAINING, Run, load_array

FORMAT, COMPARISON = 1, "comparison.json"
PREFIX = {"test": "", "val": "val/"}
RIDGE, RATIO = "ridge", "ridge_ratio"


def _by_origin(folder: Path, split: str) -> np.ndarray:
    return load_array(folder / f"{split}_errors.npz")["by_origin"]


def _flat(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flat(value, prefix if name in ("overall", "variables") else f"{prefix}{name}/")
        elif isinstance(value, int | float):
            yield f"{prefix}{name}", value


def _scores(folder: Path, splits: Sequence[str]) -> dict[str, float]:
    scores: dict[str, float] = {}
    for split in sorted(splits):
        total, count = _by_origin(folder, split).sum(0)
        scores |= {f"{PREFIX[split]}MAE": float(total / count)} if count else {}  # the config's metrics may lack it
        scores.update(_flat(read_json(folder / f"{split}_metrics.json"), PREFIX[split]))
    return scores


def _over_seeds(values: Sequence[Any], learns: bool) -> dict[str, Any] | None:
    if None in values:
        return None
    return {"mean": fmean(values), "std": stdev(values) if learns and len(values) > 1 else None, "values": list(values)}


def _budget(config: Config) -> dict[str, Any]:
    return {
        "epochs": config["TRAIN.NUM_EPOCHS"],
        "steps_per_epoch": config["TRAIN.STEPS_PER_EPOCH"],
        "batch_size": config[BATCH_SIZE],
        "forecasts_per_step": config[BATCH_SIZE] * forecasts_per_window(config),
        "patience": config["TRAIN.EARLY_STOPPING_PATIENCE"],
    }


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _row(plan: Plan, outcome: Outcome, split: str, folder: Path) -> dict[str, Any]:
    runs, learns = list(outcome.runs.values()), outcome.learns
    facts, scores = Run.open(runs[0]).facts, [_scores(run, plan.splits) for run in runs]
    trainings = [read_json(run / TRAINING) for run in outcome.trainings.values()]
    pooled = {name: _over_seeds([one.get(name) for one in scores], learns) for name in scores[0]}
    return {
        "label": plan.label,
        "model": facts["name"],
        "seeds": list(outcome.runs),
        "runs": [_relative(run, folder) for run in runs],
        "learns": learns,
        "weights_of": plan.source and plan.source.label,
        "scores": {name: score for name, score in pooled.items() if score},
        "parameters": facts["parameters"],
        "seconds": _over_seeds([one["seconds"] for one in trainings], learns),
        "score_seconds": _over_seeds([read_json(run / SCORES)[split]["seconds"] for run in runs], learns),
        "peak_memory_mb": _over_seeds([one["peak_memory_mb"] for one in trainings], learns),
        "difference": None,
        "settings": plan.settings,
        "budget": _budget(plan.config),
        "device": {key: trainings[0][key] for key in ("device", "threads", "precision")},
    }


def _add_ridge_ratios(rows: list[dict[str, Any]], variables: list[str]) -> None:
    """The mean over variables of MAE over ridge's, which weighs variables of any unit alike."""
    ridge: dict[str, Any] = next((row["scores"] for row in rows if row["model"] == RIDGE), {})
    for prefix in PREFIX.values():
        names = [name for one in variables if (name := f"{prefix}{one}/MAE") in ridge and ridge[name]["mean"] > 0]
        for row in rows if names else ():
            ratios = [np.divide(row["scores"][name]["values"], ridge[name]["mean"]) for name in names]
            row["scores"][f"{prefix}{RATIO}"] = _over_seeds(np.mean(ratios, axis=0).tolist(), row["learns"])


def _published(data: Mapping[str, Any], horizon: int) -> list[dict[str, Any]]:
    tables = [family.published.get((data["name"], horizon), {}) for family in families().values()]
    return [{"label": label, "scores": dict(scores)} for table in tables for label, scores in table.items()]


def _group(
    plans: Sequence[Plan], outcomes: Mapping[str, Outcome], split: str, folder: Path, published: bool
) -> dict[str, Any]:
    run, prefix = Run.open(next(iter(outcomes[plans[0].label].runs.values()))), PREFIX[split]
    record, data = read_json(run.folder / SCORES)[split], run.facts["data"]
    protocol, variables = record["protocol"], run.series if run.station_ids else []
    errors = {
        plan.label: np.mean([_by_origin(one, split) for one in outcomes[plan.label].runs.values()], axis=0)
        for plan in plans
    }
    rows = [_row(plan, outcomes[plan.label], split, folder) for plan in plans]
    rows.sort(key=lambda row: errors[row["label"]][:, 0].sum())
    best, count = errors[rows[0]["label"]].T
    shortest = math.ceil(protocol["horizon"] / protocol["origins"][2])
    for row in rows[1:] if count.any() else ():
        row["difference"] = paired_interval(errors[row["label"]][:, 0] - best, count, shortest)._asdict()
    _add_ridge_ratios(rows, variables)
    shown = [f"{name}/MAE" for name in variables] or list(plans[0].config["METRICS.FUNCS"])
    columns = dict.fromkeys([*(prefix + name for name in ("MAE", *shown)), f"val/{RATIO}", RATIO])
    return {
        "data": data,
        "protocol": protocol,
        "windows": record["windows"],
        "variables": variables,
        "columns": [name for name in columns if any(name in row["scores"] for row in rows)],
        "best": rows[0]["label"],
        "published": _published(data, protocol["horizon"]) if published and split == "test" else [],
        "rows": rows,
    }


def summarise(
    plans: Sequence[Plan], outcomes: Mapping[str, Outcome], base: Config, folder: Path, seeds: int, published: bool
) -> dict[str, Any]:
    split = "test" if "test" in plans[0].splits else "val"
    by_protocol: dict[str, list[Plan]] = {}
    for plan in plans:
        if run := next(iter(outcomes[plan.label].runs.values()), None):
            protocol = json.dumps(read_json(run / SCORES)[split]["protocol"], sort_keys=True)
            by_protocol.setdefault(protocol, []).append(plan)
    return {
        "format": FORMAT,
        "seeds": seeds,
        "split": split,
        "budget": _budget(base),
        "failures": [
            {"label": label, "seed": seed, "message": message, "run": _relative(run, folder)}
            for label, outcome in outcomes.items()
            for seed, (message, run) in outcome.failures.items()
        ],
        "groups": [_group(alike, outcomes, split, folder, published) for alike in by_protocol.values()],
    }
