"""A user's matrix, edges or coordinates give the graph of their series."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sensorcast.errors import UserError
from sensorcast.reading.graph import kilometres_between, read_graph

NAMES = ["north", "007", "South"]
WEIGHTS = [[0, 3, 1], [0, 0, 2], [0, 0, 0]]
CHAIN = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.fixture
def read(tmp_path):
    def read(text, names=NAMES, file="graph.csv"):
        (tmp_path / file).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_graph(tmp_path / file, names)

    return read


@given(st.permutations(NAMES), st.permutations(NAMES))
def test_a_labelled_matrix_may_come_in_any_order(read, rows, columns):
    matrix = pd.DataFrame(WEIGHTS, NAMES, NAMES)
    assert read(matrix.loc[rows, columns].to_csv()).tolist() == WEIGHTS
    assert read(matrix.loc[columns, columns].to_csv(index=False, sep=";")).tolist() == WEIGHTS
    assert read_graph(matrix.loc[rows, columns], NAMES).tolist() == WEIGHTS


def test_a_bare_matrix_is_in_the_order_of_the_series(read, tmp_path):
    np.save(tmp_path / "graph.npy", WEIGHTS)
    assert read_graph(tmp_path / "graph.npy", NAMES).tolist() == WEIGHTS
    assert read("0,3,1\n0,0,2\n0,,0\n").tolist() == WEIGHTS
    assert read(pd.DataFrame(WEIGHTS).to_csv()).tolist() == WEIGHTS
    assert read(pickle.dumps(WEIGHTS), file="graph.pkl").tolist() == WEIGHTS


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("from,to,weight\nnorth,007,3\nnorth,south,1\n007,South,2\nwest,north,9\n", WEIGHTS),
        ("from,to\nnorth,007\nSouth,007\n", CHAIN),
        ("Roads,,,,\n,,,,\nnote,weight,to,from,\na,3,007,north,\nb,1,South,north,\nc,2,South,007,\n", WEIGHTS),
        ("north,007\nSouth,007\n", CHAIN),
        ("from,to\nnorth,007\n007,north\n007,South\n", [[0, 1, 0], [1, 0, 1], [0, 0, 0]]),
        ("from,to,km\nnorth,007,10\n007,South,11\n", np.multiply(CHAIN, 0.1)),
    ],
)
def test_edges(read, text, wanted):
    assert_allclose(read(text), wanted)


def test_distances_get_dcrnns_weights(read):
    graph = read("from,to,cost\nnorth,007,1\n007,South,2\nnorth,South,30\n")
    near, far = np.exp(-np.square([1, 2] / np.std([1, 2, 30])))
    assert_allclose(graph, [[0, near, 0], [near, 0, far], [0, far, 0]], rtol=1e-6)


def test_coordinates_link_the_nearest_across_the_date_line(read):
    names = [f"s{number}" for number in range(20)]
    longitudes = (170 + np.arange(20) + 180) % 360 - 180
    table = pd.DataFrame({"kind": "buoy", "Lon": longitudes, "id": names, "Lat": -10.0})
    graph = read(table[::-1].to_csv(index=False), names)
    assert (graph == graph.T).all() and (np.diag(graph) == 1).all()
    assert graph[9, 10] > graph[9, 12] > graph[9, 18] == 0
    assert_allclose(graph[9, 10], graph[9, 8], rtol=1e-5)
    assert read("id,x,y\nnorth,0,9\n007,0,1\nSouth,0,0\n")[1].argsort().tolist() == [0, 2, 1]


def test_a_quarter_of_the_equator():
    assert kilometres_between(np.array([[0, 135]]), np.array([[0, -135]])) == pytest.approx(10_007.5, abs=0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to,value\nnorth,007,3\n", "distances or weights"),
        ("from,to,weight\nnorth,007,\n007,South,1\n", "line 2: an edge needs a number"),
        ("from,to\na,b\n", "line 2 names a sensor that is not among the series"),
        ("id,lat,lon\nnorth,1,1\n007,2,2\n", "does not name 'South' once"),
        ("id,lat,lon\nnorth,1,1\n007,2,2\nSouth,100,2\n", "line 4: the coordinates"),
        ("0,-3,1\n0,0,2\n0,0,0\n", "negative"),
        ("0,3,1,1\n0,0,2,1\n0,0,0,1\n0,0,0,1\n", "not a graph of the table's series"),
    ],
)
def test_a_wrong_graph_is_explained(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)
