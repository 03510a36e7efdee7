"""`update`: take newer rows into a run, learn from them, and recalibrate. The run changes in one step or not at all."""

import copy
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.config import Config, load_config
from sensorcast.config.code import is_ours
from sensorcast.data.joining import joined_panel, with_newcomers
from sensorcast.data.panel import Panel
from sensorcast.data.profile import NEVER, first_negative, padded
from sensorcast.errors import UserError
from sensorcast.forecasting.forecaster import Forecaster, load, load_to_predict
from sensorcast.forecasting.situation import Sources
from sensorcast.forecasting.times import in_words, step_after
from sensorcast.reading.names import count
from sensorcast.runners.progress import single_bar
from sensorcast.runners.refit import trained_further
from sensorcast.runs import Run, names
from sensorcast.runs.claiming import locked
from sensorcast.runs.history import first_step_kept, history_parts

log = logging.getLogger("sensorcast")
UPDATE_RATE = 0.25  # of the config's learning rate
# An update takes a share of the fit's steps: this many times the share of the rows that are new, within these bounds.
STEPS_PER_NEW_SHARE = 4
LEAST_SHARE, MOST_SHARE = 0.02, 0.2
LONGEST_GAP = 10  # between the run's rows and the new ones, as a multiple of all the rows that there are
CODE_KEYS = ("RUNNER", "DATASET.TYPE", "SCALER.TYPE", "TRAIN.LOSS", "TRAIN.OPTIM.TYPE", "TRAIN.LR_SCHEDULER.TYPE")


def update(
    run: Forecaster | str | Path,
    data: Any,
    *,
    model: Any = None,
    config: Any = None,
    gpus: str | None = None,
    **reading: Any,
) -> Forecaster:
    """Add newer rows to a run, and return the forecaster that has learned from them.

    Args:
        run: A run folder, which is changed; or a forecaster, which is left as it is, like any folder that it came from.
        data: The rows, in any form that `fit` takes. They may overlap the run's, and then their values win.
        model: Your own class, if the run uses one.
        config: The run's config file, if it names other code of your own, such as a loss.
        gpus: A CUDA device such as "0", or "cpu".
        reading: How to read `data`, where it is saved otherwise than the run's own data was.
    """
    own_config = None if config is None else load_config(config)
    model = own_config or model
    if isinstance(run, Forecaster):
        updated = copy.deepcopy(run.run)
        updated.write(_new_parts(run, data, reading, own_config, gpus))
        return Forecaster(updated, run.arch)
    folder = Path(run).expanduser()
    stored = Run.open(folder)
    with locked(folder):
        stored.write(_new_parts(load_to_predict(folder, model), data, reading, own_config, gpus))
    return load(folder, model)


def _new_parts(
    forecaster: Forecaster, data: Any, reading: Mapping[str, Any], own_config: Config | None, gpus: str | None
) -> dict[str, Any]:
    run, history, member = forecaster.run, forecaster.history, forecaster.member
    config = own_config or _stored_config(forecaster)
    recent = forecaster.new_rows.read(data, reading)
    _require_near(history, recent)
    panel = joined_panel([history, recent], with_newcomers(history.schema, recent.schema), run.framing.filled)
    if panel.fingerprint == joined_panel([history], history.schema, run.framing.filled).fingerprint:
        log.info("The run has all of these rows already, so it stays as it is.")
        return {}
    last_time = panel.times[panel.end - 1] if panel.end else member.learned_until
    new_steps = int(((panel.times > member.learned_until) & (panel.times <= last_time)).sum())

    parts = history_parts(panel, first_step_kept(panel, history.steps), run.framing.filled)
    parts[names.UPDATED] = {"last_time": str(max(last_time, member.learned_until)), "schema": panel.schema.to_json()}
    if member.profile.first_negative is not None:
        found = first_negative(panel)
        earliest = np.minimum(found, padded(member.profile.first_negative, found.shape, NEVER))
        parts[names.PROFILE] = replace(member.profile, first_negative=earliest).to_arrays()
    if new_steps and member.follows_errors:
        parts[names.MISSES] = member.misses_until(Sources(panel, None, None, step_after(last_time, run.clock)))
    own_rows = panel if panel.schema == run.schema else joined_panel([panel], run.schema, run.framing.filled)
    if new_steps and own_rows.end > config.DATASET.PARAM.input_len + run.framing.output_len:
        parts[names.REFITTED] = _learned(forecaster, config, own_rows, new_steps, gpus)
    news = f"has learned from {count(new_steps, 'new step')}" if names.REFITTED in parts else "has taken in the rows"
    log.info("The run %s, and now ends at %s.", news, in_words(last_time, run.clock))
    return parts


def _require_near(history: Panel, recent: Panel) -> None:
    gap = max(recent.times[0] - history.times[-1], history.times[0] - recent.times[-1])
    rows = max(history.steps + recent.steps, 1000)
    if gap.astype(np.int64) > LONGEST_GAP * rows * history.clock.seconds:
        run_end, first = (in_words(time, history.clock) for time in (history.times[-1], recent.times[0]))
        raise UserError(
            f"The run ends at {run_end}, and the data starts at {first}. Check its dates, or fit a new run."
        )


def _stored_config(forecaster: Forecaster) -> Config:
    """The run's config, unless training by it would run code on the folder's word."""
    if isinstance(forecaster.member.arch, Config):
        return forecaster.member.arch
    config = forecaster.run.config
    named = [*(config[key] for key in CODE_KEYS), *config.METRICS.FUNCS.values(), *config.TRAIN.CALLBACKS]
    for code in named:
        plain_name = code is None or (isinstance(code, str) and (":" not in code or is_ours(code)))
        if not plain_name:
            raise UserError(
                f"This run trains with your own code, {code}. Opening a run runs no code, so give its config with -c."
            )
    return config | {"MODEL.ARCH": forecaster.member.arch or config.MODEL.ARCH}


def _learned(forecaster: Forecaster, config: Config, panel: Panel, new_steps: int, gpus: str | None) -> dict[str, Any]:
    run = forecaster.run
    windows = run.shape.training_steps * max(run.shape.stations, 1)
    steps_each = config.TRAIN.STEPS_PER_EPOCH or windows / config.TRAIN.DATA.BATCH_SIZE
    fit_steps = steps_each * run.read(run.facts["checkpoint"]).get("epoch", 1)
    share = np.clip(STEPS_PER_NEW_SHARE * new_steps / run.shape.training_steps, LEAST_SHARE, MOST_SHARE)
    steps = max(1, round(share * fit_steps))
    # Each update draws other windows than the last.
    config = config | {"ENV.SEED": config.ENV.SEED + panel.steps, "DATASET.PARAM.history_start": None}
    with single_bar(steps):
        return trained_further(run, config, panel, forecaster.model.state_dict(), steps, UPDATE_RATE, gpus)
