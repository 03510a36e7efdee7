"""Choosing stations, and preparing, resuming and reopening their store."""

import errno
import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sensorcast.data.statistics import PERCENTILES
from sensorcast.datasets.opening import open_data
from sensorcast.datasets.stations.arrays import StationArrays
from sensorcast.datasets.stations.prepare import open_store
from sensorcast.datasets.stations.sets import DUTCH_IDS, open_stations, prepare_stations
from sensorcast.datasets.stations.synthetic import station_ids, write_stations, write_store
from sensorcast.errors import UserError
from sensorcast.reading.stations import VARIABLES, Selection, read_stations
from sensorcast.reading.stations.formats import FormatFile

IDS = station_ids(3)
PLACES = {"cairo": (30, 31), "fiji": (-18, 178), "lima": (-12, -77), "oslo": (60, 11), "samoa": (-14, -172)}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return write_stations(tmp_path_factory.mktemp("generated"), 3, first_year=2021, years=2)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("SENSORCAST_DATA", str(tmp_path / "datasets"))
    return tmp_path / "datasets"


@pytest.fixture
def raw(generated, data):
    return shutil.copytree(generated, data / "raw_data" / "Weather5K")


@pytest.fixture
def parsed(monkeypatch):
    """The ids of the station files that have been parsed."""
    ids = []
    read = FormatFile.read
    monkeypatch.setattr(FormatFile, "read", lambda self: ids.append(Path(self.file.label).stem) or read(self))
    return ids


def csv_of(raw, station):
    return raw / "global_weather_stations" / f"{station}.csv"


def set_cell(file, line, column, text):
    lines = file.read_text().splitlines()
    cells = lines[line - 1].split(",")
    cells[lines[0].split(",").index(column)] = text
    lines[line - 1] = ",".join(cells)
    file.write_text("\n".join(lines))


def assert_same(one, other):
    assert (one.fingerprint, list(one.schema.sites)) == (other.fingerprint, list(other.schema.sites))
    for name in ("values", "observed", "times", "positions"):
        assert_array_equal(getattr(one, name), getattr(other, name))
    assert_array_equal(one.coordinates, other.coordinates)


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize("zipped", [False, True])
def test_folder_zip_plain_and_gzip_give_the_same_store(generated, raw, tmp_path, gzipped, zipped):
    for file in [csv_of(raw, station) for station in IDS if gzipped]:
        file.with_suffix(".csv.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
        file.unlink()
    if zipped:
        shutil.move(shutil.make_archive(tmp_path / "WEATHER-5K", "zip", raw.parent, raw.name), raw.parent)
        shutil.rmtree(raw)
        raw.mkdir()
        shutil.move(raw.parent / "WEATHER-5K.zip", raw)
    panel = open_stations("Weather5K")
    assert_same(panel, read_stations(generated))
    assert isinstance(panel.values, np.memmap)
    assert panel.synthetic


def test_statistics_cover_the_observed_values_of_the_training_years(raw):
    table = pd.read_csv(csv_of(raw, IDS[1]))
    observed = table["MASK"].str.strip("[]").str.split(expand=True).to_numpy() == "1"
    training = table[VARIABLES].where(observed)[table["DATE"] < "2022"]
    summary = open_stations("Weather5K").summary
    assert summary.stop == 8760
    assert_allclose(summary.moments[1], [training.count(), training.mean(), training.var(ddof=0) * training.count()])
    assert_allclose(summary.thresholds[1], training.quantile(np.divide(PERCENTILES, 100)).T, rtol=1e-5)


def test_a_bad_file_is_named_and_finished_stations_are_kept(generated, raw, data, parsed):
    set_cell(csv_of(raw, IDS[2]), 1000, "SLP", "high")
    with pytest.raises(UserError, match=rf"{IDS[2]}\.csv, line 1000: column 'SLP' .* 'high'"):
        prepare_stations("Weather5K")
    with pytest.raises(UserError, match="no finished copy is there"):
        open_store(data / "Weather5K")
    shutil.copy(csv_of(generated, IDS[2]), csv_of(raw, IDS[2]))
    parsed.clear()
    panel = open_stations("Weather5K")
    assert parsed == [IDS[2]]
    assert_same(panel, read_stations(generated))


def test_a_cut_off_download_is_named(raw):
    file = csv_of(raw, IDS[0])
    file.write_bytes(gzip.compress(file.read_bytes(), 1)[:-100])
    with pytest.raises(UserError, match=rf"Cannot read .*{IDS[0]}\.csv"):
        prepare_stations("Weather5K")


def test_only_changed_files_are_read_again_and_an_open_panel_is_left_alone(generated, raw, data, parsed):
    before = open_stations("Weather5K")
    parsed.clear()
    assert open_stations("Weather5K").fingerprint == before.fingerprint
    set_cell(csv_of(raw, IDS[1]), 2, "TMP", "55.5")
    after = open_stations("Weather5K")
    assert parsed == [IDS[1]]
    assert after.block(1)[0][0, 0] == 55.5
    assert after.fingerprint != before.fingerprint
    assert_same(before, read_stations(generated))
    assert len(list((data / "Weather5K").glob("grid-*"))) == 1


def test_the_years_grow_and_shrink_with_the_stations(raw):
    earlier = write_stations(raw.parent / "earlier", 1, first_year=2019, years=1)
    shutil.copy(csv_of(earlier, IDS[0]), csv_of(raw, "Z"))
    panel = open_stations("Weather5K")
    assert panel.values.shape == (4, 4 * 8784, 5)
    assert_same(panel, read_stations(raw))
    csv_of(raw, "Z").unlink()
    assert open_stations("Weather5K").values.shape == (3, 2 * 8784, 5)


@pytest.mark.parametrize("file", ["values.npy", "coordinates.npy"])
def test_a_damaged_store_is_rebuilt(raw, data, file):
    prepare_stations("Weather5K")
    path = next((data / "Weather5K").glob(f"grid-*/{file}"))
    path.write_bytes(b"" if file == "values.npy" else path.read_bytes()[:-8] + bytes(8))
    assert_same(open_stations("Weather5K"), read_stations(raw))


def test_a_full_disk_gives_one_message_and_keeps_the_old_store(raw, data, monkeypatch):
    def put(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = open_stations("Weather5K").fingerprint
    set_cell(csv_of(raw, IDS[1]), 2, "TMP", "55.5")
    monkeypatch.setattr(StationArrays, "put", put)
    with pytest.raises(UserError, match="Weather5K: No space left on device"):
        open_stations("Weather5K")
    assert open_store(data / "Weather5K").fingerprint == before


@pytest.mark.parametrize("file", ["manifest.json", "source.json", "grid-0123abcd/values.npy"])
def test_files_that_it_did_not_write_stay(raw, data, file):
    path = data / "Weather5K" / file
    path.parent.mkdir(parents=True)
    path.write_text('{"mine": true}')
    if file.endswith(".json"):
        with pytest.raises(UserError, match=f"{file} is in the way"):
            prepare_stations("Weather5K", source=raw)
    else:
        prepare_stations("Weather5K", source=raw)
    assert path.read_text() == '{"mine": true}'


def test_a_set_in_one_long_table_is_parsed_once(data, parsed):
    with pytest.raises(UserError, match=r"Put stations\.parquet, a table with .* in .*raw_data.Brazil"):
        open_data("Brazil")
    times = pd.date_range("2022-12-31", periods=48, freq="h")
    table = pd.DataFrame({"station": ["A1"] * 48 + ["A2"] * 48, "time": [*times, *times], "TMP": np.arange(96) / 4})
    file = data / "raw_data/Brazil/stations.parquet"
    file.parent.mkdir(parents=True)
    table.to_parquet(file)
    open_data("Brazil")
    panel = open_data("Brazil")
    assert (parsed, panel.summary.stop) == (["stations"], 24)
    assert_same(panel, read_stations(table))
    assert open_data("Brazil", selection=Selection(count=1)).schema.sites == ("A2",)
    table[:48].to_parquet(file)
    assert open_data("Brazil").schema.sites == ("A1",)


def test_a_large_folder_of_ones_own_goes_through_a_store_that_outlives_it(generated, raw, monkeypatch):
    monkeypatch.setattr("sensorcast.datasets.stations.sets.STORE_FROM_BYTES", 1000)
    assert isinstance(open_data("mine", raw).values, np.memmap)
    shutil.rmtree(raw)
    assert_same(open_data("mine", raw), read_stations(generated))


def test_a_given_source_is_remembered_and_the_store_outlives_it(raw, tmp_path):
    elsewhere = write_stations(tmp_path / "elsewhere", 1, first_year=2021, years=1, seed=1)
    wanted = read_stations(elsewhere)
    prepare_stations("Weather5K", source=elsewhere)
    assert_same(open_stations("Weather5K"), wanted)
    shutil.rmtree(elsewhere)
    shutil.rmtree(raw)
    assert_same(open_stations("Weather5K"), wanted)


def test_absent_raw_files_say_where_to_put_them(data):
    with pytest.raises(UserError, match=r"raw_data.Weather5K-NL, or give --source"):
        open_stations("Weather5K-NL")


def test_the_dutch_set_is_taken_from_the_full_one_by_id(raw):
    with pytest.raises(UserError, match="lacks 22 of the stations"):
        open_stations("Weather5K-NL")
    day = "\n".join(csv_of(raw, IDS[0]).read_text().splitlines()[:25])
    for station in DUTCH_IDS:
        csv_of(raw, station).write_text(day)
    assert list(open_stations("Weather5K-NL").schema.sites) == sorted(DUTCH_IDS)


def test_a_selection_has_its_own_store_and_official_thresholds(raw):
    listed = {f"{one}.csv": np.full((5, 8), number).tolist() for number, one in enumerate(IDS)}
    (raw / "percentile.json").write_text(json.dumps(listed))
    whole, part = prepare_stations("Weather5K"), prepare_stations("Weather5K", Selection(ids=[IDS[2]]))
    assert (list(open_store(whole).schema.sites), list(open_store(part).schema.sites)) == (IDS, [IDS[2]])
    assert_array_equal(open_store(part).values[0], open_store(whole).values[2])
    assert_array_equal(open_store(part).official_thresholds, np.full((1, 5, 8), 2))


def test_too_many_station_years_for_memory_are_refused(generated, monkeypatch):
    monkeypatch.setattr("sensorcast.reading.stations.panel.MAX_MEMORY_YEARS", 5)
    with pytest.raises(UserError, match="3 stations over 2021 to 2022"):
        read_stations(generated)


def test_a_generated_store_holds_what_generated_files_do(generated, tmp_path):
    assert_same(open_store(write_store(tmp_path, 3, years=2, first_year=2021)), read_stations(generated))


def choose(**choice):
    return Selection(**choice).choose(list(PLACES), {one: np.array([*place, 0]) for one, place in PLACES.items()})


@pytest.mark.parametrize(
    ("choice", "wanted"),
    [
        ({"ids": ["oslo", "cairo", "oslo"]}, ["cairo", "oslo"]),
        ({"ids": "lima"}, ["lima"]),
        ({"count": 2}, ["fiji", "oslo"]),
        ({"count": 5}, list(PLACES)),
        ({"box": "africa"}, ["cairo"]),
        ({"box": "south-america"}, ["lima"]),
        ({"box": "30, 60, 11, 31"}, ["cairo", "oslo"]),
        ({"box": (-20, 0, 170, -170)}, ["fiji", "samoa"]),
        ({"box": (-90, 0, -180, 180), "count": 1}, ["lima"]),
    ],
)
def test_selection(choice, wanted):
    assert choose(**choice) == wanted


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"ids": ["osloo"]}, "Did you mean oslo"),
        ({"ids": []}, "empty"),
        ({"count": 0}, "from 1 up"),
        ({"count": 6}, "6 stations from 5"),
        ({"box": "Afrika"}, "Did you mean Africa"),
        ({"box": "60,30,0,10"}, "south below north"),
        ({"box": "80,90,0,10"}, "Widen the box"),
    ],
)
def test_a_wrong_selection_is_explained(choice, message):
    with pytest.raises(UserError, match=message):
        choose(**choice)


def test_real_long_records(real_data, data):
    panel = open_stations("LongRecords", source=real_data / "LongRecords")
    table = pd.read_parquet(real_data / "LongRecords/stations.parquet").query("station == 'Mauna Loa'")
    values, _ = panel.block(panel.schema.sites.index("Mauna Loa"))
    assert_array_equal(values, table.set_index("time")[VARIABLES].reindex(panel.times))
    assert (len(panel.schema.sites), panel.times[panel.summary.stop]) == (6, np.datetime64("2014-01-01"))


def test_real_dutch_set(real_data, data):
    source = real_data / "Weather5K-NL"
    panel = open_stations("Weather5K-NL", source=source)
    assert list(panel.schema.sites) == list(DUTCH_IDS)
    assert (panel.steps, panel.times[panel.summary.stop]) == (87648, np.datetime64("2022-01-01"))
    assert list(read_stations(source, Selection(box="50,51,5,6")).schema.sites) == ["06380099999"]  # Maastricht
