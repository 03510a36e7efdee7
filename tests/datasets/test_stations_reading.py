"""What the readers make of station files and DataFrames."""

import gzip
import io
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sensorcast.errors import UserError
from sensorcast.reading.stations import VARIABLES, KnownStations, Selection, find_stations, read_stations

HEADER = "DATE,LONGITUDE,LATITUDE,TMP,DEW,WND_ANGLE,WND_RATE,SLP,MASK,TIME_DIFF"
ROWS = [
    "2020-02-28 22:00:00,5.25,52.5,-1.5,-3.0,210.0,4.0,1007.5,[1 1 1 1 1],0",
    "2020-02-28 23:00:00,5.25,52.5,0.0,-2.5,210.0,0.0,1008.0,[1 1 0 1 1],0",
    "2020-02-29 00:00:00,5.25,52.5,0.5,-2.0,360.0,2.5,999.5,[0 1 1 1 0],0",
    "2020-02-29 01:00:00,5.25,52.5,1.0,-1.5,10.0,3.0,1009.0,[1 1 1 1 1],0",
]
CLEAN = "\n".join([HEADER, *ROWS, ""])
ISD = """\
2019 12 31 22   -56  -111 10234   270    31     0     0 -9999
2019 12 31 23 -9999  -100 10230     0     0 -9999 -9999 -9999
2020 01 01 02    15     0 -9999   360   103     4     0 -9999
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="06260099999.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_stations(tmp_path / name)

    return read


def dated(form):
    times = [datetime(2020, 2, 28, 22) + timedelta(hours=hour) for hour in range(4)]
    return "\n".join([HEADER, *(form(time) + row[19:] for time, row in zip(times, ROWS, strict=True))])


def test_a_single_csv_keeps_filled_values_and_masks_them(read):
    panel = read(CLEAN)
    values, observed = panel.block(0)
    assert (list(panel.schema.sites), panel.series) == (["06260099999"], VARIABLES)
    assert panel.times[[0, -1]].tolist() == [datetime(2020, 2, 28, 22), datetime(2020, 2, 29, 1)]
    assert values[1:3].tolist() == [[0, -2.5, 210, 0, 1008], [0.5, -2, 360, 2.5, 999.5]]
    assert np.argwhere(~observed).tolist() == [[1, 2], [2, 0], [2, 4]]
    assert_array_equal(panel.coordinates, [[52.5, 5.25, np.nan]])


SAVED = {
    "gzip under a plain name": gzip.compress(CLEAN.encode()),
    "mark and Windows line ends": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows title": f"Météo De Bilt, in °C\n\n{CLEAN}".encode("cp1252"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace(",", ";").replace(".", ",").replace(";100", ";1.00"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "names": CLEAN.replace(HEADER, HEADER.title().replace("_", " ").replace(",", " , ")),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,,,,,\n"),
    "out of order and repeated": "\n".join([HEADER, *ROWS[::-1], ROWS[1]]),
    "first coordinate blank": CLEAN.replace("5.25", "", 1),
    "day first": dated(lambda time: f"{time:%d/%m/%Y %H:%M}"),
    "month first": dated(lambda time: f"{time:%m/%d/%Y %I:%M %p}"),
    "offset": dated(lambda time: f"{time + timedelta(hours=5.5):%Y-%m-%dT%H:%M}+05:30"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_saved_another_way_reads_as_the_clean_one(read, form):
    assert read(SAVED[form]).fingerprint == read(CLEAN).fingerprint


@pytest.mark.parametrize("cell", ["", "NA", "nan", "-9999"])
def test_blanks_and_markers_are_gaps(read, caplog, cell):
    values, observed = read(CLEAN.replace("-3.0", cell)).block(0)
    assert np.isnan(values[0, 1])
    assert observed[0].tolist() == [True, False, True, True, True]
    assert ("line 2: DEW is -9999" in caplog.text) == (cell == "-9999")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-2.5", "cold", r"line 3: column 'DEW' should hold numbers, but has 'cold' \(1 cell\)\. Correct it: write"),
        ("2020-02-29 00", "2020-02-30 00", "line 4: '2020-02-30 00:00:00' is not a time"),
        ("2020-02-29 00", "2201-02-28 00", "line 4: 2201-02-28 00:00:00 is outside the years"),
        ("2020-02-29 00", "2002-02-28 00", "line 4: 2002-02-28 00:00:00 is years away"),
        ("01:00:00", "01:30:00", "line 5: .* is not on the hour"),
        ("01:00:00", "00:00:00", "line 4 and .*line 5 are for the same hour, but DEW"),
        ("[1 1 0 1 1]", "[1 1 0]", "line 3: MASK"),
        (",3.0,1009.0,[1 1 1 1 1],0", "", "line 5 has too few cells"),
        ("TIME_DIFF", "TMP", "has two columns for TMP"),
        ("\n".join(ROWS), "", "has no rows"),
    ],
)
def test_a_fault_is_named_with_its_file_line_and_cause(read, old, new, message):
    with pytest.raises(UserError, match=rf"06260099999\.csv,? {message}"):
        read(CLEAN.replace(old, new))


def test_dates_that_read_both_ways_are_refused(read):
    with pytest.raises(UserError, match=r"csv: Dates such as .* day or the month first\. Correct it"):
        read(dated(lambda time: f"01/02/2020 {time:%H:%M}"))


def test_several_stations_in_one_file_are_not_merged(read):
    panel = read("\n".join([f"station,{HEADER}", f"007,{ROWS[0]}", f"7,{ROWS[1]}"]))
    assert (panel.schema.sites, panel.spans.tolist()) == (("007", "7"), [[0, 1], [1, 2]])


def test_a_column_that_is_not_read_is_named(read, caplog):
    assert read(CLEAN.replace("TIME_DIFF", "PRCP")).fingerprint == read(CLEAN).fingerprint
    assert caplog.text.count("Left out") == caplog.text.count("'PRCP'") == 1


def test_a_station_may_lack_variables_beside_one_that_has_them(read, tmp_path):
    (tmp_path / "bare.csv").write_text("time,TMP\n2020-02-28 23:00,4.5\n")
    read(CLEAN)
    panel = find_stations([tmp_path])
    assert panel.schema.sites == ("06260099999", "bare")
    assert np.argwhere(panel.block(1)[1]).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("name", "place", "wanted"),
    [("today", (52.5, 5.25), "mine"), ("today", (np.nan, np.nan), "mine"), ("today", (40, 5.25), "today")],
)
def test_a_lone_file_is_the_runs_only_station_unless_it_lies_elsewhere(tmp_path, name, place, wanted):
    (tmp_path / f"{name}.csv").write_text(CLEAN)
    known = KnownStations(["mine"], np.array([[*place, 0]]))
    assert find_stations([tmp_path / f"{name}.csv"], known=known).schema.sites == (wanted,)


@pytest.mark.parametrize(("name", "pack"), [("724673-93009-2020", bytes), ("724673-93009-2020.gz", gzip.compress)])
def test_isd_lite_units_calm_and_missing_hours(read, tmp_path, name, pack):
    (tmp_path / "isd-history.csv").write_text("USAF,WBAN,LAT,LON,ELEV(M)\n724673,93009,+39.25,-106.5,+3028.0\n")
    panel, nan = read(pack(ISD.encode()), name), np.nan
    wanted = np.float32(
        [[-5.6, -11.1, 270, 3.1, 1023.4], [nan, -10, nan, 0, 1023], [nan] * 5, [nan] * 5, [1.5, 0, 360, 10.3, nan]]
    )
    assert_array_equal(panel.block(0)[0], wanted)
    assert_array_equal(panel.block(0)[1], ~np.isnan(wanted))
    assert panel.times[0] == np.datetime64("2019-12-31T22")
    assert (list(panel.schema.sites), panel.coordinates.tolist()) == (["724673-93009"], [[39.25, -106.5, 3028]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("10230", "", "line 2 has too"),
        ("01 01", "02 30", "line 3: there is no"),
        ("2020", "2201", "line 3: 2201"),
    ],
)
def test_a_bad_isd_lite_row_is_named(read, old, new, message):
    with pytest.raises(UserError, match=f"724673-93009-2020, {message}"):
        read(ISD.replace(old, new), "724673-93009-2020")


def test_other_tables_are_not_stations(read, tmp_path):
    rows = "".join(f"2020-01-01 00:00,a,{name},1\n" for name in VARIABLES)
    with pytest.raises(UserError, match="has no station files"):
        read("timestamp,station,series,forecast\n" + rows, "forecast.csv")
    (tmp_path / "table.csv").write_text("date,TMP,load\n2020-01-01 00:00,1,2\n")
    assert find_stations([tmp_path]) is None
    assert find_stations([tmp_path / "absent"]) is None
    (tmp_path / "table.csv").unlink()
    read(CLEAN)
    assert find_stations([tmp_path]).schema.sites == ("06260099999",)


@pytest.fixture
def frame():
    one = pd.read_csv(io.StringIO(CLEAN), parse_dates=["DATE"])
    return pd.concat([one.assign(station="7"), one[1:].assign(station="8", TMP=9.0, LATITUDE=40.0)])


FRAMES = {
    "as it is": lambda frame: frame,
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0).iloc[:, ::-1],
    "names": lambda frame: frame.rename(columns={"station": "Station ID", "DATE": " time", "WND_RATE": "wnd rate"}),
    "id and any time column": lambda frame: frame.rename(columns={"station": "id", "DATE": "valid"}),
    "index": lambda frame: frame.set_index(["station", "DATE"]),
    "unnamed index": lambda frame: frame.set_index("DATE").rename_axis(None),
    "index and column": lambda frame: frame.set_index("DATE", drop=False),
    "text": lambda frame: frame.astype(str),
    "nullable": lambda frame: frame.convert_dtypes(),
    "float ids": lambda frame: frame.astype({"station": float}),
    "categories": lambda frame: frame.astype({"station": pd.CategoricalDtype(["9", "8", "7"])}),
    "zone": lambda frame: frame.assign(DATE=frame["DATE"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
}


@pytest.mark.parametrize("form", FRAMES)
def test_a_frame_gives_the_panel_of_the_same_files(frame, tmp_path, form):
    for station, rows in frame.groupby("station"):
        rows.to_csv(tmp_path / f"{station}.csv", index=False)
    panel = find_stations(FRAMES[form](frame))
    assert panel.fingerprint == read_stations(tmp_path).fingerprint
    assert (list(panel.schema.sites), panel.spans.tolist()) == (["7", "8"], [[0, 4], [1, 4]])


def test_a_frame_needs_no_mask_or_coordinates(frame):
    bare = frame[["station", "DATE", *VARIABLES]].assign(DEW=pd.array([None, *range(6)], "Int64"), elevation=12)
    panel = find_stations(bare)
    assert np.argwhere(~panel.block(0)[1]).tolist() == [[0, 1]]
    assert_array_equal(panel.coordinates[0], [np.nan, np.nan, 12])


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("TMP", "warm", "row 6: column 'TMP' .* 'warm'"),
        ("station", None, "row 6: the station is blank"),
        ("DATE", None, "row 6: '' is not a time"),
        ("DATE", datetime(2201, 1, 1), "row 6: 2201-01-01 00:00:00 is outside"),
        ("DATE", datetime(2020, 2, 29, 1), "row 6 and The DataFrame, row 7 are for the same hour"),
    ],
)
def test_a_fault_in_a_frame_is_named_by_row(frame, column, cell, message):
    cells = frame[column].tolist()
    with pytest.raises(UserError, match=message):
        find_stations(frame.assign(**{column: [*cells[:5], cell, *cells[6:]]}))


def test_a_frame_is_stations_only_if_its_columns_say_so(frame):
    assert find_stations(frame.drop(columns="station")) is None
    assert find_stations(frame.drop(columns="DATE")) is None
    assert find_stations(frame.rename(columns={"SLP": "load"})) is None
    assert not find_stations(frame.drop(columns="SLP")).observed[..., 4].any()
    assert find_stations(frame, Selection(box="30,45,0,10")).schema.sites == ("8",)


def test_real_weather5k_agrees_with_pandas(real_data):
    panel = read_stations(real_data / "Weather5K-NL")
    table = pd.read_csv(real_data / "Weather5K-NL/global_weather_stations/06260099999.csv.gz", parse_dates=["DATE"])
    values, observed = panel.block(list(panel.schema.sites).index("06260099999"))
    assert_array_equal(panel.times, table["DATE"])
    assert_array_equal(values, table[VARIABLES].to_numpy(np.float32))
    assert_array_equal(observed, [[flag == "1" for flag in mask[1:-1].split()] for mask in table["MASK"]])
    assert panel.official_thresholds.shape == (22, 5, 8)
    assert np.isfinite(panel.coordinates).all()


def test_real_isd_lite_agrees_with_pandas(real_data):
    panel = read_stations(real_data / "ISD-Lite")
    site = list(panel.schema.sites).index("724673-93009")
    files = (real_data / "ISD-Lite").glob("724673-93009-*")
    table = pd.concat(pd.read_csv(file, sep=r"\s+", header=None, na_values=[-9999]) for file in files)
    table.index = pd.to_datetime(table[[0, 1, 2, 3]].set_axis(["year", "month", "day", "hour"], axis=1))
    wanted = (table[[4, 5, 8, 6]] / 10).reindex(panel.times).to_numpy(np.float32)
    assert_array_equal(panel.block(site)[0][:, [0, 1, 3, 4]], wanted)
    assert len(list(panel.schema.sites)) == 7
    assert panel.coordinates[site] == pytest.approx([39.2, -106.3, 3028], rel=0.01)
