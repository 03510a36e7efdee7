"""STID's arithmetic, against values that the released code gave for the synthetic weights and inputs made here.

`stid_golden.json` came from `stid.arch.STID` of github.com/GestaltCogTeam/STID at commit 1056301, in float64.
"""

import json
from pathlib import Path

import pytest
import torch

from sensorcast.baselines.STID.arch import STID

SETTINGS = {
    "num_nodes": 3,
    "input_len": 4,
    "output_len": 2,
    "input_dim": 3,
    "embed_dim": 5,
    "num_layer": 2,
    "if_node": True,
    "node_dim": 4,
    "if_T_i_D": True,
    "if_D_i_W": True,
    "temp_dim_tid": 3,
    "temp_dim_diw": 2,
    "time_of_day_size": 24,
    "day_of_week_size": 7,
}
CASES = {"traffic": {}, "values alone": {"input_dim": 1, "num_layer": 1}, "no node identity": {"if_node": False}}


def irregular(shape, phase):
    """Numbers from -1 to 1 that depend on no random generator, and so on no version of torch."""
    return torch.sin(phase + torch.arange(torch.Size(shape).numel(), dtype=torch.float64) ** 1.5).view(shape)


def fill(model):
    for phase, (_, parameter) in enumerate(sorted(model.named_parameters())):
        parameter.data.copy_(0.5 * irregular(parameter.shape, phase))


def window():
    hours = torch.tensor([[5], [46]]) + torch.arange(4)  # the second window crosses midnight
    return irregular((2, 4, 3), 0.5).float(), torch.stack([hours % 24 / 24, hours // 24 / 7], dim=2)


def digest(gradient):
    return (gradient * irregular(gradient.shape, 0.25)).sum().item()


@pytest.mark.parametrize("kernel", ["twin", "folded"])
@pytest.mark.parametrize("case", CASES)
def test_forecasts_and_gradients_are_the_release_ones(case, kernel):
    golden = json.loads(Path(__file__).with_name("stid_golden.json").read_text())[case]
    model = STID(SETTINGS | CASES[case] | {"kernel": kernel}).eval()
    fill(model)
    forecast = model(*window())
    forecast.abs().mean().backward()
    assert forecast.flatten().tolist() == pytest.approx(golden["forecast"], abs=2e-5)
    gradients = {name: digest(parameter.grad) for name, parameter in model.named_parameters()}
    assert gradients == pytest.approx(golden["gradients"], abs=2e-5)


def test_further_channels_follow_the_calendar():
    """With the calendar given again as the further channels, their weights can take over from its own."""
    usual = STID(SETTINGS | {"kernel": "twin"}).eval()
    wider = STID(SETTINGS | {"input_dim": 5, "known_channels": 1, "past_channels": 1}).eval()
    weights = usual.state_dict()
    by_channel = weights["time_series_emb_layer.weight"].view(5, 4, 3)
    moved = torch.cat([by_channel[..., :1], torch.zeros(5, 4, 2), by_channel[..., 1:]], dim=2)
    wider.load_state_dict(weights | {"time_series_emb_layer.weight": moved.view(5, 20, 1, 1)})
    inputs, calendar = window()
    known, past = calendar[:, :, None].expand(-1, -1, 3, -1).chunk(2, dim=3)
    with_horizon = torch.cat([known, known[:, :2]], dim=1)
    torch.testing.assert_close(wider(inputs, calendar, with_horizon, past), usual(inputs, calendar))
