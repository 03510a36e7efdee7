"""The formats that agencies publish today. The rows here are made up, in each format's own form."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose

import sensorcast
from sensorcast.errors import UserError
from sensorcast.reading.stations import KnownStations, find_stations, read_stations

GHCNH_COLUMNS = ["temperature", "dew_point_temperature", "wind_direction", "wind_speed", "sea_level_pressure"]


def ghcnh(rows, quality="1", source="223"):
    """Each row is a time and the five variables. The codes are those of its temperature."""
    table = pd.DataFrame(rows, columns=["DATE", *GHCNH_COLUMNS])
    for name in GHCNH_COLUMNS:
        table[f"{name}_Quality_Code"] = quality if name == "temperature" else "1"
        table[f"{name}_Source_Code"] = source
    place = {"LATITUDE": 41.5, "LONGITUDE": -90.5, "ELEVATION": 180.0}
    return table.assign(STATION="USW00012345", temperature_Source_Station_ID="ICAO-KXYZ", **place)


# One station's weather at 06:00 and 07:00, as each format would write it.
WEATHER = [[10, 5, 270, 5.1, 1012.5], [-5, -10, nan, 0, 1013]]
GHCNH = ghcnh([["2024-03-01T05:53:00", *WEATHER[0]], ["2024-03-01T06:53:00", -5, -10, 999, 0, 1013]])
OLD_GHCNH = GHCNH.drop(columns="DATE").rename(columns={"STATION": "Station_ID", "LATITUDE": "Latitude"})
OLD_GHCNH = OLD_GHCNH.assign(Year=2024, Month="03", Day="01", Hour=["05", "06"], Minute=53)
ISD = """\
"STATION","DATE","SOURCE","LATITUDE","LONGITUDE","REPORT_TYPE","CALL_SIGN","WND","TMP","DEW","SLP","MA1"
"72000012345","2024-03-01T05:53:00","7","41.5","-90.5","FM-15","KXYZ ","270,5,N,0051,5","+0100,5","+0050,5","10125,5",
"72000012345","2024-03-01T05:59:00","O","41.5","-90.5","SOD  ","KXYZ ","999,9,9,9999,9","+9999,9","+9999,9","99999,9",
"72000012345","2024-03-01T06:53:00","7","41.5","-90.5","FM-15","KXYZ ","999,9,C,0000,5","-0050,5","-0100,5","10130,5",
"""
ASOS = """\
station,valid,tmpf,dwpf,drct,sknt,p01i,alti,mslp
XYZ,2024-03-01 05:53,50.00,41.00,270.00,10.00,T,29.90,1012.50
XYZ,2024-03-01 06:20,M,M,M,M,M,M,M
XYZ,2024-03-01 06:53,23.00,14.00,0.00,0.00,0.00,29.92,1013.00
"""
METRIC_ASOS = """\
station\tvalid\tlon\tlat\ttmpc\tdwpc\tdrct\tsped\tmslp
XYZ\t2024-03-01 05:53\t-90.51\t41.51\t10.00\t5.00\t270.00\t11.50\t1012.50
XYZ\t2024-03-01 06:53\t-90.51\t41.51\t-5.00\t-10.00\tnull\t0.00\t1013.00
"""
LOCAL_ASOS = "#DEBUG: Format Typ    -> comma\n#DEBUG: Time Zone     -> America/Chicago\n" + ASOS
LOCAL_ASOS = LOCAL_ASOS.replace("03-01 05:", "02-29 23:").replace(" 06:", " 00:")
METEOSTAT = """\
year,month,day,hour,temp,temp_source,rhum,rhum_source,wdir,wdir_source,wspd,wspd_source,pres,pres_source
2024,3,1,6,10.0,metar,71,metar,270,metar,18.4,metar,1012.5,metar
2024,3,1,7,-5.0,isd_lite,68,isd_lite,140,dwd_mosmix,0.0,isd_lite,1013.0,metar
2024,3,1,8,-4.0,metno_forecast,60,metno_forecast,150,dwd_mosmix,4.0,dwd_mosmix,1014.0,dwd_mosmix
"""
ISD_LITE = "2024 03 01 06   100    50 10125   270    51 0 0 0\n2024 03 01 07   -50  -100 10130     0     0 0 0 0\n"
NOAA_LIST = "USAF,WBAN,ICAO,LAT,LON,ELEV(M),END\n720000,12345,KXYZ,+41.500,-090.500,+0180.0,20250801\n"
FILES = {
    "GHCNh_USW00012345_2024.psv": (GHCNH.to_csv(sep="|", index=False), "USW00012345"),
    "GHCNh_USW00012345_por.psv": (OLD_GHCNH.to_csv(sep="|", index=False), "USW00012345"),
    "GHCNh_USW00012345_2024.parquet": (GHCNH.astype(str).to_parquet(), "USW00012345"),
    "typed.parquet": (OLD_GHCNH.to_parquet(), "USW00012345"),
    "72000012345.csv": (ISD, "72000012345"),
    "order.csv.gz": (gzip.compress(ISD.encode()), "72000012345"),
    "asos.txt": (ASOS, "XYZ"),
    "retyped.csv": (ASOS.replace("XYZ", " XYZ ", 1).replace("XYZ,2024-03-01 06:53", "xyz,2024-03-01 06:53"), "XYZ"),
    "metric.tsv": (METRIC_ASOS, "XYZ"),
    "local.csv": (LOCAL_ASOS, "XYZ"),
    "72000.csv.gz": (gzip.compress(METEOSTAT.encode()), "72000"),
    "720000-12345-2024": (ISD_LITE, "720000-12345"),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def table(panel, station=None):
    values, observed = panel.block(panel.schema.sites.index(station) if station else 0)
    return pd.DataFrame(np.where(observed, values, nan), panel.times, panel.series)


def run_of(**places):
    return KnownStations([name.replace("_", "-") for name in places], np.array(list(places.values()), float))


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_weather(save, name):
    content, station = FILES[name]
    panel = find_stations([save(content, name)])
    assert panel.schema.sites == (station,)
    assert panel.times.astype(str).tolist() == ["2024-03-01T06:00:00", "2024-03-01T07:00:00"]
    assert_allclose(table(panel), WEATHER, atol=0.06)


@pytest.mark.parametrize("text", [ISD, ASOS, METEOSTAT, GHCNH.to_csv(index=False)], ids=lambda text: text[:12])
def test_so_does_a_frame_of_it(text):
    assert_allclose(table(find_stations(pd.read_csv(io.StringIO(text)))), WEATHER, atol=0.06)


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        ("343", ["", "0", "1", "4", "5", "9", "A", "C"], ["2", "3", "6", "7", "o", "s", "K"]),
        ("223", ["1", "4", "6"], ["2", "3", "5", "f", "1;k"]),
    ],
)
def test_ghcnh_quality_codes_depend_on_the_source(save, source, good, bad):
    times = pd.date_range("2024-03-01", periods=len(good + bad), freq="h")
    rows = ghcnh([[time, *WEATHER[0]] for time in times], good + bad, source)
    panel = read_stations(save(rows.to_csv(sep="|", index=False), "data.psv"))
    assert table(panel)["TMP"].notna().tolist() == [code in good for code in good + bad]
    assert table(panel)["DEW"].notna().all()


@pytest.mark.parametrize("code", "012345679AC")
def test_isd_quality_codes(save, code):
    first_hour = table(read_stations(save(ISD.replace(',5"', f',{code}"').replace("270,5", f"270,{code}"))))
    assert (first_hour.max() > 0).tolist() == [code not in "2367"] * 5


@given(st.lists(st.tuples(st.integers(0, 300), st.booleans()), min_size=1, max_size=20, unique_by=lambda row: row[0]))
def test_each_hour_takes_the_nearest_report_that_has_the_variable(reports):
    start = pd.Timestamp("2023-12-31 22:00")
    rows = [[start + pd.Timedelta(minutes=at), at / 10 if has else nan, 0, 90, 1, 1000] for at, has in reports]
    for time, temperature in table(read_stations(ghcnh(rows)))["TMP"].items():
        hour = (time - start).total_seconds() / 60
        near = sorted((abs(at - hour), at / 10) for at, has in reports if has and hour - 30 <= at < hour + 30)
        assert temperature == pytest.approx(near[0][1] if near else nan, nan_ok=True)


def test_the_nearest_report_may_lie_in_last_years_file_and_a_calm_borrows_no_direction(save, tmp_path):
    for row in (["2023-12-31T23:55", 1, 0, 999, 0, nan], ["2024-01-01T00:10", 2, 0, 90, 3, 1000]):
        save(ghcnh([row]).to_csv(sep="|", index=False), f"GHCNh_USW00012345_{row[0][:4]}.psv")
    assert_allclose(table(read_stations(tmp_path)), [[1, 0, nan, 0, 1000]])


def test_the_altimeter_stands_in_only_for_a_station_with_no_sea_level_pressure(save):
    other = ASOS.replace("XYZ", "EHXX").replace("1012.50", "M").replace("1013.00", "M").splitlines()[1:]
    panel = read_stations(save(ASOS.replace("1013.00", "M") + "\n".join(other)))
    assert_allclose(table(panel, "XYZ")["SLP"], [1012.5, nan])
    assert_allclose(table(panel, "EHXX")["SLP"], [1012.5, 1013.2], atol=0.05)
    isd = ISD.replace('"10125,5",', '"99999,9","10150,1,08937,1"').replace("10130,5", "99999,9")
    assert_allclose(table(read_stations(save(isd)))["SLP"], [1015, nan])


def test_a_local_hour_that_came_twice_is_left_out(save):
    rows = [f"XYZ,2024-11-03 {time},{degrees}" for time, degrees in [("00:00", 32), ("01:00", 41), ("02:00", 50)]]
    panel = read_stations(save("\n".join([*LOCAL_ASOS.splitlines()[:2], "station,valid,tmpf", *rows])))
    assert_allclose(table(panel)["TMP"], [0, nan, nan, 10])
    assert panel.times[0] == np.datetime64("2024-11-03T05")


@pytest.mark.parametrize("header", ["station,valid,tmpf,load", "site,time,tmp,wnd", "id,time,temperature,wind_speed"])
def test_a_table_that_only_shares_some_names_is_an_ordinary_one(save, header):
    text = f"{header}\na,2024-03-01 06:00,1,2\n"
    assert find_stations([save(text)]) is None
    assert find_stations(pd.read_csv(io.StringIO(text))) is None


def test_files_that_are_read_whole_have_a_limit(save, monkeypatch):
    monkeypatch.setattr("sensorcast.reading.stations.source.MAX_SHARED_ROWS", 5)
    with pytest.raises(UserError, match="limit of 5 rows"):
        find_stations([save(ASOS, "a.csv"), save(ASOS, "b.csv")])


def test_a_wrong_cell_is_named(save):
    with pytest.raises(UserError, match=r"data\.csv, line 4: TMP is '-005O,5', which is not tenths"):
        read_stations(save(ISD.replace("-0050,5", "-005O,5")))
    with pytest.raises(UserError, match="line 3: there is no time 2024 2 30 7"):
        read_stations(save(METEOSTAT.replace("2024,3,1,7", "2024,2,30,7")))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("trained_on", ["720000-12345", "72000012345", "USW00012345", "XYZ", "KXYZ", "72000"])
def test_a_run_knows_its_station_in_any_format_with_noaas_list(save, name, trained_on):
    save(NOAA_LIST, "isd-history.csv")
    known = KnownStations(["EHAM", trained_on], np.full((2, 3), nan))
    assert find_stations([save(FILES[name][0], name)], known=known).schema.sites == (trained_on,)


@pytest.mark.parametrize(
    ("name", "trained_on"),
    [
        ("GHCNh_USW00012345_2024.psv", "720000-12345"),
        ("GHCNh_USW00012345_2024.psv", "XYZ"),
        ("72000012345.csv", "XYZ"),
        ("72000.csv.gz", "720000-99999"),
        ("720000-12345-2024", "USM00072000"),
    ],
)
def test_files_often_say_enough_by_themselves(save, name, trained_on):
    known = KnownStations(["EHAM", trained_on], np.full((2, 3), nan))
    assert find_stations([save(FILES[name][0], name)], known=known).schema.sites == (trained_on,)


def test_a_run_trained_on_isd_lite_forecasts_the_same_from_ghcnh(save):
    times = pd.date_range("2024-01-01", periods=400, freq="h")
    tenths = np.random.default_rng(0).integers([0, -50, 10000, 1, 1], [200, 0, 10200, 360, 90], (len(times), 5))
    rows = [f"{time:%Y %m %d %H} {' '.join(map(str, row))} 0 0 0" for time, row in zip(times, tenths, strict=True)]
    forecaster = sensorcast.fit(save("\n".join(rows[:-60]), "720000-12345-2024"), 3, model="ridge")
    wanted = forecaster.predict(save("\n".join(rows), "720000-12345-2024"))
    measured = tenths[:, [0, 1, 3, 4, 2]] / [10, 10, 1, 10, 10]
    reports = ghcnh([[time - pd.Timedelta(minutes=9), *row] for time, row in zip(times, measured, strict=True)])
    pd.testing.assert_frame_equal(forecaster.predict(save(reports[-200:].to_csv(sep="|"), "today.psv")), wanted)


def test_places_decide_where_ids_do_not(save):
    file = save(METRIC_ASOS)
    panel = find_stations([file], known=run_of(airport=(41.5, -90.5, 180), town=(41.6, -90.5, 200)))
    assert (panel.schema.sites, panel.coordinates.tolist()) == (("airport",), [[41.5, -90.5, 180]])
    two_near = run_of(airport=(41.5, -90.5, 180), hangar=(41.52, -90.5, 180))
    for known in (two_near, run_of(town=(41.6, -90.5, 200)), run_of(KXYZ=(10, 10, 0))):
        assert find_stations([file], known=known).schema.sites == ("XYZ",)


def test_stations_that_cannot_be_told_are_refused_with_a_mend(save):
    known = KnownStations(["720000-12345"], np.array([[41.5, -90.5, 180]]))
    for content, name in [(ASOS, "asos.csv"), (METEOSTAT, "10637.csv")]:
        with pytest.raises(UserError, match=r"Cannot tell which .* Put NOAA's isd-history\.csv beside"):
            find_stations([save(content, name)], known=known)
    renamed = save(ASOS.replace("XYZ", "Manaus"))
    assert find_stations([renamed], known=run_of(Manaus=(0, 0, 0), Belem=(9, 9, 0))).schema.sites == ("Manaus",)
    assert find_stations([save(METEOSTAT, "today.csv")], known=known).schema.sites == ("720000-12345",)


def test_two_sources_of_a_runs_station_make_one_record(save):
    later = GHCNH.assign(DATE=["2024-03-01T07:00", "2024-03-01T08:00"]).to_csv(sep="|", index=False)
    files = [save(ISD_LITE, "720000-12345-2024"), save(later, "later.psv")]
    panel = find_stations(files, known=KnownStations(["720000-12345"], np.full((1, 3), nan)))
    assert_allclose(table(panel, "720000-12345")["TMP"], [10, -5, -5])


@pytest.mark.parametrize(
    ("name", "content", "called", "is_a_table"),
    [
        ("720000-12345-2024", "0185720000123452024030105534+41500-090500FM-15+0180", "ISD's fixed-width", False),
        ("a.csv", "STATION,DATE,HourlyDryBulbTemperature\n1,2024-03-01T05:53,50s\n", "NOAA's Local Clim", False),
        ("a.txt", "KXYZ 010553Z 27010KT 10SM 10/05 A2990\n", "raw METAR", False),
        ("a.csv", "STATION,DATE,TEMP,DEWP,SLP,FRSHTT\n1,2024-03-01,50,41,1012,0\n", "NOAA's Global Summary", True),
        ("a.csv", '"STATION","DATE","PRCP","TMAX"\n"US1","2024-03-01",0,100\n', "GHCN-Daily", True),
        ("a.csv", "2024-03-01,06,10.0,5.0,71,,,270,18.4,,1012.5,,2\n", "Meteostat's old format", True),
    ],
)
def test_a_format_that_is_not_supported_is_named(save, name, content, called, is_a_table):
    file = save(content, name)
    with pytest.raises(UserError, match=f"is in {called}.*not supported"):
        find_stations([file], known=run_of(a=(0, 0, 0)) if is_a_table else None)
    assert not is_a_table or find_stations([file]) is None


@pytest.fixture
def sample(real_data):
    return lambda name: read_stations(real_data / "station-formats" / name)


def test_real_ghcnh_and_asos_agree_to_their_rounding(sample):
    panel = sample("ghcnh_jfk.psv")
    assert (panel.schema.sites, panel.coordinates.tolist()) == (("USW00094789",), [[40.6392, -73.7639, 2.7]])
    noaa = table(panel)
    assert_allclose(noaa.loc["2025-01-01 01:00"], [10.0, 6.1, 90, 7.2, 1004.9])
    assert_allclose(noaa.loc["2025-01-01 04:00"], [10.6, 8.9, 80, 4.6, 999.6])  # 04:02 has no pressure, and 03:51 has
    iowa = table(sample("asos_jfk.csv"))
    assert len(iowa) == 25 and iowa.notna().all(axis=None)
    gaps = (iowa - noaa.loc[iowa.index]).abs()
    # At noon they take different reports: only GHCNh has the one on the hour, and the next has a knot less.
    assert gaps.loc["2025-01-01 12:00", "WND_RATE"] == pytest.approx(5.7 - 10 * 1852 / 3600, abs=1e-4)
    gaps.loc["2025-01-01 12:00", "WND_RATE"] = 0
    assert (gaps.max() <= [0.06, 0.06, 0, 0.08, 0.001]).all()


def test_real_isd_csv(sample, real_data):
    hours = table(sample("isd_brasilia_2020.csv.gz"))
    assert_allclose(hours.iloc[:2], [[22.4, 20, 100, 1, 1015], [22, 20, nan, 1, 1016]])
    rows = pd.read_csv(real_data / "station-formats/isd_brasilia_2020.csv.gz", dtype=str)
    rows["DATE"] = pd.to_datetime(rows["DATE"])
    good = rows[rows["TMP"].str[-1].isin(["1", "5"]) & (rows["DATE"].dt.minute == 0)].drop_duplicates("DATE")
    assert_allclose(hours["TMP"][good["DATE"]], good["TMP"].str[:5].astype(int) / 10, rtol=1e-6)


def test_real_meteostat(sample):
    hours = table(sample("meteostat_chennai.csv"))
    assert_allclose(hours.iloc[0], [24, 23.15, 320, 1, 1012.9], atol=0.01)
    assert np.argwhere(hours.isna()).tolist() == [[22, 2], [23, 2]]  # from MOSMIX


def test_real_dutch_airports_are_found_among_knmis_stations(real_data, tmp_path):
    knmi = read_stations(real_data / "Weather5K-NL")
    for file in ("station-formats/asos_netherlands.txt", "ISD-Lite/isd-history.csv.gz"):
        (tmp_path / file.partition("/")[2]).symlink_to(real_data / file)
    airports = find_stations([tmp_path], known=KnownStations(knmi.schema.sites, knmi.coordinates))
    shared = set(airports.schema.sites) & set(knmi.schema.sites)
    assert {"06240099999", "06280099999", "06370099999", "06380099999"} <= shared
    for station in shared:  # a METAR has whole degrees, knots and hectopascals, and is taken minutes before the hour
        gaps = (table(airports, station) - table(knmi, station)).abs().median()
        assert (gaps[["TMP", "DEW", "WND_ANGLE", "SLP"]] <= [0.6, 0.6, 10, 1]).all(), station
        assert gaps["WND_RATE"] < 0.25 * table(airports, station)["WND_RATE"].median(), station
