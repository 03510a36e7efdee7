"""The runner. It keeps BasicTS's hooks, callbacks, meters and logs, and replaces the loops and the checkpoints."""

import logging
import math
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import setproctitle
import torch
from basicts.runners import BasicTSRunner
from basicts.runners.callback import AddAuxiliaryLoss, GradAccumulation
from basicts.utils import BasicTSMode, RunnerStatus
from easytorch.device import set_device_type
from easytorch.utils import TimePredictor, get_logger
from torch import Tensor, nn, optim
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from sensorcast.data.batches import Batch, Hiding
from sensorcast.errors import UserError
from sensorcast.files import write_json
from sensorcast.metrics.calibration import spread_loss
from sensorcast.metrics.masked import apply_metric
from sensorcast.models.calling import call_model
from sensorcast.runners.checkpoints import Checkpoints, callback_state, save_checkpoint
from sensorcast.runners.graphs import graphed
from sensorcast.runners.hardware import peak_memory_mb, uses_bfloat16
from sensorcast.runners.hosting import host_config
from sensorcast.runners.job import Job
from sensorcast.runners.optimising import Average, WarmupCosine, build_optimizer, build_schedule, copy_all
from sensorcast.runners.sampling import PADDING, EpochSampler, Numbers
from sensorcast.runners.scoring import Scorer, progress
from sensorcast.runs import TRAINING, load_checkpoint, load_weights, slug

log = logging.getLogger("sensorcast")


class SimpleTimeSeriesForecastingRunner(BasicTSRunner):
    """Trains on windows. Its name is the STID release's."""

    chained = False
    model: nn.Module
    optimizer: optim.Optimizer
    should_training_stop: bool

    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self.config, self.ranks, self.folder = job, job.config, job.ranks, folder
        set_device_type("gpu" if job.device.type == "cuda" else "cpu")
        get_logger("BasicTS", log_level=logging.WARNING)
        title = setproctitle.getproctitle()
        super().__init__(host_config(job.config, job.model, slug(job.name), folder, job.device))
        setproctitle.setproctitle(title)  # the process may be a user's notebook
        self.init_logger(log)
        self.loss, self.metrics, self.target_metric = job.loss, job.metrics, job.config["METRICS.TARGET"]
        bfloat16 = uses_bfloat16(job.config["TRAIN.PRECISION"], self.model, job.device)
        self.ptdtype = torch.bfloat16 if bfloat16 else torch.float32
        self.amp_ctx = torch.autocast(job.device.type, torch.bfloat16, bfloat16, not job.config["TRAIN.CUDA_GRAPH"])
        self.checkpoints = Checkpoints(folder, self.model_name)
        self.best_metrics: dict[str, float] = {}
        self.best: dict[str, Any] = {}  # the content of the best checkpoint
        self.curve: list[dict[str, Any]] = []
        self.epoch, self.global_steps = 0, 1

    def _get_ckpt_save_dir(self, cfg: Any) -> str:
        return cfg.ckpt_save_dir

    # Every rank keeps meters, so that callbacks such as early stopping decide alike on all of them.
    def register_meter(self, name: str, meter_type: str, fmt: str = "{:f}", plt: bool = True) -> None:
        self.meter_pool.register(name, meter_type, fmt, plt)

    def update_meter(self, name: str, value: Any, n: int = 1) -> None:
        self.meter_pool.update(name, float(value), n)

    def reset_meters(self) -> None:
        self.meter_pool.reset()

    def _init_train(self) -> None:
        job, config = self.job, self.config
        self.training_unit, self.num_epochs, self.index = "epoch", config["TRAIN.NUM_EPOCHS"], job.task.index("train")
        sizes = len(self.index), config["TRAIN.DATA.BATCH_SIZE"], config["TRAIN.STEPS_PER_EPOCH"]
        self.sampler = EpochSampler(
            *sizes, config["TRAIN.DATA.SHUFFLE"], config["ENV.SEED"], self.ranks.rank, self.ranks.size
        )
        self.train_data_loader = DataLoader(
            Numbers(len(self.index)), batch_sampler=self.sampler, collate_fn=self._gather
        )
        self.steps_per_epoch = len(self.sampler)
        self.parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self.optimizer = build_optimizer(config, self.parameters, job.device)
        self.schedule = build_schedule(config, self.optimizer)
        if not isinstance(self.schedule, WarmupCosine | optim.lr_scheduler.ReduceLROnPlateau):
            self.lr_scheduler = self.schedule  # BasicTS steps it after each epoch
        self._load_model_resume()
        self.register_meter("train/time", "train", "{:.2f} (s)", plt=False)
        self.register_meter("train/lr", "train", "{:.2e}")
        self.register_meter("train/loss", "train", "{:.4f}")
        if self.ranks.first:
            self.tensorboard_writer = SummaryWriter(str(self.folder / "tensorboard"), purge_step=self.start_epoch + 1)

    def _register_scores(self, part: str) -> None:
        self.register_meter(f"{part}/time", part, "{:.2f} (s)", plt=False)
        for name in ("loss", *self.metrics):
            self.register_meter(f"{part}/{name}", part, "{:.4f}")

    def _init_validation(self) -> None:
        self.val_data_loader = self.job.task.index("val", self.config["VAL.STRIDE"])
        self._register_scores("val")

    def _init_test(self) -> None:
        if self.test_interval:
            self.test_data_loader = self.job.task.index("test", self.config["TEST.STRIDE"])
            self._register_scores("test")

    def _gather(self, numbers: list[int]) -> Batch:
        job, share = self.job, self.config["TRAIN.HIDE"]
        site, origin = self.index.locate(np.maximum(numbers, 0))
        hiding = Hiding((self.config["ENV.SEED"], self.epoch), share) if share else None
        cells = job.task.windows.targets(site, origin, job.task.framing.output_len, self.chained)
        batch = job.batches.inputs(site, origin, job.fields, hiding) | job.batches.targets(cells)
        if numbers[0] == PADDING:
            batch["targets_mask"].zero_()
        return batch

    def _forward(self, model: nn.Module, data: Batch, step: int, epoch: int | None = None) -> dict[str, Any]:
        """The model's output with the batch, in the units of the loss. Past rows' forecasts count as more samples."""
        result = call_model(model, data, self.job.task.framing.output_len, step, epoch)
        prediction = result["prediction"].float()
        if self.chained and result.get("past_prediction") is not None:
            prediction = torch.cat([prediction, result["past_prediction"].float()])
        targets, mask = data["targets"], data["targets_mask"]
        if self.cfg.rescale:
            scaler = self.job.batches.scaler
            prediction, targets = scaler.undo(prediction), data["raw_targets"]
            result |= {"spread": result["spread"] * scaler.std} if "spread" in result else {}
        count = len(prediction)
        return data | result | {"prediction": prediction, "targets": targets[:count], "targets_mask": mask[:count]}

    def _metric_forward(self, metric_fn: Callable[..., Tensor], forward_return: dict[str, Any]) -> Tensor:
        if metric_fn is self.loss and "loss" in forward_return:
            return forward_return["loss"]
        return apply_metric(metric_fn, forward_return, self.job.task.framing.null)

    def _learn(self, data: Batch) -> None:
        """One step. Nothing here waits for the device."""
        trigger, callbacks = self.callback_handler.trigger, self.callback_handler.callbacks
        with self.amp_ctx:
            result = self._forward(self.model, data, self.global_steps, self.epoch)
        trigger("on_compute_loss", self, epoch=self.epoch, step=self.global_steps, data=data, forward_return=result)
        loss, count = self._metric_forward(self.loss, result), result["targets_mask"].count_nonzero()
        self.loss_sums += torch.stack([loss.detach() * count, count])
        if "spread" in result:
            spread = result["spread"][:, :, : result["prediction"].shape[1]]
            loss = loss + spread_loss(result["prediction"], spread, result["targets"], result["targets_mask"])
        # These two callbacks change only their own copies of the loss, so it is done for them here.
        for callback in callbacks:
            if isinstance(callback, AddAuxiliaryLoss):
                loss = loss + sum(result[name] for name in callback.losses if name in result)
        loss = loss / math.prod(c.accumulation_steps for c in callbacks if isinstance(c, GradAccumulation))
        if self.should_backward and loss.requires_grad:
            trigger("on_backward", self, loss=loss)
            (loss * self.ranks.weight(count) if self.ranks.size > 1 else loss).backward()
            self.ranks.average_gradients(self.parameters)
            if self.should_optimizer_step:
                trigger("on_optimizer_step", self)
                self._optimizer_step()

    def _train_loop(self) -> None:
        trigger = self.callback_handler.trigger
        if not self.parameters:  # fitted in closed form, or not at all: one empty epoch scores and saves it
            self.num_epochs, self.train_data_loader = 1, DataLoader(Numbers(0))
        self.num_steps, self.global_steps = self.num_epochs * self.steps_per_epoch, self.start_step + 1
        self.train_time_predictor = TimePredictor(self.start_step, self.num_steps)
        self.loss_sums = torch.zeros(2, dtype=torch.float64, device=self.job.device)
        learn = graphed(self._learn, self) if self.config["TRAIN.CUDA_GRAPH"] else self._learn
        for epoch in range(self.start_epoch + 1, self.num_epochs + 1):
            if self.should_training_stop:
                break
            self.on_epoch_start(epoch)
            trigger("on_epoch_start", self, epoch=epoch)
            for data in progress(self.train_data_loader):
                trigger("on_step_start", self, epoch=epoch, step=self.global_steps)
                if isinstance(self.schedule, WarmupCosine):
                    self.schedule.set_progress((self.global_steps - 0.5) / self.num_steps)
                learn(data)
                self.average.update(self.global_steps)
                trigger("on_step_end", self, step=self.global_steps)
                self.global_steps += 1
                if self.should_training_stop:
                    break
            self._record_training()
            trigger("on_epoch_end", self, epoch=epoch, step=self.global_steps)
            self.on_epoch_end(epoch, self.global_steps)

    def on_epoch_start(self, epoch: int) -> None:
        self.epoch = self.sampler.epoch = epoch
        # Each epoch has its own seed, so a checkpoint need not hold any generator's state.
        seed = int(np.random.SeedSequence([self.config["ENV.SEED"], epoch, self.ranks.rank]).generate_state(1)[0])
        for seed_with in (random.seed, np.random.seed, torch.manual_seed):
            seed_with(seed)
        self.status = RunnerStatus.TRAINING
        self.model.train()
        self.loss_sums.zero_()
        super().on_epoch_start(epoch)

    def _record_training(self) -> None:
        self.ranks.add_up([self.loss_sums])
        total, count = self.loss_sums.tolist()
        if not math.isfinite(total):
            raise UserError(f"The loss became NaN or infinite in epoch {self.epoch}. Lower TRAIN.OPTIM.PARAM.lr.")
        self.update_meter("train/loss", total / max(count, 1))
        if self.lr_scheduler is None:
            self.update_meter("train/lr", self.optimizer.param_groups[0]["lr"])
        seconds = time.time() - self.epoch_start_time
        self.curve.append(
            {"epoch": self.epoch, "train_loss": total / count if count else None, "train_seconds": seconds}
        )

    def _check(self, part: str) -> None:
        started = time.time()
        scores = Scorer(self.job).check(part)
        for name, value in scores.items():
            self.update_meter(f"{part}/{name}", math.nan if value is None else value)
        self.update_meter(f"{part}/time", time.time() - started)
        self.curve[-1] |= {f"{part}_{name}": value for name, value in scores.items()}

    def validate(self, train_step: int | None = None, train_epoch: int | None = None) -> None:
        if self.epoch % self.config["VAL.INTERVAL"] and self.epoch < self.num_epochs and not self.should_training_stop:
            return
        self.callback_handler.trigger("on_validate_start", self)
        self.status = RunnerStatus.VALIDATING
        with self.average.applied():
            self._check("val")
            score = self.curve[-1][f"val_{self.target_metric}"]
            if score is None:
                raise UserError(
                    f"The validation period has nothing to score {self.target_metric} on. Change the split."
                )
            if isinstance(self.schedule, optim.lr_scheduler.ReduceLROnPlateau):
                self.schedule.step(score)
            self.callback_handler.trigger("on_validate_end", self, train_step=train_step, train_epoch=train_epoch)
            self.on_validate_end(train_step, train_epoch)

    def _test(
        self, train_step: int | None = None, train_epoch: int | None = None, mode: Any = BasicTSMode.TEST
    ) -> None:
        self.callback_handler.trigger("on_test_start", self)
        self.status = RunnerStatus.TESTING
        with self.average.applied():
            self._check("test")
        self.callback_handler.trigger("on_test_end", self)
        self.print_meters("test")
        self.plt_meters("test", train_epoch)

    def _save_best_model(self, unit_count: int, metric_name: str, greater_best: bool = True) -> None:
        score, best = self.meter_pool.get_value(metric_name), self.best_metrics.get(metric_name)
        if best is None or (score > best if greater_best else score < best):
            self.best_metrics[metric_name] = score
            weights = {name: x.detach().to("cpu", copy=True) for name, x in self.model.state_dict().items()}
            scaling = {name: torch.tensor(values) for name, values in vars(self.job.scaling).items()}
            self.best = {"epoch": unit_count, "model_state_dict": weights, "scaler_stats": scaling}
            self.best |= {"best_metrics": dict(self.best_metrics), "fingerprint": self.job.task.panel.fingerprint}

    def _save_model(self, unit_count: int) -> None:
        self.curve[-1]["seconds"] = time.time() - self.epoch_start_time
        if not self.ranks.first:
            return
        self.checkpoints.save(
            {
                "epoch": unit_count,
                "model_state_dict": self.model.state_dict(),
                "optim_state_dict": self.optimizer.state_dict(),
                "scheduler_state_dict": self.schedule.state_dict() if hasattr(self.schedule, "state_dict") else None,
                "average": self.average.weights,
                "gradients": [parameter.grad for parameter in self.parameters],  # left over by accumulation
                "callbacks": [callback_state(callback) for callback in self.callback_handler.callbacks],
                "stopped": self.should_training_stop,
                "best": self.best,
                "curve": self.curve,
            }
        )
        self._publish(self.best.get("epoch") == unit_count)

    def _publish(self, weights: bool) -> None:
        """The files that follow from the last checkpoint."""
        if weights:
            save_checkpoint(self.folder / self.job.best_file, self.best)
        summary = {
            "best_epoch": self.best.get("epoch"),
            "stopped_early": self.should_training_stop,
            "seconds": self.fitting_seconds + sum(epoch["seconds"] for epoch in self.curve),
            "peak_memory_mb": peak_memory_mb(self.job.device),
            "device": self.job.device.type,
            "threads": torch.get_num_threads(),
            "precision": str(self.ptdtype).removeprefix("torch."),
        }
        write_json(self.folder / TRAINING, summary | {"epochs": self.curve})

    def _start_afresh(self) -> None:
        if self.config["TRAIN.FINETUNE_FROM"]:
            path = Path(self.config["TRAIN.FINETUNE_FROM"])
            load_weights(self.model, load_checkpoint(path)["model_state_dict"], path)
        elif callable(fit := getattr(self.model, "fit_statistics", None)):
            with torch.no_grad():
                fit(self.job.task, self.job.batches)

    def _load_model_resume(self, strict: bool = True) -> None:
        started = time.time()
        saved = self.ranks.from_first(self.checkpoints.latest() if self.ranks.first else None)
        if saved is None:
            self._start_afresh()
        self.average, self.fitting_seconds = Average(self.parameters, self.config["TRAIN.EMA"]), time.time() - started
        if saved is None:
            return
        if saved["epoch"] > self.num_epochs:
            raise UserError(
                f"{self.folder} has been trained for {saved['epoch']} epochs, more than the {self.num_epochs} asked "
                "for. Ask for at least as many, or give another folder with --out."
            )
        load_weights(self.model, saved["model_state_dict"], self.folder)
        self.optimizer.load_state_dict(saved["optim_state_dict"])
        if saved["scheduler_state_dict"] is not None:
            self.schedule.load_state_dict(saved["scheduler_state_dict"])
        copy_all(self.average.weights, saved["average"])
        for parameter, gradient in zip(self.parameters, saved["gradients"], strict=True):
            parameter.grad = None if gradient is None else gradient.to(parameter.device)
        for callback, state in zip(self.callback_handler.callbacks, saved["callbacks"], strict=True):
            vars(callback).update(state)
        self.best, self.curve, self.should_training_stop = saved["best"], saved["curve"], saved["stopped"]
        self.best_metrics = dict(self.best.get("best_metrics", {}))
        self.start_epoch, self.start_step = saved["epoch"], saved["epoch"] * self.steps_per_epoch
        log.info("%s after epoch %d.", "Training stopped early" if saved["stopped"] else "Resuming", saved["epoch"])
        if self.ranks.first:
            self._publish(bool(self.best))


class FoldedForecastingRunner(SimpleTimeSeriesForecastingRunner):
    """Trains on folded periods: each row forecasts the next, and every row but the first is a target."""

    chained = True
