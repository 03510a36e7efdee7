"""A run's checkpoints: the last two epochs, for resuming, and the best weights."""

import inspect
import logging
import re
from pathlib import Path
from typing import Any

import torch

from sensorcast.errors import UserError
from sensorcast.files import atomic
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
        saved = self._saved()
        for count, path in enumerate(saved):
            try:
                content = load_checkpoint(path)
            except UserError:
                continue
            for damaged in saved[:count]:
                log.warning("The checkpoint %s is cut short or damaged. Falling back to %s.", damaged.name, path.name)
                damaged.replace(damaged.with_suffix(".damaged"))
            return content
        for damaged in saved:
            log.warning("The checkpoint %s is cut short or damaged, and none is older. Starting again.", damaged.name)
            damaged.replace(damaged.with_suffix(".damaged"))
        return None


def callback_state(callback: object) -> dict[str, Any]:
    """The plain values that a callback has gathered, such as early stopping's count. Its settings are left out."""
    settings = inspect.signature(type(callback).__init__).parameters
    plain = (bool, int, float, torch.Tensor)
    return {name: x for name, x in vars(callback).items() if type(x) in plain and name not in settings}
