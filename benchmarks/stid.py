"""Time STID's training and validation beside BasicTS's own STID, and beside its own plain form, on synthetic data.

Each contender has a process of its own and goes through its real runner. The first epoch is a warm-up, which takes in
any compiling, and is not timed. With 883 and 8,600 series the record is short, so that an epoch has 10 and 2 steps.
At Electricity's size one step warms up and the next two are timed.
"""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from basicts.runners.callback import BasicTSCallback, GradientClipping
from harness import in_fresh_process, matmul_gflops, print_table

from sensorcast.config import Config, load_config
from sensorcast.data.clock import DAY, Clock
from sensorcast.data.panel import Panel, table_panel
from sensorcast.data.task import Task
from sensorcast.files import read_json
from sensorcast.ops.mlp import folded_sizes


class Case(NamedTuple):
    config: str
    series: int
    steps: int
    contenders: tuple[str, ...]  # peers first
    timed_steps: int | None = None  # None times a whole epoch and its validation
    gpus: str | None = None


ON_CPU = {
    "PEMS04": Case("STID/PEMS04", 307, 16_992, ("basicts", "auto", "float32")),
    "7": Case("STID/PEMS04", 7, 16_992, ("basicts", "auto")),
    "883": Case("STID/PEMS04", 883, 1_085, ("basicts", "auto")),
    "8600": Case("STID/PEMS04", 8_600, 232, ("basicts", "auto")),
    "Electricity": Case("STID/Electricity", 321, 4_000, ("twin float32", "twin auto", "auto", "float32"), 2),
}
ON_GPU = {"PEMS04": Case("STID/PEMS04", 307, 16_992, ("basicts", "auto", "graph float32", "graph bfloat16"), None, "0")}
CASES = {"cpu": ON_CPU, "cuda": ON_GPU}


class Finished(Exception):
    """Ends a run once it has been timed."""


class Stopwatch(BasicTSCallback):
    """Reads the same clock at the same hooks of either runner."""

    def __init__(self, timed_steps: int | None) -> None:
        self.timed_steps, self.epochs, self.steps, self.windows, self.start = timed_steps, 0, 0, 0, 0.0
        self.figures: dict[str, Any] = {}  # a runner may copy its callbacks, and the copy shares this

    def restart(self) -> None:
        self.steps, self.windows, self.start = 0, 0, time.perf_counter()

    def on_epoch_start(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.epochs += 1
        self.restart()

    def on_compute_loss(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.windows += len(kwargs["forward_return"]["prediction"])

    def on_step_end(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.steps += 1
        self.figures |= {"train_s": time.perf_counter() - self.start, "steps": self.steps, "windows": self.windows}
        self.figures["precision"] = str(runner.ptdtype).removeprefix("torch.")
        if self.timed_steps and self.epochs == 1:
            self.on_epoch_start(runner)
        elif self.steps == self.timed_steps:
            raise Finished

    def on_validate_start(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.restart()

    def on_validate_end(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.figures["val_s"] = time.perf_counter() - self.start
        if self.epochs == 2:
            raise Finished


def synthetic(case: Case, slots: int) -> Panel:
    """A daily cycle with noise, at a level of its own for each series."""
    random, steps = np.random.default_rng(0), np.arange(case.steps)
    cycle = 2 + np.sin(2 * np.pi * steps / slots)[:, None]
    values = random.uniform(50, 150, case.series) * cycle + random.normal(0, 10, (case.steps, case.series))
    clock = Clock(f"{DAY // slots}s")
    times = np.datetime64("2018-01-01", "s") + steps * clock.seconds
    return table_panel("Synthetic", values, times, clock, list(map(str, range(case.series))))


def train_ours(config: Config, panel: Panel, folder: Path, watch: Stopwatch, gpus: str | None) -> None:
    from sensorcast.runners.launch import train

    if not config["TRAIN.CUDA_GRAPH"]:
        train(config | {"TRAIN.CALLBACKS": [watch]}, folder, gpus or "cpu", panel)
        return
    # A captured step runs no callback, so the runner's own clock is read.
    record = read_json(train(config | {"TRAIN.NUM_EPOCHS": 2}, folder, gpus, panel) / "training.json")
    steps = -(-len(Task(config, panel).index("train")) // config["TRAIN.DATA.BATCH_SIZE"])
    watch.figures |= {"train_s": record["epochs"][1]["train_seconds"], "steps": steps, "precision": record["precision"]}


def train_basicts(config: Config, panel: Panel, folder: Path, watch: Stopwatch, gpus: str | None) -> None:
    """Stock BasicTS on the same windows, widths, depth, optimiser, clipping and scores. Its STID has no dropout."""
    from basicts.configs import BasicTSForecastingConfig
    from basicts.models.STID import STID, STIDConfig
    from basicts.runners import BasicTSRunner
    from easytorch.device import set_device_type

    ours = config["MODEL.PARAM"]
    lengths = {key: ours[key] for key in ("input_len", "output_len")}
    a, more = (int(panel.steps * share) for share in config["DATASET.PARAM.train_val_test_ratio"][:2])
    for part, (start, stop) in {"train": (0, a), "val": (a, a + more), "test": (a + more, panel.steps)}.items():
        rows = slice(max(start - ours["input_len"] + 1, 0), stop + ours["output_len"])
        np.save(folder / f"{part}_data.npy", panel.values[0, rows])
        np.save(folder / f"{part}_timestamps.npy", (panel.calendar[rows] / panel.clock.sizes).astype(np.float32))
    model = STIDConfig(
        **lengths,
        num_features=ours["num_nodes"],
        input_hidden_size=ours["embed_dim"],
        num_layers=ours["num_layer"],
        spatial_hidden_size=ours["node_dim"],
        if_time_in_day=True,
        if_day_in_week=True,
        num_time_in_day=ours["time_of_day_size"],
        tid_hidden_size=ours["temp_dim_tid"],
        diw_hidden_size=ours["temp_dim_diw"],
    )
    settings = BasicTSForecastingConfig(
        model=STID,
        model_config=model,
        dataset_name=panel.name,
        dataset_params={**lengths, "use_timestamps": True, "data_file_path": str(folder)},
        gpus=gpus,
        batch_size=config["TRAIN.DATA.BATCH_SIZE"],
        metrics=list(config["METRICS.FUNCS"]),
        null_val=config["METRICS.NULL_VAL"],
        rescale=config["SCALER.PARAM.rescale"],
        optimizer_params=config["TRAIN.OPTIM.PARAM"],
        callbacks=[GradientClipping(config["TRAIN.CLIP_GRAD_PARAM.max_norm"]), watch],
        test_interval=config["TRAIN.NUM_EPOCHS"],
        ckpt_save_dir=str(folder / "run"),
    )
    set_device_type("gpu" if gpus else "cpu")
    BasicTSRunner(settings).train()


def config_for(case: Case, contender: str) -> Config:
    changes: dict[str, Any] = {"MODEL.PARAM.num_nodes": case.series}
    if contender != "basicts":
        changes["TRAIN.PRECISION"] = contender.split()[-1]
        changes["TRAIN.CUDA_GRAPH"] = contender.startswith("graph")
        changes["MODEL.PARAM.kernel"] = "twin" if contender.startswith("twin") else "auto"
    return load_config(case.config, changes)


def time_contender(case: Case, contender: str) -> dict[str, Any]:
    config, watch = config_for(case, contender), Stopwatch(case.timed_steps)
    panel = synthetic(case, config["MODEL.PARAM"]["time_of_day_size"])
    train: Callable[..., None] = train_basicts if contender == "basicts" else train_ours
    logging.disable(logging.WARNING)
    with (
        tempfile.TemporaryDirectory() as folder,
        open(os.devnull, "w") as nowhere,
        redirect_stderr(nowhere),  # progress bars
        suppress(Finished),
    ):
        train(config, panel, Path(folder), watch, case.gpus)
    return watch.figures


def folded_flops(case: Case) -> int:
    """Of one window in the folded form, forward and backward, without padding or the products of weights."""
    sizes = config_for(case, "auto")["MODEL.PARAM"]
    width = sum(sizes[key] for key in ("embed_dim", "node_dim", "temp_dim_tid", "temp_dim_diw"))
    readers, links = folded_sizes(width, sizes["num_layer"], sizes["output_len"])
    return 2 * case.series * (2 * sizes["input_len"] * readers + 3 * links)


def measure(name: str, case: Case) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = []
    for contender in case.contenders:
        figures, peak = in_fresh_process(time_contender, case, contender)
        label = "sensorcast" if contender in ("auto", "float32") else contender.split()[0]
        setting: dict[str, Any] = {"case": name, "contender": label}
        record = setting | figures | {"step_ms": 1e3 * figures["train_s"] / figures["steps"], "peak_mb": peak}
        records.append(record)
        assert record["steps"] == records[0]["steps"], "the contenders must do the same work"
        if label in ("sensorcast", "graph"):
            record["speedup"] = records[0]["train_s"] / record["train_s"]
            if "val_s" in record:
                record["val_speedup"] = records[0]["val_s"] / record["val_s"]
            for peer in records:
                if "speedup" not in peer and peer["precision"] == record["precision"]:
                    record["same_precision"] = peer["train_s"] / record["train_s"]
        if label == "sensorcast" and not case.gpus:
            rate = folded_flops(case) * record["windows"] / record["train_s"] / 1e9
            record["matmul_share"] = rate / matmul_gflops(figures["precision"])
    return records


def main(device: str = "cpu") -> None:
    records = [record for name, case in CASES[device].items() for record in measure(name, case)]
    print("STID on synthetic data. Warm-up and compiling are not timed.")
    times = {"steps": "d", "train_s": ".2f", "step_ms": ".1f", "val_s": ".2f", "peak_mb": ".0f"}
    ratios = dict.fromkeys(("speedup", "same_precision", "val_speedup"), ".1f") | {"matmul_share": ".0%"}
    print_table(records, dict.fromkeys(("case", "contender", "precision"), "") | times | ratios)
    print("speedup is over the first row of the case, and same_precision over the peer that has this row's precision.")
    print("matmul_share is the folded form's arithmetic per second of training, over a large matrix product's.")
