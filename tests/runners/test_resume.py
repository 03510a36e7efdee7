"""A run that is interrupted ends as one that was left alone, and never takes up weights that are not its own."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from basicts.runners.callback import BasicTSCallback, GradAccumulation
from filelock import FileLock
from helpers import (
    STEPS_PER_EPOCH,
    Killed,
    Spreading,
    assert_same_run,
    best_weights,
    command,
    contents,
    curve,
    evaluate,
    kill_at,
    last_weights,
    read,
    scores,
    tiny_files,
    tiny_values,
    train,
    using,
    watching,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from sensorcast.errors import UserError
from sensorcast.runs import load_checkpoint

SCHEDULER, SETTINGS = "TRAIN.LR_SCHEDULER.TYPE", "TRAIN.LR_SCHEDULER.PARAM"
STATEFUL = {
    "dropout": {"MODEL.PARAM.dropout": 0.5},
    "folded dropout in bfloat16": {"MODEL.PARAM.kernel": "folded", "TRAIN.PRECISION": "bfloat16"},
    "average": {"TRAIN.EMA": 0.9},
    "one cycle": {SCHEDULER: "WarmupCosine"},
    "milestones": {SCHEDULER: "MultiStepLR", SETTINGS: {"milestones": [1, 3]}},
    "NumPy settings": {SCHEDULER: "MultiStepLR", SETTINGS: {"milestones": np.array([1, 3]), "gamma": np.float64(0.5)}},
    "plateau": {SCHEDULER: "ReduceLROnPlateau", SETTINGS: {"patience": 2, "threshold": 0.9}, "TRAIN.NUM_EPOCHS": 5},
    "accumulation": {"TRAIN.CALLBACKS": [GradAccumulation(4)]},
    "hidden inputs": {"TRAIN.HIDE": 0.5, "TRAIN.STEPS_PER_EPOCH": STEPS_PER_EPOCH},
    "rare validation": {"VAL.INTERVAL": 3},
    "curriculum": {"TRAIN.CL.CL_EPOCHS": 1},
}


def both_ways(folder, changes):
    """A run left alone, and one killed during its third epoch and then resumed."""
    changes, steps = {"TRAIN.NUM_EPOCHS": 4} | changes, []

    def run(name, callback):
        return train(folder / name, changes | {"TRAIN.CALLBACKS": [*changes.get("TRAIN.CALLBACKS", ()), callback]})

    with pytest.raises(Killed):
        run("killed", kill_at(2 * STEPS_PER_EPOCH + 2))
    resumed = run("killed", watching(on_step_end=lambda runner: steps.append(runner.global_steps)))
    assert steps[0] == 2 * STEPS_PER_EPOCH + 1
    return run("alone", watching()), resumed


@pytest.mark.parametrize("changes", STATEFUL.values(), ids=STATEFUL)
def test_every_kind_of_state_survives_a_kill(changes, tmp_path):
    assert_same_run(*both_ways(tmp_path, changes))


def test_early_stopping_keeps_its_count_and_its_verdict(tmp_path):
    changes = {"TRAIN.NUM_EPOCHS": 9, "TRAIN.EARLY_STOPPING_PATIENCE": 3, "TRAIN.OPTIM.PARAM.lr": 0.0}
    alone, resumed = both_ways(tmp_path, changes)
    train(alone, changes | {"TRAIN.NUM_EPOCHS": 20, "TRAIN.CALLBACKS": [watching()]})
    for run in (alone, resumed):
        assert curve(run, "epoch") == [1, 2, 3, 4] and read(run, "training.json")["stopped_early"]


class Slowing(BasicTSCallback):
    def on_train_start(self, runner):
        self.losses = []

    def on_epoch_end(self, runner, **_):
        self.losses.append(np.float32(runner.meter_pool.get_value("train/loss")))
        runner.optimizer.param_groups[0]["lr"] = 0.01 / len(self.losses)


def test_a_callback_of_ones_own_gets_its_state_back(tmp_path):
    assert_same_run(*both_ways(tmp_path, {"TRAIN.CALLBACKS": [Slowing()]}))


def test_a_kill_at_any_write_is_survived(tmp_path, monkeypatch):
    """The folder is copied as it stands before each rename or deletion, which is what a kill there would leave."""
    changes = {"TRAIN.NUM_EPOCHS": 3, "TRAIN.EMA": 0.5, "EVAL.SAVE_RESULTS": True}
    alone, copies = tmp_path / "alone", []

    def copying(action):
        def wrapped(path, *args, **options):
            if path.exists():
                copies.append(shutil.copytree(alone, tmp_path / str(len(copies))))
            return action(path, *args, **options)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(Path, name, copying(getattr(Path, name)))
        train(alone, changes)
    assert len(copies) > 15
    for copy in copies:
        assert_same_run(alone, train(copy, changes))
        assert not list(copy.glob(".partial-*")) and read(copy, "scores.json").keys() == {"val", "test"}
        assert contents(copy / "test_results") == contents(alone / "test_results")


KILLER = """
import os, signal
from basicts.runners.callback import BasicTSCallback

class Killer(BasicTSCallback):
    def on_step_end(self, runner, step):
        if step == 5 and "DIE" in os.environ:
            os.kill(os.getpid(), signal.SIGKILL)

CFG["TRAIN.CALLBACKS"] = [Killer()]
"""


def test_a_real_kill_resumes_in_another_process(tmp_path, capsys):
    config = tiny_files(tmp_path)
    config.write_text(config.read_text() + KILLER)
    words = ["train", "-c", str(config), "-g", "cpu", "--set", "TRAIN.NUM_EPOCHS=3", "--out"]
    ended = subprocess.run(
        [sys.executable, "-m", "sensorcast", *words, tmp_path / "run"], env=os.environ | {"DIE": "1"}
    )
    assert ended.returncode == -signal.SIGKILL
    command(*words, tmp_path / "run")
    assert "Resuming after epoch 1." in capsys.readouterr().out
    command(*words, tmp_path / "alone")
    assert_same_run(tmp_path / "alone", tmp_path / "run", 1e-6)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train(tmp_path_factory.mktemp("original"))


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["STID_002.pt"], "STID_002.pt is cut short or damaged. Falling back to STID_001.pt"),
        (["STID_001.pt", "STID_002.pt"], "training starts again"),
        (["STID_best_val_MAE.pt"], ""),
    ],
)
def test_a_cut_checkpoint_is_replaced(files, message, original, run, caplog):
    for name in files:
        cut(run / name)
    assert_same_run(original, train(run))
    assert message in caplog.text and len(list(run.glob("*.damaged"))) == len(files) * bool(message)


@settings(max_examples=100)
@given(st.integers(-6000, 200), st.integers(1, 255))
def test_a_changed_byte_is_noticed_or_harmless(original, tmp_path_factory, place, flip):
    content, path = bytearray((original / "STID_best_val_MAE.pt").read_bytes()), tmp_path_factory.getbasetemp() / "x.pt"
    content[place] ^= flip
    path.write_bytes(content)
    try:
        weights = load_checkpoint(path)["model_state_dict"]
    except UserError:
        return
    torch.testing.assert_close(weights, best_weights(original), rtol=0, atol=0)


def test_more_epochs_continue_a_run(run, tmp_path):
    changes, seconds = {"TRAIN.NUM_EPOCHS": 4}, curve(run, "seconds")
    train(run, changes | {"TEST.DATA.BATCH_SIZE": 64, "TRAIN.DATA.NUM_WORKERS": 2})
    assert curve(run, "seconds")[:2] == seconds and read(run, "run.json")["config"]["TRAIN.NUM_EPOCHS"] == 4
    assert_same_run(train(tmp_path / "alone", changes), run)


def test_scores_never_outlive_their_weights(tmp_path):
    changes = using(Spreading) | {"EVAL.SAVE_RESULTS": True, "TRAIN.CALLBACKS": [kill_at(3 * STEPS_PER_EPOCH + 1)]}
    train(tmp_path, changes)
    with pytest.raises(Killed):
        train(tmp_path, changes | {"TRAIN.NUM_EPOCHS": 5})
    assert read(tmp_path, "training.json")["best_epoch"] == 3
    assert not [*tmp_path.glob("test_*"), *tmp_path.glob("val_*"), *tmp_path.glob("calibration*")]


def test_scores_never_outlive_their_settings(run):
    train(run, {"EVAL.HIDE": 0.5, "EVAL.SPLITS": ["test"]})
    assert not list(run.glob("val_*")) and list(read(run, "scores.json")) == ["test"]


@pytest.mark.parametrize(
    ("changes", "values", "message"),
    [
        ({"TRAIN.NUM_EPOCHS": 1}, None, "trained for 2 epochs, more than the 1"),
        ({"ENV.SEED": 2}, None, "other settings or other data"),
        ({}, tiny_values(seed=1), "other settings or other data"),
    ],
)
def test_a_refused_command_leaves_the_run_as_it_was(changes, values, message, original, run):
    with pytest.raises(UserError, match=message):
        train(run, changes, values)
    assert contents(run) == contents(original)


def test_changed_data_gets_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    changed = tiny_values()
    changed[40, 1] += 1
    first, second = train(None), train(None, values=changed)
    assert first.parent == second.parent == Path("checkpoints/STID/Tiny_6_4")
    assert first != second and first == train(None, {"TRAIN.NUM_EPOCHS": 3})


def test_fine_tuning_starts_from_the_file_as_it_is_now(run, tmp_path):
    start = run / "STID_best_val_MAE.pt"
    changes = {"TRAIN.FINETUNE_FROM": start, "TRAIN.OPTIM.PARAM.lr": 0.0, "TRAIN.EMA": 0.9}
    torch.testing.assert_close(best_weights(train(tmp_path / "tuned", changes)), best_weights(run))
    shutil.copy(run / "STID_001.pt", start)
    with pytest.raises(UserError, match="other settings"):
        train(tmp_path / "tuned", changes)


def test_a_folder_in_use_is_refused(run):
    with FileLock(run / ".lock"), pytest.raises(UserError, match="Another process"):
        train(run)


@pytest.mark.parametrize("name", ["run.json", "mine.pt", "test_metrics.json"])
def test_someone_elses_files_are_not_overwritten(name, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match=name):
        train(tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_scoring_a_run_in_its_own_folder_only_adds_to_it(tmp_path):
    before = contents(train(tmp_path, using(Spreading)))
    evaluate(tmp_path, tmp_path, using(Spreading) | {"TRAIN.NUM_EPOCHS": 100, "EVAL.SAVE_RESULTS": True})
    after = contents(tmp_path)
    assert [name for name in before if before[name] != after[name]] == ["scores.json"]  # it holds the time taken
    assert "calibration.npz" in before and "test_results/prediction.npy" in after
    assert list(read(tmp_path, "scores.json")) == ["val", "test"]


@pytest.mark.parametrize(
    ("checkpoint", "changes", "values"),
    [
        ("STID_001.pt", {}, None),
        ("", {"TEST.STRIDE": 5}, None),
        ("", {"EVAL.HORIZONS": [2]}, None),
        ("", {"EVAL.HIDE": 0.5}, None),
        ("", {"EVAL.ROUNDS": 2}, None),
        ("", {"METRICS.NULL_VAL": None}, None),
        ("", {}, tiny_values(seed=1)),
    ],
)
def test_other_scores_are_kept_out_of_a_trained_run(checkpoint, changes, values, original, run, tmp_path):
    with pytest.raises(UserError, match="Choose another --out"):
        evaluate(run / checkpoint, run, changes, values)
    assert scores(evaluate(run / checkpoint, tmp_path / "other", changes, values)) != scores(run)
    assert contents(run) == contents(original)


def test_weights_keep_their_scaling_on_other_data(run, tmp_path, caplog):
    other = evaluate(run, tmp_path / "other", values=2 * tiny_values())
    assert read(other, "run.json")["scaling"] == read(run, "run.json")["scaling"] and "other data" in caplog.text
    with pytest.raises(UserError, match="for 3 series, and Tiny has 5"):
        evaluate(run, tmp_path / "wide", values=tiny_values(series=5))


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod.", "_orig_mod.module."])
def test_bare_weights_load_from_any_wrapper(prefix, original, tmp_path):
    torch.save({prefix + name: x for name, x in best_weights(original).items()}, tmp_path / "bare.pt")
    assert scores(evaluate(tmp_path / "bare.pt", tmp_path / "out")) == scores(original)


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


def test_code_in_a_checkpoint_is_refused_and_not_run(run, tmp_path):
    bad = run / "STID_002.pt"
    torch.save({"model_state_dict": last_weights(run), "extra": Payload(tmp_path / "ran")}, bad)
    with pytest.raises(UserError, match="more than tensors"):
        evaluate(bad, tmp_path / "scored")
    with pytest.raises(UserError, match="more than tensors"):
        train(tmp_path / "tuned", {"TRAIN.FINETUNE_FROM": bad})
    train(run)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
