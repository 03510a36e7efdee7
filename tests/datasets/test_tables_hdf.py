import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

from sensorcast.errors import UserError
from sensorcast.reading.hdf import read_frame

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTables warns about most of what is written here

TIMES = pd.date_range("2020-03-29", periods=4, freq="h", name="time")
NUMBERS = pd.DataFrame(np.arange(12.0).reshape(4, 3), TIMES, ["773869", "é", "No."])
FRAMES = {
    "numbers": NUMBERS,
    "square": NUMBERS.iloc[:3],
    "integer names": NUMBERS.set_axis([400001, 400017, 400030], axis=1),
    "nanoseconds": NUMBERS.set_axis(TIMES.as_unit("ns")),
    "named zone": NUMBERS.tz_localize("UTC").tz_convert("Europe/Amsterdam"),
    "offset": NUMBERS.tz_localize("-05:00"),
    "no times": NUMBERS.reset_index(drop=True),
    "mixed": pd.DataFrame(
        {"when": TIMES.tz_localize("UTC"), "site": ["a", "ü", None, "a"], "count": range(4), "good": [True, False] * 2}
    ).assign(level=0.5, kind=["w", "x", "y", "z"]),
    "two levels": pd.DataFrame({"time": TIMES, "site": [1, 2, 1, 2], "flow": 1.5}).set_index(["time", "site"]),
}


@pytest.mark.parametrize("layout", ["fixed", "table"])
@pytest.mark.parametrize("name", FRAMES)
def test_frames_come_back_as_written(tmp_path, name, layout):
    FRAMES[name].to_hdf(tmp_path / "a.h5", key="df", format=layout, complevel=int(name == "numbers"))
    pd.testing.assert_frame_equal(read_frame(tmp_path / "a.h5"), FRAMES[name], check_freq=False)


@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_a_series_becomes_one_column(tmp_path, layout):
    NUMBERS["é"].to_hdf(tmp_path / "a.h5", key="df", format=layout)
    pd.testing.assert_frame_equal(read_frame(tmp_path / "a.h5"), NUMBERS[["é"]], check_freq=False)


def test_categories_and_data_columns(tmp_path):
    frame = NUMBERS.assign(site=pd.Categorical(["b", "a", None, "b"]), flow=2.5)
    frame.to_hdf(tmp_path / "a.h5", key="df", format="table", data_columns=["flow"])
    pd.testing.assert_frame_equal(read_frame(tmp_path / "a.h5"), frame, check_freq=False)


def test_old_pandas_names_no_time_unit(tmp_path):
    FRAMES["nanoseconds"].to_hdf(tmp_path / "a.h5", key="df")
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["df/axis1"].attrs["kind"] = np.bytes_("datetime64")
    assert list(read_frame(tmp_path / "a.h5").index) == list(TIMES)


def test_one_of_several_frames_needs_its_key(tmp_path):
    NUMBERS.to_hdf(tmp_path / "a.h5", key="speed")
    (NUMBERS + 1).to_hdf(tmp_path / "a.h5", key="site/flow")
    assert read_frame(tmp_path / "a.h5", "/site/flow").iloc[0, 0] == 1
    with pytest.raises(UserError, match="several tables: site/flow, speed"):
        read_frame(tmp_path / "a.h5")
    with pytest.raises(UserError, match="Did you mean speed"):
        read_frame(tmp_path / "a.h5", "sped")


def test_pickled_code_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    NUMBERS.to_hdf(tmp_path / "a.h5", key="df")
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["df/axis1"].attrs["name"] = np.bytes_(pickle.dumps(Touch(), 0))
    assert read_frame(tmp_path / "a.h5").shape == (4, 3)
    pd.DataFrame({"cell": [Touch()]}).to_hdf(tmp_path / "b.h5", key="df")
    with pytest.raises(UserError, match="Python objects"):
        read_frame(tmp_path / "b.h5")
    assert not (tmp_path / "ran").exists()


def test_unreadable_files_say_why(tmp_path):
    path = tmp_path / "a.h5"
    pd.DataFrame(np.zeros((500, 9))).to_hdf(path, key="df", complib="blosc", complevel=5)
    with pytest.raises(UserError, match="zlib"):
        read_frame(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(UserError, match="whole copy"):
        read_frame(path)
    with h5py.File(path, "w") as file:
        file["data"] = np.zeros(3)
    with pytest.raises(UserError, match="no table that pandas wrote"):
        read_frame(path)
