import itertools

import pandas as pd
import pytest
from helpers import Killed, command, kill_at, read, tiny_config, tiny_files, tiny_panel, tiny_values

from sensorcast.config import load_config
from sensorcast.data.task import Task
from sensorcast.errors import UserError
from sensorcast.families import Range
from sensorcast.tuning import search, tune
from sensorcast.tuning.space import parse_space

RATE = "TRAIN.OPTIM.PARAM.lr"
SPACE = {RATE: Range(1e-4, 0.1, log=True), "MODEL.PARAM.embed_dim": [4, 8]}


def outcomes(tuned):
    return [(trial.drawn, trial.state, trial.score) for trial in tuned.trials]


def test_the_best_config_beats_the_first_and_trains_to_its_score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_files(tmp_path)
    slow = [f"{RATE}=1e-4", "TRAIN.NUM_EPOCHS=4", "DATASET.PARAM.overlap=inputs"]
    space = f"{RATE}=1e-5..0.1:log"
    command("tune", "-c", "tiny.py", "--trials", 9, "--space", space, "--set", *slow, "--gpus", "cpu", "--out", "out")
    trials = pd.read_csv("out/trials.csv")
    assert set(trials["state"]) == {"finished", "pruned"} and trials["score"].min() < 0.9 * trials["score"][0]
    assert not list(tmp_path.rglob("test_*"))
    monkeypatch.chdir("out")
    assert load_config("best.py").TRAIN.OPTIM.PARAM["lr"] == pytest.approx(trials[RATE][trials["score"].idxmin()])
    command("train", "-c", "best.py", "--gpus", "cpu", "--out", tmp_path / "run")
    assert read(tmp_path / "run", "val_metrics.json")["overall"]["MAE"] == pytest.approx(trials["score"].min())


@pytest.mark.parametrize("overlap", [True, "windows", "inputs"])
def test_the_test_period_changes_no_trial(overlap, tmp_path):
    config = tiny_config({"DATASET.PARAM.overlap": overlap, "TEST.INTERVAL": 1})
    spoilt = tiny_values()
    spoilt[Task(config, tiny_panel()).split.edges[1] :] = 1e6
    found = [search(config, tiny_panel(values), tmp_path, 2, space=SPACE, gpus="cpu") for values in (None, spoilt)]
    assert outcomes(found[0]) == outcomes(found[1])


def test_a_search_that_is_killed_ends_as_an_unbroken_one(tmp_path):
    def run(folder, step, trials):
        config = tiny_config({"TRAIN.CALLBACKS": [kill_at(step)]})
        return search(config, tiny_panel(), tmp_path / folder, trials, space=SPACE, gpus="cpu")

    run("broken", None, 2)
    with pytest.raises(Killed):
        run("broken", 5, 4)
    assert outcomes(run("broken", None, 4)) == outcomes(run("whole", None, 4))


def test_the_time_limit_ends_the_trial_in_progress(tmp_path, monkeypatch):
    from sensorcast.tuning import trials

    monkeypatch.setattr(trials, "time", type("Clock", (), {"monotonic": itertools.count().__next__}))
    tuned = search(tiny_config(), tiny_panel(), tmp_path, 50, space=SPACE, time_limit=17, gpus="cpu")
    assert len(tuned.trials) == 2  # the clock is read before each trial and after each of its six steps


def test_a_trial_that_fails_does_not_end_the_search(tmp_path):
    tuned = search(tiny_config(), tiny_panel(), tmp_path, 5, space={"MODEL.PARAM.dropout": [0.1, 7.0]}, gpus="cpu")
    assert any("below 1" in trial.failure for trial in tuned.trials) and len(tuned.trials) == 5
    assert tuned.changes.get("MODEL.PARAM.dropout") != 7.0


def test_a_space_is_read_from_the_command_line():
    found = parse_space(["A=1..4", "B=1e-4..0.1:log", "C=[gelu,relu]", "D=[[1,2],[3]]"])
    assert found == {"A": Range(1, 4), "B": Range(1e-4, 0.1, True), "C": ["gelu", "relu"], "D": [[1, 2], [3]]}
    with pytest.raises(UserError, match="LOW"):
        parse_space(["A=3"])


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ({"MODEL.PARAM.num_layers": Range(1, 3)}, r"Did you mean MODEL\.PARAM\.num_layer"),
        ({"DATASET.PARAM.output_len": [2, 4]}, "cannot be tuned"),
        ({RATE: Range(0.0, 1.0, log=True)}, "above 0"),
        ({}, "nothing to tune"),
    ],
)
def test_a_wrong_space_is_refused_before_any_trial(space, words, tmp_path):
    with pytest.raises(UserError, match=words):
        tune(tiny_files(tmp_path), tmp_path / "out", space=space, gpus="cpu")
    assert not (tmp_path / "out").exists()


def test_a_users_file_is_not_replaced(tmp_path):
    (tmp_path / "best.py").write_text("mine")
    with pytest.raises(UserError, match="not replaced"):
        tune(tiny_files(tmp_path), tmp_path, space=SPACE, gpus="cpu")
    assert (tmp_path / "best.py").read_text() == "mine"
