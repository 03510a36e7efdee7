"""Which series of a table lie near each other: by its graph, by coordinates, or by how they move together."""

import numpy as np

from sensorcast.data.panel import Panel
from sensorcast.data.windows import nearest_places

NONE = -1
MOST_STEPS = 4096  # correlations are measured over this many of the latest training steps
MOST_CANDIDATES = 2048  # in a larger table, a series is compared with this many that stand beside it
FEWEST_SHARED_STEPS = 20
CHANCE_DEVIATIONS = 4.0  # a correlation within this many standard errors of 0 may be chance
HOP_DISCOUNT = 1e-3  # a series two edges away ranks after those that are one edge away


def nearby_series(panel: Panel, count: int, stop: int) -> np.ndarray:
    """(series, count) int64: each series' nearest others, nearest first, and -1 where it has too few.

    The graph decides if there is one, then coordinates. A series that has neither goes by correlation.

    Args:
        panel: A table of sensors.
        count: How many to find for each series.
        stop: The end of the training period. No value from this step on is read.
    """
    table = np.full((len(panel.series), count), NONE, np.int64)
    if panel.graph is not None:
        table = _by_graph(panel.graph, count)
    for find in (lambda: nearest_places(panel.coordinates, count), lambda: _by_correlation(panel, count, stop)):
        alone = (table == NONE).all(axis=1)
        if count and alone.any():
            table[alone] = find()[alone]
    return table


def _closest(closeness: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's highest values, leaving out the diagonal and all that are not above 0."""
    np.fill_diagonal(closeness, 0)
    order = np.argsort(-closeness, axis=1, kind="stable")[:, :count]
    found = np.where(np.take_along_axis(closeness, order, axis=1) > 0, order, NONE)
    return np.pad(found, ((0, 0), (0, count - found.shape[1])), constant_values=NONE)


def _by_graph(graph: np.ndarray, count: int) -> np.ndarray:
    """An edge counts in both directions, and a heavier one is nearer."""
    from scipy.sparse import csr_array

    edges = np.maximum(graph, graph.T).astype(np.float32)
    np.fill_diagonal(edges, 0)
    if edges.any():
        edges /= edges.max()
    two_edges_away = csr_array(edges) @ edges
    return _closest(edges + HOP_DISCOUNT * two_edges_away, count)


def _by_correlation(panel: Panel, count: int, stop: int) -> np.ndarray:
    """Changes from one season to the next are compared, since a daily cycle or a trend alone makes all series alike."""
    values, observed = panel.block(0, max(0, stop - MOST_STEPS), stop)
    lag = panel.clock.season if 3 * panel.clock.season <= len(values) else 1
    tables = []
    for first in range(0, len(panel.series), MOST_CANDIDATES):
        group = slice(first, first + MOST_CANDIDATES)
        seen = observed[lag:, group] & observed[:-lag, group]
        changes = np.where(seen, values[lag:, group] - values[:-lag, group], 0).astype(np.float64)
        found = _closest(_sure_correlations(changes, seen), count)
        tables.append(np.where(found == NONE, NONE, first + found))
    return np.concatenate(tables)


def _sure_correlations(changes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(series, series) from (step, series): correlations, and 0 for any that chance could explain."""
    steps_seen = seen.sum(axis=0).clip(min=1)
    centred = np.where(seen, changes - changes.sum(axis=0) / steps_seen, 0)
    deviation = np.sqrt(np.square(centred).sum(axis=0) / steps_seen)
    standard = (centred / np.where(deviation > 0, deviation, 1)).astype(np.float32)
    shared_steps = seen.T.astype(np.float32) @ seen.astype(np.float32)
    correlation = standard.T @ standard / shared_steps.clip(min=1)
    sure = (shared_steps >= FEWEST_SHARED_STEPS) & (correlation * np.sqrt(shared_steps) > CHANCE_DEVIATIONS)
    return np.where(sure, correlation, 0)
