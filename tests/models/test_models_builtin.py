import pkgutil

import basicts.models
import pytest
import torch
from basicts.models.DLinear import DLinear, DLinearConfig
from basicts.models.Informer import Informer, InformerConfig
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.building import build_model
from sensorcast.models.builtin import build_builtin
from sensorcast.models.builtin_settings import CHOICES, NAMES, builtin_settings
from sensorcast.models.calling import call_model

pytestmark = pytest.mark.filterwarnings("ignore:Complex modules")
SHAPE = Shape(12, 12, 3)


def batch(shape):
    torch.manual_seed(0)
    lengths = {"inputs": shape.input_len, "targets": shape.output_len}
    values = {name: torch.randn(2, length, shape.series) for name, length in lengths.items()}
    return values | {f"{name}_timestamps": torch.rand(2, length, 2) for name, length in lengths.items()}


def test_every_model_in_basicts_is_accepted_or_refused():
    assert {module.name for module in pkgutil.iter_modules(list(basicts.models.__path__)) if module.ispkg} == set(NAMES)


@settings(max_examples=6)
@given(st.integers(4, 50), st.integers(2, 50), st.integers(1, 3), st.sampled_from([7, 24, 288]))
@example(48, 120, 5, 24)
@example(13, 7, 2, 24)
def test_the_settings_suit_any_lengths(input_len, output_len, series, season):
    shape = Shape(input_len, output_len, series, season, season=season)
    refused = {"TiDE": input_len != output_len, "HI": input_len < output_len, "TimeKAN": input_len % 2}
    for name in CHOICES:
        if refused.get(name):
            with pytest.raises(UserError, match=f"{input_len} steps in and {output_len} out"):
                build_builtin(name, {}, shape)
        else:
            assert call_model(build_builtin(name, {}, shape), batch(shape), output_len)["prediction"].isfinite().all()


@pytest.mark.parametrize(
    ("name", "param", "words"),
    [
        ("Koopa", {}, "mask is never set"),
        ("SOFTS", {}, "broken"),
        ("Timer", {}, "broken"),
        ("PatchTSt", {}, "Did you mean PatchTST"),
        ("PatchTST", {"hiden_size": 8}, "Did you mean MODEL.PARAM.hidden_size"),
        ("DLinear", {"input_len": 96}, "the data gives 12"),
        ("LightTS", {"chunk_size": 5}, "must be divisible"),
    ],
)
def test_refusals_give_the_reason(name, param, words):
    with pytest.raises(UserError, match=words):
        build_builtin(name, param, SHAPE)


def test_stid_has_three_layers_and_every_identity_unless_told_otherwise():
    model = build_builtin("STID", {}, Shape(12, 12, 3, slots=288))
    assert (len(model.encoder), len(model.time_in_day_emb), len(model.day_in_week_emb)) == (3, 288, 7)
    assert len(build_builtin("STID", {"num_layers": 1}, SHAPE).encoder) == 1


@pytest.mark.parametrize("name", ["Informer", "Autoformer", "NonstationaryTransformer", "FITS"])
def test_models_that_take_targets_do_not_learn_from_them_as_inputs(name):
    model, data = build_builtin(name, {}, SHAPE).train(), batch(SHAPE)
    outputs = []
    for targets in (data["targets"], data["targets"] + 5):
        torch.manual_seed(0)
        outputs.append(call_model(model, data | {"targets": targets}, 12))
    assert torch.equal(outputs[0]["prediction"], outputs[1]["prediction"])
    assert "loss" not in outputs[0]


def test_a_class_given_with_its_config_is_adapted_and_keeps_its_keys():
    config = InformerConfig(**builtin_settings("Informer", {"hidden_size": 8}, SHAPE))
    model = build_model(Informer, config, SHAPE)
    model.load_state_dict(Informer(config).state_dict())
    assert call_model(model, batch(SHAPE) | {"targets": None}, 12)["prediction"].shape == (2, 12, 3)
    individual = build_model(DLinear, DLinearConfig(individual=True), SHAPE)
    assert sum(parameter.numel() for parameter in individual.parameters()) == 3 * 2 * 12 * 13
