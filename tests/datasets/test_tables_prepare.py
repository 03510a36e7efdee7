import errno
import json
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from servers import FileServer
from small_sets import EDGES, isolate, npz, put, readings, shrink, snapshot

from sensorcast.data.panel import fingerprint
from sensorcast.datasets import store
from sensorcast.datasets.catalogue import raw_dir
from sensorcast.datasets.prepare import channel_names, open_table, prepare_table
from sensorcast.errors import UserError

FLOW = readings()


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with FileServer() as server:
        isolate(monkeypatch, tmp_path, server.url)
        shrink(monkeypatch, "PEMS08")
        yield server


@pytest.fixture
def folder():
    put("PEMS08", "PEMS08.npz", npz(FLOW))
    put("PEMS08", "PEMS08.csv", EDGES)
    return prepare_table("PEMS08")


def unpickled(path):
    return pickle.loads(path.read_bytes())


def test_the_pickles_are_plain_and_scaled_on_the_training_steps():
    flow = FLOW.copy()
    flow[5, 1] = np.nan
    put("PEMS08", "PEMS08.npz", npz(flow))
    folder = prepare_table("PEMS08")
    data, scaler = unpickled(folder / "data.pkl"), unpickled(folder / "scaler.pkl")
    assert {type(array) for array in (*data.values(), *scaler.values())} == {np.ndarray}
    mean, std = np.nanmean(flow[:360]), np.nanstd(flow[:360])
    np.testing.assert_allclose([scaler["mean"], scaler["std"]], [[mean] * 3, [std] * 3])
    np.testing.assert_allclose(data["values"], np.nan_to_num((flow - mean) / std), atol=1e-6)
    np.testing.assert_array_equal(data["raw"], flow)
    assert np.argwhere(~data["mask"]).tolist() == [[5, 1]]
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (manifest["format"], manifest["fingerprint"]) == (1, open_table("PEMS08").fingerprint)


def test_a_fresh_folder_is_reused_even_when_copied(folder, tmp_path_factory, monkeypatch):
    copy = shutil.copytree(folder.parent, tmp_path_factory.mktemp("copy") / "data", copy_function=shutil.copy)
    monkeypatch.setenv("SENSORCAST_DATA", str(copy))
    monkeypatch.setattr(store, "FileLock", None)  # a read-only folder has no room for a lock
    before = snapshot(copy / "PEMS08")
    np.testing.assert_array_equal(open_table("PEMS08").values[0], FLOW)
    prepare_table("PEMS08")
    assert snapshot(copy / "PEMS08") == before


def test_changed_raw_files_are_prepared_again(folder):
    old = open_table("PEMS08")
    put("PEMS08", "PEMS08.npz", npz(FLOW + 1))
    new = open_table("PEMS08")
    assert new.fingerprint != old.fingerprint
    np.testing.assert_array_equal(unpickled(folder / "data.pkl")["raw"], FLOW + 1)
    (raw_dir("PEMS08") / "PEMS08.csv").unlink()
    assert open_table("PEMS08").graph is None
    assert not (folder / "adj_mx.pkl").exists()


@pytest.mark.parametrize("file", ["data.pkl", "scaler.pkl", "adj_mx.pkl", "manifest.json"])
@pytest.mark.parametrize("damage", ["cut", "flipped", "deleted"])
def test_damage_is_mended(folder, file, damage):
    whole = (folder / file).read_bytes()
    (folder / file).unlink()
    if damage != "deleted":
        (folder / file).write_bytes(whole[:-20] if damage == "cut" else whole[:-20] + b"\xff" + whole[-19:])
    np.testing.assert_array_equal(open_table("PEMS08").values[0], FLOW)
    assert (folder / file).read_bytes() == whole


@pytest.mark.parametrize("file", ["data.pkl", "scaler.pkl", "adj_mx.pkl", "manifest.json", "val_data.npy"])
def test_a_file_that_it_did_not_write_is_never_replaced(tmp_path, file):
    put("PEMS08", "PEMS08.npz", npz(FLOW))
    put("PEMS08", "PEMS08.csv", EDGES)
    (tmp_path / "PEMS08").mkdir()
    (tmp_path / "PEMS08" / file).write_text('{"mine": true}')
    before = snapshot(tmp_path / "PEMS08")
    with pytest.raises(UserError, match=f"{file} is in the way"):
        prepare_table("PEMS08", basicts=True)
    assert snapshot(tmp_path / "PEMS08") == before


@pytest.mark.parametrize("raw_graph_stays", [False, True])
def test_a_prepared_file_that_the_user_changed_is_kept(folder, raw_graph_stays):
    (folder / "adj_mx.pkl").write_text("mine")
    if not raw_graph_stays:
        (raw_dir("PEMS08") / "PEMS08.csv").unlink()
    open_table("PEMS08")
    assert (folder / ("adj_mx.pkl.changed-1" if raw_graph_stays else "adj_mx.pkl")).read_text() == "mine"


def test_further_channels_are_inputs_only_when_asked_for(folder, monkeypatch):
    flow_only = open_table("PEMS08")
    with pytest.raises(UserError, match=r"speed of PEMS08 .* Put the official PEMS08\.npz"):
        open_table("PEMS08", ["speed"])
    put("PEMS08", "PEMS08.npz", npz(np.stack([FLOW, FLOW + 1, FLOW + 2], axis=-1)))
    plain = open_table("PEMS08")
    assert (plain.inputs, plain.fingerprint) == ({}, flow_only.fingerprint)
    assert channel_names("PEMS08") == ["flow", "time of day", "day of week", "occupancy", "speed"]
    panel = open_table("PEMS08", ["speed", "occupancy"])
    assert [variable.name for variable in panel.schema.inputs_of("past")] == ["occupancy", "speed"]
    np.testing.assert_array_equal(panel.inputs["speed"][0], FLOW + 2)
    assert len({plain.fingerprint, panel.fingerprint, open_table("PEMS08", ["speed"]).fingerprint}) == 3
    with pytest.raises(UserError, match="Did you mean speed"):
        open_table("PEMS08", ["sped"])


def test_a_set_of_one_channel_offers_the_releases_dates(monkeypatch):
    shrink(monkeypatch, "ETTh1", keep=None)
    put("ETTh1", "ETTh1.npz", npz(FLOW))
    panel = open_table("ETTh1", channel_names("ETTh1")[3:])
    second_of_july = [panel.inputs[name][0, 24, 0] for name in ("day of month", "day of year")]
    assert second_of_july == pytest.approx([1 / 31, 183 / 366])


def test_the_prepared_folder_is_enough(folder, server):
    before = open_table("PEMS08")
    shutil.rmtree(raw_dir("PEMS08"))
    prepare_table("PEMS08", ratios=[0.5, 0.25, 0.25], each_series=True)
    after = open_table("PEMS08")
    np.testing.assert_allclose(unpickled(folder / "scaler.pkl")["std"], FLOW[:300].std(axis=0))
    assert (after.fingerprint, after.clock, after.series) == (before.fingerprint, before.clock, before.series)
    assert fingerprint(after.graph) == fingerprint(before.graph)
    assert server.requests == []


def test_basicts_reads_its_layout_which_follows_the_raw_file(folder):
    from basicts.data import BasicTSForecastingDataset

    prepare_table("PEMS08", basicts=True)
    before = snapshot(folder)
    assert open_table("PEMS08").clock.first_weekday == 4
    prepare_table("PEMS08")
    assert snapshot(folder) == before
    put("PEMS08", "PEMS08.npz", npz(FLOW + 1))
    open_table("PEMS08")
    window = BasicTSForecastingDataset("PEMS08", 12, 12, "val", use_timestamps=True, data_file_path=str(folder))[0]
    np.testing.assert_array_equal(window["inputs"], FLOW[360:372] + 1)
    np.testing.assert_allclose(window["inputs_timestamps"][0], [72 / 288, 1 / 7], rtol=1e-6)


def test_callers_at_the_same_moment_download_and_prepare_once(server):
    server.publish("PEMS08/PEMS08.npz", npz(FLOW))
    together = threading.Barrier(4)

    def opened(_):
        together.wait()
        return open_table("PEMS08").fingerprint

    with ThreadPoolExecutor(4) as pool:  # each has its own lock file handle, as a process would
        assert len(set(pool.map(opened, range(4)))) == 1
    assert server.requests.count("PEMS08/PEMS08.npz") == 1


def test_a_full_disk_leaves_the_old_files_whole(folder, monkeypatch):
    def dump(content, file, protocol):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = snapshot(folder)
    put("PEMS08", "PEMS08.npz", npz(FLOW + 1))
    monkeypatch.setattr(pickle, "dump", dump)
    with pytest.raises(UserError, match=r"PEMS08: No space left"):
        open_table("PEMS08")
    assert snapshot(folder) == before


def test_what_a_killed_run_left_is_cleared(folder):
    (folder / "data.pkl").rename(folder / ".partial-1-data.pkl")
    open_table("PEMS08")
    assert sorted(snapshot(folder)) == ["adj_mx.pkl", "data.pkl", "manifest.json", "scaler.pkl"]


@pytest.mark.parametrize("blocked", ["PEMS08", "PEMS08/.lock"])
def test_an_unwritable_folder_is_named(tmp_path, blocked):
    put("PEMS08", "PEMS08.npz", npz(FLOW))
    # Permissions do not stop root, so something of the wrong kind stands in the way.
    (tmp_path / blocked).mkdir(parents=True) if "/" in blocked else (tmp_path / blocked).touch()
    with pytest.raises(UserError, match=r"PEMS08.*Choose a writable"):
        open_table("PEMS08")


@pytest.mark.parametrize("ratios", [[0.6, 0.4], [6, 2, 2], [0, 0.5, 0.5], [0.9, 0.2, -0.1]])
def test_a_wrong_split_is_refused(ratios):
    with pytest.raises(UserError, match="three shares that add up to 1"):
        prepare_table("PEMS08", ratios=ratios)


def test_a_misspelt_name_gets_the_nearest(tmp_path):
    with pytest.raises(UserError, match="Did you mean METR-LA"):
        open_table("metrla")
    assert not list(tmp_path.iterdir())
