import pytest
from helpers import tiny_config

from sensorcast.config import load_config
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.choosing import BATCH_SIZE, with_model

STATIONS = Shape(48, 120, 5, training_steps=8 * 8766, stations=22, fold={"year": 7})


def test_the_configs_own_model_is_left_as_it_is():
    base = load_config("STID/PEMS08", {"MODEL.PARAM.num_layer": 2})
    assert with_model(base, "STID", Shape(12, 12, 170)) == base


def test_another_model_keeps_the_protocol_and_nothing_of_the_first():
    base = load_config("TSSM/Weather5K-NL", {"TRAIN.CL.CL_EPOCHS": 2, "DATASET.PARAM.lookback": 24})
    swapped = with_model(base, "DLinear", STATIONS)
    assert {key for key in base if base[key] != swapped[key]} <= {*base.recipe(), BATCH_SIZE}
    left = ("DATASET.PARAM.fold", "DATASET.PARAM.lookback", "TRAIN.EMA", "TRAIN.HIDE", "TRAIN.CL.CL_EPOCHS")
    assert all(base[key] and not swapped[key] for key in left)


def test_forecasts_per_step_stay_equal():
    folded = load_config("TSSM/Weather5K-NL", {BATCH_SIZE: 8})
    plain = with_model(folded, "DLinear", STATIONS)
    assert plain[BATCH_SIZE] == 56
    assert with_model(plain, "TSSM", STATIONS)[BATCH_SIZE] == 8
    assert with_model(folded, "TSSM+", STATIONS)[BATCH_SIZE] == 56  # it reads past years but forecasts one
    assert with_model(folded, "TSSM", STATIONS, {"DATASET.PARAM.fold": {"year": 2}})[BATCH_SIZE] == 28


@pytest.mark.parametrize(
    ("name", "label", "arch"),
    [
        ("DLinear", "DLinear", "basicts.DLinear"),
        ("basicts.DLinear", "DLinear", "basicts.DLinear"),
        ("basicts.STID", "basicts.STID", "basicts.STID"),
        ("HI", "HI", "sensorcast.models.references:Repeat"),
    ],
)
def test_our_names_come_before_those_of_basicts(name, label, arch):
    swapped = with_model(tiny_config(), name, Shape(6, 4, 3))
    assert (swapped["MODEL.NAME"], swapped["MODEL.ARCH"]) == (label, arch)


def test_timekan_reads_an_even_part_of_an_odd_input():
    base = tiny_config({"DATASET.PARAM.input_len": 7})
    assert with_model(base, "TimeKAN", Shape(7, 4, 3))["DATASET.PARAM.lookback"] == 6


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("dlinear", "Did you mean DLinear"),
        ("basicts.ITransformer", r"Did you mean basicts\.iTransformer"),
        ("rigde", "Did you mean ridge"),
        ("Timer", "broken"),
        ("absent.py:Model", "Cannot load"),
        ("absent.py", "no config file"),
        ("math:pi", "not a class"),
    ],
)
def test_a_wrong_name_is_refused(name, words):
    with pytest.raises(UserError, match=words):
        with_model(tiny_config(), name, Shape(6, 4, 3))
