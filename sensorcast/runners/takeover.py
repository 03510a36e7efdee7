"""Going on with a run of format 1, whose identity did not cover all of its code."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from sensorcast.config.code import as_json, is_ours, resolve
from sensorcast.errors import UserError
from sensorcast.runners.hardware import backend_settings
from sensorcast.runners.hooks import FORECASTING, overridden, takes_older_steps
from sensorcast.runners.job import Job
from sensorcast.runners.scoring import Scorer
from sensorcast.runs import Run, is_run, load_weights, names
from sensorcast.runs.claiming import locked
from sensorcast.runs.identity import weight_settings

SCORE_TOLERANCE = 1e-4


def _comparable(value: Any) -> Any:
    """A stored setting, with today's names for our classes and none of the places of a user's."""
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    if isinstance(value, str) and ":" in value:
        return as_json(resolve(value)) if is_ours(value) else value.rpartition(".py:")[2]
    return value


def _same_settings(run: Run, job: Job) -> bool:
    settings = as_json(weight_settings(job.config))
    same_data = run.facts["data"]["fingerprint"] == job.task.panel.fingerprint
    return same_data and all(_comparable(run.config[key]) == _comparable(value) for key, value in settings.items())


def _same_scores(run: Run, job: Job) -> bool:
    """Whether the run's best weights, under today's code, give the validation scores that chose them."""
    best = run.read(run.facts["checkpoint"])
    recorded = run.read(names.TRAINING)["epochs"][best["epoch"] - 1]
    load_weights(job.model, best["model_state_dict"], run.folder)
    with backend_settings(job.config):
        scores = Scorer(job).check("val")
    return all(
        math.isclose(score or 0, recorded.get(f"val_{name}") or 0, rel_tol=SCORE_TOLERANCE)
        for name, score in scores.items()
    )


def needs_takeover(folder: Path) -> bool:
    """Whether `folder` holds a run that was trained before identities covered code."""
    return is_run(folder) and "model_code" not in Run.open(folder).facts and Run.open(folder).has(names.TRAINING)


def take_over(folder: Path, job: Job) -> None:
    """Give the run in `folder` the identity of `job`, if it proves to be the same. The job's weights are replaced."""
    with locked(folder):
        run = Run.open(folder)
        hooked = takes_older_steps(job.runner_class) or overridden(job.runner_class, FORECASTING)  # then ignored
        same = False
        with suppress(UserError):  # weights that do not fit are another model's
            same = job.ranks.size == 1 and not hooked and _same_settings(run, job) and _same_scores(run, job)
        if same:
            facts = job.facts()
            run.write({names.DESCRIPTION: run.facts | {key: facts[key] for key in ("identity", "model_code")}})
