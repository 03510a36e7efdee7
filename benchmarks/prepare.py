"""Time the preparation of a station store beside a `pandas.read_csv` loop over the same files, with peak memory."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import in_fresh_process, print_table

from sensorcast.data.folding import HOURS_PER_YEAR, year_positions
from sensorcast.data.statistics import moments, percentiles
from sensorcast.datasets.stations.prepare import StationPreparer
from sensorcast.datasets.stations.synthetic import station_ids, write_stations
from sensorcast.datasets.store import open_or_prepare
from sensorcast.files import make_folder
from sensorcast.reading.stations.record import VARIABLES, first_hour
from sensorcast.reading.stations.source import find_source
from sensorcast.reading.stations.weather5k import STATION_FOLDER

COUNTS = (22, 220)
FIRST_YEAR = 2014
YEARS = 10
TRAINING_STOP = first_hour(2022)
DISTINCT = 22  # more stations repeat these files under other ids, which saves the time to generate them
TIMED_STATIONS = 66  # a small set is timed in rounds until about this many stations have been read


def prepare(raw: Path) -> int:
    """All that `sensorcast prepare` does: parse, check, fold, fit statistics, write and sync."""
    with find_source([raw]) as source:
        panel = open_or_prepare(raw / "store", StationPreparer("Synthetic", source, training_stop=TRAINING_STOP))
    return len(panel.values) * panel.steps


def pandas_loop(raw: Path) -> int:
    """The same arrays and statistics from a careful `read_csv` loop, which checks nothing and cannot resume."""
    rows = 0
    store = make_folder(raw / "store")
    types = {"MASK": "category", **dict.fromkeys(VARIABLES, "float32")}
    for file in sorted((raw / STATION_FOLDER).iterdir()):
        table = pd.read_csv(file, dtype=types, parse_dates=["DATE"])
        times = table["DATE"].to_numpy()
        values = table[VARIABLES].to_numpy()
        masks = table["MASK"].cat
        observed = np.array([text.strip("[]").split() for text in masks.categories], int).astype(bool)[masks.codes]
        slots = year_positions(times, FIRST_YEAR)
        shape = (YEARS * HOURS_PER_YEAR, len(VARIABLES))
        folded = np.full(shape, np.nan, np.float32)
        folded[slots] = values
        seen = np.zeros(shape, bool)
        seen[slots] = observed
        stop = np.searchsorted(times, np.datetime64(TRAINING_STOP, "h"))
        training = values[:stop], observed[:stop]
        np.savez(store / file.stem, folded, seen, moments(*training), percentiles(*training))
        rows += len(table)
    return rows


def read_only(raw: Path) -> int:
    """A bare `read_csv` loop. It parses no dates or masks, keeps nothing and writes nothing."""
    return sum(len(pd.read_csv(file)) for file in sorted((raw / STATION_FOLDER).iterdir()))


SIDES = {"sensorcast": prepare, "pandas_loop": pandas_loop, "read_only": read_only}


def counted(work: Callable[[Path], int], raw: Path) -> dict[str, float]:
    start = time.perf_counter()
    return {"rows": work(raw), "seconds": time.perf_counter() - start}


def write_raw(raw: Path, stations: int) -> None:
    write_stations(raw, min(stations, DISTINCT), FIRST_YEAR, YEARS)
    files = [raw / STATION_FOLDER / f"{station}.csv" for station in station_ids(stations)]
    for number in range(DISTINCT, stations):
        files[number].hardlink_to(files[number % DISTINCT])


def measure(stations: int) -> list[dict[str, Any]]:
    """Medians of each side. They take turns, each time in a new process, so that peak memory is their own."""
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in SIDES}
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder)
        write_raw(raw, stations)
        for _ in range(min(3, max(1, TIMED_STATIONS // stations))):
            for name, work in SIDES.items():
                figures, peak = in_fresh_process(counted, work, raw)
                rounds[name].append(figures | {"peak_mb": peak})
                shutil.rmtree(raw / "store", ignore_errors=True)
    assert len({taken[0]["rows"] for taken in rounds.values()}) == 1, "the contenders must do the same work"
    medians = {name: pd.DataFrame(taken).median().to_dict() for name, taken in rounds.items()}
    ours = medians["sensorcast"]["seconds"]
    return [
        {"stations": stations, "contender": name, **row, "over_ours": row["seconds"] / ours}
        for name, row in medians.items()
    ]


def main() -> None:
    print(f"Preparing synthetic stations of {YEARS} years. pandas is {pd.__version__}.")
    formats = {"stations": "d", "contender": "", "seconds": ".2f", "peak_mb": ".0f", "over_ours": ".1f"}
    print_table([record for count in COUNTS for record in measure(count)], formats)
