"""One training step, from a batch to new weights, with BasicTS 1.1's hooks and callbacks."""

from collections.abc import Callable
from typing import Any

import torch
from basicts.runners.callback import AddAuxiliaryLoss, GradAccumulation
from torch import Tensor, nn

from sensorcast.data.batches import Batch
from sensorcast.metrics.distribution import spread_loss
from sensorcast.metrics.masked import apply_metric
from sensorcast.models.calling import call_model
from sensorcast.runners.hosting import HostedRunner


class Steps(HostedRunner):
    chained = False  # whether past rows' forecasts are trained on too
    model: nn.Module
    output_len: int
    parameters: list[nn.Parameter]  # those that learn
    epoch: int
    global_steps: int
    loss_sums: Tensor  # the epoch's summed loss, and its count of targets
    _loss_is_counted = False

    def _forward(self, model: nn.Module, data: Batch, step: int, epoch: int | None = None) -> dict[str, Any]:
        """The batch `data` with the scaled output of `model`. A subclass's version is also called in scoring."""
        return data | call_model(model, data, self.output_len, step, epoch)

    def _in_units_of_loss(self, result: dict[str, Any]) -> dict[str, Any]:
        """Past rows' forecasts count as more samples."""
        prediction = result["prediction"].float()
        if self.chained and result.get("past_prediction") is not None:
            prediction = torch.cat([prediction, result["past_prediction"].float()])
        targets = result["targets"]
        if self.cfg.rescale:
            scaler = self.job.batches.scaler
            series = result.get("drawn_series")
            prediction = scaler.undo(prediction, series)
            targets = result["raw_targets"] if targets is self._batch["targets"] else scaler.undo(targets, series)
            if "spread" in result:
                result["spread"] = result["spread"] * (scaler.std if series is None else scaler.std[series])
        count = len(prediction)
        mask = result["targets_mask"]
        return result | {"prediction": prediction, "targets": targets[:count], "targets_mask": mask[:count]}

    def _metric_forward(self, metric_fn: Callable[..., Tensor], forward_return: dict[str, Any]) -> Tensor:
        if metric_fn is self.loss and "loss" in forward_return:
            return forward_return["loss"].clone()  # AddAuxiliaryLoss adds to it in place
        return apply_metric(metric_fn, forward_return, self.job.task.framing.null)

    def _newer_step(self, data: Batch) -> None:
        """One step. Nothing here waits for the device."""
        self._batch = dict(data)
        with self.amp_ctx:
            output = self._forward(self.model, data, self.global_steps, self.epoch)
        result = self._in_units_of_loss(data | output)
        self._before_loss(data, result)
        loss = self._metric_forward(self.loss, result)
        self._count_loss(loss, result["targets_mask"])
        self._descend(self._with_further_losses(loss, result))

    def _before_loss(self, data: Batch, result: dict[str, Any]) -> None:
        moment = {"epoch": self.epoch, "step": self.global_steps}
        self.callback_handler.trigger("on_compute_loss", self, **moment, data=data, forward_return=result)

    def _count_loss(self, loss: Tensor, mask: Tensor) -> None:
        """Add `loss`, a mean over the targets in `mask`, to the epoch's."""
        self._scored_targets = mask.count_nonzero()
        self.loss_sums += torch.stack([loss.detach() * self._scored_targets, self._scored_targets])
        self._loss_is_counted = True

    def _with_further_losses(self, loss: Tensor, result: dict[str, Any]) -> Tensor:
        if "spread" in result:
            spread = result["spread"][:, :, : result["prediction"].shape[1]]
            loss = loss + spread_loss(result["prediction"], spread, result["targets"], result["targets_mask"])
        for callback in self.callback_handler.callbacks:
            if isinstance(callback, AddAuxiliaryLoss):  # it changes only its own copy of the loss
                loss = loss + sum(result[name] for name in callback.losses if name in result)
        return loss

    def _descend(self, loss: Tensor) -> None:
        self._loss_is_counted = False
        if not (self.should_backward and loss.requires_grad):
            return
        for callback in self.callback_handler.callbacks:
            if isinstance(callback, GradAccumulation):  # it too changes only its own copy
                loss = loss / callback.accumulation_steps
        self.callback_handler.trigger("on_backward", self, loss=loss)
        if self.ranks.size > 1:
            loss = loss * self.ranks.weight(self._scored_targets)
        loss.backward()
        self.ranks.average_gradients(self.parameters)
        if self.should_optimizer_step:
            self.callback_handler.trigger("on_optimizer_step", self)
            self._optimizer_step()
