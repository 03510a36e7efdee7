"""What a run carries from epoch to epoch, and how it is saved and taken up again."""

import inspect
import logging
import time
from typing import TYPE_CHECKING, Any

import torch

from sensorcast.config.schema import plain
from sensorcast.errors import UserError
from sensorcast.models.protocol import SelfFitting
from sensorcast.runners.checkpoints import KEPT, epoch_checkpoints, latest_checkpoint
from sensorcast.runners.hardware import peak_memory_mb
from sensorcast.runners.optimising import copy_all
from sensorcast.runs import Run, names

if TYPE_CHECKING:
    from sensorcast.runners.loop import TrainingLoop

log = logging.getLogger("sensorcast")


def _is_data(value: Any) -> bool:
    if type(value) is dict:
        return _is_data(list(value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_data, value))
    return value is None or type(value) in (bool, int, float, str, torch.Tensor)


def callback_state(callback: object) -> dict[str, Any]:
    """The plain values that a callback has gathered, such as early stopping's count. Its settings are left out."""
    settings = inspect.signature(type(callback).__init__).parameters
    state = {name: x for name, x in plain(vars(callback)).items() if name not in settings and _is_data(x)}
    return {name: x.detach() if isinstance(x, torch.Tensor) else x for name, x in state.items()}


class RunState:
    """An epoch's checkpoint holds all of it. The best weights and `training.json` follow from that one."""

    def __init__(self, runner: "TrainingLoop") -> None:
        self.runner = runner
        self.job = runner.job
        self.folder = runner.folder
        self.best: dict[str, Any] = {}  # the content of the best checkpoint
        self.curve: list[dict[str, Any]] = []
        self.fitting_seconds = 0.0  # spent before the first epoch

    def keep_best(self, epoch: int) -> None:
        job = self.job
        self.best = {
            "epoch": epoch,
            "model_state_dict": {name: x.detach().to("cpu", copy=True) for name, x in job.model.state_dict().items()},
            "scaler_stats": {name: torch.tensor(values) for name, values in vars(job.scaling).items()},
            "best_metrics": dict(self.runner.best_metrics),
            "fingerprint": job.task.panel.fingerprint,
        }

    def save(self, epoch: int) -> None:
        if not self.job.ranks.first:
            return
        run = Run.open(self.folder)
        parts = {names.epoch_checkpoint(self.job.name, epoch): self._checkpoint(epoch), names.TRAINING: self._summary()}
        stale = epoch_checkpoints(run)[KEPT - 1 :]
        if self.best.get("epoch") == epoch:
            parts[self.job.best_file] = self.best
            stale += names.FROM_WEIGHTS
        run.write(parts, remove=stale)

    def _checkpoint(self, epoch: int) -> dict[str, Any]:
        runner = self.runner
        schedule = runner.schedule.state_dict() if hasattr(runner.schedule, "state_dict") else None
        return {
            "epoch": epoch,
            "model_state_dict": runner.model.state_dict(),
            "optim_state_dict": plain(runner.optimizer.state_dict()),
            "scheduler_state_dict": plain(schedule),
            "average": runner.average.weights,
            "gradients": [parameter.grad for parameter in runner.parameters],  # left over by accumulation
            "callbacks": [callback_state(callback) for callback in runner.callback_handler.callbacks],
            "stopped": bool(runner.should_training_stop),
            "best": self.best,
            "curve": self.curve,
            "fitting_seconds": self.fitting_seconds,
        }

    def _summary(self) -> dict[str, Any]:
        return {
            "best_epoch": self.best.get("epoch"),
            "stopped_early": bool(self.runner.should_training_stop),
            "seconds": self.fitting_seconds + sum(epoch["seconds"] for epoch in self.curve),
            "peak_memory_mb": peak_memory_mb(self.job.device),
            "device": self.job.device.type,
            "threads": torch.get_num_threads(),
            "precision": self.runner.precision,
            "epochs": self.curve,
        }

    def _mend(self) -> None:
        """Write again what follows from the checkpoint, in case it is damaged or is that of a lost epoch."""
        best = {self.job.best_file: self.best} if self.best else {}
        Run.open(self.folder).write({names.TRAINING: self._summary()} | best)

    def latest(self) -> dict[str, Any] | None:
        """The checkpoint to resume from, the same on every rank."""
        ranks = self.job.ranks
        wanted = self.runner.num_epochs
        saved = ranks.from_first(latest_checkpoint(Run.open(self.folder)) if ranks.first else None)
        if saved is not None and saved["epoch"] > wanted:
            raise UserError(
                f"{self.folder} has been trained for {saved['epoch']} epochs, more than the {wanted} asked for. "
                "Ask for at least as many, or give another folder with --out."
            )
        return saved

    def start_afresh(self) -> None:
        job = self.job
        started = time.time()
        if not job.config.TRAIN.FINETUNE_FROM and isinstance(self.runner.model, SelfFitting):
            with torch.no_grad():
                self.runner.model.fit_statistics(job.task, job.batches)
        self.fitting_seconds = time.time() - started

    def restore(self, saved: dict[str, Any]) -> None:
        runner = self.runner
        runner.model.load_state_dict(saved["model_state_dict"])
        runner.optimizer.load_state_dict(saved["optim_state_dict"])
        if saved["scheduler_state_dict"] is not None:
            runner.schedule.load_state_dict(saved["scheduler_state_dict"])
        copy_all(runner.average.weights, saved["average"])
        for parameter, gradient in zip(runner.parameters, saved["gradients"], strict=True):
            parameter.grad = None if gradient is None else gradient.to(parameter.device)
        self.best = saved["best"]
        self.curve = saved["curve"]
        self.fitting_seconds = saved.get("fitting_seconds", 0.0)
        runner.best_metrics = dict(self.best.get("best_metrics", {}))
        runner.should_training_stop = saved["stopped"]
        runner.start_epoch = saved["epoch"]
        runner.start_step = saved["epoch"] * runner.steps_per_epoch
        log.info("%s after epoch %d.", "Training stopped early" if saved["stopped"] else "Resuming", saved["epoch"])
        if self.job.ranks.first:
            self._mend()

    def restore_callbacks(self, saved: dict[str, Any]) -> None:
        """After their `on_train_start`, where many set their counts to zero."""
        for callback, state in zip(self.runner.callback_handler.callbacks, saved["callbacks"], strict=True):
            vars(callback).update(state)
