import hashlib
import io
import pickle
import re
import zipfile

import numpy as np
import pytest
from servers import FileServer, refusing_address
from small_sets import EDGES, dated, isolate, npz, put, readings, shrink

from sensorcast.datasets.catalogue import CATALOGUE, raw_dir
from sensorcast.datasets.prepare import open_table
from sensorcast.errors import UserError

FLOW = readings()
OFFICIAL = npz(FLOW)
PATH = "PEMS04/PEMS04.npz"


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with FileServer() as server:
        isolate(monkeypatch, tmp_path, server.url + "/")
        shrink(monkeypatch, "PEMS04", checksum="sha256:" + hashlib.sha256(OFFICIAL).hexdigest())
        yield server


def refusal(tmp_path, name="PEMS04"):
    with pytest.raises(UserError) as caught:
        open_table(name)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.name != ".lock"] == []
    assert str(raw_dir(name)) in str(caught.value)
    return str(caught.value)


def test_addresses_are_tried_in_turn_with_progress(server, monkeypatch, capsys, caplog):
    monkeypatch.delenv("SENSORCAST_MIRROR")
    shrink(monkeypatch, "PEMS04", urls=(server.url + "/changed/{file}", server.url + "/{name}/{file}"))
    server.publish("changed/PEMS04.npz", npz(FLOW + 1))  # only a mirror may bring its own hash
    server.files |= {PATH: OFFICIAL, "PEMS04/PEMS04.csv": EDGES.encode()}
    panel = open_table("PEMS04")
    np.testing.assert_array_equal(panel.values[0], FLOW)
    assert panel.graph.sum() == 4
    assert "100%" in capsys.readouterr().err
    assert "differs" not in caplog.text


def test_a_mirror_with_other_data_is_reported_at_every_use(server, caplog):
    server.publish(PATH, npz(FLOW + 1))
    for uses in (1, 2):
        np.testing.assert_array_equal(open_table("PEMS04").values[0], FLOW + 1)
        assert caplog.text.count("hash differs from the official file") == uses
    assert "PEMS04 has no graph" in caplog.text
    assert server.requests.count(PATH) == 1


@pytest.mark.parametrize("published", [False, True])
def test_a_wrong_hash_is_refused(server, tmp_path, published):
    if published:
        server.publish(PATH, npz(FLOW + 2))
    server.files[PATH] = npz(FLOW + 1)
    assert "sent a file with sha256" in refusal(tmp_path)


@pytest.mark.parametrize("path", [PATH, PATH + ".sha256"])
def test_a_busy_or_silent_server_is_tried_again_under_our_name(server, monkeypatch, path):
    monkeypatch.setattr("sensorcast.datasets.download.TIMEOUT", 0.5)
    server.publish(PATH, npz(FLOW + 1))
    server.troubles[path] = [503, "silence", 500]
    np.testing.assert_array_equal(open_table("PEMS04").values[0], FLOW + 1)
    (agent,) = server.agents
    assert re.fullmatch(r"sensorcast/\d+\.\d+\S*", agent)


@pytest.mark.parametrize(("status", "tries"), [(502, 4), (403, 1)])
def test_it_gives_up_on_a_server_that_goes_on_failing(server, tmp_path, status, tries):
    server.troubles[PATH] = [status] * 9
    assert f"answered {status}" in refusal(tmp_path)
    assert server.requests.count(PATH) == tries


@pytest.mark.parametrize("own_graph", [False, True])
def test_a_speed_set_is_checked_by_md5_and_brings_its_graph_unless_there_is_one(server, monkeypatch, caplog, own_graph):
    speeds = dated(FLOW, "2017-01-01", "5min").to_csv().encode()
    shrink(monkeypatch, "PEMS-BAY", checksum="md5:" + hashlib.md5(speeds).hexdigest())
    server.files["PEMS-BAY/PEMS-BAY.csv"] = speeds
    server.files["PEMS-BAY/adj_mx_PEMS-BAY.pkl"] = pickle.dumps(np.ones((3, 3)))
    if own_graph:
        put("PEMS-BAY", "distances.csv", "700,700,0\n")
    assert open_table("PEMS-BAY").graph.sum() == (1 if own_graph else 9)
    assert "differs" not in caplog.text
    put("PEMS-BAY", "PEMS-BAY.csv", speeds + b"\n")
    open_table("PEMS-BAY")
    assert "differs" in caplog.text


def test_a_broken_transfer_leaves_nothing(server, tmp_path):
    server.publish(PATH, OFFICIAL)
    server.cut.add(PATH)
    assert "broke off" in refusal(tmp_path)


def test_a_download_of_the_wrong_shape_is_not_kept(server, tmp_path):
    server.publish(PATH, npz(FLOW[:, :2]))
    server.publish("PEMS04/PEMS04.csv", EDGES.encode())
    assert "has 2 series, but PEMS04 has 3" in refusal(tmp_path)


def test_offline_it_says_which_file_goes_where(monkeypatch, tmp_path):
    with refusing_address() as address:
        monkeypatch.setenv("SENSORCAST_MIRROR", address)
        assert f"could not be reached. Put PEMS04.npz in {raw_dir('PEMS04')}" in refusal(tmp_path)
    monkeypatch.delenv("SENSORCAST_MIRROR")
    assert "no download address. Put SD.h5 in" in refusal(tmp_path, "SD")


def test_a_users_file_is_never_replaced(server):
    server.publish(PATH, OFFICIAL)
    path = put("PEMS04", "PEMS04.npz", OFFICIAL[:500])
    with pytest.raises(UserError, match="Replace it with a whole copy"):
        open_table("PEMS04")
    assert (path.read_bytes(), server.requests) == (OFFICIAL[:500], [])


def test_a_reservoir_comes_out_of_its_zip(server, monkeypatch):
    monkeypatch.delenv("SENSORCAST_MIRROR")
    shrink(monkeypatch, "Coyote", None, 1, urls=(server.url + "/all.zip",))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, level in (("Almaden", 0), ("Coyote", 100)):
            table = dated(FLOW[:, :1] + level, "1991-07-01 00:30", "h").to_csv(sep="\t")
            archive.writestr(f"datasets/{CATALOGUE[name].file}", table)
    server.files["all.zip"] = buffer.getvalue()
    np.testing.assert_array_equal(open_table("Coyote").values[0], FLOW[:, :1] + 100)
