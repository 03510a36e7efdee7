"""Time and peak memory of reading a user's CSV, wide and long, beside `pandas.read_csv` doing no more than parse it."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from harness import in_fresh_process, memory_mb, print_table, timed

from sensorcast.reading.panels import read_panel

CELLS = (1_000_000, 10_000_000)  # of the file, so a long one holds a third as many values
SERIES = 100
READERS = {"sensorcast": read_panel, "pandas": lambda path: pd.read_csv(path, parse_dates=["time"])}


def write(path: Path, layout: str, cells: int) -> None:
    steps = cells // (SERIES + 1 if layout == "wide" else 3 * SERIES)
    values = np.random.default_rng(0).uniform(0, 500, (SERIES, steps)).round(2)
    times = np.datetime64("2020-01-01", "s") + 300 * np.arange(steps)
    names = [f"s{number}" for number in range(SERIES)]
    if layout == "wide":
        columns = {"time": times, **dict(zip(names, values, strict=True))}
    else:
        columns = {"time": np.tile(times, SERIES), "sensor": np.repeat(names, steps), "value": values.ravel()}
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def read_once(reader: str, path: Path) -> dict[str, float]:
    before = memory_mb("VmHWM")
    return {f"{reader}_s": timed(READERS[reader], path), f"{reader}_mb": memory_mb("VmHWM") - before}


def measure(path: Path, layout: str, cells: int) -> dict[str, Any]:
    write(path, layout, cells)
    record: dict[str, Any] = {"layout": layout, "cells": cells}
    for reader in READERS:
        record |= in_fresh_process(read_once, reader, path)[0]
    return record


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        records = [measure(Path(folder, "table.csv"), layout, cells) for layout in ("wide", "long") for cells in CELLS]
    print("Reading a CSV. Megabytes are over those of the imports.")
    costs = {f"{reader}_{unit}": form for reader in READERS for unit, form in (("s", ".2f"), ("mb", ".0f"))}
    print_table(records, {"layout": "", "cells": ",d"} | costs)
