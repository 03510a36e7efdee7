import gzip
import json
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from user_tables import assert_holds, clean, long, noted, read, save

from sensorcast.errors import UserError
from sensorcast.reading import limits
from sensorcast.reading.delimited import read_delimited
from sensorcast.reading.options import ReadOptions

FRAME = clean()
CSV = FRAME.to_csv()
HEAD, BODY = CSV.split("\n", 1)
LINES = CSV.splitlines(keepends=True)
GROUPED = FRAME.map("{:,.2f}".format)

SAVED = {
    "decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(decimal=","),
    "pipes": FRAME.to_csv(sep="|"),
    "spaces": FRAME.to_csv(sep=" ", date_format="%Y-%m-%dT%H:%M").replace(" ", "   "),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "cp1252": CSV.encode("cp1252"),
    "utf-16": FRAME.to_csv(sep="\t").encode("utf-16"),
    "old Mac": CSV.replace("\n", "\r"),
    "title": "Meter export, all sites\n\n" + CSV,
    "details": "Exported,2024-03-01 10:00\nRows,60\n" + CSV,
    "dated title": "2024-03-01,export\n" + CSV,
    "prose": "Time is local, not UTC\nThe date, the hour, the site, and so on, are checked\n"
    + CSV.replace("time", "# when"),
    "sep line": "sep=;\n" + FRAME.to_csv(sep=";"),
    "units": f"{HEAD}\nUTC,kW,°C,%\n{BODY}",
    "groups": f",Inside,,Outside\n{CSV}",
    "blank rows": "".join([*LINES[:9], "\n,,,\n  \n", *LINES[9:], ",,,\n\n"]),
    "header again": "".join([*LINES[:9], LINES[0], *LINES[9:]]),
    "totals": CSV + "Total,1,2,3\nSource: our meters\n",
    "unlabelled totals": CSV + ",1,2,3\n",
    "spaced names": " Time , north ,south  ,Zu\u0308rich\n" + BODY,
    "padded name": CSV.replace("north", "north\0"),
    "closing delimiter": CSV.replace("\n", ",\n"),
    "pandas index": FRAME.reset_index().to_csv(),
    "pandas index twice": FRAME.reset_index().reset_index(names="Unnamed: 0").to_csv(),
    "time last": FRAME.assign(when=FRAME.index).to_csv(index=False),
    "text column": FRAME.assign(note="checked; fine").to_csv(),
    "thousands commas": GROUPED.to_csv(),
    "thousands points": GROUPED.to_csv(sep=";").translate(str.maketrans(",.", ".,")),
    "thousands spaces": GROUPED.to_csv(sep=";").translate(str.maketrans(",.", "\xa0,")),
    "accountant": FRAME.map(lambda x: f"(${-x})" if x < 0 else f"${x}").to_csv(),
    "long": long(FRAME).to_csv(index=False),
    "long with index and unit": long(FRAME).assign(unit="kW").sample(frac=1, random_state=0).to_csv(),
}


@pytest.mark.parametrize("how", SAVED)
def test_an_ordinary_file_reads_as_the_clean_one(tmp_path, how):
    assert_holds(read(save(tmp_path, SAVED[how])), FRAME)


@given(
    sep=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    dates=st.sampled_from(["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M:%S"]),
    title=st.sampled_from(["", "Readings\n", "Site 4, hall 2; draft\n\n"]),
    melted=st.booleans(),
    seed=st.integers(0, 99),
)
def test_ways_of_saving_combine(tmp_path, sep, decimal, ending, encoding, dates, title, melted, seed):
    rows = long(FRAME) if melted else FRAME.reset_index()
    rows = pd.concat([rows, rows[:5]]).sample(frac=1, random_state=seed)
    text = title + rows.to_csv(sep=sep, decimal=decimal, date_format=dates, index=False)
    assert_holds(read(save(tmp_path, text.replace("\n", ending).encode(encoding))), FRAME)


WRITERS = {
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "t.parquet": FRAME.to_parquet,
    "long.parquet": long(FRAME).astype({"meter": "category"}).to_parquet,
    "t.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "t.h5": lambda path: FRAME.to_hdf(path, key="df"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_holds(read(tmp_path / name), FRAME)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.xlsx", "t.h5", "t.npy", "t.npz", "t.xls", "t.csv"])
@pytest.mark.parametrize("content", [b"", b"\x00\x01\xff\xfe\x80" * 40])
def test_a_damaged_file_is_a_user_error(tmp_path, name, content):
    with pytest.raises(UserError):
        read(save(tmp_path, content, name))


def test_arrays_take_start_and_freq(tmp_path):
    expected = FRAME.set_axis(["0", "1", "2"], axis=1)
    np.save(tmp_path / "t.npy", FRAME.to_numpy())
    np.savez(tmp_path / "t.npz", data=np.stack([FRAME, -FRAME], axis=2), adjacency=np.eye(3))
    np.savetxt(tmp_path / "t.txt", FRAME.to_numpy())
    expected.to_csv(tmp_path / "t.csv", index=False)
    expected.reset_index(drop=True).to_csv(tmp_path / "indexed.csv")
    for name in ("t.npy", "t.npz", "t.txt", "t.csv", "indexed.csv"):
        assert_holds(read(tmp_path / name, start="2024-01-12 13:00", freq="1H"), expected)
        with pytest.raises(UserError, match=r"--start .* --freq"):
            read(tmp_path / name)


def test_pickled_arrays_are_refused(tmp_path):
    np.save(tmp_path / "t.npy", np.array([1.0, None]))
    np.savez(tmp_path / "t.npz", data=np.array([1.0, None]))
    for name in ("t.npy", "t.npz"):
        with pytest.raises(UserError, match="bject"):
            read(tmp_path / name, start="2024-01-01", freq="h")


def test_a_blank_line_in_a_lone_column_is_a_gap(tmp_path):
    table = read(save(tmp_path, "kw\n1,5\n\n2,5\n\n"), start="2024-01-01", freq="D")
    np.testing.assert_array_equal(table.values[:, 0], [1.5, np.nan, 2.5])


def test_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Meters"], "Version": [2]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="2024")
    assert_holds(read(path), FRAME)
    with pd.ExcelWriter(path, mode="a") as book:
        (-FRAME).to_excel(book, sheet_name="Other")
    with pytest.raises(UserError, match=r"'2024', 'Other'.*--sheet"):
        read(path)
    assert_holds(read(path, sheet="other"), -FRAME)


def test_a_named_encoding_is_obeyed(tmp_path):
    frame = clean(names=["Łódź", "Plzeň"])
    path = save(tmp_path, frame.to_csv().encode("cp1250"))
    assert_holds(read(path, encoding="cp1250"), frame)
    with pytest.raises(UserError, match="--encoding"):
        read(path, encoding="utf-8")


def test_a_number_that_reads_two_ways_needs_the_decimal_mark(tmp_path):
    path = save(tmp_path, "day;sold\n2024-01-01;987\n2024-01-02;1.234\n")
    with pytest.raises(UserError, match=r"1\.234.*--decimal"):
        read(path)
    assert read(path, decimal=",").values[1, 0] == 1234
    assert read(path, decimal=".").values[1, 0] == np.float32(1.234)


def test_the_decimal_mark_may_show_only_far_down(tmp_path):
    frame = clean(400, names=["a"]).assign(a=["1.234"] * 399 + ["2,5"])
    assert read(save(tmp_path, frame.to_csv(sep=";"))).values[[0, -1], 0].tolist() == [1234, 2.5]


def test_ids_stay_as_written(tmp_path):
    for names in (["007", "010", "7"], ["EU", "NA", "SA"]):
        frame = clean(names=names)
        table = read(save(tmp_path, long(frame).rename(columns={"meter": "where"}).to_csv(index=False)))
        assert sorted(table.series) == names
        assert_holds(table, frame[table.series])


def test_a_header_of_two_rows_tells_repeated_names_apart(tmp_path):
    table = read(save(tmp_path, f",Hall,,Roof\ntime,kw,volts,kw\n{BODY}"))
    assert table.series == ["Hall/kw", "Hall/volts", "Roof/kw"]


def test_a_table_with_no_header_keeps_its_first_row(tmp_path):
    table = read(save(tmp_path, BODY))
    assert_holds(table, FRAME.set_axis(["1", "2", "3"], axis=1))
    assert noted(table, "no header")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "\n", "no rows"),
        (CSV + "2024-01-15 01:00,1,5,2,5,3,5\n", "line 62 has more cells"),
        (clean(300).to_csv() + "2024-01-25 01:00,1,5,2,5,3,5\n", "line 302 has more cells"),
        (CSV + "2024-13-45 01:00,1,2,3\n", "line 62 .*2024-13-45"),
        ("".join([*LINES[:9], ",1,2,3\n", *LINES[9:]]), "line 10 .*no time"),
        (CSV + "2024-01-15 01:00,offline,2,3\n", "'north'.*--missing='offline'"),
        (f"time,a,a,b\n{BODY}", "named 'a'"),
        (FRAME.T.to_csv(), "top row"),
        ("time,note\n2024-01-01,a\n2024-01-02,b\n", "no numbers.*'note'"),
    ],
    ids=range(9),
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(save(tmp_path, text))


def test_limits_apply_to_the_unpacked_file_and_to_the_grid(tmp_path, monkeypatch):
    packed = save(tmp_path, gzip.compress(CSV.encode()), "t.csv.gz")
    monkeypatch.setattr(limits, "MAX_BYTES", len(CSV) - 1)
    with pytest.raises(UserError, match="bytes"):
        read(packed)
    monkeypatch.setattr(limits, "MAX_CELLS", FRAME.size - 1)
    with pytest.raises(UserError, match="60 rows of 3 series"):
        read(FRAME.drop(FRAME.index[5:30]))
    monkeypatch.setattr(limits, "MAX_SERIES", 2)
    with pytest.raises(UserError, match="3 series, over"):
        read(long(FRAME[:5]))


def test_options_survive_json():
    options = ReadOptions(missing=(-9999, "ERR"), date_order="dmy")
    assert ReadOptions(**json.loads(json.dumps(asdict(options)))) == options
    assert options.missing == ("-9999", "ERR")
    with pytest.raises(UserError, match="Did you mean mean"):
        ReadOptions(duplicates="means")


def test_imports_stay_light(tmp_path):
    script = f"""
import sys
import sensorcast.reading.options
assert "numpy" not in sys.modules
from sensorcast.reading.panels import read_panel
read_panel({str(save(tmp_path, CSV))!r})
assert not {{"torch", "scipy", "h5py", "openpyxl", "numba", "pyarrow.parquet"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_jottings_beside_a_sheet_are_left_out_aloud(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME.to_excel(book, sheet_name="data")
        book.sheets["data"]["F30"] = "meter swapped"
        book.sheets["data"]["G2"] = 17
    table = read(tmp_path / "t.xlsx")
    assert_holds(table, FRAME)
    assert noted(table, "'column 6', 'column 7'")


def test_a_stray_quote_swallows_no_rows_in_silence(tmp_path):
    text = FRAME.assign(note="ok").to_csv()
    assert_holds(read(save(tmp_path, text.replace(",ok", ',"two\nlines"', 3))), FRAME)
    with pytest.raises(UserError, match="line 2 has a quote"):
        read(save(tmp_path, text.replace(",ok", ',"ok', 1)))


def test_a_short_file_with_symbols_and_decimal_commas():
    sheet = read_delimited("name;lat\nsüd;\u22121,5\nwest;2,25\nost;3,5\n".encode(), "places.csv")
    assert (sheet.text("name")[1][0], sheet.numbers("lat").tolist()) == ("süd", [-1.5, 2.25, 3.5])


def test_a_sheet_gives_typed_columns_and_names_the_line_of_a_fault():
    data = b'#DEBUG: rows\nid,when,hpa,skip\n007,2024-01-01 01:00+01:00,"1,013",x\n'
    data += b"\n008,2024-01-01 01:00Z,M,y\n9,soon,998.5,z\n"
    sheet = read_delimited(data, "s.csv", wanted=lambda name: name != "skip")
    assert (sheet.names, sheet.text("id")[1]) == (["id", "when", "hpa"], ["007", "008", "9"])
    np.testing.assert_array_equal(sheet.numbers("hpa", ["M"]), [1013, np.nan, 998.5])
    assert sheet.take(slice(2)).times("when").astype(str).tolist() == ["2024-01-01T00:00:00", "2024-01-01T01:00:00"]
    assert read_delimited(b"from,to\nhall,roof\nroof\nyard,hall", "e.csv", header=True).short_lines == [3]
    with pytest.raises(UserError, match=r"s\.csv, line 5.*'M'"):
        sheet.numbers("hpa")
    with pytest.raises(UserError, match=r"s\.csv, line 6: 'soon'"):
        sheet.times("when")
