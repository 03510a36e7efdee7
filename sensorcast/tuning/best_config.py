"""`tune`: a search on a config file, which ends in the best config as a file."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sensorcast.config.code import as_json
from sensorcast.config.loading import config_text, load_config, without_defaults
from sensorcast.config.rules import COUNT, POSITIVE
from sensorcast.errors import UserError
from sensorcast.families import Space
from sensorcast.files import OutputFolder
from sensorcast.runners.hardware import gpu_ids
from sensorcast.runners.opening import open_panel
from sensorcast.tuning.space import changes_for
from sensorcast.tuning.trials import Tuned, search

log = logging.getLogger("sensorcast")
BEST = "best.py"
TRIALS = "trials.csv"
DATA_PATH = "DATASET.PARAM.path"
HEADING = '"""The best settings that `sensorcast tune` found on validation data."""\n\n'


def _config_text(source: str | Path | Mapping[str, Any], changes: Mapping[str, Any]) -> str:
    """A config file that works from any folder."""
    if isinstance(source, Mapping):
        changes = without_defaults(load_config(source, changes))
    changes = {key.removeprefix("CFG."): value for key, value in changes.items()}
    if changes.get(DATA_PATH):
        changes[DATA_PATH] = Path(changes[DATA_PATH]).absolute()
    if isinstance(source, Mapping):
        return f"{HEADING}{config_text(changes)}\n"
    base = str(Path(source).absolute() if Path(source).is_file() else source)
    call = f"CFG = load_config({base!r}, CHANGES)"
    settings = config_text(changes).replace("CFG", "CHANGES", 1)
    return f"{HEADING}from sensorcast.config import load_config\n\n{settings}\n\n{call}\n"


def _trials_text(tuned: Tuned) -> str:
    rows = [
        {"trial": number, "state": trial.state, "score": trial.score} | as_json(changes_for(tuned.space, trial.drawn))
        for number, trial in enumerate(tuned.trials, 1)
    ]
    return pd.DataFrame(rows, dtype=object).to_csv(index=False, lineterminator="\n")


def tune(
    config: str | Path | Mapping[str, Any],
    out: str | Path,
    trials: int = 20,
    *,
    space: Space | None = None,
    changes: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    gpus: str | None = None,
) -> Tuned:
    """Search for the settings with the best validation score, and write them as the config `out/best.py`.

    Args:
        config: a config file, a shipped config such as `STID/PEMS08`, or a `CFG` dict.
        out: the folder for the trials and the results. The same call goes on from where it stopped.
        trials: how many runs to make in all. The first is the config as it stands.
        space: by dotted key, a `Range` or a list of choices. The default is what the model declares.
        changes: dotted keys for every trial, as for `--set`. They usually shorten its budget.
        time_limit: seconds, after which the search stops.
        gpus: one CUDA device, or "cpu".
    """
    if not COUNT.holds(trials) or not (time_limit is None or POSITIVE.holds(time_limit)):
        raise UserError(f"--trials must be {COUNT.words}, and --time-limit {POSITIVE.words}.")
    if len(gpu_ids(gpus)) > 1:
        raise UserError("Trials run one at a time on one GPU. Name one with --gpus.")
    base = load_config(config, changes)
    out = Path(out).expanduser()
    if not isinstance(config, Mapping) and Path(config).resolve() == (out / BEST).resolve():
        raise UserError(f"The result would replace {config}, which is its own base. Choose another --out.")
    results = OutputFolder(out)
    results.require_free(BEST, TRIALS)
    tuned = search(base, open_panel(base), out / "runs", trials, space=space, time_limit=time_limit, gpus=gpus)
    if tuned.score is None:
        raise UserError("No trial finished within --time-limit. Run the command again to go on, or shorten the budget.")
    results.write_text(TRIALS, _trials_text(tuned))
    results.write_text(BEST, _config_text(config, {**(changes or {}), **tuned.changes}))
    target, before = base.METRICS.TARGET, tuned.trials[0].score
    log.info("The best validation %s is %.5g. The config as it stands has %.5g.", target, tuned.score, before)
    log.info("The best config is %s", out / BEST)
    return tuned
