"""Training and scoring on a CUDA device, against the CPU. Two devices are in test_ranks.py."""

import pytest
import torch
from helpers import (
    STEPS_PER_EPOCH,
    Killed,
    Spreading,
    assert_same_run,
    command,
    curve,
    evaluate,
    read,
    scores,
    tiny_files,
    train,
    using,
    watching,
)

from sensorcast.data import batches
from sensorcast.errors import UserError
from sensorcast.runners.state import RunState

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

STEADY = {"MODEL.PARAM.dropout": 0.0, "TRAIN.CLIP_GRAD_PARAM.max_norm": 5.0, "TRAIN.EMA": 0.5, "TRAIN.NUM_EPOCHS": 4}
SCHEDULES = [{"TYPE": "MultiStepLR", "PARAM": {"milestones": [1, 3]}}, {"TYPE": "WarmupCosine"}]


def test_the_command_trains_on_the_card_in_float32(tmp_path):
    command(
        "train", "-c", tiny_files(tmp_path), "--gpus", 0, "--set", "TRAIN.PRECISION=auto", "--out", tmp_path / "run"
    )
    summary = read(tmp_path / "run", "training.json")
    assert (summary["device"], summary["precision"]) == ("cuda", "float32")


def test_training_matches_the_cpu_and_can_move_to_it(tmp_path):
    cpu = train(tmp_path / "cpu", STEADY)
    assert_same_run(cpu, train(tmp_path / "gpu", STEADY, gpus="0"), 1e-3)
    for first, then in (("0", "cpu"), ("cpu", "0")):
        train(tmp_path / f"from-{first}", STEADY | {"TRAIN.NUM_EPOCHS": 2}, gpus=first)
        assert_same_run(cpu, train(tmp_path / f"from-{first}", STEADY, gpus=then), 1e-3)


@pytest.mark.parametrize("data", ["scaled on the card", "raw on the card", "on the host"])
def test_scores_match_the_cpu_wherever_the_data_lies(data, tmp_path, monkeypatch):
    changes = using(Spreading) | {"EVAL.SAVE_RESULTS": True, "EVAL.HIDE": 0.3, "METRICS.FUNCS.own": torch.nn.L1Loss()}
    cpu = train(tmp_path / "cpu", changes)
    if data == "raw on the card":
        monkeypatch.setattr(batches, "PRESCALED_CELLS", 0)
    if data == "on the host":
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
    assert scores(evaluate(cpu, tmp_path / "gpu", changes, gpus="0")) == pytest.approx(scores(cpu), rel=1e-3)


def test_a_step_does_not_wait_for_the_card(tmp_path):
    def forbid(runner):
        torch.cuda.set_sync_debug_mode("error" if runner.global_steps % STEPS_PER_EPOCH else "default")

    try:
        train(tmp_path, STEADY | {"TRAIN.CALLBACKS": [watching(on_step_end=forbid)]}, gpus="0")
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_dropout_resumes_exactly(tmp_path):
    changes = {"ENV.DETERMINISTIC": True, "TRAIN.NUM_EPOCHS": 3}
    train(tmp_path / "resumed", changes | {"TRAIN.NUM_EPOCHS": 1}, gpus="0")
    assert_same_run(*(train(tmp_path / name, changes, gpus="0") for name in ("alone", "resumed")))


def test_bfloat16_stays_near_float32(tmp_path):
    low, full = (
        train(tmp_path / kind, STEADY | {"TRAIN.PRECISION": kind}, gpus="0") for kind in ("bfloat16", "float32")
    )
    assert curve(full, "val_MAE") != curve(low, "val_MAE") == pytest.approx(curve(full, "val_MAE"), rel=0.05)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_captured_step_trains_and_resumes_as_an_eager_one(schedule, tmp_path, monkeypatch):
    eager = STEADY | {"TRAIN.LR_SCHEDULER": schedule}
    captured, save = eager | {"TRAIN.CUDA_GRAPH": True}, RunState.save

    def save_and_die(state, epoch):
        save(state, epoch)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(RunState, "save", save_and_die)
        train(tmp_path / "resumed", captured, gpus="0")
    expected = train(tmp_path / "eager", eager, gpus="0")
    for name in ("alone", "resumed"):
        assert_same_run(expected, train(tmp_path / name, captured, gpus="0"), 1e-3)


def test_a_callback_that_a_replay_would_skip_is_refused(tmp_path):
    with pytest.raises(UserError, match="no callbacks but"):
        train(tmp_path, {"TRAIN.CUDA_GRAPH": True, "TRAIN.CL.CL_EPOCHS": 1}, gpus="0")
