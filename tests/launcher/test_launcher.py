"""The examples of docs/launcher.md, under BasicTS's own launcher."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import setproctitle
import torch
from basicts.scaler import MinMaxScaler, ZScoreScaler
from helpers import tiny_files, tiny_panel, tiny_values

from sensorcast.datasets.stations.synthetic import write_stations
from sensorcast.errors import UserError
from sensorcast.launcher import HistoryDataset, dataset
from sensorcast.reading.panels import read_panel

PAGE = (Path(__file__).parents[2] / "docs" / "launcher.md").read_text(encoding="utf-8")
EXAMPLES = {re.search(r"model=(\w+)", code)[1]: code for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)}


def write_basicts_layout(folder):
    folder.mkdir(parents=True)
    for part in ("train", "val", "test"):
        np.save(folder / f"{part}_data.npy", tiny_values(40, 170))
        np.save(folder / f"{part}_timestamps.npy", np.zeros((40, 2), np.float32))


@pytest.mark.parametrize("model", ["STID", "STIDPlus", "TSSM", "TSSMPlus"])
def test_an_example_trains_and_is_scored(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(setproctitle, "setproctitle", lambda _: None)
    write_basicts_layout(tmp_path / "datasets" / "PEMS08")
    stations = model == "TSSMPlus"
    panel = read_panel(write_stations(tmp_path / "s", 2, 2020, 4)).panel if stations else tiny_panel(tiny_values(2000))
    monkeypatch.setattr(dataset, "open_panel", lambda config: panel)
    monkeypatch.setattr(HistoryDataset, "__len__", lambda self: 16)
    exec(re.sub(r"\s+batch_size=\d+,", "", EXAMPLES[model]).replace("num_epochs=", "batch_size=8, num_epochs="), {})

    (scores,) = tmp_path.rglob("test_metrics.json")
    assert 0 < json.loads(scores.read_text())["overall"]["MAE"] < 1e3
    saved = torch.load(next(scores.parent.glob("*_best_val_MAE.pt")), weights_only=False)
    assert saved["optim_state_dict"]["state"]
    assert not stations or saved["model_state_dict"]["usual.table"].any()


def test_basicts_scales_the_look_back_as_the_history_is_scaled(tmp_path):
    windows = HistoryDataset("Tiny", "val", tiny_files(tmp_path), scaler=ZScoreScaler)
    scaler = ZScoreScaler(norm_each_channel=True, rescale=True)
    scaler.fit(windows.data)
    site, origin = windows.index.locate(np.array([3]))
    ours = windows.batches.inputs(site, origin, windows.fields)["inputs"][0]
    torch.testing.assert_close(scaler.transform(windows[3]["inputs"]), ours, atol=1e-5, rtol=0)
    expected = tiny_values()[origin[0] :][:4]
    np.testing.assert_allclose(windows[3]["targets"], np.where(expected == 0, np.nan, expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "words"), [({"scaler": MinMaxScaler}, "Leave `scaler`"), ({"input_len": 96}, "input_len is 96")]
)
def test_what_the_dataset_cannot_honour_is_refused(options, words, tmp_path):
    with pytest.raises(UserError, match=words):
        HistoryDataset("Tiny", "train", tiny_files(tmp_path), **{"scaler": ZScoreScaler} | options)
