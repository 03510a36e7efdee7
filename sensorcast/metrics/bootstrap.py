"""A 95% interval for the difference in MAE between two models, from a paired block bootstrap over time.

Errors at nearby origins are alike, so the bootstrap draws whole blocks of origins, round a circle. Its standard error
has a closed form, so nothing is drawn at random. Long blocks leave few independent pieces, and Student's t allows for
that. Studentising each draw instead would fail on real errors: one spike makes most blocks nearly equal, and a draw of
only those has almost no spread to divide by.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import signal, stats

from sensorcast.data.clock import DAY, Clock

UPPER_LEVEL = 0.975
MEMORIES_PER_BLOCK = 10
FEWEST_BLOCKS = 4
MOST_BLOCKS = 20
ROUNDING = 1e-12


class Interval(NamedTuple):
    value: float
    low: float | None  # None when there are too few origins for two blocks
    high: float | None
    block: int | None  # origins in a block


def origins_in_a_week(clock: Clock, stride: int) -> int:
    """After how many origins, `stride` steps apart, the same time of the week returns."""
    steps = max(1, 7 * DAY // clock.seconds)
    return steps // math.gcd(steps, stride)


def memory(series: np.ndarray) -> float:
    """Over how many steps a centred series stays alike, from its autocovariance up to the first negative pair of lags.

    This is twice the mean lag. For an AR(1) it is about the integrated autocorrelation time, but unlike that it
    is not shortened by noise on top of a slow drift.
    """
    covariance = signal.correlate(series, series, method="fft")[len(series) - 1 :]
    pairs = covariance[: len(series) // 2 * 2].reshape(-1, 2).sum(1)
    positive_pairs = max(1, np.cumprod(pairs > 0).sum())
    kept = covariance[: 2 * positive_pairs].clip(0)
    both_sides = 2 * kept.sum() - kept[0]
    mean_lag = 2 * float(np.arange(len(kept)) @ kept) / both_sides
    return max(1.0, 2 * mean_lag)


def _block_length(residual: np.ndarray, shortest: int, cycle: int) -> int:
    origins = len(residual)
    blocks = int(np.clip(origins / (MEMORIES_PER_BLOCK * memory(residual)), FEWEST_BLOCKS, MOST_BLOCKS))
    length = origins // min(blocks, origins // shortest)
    # A difference that returns every week is no matter of chance, and it cancels in a block of whole weeks.
    whole_cycles = length - length % cycle
    return whole_cycles if whole_cycles >= shortest else length


def _circular_sums(series: np.ndarray, length: int) -> np.ndarray:
    running = np.concatenate([[0], series, series[: length - 1]]).cumsum()
    return running[length:] - running[:-length]


def paired_interval(difference: np.ndarray, count: np.ndarray, shortest: int = 1, cycle: int = 1) -> Interval:
    """The pooled difference, with its interval.

    Args:
        difference: each origin's difference in summed absolute error, in order of time.
        count: each origin's number of scored values.
        shortest: the fewest origins in a block, which is the number that one horizon spans.
        cycle: the origins in a week.
    """
    value = float(difference.sum() / count.sum())
    origins = len(difference)
    residual = (difference - value * count) / count.sum()  # each origin's share of the estimate's error
    if origins < 2 * shortest:
        return Interval(value, None, None, None)
    if np.abs(residual).max() <= ROUNDING * abs(value):
        return Interval(value, value, value, shortest)
    length = _block_length(residual, shortest, cycle)
    blocks = origins / length
    variance = blocks**2 / (blocks - 1) * np.mean(_circular_sums(residual, length) ** 2)
    margin = float(stats.t.ppf(UPPER_LEVEL, blocks - 1)) * math.sqrt(variance)
    return Interval(value, value - margin, value + margin, length)


def mae_difference(
    errors: np.ndarray, others: np.ndarray, count: np.ndarray, shortest: int = 1, cycle: int = 1
) -> Interval:
    """One model's MAE less another's. The interval stops where either MAE would be below zero.

    `errors` and `others` are each origin's summed absolute errors. The rest are as for `paired_interval`.
    """
    found = paired_interval(errors - others, count, shortest, cycle)
    if found.low is None or found.high is None:
        return found
    lowest = -float(others.sum() / count.sum())
    highest = float(errors.sum() / count.sum())
    return found._replace(low=max(found.low, lowest), high=min(found.high, highest))
