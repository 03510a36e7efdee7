"""Start the shipped Weather5K and CA configs on synthetic data of their real size. It needs 15 GB of disk.

A few steps and scoring batches are timed, and the whole run is projected from them. Memory is the peak of what the
process allocated, which leaves out the mapped file.
"""

import os
import statistics
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from basicts.runners.callback import BasicTSCallback
from harness import in_fresh_process, memory_mb, print_table, timed, timed_process
from stid import Finished

from sensorcast.config import load_config
from sensorcast.datasets.stations.synthetic import write_store
from sensorcast.runners import launch
from sensorcast.runners.results import Results

STEPS = {"TSSM/Weather5K": 3, "TSSM/Weather5K-NL_plus": 50, "STID/CA": 6}
STATIONS = 5672
SENSORS = 8600
SENSOR_STEPS = 35_040
SCORED_BATCHES = 3


class Laps(BasicTSCallback):
    def __init__(self, steps: int, found: dict[str, Any]) -> None:
        self.steps = steps
        self.found = found

    def on_step_start(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.found["runner"] = runner
        self.found["times"].append(time.time())
        if len(self.found["times"]) > self.steps:
            raise Finished


def measure(name: str, launched: float, folder: Path) -> dict[str, Any]:
    found: dict[str, Any] = {"times": [], "peak": 0.0}

    def watch() -> None:
        while True:
            found["peak"] = max(found["peak"], memory_mb("RssAnon"))
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    changes = {"DATASET.NAME": "Weather5K"} if name.startswith("TSSM") else {}
    config = load_config(name, changes | {"TRAIN.CALLBACKS": [Laps(STEPS[name], found)]})
    with suppress(Finished):
        launch.train(config, folder / name, "cpu")
    runner = found["runner"]
    step = statistics.median(np.diff(found["times"])[1:])
    job = runner.job
    size = config.TEST.DATA.BATCH_SIZE
    job.model.gives_quantiles = False  # calibration would sweep all of validation first
    results = Results(job, folder)
    index = job.task.index("test", config.TEST.STRIDE)
    tallies = results._tallies("test", index).values()

    def score(first: int) -> None:
        outcome = results.scorer.outcome(index, first + np.arange(size))
        for tally in tallies:
            tally.add(outcome)

    starts = np.linspace(0, len(index) - size, SCORED_BATCHES).astype(int)
    rate = size / statistics.median(timed(score, first) for first in starts)
    return {
        "config": name,
        "windows": len(runner.index),
        "start_s": found["times"][0] - launched,
        "peak_mb": found["peak"],
        "step_s": step,
        "scored_per_s": rate,
        "train_hours": step * runner.num_steps / 3600,
        "test_hours": len(index) / rate / 3600,
    }


def write_sensors(raw: Path) -> None:
    raw.mkdir(parents=True)
    wave = 200 + 100 * np.sin(2 * np.pi * np.arange(SENSOR_STEPS, dtype=np.float32) / 96)[:, None]
    noise = np.random.default_rng(0).standard_normal((SENSOR_STEPS, SENSORS), np.float32)
    np.savez(raw / "CA.npz", data=(wave + 10 * noise)[..., None])
    np.save(raw / "adj_CA.npy", np.eye(SENSORS, dtype=np.float32))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["SENSORCAST_DATA"] = name
        write_store(folder / "Weather5K", STATIONS)
        write_sensors(folder / "raw_data" / "CA")
        seconds, peak = timed_process("-m", "sensorcast", "prepare", "CA")
        records = [in_fresh_process(measure, config, time.time(), folder)[0] for config in STEPS]
    print(f"Full size, synthetic: {STATIONS:,} stations by 10 years, and {SENSORS:,} series by {SENSOR_STEPS:,} steps.")
    costs = {"start_s": ".0f", "peak_mb": ".0f", "step_s": ".2f", "scored_per_s": ",.0f"}
    print_table(records, {"config": "", "windows": ",d", **costs, "train_hours": ",.1f", "test_hours": ",.2f"})
    print(f"The hours are projections. Preparing CA took {seconds:.0f} s and {peak:.0f} MB.")
