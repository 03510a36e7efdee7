"""Stands in for `basicts.data` of BasicTS 0.5."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from sensorcast.legacy.utils import load_dataset_data, load_dataset_desc

__all__ = ["BaseDataset", "TimeSeriesForecastingDataset"]


def split_edges(steps: int, ratios: Sequence[float]) -> tuple[int, int]:
    """Where BasicTS 0.5.8 starts validation and test in `steps` steps. Training gets what rounding leaves over."""
    test = steps - int(steps * ratios[2])
    return test - int(steps * ratios[1]), test


@dataclass
class BaseDataset(Dataset[dict[str, np.ndarray]]):
    dataset_name: str
    train_val_test_ratio: Sequence[float]
    mode: str
    memmap: bool = False


class TimeSeriesForecastingDataset(BaseDataset):
    """The windows of one split, as (step, series, channel). It is only built for a subclass, or by the user."""

    def __init__(
        self,
        dataset_name: str,
        train_val_test_ratio: Sequence[float],
        mode: str,
        input_len: int,
        output_len: int,
        memmap: bool = False,
        overlap: bool = False,
        logger: logging.Logger | None = None,
    ) -> None:
        super().__init__(dataset_name, train_val_test_ratio, mode, memmap)
        self.input_len = input_len
        self.output_len = output_len
        self.overlap = overlap
        self.logger = logger
        self.description = self._load_description()
        self.data = self._load_data()

    def _load_description(self) -> dict[str, Any]:
        return load_dataset_desc(self.dataset_name)

    def _load_data(self) -> np.ndarray:
        record = load_dataset_data(self.dataset_name)
        val, test = split_edges(len(record), self.train_val_test_ratio)
        start, stop = {"train": (0, val), "valid": (val, test), "test": (test, len(record))}[self.mode]
        if self.overlap:
            return record[max(start - self.input_len + 1, 0) : stop + self.output_len]
        return record[start:stop]

    def __len__(self) -> int:
        return len(self.data) - self.input_len - self.output_len + 1

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        origin = index + self.input_len
        return {"inputs": self.data[index:origin], "target": self.data[origin : origin + self.output_len]}
