"""`fit`: read a user's data, say what was understood, train, and show the score beside the seasonal repeat."""

import dataclasses
import logging
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from pprint import pformat
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from sensorcast.config import Config
from sensorcast.config.code import describe
from sensorcast.config.loading import without_defaults
from sensorcast.config.schema import nested, plain
from sensorcast.data.panel import Panel
from sensorcast.data.shape import Shape
from sensorcast.data.task import Task
from sensorcast.datasets.stations.frame import long_frame
from sensorcast.files import atomic, write_json, write_text
from sensorcast.forecasting.forecaster import Data, Forecaster, as_source
from sensorcast.forecasting.planning import plan
from sensorcast.models.choosing import with_model
from sensorcast.reading.names import count, listing
from sensorcast.reading.options import read_options
from sensorcast.reading.own import read_own, selection_in
from sensorcast.runners import launch
from sensorcast.runners.job import model_name
from sensorcast.runners.scoring import Scorer
from sensorcast.runs import FITTED, Run, load_array

log = logging.getLogger("sensorcast")
CONFIG, TABLE = "config.py", "data.parquet"
REPEAT = "seasonal repeat"


def fit(
    data: Data,
    horizon: int,
    out: str | Path | None = None,
    *,
    model: Any = None,
    settings: Mapping[str, Any] | None = None,
    gpus: str | None = None,
    **reading: Any,
) -> Forecaster:
    """Train on a DataFrame, a file or a folder of stations, to forecast `horizon` steps.

    Without `out`, the run lies in a temporary folder until it is saved. `model` is any name that `compare` takes,
    `settings` are config keys as for `--set`, and `reading` takes the fields of `ReadOptions`.
    """
    source, settings = as_source(data), dict(settings or {})
    name = source.absolute().name.partition(".")[0] if isinstance(source, Path) else "data"
    panel, table = read_own(source, read_options(reading), selection_in(settings), name or "data")
    for note in table.notes if table else [_describe_stations(panel)]:
        log.info("%s", note)
    if isinstance(source, Path):
        where = {"DATASET.PARAM.path": str(source.absolute()), "DATASET.PARAM.read": reading}
    else:  # the copy is clean already
        clean = {"freq": panel.clock.freq, "timezone": panel.clock.zone, "keep_outliers": True}
        where = {"DATASET.PARAM.path": TABLE, "DATASET.PARAM.read": clean if table else {}}
    config, shape = plan(panel, horizon, model, where | settings)
    _announce(config, panel)

    folder = Path(out).expanduser() if out else Path(tempfile.mkdtemp(prefix="sensorcast-"))
    try:
        launch.train(config, folder, gpus, panel)
        if not isinstance(source, Path):
            _write_table(panel, folder / TABLE)
        _write_config(config, folder / CONFIG)
        scores = _beside_repeat(config, panel, shape, folder)
        write_json(folder / FITTED, {"reading": dataclasses.asdict(table.options) if table else {}, "scores": scores})
        forecaster = Forecaster(Run.open(folder), config["MODEL.ARCH"])
    except BaseException:
        if not out:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    if not out:
        weakref.finalize(forecaster, shutil.rmtree, folder, ignore_errors=True)
    return forecaster


def _describe_stations(panel: Panel) -> str:
    first, last = (str(time).replace("T", " ") for time in panel.times[[0, -1]])
    ids = list(panel.schema.sites)
    return f"{count(len(ids), 'weather station')} ({listing(ids)}), hourly from {first} to {last} UTC."


def _announce(config: Config, panel: Panel) -> None:
    task = Task(config, panel)
    split, wall = task.split, panel.clock.wall(panel.times)
    val, test, last = (str(wall[step]).replace("T", " ") for step in (*split.edges[:2], split.edges[2] - 1))
    lengths = count(task.framing.lookback, "step"), f"{task.framing.output_len:,}"
    log.info("The model is %s. It looks back %s and forecasts %s.", model_name(config), *lengths)
    log.info("It trains on the data before %s, validates until %s, and is tested from then to %s.", val, test, last)
    if panel.schema.sites:
        names, (first, stop) = np.array(list(panel.schema.sites)), panel.spans.T
        if (stop <= split.edges[0]).any():
            log.info(
                "These stations end earlier, so they only train: %s.", listing(names[stop <= split.edges[0]].tolist())
            )
        late = names[first >= split.fitted]
    else:
        late = np.array(panel.series)[~panel.observed[0, : split.fitted].any(axis=0)]
    if len(late):
        log.warning("Nothing is learnt about %s, which start after the training period.", listing(late.tolist()))


def _write_table(panel: Panel, path: Path) -> None:
    if panel.schema.sites:
        frame = long_frame(panel)
    else:
        frame = pd.DataFrame(panel.values[0], panel.clock.index(panel.times), panel.series)
    with atomic(path) as scratch:
        frame.to_parquet(scratch)


def _write_config(config: Config, path: Path) -> None:
    tree = pformat(plain(nested(describe(without_defaults(config)))), width=120, sort_dicts=False)
    write_text(path, f'"""The config that `sensorcast fit` used. `train` and `compare` accept it."""\n\nCFG = {tree}\n')


def _beside_repeat(config: Config, panel: Panel, shape: Shape, folder: Path) -> dict[str, dict[str, float | None]]:
    """Each series' MAE, and the seasonal repeat's on the same windows."""
    part = (config["EVAL.SPLITS"] or ["test"])[-1]
    job = launch.make_job(with_model(config, "seasonal", shape, {"EVAL.MEMBERS": 1}), "cpu", panel)
    scorer = Scorer(job, final=True)
    repeat = scorer.measure(part, job.task.index(part, config["TEST.STRIDE"], scorer.rounds))[0]
    own, name = load_array(folder / f"{part}_errors.npz"), model_name(config)
    totals = pd.DataFrame({name: own["absolute"].sum(0), REPEAT: repeat["absolute"].sum(0)}, panel.series)
    counts = own["count"].sum(0)
    each = totals.div(np.where(counts > 0, counts, np.nan), axis=0)
    shown = each if panel.schema.sites else pd.DataFrame([totals.sum() / counts.sum()], ["all series"])
    log.info(
        "\nMAE on the %s period, in the data's units:\n%s",
        "test" if part == "test" else "validation",
        tabulate(shown, "keys", floatfmt=".4g"),
    )
    better = int((each[name] < each[REPEAT]).sum())
    verdict = f"{name} beats the {REPEAT} on {better:,} of {int((counts > 0).sum()):,}"
    say = log.info if 2 * better > (counts > 0).sum() else log.warning
    say("%s %s.", verdict, "variables" if panel.schema.sites else "series")
    return each.astype(object).where(each.notna(), None).to_dict()
