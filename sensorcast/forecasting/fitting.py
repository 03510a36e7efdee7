"""`fit`: read a user's data, say what was understood, train, score, and then learn from every row."""

import dataclasses
import logging
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from pprint import pformat
from typing import Any

import numpy as np

from sensorcast.config import Config
from sensorcast.config.code import as_json
from sensorcast.config.loading import without_defaults
from sensorcast.config.schema import nested, plain
from sensorcast.data.panel import Panel
from sensorcast.data.shape import Shape
from sensorcast.data.task import Task
from sensorcast.errors import UserError
from sensorcast.forecasting.forecaster import Forecaster
from sensorcast.forecasting.planning import plan
from sensorcast.forecasting.training_data import TrainingData, read_training_data
from sensorcast.forecasting.verdict import beside_references, say_verdict
from sensorcast.models.registry import model_name
from sensorcast.reading.names import count, listing
from sensorcast.runners import launch
from sensorcast.runners.calibrating import calibrate
from sensorcast.runners.progress import single_bar
from sensorcast.runners.refit import trained_further, wall_date
from sensorcast.runs import Run, is_run, names
from sensorcast.runs.claiming import locked
from sensorcast.runs.history import history_parts, most_steps

log = logging.getLogger("sensorcast")
REFIT_RATE = 0.5  # of the config's learning rate
OLDER_HISTORY_BYTES = 2**26  # beyond what forecasts read, the run keeps this much of the data for `update`


def fit(
    data: Any,
    horizon: int,
    out: str | Path | None = None,
    *,
    model: Any = None,
    settings: Mapping[str, Any] | None = None,
    gpus: str | None = None,
    until: Any = None,
    **reading: Any,
) -> Forecaster:
    """Train a model on your own data.

    Args:
        data: A pandas, Polars or Arrow frame; a file, folder, zip or glob; or a list of files.
        horizon: How many steps to forecast.
        out: The folder for the run. Without it, the run lives in the forecaster until it is saved.
        model: Any name that `compare` takes. By default it is STID+, or TSSM+ for weather stations.
        settings: Config keys to change, as for `--set`.
        gpus: A CUDA device such as "0", or "cpu".
        until: A time from which on the data is ignored.
        reading: How to read the data, such as `value_column="load", known=["temp"], holidays="DE"`.

    Example:
        >>> forecaster = fit("meters.csv", 24, "runs/meters")  # doctest: +SKIP
        >>> forecaster.predict()  # doctest: +SKIP
    """
    settings = dict(settings or {})
    source = read_training_data(data, reading, settings, until)
    for note in source.notes:
        log.info("%s", note)
    config, shape = plan(source.panel, horizon, model, source.config_keys | settings)
    task = Task(config, source.panel)
    _announce(task)

    folder = Path(out).expanduser() if out else None
    if folder and is_run(folder) and Run.open(folder).has(names.UPDATED):
        raise UserError(
            f"{folder} has been updated with newer rows, which fitting again would lose. Choose another --out."
        )
    with nullcontext(folder) if folder else tempfile.TemporaryDirectory(prefix="sensorcast-") as place:
        run = _fit_in(Path(place), source, task, shape, gpus)
    forecaster = Forecaster(run, config.MODEL.ARCH)
    if part := run.read(names.FITTED)["part"]:
        say_verdict(forecaster.scores, source.panel.schema, part)
    else:
        log.warning("The data is too short to hold any out, so the forecast has no score. Treat it with care.")
    return forecaster


def _fit_in(folder: Path, source: TrainingData, task: Task, shape: Shape, gpus: str | None) -> Run:
    config, panel = task.config, task.panel
    held_out = task.split.held_out
    part = (config.EVAL.SPLITS or held_out or [None])[-1]
    refit_share = config.TRAIN.REFIT if held_out else None
    steps_each = config.TRAIN.STEPS_PER_EPOCH
    with single_bar(steps_each and round(steps_each * config.TRAIN.NUM_EPOCHS * (1 + (refit_share or 0)))):
        launch.train(config, folder, gpus, panel)
        with locked(folder):
            run = Run.open(folder)
            errors = beside_references(run, config, panel, shape, part) if part else None
            fitted = {
                "reading": dataclasses.asdict(source.options),
                "files": [str(file.absolute()) for file in source.files],
                "last_time": str(panel.times[panel.end - 1]),
                "part": part,
                "scores": errors.astype(object).where(errors.notna(), None).to_dict() if errors is not None else {},
            }
            parts = {names.FITTED: fitted, names.CONFIG: _config_text(config), **source.copy}
            parts |= history_parts(panel, _first_step_kept(run, panel), task.framing.filled)
            if refit_share and not run.intact(names.REFITTED):
                parts |= _refitted(run, task, refit_share, gpus)
            run.write(parts)
    return Run.load(folder)


def _first_step_kept(run: Run, panel: Panel) -> int:
    needed = len(run.read(names.HISTORY_TIMES))
    return max(0, panel.steps - max(needed, most_steps(panel, OLDER_HISTORY_BYTES)))


def _refitted(run: Run, task: Task, share: float, gpus: str | None) -> dict[str, Any]:
    """The weights that `predict` uses, and a calibration from all the errors of those that were scored."""
    config, panel = task.config, task.panel
    checkpoint = run.read(run.facts["checkpoint"])
    steps_each = config.TRAIN.STEPS_PER_EPOCH or len(task.index("train")) / config.TRAIN.DATA.BATCH_SIZE
    steps = round(share * checkpoint["epoch"] * steps_each)
    weights = checkpoint["model_state_dict"]
    parts = {names.REFITTED: trained_further(run, config, panel, weights, steps, REFIT_RATE, gpus)}
    if run.facts["quantiles"] and len(task.split.held_out) > 1:
        job = launch.make_job(config, gpus, panel, run.scaling)
        job.model.load_state_dict(weights)
        parts[names.REFITTED_CALIBRATION] = calibrate(job, task.split.held_out).to_arrays()
    return parts


def _announce(task: Task) -> None:
    panel, split, framing = task.panel, task.split, task.framing
    lengths = count(framing.lookback, "step"), f"{framing.output_len:,}"
    log.info("The model is %s. It looks back %s and forecasts %s.", model_name(task.config), *lengths)
    if not split.held_out:
        return
    periods = [f"It trains on the data before {wall_date(panel, split.edges[0])}"]
    if "val" in split.held_out:
        periods.append(f"validates until {wall_date(panel, split.edges[1] - 1)}")
    if "test" in split.held_out:
        periods.append(f"is tested until {wall_date(panel, split.edges[2] - 1)}")
    then = " Then it learns from every row." if task.config.TRAIN.REFIT else ""
    log.info("%s and %s.%s", ", ".join(periods[:-1]), periods[-1], then)
    ended = np.flatnonzero(panel.spans[:, 1] <= split.edges[0])
    if len(ended):
        log.info("These stations end earlier, so they only train: %s.", listing([panel.schema.sites[i] for i in ended]))


def _config_text(config: Config) -> str:
    tree = pformat(plain(nested(as_json(without_defaults(config)))), width=120, sort_dicts=False)
    return f'"""The config that `sensorcast fit` used. `train` and `compare` accept it."""\n\nCFG = {tree}\n'
