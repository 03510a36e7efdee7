"""`backtest`: fit at several points in time, and score the forecasts that would have followed each."""

import dataclasses
import logging
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.comparing import backtest_results, tables
from sensorcast.comparing.backtest_results import BACKTEST, BY_SERIES, Results
from sensorcast.comparing.folds import fold_origins
from sensorcast.comparing.planning import BASE_MODEL_ONLY, entries_for, require_buildable, run_key
from sensorcast.comparing.running import require_count, require_one_device, run_once
from sensorcast.config.schema import Config
from sensorcast.data.clock import DAY
from sensorcast.data.panel import Panel
from sensorcast.data.task import Task
from sensorcast.errors import UserError
from sensorcast.files import OutputFolder, atomic, json_text
from sensorcast.forecasting.fitting import fit
from sensorcast.forecasting.planning import plan
from sensorcast.forecasting.training_data import read_training_data
from sensorcast.metrics.pooled import INTERVAL, Truth
from sensorcast.models import references
from sensorcast.models.choosing import is_chained
from sensorcast.models.registry import model_name
from sensorcast.reading.options import ReadOptions

log = logging.getLogger("sensorcast")
FORECASTS = "forecasts.parquet"
RESULTS = (BACKTEST, "results.csv", BY_SERIES, "by_lead.csv")
ALWAYS = ("seasonal", "last")  # a score means little without a plain reference beside it
WEEKS_FOR_WEEKLY = 4


@dataclass(frozen=True, repr=False)
class Backtest:
    """What `backtest` returns. Its tables are DataFrames."""

    folder: Path | None
    facts: dict[str, Any]  # the content of backtest.json
    by_series: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """One row for each model, best first, over all folds."""
        score = self.facts["ranked_by"]
        rows = {row["label"]: backtest_results.overall(row, score) for row in self.facts["rows"]}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")

    @property
    def by_fold(self) -> pd.DataFrame:
        return backtest_results.by_part(self.facts, "fold")

    @property
    def by_lead(self) -> pd.DataFrame:
        return backtest_results.by_part(self.facts, "lead")

    def require_all(self) -> "Backtest":
        """Raise `UserError` if any model failed."""
        if failures := tables.failures(self.facts, "fold"):
            raise UserError(" ".join(failures))
        return self

    def __repr__(self) -> str:
        return backtest_results.terminal(self.facts)


@dataclass(frozen=True)
class Rival:
    label: str
    config: Config  # as `fit` would make it for the whole data
    options: dict[str, Any]  # for `fit`


def forecast_fold(data: Any, horizon: int, options: Mapping[str, Any], origins: pd.Series, folder: Path) -> None:
    """Fit on the rows of `data` before the first of `origins`, and save the forecasts from each in `folder`.

    `origins` are times, indexed by their steps. `horizon` and `options` are `fit`'s.
    """
    forecaster = fit(data, horizon, folder / "run", until=origins.iloc[0], **options)
    rows = forecaster.new_rows.read(data, {})  # once, and not at each origin. A forecast reads none from its own on
    levels = INTERVAL if forecaster.run.facts["quantiles"] else None
    forecasts, refusals = [], []
    for step, time in origins.items():
        try:
            forecasts.append(forecaster.predict(rows, levels, origin=time).assign(origin=step))
        except UserError as error:  # as in an outage of all the series
            log.warning("No forecast from %s. %s", time, error)
            refusals.append(error)
    if not forecasts:
        raise refusals[0]
    with atomic(folder / FORECASTS) as scratch:
        pd.concat(forecasts, ignore_index=True).to_parquet(scratch)
    shutil.rmtree(folder / "run")  # each holds a copy of the data, and was needed only to resume


def _usual_models(panel: Panel, horizon: int, first_origin: int) -> list[str]:
    models = [model_name(plan(panel, horizon, None, {})[0]), "Boosting"]
    step = panel.clock.seconds
    return [*models, "weekly"] if step < DAY and first_origin * step >= WEEKS_FOR_WEEKLY * 7 * DAY else models


def _rivals(
    panel: Panel, horizon: int, models: Sequence[Any], first: dict[str, Any], rest: dict[str, Any]
) -> list[Rival]:
    """`first` are `fit`'s options for the first model, and `rest` for the others. What is wrong is refused here."""
    rivals: list[Rival] = []
    for entry in entries_for([*models, *ALWAYS]):
        options = (rest if rivals else first) | {"model": entry.model}
        config, _ = plan(panel, horizon, entry.model, options["settings"])
        require_buildable(Task(config, panel, is_chained(config)))
        rivals.append(Rival(entry.label, config, options))
    return rivals


def _run_folds(
    data: Any, panel: Panel, horizon: int, rivals: Sequence[Rival], folds: Sequence[np.ndarray], out: Path
) -> tuple[dict[str, list[Path]], list[dict[str, Any]]]:
    """The forecast files of each model that finished every fold, and the failures."""
    files: dict[str, list[Path]] = {rival.label: [] for rival in rivals}
    failures = []
    for number, steps in enumerate(folds, 1):
        origins = pd.Series(panel.clock.index(panel.times[steps]), steps)
        for rival in rivals:
            material = {name: value for name, value in rival.options.items() if name not in ("gpus", "settings")}
            folder = out / "runs" / run_key(rival.config, panel, material, rival.config.ENV.SEED, steps)
            call = partial(forecast_fold, data, horizon, rival.options, origins, folder)
            finished = (folder / FORECASTS).exists()
            if failure := run_once(f"{rival.label}, fold {number}", call, folder, finished, rival.options["gpus"]):
                failures.append({"label": rival.label, "fold": number, "message": failure})
            else:
                files[rival.label].append(folder / FORECASTS)
    return {label: paths for label, paths in files.items() if len(paths) == len(folds)}, failures


def _write(found: Backtest, folder: Path) -> None:
    by_series, by_lead = map(backtest_results.table_csv, (found.by_series, found.by_lead))
    texts = json_text(found.facts), backtest_results.results_csv(found.facts), by_series, by_lead
    results = OutputFolder(folder)
    for name, text in zip(RESULTS, texts, strict=True):
        results.write_text(name, text)


def backtest(
    data: Any,
    horizon: int,
    out: str | Path | None = None,
    *,
    models: Sequence[Any] | None = None,
    folds: int = 4,
    first_fit: Any = None,
    at: Sequence[str] | str = (),
    every: int | None = None,
    settings: Mapping[str, Any] | None = None,
    gpus: str | None = None,
    **options: Any,
) -> Backtest:
    """Show how models would have done on your data, had they been fitted and run as `fit` and `predict` do.

    Args:
        data, horizon, gpus: As for `fit`.
        out: The folder for the results. The same call goes on from where it stopped. Without it, nothing is kept.
        models: Any that `fit` takes. By default they are `fit`'s own choice, Boosting and the weekly repeat. The
            seasonal repeat and the last value are always added.
        folds: How many times each model is fitted.
        first_fit: The time at which the first fold is fitted. By default the last third of the data is tested, or
            its last year if that is shorter.
        at: The local times of day, such as "06:00", of each forecast's first step.
        every: Or else the steps between forecasts. By default one starts where the last one ends.
        settings: Config keys for every model. Those under `MODEL` change only the first.
        options: How to read the data, as for `fit`. Any other option of `fit` goes to the first model.

    Example:
        >>> backtest("load.csv", 24, "backtests/load", known=["temp"], at="06:00").table  # doctest: +SKIP
    """
    counts: dict[str, Any] = {"--horizon": horizon, "--folds": folds, "--every": 1 if every is None else every}
    for option, value in counts.items():
        require_count(option, value.item() if isinstance(value, np.integer) else value)
    require_one_device(gpus)
    for name, mend in {"model": "models", "until": "first_fit, or leave out the later rows"}.items():
        if name in options:
            raise UserError(f"A backtest takes no `{name}`. Use {mend}.")
    folder = Path(out).expanduser() if out else None
    if folder:
        OutputFolder(folder).require_free(*RESULTS)
    settings = {key.removeprefix("CFG."): value for key, value in (settings or {}).items()}
    reading = {field.name: options[field.name] for field in dataclasses.fields(ReadOptions) if field.name in options}
    source = read_training_data(data, reading, settings)
    for note in source.notes:
        log.info("%s", note)
    panel = source.panel
    origins = fold_origins(panel, horizon, folds, first_fit, [at] if isinstance(at, str) else at or (), every)

    models = [models] if isinstance(models, str) else models or _usual_models(panel, horizon, origins[0][0])
    shared = {key: value for key, value in settings.items() if not key.startswith(BASE_MODEL_ONLY)}
    first = options | {"settings": settings, "gpus": gpus}
    rivals = _rivals(panel, horizon, models, first, reading | {"settings": shared, "gpus": gpus})
    with nullcontext(folder) if folder else tempfile.TemporaryDirectory(prefix="sensorcast-") as place:
        files, failures = _run_folds(data, panel, horizon, rivals, origins, Path(place))
        results = Results(Truth(panel, rivals[0].config.METRICS.NULL_VAL), origins, horizon, files)
    facts: dict[str, Any] = results.facts(references.RECIPES) | {
        "seed": rivals[0].config.ENV.SEED,
        "failures": failures,
    }
    found = Backtest(folder, facts, results.by_series([row["label"] for row in facts["rows"]]))
    log.info("\n%s", found)
    if folder:
        _write(found, folder)
        log.info("\nThe results are in %s", folder)
    return found
