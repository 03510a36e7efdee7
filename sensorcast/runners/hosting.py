"""Living inside BasicTS: a job as its config and callbacks, and a base runner with its meters."""

import copy
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import setproctitle
from basicts.configs import BasicTSForecastingConfig, BasicTSModelConfig
from basicts.runners import BasicTSRunner
from basicts.runners.callback import (
    BasicTSCallback,
    CurriculumLearning,
    EarlyStopping,
    GradientClipping,
    SelectiveLearning,
)
from easytorch.device import set_device_type
from easytorch.utils import get_logger

from sensorcast.errors import UserError
from sensorcast.files import NO_ROOM
from sensorcast.models.protocol import traits
from sensorcast.runners.cuda_graphs import require_capturable
from sensorcast.runners.hooks import takes_older_steps
from sensorcast.runners.job import Job, seed_everything
from sensorcast.runs import slug


def callbacks_for(job: Job) -> list[BasicTSCallback]:
    """The callbacks of `job`: the user's, then those that its config keys and its model ask for."""
    config = job.config
    callbacks = [copy.copy(callback) for callback in config.TRAIN.CALLBACKS]  # a config may serve several runs
    if not all(isinstance(callback, BasicTSCallback) for callback in callbacks):
        raise UserError("TRAIN.CALLBACKS takes instances of BasicTS's callbacks, such as GradAccumulation(2).")
    if job.ranks.size > 1 and any(isinstance(callback, SelectiveLearning) for callback in callbacks):
        raise UserError("SelectiveLearning must see every window, and each rank sees only its share. Use one device.")
    if config.TRAIN.CLIP_GRAD_PARAM.max_norm:
        callbacks.append(GradientClipping(config.TRAIN.CLIP_GRAD_PARAM.max_norm, foreach=True))
    if config.TRAIN.EARLY_STOPPING_PATIENCE:
        callbacks.append(EarlyStopping(config.TRAIN.EARLY_STOPPING_PATIENCE))
    growth = config.TRAIN.CL
    if growth.CL_EPOCHS and not takes_older_steps(job.runner_class):  # those have a hook for it
        length = growth.PREDICTION_LENGTH or config.DATASET.PARAM.output_len
        callbacks.append(CurriculumLearning(length, growth.WARM_EPOCHS, growth.CL_EPOCHS, growth.STEP_SIZE))
    required = traits(job.model)._required_callbacks
    callbacks += [kind() for kind in required if not any(isinstance(callback, kind) for callback in callbacks)]
    if config.TRAIN.CUDA_GRAPH:
        require_capturable(job, callbacks)
    return callbacks


def host_config(job: Job, folder: Path) -> Any:
    """The config that BasicTS's runner takes, for `job` in `folder`."""
    config = job.config
    model = job.model
    device = job.device
    # BasicTS builds its model from a class. Ours is built already, because only the data can size it.
    built = type(slug(job.name), (), {"__new__": lambda *_: model, "forward": lambda inputs: model(inputs)})
    return BasicTSForecastingConfig(
        model=built,
        model_config=BasicTSModelConfig(),
        dataset_name=config.DATASET.NAME,
        input_len=config.DATASET.PARAM.input_len,
        output_len=config.DATASET.PARAM.output_len,
        gpus=str(device.index) if device.type == "cuda" else None,
        seed=config.ENV.SEED,
        callbacks=callbacks_for(job),
        scaler=None,
        rescale=config.SCALER.PARAM.rescale,
        metrics=[],
        target_metric="loss",
        best_metric=config.METRICS.BEST,
        num_epochs=config.TRAIN.NUM_EPOCHS,
        train_batch_size=config.TRAIN.DATA.BATCH_SIZE,
        val_interval=1,
        test_interval=config.TEST.INTERVAL,
        eval_horizons=config.EVAL.HORIZONS,
        eval_after_train=False,
        ckpt_save_dir=str(folder),
    )


@contextmanager
def quiet_about_full_disks() -> Iterator[None]:
    """TensorBoard's thread prints a traceback at a full disk, and then hands the same error to ours."""
    usual = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if getattr(failure.exc_value, "errno", None) not in NO_ROOM:
            usual(failure)

    threading.excepthook = hook
    try:
        yield
    finally:
        threading.excepthook = usual


class HostedRunner(BasicTSRunner):
    """BasicTS's runner around a job that is built already, in a folder that is chosen already."""

    def __init__(self, job: Job, folder: Path) -> None:
        self.job = job
        self.config = job.config
        self.ranks = job.ranks
        self.folder = folder
        set_device_type("gpu" if job.device.type == "cuda" else "cpu")
        get_logger("BasicTS", log_level=logging.WARNING)
        title = setproctitle.getproctitle()
        super().__init__(host_config(job, folder))
        setproctitle.setproctitle(title)  # the process may be a user's notebook
        self.init_logger(logging.getLogger("sensorcast"))
        self.loss = job.loss
        self.metrics = job.metrics
        self.target_metric = job.config.METRICS.TARGET

    def set_env(self, cfg: Any) -> None:
        seed_everything(cfg.seed)  # the switches are left to `backend_settings`, which also puts them back

    def _get_ckpt_save_dir(self, cfg: Any) -> str:
        return cfg.ckpt_save_dir

    # Every rank keeps meters, so that callbacks such as early stopping decide alike on all of them.
    def register_meter(self, name: str, meter_type: str, fmt: str = "{:f}", plt: bool = True) -> None:
        self.meter_pool.register(name, meter_type, fmt, plt)

    def update_meter(self, name: str, value: Any, n: int = 1) -> None:
        self.meter_pool.update(name, float("nan" if value is None else value), n)

    def reset_meters(self) -> None:
        self.meter_pool.reset()

    def register_scores(self, part: str) -> None:
        self.register_meter(f"{part}/time", part, "{:.2f} (s)", plt=False)
        for name in ("loss", *self.metrics):
            self.register_meter(f"{part}/{name}", part, "{:.4f}")
