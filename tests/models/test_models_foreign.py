import dataclasses

import numpy as np
import pytest
import torch
from basicts.configs import BasicTSModelConfig
from helpers import evaluate, tiny_config, tiny_panel
from own_models import Keywords, Modern, Older
from torch import nn

from sensorcast.config.code import as_json
from sensorcast.data.shape import Shape
from sensorcast.datasets.adjacency import normalised
from sensorcast.errors import UserError
from sensorcast.models.calling import call_model
from sensorcast.models.foreign import build_foreign
from sensorcast.runners import launch

SHAPE = Shape(6, 4, 3)
GRAPH = np.array([[1, 1, 0], [0, 1, 2], [1, 0, 1]], np.float32)
BATCH = {
    "inputs": torch.arange(36.0).view(2, 6, 3),
    "targets": torch.ones(2, 4, 3),
    "inputs_timestamps": torch.linspace(0, 0.4, 24).view(2, 6, 2),
    "targets_timestamps": torch.linspace(0.5, 0.9, 16).view(2, 4, 2),
}


def test_the_older_signature_gets_the_chosen_channels_and_no_future_values_at_evaluation():
    model = build_foreign(Older, {}, SHAPE, GRAPH, [0, 2])
    call_model(model.train(), BATCH, 4, step=7, epoch=2)
    assert [model.seen[name] for name in ("step", "epoch", "train")] == [7, 2, True]
    assert torch.equal(model.seen["history"][..., 0], BATCH["inputs"])
    assert torch.equal(model.seen["history"][:, :, 2, 1], BATCH["inputs_timestamps"][..., 1])
    assert torch.equal(model.seen["future"][..., 0], BATCH["targets"])

    call_model(model.eval(), BATCH, 4)
    assert not model.seen["train"] and not model.seen["future"][..., 0].any()
    assert torch.equal(model.seen["future"][:, :, 1, 1], BATCH["targets_timestamps"][..., 1])


@pytest.mark.parametrize(
    ("param", "features", "channels"), [({}, None, 2), ({"in_dim": 1}, None, 1), ({}, [0, 1, 2], 3)]
)
def test_the_channels_and_the_constructor_agree(param, features, channels):
    model = build_foreign(Older, param, SHAPE, GRAPH, features)
    call_model(model, BATCH, 4)
    assert (model.seen["history"].shape[-1], model.layer.in_features) == (channels, 6 * channels)


def test_keyword_arguments_hold_only_what_the_class_looks_for():
    model = build_foreign(Keywords, {"width": 5}, SHAPE, GRAPH)
    assert model.given.keys() == {"width", "adj_mx", "input_len", "horizon"}
    assert np.array_equal(model.adj_mx, GRAPH)


def test_a_graph_is_normalised_by_name_and_found_again_from_its_description():
    wanted = [torch.tensor(matrix) for matrix in normalised(GRAPH, "doubletransition")]
    for given in ("doubletransition", as_json(wanted)):
        torch.testing.assert_close(build_foreign(Keywords, {"adj_mx": given}, SHAPE, GRAPH).adj_mx, wanted)
    with pytest.raises(UserError, match="does not hold"):
        build_foreign(Keywords, {"adj_mx": as_json(torch.rand(3, 3))}, SHAPE, GRAPH)


@pytest.mark.parametrize("kind", [Modern, Older, Keywords])
def test_a_graph_model_is_refused_on_data_with_no_graph(kind):
    with pytest.raises(UserError, match=r"needs an adjacency matrix.*has no graph"):
        build_foreign(kind, {}, SHAPE)


def test_missing_and_misspelt_arguments_are_named():
    class Wide(nn.Module):
        def __init__(self, width, adj=None):
            super().__init__()
            self.adj = adj

    assert build_foreign(Wide, {"width": 3}, SHAPE).adj is None
    with pytest.raises(UserError, match=r"Give it as MODEL\.PARAM\.width"):
        build_foreign(Wide, {}, SHAPE)
    with pytest.raises(UserError, match=r"Did you mean MODEL\.PARAM\.width"):
        build_foreign(Wide, {"widht": 3}, SHAPE)


class Named(nn.Module):
    def __init__(self, width, input_len, depth): ...


class Unnamed(nn.Module):
    def __init__(self, **settings):
        self.sizes = settings["width"], settings["input_len"], settings.get("rate"), settings["depth"]


class Configured(nn.Module):
    def __init__(self, config):
        self.sizes = config.width, config.input_len, config["depth"]


@pytest.mark.parametrize("kind", [Named, Unnamed, Configured])
def test_all_missing_arguments_are_named_at_once(kind):
    with pytest.raises(UserError, match=r"needs `width`, `depth`\. Give them"):
        build_foreign(kind, {}, SHAPE)


def test_an_annotated_config_class_supplies_its_defaults():
    @dataclasses.dataclass
    class Settings(BasicTSModelConfig):
        input_len: int = 96
        width: int = 5
        depth: int = 1

    class Annotated(nn.Module):
        def __init__(self, settings: Settings):
            super().__init__()
            self.settings = settings

    assert build_foreign(Annotated, {"depth": 2}, SHAPE).settings == Settings(6, 5, 2)


def test_a_checkpoint_of_the_bare_class_evaluates(tmp_path):
    bare = Keywords(adj_mx=None, input_len=6, horizon=4)
    torch.save({"model_state_dict": bare.state_dict()}, tmp_path / "old.pt")
    changes = {"MODEL.ARCH": Keywords, "MODEL.PARAM": {"adj_mx": None}}
    scored = evaluate(tmp_path / "old.pt", tmp_path / "scored", changes)
    job = launch.make_job(tiny_config(changes), "cpu", tiny_panel())
    assert job.model.state_dict().keys() == bare.state_dict().keys()
    assert (scored / "test_metrics.json").exists()
