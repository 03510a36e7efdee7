import dataclasses

import numpy as np

from sensorcast.data import nearby
from sensorcast.data.clock import Clock
from sensorcast.data.nearby import nearby_series
from sensorcast.data.panel import table_panel

STEPS, TRAINING = 600, 400


def panel(graph=None):
    """Series 0 and 2 move together, and 1 and 3 do so only after the training period. All have one daily cycle."""
    values = np.random.default_rng(0).normal(size=(STEPS, 4))
    values[:, 2] += values[:, 0]
    values[TRAINING:, 3] = 50 * values[TRAINING:, 1]
    values += 9 * np.sin(np.arange(STEPS) * np.pi / 12)[:, None]
    values[50:80, 0] = np.nan
    return table_panel("Synthetic", values, np.arange(STEPS).astype("datetime64[h]"), Clock("h"), "abcd", graph=graph)


def test_only_sure_correlations_of_the_training_period_count():
    assert nearby_series(panel(), 2, TRAINING).tolist() == [[2, -1], [-1, -1], [0, -1], [-1, -1]]


def test_a_large_table_is_searched_in_groups(monkeypatch):
    monkeypatch.setattr(nearby, "MOST_CANDIDATES", 3)
    assert nearby_series(panel(), 1, TRAINING).tolist() == [[2], [-1], [0], [-1]]


def test_the_graph_comes_first_and_is_followed_two_edges_away():
    graph = np.zeros((4, 4))
    graph[0, 1] = 1
    graph[3, 1] = 2
    assert nearby_series(panel(graph), 2, TRAINING).tolist() == [[1, 3], [3, 0], [0, -1], [1, 0]]


def test_coordinates_reach_across_the_date_line():
    places = {"latitude": np.zeros((1, 4)), "longitude": np.array([[179, -179, np.nan, 170]])}
    assert nearby_series(dataclasses.replace(panel(), static=places), 1, TRAINING).tolist() == [[1], [0], [0], [0]]
