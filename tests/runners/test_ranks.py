"""Two processes under torchrun, on loopback: with gloo, and with NCCL where there are two GPUs."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import rank_jobs
import torch
from basicts.runners.callback import SelectiveLearning
from helpers import Line, assert_same_run, curve, evaluate, read, scores, train
from rank_jobs import JOBS, QUANTILES, TOTAL_BATCH

from sensorcast.errors import UserError

TWO_CARDS = [pytest.mark.gpu, pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")]


def torchrun(*words):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    env = os.environ | {"OMP_NUM_THREADS": "1"} | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    line = [*launcher, "--nproc-per-node=2", rank_jobs.__file__, *words]
    # A rank that waited for a dead one would take gloo's half an hour.
    return subprocess.run(line, env=env, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module", params=["cpu", pytest.param("0,1", marks=TWO_CARDS)])
def shared(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    train(folder / "quantiles", QUANTILES)
    first = torchrun("first", folder, request.param)
    assert (folder / "killed").exists(), first.stderr
    left = curve(folder / "killed", "epoch")
    return SimpleNamespace(folder=folder, first=first, left=left, second=torchrun("second", folder, request.param))


@pytest.mark.parametrize("name", JOBS)
def test_two_ranks_train_as_one_process(name, shared, tmp_path):
    one = train(tmp_path, JOBS[name] | {"TRAIN.DATA.BATCH_SIZE": TOTAL_BATCH})
    assert_same_run(one, shared.folder / name, 1e-5)
    assert read(one, "run.json")["identity"] == read(shared.folder / name, "run.json")["identity"]


def test_early_stopping_stops_both_ranks_for_good(shared):
    assert shared.second.returncode == 0, shared.second.stderr
    assert curve(shared.folder / "stopped", "epoch") == [1, 2, 3]


def test_scores_agree_and_saved_forecasts_are_whole(shared, tmp_path):
    one, two = evaluate(shared.folder / "quantiles", tmp_path, QUANTILES), shared.folder / "scored"
    assert scores(two) == pytest.approx(scores(one), rel=1e-6) and "overall/CRPS" in scores(two)
    for name in ("prediction", "inputs", "targets", "targets_mask"):
        np.testing.assert_allclose(*(np.load(run / "test_results" / f"{name}.npy") for run in (one, two)), atol=1e-3)


def test_a_killed_rank_fails_the_job_which_then_resumes(shared):
    assert shared.first.returncode != 0 and shared.left == [1]
    assert min(map(int, re.findall(r"step (\d+)", shared.second.stdout))) == 5
    assert_same_run(shared.folder / "alone", shared.folder / "killed")


@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        ([], "Use torchrun"),
        ([SelectiveLearning(0.1, None, Line, {"input_len": 6, "output_len": 4}, "x")], "one device"),
    ],
)
def test_what_cannot_be_shared_is_refused(callbacks, message, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    with pytest.raises(UserError, match=message):
        train(tmp_path, {"TRAIN.CALLBACKS": callbacks})
