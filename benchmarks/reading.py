"""Time and peak memory of reading a user's CSV, wide and long, beside `pandas.read_csv` doing no more than parse it."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from sensorcast.data.user.table import read_table

CELLS = (1_000_000, 10_000_000)  # of the file, so a long one holds a third as many values
SERIES = 100
READERS = {"sensorcast": read_table, "pandas": lambda path: pd.read_csv(path, parse_dates=["time"])}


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


def peak_megabytes() -> float:
    """From Linux's high-water mark, which unlike `getrusage` does not inherit the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def read_once(reader: str, path: str) -> dict[str, float]:
    memory, start = peak_megabytes(), time.process_time()
    READERS[reader](path)
    return {f"{reader}_s": time.process_time() - start, f"{reader}_mb": peak_megabytes() - memory}


def measure(path: Path, layout: str, cells: int) -> dict[str, Any]:
    """Each reading has a process of its own, since peak memory cannot be reset."""
    write(path, layout, cells)
    result: dict[str, Any] = {"layout": layout, "cells": cells}
    for reader in READERS:
        command = [sys.executable, __file__, reader, str(path)]
        result |= json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return result


def run() -> list[dict[str, Any]]:
    """One record per layout and size: CPU seconds, and megabytes over those of the imports."""
    with tempfile.TemporaryDirectory() as folder:
        return [measure(Path(folder, "table.csv"), layout, cells) for layout in ("wide", "long") for cells in CELLS]


def main() -> None:
    print(f"{'layout':<8}{'cells':>12}{'sensorcast':>21}{'pandas.read_csv':>21}")
    for result in run():
        costs = "".join(f"{result[f'{reader}_s']:10.2f} s{result[f'{reader}_mb']:6.0f} MB" for reader in READERS)
        print(f"{result['layout']:<8}{result['cells']:>12,}{costs}")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(read_once(*sys.argv[1:])))
    else:
        main()
