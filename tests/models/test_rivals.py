"""Boosting and Chronos2."""

import importlib.util
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import hours
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor

import sensorcast
from sensorcast.errors import UserError
from sensorcast.models import chronos2
from sensorcast.models.trees import Trees

STEPS = 1200


@pytest.fixture(scope="module")
def shop():
    """Sales follow the hour and a price, which is drawn at random for each hour and known ahead."""
    random = np.random.default_rng(0)
    price = random.uniform(0, 1, STEPS)
    sales = 50 + 10 * np.sin(np.arange(STEPS) * np.pi / 12) - 20 * price + random.normal(0, 0.5, STEPS)
    return pd.DataFrame({"sales": sales, "price": price, "stock": random.normal(size=STEPS)}, hours(STEPS))


def fit(shop, model, out=None, **settings):
    return sensorcast.fit(
        shop[:-24], 24, out, model=model, known=["price"], past=["stock"], holidays="DE", settings=settings
    )


def fitted_trees(seed):
    random = np.random.default_rng(seed)
    samples = random.normal(size=(300, 3)).astype(np.float32).round(1)
    targets = samples[:, 0] * samples[:, 1] + random.normal(size=300)
    samples[random.random(samples.shape) < 0.2] = np.nan
    regressor = HistGradientBoostingRegressor(loss="absolute_error", max_iter=8).fit(samples, targets)
    trees = Trees()
    trees.copy_from(regressor)
    return trees, regressor, samples


@settings(max_examples=5)
@given(st.integers(0, 99))
def test_stored_trees_forecast_as_scikit_learn_does(seed):
    trees, regressor, samples = fitted_trees(seed)
    loaded = Trees()
    loaded.load_state_dict(trees.state_dict())
    np.testing.assert_allclose(loaded(torch.from_numpy(samples)), regressor.predict(samples), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(("name", "value"), [("branches", 0), ("branches", 10**6), ("roots", -1), ("feature", -2)])
def test_trees_that_point_outside_themselves_are_refused(name, value):
    state = fitted_trees(0)[0].state_dict()
    state[name][0] = value
    with pytest.raises(UserError, match="damaged"):
        Trees().load_state_dict(state)


def test_boosting_learns_a_known_input_and_forecasts_without_scikit_learn(shop, tmp_path, monkeypatch):
    few = {"MODEL.PARAM.samples": 8000, "MODEL.PARAM.trees": 80}
    future = shop[-24:][["price"]]
    forecast = fit(shop, "Boosting", tmp_path, **few).predict(future=future)
    assert np.abs(forecast["forecast"].to_numpy() - shop["sales"][-24:]).mean() < 1.5  # 5 without the price
    assert (forecast["q0.1"] < forecast["q0.9"]).all()
    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)
    pd.testing.assert_frame_equal(sensorcast.load(tmp_path).predict(future=future), forecast)


def test_without_its_package_chronos2_gives_the_install_line(shop, monkeypatch):
    monkeypatch.setattr(chronos2, "find_spec", lambda _: None)
    chronos2.weights_folder.cache_clear()
    with pytest.raises(UserError, match=r"pip install .chronos-forecasting"):
        sensorcast.backtest(shop, 24, models=["Chronos2"])


def test_chronos2_is_given_each_series_past_and_its_inputs(shop, monkeypatch):
    asked = []

    def predict_quantiles(questions, length, levels, batch_size):
        asked.extend(questions)
        return [torch.tensor(levels).expand(1, length, -1) for _ in questions], None

    monkeypatch.setattr(chronos2, "weights_folder", lambda: "")
    monkeypatch.setattr(chronos2, "_remembered", {})
    monkeypatch.setattr(chronos2, "pipeline", lambda _: SimpleNamespace(predict_quantiles=predict_quantiles))
    fit(shop, "Chronos2").predict(future=shop[-24:][["price"]])
    assert len({chronos2._fingerprint(question) for question in asked}) == len(asked)
    last = asked[-1]
    given = [last["target"], *last["past_covariates"].values(), *last["future_covariates"].values()]
    columns = [shop["sales"][:-24], shop["price"][:-24], shop["stock"][:-24], shop["price"][-24:]]
    assert [np.corrcoef(*pair)[0, 1] for pair in zip(given, columns, strict=True)] == pytest.approx([1] * 4)


@pytest.mark.skipif(importlib.util.find_spec("chronos") is None, reason="needs chronos-forecasting")
def test_the_real_chronos2_uses_a_known_input_and_its_weights_stay_out_of_the_run(shop, tmp_path):
    few = {"VAL.STRIDE": 1000, "TEST.STRIDE": 1000}
    forecast = fit(shop[-400:], "Chronos2", tmp_path, **few).predict(future=shop[-24:][["price"]])
    assert np.abs(forecast["forecast"].to_numpy() - shop["sales"][-24:]).mean() < 1.5
    assert sum(file.stat().st_size for file in tmp_path.rglob("*")) < 5e6
