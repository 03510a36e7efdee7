"""Time each feature by command and from Python, on synthetic tables of several sizes.

Training is held to one epoch of 100 steps. A command's time includes its imports. Python's is that of the call alone,
in a process that has made one before.
"""

import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import in_fresh_process, print_table, timed, timed_process

from sensorcast.datasets.synthetic import sensor_table

SIZES = {
    "7 x 2,000": (7, 2000, "h", 24),
    "307 x 16,992": (307, 16_992, "5min", 12),
    "1,500 x 900": (1500, 900, "D", 28),
}
BRIEF = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 100}
PEERS = ["STID", "DLinear", "seasonal"]


def commands(folder: Path, horizon: int) -> dict[str, list[Any]]:
    run, config = folder / "fit", folder / "fit" / "config.py"
    return {
        "fit": [
            "fit",
            folder / "table.csv",
            "--horizon",
            horizon,
            "--out",
            run,
            "--set",
            *map("{0[0]}={0[1]}".format, BRIEF.items()),
        ],
        "predict": ["predict", run, folder / "latest.csv", "-o", folder / "forecast.csv"],
        "train": ["train", "-c", config, "--out", folder / "train"],
        "evaluate": ["evaluate", "-c", config, "-ckpt", run, "--out", folder / "evaluate"],
        "compare": ["compare", "-c", config, "--models", *PEERS, "--seeds", 1, "--out", folder / "compare"],
        "report": ["report", run],
    }


def from_python(folder: Path, size: str) -> dict[str, float]:
    import sensorcast
    from sensorcast.comparing import compare
    from sensorcast.config import load_config
    from sensorcast.reporting import report
    from sensorcast.runners import launch

    series, steps, freq, horizon = SIZES[size]
    table, run, config = sensor_table(series, steps, freq), folder / "fit", load_config(folder / "fit" / "config.py")
    sensorcast.fit(table.iloc[:600, :64], horizon, settings=BRIEF | {"TRAIN.STEPS_PER_EPOCH": 2})
    calls: dict[str, Callable[[], Any]] = {
        "fit": lambda: sensorcast.fit(table, horizon, settings=BRIEF),
        "train": lambda: launch.train(config, folder / "train again"),
        "evaluate": lambda: launch.evaluate(config, run, folder / "evaluate again"),
        "compare": lambda: compare(run / "config.py", PEERS, folder / "compare again", seeds=1).require_all(),
        "report": lambda: report(run),
    }
    seconds, forecaster, latest = (
        {name: timed(call) for name, call in calls.items()},
        sensorcast.load(run),
        table[-300:],
    )
    return seconds | {"predict": statistics.median(timed(forecaster.predict, latest) for _ in range(50))}


def measure(folder: Path, size: str) -> list[dict[str, Any]]:
    series, steps, freq, horizon = SIZES[size]
    table = sensor_table(series, steps, freq)
    table.to_csv(folder / "table.csv")
    table[-300:].to_csv(folder / "latest.csv")
    by_command = {name: timed_process("-m", "sensorcast", *words) for name, words in commands(folder, horizon).items()}
    by_call = in_fresh_process(from_python, folder, size)[0]
    return [
        {"size": size, "feature": name, "command_s": seconds, "peak_mb": peak, "python_ms": 1e3 * by_call[name]}
        for name, (seconds, peak) in by_command.items()
    ]


def prepare_from_python(name: str) -> float:
    from sensorcast.datasets.prepare import prepare_table

    return timed(prepare_table, name)


def prepare(folder: Path) -> dict[str, Any]:
    for data in ("command", "python"):
        (folder / data / "raw_data" / "PEMS04").mkdir(parents=True)
        values = sensor_table(307, 16_992, "5min").to_numpy()[..., None]
        np.savez(folder / data / "raw_data" / "PEMS04" / "PEMS04.npz", data=values)
        (folder / data / "raw_data" / "PEMS04" / "PEMS04.csv").write_text("from,to,cost\n0,1,1.0\n")
    seconds, peak = timed_process("-m", "sensorcast", "prepare", "PEMS04", "--data-dir", folder / "command")
    os.environ["SENSORCAST_DATA"] = str(folder / "python")
    call = in_fresh_process(prepare_from_python, "PEMS04")[0]
    return {
        "size": "307 x 16,992",
        "feature": "prepare",
        "command_s": seconds,
        "peak_mb": peak,
        "python_ms": 1e3 * call,
    }


def main() -> None:
    records = []
    for size in (*SIZES, None):
        with tempfile.TemporaryDirectory() as folder:
            records += measure(Path(folder), size) if size else [prepare(Path(folder))]
    for name, words in {"--help": ["-m", "sensorcast", "--help"], "import torch": ["-c", "import torch"]}.items():
        seconds, peak = sorted(timed_process(*words) for _ in range(3))[1]
        records.append({"feature": name, "command_s": seconds, "peak_mb": peak})
    print("Each feature on synthetic tables of series x steps. compare's peak is that of its first process.")
    print_table(records, {"size": "", "feature": "", "command_s": ".2f", "peak_mb": ".0f", "python_ms": ",.1f"})
