"""The checkpoints of a run's last two epochs, from which it resumes."""

import logging
from contextlib import suppress
from typing import Any

from sensorcast.errors import UserError
from sensorcast.runs import Run, names

log = logging.getLogger("sensorcast")
KEPT = 2


def epoch_checkpoints(run: Run) -> list[str]:
    """Their names, newest first."""
    listed = run.listed()
    epochs = sorted({epoch for name in listed if (epoch := names.epoch_of(name))}, reverse=True)
    return [name for epoch in epochs if (name := names.epoch_checkpoint(run.facts["name"], epoch)) in listed]


def latest_checkpoint(run: Run) -> dict[str, Any] | None:
    """The newest that is whole. Damaged ones are set aside, never deleted."""
    saved = epoch_checkpoints(run)
    content = None
    damaged = saved
    remedy = "None is older, so training starts again."
    for count, name in enumerate(saved):
        with suppress(UserError):
            content = run.read(name)
            damaged = saved[:count]
            remedy = f"Falling back to {name}."
            break
    for name in damaged:
        log.warning("The checkpoint %s is cut short or damaged. %s", name, remedy)
        with suppress(FileNotFoundError):
            (run.folder / name).replace((run.folder / name).with_suffix(".damaged"))
        run.write({}, remove=(name, *names.FROM_WEIGHTS))  # the scores may be those of the lost epoch
    return content
