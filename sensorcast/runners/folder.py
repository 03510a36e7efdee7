"""Taking charge of a run folder, and putting in it what `predict` needs once the data set is gone."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from sensorcast import runs
from sensorcast.data.statistics import percentiles
from sensorcast.errors import UserError
from sensorcast.files import atomic, make_folder, write_json
from sensorcast.runners.job import Job

log = logging.getLogger("sensorcast")
MOST_HISTORY_BYTES = 2**31
SCORE_FILES = (
    runs.SCORES,
    *(
        f"{part}_{kind}"
        for part in ("val", "test")
        for kind in ("metrics.json", "errors.npz", "examples.npz", "by_lead.csv", "results")
    ),
)
FOR_PREDICT = (runs.HISTORY, runs.HISTORY_TIMES, runs.GRAPH, runs.PERCENTILES, runs.CALIBRATION)
OUR_FILES = ("*.pt", "config.py", "data.*", runs.TRAINING, runs.FITTED, *FOR_PREDICT, *SCORE_FILES)
SCORING_KEYS = ("TEST.STRIDE", "EVAL.HORIZONS", "EVAL.HIDE", "EVAL.ROUNDS", "EVAL.MEMBERS")  # they change the scores


def require_free(folder: Path, identity: str) -> None:
    """Refuse a folder whose files a run of this identity would spoil."""
    if (folder / runs.DESCRIPTION).exists():
        if runs.Run.open(folder).facts["identity"] != identity and any(folder.glob("*.pt")):
            raise UserError(
                f"{folder} holds a run with other settings or other data. Choose another --out, or delete it."
            )
    elif clash := next((path for pattern in OUR_FILES for path in folder.glob(pattern)), None):
        raise UserError(
            f"{folder} is not a run folder, and a run could overwrite {clash.name} in it. Choose another --out."
        )


@contextmanager
def claimed(folder: Path, facts: dict[str, Any]) -> Iterator[None]:
    """Hold `folder` against other processes, and copy the log into it."""
    require_free(folder, facts["identity"])
    lock = FileLock(make_folder(folder) / ".lock")
    try:
        lock.acquire(timeout=0)
        handler = logging.FileHandler(folder / "log.txt", encoding="utf-8")
    except Timeout as error:
        raise UserError(f"Another process is using {folder}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}. Choose a writable place.") from error
    log.addHandler(handler)
    try:
        require_free(folder, facts["identity"])  # another process may have finished here since the first look
        remove(folder, ".partial-*")
        if not any(folder.glob("*.pt")):  # a trained run keeps its description until the command is known to be sound
            describe_run(folder, facts)
        yield
    finally:
        log.removeHandler(handler)
        handler.close()
        lock.release()


def scoring_settings(facts: dict[str, Any]) -> dict[str, Any]:
    return {key: facts["config"][key] for key in SCORING_KEYS}


def describe_run(folder: Path, facts: dict[str, Any]) -> None:
    """Write `run.json`. Scores that it would misdescribe go first."""
    if (folder / runs.DESCRIPTION).exists():
        earlier = runs.Run.open(folder).facts
        if earlier["identity"] != facts["identity"] or scoring_settings(earlier) != scoring_settings(facts):
            drop_scores(folder)
    write_json(folder / runs.DESCRIPTION, facts)


def drop_scores(folder: Path) -> None:
    remove(folder, *SCORE_FILES, runs.CALIBRATION)


def remove(folder: Path, *patterns: str) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def pack_for_predict(job: Job, folder: Path) -> None:
    task, panel = job.task, job.task.panel
    if panel.graph is not None and not hasattr(job.model, "sizes"):
        runs.save_array(folder / runs.GRAPH, panel.graph)
    if getattr(job.model, "gives_quantiles", False):
        grid = [percentiles(*block, runs.PERCENTILE_GRID) for block in task.training_blocks()]
        runs.save_array(folder / runs.PERCENTILES, np.stack(grid))
    if "history" not in job.fields and not task.framing.stacked:
        return
    # Enough to forecast from any origin after the training period.
    first = max(task.split.start, task.split.edges[0] - task.framing.reach(panel.clock))
    shape = (len(panel.values), panel.steps - first, len(panel.series))
    if 4 * np.prod(shape) > MOST_HISTORY_BYTES:
        log.info("The history is over 2 GB and is not copied into the run. Give `predict` the past periods too.")
        return
    with atomic(folder / runs.HISTORY) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for site in range(shape[0]):
            values, observed = panel.block(site, first)
            file.write(np.where(observed | task.framing.filled, values, np.nan).astype("<f4").tobytes())
    runs.save_array(folder / runs.HISTORY_TIMES, panel.times[first:])
