"""Putting in a run what `predict` needs once the data set is gone."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.data.statistics import percentiles
from sensorcast.runners.job import Job
from sensorcast.runs import PERCENTILE_GRID, Run, names
from sensorcast.runs.history import history_parts, most_steps

log = logging.getLogger("sensorcast")


def pack_for_predict(job: Job, folder: Path) -> None:
    task, panel = job.task, job.task.panel
    parts: dict[str, Any] = {names.PROFILE: task.profile.to_arrays()}
    if panel.graph is not None and not hasattr(job.model, "sizes"):
        parts[names.GRAPH] = panel.graph
    if getattr(job.model, "gives_quantiles", False):
        parts[names.PERCENTILES] = np.stack([percentiles(*block, PERCENTILE_GRID) for block in task.training_blocks()])
    run = Run.open(folder)
    if not (
        run.has(names.FITTED) or run.has(names.UPDATED)
    ):  # `fit` keeps a longer history, to which `update` may have added
        run.write(parts | history_parts(panel, _first_step_kept(job), task.framing.filled))


def _first_step_kept(job: Job) -> int:
    """A model that reads past periods gets enough for any origin after training, and any other its last look-back."""
    task, panel = job.task, job.task.panel
    last_lookback = max(task.split.start, panel.end - task.framing.lookback)
    if "history" not in job.fields and not task.framing.stacked:
        return last_lookback
    first = max(task.split.start, task.split.edges[0] - task.framing.reach(panel.clock))
    if panel.steps - first <= most_steps(panel):
        return first
    log.info("The history is over 2 GB, so only its end is copied into the run. Give `predict` the past periods too.")
    return last_lookback
