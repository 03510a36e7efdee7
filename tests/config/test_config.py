"""Loading configs, changing them, and the ones that ship."""

import math
import pickle
import re
from pathlib import Path

import pytest
import small_sets
import torch
from helpers import TINY, command, read, scores, tiny_config, tiny_values
from hypothesis import given
from hypothesis import strategies as st
from servers import refusing_address

from sensorcast.baselines.STID.arch import STID
from sensorcast.config import load_config, nested, with_changes
from sensorcast.config.code import as_json
from sensorcast.config.importing import shipped_folder
from sensorcast.config.loading import parse_changes
from sensorcast.config.schema import KEYS
from sensorcast.data.shape import Shape
from sensorcast.datasets.catalogue import CATALOGUE
from sensorcast.errors import UserError
from sensorcast.models.building import build_model

USUAL, LARGE, SIX, SEVEN = [1, 50, 80], [1, 30, 60, 80], [0.6, 0.2, 0.2], [0.7, 0.1, 0.2]
TRAFFIC = {  # series, slots, layers, node_dim, milestones, split
    "PEMS03": (358, 288, 3, 32, USUAL, SIX),
    "PEMS04": (307, 288, 3, 32, USUAL, SIX),
    "PEMS07": (883, 288, 3, 32, USUAL, SIX),
    "PEMS08": (170, 288, 3, 32, USUAL, SIX),
    "METR-LA": (207, 288, 3, 32, USUAL, SEVEN),
    "PEMS-BAY": (325, 288, 3, 32, USUAL, SEVEN),
    "SD": (716, 96, 4, 64, LARGE, SIX),
    "GBA": (2352, 96, 4, 128, LARGE, SIX),
    "GLA": (3834, 96, 4, 128, LARGE, SIX),
    "CA": (8600, 96, 4, 128, LARGE, SIX),
    "PEMS04_paper": (307, 288, 3, 32, USUAL, SIX),
    "Electricity336": (336, 24, 3, 32, [1, 50, 50, 100], SIX),
}
LONG = {  # series, slots, node_dim, gamma, split
    "Electricity": (321, 24, 8, 0.5, SEVEN),
    "ETTh1": (7, 24, 8, 0.1, SIX),
    "ETTh2": (7, 24, 8, 0.1, SIX),
    "ETTm1": (7, 96, 8, 0.1, SIX),
    "ETTm2": (7, 96, 8, 0.1, SIX),
    "Traffic": (862, 24, 32, 0.1, SEVEN),
    "Weather": (21, 144, 32, 0.1, SEVEN),
    "ExchangeRate": (8, 1, 32, 0.1, SEVEN),
    "Illness": (7, 1, 32, 0.1, SEVEN),
}
EXCEPTIONS = {
    "SD": {"patience": 10},
    "Illness": {"lengths": (96, 48), "horizons": None},
    "PEMS04_paper": {"input_dim": 1, "dropout": 0.0, "optimiser": {"lr": 0.001, "weight_decay": 1e-4}},
    "Electricity336": {"lengths": (168, 12), "batch": 32, "epochs": 200, "clip": None, "overlap": "windows"},
}


def published(name):
    if name in TRAFFIC:
        series, slots, layers, node_dim, milestones, split = TRAFFIC[name]
        family = {"lengths": (12, 12), "input_dim": 3, "widths": (32, node_dim, 32, 32), "layers": layers}
        family |= {"scaler": (False, True, 0.0), "optimiser": {"lr": 0.002, "weight_decay": 1e-4}}
        family |= {"schedule": {"milestones": milestones, "gamma": 0.5}}
        family |= {"metrics": ["MAE", "MAPE", "RMSE"], "horizons": [3, 6, 12]}
    else:
        series, slots, node_dim, gamma, split = LONG[name]
        family = {"lengths": (336, 336), "input_dim": 1, "widths": (2048, node_dim, 8, 8), "layers": 1}
        family |= {"scaler": (True, False, None), "optimiser": {"lr": 0.0005, "weight_decay": 5e-4}}
        family |= {"schedule": {"milestones": [1, 3, 5], "gamma": gamma}}
        family |= {"metrics": ["MAE", "MSE"], "horizons": [12, 24, 48, 96, 192, 288, 336]}
    common = {"batch": 64, "epochs": 100, "clip": 5, "patience": None, "overlap": True, "dropout": 0.15}
    return common | family | {"sizes": (series, slots, 7), "split": split} | EXCEPTIONS.get(name, {})


@pytest.mark.parametrize("name", [*TRAFFIC, *LONG])
def test_a_shipped_config_builds_with_the_published_settings(name):
    config, entry = load_config(f"STID/{name}"), CATALOGUE[name.removesuffix("_paper")]
    lengths = config["DATASET.PARAM.input_len"], config["DATASET.PARAM.output_len"]
    with torch.device("meta"):
        s = build_model(config["MODEL.ARCH"], config["MODEL.PARAM"], Shape(*lengths, entry.series)).settings
    keys = {
        "optimiser": "TRAIN.OPTIM.PARAM",
        "schedule": "TRAIN.LR_SCHEDULER.PARAM",
        "horizons": "EVAL.HORIZONS",
        "batch": "TRAIN.DATA.BATCH_SIZE",
        "epochs": "TRAIN.NUM_EPOCHS",
        "clip": "TRAIN.CLIP_GRAD_PARAM.max_norm",
        "patience": "TRAIN.EARLY_STOPPING_PATIENCE",
        "overlap": "DATASET.PARAM.overlap",
        "split": "DATASET.PARAM.train_val_test_ratio",
    }
    assert published(name) == {word: config[key] for word, key in keys.items()} | {
        "lengths": lengths,
        "input_dim": s.input_dim,
        "widths": (s.embed_dim, s.node_dim, s.temp_dim_tid, s.temp_dim_diw),
        "layers": s.num_layer,
        "dropout": s.dropout,
        "sizes": (s.num_nodes, s.time_of_day_size, s.day_of_week_size),
        "scaler": (
            config["SCALER.PARAM.norm_each_channel"],
            config["SCALER.PARAM.rescale"],
            config["METRICS.NULL_VAL"],
        ),
        "metrics": list(config["METRICS.FUNCS"]),
    }
    assert (config["TRAIN.OPTIM.TYPE"], config["TRAIN.LR_SCHEDULER.TYPE"]) == ("Adam", "MultiStepLR")
    assert CATALOGUE[config["DATASET.NAME"]] is entry and s.if_node and s.if_T_i_D and s.if_D_i_W


def test_a_shipped_config_has_one_model_class_however_it_is_named(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("STID/PEMS08", "baselines/STID/PEMS08.py", shipped_folder() / "STID" / "PEMS08.py"):
        assert load_config(name)["MODEL.ARCH"] is STID
    with pytest.raises(UserError, match="Did you mean STID/PEMS08"):
        load_config("STID/PEMS8")


RELEASE_STYLE = """
import os
from easydict import EasyDict
from sensorcast.metrics import masked_mae, masked_mape, masked_mse, masked_rmse
from sensorcast.data import TimeSeriesForecastingDataset
from sensorcast.runners import SimpleTimeSeriesForecastingRunner
from sensorcast.scaler import ZScoreScaler
from sensorcast.utils import get_regular_settings, load_adj
{imports}

NAME = "PEMS08"
usual = get_regular_settings(NAME)
supports, _ = load_adj("datasets/" + NAME + "/adj_mx.pkl", "doubletransition")
CFG = EasyDict()
CFG.DESCRIPTION, CFG.GPU_NUM, CFG.RUNNER = "Ported", 1, SimpleTimeSeriesForecastingRunner
CFG.ENV = EasyDict(SEED=1)
CFG.DATASET = EasyDict(NAME=NAME, TYPE=TimeSeriesForecastingDataset)
CFG.DATASET.PARAM = EasyDict(dataset_name=NAME, train_val_test_ratio=usual["TRAIN_VAL_TEST_RATIO"],
                             input_len=usual["INPUT_LEN"], output_len=usual["OUTPUT_LEN"], overlap=True)
CFG.SCALER = EasyDict(TYPE=ZScoreScaler)
CFG.SCALER.PARAM = EasyDict(dataset_name=NAME, train_ratio=usual["TRAIN_VAL_TEST_RATIO"][0],
                            norm_each_channel=usual["NORM_EACH_CHANNEL"], rescale=usual["RESCALE"])
CFG.MODEL = EasyDict(NAME=STID.__name__, ARCH=STID, FORWARD_FEATURES=[0, 1, 2], TARGET_FEATURES=[0], SETUP_GRAPH=True)
CFG.MODEL.PARAM = dict(num_nodes=len(supports[0]), input_len=12, input_dim=3, embed_dim=4, output_len=12, num_layer=1,
                       if_node=True, node_dim=4, if_T_i_D=True, if_D_i_W=True, temp_dim_tid=4, temp_dim_diw=4,
                       time_of_day_size=288, day_of_week_size=7)
CFG.METRICS = EasyDict(TARGET="MAE", BEST="min", NULL_VAL=usual["NULL_VAL"])
CFG.METRICS.FUNCS = EasyDict(MAE=masked_mae, MAPE=masked_mape, RMSE=masked_rmse, MSE=masked_mse)
CFG.TRAIN = EasyDict(NUM_EPOCHS=2, LOSS=masked_mae, EARLY_STOPPING_PATIENCE=5)
CFG.TRAIN.CKPT_SAVE_DIR = os.path.join("checkpoints", STID.__name__, NAME + "_2_12_12")
CFG.TRAIN.OPTIM = EasyDict(TYPE="Adam", PARAM=dict(lr=0.002, weight_decay=0.0001))
CFG.TRAIN.LR_SCHEDULER = EasyDict(TYPE="MultiStepLR", PARAM=dict(milestones=[1, 50, 80], gamma=0.5))
CFG.TRAIN.CLIP_GRAD_PARAM = dict(max_norm=5.0)
CFG.TRAIN.CL = EasyDict(WARM_EPOCHS=0, CL_EPOCHS=1, PREDICTION_LENGTH=12, STEP_SIZE=1)
CFG.TRAIN.DATA = EasyDict(BATCH_SIZE=64, SHUFFLE=True, NUM_WORKERS=2, PIN_MEMORY=True)
CFG.VAL = EasyDict(INTERVAL=1, DATA=EasyDict(BATCH_SIZE=64))
CFG.TEST = EasyDict(INTERVAL=1, DATA=EasyDict(BATCH_SIZE=64))
CFG.EVAL = EasyDict(HORIZONS=[3, 6, 12], USE_GPU=True)
"""


@pytest.mark.parametrize("imports", ["from .arch import STID", "from sensorcast.baselines.STID.arch import STID"])
def test_a_config_in_the_release_style_trains(imports, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("arch").mkdir()
    Path("arch/__init__.py").write_text("from sensorcast.baselines.STID.arch import STID\n")
    Path("ported.py").write_text(RELEASE_STYLE.format(imports=imports))
    with refusing_address() as nowhere:
        small_sets.isolate(monkeypatch, tmp_path / "data", nowhere)
        small_sets.shrink(monkeypatch, "PEMS08", steps=160)
        small_sets.put("PEMS08", "PEMS08.npz", small_sets.npz(tiny_values()[..., None]))
        small_sets.put("PEMS08", "PEMS08.csv", small_sets.EDGES)
        command("train", "--cfg", "ported.py", "--gpus", "cpu")
    (run,) = Path("checkpoints/STID/PEMS08_2_12_12").iterdir()
    assert scores(run)["horizon_12/RMSE"] == pytest.approx(math.sqrt(scores(run)["horizon_12/MSE"]))
    assert [epoch["test_MAE"] > 0 for epoch in read(run, "training.json")["epochs"]] == [True, True]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nimport absent_module", "line 2: ModuleNotFoundError"),
        ("CFG = {", "SyntaxError"),
        ("CONFIG = {}", "defines no dict named CFG"),
        ("CFG = {'TRAIN': {'NUM_EPOCH': 2}}", "Did you mean TRAIN.NUM_EPOCHS"),
        ("CFG = {'TRIAN': {}}", "Did you mean TRAIN"),
        ("CFG = {'TRAIN': 3}", "TRAIN must be a dict"),
        ("CFG = {}", "lacks DATASET.NAME"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(source, message, tmp_path):
    (tmp_path / "faulty.py").write_text(source)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "faulty.py")


@given(st.sampled_from(sorted(KEYS)))
def test_a_misspelt_key_is_refused_with_the_nearest(key):
    with pytest.raises(UserError, match=re.escape(f"Did you mean {key}?")):
        tiny_config({key + key[-1]: 1})


@pytest.mark.parametrize(
    ("typed", "key", "value"),
    [
        ("TRAIN.NUM_EPOCHS=7", "TRAIN.NUM_EPOCHS", 7),
        ("CFG.TRAIN.EMA = .9", "TRAIN.EMA", 0.9),
        ("TRAIN.DATA.SHUFFLE=false", "TRAIN.DATA.SHUFFLE", False),
        ("TRAIN.PRECISION=float32", "TRAIN.PRECISION", "float32"),
        ("DATASET.PARAM.overlap=inputs", "DATASET.PARAM.overlap", "inputs"),
        ("DESCRIPTION=None", "DESCRIPTION", "None"),
        ("DESCRIPTION=[a=b, c]", "DESCRIPTION", "[a=b, c]"),
        ("MODEL.NAME=2024", "MODEL.NAME", "2024"),
        ("MODEL.NAME=none", "MODEL.NAME", None),
        ("MODEL.ARCH=mine.py:Net", "MODEL.ARCH", "mine.py:Net"),
        ("METRICS.NULL_VAL=nan", "METRICS.NULL_VAL", None),
        ("METRICS.NULL_VAL=-999", "METRICS.NULL_VAL", -999),
        ("EVAL.HORIZONS=[1, 2]", "EVAL.HORIZONS", [1, 2]),
        ("EVAL.HORIZONS=1,2", "EVAL.HORIZONS", (1, 2)),
        ("EVAL.SPLITS=[val,'test']", "EVAL.SPLITS", ["val", "test"]),
        ("DATASET.PARAM.split_dates=[2020-01-03, 2020-11-12 06:00]", None, ["2020-01-03", "2020-11-12 06:00"]),
        ("DATASET.PARAM.stations=[06240099999,722016-12896]", None, ["06240099999", "722016-12896"]),
        ("DATASET.PARAM.fold={year: 7}", "DATASET.PARAM.fold", {"year": 7}),
        ("DATASET.PARAM.fold.week=2", "DATASET.PARAM.fold", {"week": 2}),
        ("TRAIN.OPTIM.PARAM.lr=1e-3", "TRAIN.OPTIM.PARAM", {"lr": 0.001, "weight_decay": 1e-4}),
        ("TRAIN.OPTIM.PARAM={amsgrad:true}", "TRAIN.OPTIM.PARAM", {"amsgrad": True}),
        ("TRAIN.CLIP_GRAD_PARAM=None", "TRAIN.CLIP_GRAD_PARAM.max_norm", None),
        ("TRAIN.CL={CL_EPOCHS:2}", "TRAIN.CL.CL_EPOCHS", 2),
        ("TRAIN.LR_SCHEDULER.TYPE=WarmupCosine", "TRAIN.LR_SCHEDULER.PARAM", {}),
        ("TRAIN.LR_SCHEDULER.TYPE=MultiStepLR", "TRAIN.LR_SCHEDULER.PARAM", {"milestones": USUAL, "gamma": 0.5}),
    ],
)
def test_set_takes_every_kind_of_key(typed, key, value):
    assert load_config("STID/PEMS08", parse_changes([typed]))[key or typed.partition("=")[0]] == value


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("TRAIN.NUM_EPOCHS", "KEY=VALUE"),
        ("TRAIN.NUM_EPOCHS=0", "1 or more"),
        ("TRAIN.NUM_EPOCHS=2.5", "whole number"),
        ("TRAIN.NUM_EPOCHS=true", "whole number"),
        ("TRAIN.EMA=1", "below 1"),
        ("TRAIN.CLIP_GRAD_PARAM.max_norm=nan", "above 0"),
        ("DATASET.PARAM.overlap=0", "one of True, False"),
        ("DATASET.PARAM.train_val_test_ratio=[.5,.2,.2]", "add up to 1"),
        ("EVAL.HORIZONS=[5]", "past the output length of 4"),
        ("EVAL.HORIZONS={[1]}", "a list"),
        ("METRICS.TARGET=MEA", "Unknown METRICS.TARGET"),
        ("METRICS.FUNCS.loss=MAE", "Rename it"),
        ("EVAL.MEMBERS=2", "folded by one period"),
    ],
)
def test_a_wrong_value_is_refused(typed, message):
    with pytest.raises(UserError, match=message):
        tiny_config(parse_changes([typed]))


@given(st.text("[]{}(),:'\" a1.-=", max_size=12))
def test_any_text_is_taken_or_refused_plainly(text):
    try:
        horizons = tiny_config(parse_changes([f"EVAL.HORIZONS={text}"]))["EVAL.HORIZONS"]
    except UserError as error:
        assert "EVAL.HORIZONS" in str(error)
    else:
        assert set(horizons) <= {1}


def test_a_length_is_set_in_both_places_that_hold_it():
    config = load_config("STID/PEMS08", {"DATASET.PARAM.input_len": 24, "MODEL.PARAM.output_len": 36})
    assert (config["MODEL.PARAM"]["input_len"], config["DATASET.PARAM.output_len"]) == (24, 36)


def test_configs_share_nothing_that_can_change():
    config = tiny_config()
    changed = with_changes(config, {"MODEL.PARAM.embed_dim": 9})
    changed["DATASET.PARAM.fold"]["day"] = 1
    assert config == tiny_config() == load_config(nested(config))
    assert (TINY["MODEL.PARAM"]["embed_dim"], config["DATASET.PARAM.fold"]) == (4, {})


def test_the_printed_config_is_the_same_config(tmp_path, capsys):
    command("config", "-c", "STID/PEMS08", "--set", "TRAIN.NUM_EPOCHS=3")
    (tmp_path / "printed.py").write_text(capsys.readouterr().out)
    assert as_json(load_config(tmp_path / "printed.py")) == as_json(load_config("STID/PEMS08", {"TRAIN.NUM_EPOCHS": 3}))


def test_every_key_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "config.md").read_text(encoding="utf-8")
    assert [key for key in KEYS if f"`{key}`" not in manual] == []


def test_attributes_and_dotted_keys_are_one_thing():
    config = tiny_config()
    config["TRAIN.OPTIM.PARAM"] = {"lr": 0.5}
    changed = config | {"ENV.SEED": 7}
    assert (changed.TRAIN.OPTIM.PARAM, changed.ENV.SEED, changed["ENV.SEED"]) == ({"lr": 0.5}, 7, 7)
    assert config.ENV.SEED == 1
    assert pickle.loads(pickle.dumps(changed)) == changed == load_config(dict(changed))
    with pytest.raises(AttributeError):
        config.TRAIN.NUM_EPOCH = 2


def test_a_shorter_output_drops_the_later_horizons():
    assert load_config("STID/PEMS08", {"DATASET.PARAM.output_len": 6}).EVAL.HORIZONS == [3, 6]
    assert load_config("STID/PEMS08", {"MODEL.PARAM.output_len": 2}).EVAL.HORIZONS is None
    with pytest.raises(UserError, match="past the output length"):
        load_config("STID/PEMS08", {"DATASET.PARAM.output_len": 6, "EVAL.HORIZONS": [12]})
