"""No forecast, and no fitted statistic, moves when what comes after it changes."""

import dataclasses

import numpy as np
import pytest
import torch
from helpers import best_weights, read, tiny_config, tiny_panel, tiny_values
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.baselines.TSSM.arch import block
from sensorcast.data.batches import Batches
from sensorcast.data.panel import site_coordinates
from sensorcast.data.task import Task
from sensorcast.datasets.stations.synthetic import write_stations
from sensorcast.models.calling import call_model
from sensorcast.models.choosing import with_model
from sensorcast.reading.stations import read_stations
from sensorcast.runners import launch
from sensorcast.runners.scoring import Scorer

SMALL = {"MODEL.PARAM.dim": 8, "MODEL.PARAM.states": 2}
SWITCHES = [
    {},
    *({"levels": levels} for levels in (1, 3)),
    *({"branches": branches} for branches in ("TH", "TV", "HV", "H", "T")),
    {"shuffle": False},
    {"from_average": True},
    {"kernel": "twin"},
]


@pytest.fixture(scope="module")
def stations(tmp_path_factory):
    panel = read_stations(write_stations(tmp_path_factory.mktemp("stations"), 3, 2017, 5))
    close = np.array([[52.0, 5.0, 0.0], [52.5, 5.5, 10.0], [51.5, 4.0, 5.0]])
    return dataclasses.replace(panel, static=site_coordinates(close))


@pytest.fixture(scope="module")
def table():
    return tiny_panel(tiny_values(24 * 7 * 12))


def config_for(panel, model, horizon, changes):
    lengths = {"DATASET.PARAM.input_len": 48, "DATASET.PARAM.output_len": horizon, "DATASET.PARAM.overlap": "inputs"}
    base = tiny_config(
        {
            "MODEL.NAME": "base",
            "METRICS.NULL_VAL": None,
            "EVAL.HORIZONS": None,
            "METRICS.FUNCS": {"MAE": "MAE"},
            **lengths,
        }
    )
    return with_model(base, model, Task(base, panel).shape, changes)


def untrained(panel, model, horizon=24, changes=None):
    """With every weight random, so that no path is switched off by a zero."""
    job = launch.make_job(config_for(panel, model, horizon, changes), "cpu", panel)
    if hasattr(job.model, "fit_statistics"):
        job.model.fit_statistics(job.task, job.batches)
    with torch.no_grad():
        for parameter in job.model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return job


def changed_from(panel, step):
    """Other values and other gaps, at every site, from `step` on."""
    random, values, observed = np.random.default_rng(0), panel.values.copy(), panel.observed.copy()
    later = slice(step if panel.positions is None else panel.positions[step], None)
    values[:, later] = random.uniform(1, 300, values[:, later].shape)
    observed[:, later] = random.random(values[:, later].shape) > 0.3
    return dataclasses.replace(panel, values=values, observed=observed)


def forecasts(job, panel, origin, training):
    """Each year row's output, oldest first, and the present's last."""
    batches = Batches(panel, job.task.windows, job.scaling, job.device, job.task.profile)
    torch.manual_seed(0)
    batch = batches.inputs(np.array([0]), np.array([origin]), job.fields)
    if "targets" in job.fields:  # for its loss
        batch |= batches.targets(
            job.task.windows.targets(np.array([0]), np.array([origin]), job.task.framing.output_len)
        )
    result = call_model(job.model.train(training), batch, job.task.framing.output_len)
    present = torch.cat([result["prediction"], *result.get("spread", ()), *result.get("quantiles", ())], dim=1)
    return [*result.get("past_prediction", ()), *present]


def leaking_rows(job, origin, training):
    panel = job.task.panel
    before = forecasts(job, panel, origin, training)
    origins = [*job.task.windows.row_origins(np.array([origin]))[0], origin][-len(before) :]
    leaks = []
    for row, start in enumerate(origins):
        after, earlier = (forecasts(job, changed_from(panel, step), origin, training) for step in (start, start - 1))
        assert not torch.equal(before[row], earlier[row]), "the step before the origin must count"
        leaks += [] if torch.equal(before[row], after[row]) else [row]
    return leaks, len(origins)


@pytest.mark.parametrize("switch", SWITCHES, ids=str)
def test_no_year_row_sees_its_own_future(stations, switch):
    changes = SMALL | {f"MODEL.PARAM.{key}": value for key, value in switch.items()}
    job = untrained(stations, "TSSM", 120, changes | {"DATASET.PARAM.fold": {"year": 4}})
    assert leaking_rows(job, stations.steps - 3000, training=True) == ([], 4)
    assert leaking_rows(job, stations.steps - 3000, training=False) == ([], 1)


@pytest.mark.parametrize("switch", SWITCHES, ids=str)
def test_weekly_rows_do_not_leak_at_240_hours(table, switch):
    job = untrained(table, "TSSM", 240, SMALL | {f"MODEL.PARAM.{key}": value for key, value in switch.items()})
    assert job.task.framing.fold == {"week": 4}
    assert leaking_rows(job, 1500, training=True) == ([], 4)
    assert leaking_rows(job, 1500, training=False) == ([], 1)


def test_an_average_over_all_years_is_caught(stations, monkeypatch):
    def all_years(x, present):
        return ((x * present).sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1)).expand_as(x)

    monkeypatch.setattr(block, "running_average", all_years)
    job = untrained(stations, "TSSM", 120, SMALL | {"DATASET.PARAM.fold": {"year": 4}})
    assert leaking_rows(job, stations.steps - 3000, training=True) == ([0, 1, 2], 4)


@given(origin=st.integers(48, 1700), horizon=st.sampled_from([1, 24, 25, 169, 240]), training=st.booleans())
def test_stid_plus_does_not_leak_past_a_day_or_a_week(table, origin, horizon, training):
    job = untrained(table, "STID+", horizon, {"MODEL.PARAM.width": 8, "MODEL.PARAM.kernel": "twin"})
    assert leaking_rows(job, origin, training) == ([], 1)


@pytest.mark.parametrize("training", [True, False])
def test_tssm_plus_reads_its_neighbours_past_and_not_their_future(stations, training):
    job, origin = untrained(stations, "TSSM+", 240, SMALL), stations.steps - 3000
    assert leaking_rows(job, origin, training) == ([], 1)
    others = changed_from(stations, origin - 1)
    others.values[0], others.observed[0] = stations.values[0], stations.observed[0]
    assert not torch.equal(*(forecasts(job, panel, origin, training)[0] for panel in (stations, others)))


@pytest.mark.parametrize(
    ("data", "model", "horizon", "mode"),
    [
        ("stations", "TSSM", 120, {"EVAL.ROUNDS": 2}),
        ("stations", "TSSM", 48, {"EVAL.ROUNDS": 5, "EVAL.HIDE": 0.4}),
        ("stations", "TSSM", 48, {"EVAL.MEMBERS": 3}),
        ("stations", "TSSM+", 48, {"EVAL.ROUNDS": 5}),
        ("table", "TSSM", 48, {"EVAL.ROUNDS": 5}),
        ("table", "STID+", 48, {"EVAL.ROUNDS": 5, "MODEL.PARAM.kernel": "twin"}),
    ],
)
def test_later_rounds_and_members_see_no_observation_after_the_origin(data, model, horizon, mode, request):
    panel = request.getfixturevalue(data)
    job = untrained(panel, model, horizon, mode)
    index, first = job.task.index("test", rounds=job.config["EVAL.ROUNDS"]), np.zeros(1, int)

    def forecast(panel):
        job.batches = Batches(panel, job.task.windows, job.scaling, job.device, job.task.profile)
        return Scorer(job, final=True).outcome(index, first).prediction

    origin, clean = index.locate(first)[1][0], forecast(panel)
    assert clean.shape[1] == horizon * job.config["EVAL.ROUNDS"]
    assert torch.equal(clean, forecast(changed_from(panel, origin)))
    assert not torch.equal(clean, forecast(changed_from(panel, origin - 24)))


@pytest.mark.parametrize(("data", "model"), [("stations", "TSSM+"), ("stations", "ridge"), ("table", "STID+")])
def test_nothing_fitted_moves_with_the_test_data(data, model, request, tmp_path):
    panel = request.getfixturevalue(data)
    brief = {"TRAIN.NUM_EPOCHS": 2, "TRAIN.STEPS_PER_EPOCH": 3, "VAL.STRIDE": 101, "TEST.STRIDE": 53}
    config = config_for(panel, model, 24, brief | ({"MODEL.PARAM.kernel": "twin"} if "+" in model else {}))
    panels = panel, changed_from(panel, Task(config, panel).split.edges[1])
    one, other = (launch.train(config, tmp_path / name, "cpu", x) for name, x in zip("ab", panels, strict=True))
    assert read(one, "run.json")["scaling"] == read(other, "run.json")["scaling"]
    torch.testing.assert_close(best_weights(one), best_weights(other), rtol=0, atol=0)  # the climatology is in them
    np.testing.assert_array_equal(*(Task(config, x).thresholds for x in panels))
    if "+" in model:
        np.testing.assert_equal(*(dict(np.load(run / "calibration.npz")) for run in (one, other)))
        np.testing.assert_array_equal(*(np.load(run / "percentiles.npy") for run in (one, other)))
    assert read(one, "val_metrics.json") == read(other, "val_metrics.json")
    assert read(one, "test_metrics.json") != read(other, "test_metrics.json")
