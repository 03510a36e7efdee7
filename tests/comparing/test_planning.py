"""What each model is given, and what is refused, before anything is trained."""

import json

import pytest
from basicts.runners.callback import CurriculumLearning
from helpers import TINY, command, read, tiny_files, tiny_panel, tiny_values

from sensorcast.comparing import compare, planning
from sensorcast.comparing.curriculum import is_cut_short
from sensorcast.comparing.planning import Planner, entries_for
from sensorcast.comparing.summary import SHARED_TARGETS
from sensorcast.errors import UserError


@pytest.fixture
def base(tmp_path):
    return tiny_files(tmp_path)


def config_file(folder, name, changes):
    (folder / f"{name}.py").write_text(f"CFG = {TINY | {'DATASET.PARAM.path': 'table.csv'} | changes!r}\n")
    return folder / f"{name}.py"


def planned(base, models, changes=None, own_budget=()):
    return {plan.label: plan for plan in Planner(base, changes or {}).plan(entries_for(models), own_budget)}


@pytest.mark.parametrize("name", ["STID", "STID+", "TSSM"])
def test_a_name_is_the_same_model_whichever_config_is_the_base(name, monkeypatch):
    panel = tiny_panel(tiny_values(4000, 7))
    monkeypatch.setattr(planning, "open_panel", lambda config: panel)
    monkeypatch.setattr(planning, "build_model", lambda *_: None)
    lengths = {"DATASET.PARAM.input_len": 96, "DATASET.PARAM.output_len": 96}
    bases = ["STID/ETTh1", "STID/ETTh1_plus", "TSSM/ETTh1"]
    first, *others = (planned(base, [name], lengths)[name].settings for base in bases)
    assert others == [first, first]
    assert name != "STID" or first["MODEL.PARAM"]["embed_dim"] == 2048


def test_a_table_of_ones_own_does_not_take_the_config_of_its_namesake(base):
    plan = planned(base, ["STID"], {"DATASET.NAME": "ETTh1", "MODEL.NAME": "mine"})["STID"]
    assert plan.config.MODEL.PARAM["embed_dim"] == 32


@pytest.mark.parametrize("budget", [{"TRAIN.NUM_EPOCHS": 9}, {"TRAIN.NUM_EPOCHS": 99, "TRAIN.TIME_LIMIT": 5}])
def test_a_curriculum_longer_than_the_budget_starts_at_the_whole_horizon(base, tmp_path, budget):
    slow = config_file(tmp_path, "slow", {"TRAIN.CL.CL_EPOCHS": 3})
    plan = planned(base, [slow], budget)["slow"]
    assert not is_cut_short(plan.config, 1) and "all 4 steps from the start" in plan.notes[0]
    long_enough = planned(base, [slow], {"TRAIN.NUM_EPOCHS": 10})["slow"]
    assert is_cut_short(long_enough.config, 9) and not long_enough.notes


def test_a_curriculum_as_a_callback_is_noticed_too(base):
    plan = planned(base, ["STID"], {"TRAIN.CALLBACKS": [CurriculumLearning(4)]})["STID"]
    assert plan.config.TRAIN.CALLBACKS == [] and plan.notes


def test_a_curriculum_that_was_asked_for_is_refused_rather_than_dropped(base):
    with pytest.raises(UserError, match="STEP_SIZE=2 fits 2 epochs"):
        planned(base, ["STID"], {"TRAIN.CL.CL_EPOCHS": 1})
    assert not planned(base, ["STID"], {"TRAIN.CL.CL_EPOCHS": 1, "TRAIN.CL.STEP_SIZE": 2})["STID"].notes


def test_a_run_that_stops_early_in_its_curriculum_is_not_ranked(base, tmp_path):
    changes = {"TRAIN.NUM_EPOCHS": 20, "TRAIN.CL.CL_EPOCHS": 5, "TRAIN.EARLY_STOPPING_PATIENCE": 1}
    found = compare(base, ["STID"], tmp_path / "out", 1, changes | {"TRAIN.OPTIM.PARAM.lr": 0.0}, "cpu")
    assert found.table.empty and "before its curriculum" in found.facts["failures"][0]["message"]


@pytest.mark.parametrize(
    ("difference", "changes"),
    [
        ({"TRAIN.DATA.BATCH_SIZE": 8}, {}),
        ({"TRAIN.NUM_EPOCHS": 5, "MODEL.NAME": "longer"}, {}),
        ({"ENV.SEED": 7}, {}),
        ({"TRAIN.OPTIM.PARAM": {"lr": 0.1}}, {"TRAIN.OPTIM.PARAM.lr": 0.3}),
    ],
)
def test_configs_that_the_comparison_would_make_equal_are_refused(base, tmp_path, difference, changes):
    other = config_file(tmp_path, "other", difference)
    for first in ("STID", base):
        with pytest.raises(UserError, match=f"differ only in {next(iter(difference))}"):
            planned(base, [first, other], changes)


def test_a_model_may_keep_its_own_budget(base, tmp_path):
    other = config_file(tmp_path, "other", {"TRAIN.NUM_EPOCHS": 5, "TRAIN.DATA.BATCH_SIZE": 8})
    plans = planned(base, ["STID", other], {"TRAIN.NUM_EPOCHS": 1}, ["other"])
    budgets = [(plan.config.TRAIN.NUM_EPOCHS, plan.config.TRAIN.DATA.BATCH_SIZE) for plan in plans.values()]
    assert budgets == [(1, 32), (5, 8)]
    with pytest.raises(UserError, match="no budget of its own"):
        planned(base, ["DLinear"], {}, ["DLinear"])


@pytest.mark.parametrize(("overlap", "shared"), [(True, True), ("windows", True), ("inputs", False), (False, False)])
def test_a_plan_knows_whether_its_splits_share_targets(base, overlap, shared):
    assert planned(base, ["last"], {"DATASET.PARAM.overlap": overlap})["last"].shares_targets == shared


def test_several_configs_and_horizons_make_one_table(base, tmp_path):
    second = config_file(tmp_path, "second", {"DATASET.NAME": "Other_set", "DATASET.PARAM.overlap": "inputs"})
    longer = config_file(tmp_path, "longer", {"TRAIN.NUM_EPOCHS": 3})
    out = tmp_path / "out"
    options = ["--horizons", 2, 4, "--own-budget", "longer", "--seeds", 1, "--gpus", "cpu", "--out", out]
    command("compare", "-c", base, "-c", second, "--models", "last", longer, *options)
    groups = read(out, "comparison.json")["groups"]
    found = [(group["data"]["name"], group["protocol"]["horizon"], len(group["rows"])) for group in groups]
    assert found == [("Tiny", 2, 2), ("Tiny", 4, 2), ("Other_set", 2, 1), ("Other_set", 4, 1)]
    assert [SHARED_TARGETS in group["notes"] for group in groups] == [True, True, False, False]
    latex = (out / "results.tex").read_text()
    assert latex.count(r"\begin{table}") == 1 and latex.count(r"\midrule") == 4
    assert r"longer$^\dagger$" in latex and "share targets" in latex.partition(r"\caption")[2]
    assert "longer kept its own budget: 3 epochs" in (out / "results.md").read_text()


@pytest.mark.parametrize("name", ["results.tex", "results.md", "results.csv", "comparison.json"])
def test_a_users_file_stops_the_comparison_before_any_training(base, tmp_path, name):
    (tmp_path / name).write_text("my section")
    with pytest.raises(UserError, match=f"{name} is not sensorcast's"):
        compare(base, ["last"], tmp_path, gpus="cpu")
    assert (tmp_path / name).read_text() == "my section" and not (tmp_path / "runs").exists()


def test_results_of_the_first_release_are_replaced_but_an_edited_table_is_not(base, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "comparison.json").write_text(json.dumps({"format": 1, "groups": []}))
    (out / "results.tex").write_text("an earlier table")
    compare(base, ["last"], out, gpus="cpu")
    (out / "results.tex").write_text("edited")
    with pytest.raises(UserError, match="has been edited"):
        compare(base, ["last"], out, gpus="cpu")
