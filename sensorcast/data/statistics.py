"""Everything that is fitted on the training period: scaling and extreme thresholds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

PERCENTILES = (0.5, 2.0, 5.0, 10.0, 90.0, 95.0, 98.0, 99.5)  # as in WEATHER-5K's percentile.json


@dataclass(frozen=True)
class Scaling:
    """z = (value - mean) / std, with one float64 entry per series."""

    mean: np.ndarray
    std: np.ndarray


def moments(values: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """(3, series): count, mean and squared deviations of the observed entries of a (step, series) block."""
    result = np.zeros((3, values.shape[1]))
    width = max(1, 2**22 // max(1, len(values)))  # float64 copies stay small however wide the data is
    for first in range(0, values.shape[1], width):
        block, seen = values[:, first : first + width].astype(np.float64), observed[:, first : first + width]
        count = seen.sum(axis=0)
        mean = np.where(seen, block, 0).sum(axis=0) / np.maximum(count, 1)
        result[:, first : first + width] = count, mean, (np.where(seen, block - mean, 0) ** 2).sum(axis=0)
    return result


def fit_scaling(site_moments: Iterable[np.ndarray], each_series: bool) -> Scaling:
    """Mean and population deviation, pooled over sites. A deviation of 0 counts as 1.

    `site_moments` has each site's `moments`. Without `each_series`, all series share one mean and one deviation.
    """
    count, means, squares = np.stack(list(site_moments), axis=1)  # each (site, series)

    def pooled(axis: int | None) -> tuple[np.ndarray, np.ndarray]:
        total = np.maximum(count.sum(axis), 1)
        mean = (count * means).sum(axis) / total
        return mean, np.sqrt((squares + count * (means - mean) ** 2).sum(axis) / total)

    mean, std = (np.broadcast_to(x, count.shape[1]).copy() for x in pooled(0 if each_series else None))
    return Scaling(mean, np.where(std > 1e-12 * np.abs(mean), std, 1.0))


def own_scaling(values: np.ndarray) -> Scaling:
    """Each series' scaling from (site, step, series) values with NaN in gaps."""
    return fit_scaling((moments(block, np.isfinite(block)) for block in values), each_series=True)


def percentiles(values: np.ndarray, observed: np.ndarray, levels: tuple[float, ...] = PERCENTILES) -> np.ndarray:
    """(series, level) thresholds of a (step, series) block; NaN for a series that was never observed."""
    columns = (column[seen] for column, seen in zip(values.T, observed.T, strict=True))
    unknown = np.full(len(levels), np.nan)
    # NumPy sorts several times faster than it selects.
    found = [np.percentile(np.sort(one), levels, overwrite_input=True) if len(one) else unknown for one in columns]
    return np.array(found, np.float32)
