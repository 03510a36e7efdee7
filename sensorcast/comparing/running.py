"""Taking every plan through every seed. Runs lie in OUT/runs/<plan's key>/seed-N."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from sensorcast.comparing.curriculum import is_cut_short
from sensorcast.comparing.planning import Plan
from sensorcast.comparing.processes import call_apart
from sensorcast.config.rules import COUNT
from sensorcast.errors import UserError
from sensorcast.files import make_folder
from sensorcast.runners import launch
from sensorcast.runners.hardware import gpu_ids
from sensorcast.runs import Run, is_run, names

log = logging.getLogger("sensorcast")
OUTPUT = "output.txt"


@dataclass
class Attempts:
    """What became of one plan, by seed."""

    runs: dict[int, Path] = field(default_factory=dict)
    trainings: dict[int, Path] = field(default_factory=dict)  # the runs that made the weights
    failures: dict[int, tuple[str, Path]] = field(default_factory=dict)  # the reason, and the folder
    learns: bool = True


def require_count(option: str, value: Any) -> None:
    """Refuse a `value` of `option` that is not a whole number above zero."""
    if not COUNT.holds(value):
        raise UserError(f"{option} must be {COUNT.words}, not {value!r}.")


def require_one_device(gpus: str | None) -> None:
    """Refuse `gpus` that name several devices."""
    if len(gpu_ids(gpus)) > 1:
        raise UserError("Models are run one at a time on one GPU. Name one with --gpus.")


def run_once(title: str, call: Callable[[], Any], folder: Path, finished: bool, gpus: str | None) -> str | None:
    """Unless it is `finished`, make `call` in a process of its own, with its output in `folder`.

    Returns why it failed, or None. `title` names it in the log, and `gpus` are the devices that it will use.
    """
    if finished:
        log.info("%s: already finished", title)
        return None
    log.info("%s: running; its log is %s", title, folder / OUTPUT)
    failure = call_apart(call, make_folder(folder) / OUTPUT, fresh=bool(gpu_ids(gpus)))
    if failure:
        log.info("%s: failed", title)
    return failure


def _run(plan: Plan, seed: int, folder: Path, weights: Path | None, gpus: str | None) -> str | None:
    config = plan.config | {"ENV.SEED": seed}
    call = partial(launch.evaluate, config, weights) if weights else partial(launch.train, config)
    finished = is_run(folder) and all(map(Run.open(folder).scored, plan.splits))
    if failure := run_once(f"{plan.label}, seed {seed}", partial(call, folder, gpus), folder, finished, gpus):
        return failure
    training = Run.open(weights or folder).read(names.TRAINING)
    epochs = len(training["epochs"])
    if training["stopped_early"] and is_cut_short(config, epochs):
        return (
            f"It stopped after epoch {epochs}, before its curriculum reached the whole horizon, so it is not ranked. "
            "Raise TRAIN.EARLY_STOPPING_PATIENCE, or shorten the curriculum."
        )
    return None


def _depends_on_seed(run: Run) -> bool:
    epochs = run.read(names.TRAINING)["epochs"]
    return any(epoch["train_loss"] is not None for epoch in epochs)


def run_all(plans: Sequence[Plan], out: Path, seeds: int, gpus: str | None) -> dict[str, Attempts]:
    """Run `plans` in `out` with seeds 1 to `seeds`: seed by seed, so that an interruption leaves whole seeds."""
    by_label = {plan.label: Attempts() for plan in plans}
    for seed in range(1, seeds + 1):
        for plan in plans:
            attempts = by_label[plan.label]
            if not attempts.learns:
                attempts.runs[seed] = attempts.runs[seed - 1]
                attempts.trainings[seed] = attempts.trainings[seed - 1]
                continue
            folder = out / "runs" / plan.key / f"seed-{seed}"
            weights = by_label[plan.source.label].runs.get(seed) if plan.source else None
            if plan.source and weights is None:
                attempts.failures[seed] = f"It scores the weights of {plan.source.label}, which failed.", folder
            elif failure := _run(plan, seed, folder, weights, gpus):
                attempts.failures[seed] = failure, folder
            else:
                attempts.runs[seed] = folder
                attempts.trainings[seed] = weights or folder
                attempts.learns = _depends_on_seed(Run.open(weights or folder))
    return by_label
