import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import refusing_address
from small_sets import isolate, npz, put, readings, shrink, snapshot

from sensorcast.datasets.catalogue import data_dir, get_regular_settings
from sensorcast.datasets.prepare import channel_names, open_table, prepare_table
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


def describe_channels(folder, file, **fields):
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | fields))


def folder_of(channels, description):
    """A release folder of hourly data from 05:00 on a Wednesday. Its speed lies between 0 and 1, as a time would."""
    time = stamps(24, slot=5, wall_slot=5, weekday=2)
    arrays = {"flow": VALUES, "speed": VALUES / 100, "slot": time[:, [0, 0, 0]], "day": time[:, [1, 1, 1]]}
    data = np.stack([arrays[channel] for channel in channels], axis=-1)
    folder = described("Mine", "desc.json", 60, data.shape, {})
    data.tofile(folder / "data.dat")
    describe_channels(folder, "desc.json", feature_description=description)
    return time


@given(st.permutations(["flow", "slot", "day"]), st.integers(1, 3))
def test_channels_are_read_by_what_the_description_calls_them(order, offset):
    order = list(order)
    order.insert(order.index("flow") + offset, "speed")
    labels = {"flow": "flow", "speed": "speed", "slot": "time of day", "day": "Day_of_Week"}
    time = folder_of(order, [labels[channel] for channel in order])
    panel = open_table("Mine")
    np.testing.assert_array_equal(panel.values[0], VALUES)
    np.testing.assert_allclose(panel.calendar / [24, 7], time, atol=1e-6)
    assert panel.inputs == {} and channel_names("Mine").index("speed") == order.index("speed")
    np.testing.assert_array_equal(open_table("Mine", ["speed"]).inputs["speed"][0], VALUES / 100)


@pytest.mark.parametrize(
    ("channels", "description", "names", "calendar"),
    [
        ("flow speed slot day", "flow,time of day,day of week", "flow,channel 1,time of day,day of week", [5, 2]),
        ("flow speed", "flow,speed", "flow,speed", [0, 0]),
        ("flow day", "flow,day of week", "flow,day of week", [0, 2]),
        ("flow slot", "flow,time of day,day of week", "flow,time of day", [5, 0]),
        ("flow slot day day", "x,tod,day of week,day of week", "x,time of day,day of week,day of month", [5, 2]),
    ],
)
def test_descriptions_as_the_releases_scripts_leave_them(channels, description, names, calendar):
    folder_of(channels.split(), description.split(","))
    assert channel_names("Mine") == names.split(",")
    assert open_table("Mine").calendar[0].tolist() == calendar


@pytest.mark.parametrize("description", [None, ["flow", "time of day", "day of week", "speed"]])
def test_a_measurement_is_never_taken_for_a_time(description):
    folder_of(["flow", "speed", "slot", "day"], description)
    with pytest.raises(UserError, match="channel 1 differs between series, so it is not the time of day"):
        open_table("Mine")


def test_basicts_timestamps_are_read_by_their_description():
    time = stamps(24, slot=5, wall_slot=5, weekday=2)
    folder = basicts_folder("Mine", 60, time[:, ::-1])
    describe_channels(folder, "meta.json", timestamps_description=["day of week", "time of day"])
    np.testing.assert_allclose(open_table("Mine").calendar / [24, 7], time, atol=1e-6)


@either
@pytest.mark.parametrize("name", ["Mine", "PEMS08"])
def test_its_own_settings_come_before_the_catalogues(make, name):
    make(name, 60, stamps(24))
    settings = get_regular_settings(name)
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
