"""Time a TSSM training step on each scan, and the scoring of a year by each path, on synthetic stations."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import in_fresh_process, matmul_gflops, memory_mb, print_table, timed
from scan import mambapy_scan
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from sensorcast.baselines.TSSM.arch import layers, tssm
from sensorcast.config import load_config
from sensorcast.datasets.stations import open_store
from sensorcast.datasets.stations.synthetic import write_store
from sensorcast.ops import fused, linear
from sensorcast.runners import launch
from sensorcast.runners.job import Job
from sensorcast.runners.launch import working_in
from sensorcast.runners.scoring import Scorer

# The 5M config's batch of 32 would need over 100 GB on mambapy's scan.
CASES = {"small": ("TSSM/Weather5K-NL", 8, 15), "5M": ("TSSM/Weather5K", 2, 3)}  # config, batch, timed steps


def on_mambapy(*inputs: Tensor, reverse: bool, kernel: str) -> Tensor:
    """mambapy scans forward along axis 1 of three."""

    def rows(x: Tensor) -> Tensor:
        x = x.transpose(1, 2).flatten(0, 1) if x.ndim == 4 else x
        return x.flip(1) if reverse and x.ndim == 3 else x

    with torch.autocast("cpu", enabled=False):  # like the others, it scans in float32
        y, u = mambapy_scan(*(rows(x.float()) for x in inputs)).to(inputs[0].dtype), inputs[0]
    y = y.flip(1) if reverse else y
    return y.unflatten(0, (len(u), -1)).transpose(1, 2) if u.ndim == 4 else y


def make_job(config: str, store: Path, changes: dict[str, Any]) -> Job:
    return launch.make_job(load_config(config, changes), "cpu", open_store(store))


def warm_up(layer: torch.nn.Module) -> None:
    """Run a scan or a fusion on two tokens, which loads its kernels."""
    if isinstance(layer, layers.SSM):
        layer(torch.ones(1, 2, len(layer.D)))
    if isinstance(layer, layers.Fusion):
        layer(torch.ones(1, 2, layer.filter.shape[1]))


def time_step(case: str, contender: str, store: Path) -> dict[str, Any]:
    config, size, steps = CASES[case]
    if contender == "mambapy":
        fused.selective_scan = on_mambapy  # type: ignore[assignment]
    job = make_job(config, store, {"MODEL.PARAM.kernel": "auto" if contender == "sensorcast" else "twin"})
    with tempfile.TemporaryDirectory() as folder, working_in(job, Path(folder), job.facts()):
        runner = launch.runner_class(job.config)(job, Path(folder))
        runner._init_train()
        runner.loss_sums = torch.zeros(2, dtype=torch.float64)

        def step(windows: int) -> None:
            runner._learn(runner._gather(list(range(0, 1000 * windows, 1000))))

        if contender == "sensorcast":  # loading the compiled kernel is not part of a step's memory
            for layer in runner.model.modules():
                warm_up(layer)
        torch.manual_seed(0)
        before = memory_mb("VmRSS")
        step(size)
        loss = float(runner.loss_sums[0] / runner.loss_sums[1])
        seconds = statistics.median(timed(step, size) for _ in range(steps))
        figures = {"step_ms": 1e3 * seconds, "step_mb": memory_mb("VmHWM") - before, "loss": loss}
        if contender == "sensorcast":
            linear.AVAILABLE, fused.WIDEST = False, 0  # the counter knows neither oneDNN's products nor the kernels'
            with FlopCounterMode(display=False) as counter:
                step(size)
            figures["matmul_share"] = counter.get_total_flops() / seconds / 1e9 / matmul_gflops(runner.precision)
    return {"case": case, "batch": size, "contender": contender, "precision": runner.precision, **figures}


def time_scoring(path: str, store: Path) -> float:
    """One station's test year at stride 1. The training path forecasts every year's row, and keeps the last."""
    job = make_job(CASES["small"][0], store, {})
    if path == "training":
        model: Any = job.model
        years = sum(job.task.framing.fold.values())
        tssm.window_starts = lambda *_: None  # training shares no work between windows
        model.forward = lambda inputs, **rest: model.forecast({"inputs": inputs, **rest}, years)[:, -1]
    scorer, index = Scorer(job), job.task.index("test")
    scorer.outcome(index, np.arange(8))
    return timed(scorer.measure, "test", index)


def main() -> None:
    records = []
    with tempfile.TemporaryDirectory() as folder:
        store = write_store(folder, stations=1)
        for case in CASES:
            found = [in_fresh_process(time_step, case, one, store)[0] for one in ("sensorcast", "twin", "mambapy")]
            for record in found:
                assert abs(record["loss"] / found[0]["loss"] - 1) < 1e-2, "the contenders must do the same work"
                record |= {
                    f"{unit}_over_ours": record[f"step_{unit}"] / found[0][f"step_{unit}"] for unit in ("ms", "mb")
                }
            records += found
        own, other = (in_fresh_process(time_scoring, path, store)[0] for path in ("scoring", "training"))
    print("A TSSM step at 120 hours: gathering, forward, backward and AdamW. Megabytes are what the steps add.")
    costs = {"step_ms": ".0f", "step_mb": ".0f", "ms_over_ours": ".1f", "mb_over_ours": ".1f", "matmul_share": ".0%"}
    print_table(records, {"case": "", "batch": "d", "contender": "", "precision": ""} | costs)
    print(f"Scoring a station's year: {own:.1f} s, and {other:.1f} s through the training path, or {other / own:.1f}x.")
