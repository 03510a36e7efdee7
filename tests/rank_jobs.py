"""What each of two processes does under torchrun, for test_ranks.py. Several jobs share a launch, which is slow."""

import os
import signal
import sys
from pathlib import Path

from basicts.runners.callback import GradAccumulation
from helpers import Spreading, evaluate, train, using, watching

# 91 windows in batches of 30 leave a last batch of one, and so one rank with nothing.
TOTAL_BATCH = 30
BASE = {"MODEL.PARAM.dropout": 0.0, "TRAIN.CLIP_GRAD_PARAM.max_norm": 5.0, "TRAIN.OPTIM.TYPE": "SGD"}
JOBS = {
    "plain": BASE | {"TRAIN.OPTIM.TYPE": "Adam", "TRAIN.EMA": 0.5, "TEST.INTERVAL": 1},
    "accumulated": BASE | {"TRAIN.CALLBACKS": [GradAccumulation(3)], "TRAIN.LOSS": "torch.nn:L1Loss"},
    "stopped": BASE | {"TRAIN.NUM_EPOCHS": 9, "TRAIN.EARLY_STOPPING_PATIENCE": 2, "METRICS.BEST": "max"},
}
QUANTILES = using(Spreading) | {"EVAL.SAVE_RESULTS": True, "METRICS.FUNCS.own": "torch.nn:HuberLoss"}
HALF = {"TRAIN.DATA.BATCH_SIZE": TOTAL_BATCH // 2, "VAL.DATA.BATCH_SIZE": 64, "TEST.DATA.BATCH_SIZE": 5}


def dying(runner):
    if runner.global_steps == 6 and runner.ranks.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)


def with_dropout(folder, gpus, **hooks):
    train(folder, HALF | {"TRAIN.NUM_EPOCHS": 3, "TRAIN.CALLBACKS": [watching(**hooks)]}, gpus=gpus)


def first(folder, gpus):
    for name, changes in JOBS.items():
        train(folder / name, changes | HALF, gpus=gpus)
    evaluate(folder / "quantiles", folder / "scored", QUANTILES | HALF, gpus=gpus)
    with_dropout(folder / "alone", gpus)
    with_dropout(folder / "killed", gpus, on_step_end=dying)


def second(folder, gpus):
    with_dropout(folder / "killed", gpus, on_step_end=lambda runner: print(f"step {runner.global_steps};", flush=True))
    train(folder / "stopped", JOBS["stopped"] | HALF, gpus=gpus)


if __name__ == "__main__":
    {"first": first, "second": second}[sys.argv[1]](Path(sys.argv[2]), sys.argv[3])
