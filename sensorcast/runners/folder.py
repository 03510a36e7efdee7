"""Putting in a run what `predict` needs once the data set is gone."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.data.statistics import percentiles
from sensorcast.runners.job import Job
from sensorcast.runs import PERCENTILE_GRID, Run, names

log = logging.getLogger("sensorcast")
MOST_HISTORY_BYTES = 2**31


def pack_for_predict(job: Job, folder: Path) -> None:
    task, panel = job.task, job.task.panel
    parts = _history(job)
    if panel.graph is not None and not hasattr(job.model, "sizes"):
        parts[names.GRAPH] = panel.graph
    if getattr(job.model, "gives_quantiles", False):
        parts[names.PERCENTILES] = np.stack([percentiles(*block, PERCENTILE_GRID) for block in task.training_blocks()])
    Run.open(folder).write(parts)


def _history(job: Job) -> dict[str, Any]:
    task, panel = job.task, job.task.panel
    if "history" not in job.fields and not task.framing.stacked:
        return {}
    # Enough to forecast from any origin after the training period.
    first = max(task.split.start, task.split.edges[0] - task.framing.reach(panel.clock))
    shape = (len(panel.values), panel.steps - first, len(panel.series))
    if 4 * np.prod(shape) > MOST_HISTORY_BYTES:
        log.info("The history is over 2 GB and is not copied into the run. Give `predict` the past periods too.")
        return {}

    def write_values(path: Path) -> None:
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
            for site in range(shape[0]):
                values, observed = panel.block(site, first)
                file.write(np.where(observed | task.framing.filled, values, np.nan).astype("<f4").tobytes())

    return {names.HISTORY: write_values, names.HISTORY_TIMES: panel.times[first:]}
