import dataclasses
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import small_sets
import torch
from helpers import TINY, command, contents, read, tiny_files
from servers import refusing_address

from sensorcast.comparing import compare, study
from sensorcast.comparing.planning import Planner, entries_for
from sensorcast.datasets.catalogue import raw_dir
from sensorcast.datasets.stations.synthetic import write_stations
from sensorcast.errors import UserError
from sensorcast.families import Entry, Study, families

OWN = """
import os
from pathlib import Path
from torch import nn
from .parts import layer

class Good(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.layer = layer(config.input_len, config.output_len)

    def forward(self, inputs):
        return self.layer(inputs.transpose(1, 2)).transpose(1, 2)

class Raising(Good):
    def forward(self, inputs):
        raise RuntimeError("no such layer")

class Crashing(Good):
    def forward(self, inputs, epoch):
        if epoch == 2 and Path(__file__).with_name("crash").exists():
            os.kill(os.getpid(), 9)
        return super().forward(inputs)
"""
SCRIPT = """
import sys
from torch import nn
from sensorcast.comparing import compare

print("script started")

class Mine(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.layer = nn.Linear(config.input_len, config.output_len)

    def forward(self, inputs):
        return self.layer(inputs.transpose(1, 2)).transpose(1, 2)

print(list(compare(sys.argv[1], [Mine], sys.argv[2], seeds=1, gpus="cpu").require_all().table.index))
"""


@pytest.fixture
def base(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "parts.py").write_text("from torch.nn import Linear as layer\n")
    return tiny_files(tmp_path)


def rows(comparison):
    return {row["label"]: row for group in comparison.facts["groups"] for row in group["rows"]}


def planned(base, models, changes=None):
    return {plan.label: plan for plan in Planner(base, changes or {}).plan(entries_for(models))}


def test_results_follow_from_the_runs_and_finished_runs_are_left_alone(base, tmp_path):
    out = tmp_path / "out"
    found = compare(base, ["last", "STID"], out, seeds=2, gpus="cpu").require_all()
    stid, last = rows(found)["STID"], rows(found)["last"]
    maes = [read(out / run, "test_metrics.json")["overall"]["MAE"] for run in stid["runs"]]
    assert maes[0] != maes[1]
    assert found.table.loc["STID", ["MAE", "MAE_std"]].tolist() == pytest.approx([np.mean(maes), np.std(maes, ddof=1)])
    assert found.table["MAE"].is_monotonic_increasing
    best, second = found.facts["groups"][0]["rows"]
    gap = second["difference"]
    assert gap["low"] < gap["value"] < gap["high"] and gap["block"] >= 4 and best["difference"] is None
    assert gap["value"] == pytest.approx(second["scores"]["MAE"]["mean"] - best["scores"]["MAE"]["mean"])
    assert last["seeds"] == [1, 2] and len(set(last["runs"])) == 1 and len(list(out.glob("runs/*/seed-*"))) == 3

    table = pd.read_csv(out / "results.csv")
    assert list(table) == ["model", "seed", "metric", "value", "dataset", "horizon", "fold"]
    values = table.set_index(["model", "metric", "seed"])["value"].sort_index()
    assert values["STID", "MAE"].tolist() == pytest.approx(maes)
    assert values["STID", "val/horizon_4/RMSE", 2] == pytest.approx(
        read(out / stid["runs"][1], "val_metrics.json")["horizon_4"]["RMSE"]
    )
    assert values["last", "MAE", 1] == values["last", "MAE", 2]

    before = contents(out / "runs")
    assert list(rows(compare(base, ["STID"], out, seeds=2, gpus="cpu"))) == ["STID"]
    assert contents(out / "runs") == before
    assert set(pd.read_csv(out / "results.csv")["model"]) == {"STID"}


def test_failures_are_reported_after_the_rest_and_a_crashed_run_resumes(base, tmp_path, capsys):
    out, models = tmp_path / "out", [f"{tmp_path}/own.py:{name}" for name in ("Raising", "Crashing", "Good")]
    (tmp_path / "crash").touch()
    with pytest.raises(SystemExit, match="2"):
        command("compare", "-c", base, "--models", *models, "--seeds", 1, "--gpus", "cpu", "--out", out)
    message = capsys.readouterr().err
    assert "Raising failed (seed 1): RuntimeError: no such layer." in message and "Traceback" not in message
    assert "Crashing failed (seed 1): Its process was ended by signal 9" in message
    assert set(pd.read_csv(out / "results.csv")["model"]) == {"Good"}
    assert "Traceback" in (out / read(out, "comparison.json")["failures"][0]["run"] / "output.txt").read_text()

    (tmp_path / "crash").unlink()
    found = compare(base, models[1:], out, seeds=1, gpus="cpu").require_all()
    assert "Resuming after epoch 1" in (out / rows(found)["Crashing"]["runs"][0] / "log.txt").read_text()
    assert found.table.loc["Crashing", "MAE"] == found.table.loc["Good", "MAE"]


def test_results_are_written_when_every_model_fails(base, tmp_path):
    found = compare(base, [f"{tmp_path}/own.py:Raising"], tmp_path / "out", seeds=1, gpus="cpu")
    assert found.table.empty and "no such layer" in (tmp_path / "out" / "results.md").read_text()


@pytest.mark.parametrize(
    ("models", "more", "words"),
    [
        (["last", "DLiner"], {}, "Did you mean DLinear"),
        (["last", "SOFTS"], {}, "broken"),
        (["last", "TiDE"], {}, "both lengths are equal"),
        (["last", "STID"], {"changes": {"MODEL.PARAM.num_layers": 2}}, r"Did you mean MODEL\.PARAM\.num_layer"),
        (["last"], {"seeds": 0}, "--seeds"),
        ([], {}, "no model"),
    ],
)
def test_mistakes_are_refused_before_any_training(base, tmp_path, models, more, words):
    with pytest.raises(UserError, match=words):
        compare(base, models, tmp_path / "out", **more)
    assert not (tmp_path / "out").exists()


def test_changes_reach_every_model_but_parameters_only_the_configs_own(base):
    changes = {"MODEL.PARAM.num_layer": 2, "TRAIN.OPTIM.PARAM.lr": 0.3, "TRAIN.DATA.BATCH_SIZE": 5}
    plans = planned(base, ["STID", "STID+", "DLinear"], changes)
    assert [plan.config["MODEL.PARAM"].get("num_layer") == 2 for plan in plans.values()] == [True, False, False]
    assert all(plan.config["TRAIN.OPTIM.PARAM"]["lr"] == 0.3 for plan in plans.values())
    assert all(plan.config["TRAIN.DATA.BATCH_SIZE"] == 5 for plan in plans.values())


def test_a_run_is_reused_only_while_its_data_settings_and_code_stay(base, tmp_path):
    def key(changes=None):
        return planned(base, [f"{tmp_path}/own.py:Good"], changes)["Good"].key

    keys = [key()]
    assert key({"DESCRIPTION": "other", "EVAL.SPLITS": ["val"], "MODEL.PARAM.num_layer": 2}) == keys[0]
    keys += [key({"TRAIN.NUM_EPOCHS": 3}), key({"EVAL.HIDE": 0.5})]
    (tmp_path / "own.py").write_text(OWN.replace("from .parts import layer", "from . import parts"))
    keys.append(key())
    (tmp_path / "parts.py").write_text("from torch.nn import LazyLinear as layer\n")
    keys.append(key())
    pd.read_csv(tmp_path / "table.csv", index_col=0).add(1).to_csv(tmp_path / "table.csv")
    keys.append(key())
    assert len(set(keys)) == len(keys)


def test_an_edit_to_a_helper_in_a_notebook_is_noticed(base):
    def key(width):
        cell = {"__name__": "__main__"}
        source = "from torch import nn\nclass Mine(nn.Module):\n def forward(self, inputs): return helper(inputs)\n"
        exec(f"{source}def helper(x): return x[:, :{width}]", cell)
        return planned(base, [cell["Mine"]])["Mine"].key

    assert key(4) == key(4) != key(5)


def test_a_script_with_no_main_guard_runs_once(base, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py", base, tmp_path / "out"], capture_output=True)
    assert done.stdout.decode().splitlines() == ["script started", "['Mine']"], done.stderr.decode()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_comparison_runs_on_a_gpu(base, tmp_path):
    found = compare(base, ["STID"], tmp_path / "out", seeds=1, gpus="0").require_all()
    assert rows(found)["STID"]["device"]["device"] == "cuda"


def test_a_config_gets_the_budget_and_another_protocol_gets_another_table(base, tmp_path):
    own = TINY | {"DATASET.PARAM.path": "table.csv", "MODEL.PARAM": {}, "TRAIN.NUM_EPOCHS": 50}
    for name, more in {"same": {}, "masked": {"METRICS.NULL_VAL": None}}.items():
        text = f"from .own import Good\nclass Mine(Good): pass\nCFG = {own | more!r} | {{'MODEL.ARCH': Mine}}\n"
        (tmp_path / f"{name}.py").write_text(text)
    models = ["last", tmp_path / "masked.py", tmp_path / "same.py"]
    found = compare(base, models, tmp_path / "out", 1, {"EVAL.SPLITS": ["val"]}, "cpu").require_all()
    assert found.table["group"].to_dict() == {"last": 1, "same": 1, "masked": 2}
    assert len(read(found.folder / rows(found)["same"]["runs"][0], "training.json")["epochs"]) == 2
    assert found.facts["split"] == "val" and "val/MAE" in found.table and "MAE" not in found.table
    assert not list(found.folder.rglob("test_*"))


def test_studies_share_runs_and_score_earlier_weights(base, tmp_path, monkeypatch):
    first = [Entry("STID", "STID"), Entry("hidden", "STID", {"EVAL.HIDE": 0.5}, "STID")]
    second = [Entry("whole", "STID"), Entry("no nodes", "STID", {"MODEL.PARAM.if_node": False})]
    studies = {"one": Study("", str(base), lambda _: first), "two": Study("", "absent.py", lambda _: second)}
    monkeypatch.setitem(families(), "STID", dataclasses.replace(families()["STID"], studies=studies))
    one = rows(study("STID/one", tmp_path / "out", 1, gpus="cpu").require_all())
    two = rows(study("STID/two", tmp_path / "out", 1, gpus="cpu", config=base).require_all())
    assert one["STID"]["runs"] == two["whole"]["runs"]
    assert two["no nodes"]["parameters"] < two["whole"]["parameters"]
    assert one["hidden"]["scores"]["MAE"] != one["STID"]["scores"]["MAE"]
    assert not (tmp_path / "out" / "STID_one" / one["hidden"]["runs"][0] / "training.json").exists()
    assert read(tmp_path / "out" / "STID_one", "comparison.json")["study"] == "STID/one"
    with pytest.raises(UserError, match="Did you mean STID/one"):
        study("STID/ones", tmp_path / "out")


def test_station_results_have_each_variable_and_the_ridge_ratio(tmp_path):
    config = TINY | {"DATASET.PARAM.path": str(write_stations(tmp_path / "stations", 2, 2020, 2)), "VAL.STRIDE": 97}
    found = compare(config, ["last", "ridge"], tmp_path / "out", 1, {"TEST.STRIDE": 49}, "cpu").require_all()
    variables, scores = found.facts["groups"][0]["variables"], rows(found)
    assert "TMP/MAE" in found.table and len(variables) == 5
    for prefix in ("", "val/"):
        last, ridge = ([scores[m]["scores"][f"{prefix}{v}/MAE"]["mean"] for v in variables] for m in ("last", "ridge"))
        assert found.table.loc["last", f"{prefix}ridge_ratio"] == pytest.approx(np.divide(last, ridge).mean())


def test_hi_on_pems08_has_the_known_scores_and_published_rows_are_not_ranked(real_data, tmp_path, monkeypatch):
    with refusing_address() as nowhere:
        small_sets.isolate(monkeypatch, tmp_path / "data", nowhere)
        shutil.copytree(real_data / "PEMS08", raw_dir("PEMS08"), copy_function=shutil.copyfile)
        found = compare("STID/PEMS08", ["HI", "basicts.HI"], tmp_path / "out", gpus="cpu", published=True)
    table = found.require_all().table
    for model in ("HI", "basicts.HI"):
        assert (table.loc[model, ["MAE", "RMSE", "MAPE"]] * [1, 1, 100]).tolist() == pytest.approx(
            [34.68, 50.47, 21.65], abs=0.005
        )
    assert table["published"].tolist()[:3] == [False, False, True]
    assert read(found.folder, "comparison.json")["groups"][0]["best"] == "HI"
