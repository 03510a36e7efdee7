"""`fit`: read a user's data, say what was understood, train, score, and then learn from every row."""

import dataclasses
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from pprint import pformat
from typing import Any

import numpy as np

from sensorcast.config import Config, with_changes
from sensorcast.config.code import as_json, is_ours
from sensorcast.config.loading import without_defaults
from sensorcast.config.rules import POSITIVE
from sensorcast.config.schema import RECIPE_KEYS, nested, plain
from sensorcast.data.holidays import holiday_code
from sensorcast.data.shape import Shape
from sensorcast.data.task import Task
from sensorcast.errors import UserError
from sensorcast.forecasting.forecaster import Forecaster
from sensorcast.forecasting.partner import Fitted, blend_errors, held_out_pairs, partner_weight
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
from sensorcast.runs.history import first_step_kept, history_parts
from sensorcast.runs.nested import as_part

log = logging.getLogger("sensorcast")
MOST_TRIALS = 200
REFIT_RATE = 0.5  # of the config's learning rate


def fit(
    data: Any,
    horizon: int,
    out: str | Path | None = None,
    *,
    model: Any = None,
    with_: Any = None,
    settings: Mapping[str, Any] | None = None,
    gpus: str | None = None,
    until: Any = None,
    tune: float | None = None,
    **reading: Any,
) -> Forecaster:
    """Train a model on your own data.

    Args:
        data: A pandas, Polars or Arrow frame; a file, folder, zip or glob; or a list of files.
        horizon: How many steps to forecast.
        out: The folder for the run. Without it, the run lives in the forecaster until it is saved.
        model: Any name that `compare` takes. By default it is STID+, or TSSM+ for weather stations.
        with_: A second model, such as "Chronos2", whose forecasts are blended in by their held-out errors.
        settings: Config keys to change, as for `--set`.
        gpus: A CUDA device such as "0", or "cpu".
        until: A time from which on the data is ignored.
        tune: Seconds to spend first on a search for better settings, which is judged on the validation period.
        reading: How to read the data, such as `value_column="load", known=["temp"], holidays="DE"`.

    Example:
        >>> forecaster = fit("meters.csv", 24, "runs/meters")  # doctest: +SKIP
        >>> forecaster.predict()  # doctest: +SKIP
    """
    settings = dict(settings or {})
    source = read_training_data(data, reading, settings, until)
    for note in source.notes:
        log.info("%s", note)
    panel = source.panel
    config, shape = plan(panel, horizon, model, source.config_keys | settings)
    task = Task(config, panel)
    _announce(task)

    second = (
        None if with_ is None else Task(plan(panel, horizon, with_, source.config_keys | _shared(settings))[0], panel)
    )
    folder = Path(out).expanduser() if out else None
    if folder and is_run(folder) and Run.open(folder).has(names.UPDATED):
        raise UserError(
            f"{folder} has been updated with newer rows, which fitting again would lose. Choose another --out."
        )
    tuned = {} if tune is None else _tuned(task, tune, folder, gpus)
    if tuned:
        task = Task(with_changes(config, tuned), panel)
    if second:
        launch.make_job(second.config, "cpu", panel)  # a model that cannot be built is refused before any training
    with tempfile.TemporaryDirectory(prefix="sensorcast-") as scratch, single_bar(_most_steps(task, second)):
        folder = folder or Path(scratch, "run")
        own = _trained(folder, task, gpus)
        partner = None if second is None else _trained(Path(scratch, "partner"), second, gpus)
        with locked(folder):
            parts = _fit_parts(source, own, partner, shape, gpus)
            parts[names.FITTED]["tuned"] = None if tune is None else tuned
            own.run.write(parts, remove=[] if partner else [names.PARTNER])
        forecaster = Forecaster(Run.load(folder), _own_code(own) or (partner and _own_code(partner)))
    if partner:
        log.info(
            "%s has %.0f%% of the weight in the blend.", partner.run.facts["name"], 100 * forecaster.partner_weight
        )
    if part := _scored_part(task):
        say_verdict(forecaster.scores, panel.schema, part)
    else:
        log.warning("The data is too short to hold any out, so the forecast has no score. Treat it with care.")
    return forecaster


def _own_code(fitted: Fitted) -> Any:
    """What loading the model needs of the user's code: their class, or their config if their runner takes part."""
    config = fitted.task.config
    if fitted.run.facts.get("forecasting_hooks"):
        return config
    return None if is_ours(as_json(config.MODEL.ARCH)) else config.MODEL.ARCH


def _tuned(task: Task, seconds: float, folder: Path | None, gpus: str | None) -> dict[str, Any]:
    """The config keys that a search changes. A `folder` that has been fitted keeps those that it found before."""
    from sensorcast.tuning import search

    if not POSITIVE.holds(seconds):
        raise UserError(f"--tune takes a number of seconds above 0, not {seconds!r}.")
    if "val" not in task.split.held_out:
        raise UserError("The data is too short for a validation period, so nothing can be tuned. Leave out --tune.")
    earlier = Run.open(folder).get(names.FITTED, {}).get("tuned") if folder and is_run(folder) else None
    if earlier is not None:
        return earlier
    with tempfile.TemporaryDirectory(prefix="sensorcast-") as scratch:
        tuned = search(task.config, task.panel, Path(scratch), MOST_TRIALS, time_limit=seconds, gpus=gpus)
    if not tuned.changes:
        log.info("In that time, the search found nothing better than the usual settings.")
    return tuned.changes


def _shared(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that hold for a partner too: those of the data, the split and the seed, but not of the model."""
    shared = {
        key: value for key, value in settings.items() if key.startswith(("DATASET.", "SCALER.", "METRICS.", "ENV."))
    }
    return {key: value for key, value in shared.items() if key not in RECIPE_KEYS}


def _scored_part(task: Task) -> str | None:
    """The held-out period whose errors are shown."""
    parts = task.config.EVAL.SPLITS or task.split.held_out
    return parts[-1] if parts else None


def _refit_share(task: Task) -> float:
    return (task.config.TRAIN.REFIT or 0.0) if task.split.held_out else 0.0


def _most_steps(*tasks: Task | None) -> int:
    return round(sum(_steps_each(one) * one.config.TRAIN.NUM_EPOCHS * (1 + _refit_share(one)) for one in tasks if one))


def _steps_each(task: Task) -> float:
    """In an epoch."""
    return task.config.TRAIN.STEPS_PER_EPOCH or len(task.index("train")) / task.config.TRAIN.DATA.BATCH_SIZE


def _trained(folder: Path, task: Task, gpus: str | None) -> Fitted:
    """Train, score, and then learn from every row. Whatever `folder` has finished already is not done again."""
    launch.train(task.config, folder, gpus, task.panel)
    with locked(folder):
        run = Run.open(folder)
        if _refit_share(task) and not run.intact(names.REFITTED):
            run.write(_refitted(run, task, gpus))
    return Fitted(run, task)


def _fit_parts(
    source: TrainingData, own: Fitted, partner: Fitted | None, shape: Shape, gpus: str | None
) -> dict[str, Any]:
    """What `fit` adds to a trained run."""
    panel, part = source.panel, _scored_part(own.task)
    fitted: dict[str, Any] = {
        "reading": dataclasses.asdict(source.options),
        "last_time": str(panel.times[panel.end - 1]),
        "part": part,
        "scores": {},
    }
    parts = {names.FITTED: fitted, names.CONFIG: _config_text(own.task.config), **source.copy}
    needed = max(len(one.run.read(names.HISTORY_TIMES)) for one in (own, partner) if one)
    parts |= history_parts(panel, first_step_kept(panel, needed), own.task.framing.filled)
    if partner:
        pairs = {one: held_out_pairs(own, partner, one, gpus) for one in own.task.split.held_out}
        parts[names.PARTNER] = as_part(partner.run)
        fitted["partner_weight"] = partner_weight([pair for some in pairs.values() for pair in some])
    if part and partner:  # it is scored at the weight that validation alone gives
        name = f"{own.run.facts['name']} with {partner.run.facts['name']}"
        totals = blend_errors(pairs[part], partner_weight(pairs["val"]))
        errors = beside_references(name, *totals, partner.task.config, panel, shape, part)
    elif part:
        sums = own.run.read(names.errors(part))
        totals = sums["absolute"].sum(0), sums["count"].sum(0)
        errors = beside_references(own.run.facts["name"], *totals, own.task.config, panel, shape, part)
    if part:
        fitted["scores"] = errors.astype(object).where(errors.notna(), None).to_dict()
    return parts


def _refitted(run: Run, task: Task, gpus: str | None) -> dict[str, Any]:
    """The weights that `predict` uses, and a calibration from all the errors of those that were scored."""
    config, panel = task.config, task.panel
    checkpoint = run.read(run.facts["checkpoint"])
    steps = round(_refit_share(task) * checkpoint["epoch"] * _steps_each(task))
    weights = checkpoint["model_state_dict"]
    parts = {names.REFITTED: trained_further(run, config, panel, weights, steps, REFIT_RATE, gpus)}
    if run.facts["quantiles"] and len(task.split.held_out) > 1:
        job = launch.make_job(config, gpus, panel, run.scaling)
        job.model.load_state_dict(weights)
        parts[names.REFITTED_CALIBRATION] = calibrate(job, task.split.held_out).to_arrays()
    return parts


def _announce(task: Task) -> None:
    panel, split, framing = task.panel, task.split, task.framing
    if panel.schema.holidays:
        log.info("The public holidays of %s are known inputs too.", holiday_code(panel.schema.holidays))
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
