import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from servers import refusing_address
from small_sets import EDGES, dated, isolate, npz, put, readings, shrink

from sensorcast.datasets.adjacency import load_adj
from sensorcast.datasets.prepare import open_table
from sensorcast.errors import UserError
from sensorcast.reading.pickles import read_pickle

WEIGHTS = np.array([[0, 3, 1], [0, 0, 2], [0, 0, 0]], np.float32)
CHAIN = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    with refusing_address() as address:
        isolate(monkeypatch, tmp_path, address)
        for name in ("PEMS03", "PEMS08", "METR-LA"):
            shrink(monkeypatch, name)
        put("PEMS03", "PEMS03.npz", npz(readings()))
        put("PEMS08", "PEMS08.npz", npz(readings()))
        put("METR-LA", "METR-LA.csv", dated(readings(), "2012-03-01", "5min").to_csv())
        yield


def pickled(folder, content, protocol=4):
    (folder / "graph.pkl").write_bytes(pickle.dumps(content, protocol))
    return folder / "graph.pkl"


def test_each_kind_by_hand(tmp_path):
    path, half = pickled(tmp_path, np.array(CHAIN, float)), np.array(CHAIN) / 2**0.5
    expected = {
        "original": CHAIN,
        "identity": np.eye(3),
        "normlap": np.eye(3) - half,
        "scalap": -half,
        "symnadj": (CHAIN + np.eye(3)) / [2, 3, 2],  # what BasicTS computes under this name
        "transition": [[0, 0.5, 0], [1, 0, 1], [0, 0.5, 0]],
    }
    for kind, matrix in expected.items():
        (found,), raw = load_adj(path, kind)
        np.testing.assert_allclose(found, matrix, atol=1e-6, err_msg=kind)
        assert (type(found), found.dtype, raw.tolist()) == (np.ndarray, np.float32, CHAIN)
    forward, backward = load_adj(pickled(tmp_path, WEIGHTS), "doubletransition")[0]
    np.testing.assert_allclose(forward.T, [[0, 0.75, 0.25], [0, 0, 1], [0, 0, 0]])
    np.testing.assert_allclose(backward.T, [[0, 0, 0], [1, 0, 0], [1 / 3, 2 / 3, 0]], rtol=1e-6)
    with pytest.raises(UserError, match="Did you mean normlap"):
        load_adj(path, "normlab")


def test_the_releases_path_prepares_the_set_wherever_the_data_folder_is(tmp_path):
    with pytest.raises(UserError, match=r"no graph. Put PEMS08\.csv in .*raw_data"):
        load_adj("datasets/PEMS08/adj_mx.pkl", "original")
    put("PEMS08", "PEMS08.csv", EDGES + "1,1,0\n")
    assert load_adj("datasets/PEMS08/adj_mx.pkl", "original")[1].tolist() == CHAIN
    assert pickle.loads((tmp_path / "PEMS08/adj_mx.pkl").read_bytes()).tolist() == CHAIN


def test_pems03_maps_ids_by_its_list(caplog):
    put("PEMS03", "PEMS03.csv", "from,to,distance\r\r\n30,10,1.5\r\r\n10,20,2\r\r\n")
    assert open_table("PEMS03").graph is None and "needs PEMS03.txt" in caplog.text
    put("PEMS03", "PEMS03.txt", "30\r\n10\r\n20")
    panel = open_table("PEMS03")
    assert (panel.series, panel.graph.tolist()) == (["30", "10", "20"], CHAIN)


def test_distances_become_a_gaussian_kernel():
    put("METR-LA", "distances_la_2012.csv", "700,700,0\n700,701,1\n702,700,5\n999,700,80\n")
    variance = np.var([0, 1, 5])
    np.testing.assert_allclose(open_table("METR-LA").graph, [[1, np.exp(-1 / variance), 0], [0] * 3, [0] * 3], 1e-6)


def test_dcrnns_pickle_follows_the_columns_order():
    ids = ["702", "700", "701"]
    path = put("METR-LA", "adj_mx.pkl", pickle.dumps([ids, {name: ids.index(name) for name in ids}, WEIGHTS], 2))
    assert open_table("METR-LA").graph.tolist() == [[0, 2, 0], [0, 0, 0], [3, 1, 0]]
    np.testing.assert_array_equal(load_adj(path, "original")[1], WEIGHTS)


def test_a_pickle_from_python_2(tmp_path):
    (tmp_path / "old.pkl").write_bytes(
        b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(I1\nI1\ntcnumpy\ndtype\n"
        b"(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS'\\x00\\x00\\x80?'\ntb."
    )
    assert load_adj(tmp_path / "old.pkl", "original")[1].tolist() == [[1]]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("PEMS08.csv", EDGES + "3,1,2\n", "line 4 names a sensor that is not among the series"),
        ("PEMS08.csv", EDGES + "2,", "line 4 has too few cells"),
        ("adj_mx.pkl", pickle.dumps(np.eye(2)), r"shape \(2, 2\), not \(3, 3\)"),
        ("adj_mx.pkl", pickle.dumps(np.eye(3))[:-30], "whole pickle"),
        ("adj_PEMS08.npy", b"", "no readable matrix"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_graph_is_named_with_its_fault(file, content, message):
    put("PEMS08", file, content)
    with pytest.raises(UserError, match=f"{file}.*{message}"):
        open_table("PEMS08")


def test_a_pickle_cannot_run_code_or_hold_objects(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(UserError, match=r"refers to _?io\.open"):
        load_adj(pickled(tmp_path, Touch()), "original")
    with pytest.raises(UserError, match="array of type object"):
        load_adj(pickled(tmp_path, np.array([[1]], object)), "original")
    assert not (tmp_path / "ran").exists()


@given(
    hnp.arrays(st.sampled_from(["<f4", ">f8", "i8", "?", "U3", "M8[s]"]), hnp.array_shapes(max_side=4)),
    st.integers(0, 5),
    st.booleans(),
)
def test_arrays_survive_every_protocol(tmp_path, array, protocol, transposed):
    array = array.T if transposed else array
    content = read_pickle(pickled(tmp_path, {"array": array, "number": np.float32(0.5)}, protocol))
    np.testing.assert_array_equal(np.asarray(content["array"]), array)
    assert content["number"] == 0.5


def test_real_pems03_graph(real_data, monkeypatch):
    shrink(monkeypatch, "PEMS03", 10, 358)
    put("PEMS03", "PEMS03.npz", npz(readings(10, 358)))
    for file in ("PEMS03.csv", "PEMS03.txt"):
        put("PEMS03", file, (real_data / "graphs" / file).read_bytes())
    panel = open_table("PEMS03")
    edges = pd.read_csv(real_data / "graphs/PEMS03.csv", dtype=str).to_numpy()[:, :2]
    found = {frozenset((panel.series[a], panel.series[b])) for a, b in np.argwhere(panel.graph)}
    assert found == {frozenset(edge) for edge in edges if edge[0] != edge[1]}


def test_real_bay_distances_give_dcrnns_edge_count(real_data, monkeypatch):
    distances = real_data / "graphs/distances_bay_2017.csv"
    sensors = pd.read_csv(distances, header=None)[0].unique()
    shrink(monkeypatch, "PEMS-BAY", 10, 325)
    put("PEMS-BAY", "PEMS-BAY.csv", dated(readings(10, 325), "2017-01-01", "5min").set_axis(sensors, axis=1).to_csv())
    put("PEMS-BAY", distances.name, distances.read_bytes())
    assert np.count_nonzero(open_table("PEMS-BAY").graph) == 2369 + 325  # the published edges, and the self loops
