"""Time the preparation of a station store beside a `pandas.read_csv` loop over the same files, with peak memory."""

import argparse
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.folding import HOURS_PER_YEAR, year_positions
from sensorcast.data.stations import VARIABLES
from sensorcast.data.stations.prepare import in_store, usable_cores
from sensorcast.data.stations.sets import TRAINING_STOP
from sensorcast.data.stations.sources import STATION_FOLDER, find_source
from sensorcast.data.stations.synthetic import station_ids, write_stations
from sensorcast.data.statistics import moments, percentiles
from sensorcast.files import make_folder

COUNTS = (22, 220)
FIRST_YEAR, YEARS = 2014, 10
DISTINCT = 22  # more stations repeat these files under other ids, which saves the time to generate them
TIMED_STATIONS = 66  # a small set is timed in rounds until about this many stations have been read


def prepare(raw: Path) -> int:
    """All that `sensorcast prepare` does: parse, check, fold, fit statistics, write and sync."""
    with find_source(raw) as source:
        assert source is not None
        panel = in_store("Synthetic", source, sorted(source.files), raw / "store", TRAINING_STOP)
    return len(panel.values) * panel.steps


def pandas_loop(raw: Path) -> int:
    """The same arrays and statistics from a careful `read_csv` loop, which checks nothing and cannot resume."""
    rows, store = 0, make_folder(raw / "store")
    types = {"MASK": "category", **dict.fromkeys(VARIABLES, "float32")}
    for file in sorted((raw / STATION_FOLDER).iterdir()):
        table = pd.read_csv(file, dtype=types, parse_dates=["DATE"])
        times, values, masks = table["DATE"].to_numpy(), table[VARIABLES].to_numpy(), table["MASK"].cat
        observed = np.array([text.strip("[]").split() for text in masks.categories], int).astype(bool)[masks.codes]
        slots, shape = year_positions(times, FIRST_YEAR), (YEARS * HOURS_PER_YEAR, len(VARIABLES))
        folded, seen = np.full(shape, np.nan, np.float32), np.zeros(shape, bool)
        folded[slots], seen[slots] = values, observed
        stop = np.searchsorted(times, np.datetime64(TRAINING_STOP, "h"))
        training = values[:stop], observed[:stop]
        np.savez(store / file.stem, folded, seen, moments(*training), percentiles(*training))
        rows += len(table)
    return rows


def read_only(raw: Path) -> int:
    """A bare `read_csv` loop. It parses no dates or masks, keeps nothing and writes nothing."""
    return sum(len(pd.read_csv(file)) for file in sorted((raw / STATION_FOLDER).iterdir()))


SIDES = {"sensorcast": prepare, "pandas_loop": pandas_loop, "read_only": read_only}


def timed(work: Callable[[Path], int], raw: Path) -> dict[str, float]:
    start, cpu = time.perf_counter(), time.process_time()
    rows = work(raw)
    return {"rows": rows, "s": time.perf_counter() - start, "cpu_s": time.process_time() - cpu, "peak_mb": peak_mb()}


def peak_mb() -> float:
    """This process's own peak, on Linux. `getrusage` would start from its parent's."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else float("nan")


def write_raw(raw: Path, stations: int) -> None:
    write_stations(raw, min(stations, DISTINCT), FIRST_YEAR, YEARS)
    files = [raw / STATION_FOLDER / f"{station}.csv" for station in station_ids(stations)]
    for number in range(DISTINCT, stations):
        files[number].hardlink_to(files[number % DISTINCT])


def measure(stations: int) -> dict[str, Any]:
    """Medians of each side. They take turns, each time in a new process, so that peak memory is their own."""
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in SIDES}
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder)
        write_raw(raw, stations)
        for _ in range(min(3, max(1, TIMED_STATIONS // stations))):
            for name, work in SIDES.items():
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    rounds[name].append(pool.submit(timed, work, raw).result())
                shutil.rmtree(raw / "store", ignore_errors=True)
    assert len({taken[0]["rows"] for taken in rounds.values()}) == 1
    figures = {
        f"{name}_{key}": statistics.median(one[key] for one in taken)
        for name, taken in rounds.items()
        for key in ("s", "cpu_s", "peak_mb")
    }
    figures["speedup"] = figures["pandas_loop_s"] / figures["sensorcast_s"]
    figures["speedup_over_read_only"] = figures["read_only_s"] / figures["sensorcast_s"]
    return {"stations": stations, "years": YEARS, "threads": usable_cores(), "pandas": pd.__version__, **figures}


def run(counts: Sequence[int] = COUNTS) -> list[dict[str, Any]]:
    """One record per number of stations. `speedup` is in elapsed time, against the loop that does the same job."""
    return [measure(stations) for stations in counts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=COUNTS, help="numbers of stations")
    results = run(parser.parse_args().counts)
    print(f"Generated stations of {YEARS} years, {usable_cores()} thread(s), pandas {pd.__version__}")
    print(f"{'stations':>8}{'':>13}{'elapsed':>10}{'CPU':>10}{'peak':>10}{'over ours':>11}")
    for result in results:
        for name in SIDES:
            elapsed, cpu, peak = (result[f"{name}_{key}"] for key in ("s", "cpu_s", "peak_mb"))
            ratio = elapsed / result["sensorcast_s"]
            print(f"{result['stations']:>8}{name:>13}{elapsed:8.2f} s{cpu:8.2f} s{peak:7.0f} MB{ratio:10.1f}x")


if __name__ == "__main__":
    main()
