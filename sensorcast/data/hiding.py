"""Hiding part of a window at random, so that a model learns to forecast through gaps, or is scored on it."""

from dataclasses import dataclass

import numpy as np

from sensorcast.data.windows import Cells

MOST_HIDDEN = 0.9
# Multiples of these irrational numbers, modulo 1, are spread evenly over any run of windows.
PER_ORIGIN, PER_SITE = 0.6180339887498949, 0.7548776662466927


@dataclass(frozen=True)
class Hiding:
    """What is hidden depends on the window alone, not on its batch or rank."""

    seed: tuple[int, ...]
    windows: float  # the share of windows that lose any cells
    cells: float | None = None  # the share that each loses; None draws one up to MOST_HIDDEN

    def _draws(self, site: np.ndarray, origin: np.ndarray) -> np.ndarray:
        salt = np.random.default_rng(self.seed).random()
        return (salt + origin * PER_ORIGIN + site * PER_SITE) % 1

    def shortened(self, history: Cells, site: np.ndarray, origin: np.ndarray, ages: tuple[int, int]) -> Cells:
        """As many other windows forget all before some age, as they would at a `predict` on recent data alone."""
        youngest, oldest = ages
        share = (1 - self._draws(site, origin)) / self.windows
        age = np.where(share < 1, youngest * (oldest / youngest) ** share.clip(max=1), np.inf)
        first_step = np.ceil(origin - age).clip(min=0).astype(np.int64)
        return history._replace(usable=history.usable & (history.step >= first_step[:, None, None]))

    def kept(self, site: np.ndarray, origin: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A mask of `shape`, whose first axis is the windows, of the cells that stay."""
        kept = np.ones(shape, bool)
        draws = self._draws(site, origin)
        for row in np.flatnonzero(draws < self.windows):
            random = np.random.default_rng([*self.seed, len(shape), site[row], origin[row]])
            share = MOST_HIDDEN * draws[row] / self.windows if self.cells is None else self.cells
            kept[row] = random.random(shape[1:], np.float32) >= share
        return kept
