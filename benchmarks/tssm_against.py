"""Time TSSM against another checkout, in turns: `python benchmarks/tssm_against.py OTHER/.venv/bin/python`.

Each side is a process that runs this file, so the workers use only what commit 3edfdf4 has too. The data is one
synthetic station. With OMP_NUM_THREADS=1 the clock is the process's own, which other work disturbs less.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The class's defaults are the small model that 3edfdf4 shipped. Each case has its config, batch and turns.
SAME_SIZES = "at the sizes of 3edfdf4"
CASES = {
    f"small step, {SAME_SIZES}": ("TSSM/Weather5K-NL", 8, 30),
    "small step, as shipped": ("TSSM/Weather5K-NL", 8, 30),
    "5M step": ("TSSM/Weather5K", 2, 5),
    f"scoring a year, {SAME_SIZES}": ("TSSM/Weather5K-NL", 0, 1),
    "scoring a year, as shipped": ("TSSM/Weather5K-NL", 0, 1),
}
FAITHFUL = ("keep_size", "early_position")


def prepare(case: str, data: str, folder: Path) -> Callable[[], Any]:
    """What is timed, after one run to warm it up."""
    import numpy as np
    import torch

    from sensorcast.config import load_config
    from sensorcast.runners import launch
    from sensorcast.runners.scoring import Scorer

    name, batch, _ = CASES[case]
    config = load_config(name, {"DATASET.PARAM.path": data})
    if SAME_SIZES in case:
        config["MODEL.PARAM"] = {key: value for key, value in config["MODEL.PARAM"].items() if key in FAITHFUL}
    job = launch.make_job(config, "cpu")
    if not batch:
        scorer, index = Scorer(job), job.task.index("test")
        scorer.outcome(index, np.arange(8))
        return lambda: scorer.measure("test", index)
    if hasattr(launch, "working_in"):  # 3edfdf4's runner makes its own run folder
        with launch.working_in(job, folder, job.facts()):
            pass
    runner = launch.runner_class(job.config)(job, folder)
    runner._init_train()
    runner.loss_sums = torch.zeros(2, dtype=torch.float64)

    def step() -> None:
        runner._learn(runner._gather(list(range(0, 1000 * batch, 1000))))

    step()
    return step


def serve(data: str) -> None:
    """Read a case's name from each line, and answer with the seconds that it took."""
    import torch

    from sensorcast.runners.hardware import keep_freed_memory

    keep_freed_memory()
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    work = {}
    with tempfile.TemporaryDirectory() as folder:
        for case in map(str.strip, sys.stdin):
            if case not in work:
                work = {case: prepare(case, data, Path(tempfile.mkdtemp(dir=folder)))}
            start = clock()
            work[case]()
            print(clock() - start, flush=True)


def ask(worker: Any, case: str) -> float:
    time.sleep(0.05)  # the other side's threads spin for a while
    print(case, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def main(other_python: str, *words: str) -> None:
    """Run the cases whose names hold any of `words`, or all."""
    from harness import print_table

    from sensorcast.datasets.stations.synthetic import write_stations

    records = []
    with tempfile.TemporaryDirectory() as folder:
        data = write_stations(Path(folder) / "stations", stations=1, first_year=2014, years=10)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": folder}
        arguments = [str(Path(__file__).resolve()), "--serve", str(data)]
        with (
            subprocess.Popen([other_python, *arguments], **pipes) as theirs,
            subprocess.Popen([sys.executable, *arguments], **pipes) as ours,
        ):
            for case, (_, _, turns) in CASES.items():
                if words and not any(word in case for word in words):
                    continue
                times = [(ask(theirs, case), ask(ours, case)) for _ in range(turns)]
                before, now = (1e3 * statistics.median(side) for side in zip(*times, strict=True))
                records.append({"case": case, "other_ms": before, "our_ms": now, "ratio": before / now})
    print_table(records, {"case": "", "other_ms": ".1f", "our_ms": ".1f", "ratio": ".2f"})


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    serve(sys.argv[2]) if sys.argv[1] == "--serve" else main(*sys.argv[1:])
