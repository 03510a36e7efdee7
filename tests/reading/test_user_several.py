"""Several files as one table, and files that unpack past a limit."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from user_tables import assert_holds, clean, known_from, long, noted, read, save

from sensorcast.errors import UserError
from sensorcast.reading import limits

FRAME = clean(names=["north", "south"])


def own(name, rows=slice(None)):
    return FRAME[name][rows].rename("kw").to_csv()


FOLDERS = {
    "by period": {"jan.csv": FRAME[:30].to_csv(), "feb.csv": FRAME[30:].to_csv()},
    "overlapping": {"all.csv": FRAME[:50].to_csv(), "latest.csv": FRAME[10:].to_csv()},
    "saved in other ways": {
        "a.csv": FRAME[:30].to_csv() + "Total,1,2\n",
        "b.txt": FRAME[30:].rename(columns=str.upper).rename_axis("Date").map("{} €".format).to_csv(sep=";"),
    },
    "by column": {"a.csv": FRAME.north.to_csv(), "b.csv": FRAME.south.to_csv()},
    "by name": {"north.csv": own("north"), "south.csv.gz": gzip.compress(own("south").encode())},
    "by name and year": {
        f"{name}_{year}.csv": own(name, rows)
        for name in FRAME
        for year, rows in ((2023, slice(30)), (2024, slice(30, None)))
    },
    "by folder": {"north/data.csv": own("north"), "south/data.csv": own("south")},
    "by a column": {f"{at}.csv": long(FRAME[[name]]).to_csv(index=False) for at, name in enumerate(FRAME)},
    "among other things": {
        "north.csv": own("north"),
        "south.csv": own("south"),
        "README.txt": "Two meters.\n",
        "sites.csv": "site,height\nnorth,3\n",
        "map.png": b"\x89PNG",
        "out.csv": "timestamp,series,forecast\n2024-02-01,north,1\n",
        "._north.csv": b"\0\5",
    },
}


@pytest.mark.parametrize("how", FOLDERS)
def test_a_folder_or_a_zip_is_one_table(tmp_path, how):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, content in FOLDERS[how].items():
            archive.write(save(tmp_path / "data", content, name), name)
    for source in (tmp_path / "data", tmp_path / "all.zip"):
        table = read(source)
        assert_holds(table, FRAME)
        assert_holds(read(source, known_from(table)), FRAME)
        assert noted(table, "Passed over") == (how == "among other things")


def test_patterns_lists_and_frames(tmp_path):
    paths = [save(tmp_path, own(name), f"{name}.csv") for name in FRAME]
    for source in (str(tmp_path / "*.csv"), paths[::-1], [tmp_path, paths[0]]):
        table = read(source)
        assert_holds(table, FRAME)
        assert sorted(table.files) == paths
    assert_holds(read(paths[1], known_from(table)), FRAME[["south"]])
    assert_holds(read(save(tmp_path, FRAME.to_csv(), "latest.csv"), known_from(table)), FRAME)
    assert_holds(read(paths[0], series_column="file"), FRAME[["north"]])
    assert read(paths, station_column="file").schema.sites == ("north", "south")
    assert_holds(read([FRAME[:30], FRAME[30:]]), FRAME)
    with pytest.raises(UserError, match="No file matches"):
        read(str(tmp_path / "*.xlsx"))


def test_a_file_and_a_column_name_the_series_together(tmp_path):
    for name, sign in (("a", 1), ("b", -1)):
        save(tmp_path, long(sign * FRAME).to_csv(index=False), f"{name}.csv")
    table = read(tmp_path)
    assert_holds(table, pd.concat([FRAME.add_prefix("a/"), -FRAME.add_prefix("b/")], axis=1))
    assert read(tmp_path / "b.csv", known_from(table)).series == ["b/north", "b/south"]


def test_many_files_that_each_name_their_sensor(tmp_path, monkeypatch):
    frame = clean(5, names=[f"s{number}" for number in range(22)])
    for name in frame:
        save(tmp_path, frame[name].to_csv(), f"{name}.csv")
    monkeypatch.setattr(limits, "MAX_CELLS", 4 * frame.size)
    assert_holds(read(tmp_path), frame)


def test_a_file_of_inputs_speaks_for_every_series(tmp_path):
    save(tmp_path, long(FRAME).to_csv(index=False), "meters.csv")
    save(tmp_path, FRAME.north.rename("temp").to_csv(), "weather.csv")
    table = read(tmp_path, known="temp")
    assert_holds(table, FRAME)
    np.testing.assert_array_equal(table.inputs["temp"], FRAME.north.to_numpy(np.float32)[None, :, None])


def test_overlapping_files_are_not_summed_twice(tmp_path):
    frame = clean(72, start="2024-01-01").round()
    paths = [save(tmp_path, frame[:40].to_csv(), "a.csv"), save(tmp_path, frame[30:].to_csv(), "b.csv")]
    assert_holds(read(paths, resample="sum", freq="D"), frame.resample("D").sum())


def test_a_fault_is_named_by_its_file_and_line(tmp_path):
    save(tmp_path, FRAME[:30].to_csv(), "a.csv")
    save(tmp_path, "Title\n\n" + FRAME[30:].to_csv() + "\n2024-01-15 01:00,broken,1\n", "b.csv")
    with pytest.raises(UserError, match=r"b\.csv, line 35: column 'north'.*'broken'"):
        read(tmp_path)


def repeated_text(path, **how):
    table = pa.table({"time": FRAME.index, "kw": FRAME.north, "note": ["x" * 10_000] * 60})
    pyarrow.parquet.write_table(table, path, compression="zstd", **how)


def zip_of_parts(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(6):
            archive.writestr(f"{number}.csv", "1,1\n" * 10_000)


ZEROS = pd.DataFrame(np.zeros((1100, 100), np.int8))
TOO_LARGE = {
    "dictionary.parquet": repeated_text,
    "plain.parquet": lambda path: repeated_text(path, use_dictionary=False),
    "delta.parquet": lambda path: repeated_text(
        path, use_dictionary=False, column_encoding={"note": "DELTA_BYTE_ARRAY"}
    ),
    "cells.parquet": ZEROS.to_parquet,
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(b"1,1\n" * 60_000)),
    "spaces.txt.gz": lambda path: path.write_bytes(gzip.compress(b"1  1\n" * 60_000)),
    "t.zip": zip_of_parts,
    "t.npz": lambda path: np.savez_compressed(path, data=ZEROS),
    "t.h5": lambda path: ZEROS.to_hdf(path, key="df", complevel=5),
    "text.xlsx": lambda path: pd.DataFrame({"note": ["x" * 10_000] * 60}).to_excel(path),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_small_file_that_unpacks_past_a_limit_is_refused_by_its_measure(tmp_path, monkeypatch, name):
    TOO_LARGE[name](tmp_path / name)
    monkeypatch.setattr(limits, "MAX_BYTES", 500_000)
    monkeypatch.setattr(limits, "MAX_CELLS", 100_000)
    with pytest.raises(UserError, match=r"data is over the limit of (500,000 bytes|100,000 cells)"):
        read(tmp_path / name)
