"""Our windows as a BasicTS dataset, for the models that read history, neighbours or inputs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from basicts.data.base_dataset import BasicTSDataset
from basicts.runners.callback import BasicTSCallback
from basicts.scaler import ZScoreScaler
from torch import Tensor

from sensorcast.config.loading import load_config
from sensorcast.data.batches import Batches
from sensorcast.data.task import Task
from sensorcast.errors import UserError
from sensorcast.models.building import build_model
from sensorcast.models.calling import fields_of
from sensorcast.models.choosing import is_chained
from sensorcast.models.protocol import SelfFitting
from sensorcast.runners.opening import open_panel, with_own_split


def open_task(source: str | Path, changes: Mapping[str, Any] | None = None) -> Task:
    """The data of the config `source`, with `changes` to it."""
    config = load_config(source, changes)
    panel = open_panel(config)
    return Task(with_own_split(config, panel), panel, is_chained(config))


class HistoryDataset(BasicTSDataset):
    """The windows of one of our configs, each with all that its model asks for.

    `inputs` and `targets` are in the data's units, for BasicTS to scale. Everything else is scaled already.

    Args:
        config: a config file, or a shipped config such as `STID/PEMS08_plus`. Give it in `dataset_params`.
        changes: dotted keys, as for `--set`. They also go in `dataset_params`.
        dataset_name, mode, input_len, output_len, null_val, scaler: BasicTS passes these from its own config.
    """

    def __init__(
        self,
        dataset_name: str,
        mode: Any,
        config: str | Path,
        changes: Mapping[str, Any] | None = None,
        input_len: int | None = None,
        output_len: int | None = None,
        null_val: float = math.nan,
        scaler: type | None = None,
    ) -> None:
        super().__init__(dataset_name, mode)
        if scaler is not ZScoreScaler:
            raise UserError("HistoryDataset scales history as BasicTS's ZScoreScaler does. Leave `scaler` at that.")
        self.task = task = open_task(config, changes)
        self.null_val = null_val
        lengths = {
            "input_len": (input_len, task.framing.input_len),
            "output_len": (output_len, task.framing.output_len),
        }
        for name, (given, own) in lengths.items():
            if given not in (None, own):
                raise UserError(
                    f"{name} is {given}, but {config} gives the model {own}. Leave it out, or use `changes`."
                )
        self.batches = Batches(task.panel, task.windows, task.scaling, torch.device("cpu"), task.profile)
        model = task.config.MODEL
        with torch.random.fork_rng(devices=[]):
            built = build_model(model.ARCH, model.PARAM, task.shape, task.panel.graph, model.FORWARD_FEATURES)
        self.fields = fields_of(built)
        part = str(mode) if str(mode) in ("train", "val") else "test"
        stride = {"train": 1, "val": task.config.VAL.STRIDE, "test": task.config.TEST.STRIDE}[part]
        # BasicTS takes no loss on past rows, so it needs every window, as a runner that is not chained does.
        self.index = Task(task.config, task.panel).index(part, stride)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, number: int) -> dict[str, Tensor]:
        if not 0 <= number < len(self):
            raise IndexError(number)
        return self.__getitems__([number])[0]

    def __getitems__(self, numbers: Sequence[int]) -> list[dict[str, Tensor]]:
        """Torch's loader asks for a whole batch through this."""
        site, origin = self.index.locate(np.array(numbers))
        batch = self.batches.inputs(site, origin, self.fields)
        truth = self.batches.targets(self.task.windows.targets(site, origin, self.task.framing.output_len))
        batch["inputs"] = self.batches.scaler.undo(batch["inputs"])
        batch["targets"] = truth["raw_targets"].where(truth["targets_mask"], self.null_val)
        return [{name: values[place] for name, values in batch.items()} for place in range(len(numbers))]

    @property
    def data(self) -> np.ndarray:
        """What BasicTS fits its scaler on. One gap would spoil that, so these are two rows with the same statistics."""
        scaling = self.task.scaling
        return np.stack([scaling.mean - scaling.std, scaling.mean + scaling.std])


class FitStatistics(BasicTSCallback):
    """Lets a model learn what needs no gradient, such as TSSM+'s climatology, before BasicTS trains it."""

    def on_train_start(self, runner: Any, **_: Any) -> None:
        model = getattr(runner.model, "module", runner.model)  # on several GPUs it is wrapped
        dataset = runner.train_data_loader.dataset
        if not isinstance(dataset, HistoryDataset):
            raise UserError(
                "FitStatistics reads the training period from a HistoryDataset. Set `dataset_type` to that."
            )
        if isinstance(model, SelfFitting) and runner.cfg.finetune_from is None:
            task = dataset.task
            device = next(runner.model.parameters()).device
            with torch.no_grad():
                model.fit_statistics(task, Batches(task.panel, task.windows, task.scaling, device))
