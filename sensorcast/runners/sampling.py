"""The order of training windows. It follows from the seed and the epoch alone, so a resumed run repeats it."""

from collections.abc import Iterator

import numpy as np
from torch.utils.data import Dataset

PADDING = -1  # given to a rank that a short last batch leaves with nothing; it is not scored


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
        self.windows, self.total, self.shuffle, self.seed = windows, batch_size * ranks, shuffle, seed
        self.rank, self.ranks, self.epoch = rank, ranks, 1
        self.drawn = windows if steps is None else steps * self.total

    def __len__(self) -> int:
        return -(-self.drawn // self.total)

    def _order(self) -> np.ndarray:
        if not self.shuffle:
            return ((self.epoch - 1) * self.drawn + np.arange(self.drawn)) % self.windows
        random = np.random.default_rng([self.seed, self.epoch])
        if 20 * self.drawn < self.windows:  # a small sample of a vast set, which is never listed
            return random.integers(self.windows, size=self.drawn)
        return np.concatenate([random.permutation(self.windows) for _ in range(0, self.drawn, self.windows)])

    def __iter__(self) -> Iterator[list[int]]:
        order = self._order()[: self.drawn]
        for first in range(0, self.drawn, self.total):
            yield order[first : first + self.total][self.rank :: self.ranks].tolist() or [PADDING]
