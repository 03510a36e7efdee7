"""Training batches and their order. They follow from the seed and the epoch alone, so a resumed run repeats them."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.utils.data import Dataset

from sensorcast.data.batches import Batch
from sensorcast.data.hiding import Hiding

if TYPE_CHECKING:
    from sensorcast.runners.job import Job

PADDING = -1  # given to a rank that a short last batch leaves with nothing; it is not scored
VAST = 20  # a set with this many times the windows that an epoch draws is never listed
NEWEST_POWER = 3  # a recent window's age, as a share of the record, is a uniform draw to this power
TRIES = 4  # draws of a series and a window that has a target, before one without is accepted


class Numbers(Dataset[int]):
    """A window is only its number. The loader's collate function gathers the whole batch."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, number: int) -> int:
        return number


class EpochSampler:
    """Yields this rank's share of each batch, as window numbers."""

    def __init__(
        self, windows: int, batch_size: int, steps: int | None, shuffle: bool, seed: int, rank: int, ranks: int
    ) -> None:
        self.windows = windows
        self.total = batch_size * ranks
        self.drawn = windows if steps is None else steps * self.total
        self.shuffle = shuffle
        self.seed = seed
        self.rank = rank
        self.ranks = ranks
        self.epoch = 1

    def __len__(self) -> int:
        return math.ceil(self.drawn / self.total)

    def _order(self) -> np.ndarray:
        if not self.shuffle:
            return ((self.epoch - 1) * self.drawn + np.arange(self.drawn)) % self.windows
        random = np.random.default_rng([self.seed, self.epoch])
        if VAST * self.drawn < self.windows:
            return random.integers(self.windows, size=self.drawn)
        return np.concatenate([random.permutation(self.windows) for _ in range(0, self.drawn, self.windows)])

    def __iter__(self) -> Iterator[list[int]]:
        order = self._order()[: self.drawn]
        for first in range(0, self.drawn, self.total):
            yield order[first : first + self.total][self.rank :: self.ranks].tolist() or [PADDING]


class TrainingBatches:
    """From window numbers to a batch with its targets."""

    def __init__(self, job: "Job", every_row: bool) -> None:
        self.job = job
        self.index = job.task.index("train")
        self.every_row = every_row

    def gather(self, numbers: list[int], epoch: int, step: int) -> Batch:
        job, settings, seed = self.job, self.job.config.TRAIN, self.job.config.ENV.SEED
        chosen = np.maximum(numbers, 0)
        series = None
        if settings.DATA.RECENCY or settings.DATA.SERIES:
            random = np.random.default_rng([seed, step, job.ranks.rank])
            chosen = self._leaning_to_newest(chosen, random)
            if settings.DATA.SERIES:
                chosen, series = self._with_series(chosen, settings.DATA.SERIES, random)

        site, origin = self.index.locate(chosen)
        hiding = Hiding((seed, epoch), settings.HIDE) if settings.HIDE else None
        batch = job.batches.inputs(site, origin, job.fields, hiding, series=series)
        cells = job.task.windows.targets(site, origin, job.task.framing.output_len, self.every_row)
        if series is not None:  # such windows may run past the training period
            cells = cells._replace(usable=cells.usable & (cells.step < job.task.split.edges[0]))
            batch["drawn_series"] = torch.from_numpy(series[:, None]).to(job.device)
        batch |= job.batches.targets(cells, series)
        if numbers[0] == PADDING:
            batch["targets_mask"].zero_()
        return batch

    def _leaning_to_newest(self, numbers: np.ndarray, random: np.random.Generator) -> np.ndarray:
        recent = random.random(len(numbers)) < self.job.config.TRAIN.DATA.RECENCY
        ages = random.random(len(numbers)) ** NEWEST_POWER
        return np.where(recent, self.index.at_age(numbers, ages), numbers)

    def _with_series(
        self, numbers: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each window's own series. Where the first of them has no target to learn from, both are drawn again."""
        panel, task = self.job.task.panel, self.job.task
        series = random.integers(len(panel.series), size=(len(numbers), count))
        for _ in range(TRIES if self.job.batches.has_gaps else 0):
            site, origin = self.index.locate(numbers)
            steps = origin[:, None] + np.arange(task.framing.output_len)
            steps = steps.clip(max=task.split.edges[0] - 1)
            positions = steps if panel.positions is None else panel.positions[steps]
            empty = np.flatnonzero(~panel.observed[site[:, None], positions, series[:, :1]].any(axis=1))
            if not len(empty):
                break
            numbers[empty] = self._leaning_to_newest(random.integers(len(self.index), size=len(empty)), random)
            series[empty] = random.integers(len(panel.series), size=(len(empty), count))
        return numbers, series
