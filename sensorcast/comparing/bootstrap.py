"""A 95% interval for the difference in MAE between two models, by a paired block bootstrap over time.

Errors at nearby origins are alike, so whole blocks of origins are drawn, round a circle. Even long blocks leave few
independent pieces, and plain percentiles then cover too rarely. So each draw is studentised: divided by its own
standard error, found from its blocks (Götze and Künsch, 1996).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import signal

DRAWS = 4000
MEMORIES_PER_BLOCK = 10
FEWEST_BLOCKS, MOST_BLOCKS = 4, 20


class Interval(NamedTuple):
    value: float
    low: float | None  # None when there are too few origins for two blocks
    high: float | None
    block: int | None  # origins in a block


def memory(series: np.ndarray) -> float:
    """Over how many steps a centred series stays alike, from its autocovariance up to the first negative pair of lags.

    This is twice the mean lag. For an AR(1) it is about the integrated autocorrelation time, but unlike that it
    is not shortened by noise on top of a slow drift.
    """
    covariance = signal.correlate(series, series, method="fft")[len(series) - 1 :]
    pairs = covariance[: len(series) // 2 * 2].reshape(-1, 2).sum(1)
    kept = covariance[: 2 * max(1, np.cumprod(pairs > 0).sum())].clip(0)
    return max(1.0, 4 * float(np.arange(len(kept)) @ kept) / (2 * kept.sum() - kept[0]))


def _circular_sums(series: np.ndarray, length: int) -> np.ndarray:
    running = np.concatenate([[0], series, series[: length - 1]]).cumsum()
    return running[length:] - running[:-length]


def paired_interval(difference: np.ndarray, count: np.ndarray, shortest: int = 1) -> Interval:
    """From each origin's difference in summed absolute error, and its number of scored values."""
    value, origins = float(difference.sum() / count.sum()), len(difference)
    residual = (difference - value * count) / count.sum()  # each origin's share of the estimate's error
    if origins < 2 * shortest:
        return Interval(value, None, None, None)
    if np.abs(residual).max() <= 1e-12 * abs(value):
        return Interval(value, value, value, shortest)
    blocks = int(np.clip(origins / (MEMORIES_PER_BLOCK * memory(residual)), FEWEST_BLOCKS, MOST_BLOCKS))
    blocks = min(blocks, origins // shortest)
    length = origins // blocks
    sums = _circular_sums(residual, length)
    error = math.sqrt(origins / length * sums[: blocks * length : length].var(ddof=1))
    drawn = np.random.default_rng(0).choice(sums, (DRAWS, blocks))
    spread = drawn.std(1, ddof=1)
    ratios = np.abs(drawn.mean(1))[spread > 0] / spread[spread > 0] * math.sqrt(blocks)
    if not len(ratios):  # every block has the same sum
        return Interval(value, value, value, length)
    margin = float(np.quantile(ratios, 0.95)) * error
    return Interval(value, value - margin, value + margin, length)
