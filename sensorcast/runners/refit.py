"""Training a run's weights further on every row. No score is ever taken from the result."""

import tempfile
from pathlib import Path
from typing import Any

import torch

from sensorcast.config import Config, with_changes
from sensorcast.data.panel import Panel
from sensorcast.runners import launch
from sensorcast.runs import Run
from sensorcast.runs.history import read_profile

LEARNING_RATE = "TRAIN.OPTIM.PARAM.lr"


def wall_date(panel: Panel, step: int) -> str:
    """The time of `step`, as `DATASET.PARAM.split_dates` takes it."""
    return str(panel.clock.wall(panel.times[[step]])[0]).replace("T", " ")


def trained_further(
    run: Run, config: Config, panel: Panel, weights: dict[str, Any], steps: int, rate_share: float, gpus: str | None
) -> dict[str, Any]:
    """A checkpoint of `weights` after `steps` more steps. A model that takes no gradient steps is fitted again.

    Args:
        run: Gives the scaling that the weights belong with.
        config: The run's, with any class of the user's own in place.
        panel: All the rows to learn from, of the run's own series and sites.
        weights: The state dict to start from.
        steps: How many steps to take.
        rate_share: The highest learning rate, as a share of the config's.
        gpus: As for `train`.
    """
    end = [wall_date(panel, panel.end)] if panel.end < panel.steps else []
    changes: dict[str, Any] = {
        "DATASET.PARAM.split_dates": [None, None, *end],
        "TRAIN.NUM_EPOCHS": 1,
        "TRAIN.STEPS_PER_EPOCH": max(steps, 1),
        "TRAIN.CL": None,
        "TEST.INTERVAL": None,
        "EVAL.SPLITS": None,
    }
    if "lr" in config.TRAIN.OPTIM.PARAM:
        changes[LEARNING_RATE] = rate_share * config.TRAIN.OPTIM.PARAM["lr"]
    with tempfile.TemporaryDirectory(prefix="sensorcast-") as scratch:
        start = Path(scratch, "start.pt")
        if run.facts["parameters"]:
            torch.save({"model_state_dict": weights}, start)
            changes["TRAIN.FINETUNE_FROM"] = str(start)
        job = launch.make_job(with_changes(config, changes), gpus, panel, run.scaling)
        job.task.profile = read_profile(run)
        best = launch.train_unscored(job, Path(scratch, "run"))
    return {"model_state_dict": best["model_state_dict"]}
