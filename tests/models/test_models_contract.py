"""Every model that `compare` accepts trains, is scored, reloads, and never sees the future."""

import dataclasses

import numpy as np
import own_models
import pytest
import torch
from helpers import curve, scores, tiny_config, tiny_panel, tiny_values

from sensorcast.data.task import Task
from sensorcast.datasets.stations.synthetic import write_stations
from sensorcast.models.builtin_settings import BROKEN
from sensorcast.models.calling import call_model
from sensorcast.models.choosing import with_model
from sensorcast.models.registry import registry
from sensorcast.reading.stations import read_stations
from sensorcast.runners import launch
from sensorcast.runs import Run

pytestmark = pytest.mark.filterwarnings("ignore:Complex modules")
OWN = {
    "Modern": own_models.Modern,
    "Older": own_models.Older,
    "Keywords": f"{own_models.__file__}:Keywords",
}
LEFT_OUT = {*BROKEN, "Boosting", "Chronos2"}  # the last two have tests of their own
MODELS = {model.name: model.name for model in registry().values() if model.recipe and model.name not in LEFT_OUT} | OWN
SMALL = {
    "MODEL.NAME": "base",
    "DATASET.PARAM.input_len": 8,
    "DATASET.PARAM.output_len": 8,
    "TRAIN.NUM_EPOCHS": 1,
    "TRAIN.STEPS_PER_EPOCH": 2,
    "TRAIN.DATA.BATCH_SIZE": 4,
}


@pytest.fixture(scope="module")
def panels(tmp_path_factory):
    graph = np.array([[1, 1, 0], [0, 1, 2], [1, 0, 1]], np.float32)
    stations = read_stations(write_stations(tmp_path_factory.mktemp("stations"), 2, 2019, 4))
    return {"table": dataclasses.replace(tiny_panel(tiny_values(400)), graph=graph), "stations": stations}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_evaluates_and_reloads(name, panels, tmp_path):
    panel = panels["stations" if name.startswith("TSSM") else "table"]
    base = tiny_config(SMALL | dict.fromkeys(("VAL.STRIDE", "TEST.STRIDE"), panel.steps // 20))
    config = with_model(base, MODELS[name], Task(base, panel).shape)
    trained = launch.train(config, tmp_path / "trained", "cpu", panel)
    scored = launch.evaluate(config, trained, tmp_path / "scored", "cpu", panel)

    random = name in ("DUET", "Informer")  # these draw random numbers when they forecast
    assert scores(scored)["overall/MAE"] == pytest.approx(scores(trained)["overall/MAE"], rel=0.2 if random else 1e-6)

    job = launch.make_job(config, "cpu", panel)
    learns = any(parameter.requires_grad for parameter in job.model.parameters())
    assert learns == (curve(trained, "train_loss") != [None])
    model = Run.open(trained).load_model(OWN.get(name))
    if learns:
        assert any(not torch.equal(*pair) for pair in zip(model.parameters(), job.model.parameters(), strict=True))

    index = job.task.index("test", config["TEST.STRIDE"])
    site, origin = index.locate(np.arange(len(index)))
    batch = job.batches.inputs(site, origin, job.fields)
    truth = job.batches.targets(job.task.windows.targets(site, origin, 8))

    def forecast(given):
        torch.manual_seed(0)
        with torch.no_grad():
            return job.batches.scaler.undo(call_model(model, batch | given, 8)["prediction"])

    prediction = forecast(truth)
    assert torch.equal(prediction, forecast({key: torch.ones_like(x) for key, x in truth.items()}))
    error = (prediction - truth["raw_targets"]).abs()[truth["targets_mask"]].mean()
    assert float(error) == pytest.approx(scores(trained)["overall/MAE"], rel=0.2 if random else 1e-4)
