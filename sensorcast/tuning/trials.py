"""The search: one short run for each trial, judged by its best validation score."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import optuna
from basicts.runners.callback import BasicTSCallback
from optuna.trial import TrialState

from sensorcast.config.code import as_json
from sensorcast.config.loading import with_changes
from sensorcast.config.schema import Config
from sensorcast.data.panel import Panel
from sensorcast.data.task import Task
from sensorcast.errors import UserError
from sensorcast.families import Space
from sensorcast.files import read_json, write_json
from sensorcast.models.choosing import is_chained
from sensorcast.runners import launch
from sensorcast.runners.opening import with_own_split
from sensorcast.runs import Run, is_run, names
from sensorcast.runs.claiming import locked
from sensorcast.runs.identity import digest, identity
from sensorcast.tuning.space import changes_for, declared_space, distributions, first_values

log = logging.getLogger("sensorcast")
RECORD = "trials.json"
RANDOM_TRIALS = 5  # before the sampler learns from the scores
TRIALS_BEFORE_PRUNING = 3
SAFE_SHARE = 0.3  # of its epochs, in which no trial is pruned, since a slow start may end best
STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@dataclass
class Trial:
    drawn: dict[str, Any]  # by key, as Optuna has them. The first trial has none: it is the config as it stands
    state: str = "finished"
    score: float | None = None  # the best on validation
    curve: list[tuple[int, float]] = field(default_factory=list)  # the best so far, by epoch
    failure: str = ""


@dataclass(frozen=True)
class Tuned:
    """What a search found."""

    changes: dict[str, Any]  # the best trial's dotted keys. They are empty if none beat the config as it stands
    score: float | None  # its validation score; None if time ran out before any trial finished
    trials: list[Trial]
    space: Space


class _OutOfTimeError(Exception):
    pass


class Watcher(BasicTSCallback):
    """Passes each validation score to `report`, and ends the run at the `deadline`."""

    def __init__(self, report: Callable[[int, float], None], deadline: float) -> None:
        # Under other names than the arguments', so that they are no part of the run's identity.
        self._report = report
        self._is_late = lambda: time.monotonic() > deadline

    def on_step_end(self, runner: Any, **_: Any) -> None:
        if self._is_late():
            raise _OutOfTimeError

    def on_validate_end(self, runner: Any, **_: Any) -> None:
        self._report(runner.epoch, float(runner.meter_pool.get_value(f"val/{runner.target_metric}")))


def validation_only(config: Config, panel: Panel) -> Config:
    """`config` for a run in which no value of the test period of `panel` is an input or a target."""
    split = Task(with_own_split(config, panel), panel, is_chained(config)).split
    if "val" not in split.held_out:
        raise UserError("Tuning needs a validation period, and there is none. Give more data, or change the split.")
    changes: dict[str, Any] = {
        "EVAL.SPLITS": ["val"],
        "EVAL.SAVE_RESULTS": False,
        "TEST.INTERVAL": None,
        "TEST.STRIDE": config.VAL.STRIDE,
        "TRAIN.REFIT": None,
    }
    overlap = config.DATASET.PARAM.overlap
    if overlap not in (False, "inputs"):  # the last validation windows would forecast into the test period
        changes["DATASET.PARAM.overlap"] = "inputs"
    if overlap == "windows" and not config.DATASET.PARAM.split_dates:  # it has edges of its own
        edges = split.edges[:2]
        changes["DATASET.PARAM.split_dates"] = [str(edge) for edge in panel.clock.wall(panel.times[list(edges)])]
    return config | changes


@contextmanager
def _quiet() -> Iterator[None]:
    """The search prints one line for each trial, in place of the run's own lines and Optuna's."""
    level = log.level
    verbosity = optuna.logging.get_verbosity()
    log.setLevel(logging.WARNING)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
        optuna.logging.set_verbosity(verbosity)


class _Search:
    def __init__(self, config: Config, panel: Panel, space: Space, out: Path, gpus: str | None) -> None:
        self.config = validation_only(config, panel)
        self.panel = panel
        self.space = space
        self.gpus = gpus
        self.distributions = distributions(space)
        self.better = max if config.METRICS.BEST == "max" else min
        marks = [identity(self.config, panel), config.TRAIN.NUM_EPOCHS, repr(as_json(space))]
        self.folder = out / f"search-{digest(marks)}"
        self.trials: list[Trial] = []

    def _study(self) -> optuna.Study:
        """Made afresh from the record for each trial, so that a resumed search draws what an unbroken one would."""
        seed = self.config.ENV.SEED + len(self.trials)
        safe_epochs = math.ceil(SAFE_SHARE * self.config.TRAIN.NUM_EPOCHS)
        study = optuna.create_study(
            direction="maximize" if self.better is max else "minimize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed),
            pruner=optuna.pruners.MedianPruner(TRIALS_BEFORE_PRUNING, safe_epochs),
        )
        for trial in self.trials:
            frozen = optuna.trial.create_trial(
                state=STATES[trial.state],
                value=trial.score,
                params=trial.drawn,
                distributions={key: self.distributions[key] for key in trial.drawn},
                intermediate_values=dict(trial.curve),
            )
            study.add_trial(frozen)
        return study

    def next_trial(self, deadline: float) -> Trial:
        asked = self._study().ask(self.distributions if self.trials else {})
        trial = Trial(dict(asked.params))
        folder = self.folder / f"trial-{len(self.trials) + 1}"

        def report(epoch: int, score: float) -> None:
            trial.score = score if trial.score is None else self.better(score, trial.score)
            trial.curve.append((epoch, trial.score))
            asked.report(trial.score, epoch)
            if epoch < self.config.TRAIN.NUM_EPOCHS and asked.should_prune():
                raise optuna.TrialPruned

        try:
            config = with_changes(self.config, changes_for(self.space, trial.drawn))
            for epoch, score in self._validated(folder):  # it was interrupted, and resumes
                report(epoch, score)
            watched = config | {"TRAIN.CALLBACKS": [*config.TRAIN.CALLBACKS, Watcher(report, deadline)]}
            launch.train(watched, folder, self.gpus, self.panel)
        except optuna.TrialPruned:
            trial.state = "pruned"
        except UserError as error:
            if not self.trials or isinstance(error.__cause__, OSError):  # no other setting would mend it
                raise
            return Trial(trial.drawn, "failed", failure=str(error))
        return trial

    def _validated(self, folder: Path) -> list[tuple[int, float]]:
        key = f"val_{self.config.METRICS.TARGET}"
        epochs = Run.open(folder).get(names.TRAINING, {}).get("epochs", []) if is_run(folder) else []
        return [(epoch["epoch"], epoch[key]) for epoch in epochs if key in epoch]

    def result(self) -> Tuned:
        finished = [trial for trial in self.trials if trial.state == "finished"]
        best = self.better(finished, key=lambda trial: trial.score or 0.0, default=Trial({}))
        return Tuned(changes_for(self.space, best.drawn), best.score, self.trials, self.space)


def _announce(number: int, trial: Trial, changes: dict[str, Any], target: str) -> None:
    settings = ", ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in changes.items()
    )
    outcome = trial.failure if trial.score is None else f"validation {target} {trial.score:.5g}."
    log.info("Trial %d %s: %s %s", number, trial.state, outcome, settings or "The config as it stands.")


def search(
    config: Config,
    panel: Panel,
    out: Path,
    trials: int,
    *,
    space: Space | None = None,
    time_limit: float | None = None,
    gpus: str | None = None,
) -> Tuned:
    """Look for settings that score better on validation. The first trial is `config` as it stands.

    Args:
        config: gives the model, the split, and each trial's budget.
        panel: the data.
        out: the folder for the trials' runs. A search that was begun there goes on.
        trials: how many there should be in all.
        space: by dotted key, a `Range` or a list of choices. The default is what the model declares.
        time_limit: seconds, after which the trial in progress is left unfinished and no other starts.
        gpus: one CUDA device, or "cpu".
    """
    deadline = time.monotonic() + (time_limit or math.inf)
    searching = _Search(config, panel, declared_space(config) if space is None else space, out, gpus)
    # A misspelt key is refused here, rather than failing in every trial.
    launch.make_ready(launch.make_job(with_changes(searching.config, first_values(searching.space)), gpus, panel))
    record = searching.folder / RECORD
    with locked(searching.folder):
        if record.exists():
            searching.trials = [Trial(**fields) for fields in read_json(record)]
        while len(searching.trials) < trials and time.monotonic() < deadline:
            try:
                with _quiet():
                    trial = searching.next_trial(deadline)
            except _OutOfTimeError:
                break
            searching.trials.append(trial)
            write_json(record, [asdict(one) for one in searching.trials])
            _announce(len(searching.trials), trial, changes_for(searching.space, trial.drawn), config.METRICS.TARGET)
    return searching.result()
