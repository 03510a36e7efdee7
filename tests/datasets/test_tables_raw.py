import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from servers import refusing_address
from small_sets import dated, isolate, npz, put, readings, shrink

from sensorcast.datasets.catalogue import CATALOGUE, get_regular_settings, raw_dir
from sensorcast.datasets.prepare import open_table
from sensorcast.errors import UserError

VALUES = readings() / 4
SPEEDS = dated(VALUES, "2012-03-01", "5min")
CSV = SPEEDS.to_csv()
BARE = SPEEDS.to_csv(header=False, index=False)


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    with refusing_address() as address:
        isolate(monkeypatch, tmp_path, address)
        shrink(monkeypatch, "METR-LA")
        yield


def positions(steps, slots):
    return np.stack([np.arange(steps) % slots, np.arange(steps) // slots % 7], axis=1)


@pytest.mark.filterwarnings("ignore:serializing objects")
@pytest.mark.parametrize("name", CATALOGUE)
def test_every_set_prepares_from_a_file_of_its_own_form(monkeypatch, name):
    entry = CATALOGUE[name]
    shrink(monkeypatch, name, entry.steps and 600, min(entry.series, 3), keep=entry.keep and 500)
    frame = dated(VALUES[:, : entry.series], entry.start, f"{entry.hourly_means_of or entry.minutes}min")
    if entry.file.endswith(".h5"):
        frame.to_hdf(put(name, entry.file, b""), key="t", mode="w")
    elif entry.file.endswith(".npz"):
        put(name, entry.file, npz(np.stack([VALUES, VALUES + 1, VALUES + 2], axis=-1)))
    elif name in ("Solar-Energy", "Electricity336"):
        put(name, entry.file, gzip.compress(BARE.encode()) if entry.file.endswith(".gz") else BARE)
    else:
        put(name, entry.file, frame.to_csv(sep="\t" if entry.file.endswith(".tsv") else ","))
    panel = open_table(name)
    expected = VALUES.reshape(100, 6, 3).mean(axis=1) if name == "Solar-Energy" else frame[: entry.keep and 500]
    np.testing.assert_allclose(panel.values[0], expected, rtol=1e-6)
    assert panel.observed.all()
    assert panel.times[0] == np.datetime64(entry.start)
    assert panel.clock.sizes == ((53, 1) if name == "Illness" else (entry.slots, 7))
    np.testing.assert_array_equal(panel.calendar, panel.clock.calendar(panel.times))
    script = Path(__file__).parents[2] / "scripts/data_preparation" / name / "generate_training_data.py"
    assert f'["prepare", "{name}",' in script.read_text()


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("METR-LA.csv", SPEEDS.rename_axis(None).to_csv()),
        ("metr-la.csv", ("Speeds;;;\r\n\r\n" + SPEEDS.to_csv(sep=";", decimal=",")).encode("utf-16")),
        ("METR-LA.csv", "\ufeff" + SPEEDS[::-1].to_csv(lineterminator="\n").replace("\n", ",\r\n") + ",,,\r\n"),
        ("METR-LA.csv", SPEEDS.to_csv(date_format="%d/%m/%Y %H:%M").replace("\n", "\n,,,\n", 9)),
        ("speeds.csv.gz", gzip.compress(CSV.encode())),
        ("METR-LA.txt.gz", BARE),
        ("METR-LA.txt", BARE.replace(",", "  ")),
        ("METR-LA.npz", npz(VALUES)),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_any_form_gives_the_same_table(file, content):
    put("METR-LA", file, content)
    put("METR-LA", "graph_sensor_locations.csv", "index,sensor_id\n")
    panel = open_table("METR-LA")
    np.testing.assert_array_equal(panel.values[0], VALUES)
    np.testing.assert_array_equal(panel.times, SPEEDS.index)
    assert panel.series == (["700", "701", "702"] if ".csv" in file else ["0", "1", "2"])


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.csv", CSV[: CSV.index("\n", 9000) + 1], r"has 2\d\d steps, but METR-LA has 600"),
        ("a.csv", CSV[: CSV.rindex(",")], "line 601 has too few cells"),
        ("a.csv", SPEEDS.iloc[:, :2].to_csv(), "has 2 series, but METR-LA has 3"),
        ("a.csv", CSV.replace("00:10:00,", "00:10:00,#", 1), "line 4: column '700' .* '#0.25' .*Correct it: "),
        ("a.csv", CSV.replace("2012-03-01 00:10", "2012-13-01 00:10"), "line 4: '2012-13-01.* is not a time"),
        ("a.csv", dated(VALUES, "2012-03-01", "h").to_csv(), "not 5 minutes apart"),
        ("a.csv", "<html>\n<p>Not found</p>\n</html>", "no rows of data.* whole copy"),
        ("a.csv", "", "no rows of data"),
        ("a.txt.gz", gzip.compress(BARE.encode())[:900], "damaged"),
        ("a.npz", npz(VALUES)[:-100], "whole copy"),
        ("a.npz", npz(VALUES[0]), r"its shape is \(3,\)"),
        ("a.npz", npz(VALUES.astype(object)), "Object arrays cannot be loaded"),
        ("a.npz", npz(VALUES * np.nan), "only gaps"),
        ("a.h5", b"\x89HDF", "whole copy"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, file, content, message):
    path = put("METR-LA", file, content)
    with pytest.raises(UserError, match=message) as caught:
        open_table("METR-LA")
    assert str(path) in str(caught.value)
    assert {path.name for path in (tmp_path / "METR-LA").iterdir()} <= {".lock"}


def test_two_unnamed_files_are_not_guessed_between():
    put("METR-LA", "a.csv", CSV)
    put("METR-LA", "b.csv", CSV)
    with pytest.raises(UserError, match=r"Cannot tell which file .* a\.csv, b\.csv"):
        open_table("METR-LA")


@given(
    arrays(np.float32, (40, 3), elements=st.floats(-1e6, 1e6, width=32) | st.just(np.nan)),
    st.sampled_from(",;\t|"),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M"]),
    st.booleans(),
)
def test_text_gives_back_what_was_written(monkeypatch, values, delimiter, date_format, header):
    shrink(monkeypatch, "ExchangeRate", steps=40)
    values[0] = 1
    frame = dated(values, "2020-01-05", "D")
    put("ExchangeRate", "rates.csv", frame.to_csv(sep=delimiter, date_format=date_format, header=header))
    panel = open_table("ExchangeRate")
    np.testing.assert_array_equal(panel.values[0], values)
    np.testing.assert_array_equal(panel.times, frame.index)


def test_a_gap_in_the_first_cell_does_not_make_a_header(monkeypatch):
    shrink(monkeypatch, "METR-LA", steps=3, series=2)
    put("METR-LA", "a.csv", ",2\n3,4\n5,6\n")
    np.testing.assert_array_equal(open_table("METR-LA").values[0], [[np.nan, 2], [3, 4], [5, 6]])


def test_pems_counts_both_cycles_from_row_0(monkeypatch):
    shrink(monkeypatch, "PEMS03", 2100)
    put("PEMS03", "PEMS03.npz", npz(readings(2100)))
    panel = open_table("PEMS03")
    np.testing.assert_array_equal(panel.calendar, positions(2100, 288))
    assert panel.clock.first_weekday == 5  # a Saturday


@pytest.mark.parametrize(("name", "slot"), [("Electricity", 0), ("Traffic", 2)])
def test_a_start_after_midnight_follows_the_release(monkeypatch, name, slot):
    shrink(monkeypatch, name)
    put(name, f"{name}.csv", dated(VALUES, "2016-07-01 02:00", "h").to_csv())
    assert open_table(name).calendar[[0, 21, 22]].tolist() == [[slot, 4], [slot + 21, 4], [(slot + 22) % 24, 5]]


@pytest.mark.parametrize(("name", "freq", "slot"), [("PEMS-BAY", "5min", 22), ("Weather", "10min", 10)])
def test_skipped_times_add_no_rows(monkeypatch, name, freq, slot):
    shrink(monkeypatch, name, 588)
    frame = dated(VALUES, "2017-03-12", freq)
    put(name, f"{name}.csv", frame.drop(frame.index[10:22]).to_csv())
    panel = open_table(name)
    assert (panel.steps, panel.calendar[10, 0], panel.times[10]) == (588, slot, frame.index[22])


def test_a_reservoirs_missing_hours_are_gaps():
    rows = ["datetime\tvalue", "2018-06-30 22:30:00\t0", "2018-06-30 23:30:00\t", "2018-07-01 00:30:00\t7"]
    put("Vasona", "reservoir_stor_4011_sof24.tsv", "\n".join([*rows, "2018-07-01 03:30:00\t9"]))
    panel = open_table("Vasona")
    np.testing.assert_array_equal(panel.values[0, :, 0], [0, np.nan, 7, np.nan, np.nan, 9])
    np.testing.assert_array_equal(panel.times, pd.date_range("2018-06-30 22:30", periods=6, freq="h"))


def test_regular_settings_are_the_releases():
    assert list(get_regular_settings("PEMS-BAY").values()) == [12, 12, [0.7, 0.1, 0.2], False, True, 0.0]
    np.testing.assert_equal(list(get_regular_settings("ETTm2").values()), [336, 336, [0.6, 0.2, 0.2], 1, 0, np.nan])
    with pytest.raises(UserError, match="Did you mean ETTh1"):
        get_regular_settings("etth1")


def test_real_pems08(real_data):
    shutil.copytree(real_data / "PEMS08", raw_dir("PEMS08"))
    panel = open_table("PEMS08")
    np.testing.assert_array_equal(panel.values, np.load(real_data / "PEMS08/PEMS08.npz")["data"][None, ..., 0])
    np.testing.assert_array_equal(panel.calendar, positions(17856, 288))
    assert panel.observed.all() and (panel.values == 0).any()
    assert (panel.clock.first_weekday, panel.graph[9, 153], panel.graph[153, 9]) == (4, 1, 1)


def test_real_etth1_is_the_official_file(real_data, caplog):
    shutil.copytree(real_data / "ETTh1", raw_dir("ETTh1"))
    panel, frame = open_table("ETTh1"), pd.read_csv(real_data / "ETTh1/ETTh1.csv", index_col=0, nrows=14400)
    np.testing.assert_array_equal(panel.values[0], frame.to_numpy(np.float32))
    assert (panel.series, panel.calendar[0].tolist()) == (list(frame), [0, 4])
    assert "differs" not in caplog.text


def test_real_pems04_excerpt_is_too_short_but_reads(real_data, monkeypatch):
    shutil.copytree(real_data / "PEMS04-excerpt", raw_dir("PEMS04"))
    with pytest.raises(UserError, match="694 steps, but PEMS04 has 16,992"):
        open_table("PEMS04")
    shrink(monkeypatch, "PEMS04", 694, 307)
    panel = open_table("PEMS04")
    np.testing.assert_array_equal(panel.values[0], np.load(raw_dir("PEMS04") / "PEMS04.npz")["data"][..., 0])
    assert panel.graph.sum() == 680
