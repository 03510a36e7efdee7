"""The hooks of BasicTS 0.5's runner, on top of our loop. Their tensors are (batch, step, series, channel)."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from basicts.runners.callback import CurriculumLearning
from torch import Tensor, nn, optim

from sensorcast.data.batches import Batch
from sensorcast.data.statistics import Scaling
from sensorcast.errors import UserError
from sensorcast.legacy.configs import OldConfig
from sensorcast.legacy.metrics import is_scored
from sensorcast.legacy.scalers import RunScaler
from sensorcast.metrics.masked import apply_metric
from sensorcast.models.calling import call_model, fields_of
from sensorcast.models.channels import stacked_channels
from sensorcast.models.foreign import taken_by
from sensorcast.runners.hooks import call_with_fewer
from sensorcast.runners.loop import TrainingLoop
from sensorcast.runners.optimising import build_optimizer, build_schedule

Data = dict[str, Any]


class OlderHooks(TrainingLoop):
    def _set_older_attributes(self, cfg: OldConfig, scaling: Scaling, order: Sequence[int]) -> None:
        """What old hooks read from `self`. `order` is the data's order of channels."""
        self.older_cfg = cfg
        self._order = order
        self.null_val = cfg.METRICS.NULL_VAL
        self.forward_features = cfg.MODEL.get("FORWARD_FEATURES") or getattr(self.model, "forward_features", None)
        self.target_features = [0]
        self.target_time_series = None
        self.target_metrics = cfg.METRICS.TARGET
        self.cl_param = cfg.TRAIN.get("CL")
        curriculum = self.cl_param or {}
        self.prediction_length = curriculum.get("PREDICTION_LENGTH", self.output_len)
        self.warm_up_epochs = curriculum.get("WARM_EPOCHS", 0)
        self.cl_epochs = curriculum.get("CL_EPOCHS")
        self.cl_step_size = curriculum.get("STEP_SIZE", 1)
        self._units = RunScaler(scaling, bool(cfg.get("SCALER.PARAM.rescale")), self.null_val)
        self.scaler = self._units if "SCALER" in cfg else None

    # Between our batches and theirs

    def _older_data(self, batch: Batch, train: bool) -> Data:
        """`batch` in the data's units. Outside training, the horizon holds the mean in place of its values."""
        self._batch = batch
        inputs = batch["inputs"]
        targets = batch["targets"] if train else inputs.new_zeros(len(inputs), self.output_len, inputs.shape[2])
        history, future = map(self._units.inverse_transform, stacked_channels(batch, targets, self._order))
        if train:
            future[..., 0].masked_fill_(~batch["targets_mask"], self.null_val)
        return {"inputs": history, "target": future}

    def _older_forecast(self, batch: Batch) -> Tensor:
        """The scaled forecast of `forward`, for scoring and for `predict`."""
        result = self.forward(data=self._older_data(batch, train=False), epoch=None, iter_num=None, train=False)
        prediction = result["prediction"][:, -self.output_len :]
        return (self._units.transform(prediction) if self._units.rescale else prediction)[..., 0]

    def _older_step(self, batch: Batch) -> None:
        number = (self.global_steps - 1) % self.steps_per_epoch
        loss = self.train_iters(self.epoch, number, self._older_data(batch, train=True))
        if loss is not None:
            self.backward(loss)

    def _call_newer_model(self, history: Tensor, future: Tensor, step: int | None, epoch: int | None) -> Data:
        batch = self._batch | {"inputs": history[..., 0], "targets": future[..., 0]}
        result = call_model(self.model, batch, self.output_len, step or 0, epoch)
        return result | {"prediction": result["prediction"][..., None]}

    # The hooks of a step

    def preprocessing(self, input_data: Data) -> Data:
        """Scale `inputs` and `target`."""
        return input_data | {name: self._units.transform(input_data[name]) for name in ("inputs", "target")}

    def postprocessing(self, input_data: Data) -> Data:
        """With `rescale`, bring the forecast, `target` and `inputs` back to the data's units."""
        names = ("prediction", "target", "inputs") if self._units.rescale else ()
        return input_data | {name: self._units.inverse_transform(input_data[name]) for name in names}

    def select_input_features(self, data: Tensor) -> Tensor:
        """The channels that the model reads. A missing target becomes 0."""
        return (data if self.forward_features is None else data[..., self.forward_features]).nan_to_num()

    def select_target_features(self, data: Tensor) -> Tensor:
        return data[..., self.target_features]

    def forward(
        self, data: Data, epoch: int | None = None, iter_num: int | None = None, train: bool = True, **kwargs: Any
    ) -> Data:
        """The model's output for `data`, with `inputs` and `target`, in the units of the loss."""
        data = self.preprocessing(data)
        history = self.select_input_features(data["inputs"])
        future = self.select_input_features(data["target"])
        with self.amp_ctx if train else torch.no_grad():
            if "inputs" in fields_of(self.model):
                output = self._call_newer_model(history, future, iter_num, epoch)
            else:
                offered = {"future_data": future, "batch_seen": iter_num, "epoch": epoch, "train": train}
                output = self.model(history, **taken_by(self.model.forward, offered))
        result = dict(output) if isinstance(output, Mapping) else {"prediction": output}
        result["prediction"] = result["prediction"].float()
        result.setdefault("inputs", self.select_target_features(history))
        result.setdefault("target", self.select_target_features(data["target"]))
        if result["prediction"].dim() != future.dim() or result["prediction"].shape[:3] != result["target"].shape[:3]:
            shapes = f"{tuple(result['target'].shape)}, not {tuple(result['prediction'].shape)}"
            raise UserError(f"{type(self.model).__name__} must return a (batch, length, series, 1) forecast {shapes}.")
        return self.postprocessing(result)

    def curriculum_learning(self, epoch: int | None = None) -> int:
        """How many steps of the horizon are trained on in `epoch`."""
        if self.cl_param is None:
            return self.prediction_length
        growth = CurriculumLearning(self.prediction_length, self.warm_up_epochs, self.cl_epochs, self.cl_step_size)
        return growth.curriculum_learning(epoch)

    def metric_forward(self, metric_func: Callable[..., Tensor], args: Data) -> Tensor:
        """The loss `metric_func` of the output `args` of `forward`."""
        if metric_func is self.loss and "loss" in args:
            return args["loss"]
        parameters = inspect.signature(metric_func).parameters
        if "prediction" in parameters and "target" in parameters:
            given = args | {"null_val": self.null_val}
            return metric_func(**{name: given[name] for name in parameters if name in given})
        target = args["target"][..., 0]
        newer = {"prediction": args["prediction"][..., 0], "targets": target.nan_to_num()}
        newer["targets_mask"] = is_scored(target, self.null_val)
        return apply_metric(metric_func, args | newer, None if math.isnan(self.null_val) else self.null_val)

    def train_iters(self, epoch: int, iter_index: int, data: Data) -> Tensor | None:
        """The loss of step `iter_index` of `epoch`, on `data`. An override that calls `backward` returns None."""
        result = self.forward(data=data, epoch=epoch, iter_num=self.global_steps - 1, train=True)
        length = self.curriculum_learning(epoch=epoch) if self.cl_param else None
        target = result["target"][:, :length]
        measured = target if self._units.rescale else self._units.inverse_transform(target)
        result["prediction"] = result["prediction"][:, :length]
        result |= {"targets": target, "targets_mask": is_scored(measured, self.null_val)}
        self._before_loss(data, result)
        result["target"] = result["targets"].masked_fill(result["targets_mask"] == 0, self.null_val)
        loss = self.metric_forward(self.loss, result)
        self._count_loss(loss, result["targets_mask"])
        return self._with_further_losses(loss, result)

    def backward(self, loss: Tensor) -> None:
        """Take a gradient step on `loss`."""
        if not self._loss_is_counted:  # `train_iters` has been replaced altogether
            self._count_loss(loss, self._batch["targets_mask"])
        self._descend(loss)

    def setup_graph(self, cfg: OldConfig, train: bool) -> None:
        """Call the model once, for one that makes its parameters then."""
        windows = self.job.task.index("train").locate(np.zeros(2, int))
        call_model(self.job.model.eval(), self.job.batches.inputs(*windows, self.job.fields), self.output_len)

    # The hooks that build things

    def define_model(self, cfg: OldConfig) -> nn.Module:
        return self.model

    def build_optim(self, optim_cfg: OldConfig, model: nn.Module) -> optim.Optimizer:
        config = self.config | {"TRAIN.OPTIM": optim_cfg}
        return build_optimizer(config, [one for one in model.parameters() if one.requires_grad], self.job.device)

    def build_lr_scheduler(self, cfg: OldConfig) -> None:
        self.scheduler = build_schedule(self.config | {"TRAIN.LR_SCHEDULER": cfg.get("TRAIN.LR_SCHEDULER")}, self.optim)

    def _build_optimizer(self) -> None:
        self.optim = self.optimizer = self.build_optim(self.older_cfg.TRAIN.OPTIM, self.model)
        self.iter_per_epoch = self.steps_per_epoch
        self.scheduler = None
        self.build_lr_scheduler(self.older_cfg)
        self.schedule = self.scheduler

    # The hooks that mark a moment. Each calls the newer one, or is called by it.

    def on_train_start(self) -> None:
        self.init_training(self.older_cfg)

    def init_training(self, cfg: OldConfig) -> None:
        super().on_train_start()

    def _init_validation(self) -> None:
        self.init_validation(self.older_cfg)

    def init_validation(self, cfg: OldConfig) -> None:
        super()._init_validation()

    def _init_test(self) -> None:
        self.init_test(self.older_cfg)

    def init_test(self, cfg: OldConfig) -> None:
        super()._init_test()

    def _count_parameters(self) -> None:
        self.count_parameters()

    def count_parameters(self) -> None:
        super()._count_parameters()

    def on_validate_start(self) -> None:
        self.on_validating_start(self.epoch)

    def on_validating_start(self, train_epoch: int | None) -> None:
        pass

    def on_validate_end(self, train_step: int | None, train_epoch: int | None = None) -> None:
        super().on_validate_end(train_step, train_epoch)
        self.on_validating_end(train_epoch)

    def on_validating_end(self, train_epoch: int | None) -> None:
        pass

    def on_train_end(self) -> None:
        call_with_fewer(self.on_training_end, self.older_cfg, self.epoch)
        super().on_train_end()

    def on_training_end(self, cfg: OldConfig | None = None, train_epoch: int | None = None) -> None:
        pass

    def register_epoch_meter(self, name: str, meter_type: str, fmt: str = "{:f}", plt: bool = True) -> None:
        self.register_meter(name, meter_type, fmt, plt)

    def update_epoch_meter(self, name: str, value: Any, n: int = 1) -> None:
        """Of the training meters, the loop keeps the loss by itself, and the config's metrics are not kept."""
        if name not in (f"train/{ours}" for ours in ("loss", *self.metrics)):
            self.update_meter(name, value, n)
