"""TSSM+'s parts, and both models on stations with other variables, steps and inputs. The data is synthetic."""

import dataclasses

import numpy as np
import pytest
import torch
from helpers import tiny_config

from sensorcast import fit
from sensorcast.baselines.TSSM.arch.surroundings import (
    fill_from_each_other,
    local_plane,
    offsets,
    upwind_means,
    wind_vector,
)
from sensorcast.baselines.TSSM.family import FAMILY
from sensorcast.baselines.TSSM.loss import balanced_mae
from sensorcast.data.batches import Batches
from sensorcast.data.clock import Clock
from sensorcast.data.panel import make_panel, site_coordinates
from sensorcast.data.schema import COORDINATES, Schema, Variable
from sensorcast.data.shape import Shape
from sensorcast.data.task import Task
from sensorcast.data.windows import Framing, Windows
from sensorcast.errors import UserError
from sensorcast.models.calling import call_model
from sensorcast.models.choosing import with_model
from sensorcast.runners import launch

PLACES = np.array([[52.0, 5.0, 0.0], [52.5, 5.5, 10.0], [51.5, 4.0, 5.0]])
TARGETS = Variable("ozone"), Variable("wd", circular=True), Variable("WSPM")
INPUTS = Variable("guide", "known"), Variable("sky", "known", categories=("a", "b", "c")), Variable("cars", "past")
STATIC = Variable("kind", "static", categories=("town", "farm")), *(Variable(name, "static") for name in COORDINATES)
HORIZON, ORIGIN = 6, 1000
SMALL = {"TSSM": {"dim": 8, "summary": 4}, "TSSM+": {"hidden": 16, "depth": 1, "dim": 8}}


def stations(freq="h", targets=TARGETS):
    """Ozone has a daily wave, and follows its known input `guide`. The wind is northerly. One station has no vane."""
    random, clock, steps = np.random.default_rng(0), Clock(freq), 1200
    guide, noise = random.standard_normal((2, 3, steps))
    wave = np.sin(2 * np.pi * np.arange(steps) / 24)
    values = np.stack([50 + 5 * wave + 5 * guide, (20 * noise) % 360, 3 + random.random((3, steps))], axis=-1)
    values[2, :, 1] = np.nan
    inputs = {"guide": guide, "sky": random.integers(3, size=(3, steps)), "cars": random.random((3, steps))}
    inputs["guide"][:, ::50] = np.nan
    return make_panel(
        "Synthetic",
        Schema(clock, targets, INPUTS, STATIC, sites=("a", "b", "c")),
        np.datetime64("2020-01-01") + np.arange(steps) * np.timedelta64(clock.seconds, "s"),
        values[..., : len(targets)],
        inputs={name: x[..., None] for name, x in inputs.items()},
        static={"kind": np.array([[0.0], [1], [np.nan]]), **site_coordinates(PLACES)},
    )


def job_for(panel, model, **param):
    lengths = {"DATASET.PARAM.input_len": 48, "DATASET.PARAM.output_len": HORIZON, "DATASET.PARAM.overlap": "inputs"}
    base = tiny_config({"MODEL.NAME": "base", "METRICS.NULL_VAL": None, "EVAL.HORIZONS": None, **lengths})
    changes = {f"MODEL.PARAM.{name}": value for name, value in (SMALL[model] | param).items()}
    job = launch.make_job(with_model(base, model, Task(base, panel).shape, changes), "cpu", panel)
    job.model.fit_statistics(job.task, job.batches)
    return job


def with_random_weights(job):
    """So that no path is switched off by a zero."""
    with torch.no_grad():
        for parameter in job.model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return job


def batch_of(job, site, origin, panel=None):
    batches = Batches(panel, job.task.windows, job.scaling, job.device, job.task.profile) if panel else job.batches
    return batches.inputs(site, origin, job.fields) | batches.targets(job.task.windows.targets(site, origin, HORIZON))


def forecast(job, batch):
    return call_model(job.model.eval(), batch, HORIZON)["prediction"].detach()


def trained_errors(job, steps):
    """(window, lead, variable): forecasts less targets after the training period, in the data's units."""
    random, optimizer = np.random.default_rng(0), torch.optim.Adam(job.model.parameters(), lr=0.02)
    for _ in range(steps):
        batch = batch_of(job, random.integers(3, size=32), random.integers(48, 700, size=32))
        prediction = call_model(job.model.train(), batch, HORIZON)["prediction"]
        optimizer.zero_grad()
        balanced_mae(prediction, batch["targets"], batch["targets_mask"]).backward()
        optimizer.step()
    batch = batch_of(job, np.zeros(100, int), np.arange(ORIGIN, ORIGIN + 100))
    return job.batches.scaler.undo(forecast(job, batch)) - batch["raw_targets"]


@pytest.mark.parametrize("model", ["TSSM", "TSSM+"])
@pytest.mark.parametrize(("freq", "variables"), [("10min", 3), ("h", 1), ("3h", 2), ("D", 3), ("W", 2)])
def test_any_variables_at_any_step_train_and_forecast(model, freq, variables):
    job = with_random_weights(job_for(stations(freq, TARGETS[:variables]), model))
    batch = batch_of(job, np.arange(3), np.full(3, ORIGIN))
    result = call_model(job.model.train(), batch, HORIZON)
    sum(x.sum() for x in result.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in job.model.parameters())
    assert forecast(job, batch).isfinite().all()


@pytest.mark.parametrize(
    ("model", "param"), [("TSSM", {}), ("TSSM+", {}), ("TSSM+", {"direction": "circular", "scans": True})]
)
def test_each_input_counts_up_to_its_last_allowed_step_and_no_further(model, param):
    panel = stations()
    job = with_random_weights(job_for(panel, model, **param))

    def forecast_with(name, step):
        if name == "targets":
            values = panel.values.copy()
            values[:, step:] += 1
            changed = dataclasses.replace(panel, values=values)
        else:
            values = panel.inputs[name].copy()
            values[:, step:] = (values[:, step:] + 1) % 3
            changed = dataclasses.replace(panel, inputs={**panel.inputs, name: values})
        return forecast(job, batch_of(job, np.array([0]), np.array([ORIGIN + 1]), changed))

    clean = forecast_with("cars", panel.steps)
    for name, allowed in {"targets": 0, "cars": 0, "guide": HORIZON, "sky": HORIZON}.items():
        assert torch.equal(clean, forecast_with(name, ORIGIN + 1 + allowed)), name
        assert not torch.equal(clean, forecast_with(name, ORIGIN + allowed)), name
    batch = batch_of(job, np.array([0]), np.array([ORIGIN + 1]))
    assert not torch.equal(clean, forecast(job, batch | {"static": 1 - batch["static"]}))


@pytest.mark.parametrize("model", ["TSSM", "TSSM+"])
def test_a_known_input_that_holds_the_answer_is_learnt(model):
    param = {"patch": 2, "dim": 16} if model == "TSSM" else {}
    errors = trained_errors(job_for(stations(targets=TARGETS[:1]), model, **param), steps=80)
    assert errors.abs().mean() < 2  # without the input, no forecast could do better than 4


def test_a_circular_direction_is_near_north_when_the_wind_is():
    errors = trained_errors(job_for(stations(), "TSSM+", direction="circular"), steps=40)[..., 1]
    assert ((errors + 180) % 360 - 180).abs().mean() < 22  # always north would give 16


def test_a_new_station_gets_its_own_level_and_daily_wave():
    job = job_for(stations(), "TSSM+")  # untrained, it forecasts the climatology
    batch = batch_of(job, np.array([0]), np.array([ORIGIN]))
    fitted = forecast(job, batch)

    def shift(times):
        return 3 + torch.cos((times % 86400) * (2 * torch.pi / 86400))[..., None]

    times = batch["times"]
    batch["site"] = torch.tensor([-1])
    batch["inputs"] += shift(times[:, :48])
    batch["history"] += shift(times)[:, None]
    difference = forecast(job, batch) - fitted - shift(times[:, 48:])
    assert difference[..., 0].abs().max() < 0.5


def test_a_new_station_borrows_a_variable_only_from_those_that_measured_it():
    job = job_for(stations(), "TSSM+")
    times, places = batch_of(job, np.array([2]), np.array([ORIGIN]))["times"], job.model.places
    borrowed, own = job.model.usual.borrowed(places[2:], places, times), job.model.usual(torch.tensor([2]), times)
    torch.testing.assert_close(borrowed[..., 0], own[..., 0], atol=0.02, rtol=0)
    assert not own[..., 1].any()
    assert borrowed[..., 1].abs().mean() > 0.05


def test_a_run_that_was_not_trained_for_new_stations_refuses_one():
    job = job_for(stations(), "TSSM+", new_stations=False)
    with pytest.raises(UserError, match="only the stations that it was fitted on"):
        forecast(job, batch_of(job, np.array([0]), np.array([ORIGIN])) | {"site": torch.tensor([-1])})


def test_the_exported_model_reads_every_kind_of_input(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    panel = stations()
    settings = {"MODEL.PARAM.hidden": 16, "MODEL.PARAM.depth": 1, "MODEL.PARAM.direction": "circular"}
    settings |= {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 5, "TRAIN.DATA.BATCH_SIZE": 8}
    forecaster = fit(panel, HORIZON, model="TSSM+", settings=settings, until=panel.times[ORIGIN])
    session = onnxruntime.InferenceSession(forecaster.export(tmp_path / "model.onnx"))
    given = forecaster.model_inputs(panel, origin=panel.times[ORIGIN + 5])
    assert {"known", "past"} <= given.keys()
    exported = session.run(["forecast"], given)[0]
    table = forecaster.predict(panel, origin=panel.times[ORIGIN + 5])
    for (site, name), rows in table.groupby(["series", "variable"], observed=True):
        wanted = exported[panel.schema.sites.index(site), :, panel.series.index(name)]
        np.testing.assert_allclose(rows["forecast"], wanted, rtol=1e-3, atol=1e-2)
    assert len(table) == HORIZON * 8  # none for the station with no vane


def test_the_neighbour_upwind_weighs_most():
    apart = torch.tensor([[[0.0, -1], [0, 1], [0, -1]]])  # to the west, to the east, and one with no values
    values, mask = torch.tensor([[[5.0], [-5], [99]]]), torch.tensor([[[1.0], [1], [0]]])
    sources = torch.tensor([[[0.0, -1], [0, 0], [0, 1]]])
    found = upwind_means(values, mask, apart, sources, torch.full((3,), 0.1))
    assert found.flatten().tolist() == pytest.approx([5, 0, -5], abs=0.01)
    assert not upwind_means(values, 0 * mask, apart, sources, torch.full((3,), 0.1)).any()


def test_fit_takes_tssm_plus_only_for_a_year_of_weather_by_the_hour():
    hourly = Shape(48, 24, 5, training_steps=2 * 8760, stations=3, variables=["TMP", "DEW"])
    assert FAMILY.suits(hourly)
    for change in ({"stations": 0}, {"training_steps": 4000}, {"seconds": 86400}, {"variables": ["pm25", "TMP"]}):
        assert not FAMILY.suits(dataclasses.replace(hourly, **change))


def test_neighbours_are_the_nearest_in_reach_and_cross_the_date_line():
    places = np.array([[0, 179.5, 0], [0, -179.9, 0], [0, 178, 0], [50, 0, 0], [np.nan] * 3])
    windows = Windows(Framing(4, 4, neighbours=3), np.zeros(0), Clock("h"), coordinates=places)
    assert windows.nearest.tolist() == [[1, 2, -1], [0, 2, -1], [0, 1, -1], [-1] * 3, [-1] * 3]


def test_the_local_plane_finds_a_slope_and_is_zero_with_no_neighbours():
    places = torch.tensor([[[north, east, 0.0] for north in (-3, 0, 3) for east in (-3, 0, 3)]])
    values, mask = (7 + 1.112 * places[..., 1])[..., None], torch.ones(1, 9, 1, dtype=torch.bool)  # 1 per 100 km east
    apart = offsets(torch.zeros(1, 3), places)
    assert local_plane(values, mask, apart).flatten().tolist() == pytest.approx([7, 1, 0], abs=0.01)
    assert not local_plane(0 * values, ~mask, apart).any()


def test_a_gap_follows_the_region_at_the_stations_own_offset():
    whole = (torch.arange(12.0).sin() + torch.tensor([0.0, 5, -3, 9])[:, None]).view(1, 4, 12, 1)
    mask = torch.ones_like(whole).bool()
    mask[0, 0, -3:] = mask[0, 1, 4] = mask[0, 3] = False
    filled, seen = fill_from_each_other(whole * mask, mask)
    torch.testing.assert_close(filled[:, :3], whole[:, :3], atol=0.01, rtol=0)
    assert torch.equal(filled[mask], whole[mask]) and seen.flatten().tolist() == [True, True, True, False]


def test_a_calm_is_a_known_wind_and_a_gale_with_no_direction_is_not():
    has_direction = torch.tensor([True, False, False])
    vector, known = wind_vector(
        torch.tensor([90.0, 0, 0]), torch.tensor([4.0, 0.5, 9]), has_direction, torch.tensor(True)
    )
    torch.testing.assert_close(vector, torch.tensor([[0.0, 4], [0, 0], [0, 0]]))
    assert known[:, 0].tolist() == [True, True, False]


def test_the_balanced_loss_is_a_geometric_mean_over_observed_variables():
    errors, mask = torch.tensor([[[1.0, 4, 50]]]), torch.tensor([[[True, True, False]]])
    assert balanced_mae(errors, 0 * errors, mask).item() == pytest.approx(2, abs=0.01)
