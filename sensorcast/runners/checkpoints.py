"""A run's checkpoints: the last two epochs, for resuming, and the best weights."""

import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from sensorcast.errors import UserError
from sensorcast.files import atomic
from sensorcast.runners.folder import drop_scores
from sensorcast.runs import load_checkpoint

log = logging.getLogger("sensorcast")
KEPT = 2


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:  # through Python, so that a full disk is an OSError
        torch.save(content, file)


class Checkpoints:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name

    def _saved(self) -> list[Path]:
        """Newest first."""
        found = (re.fullmatch(rf"{re.escape(self.name)}_(\d+)\.pt", path.name) for path in self.folder.iterdir())
        return [self.folder / match[0] for match in sorted(filter(None, found), key=lambda match: -int(match[1]))]

    def save(self, content: dict[str, Any]) -> None:
        save_checkpoint(self.folder / f"{self.name}_{content['epoch']:03d}.pt", content)
        for path in self._saved()[KEPT:]:
            path.unlink()

    def latest(self) -> dict[str, Any] | None:
        """The newest that is whole. Damaged ones are set aside, never deleted."""
        saved, content = self._saved(), None
        damaged, remedy = saved, "None is older, so training starts again."
        for count, path in enumerate(saved):
            with suppress(UserError):
                content = load_checkpoint(path)
                damaged, remedy = saved[:count], f"Falling back to {path.name}."
                break
        for path in damaged:
            log.warning("The checkpoint %s is cut short or damaged. %s", path.name, remedy)
            drop_scores(self.folder)  # they may be those of the lost epoch
            path.replace(path.with_suffix(".damaged"))
        return content
