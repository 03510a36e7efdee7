"""Taking every plan through every seed. Runs lie in OUT/runs/<plan's key>/seed-N."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sensorcast.comparing.planning import Plan
from sensorcast.comparing.processes import call_apart
from sensorcast.files import make_folder, read_json
from sensorcast.runners import launch
from sensorcast.runners.hardware import gpu_ids
from sensorcast.runs import SCORES, TRAINING

log = logging.getLogger("sensorcast")
OUTPUT = "output.txt"


@dataclass
class Outcome:
    """What became of one plan, by seed."""

    runs: dict[int, Path] = field(default_factory=dict)
    trainings: dict[int, Path] = field(default_factory=dict)  # the runs that made the weights
    failures: dict[int, tuple[str, Path]] = field(default_factory=dict)  # the reason, and the folder
    learns: bool = True


def _finished(plan: Plan, folder: Path) -> bool:
    scored = read_json(folder / SCORES) if (folder / SCORES).exists() else {}
    files = (folder / f"{split}_{kind}" for split in plan.splits for kind in ("metrics.json", "errors.npz"))
    return all(split in scored for split in plan.splits) and all(map(Path.exists, files))


def _run(plan: Plan, seed: int, folder: Path, weights: Path | None, gpus: str | None) -> str | None:
    if _finished(plan, folder):
        log.info("%s, seed %d: already finished", plan.label, seed)
        return None
    log.info("%s, seed %d: running; its log is %s", plan.label, seed, folder / OUTPUT)
    config = plan.config | {"ENV.SEED": seed}
    call = partial(launch.evaluate, config, weights) if weights else partial(launch.train, config)
    return call_apart(partial(call, folder, gpus), make_folder(folder) / OUTPUT, fresh=bool(gpu_ids(gpus)))


def run_all(plans: Sequence[Plan], out: Path, seeds: int, gpus: str | None) -> dict[str, Outcome]:
    """Seed by seed, so that an interrupted comparison has whole seeds to show."""
    outcomes = {plan.label: Outcome() for plan in plans}
    for seed in range(1, seeds + 1):
        for plan in plans:
            outcome, folder = outcomes[plan.label], out / "runs" / plan.key / f"seed-{seed}"
            if not outcome.learns:
                outcome.runs[seed], outcome.trainings[seed] = outcome.runs[seed - 1], outcome.trainings[seed - 1]
                continue
            weights = outcomes[plan.source.label].runs.get(seed) if plan.source else None
            if plan.source and weights is None:
                outcome.failures[seed] = f"It scores the weights of {plan.source.label}, which failed.", folder
            elif failure := _run(plan, seed, folder, weights, gpus):
                log.info("%s, seed %d: failed", plan.label, seed)
                outcome.failures[seed] = failure, folder
            else:
                outcome.runs[seed], outcome.trainings[seed] = folder, weights or folder
                epochs = read_json(outcome.trainings[seed] / TRAINING)["epochs"]
                outcome.learns = any(epoch["train_loss"] is not None for epoch in epochs)
    return outcomes
