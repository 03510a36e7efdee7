"""Time and peak memory of reading a user's data: large files, hostile files, and a long frame at `predict`."""

import gzip
import tempfile
import time
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import in_fresh_process, memory_mb, print_table

from sensorcast.errors import UserError
from sensorcast.reading.options import ReadOptions
from sensorcast.reading.panels import Expected, read_panel

# Layout, series and cells of the file. A long one holds a third as many values as cells.
TABLES = (
    ("wide", 100, 1_000_000),
    ("wide", 100, 10_000_000),
    ("long", 100, 1_000_000),
    ("long", 100, 10_000_000),
    ("wide", 20_000, 1_000_000),
)
READERS: dict[str, Callable[[Path], object]] = {
    "sensorcast": read_panel,
    "pandas": partial(pd.read_csv, parse_dates=["time"]),
}
FRAMES = ((1, 100_000), (20, 500_000), (400, 400_000))  # series and rows
LAST_STEPS = 672
HOSTILE_CELLS = 750_000_000


def generated(layout: str, series: int, steps: int) -> dict[str, np.ndarray]:
    values = np.random.default_rng(0).uniform(0, 500, (series, steps)).round(2)
    times = np.datetime64("2020-01-01", "s") + np.timedelta64(5, "m") * np.arange(steps)
    names = [f"s{number}" for number in range(series)]
    if layout == "wide":
        return {"time": times, **dict(zip(names, values, strict=True))}
    return {"time": np.tile(times, series), "sensor": np.repeat(names, steps), "value": values.ravel()}


def processor_seconds(work: Callable[[], object], repeats: int) -> float:
    """The least of several tries. Reading uses one thread."""
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return min(seconds)


def read_file(reader: str, path: Path) -> dict[str, float]:
    before = memory_mb("VmHWM")
    first = processor_seconds(partial(READERS[reader], path), 1)
    megabytes = memory_mb("VmHWM") - before
    again = processor_seconds(partial(READERS[reader], path), 2)
    return {f"{reader}_first_s": first, f"{reader}_s": again, f"{reader}_mb": megabytes}


def large_files(folder: Path) -> None:
    path = folder / "table.csv"
    records = []
    for layout, series, cells in TABLES:
        steps = cells // (series + 1 if layout == "wide" else 3 * series)
        table = pa.table(generated(layout, series, steps))
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
        record: dict[str, Any] = {"layout": layout, "series": series, "cells": cells}
        for reader in READERS:
            record |= in_fresh_process(read_file, reader, path)[0]
        records.append(record)
    print("Reading a CSV, the first time in a process and again. Megabytes are over those of the imports.")
    units = {"first_s": ".2f", "s": ".3f", "mb": ".0f"}
    costs = {f"{reader}_{unit}": form for reader in READERS for unit, form in units.items()}
    print_table(records, {"layout": "", "series": ",d", "cells": ",d"} | costs)


def recent_rows() -> None:
    records = []
    for series, rows in FRAMES:
        frame = pd.DataFrame(generated("long", series, rows // series))
        frame["weather"] = frame["value"][::-1].to_numpy()
        fitted = read_panel(frame, ReadOptions(known=("weather",)))
        panel = fitted.panel
        expected = Expected(panel.schema, panel.times[-1], fitted.options, panel)
        record: dict[str, float] = {"series": series, "rows": rows}
        for name, steps in (("all_ms", None), ("last_ms", LAST_STEPS)):
            work = partial(read_panel, frame, expected=replace(expected, last_steps=steps))
            record[name] = 1000 * processor_seconds(work, 10)
        records.append(record)
    print(f"Reading a long frame with one input for a forecast: all of it, and its last {LAST_STEPS} steps.")
    print_table(records, {"series": ",d", "rows": ",d", "all_ms": ".1f", "last_ms": ".1f"})


def write_gzip(path: Path) -> None:
    thousandth = gzip.compress((b"1," * 999 + b"1\n") * (HOSTILE_CELLS // 1_000_000))
    path.write_bytes(thousandth * 1000)


def write_zip(path: Path) -> None:
    hundredth = gzip.compress((b"1," * 999 + b"1\n") * (HOSTILE_CELLS // 100_000))
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(100):
            archive.writestr(f"{number}.csv.gz", hundredth)


def write_parquet(path: Path) -> None:
    """10 GB of text, as one cell that 10,000 rows share."""
    notes = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), ["x" * 10**6])
    table = pa.table(generated("wide", 1, 10_000) | {"note": notes})
    pyarrow.parquet.write_table(table, path, store_schema=False)


def write_npz(path: Path) -> None:
    np.savez_compressed(path, data=np.broadcast_to(np.int8(0), (HOSTILE_CELLS // 1000, 1000)))


def write_hdf(path: Path) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        group = file.create_group("df")
        group.attrs["pandas_type"] = "frame"
        group.create_dataset("block0_values", (HOSTILE_CELLS // 1000, 1000), "i1", chunks=True)


def write_excel(path: Path) -> None:
    """A cell in the last column of many rows."""
    from openpyxl import Workbook

    book = Workbook()
    for row in range(1, HOSTILE_CELLS // 2**14):
        book.active.cell(row, 2**14, 1)
    book.save(path)


def refuse(path: Path) -> dict[str, Any]:
    began = time.process_time()
    try:
        read_panel(path)
        by_limit = False
    except UserError as error:
        by_limit = "limit" in str(error)
    return {"refused": str(by_limit), "s": time.process_time() - began, "mb": memory_mb("VmHWM")}


def hostile_files(folder: Path) -> None:
    writers = {"csv.gz": write_gzip, "zip": write_zip, "parquet": write_parquet}
    writers |= {"npz": write_npz, "h5": write_hdf, "xlsx": write_excel}
    records = []
    for suffix, write in writers.items():
        path = folder / f"hostile.{suffix}"
        write(path)
        records.append({"file": suffix, "bytes": path.stat().st_size} | in_fresh_process(refuse, path)[0])
    print("Refusing a small file that unpacks past a limit. Megabytes are the whole process's.")
    print_table(records, {"file": "", "bytes": ",d", "refused": "", "s": ".1f", "mb": ".0f"})


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        large_files(Path(folder))
        recent_rows()
        hostile_files(Path(folder))
