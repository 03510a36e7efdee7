import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import refusing_address
from small_sets import isolate, npz, put, readings, shrink, snapshot

from sensorcast.datasets.catalogue import data_dir, get_regular_settings
from sensorcast.datasets.prepare import open_table, prepare_table
from sensorcast.errors import UserError

VALUES = readings(3000).astype(np.float32)
ROWS = np.arange(len(VALUES))


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    with refusing_address() as address:
        isolate(monkeypatch, tmp_path, address)
        yield


def stamps(slots, slot=0, wall_slot=0, weekday=0):
    return np.stack([(ROWS + slot) % slots / slots, ((ROWS + wall_slot) // slots + weekday) % 7 / 7], 1, dtype="f4")


def described(name, file, minutes, shape, settings):
    folder = data_dir() / name
    folder.mkdir(exist_ok=True)
    (folder / file).write_text(
        json.dumps({"shape": shape, "frequency (minutes)": minutes, "regular_settings": settings})
    )
    return folder


def release_folder(name, minutes, time):
    data = np.concatenate([VALUES[..., None], np.repeat(time[:, None], 3, axis=1)], axis=-1)
    folder = described(name, "desc.json", minutes, data.shape, {"OUTPUT_LEN": 24, "NULL_VAL": np.nan, "METRICS": []})
    data.tofile(folder / "data.dat")
    return folder


def basicts_folder(name, minutes, time):
    folder = described(name, "meta.json", minutes, VALUES.shape, {"output_len": 24, "null_val": None})
    for split, rows in zip(("train", "val", "test"), np.split(ROWS, [2100, 2400]), strict=True):
        np.save(folder / f"{split}_data.npy", VALUES[rows])
        np.save(folder / f"{split}_timestamps.npy", time[rows])
    return folder


either = pytest.mark.parametrize("make", [release_folder, basicts_folder])


@either
def test_it_wins_over_raw_files_and_is_never_written_to(make, monkeypatch):
    shrink(monkeypatch, "PEMS08")
    put("PEMS08", "PEMS08.npz", npz(readings(seed=1)))
    folder = make("PEMS08", 5, stamps(288))
    (folder / "adj_mx.pkl").write_bytes(pickle.dumps(np.eye(3), 4))
    before = snapshot(folder)
    assert prepare_table("PEMS08", ratios=[0.8, 0.1, 0.1]) == folder
    panel = open_table("PEMS08")
    np.testing.assert_array_equal(panel.values[0], VALUES)
    np.testing.assert_array_equal(panel.graph, np.eye(3))
    assert (str(panel.times[0]), panel.clock.first_weekday) == ("2016-07-01T00:00:00", 4)
    assert snapshot(folder) == before and not (folder / ".lock").exists()


@either
@given(minutes=st.sampled_from([1, 5, 15, 60, 1440]), numbers=st.tuples(*[st.integers(0, 1439)] * 3))
def test_its_calendar_is_kept_and_the_clock_continues_it(make, minutes, numbers):
    slots = 1440 // minutes
    time = stamps(slots, *numbers)
    make("Mine", minutes, time)
    panel = open_table("Mine")
    np.testing.assert_allclose(panel.calendar / [slots, 7], time, atol=1e-6)
    np.testing.assert_array_equal(panel.clock.calendar(panel.times), panel.calendar)


@either
def test_one_without_time_channels_counts_from_row_0(make):
    make("Mine", 60, stamps(24)[:, :0])
    assert open_table("Mine").calendar[[0, 25]].tolist() == [[0, 0], [1, 1]]


@either
def test_its_own_settings_serve_a_name_outside_the_catalogue(make):
    make("Mine", 60, stamps(24))
    settings = get_regular_settings("Mine")
    assert settings.keys() == get_regular_settings("PEMS08").keys()
    assert settings["OUTPUT_LEN"] == 24 and np.isnan(settings["NULL_VAL"])


@pytest.mark.parametrize(
    ("make", "file", "content", "message"),
    [
        (release_folder, "data.dat", b"1234", "data.dat has 4 bytes"),
        (release_folder, "desc.json", b"{}", "lacks 'shape'"),
        (basicts_folder, "val_data.npy", b"", "BasicTS prepared"),
        (basicts_folder, "meta.json", b"{", "meta.json"),
    ],
)
def test_a_damaged_one_is_reported_and_left_alone(make, file, content, message):
    folder = make("PEMS08", 5, stamps(288))
    (folder / file).write_bytes(content)
    before = snapshot(folder)
    with pytest.raises(UserError, match=message):
        prepare_table("PEMS08")
    assert snapshot(folder) == before


def test_basicts_layout_is_not_added_to_a_release_folder():
    release_folder("PEMS08", 5, stamps(288))
    with pytest.raises(UserError, match="nothing is written there"):
        prepare_table("PEMS08", basicts=True)
