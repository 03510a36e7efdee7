"""The training loop. It keeps BasicTS 1.1's hooks, callbacks, meters and logs."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from basicts.utils import RunnerStatus
from easytorch.utils import TimePredictor
from torch import optim
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from sensorcast.data.batches import Batch
from sensorcast.errors import UserError
from sensorcast.runners.cuda_graphs import GraphedStep
from sensorcast.runners.hardware import tensor_float32, uses_bfloat16
from sensorcast.runners.hooks import call_with_fewer
from sensorcast.runners.hosting import quiet_about_full_disks
from sensorcast.runners.job import Job, seed_everything
from sensorcast.runners.optimising import Average, WarmupCosine
from sensorcast.runners.progress import progress
from sensorcast.runners.sampling import EpochSampler, Numbers, TrainingBatches
from sensorcast.runners.scoring import Scorer
from sensorcast.runners.state import RunState
from sensorcast.runners.steps import Steps
from sensorcast.runs import names
from sensorcast.runs.claiming import write_description


class TrainingLoop(Steps):
    optimizer: optim.Optimizer
    is_test_initialized: bool
    schedule: Any
    should_training_stop: bool
    start_epoch: int
    start_step: int
    tensorboard_writer: SummaryWriter | None

    def __init__(self, job: Job, folder: Path) -> None:
        super().__init__(job, folder)
        bfloat16 = uses_bfloat16(job.config.TRAIN.PRECISION, self.model, job.device)
        self.precision = "bfloat16" if bfloat16 else "float32"
        self.ptdtype = getattr(torch, self.precision)
        self.amp_ctx = torch.autocast(
            job.device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=not job.config.TRAIN.CUDA_GRAPH
        )
        self.state = RunState(self)
        self.best_metrics: dict[str, float] = {}
        self.epoch = 0
        self.global_steps = 1
        self._learn: Callable[[Batch], None] = self._newer_step

    def train(self, cfg: Any = None) -> None:
        try:
            with quiet_about_full_disks():
                super().train()
        finally:
            if self.tensorboard_writer is not None:
                self.tensorboard_writer.close()

    def _init_train(self) -> None:
        settings = self.config.TRAIN
        self.training_unit = "epoch"
        self.num_epochs = settings.NUM_EPOCHS
        self.index = self.job.task.index("train")
        self.training_batches = TrainingBatches(self.job, every_row=self.chained)
        sizes = len(self.index), settings.DATA.BATCH_SIZE, settings.STEPS_PER_EPOCH
        self.sampler = EpochSampler(
            *sizes, settings.DATA.SHUFFLE, self.config.ENV.SEED, self.ranks.rank, self.ranks.size
        )
        windows = Numbers(len(self.index))
        self.train_data_loader = DataLoader(windows, batch_sampler=self.sampler, collate_fn=self._gather)
        self.steps_per_epoch = len(self.sampler)
        self.parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self._build_optimizer()
        if not isinstance(self.schedule, WarmupCosine | optim.lr_scheduler.ReduceLROnPlateau):
            self.lr_scheduler = self.schedule  # BasicTS steps it after each epoch
        self._load_model_resume()
        self.register_meter("train/time", "train", "{:.2f} (s)", plt=False)
        self.register_meter("train/lr", "train", "{:.2e}")
        self.register_meter("train/loss", "train", "{:.4f}")
        if self.ranks.first:
            curves = str(self.folder / names.TENSORBOARD)
            self.tensorboard_writer = SummaryWriter(curves, purge_step=self.start_epoch + 1)

    def _build_optimizer(self) -> None:
        """Set `optimizer` and `schedule`."""
        raise NotImplementedError

    def _load_model_resume(self, strict: bool = True) -> None:
        self.resumed = self.state.latest()
        if self.ranks.first:
            write_description(self.folder, self.job.facts())
        if not self.resumed:
            self.state.start_afresh()
        self.average = Average(self.parameters, self.config.TRAIN.EMA)
        if self.resumed:
            self.state.restore(self.resumed)

    def _init_validation(self) -> None:
        self.validates = "val" in self.job.task.split.held_out
        self.val_data_loader = self.job.task.index("val", self.config.VAL.STRIDE) if self.validates else ()
        self.register_scores("val")

    def _init_test(self) -> None:
        if self.test_interval:
            self.test_data_loader = self.job.task.index("test", self.config.TEST.STRIDE)
        self.register_scores("test")

    def _gather(self, numbers: list[int]) -> Batch:
        return self.training_batches.gather(numbers, self.epoch, self.global_steps)

    def _train_loop(self) -> None:
        trigger = self.callback_handler.trigger
        if self.resumed:
            self.state.restore_callbacks(self.resumed)
            self.resumed = None
        if not self.parameters:  # fitted in closed form, or not at all: one empty epoch scores and saves it
            self.num_epochs = 1
            self.train_data_loader = DataLoader(Numbers(0))
        self.num_steps = self.num_epochs * self.steps_per_epoch
        self.global_steps = self.start_step + 1
        self.train_time_predictor = TimePredictor(self.start_step, self.num_steps)
        self.loss_sums = torch.zeros(2, dtype=torch.float64, device=self.job.device)
        graphed = self.config.TRAIN.CUDA_GRAPH
        learn = GraphedStep(self._learn, self.optimizer, self.job.device) if graphed else self._learn
        for epoch in range(self.start_epoch + 1, self.num_epochs + 1):
            if self.should_training_stop:
                break
            self._start_epoch(epoch)
            self.on_epoch_start(epoch)
            trigger("on_epoch_start", self, epoch=epoch)
            with tensor_float32(self.config.ENV.TF32):
                self._take_steps(learn)
            self._record_training()
            trigger("on_epoch_end", self, epoch=epoch, step=self.global_steps)
            call_with_fewer(self.on_epoch_end, epoch, self.global_steps)
        if not self.state.best:
            raise UserError(
                f"No weights were kept: {type(self).__name__} overrides the hook that validates and saves them. "
                "Call super() in its `on_epoch_end`, `validate` and `on_validate_end`."
            )

    def _take_steps(self, learn: Callable[[Batch], None]) -> None:
        time_spent = self._share_of_time_spent()
        for data in progress(self.train_data_loader):
            self.on_step_start(self.global_steps)
            self.callback_handler.trigger("on_step_start", self, epoch=self.epoch, step=self.global_steps)
            if isinstance(self.schedule, WarmupCosine):
                self.schedule.set_progress(max((self.global_steps - 0.5) / self.num_steps, time_spent))
            learn(data)
            self.average.update(self.global_steps)
            self.callback_handler.trigger("on_step_end", self, step=self.global_steps)
            self.on_step_end(self.global_steps)
            self.global_steps += 1
            time_spent = self._share_of_time_spent()
            if time_spent >= 1:
                self.should_training_stop = True
            if self.should_training_stop:
                break

    def _share_of_time_spent(self) -> float:
        """How much of `TRAIN.TIME_LIMIT` is gone, by the first rank's clock, so that all ranks stop together."""
        if self.config.TRAIN.TIME_LIMIT is None:
            return 0.0
        earlier = sum(epoch["train_seconds"] for epoch in self.state.curve)
        share = (earlier + time.time() - self.epoch_start_time) / self.config.TRAIN.TIME_LIMIT
        return min(self.ranks.from_first(share), 1.0)

    def _start_epoch(self, epoch: int) -> None:
        self.epoch = self.sampler.epoch = epoch
        # Each epoch has its own seed, so a checkpoint need not hold any generator's state.
        seeds = np.random.SeedSequence([self.config.ENV.SEED, epoch, self.ranks.rank])
        seed_everything(int(seeds.generate_state(1)[0]))
        self.status = RunnerStatus.TRAINING
        self.model.train()
        self.loss_sums.zero_()
        self.epoch_start_time = time.time()

    def on_epoch_end(self, epoch: int, step: int | None = None) -> None:
        super().on_epoch_end(epoch, self.global_steps)

    def _record_training(self) -> None:
        self.ranks.add_up([self.loss_sums])
        total, count = self.loss_sums.tolist()
        if not math.isfinite(total):
            raise UserError(f"The loss became NaN or infinite in epoch {self.epoch}. Lower TRAIN.OPTIM.PARAM.lr.")
        self.update_meter("train/loss", total / max(count, 1))
        if self.lr_scheduler is None:
            self.update_meter("train/lr", self.optimizer.param_groups[0]["lr"])
        seconds = time.time() - self.epoch_start_time
        self.state.curve.append(
            {"epoch": self.epoch, "train_loss": total / count if count else None, "train_seconds": seconds}
        )

    def _check(self, part: str) -> None:
        started = time.time()
        scores = Scorer(self.job).check(part)
        for name in ("loss", *self.metrics):
            self.update_meter(f"{part}/{name}", scores.get(name))
        self.update_meter(f"{part}/time", time.time() - started)
        self.state.curve[-1] |= {f"{part}_{name}": value for name, value in scores.items()}

    def validate(self, train_step: Any = None, train_epoch: int | None = None, cfg: Any = None) -> None:
        if not self.validates:  # then the last weights count as the best
            with self.average.applied():
                self.state.keep_best(self.epoch)
            return
        if self.epoch % self.config.VAL.INTERVAL and self.epoch < self.num_epochs and not self.should_training_stop:
            return
        self.on_validate_start()
        self.callback_handler.trigger("on_validate_start", self)
        self.status = RunnerStatus.VALIDATING
        with self.average.applied():
            self._check("val")
            score = self.state.curve[-1].get(f"val_{self.target_metric}")
            if score is None:
                raise UserError(
                    f"{self.target_metric} has no value on the validation period. Change the split, or METRICS.TARGET."
                )
            if isinstance(self.schedule, optim.lr_scheduler.ReduceLROnPlateau):
                self.schedule.step(score)
            self.callback_handler.trigger("on_validate_end", self, train_step=train_step, train_epoch=train_epoch)
            self.on_validate_end(train_step, train_epoch)

    @contextmanager
    def _testing(self, status: RunnerStatus, train_epoch: int | None) -> Iterator[None]:
        self.on_test_start()
        self.callback_handler.trigger("on_test_start", self)
        self.status = status
        yield
        self.callback_handler.trigger("on_test_end", self)
        call_with_fewer(self.on_test_end, None, train_epoch)

    def on_test_end(self, train_step: int | None = None, train_epoch: int | None = None) -> None:
        pass

    def _test(self, train_step: int | None = None, train_epoch: int | None = None, mode: Any = None) -> None:
        with self._testing(RunnerStatus.TESTING, train_epoch), self.average.applied():
            self._check("test")
        self.print_meters("test")
        self.plt_meters("test", train_epoch)

    def _save_best_model(self, unit_count: int, metric_name: str, greater_best: bool = True) -> None:
        score = self.meter_pool.get_value(metric_name)
        best = self.best_metrics.get(metric_name)
        if best is None or (score > best if greater_best else score < best):
            self.best_metrics[metric_name] = score
            self.state.keep_best(unit_count)

    def _save_model(self, unit_count: int) -> None:
        self.state.curve[-1]["seconds"] = time.time() - self.epoch_start_time
        self.state.save(unit_count)

    def on_eval_start(self, ckpt_path: str | None) -> None:
        if not self.is_test_initialized:
            self._init_test()
            self.is_test_initialized = True

    def on_eval_end(self) -> None:
        pass

    def score_finally(self, score: Callable[[], dict[str, Any]]) -> None:
        """Run `score` between the hooks of a test. Its overall test scores go to the meters, for callbacks to read."""
        self.on_eval_start(str(self.folder / self.job.best_file))
        with self._testing(RunnerStatus.EVALUATING, None):
            overall = score().get("test", {}).get("overall", {})
            for name in self.metrics:
                self.update_meter(f"test/{name}", overall.get(name))
        self.on_eval_end()
