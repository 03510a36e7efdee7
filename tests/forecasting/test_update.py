"""`update`, and a fit that blends or tunes."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Killed, command, contents
from shops import BRIEF, ROLES, shops

import sensorcast
from sensorcast.datasets.synthetic import sensor_table

METERS = sensor_table(2, 24 * 50)
OLD, NEW = METERS[:-240], METERS[-240:]


@pytest.fixture(scope="module")
def fitted():
    return sensorcast.fit(OLD, 6, settings=BRIEF)


def test_an_update_moves_the_runs_end_and_learns_and_a_second_changes_nothing(fitted, tmp_path):
    run = fitted.save(tmp_path / "run")
    NEW.to_csv(tmp_path / "new.csv")
    command("update", run, tmp_path / "new.csv")
    updated, before = sensorcast.load(run), fitted.predict(NEW)
    np.testing.assert_array_equal(updated.history.values[0], METERS.to_numpy(np.float32))
    assert updated.predict()["timestamp"].equals(before["timestamp"])
    assert not updated.predict()["forecast"].equals(before["forecast"])
    pd.testing.assert_frame_equal(fitted.update(NEW).predict(), updated.predict())
    assert fitted.predict()["timestamp"][0] == NEW.index[0]
    kept = contents(run)
    command("update", run, tmp_path / "new.csv")
    with pytest.raises(sensorcast.UserError, match="fitting again would lose"):
        sensorcast.fit(OLD, 6, run, settings=BRIEF)
    assert contents(run) == kept


def test_a_gap_erases_nothing_and_a_new_series_is_kept(fitted):
    rows = METERS[-300:].assign(**{"meter 1": np.nan, "shed": 5.0})
    updated = fitted.update(rows)
    assert np.isfinite(updated.history.values[0, : len(OLD), 0]).all()
    assert updated.predict().query("series == 'shed'")["forecast"].tolist() == pytest.approx([5] * 6, rel=0.1)


def test_an_update_keeps_the_inputs():
    sales = shops(24 * 30)
    first, last = sales["time"].iloc[[-200, -6]]
    forecaster = sensorcast.fit(sales[sales["time"] < first], 6, settings=BRIEF, **ROLES)
    updated = forecaster.update(sales[sales["time"] >= first].assign(sales=sales["sales"].where(sales["time"] < last)))
    assert updated.predict()["timestamp"][0] == last
    np.testing.assert_allclose(updated.history.inputs["offer"][0, :, 1], sales.query("shop == 'south'")["offer"])


def test_an_update_widens_intervals_that_were_too_narrow(fitted):
    noisy = NEW * np.random.default_rng(0).choice([0.1, 6], NEW.shape)
    calm, wild = (fitted.update(rows).member.kept_misses for rows in (NEW, noisy))
    far_out = slice(calm.shape[-1] // 2, None)
    assert wild[..., far_out].sum() > 2 * calm[..., far_out].sum() and calm.sum() > 0


def test_an_update_killed_at_any_rename_leaves_the_old_run_or_the_new(fitted, tmp_path, monkeypatch):
    from sensorcast.forecasting import updating

    parts = updating._new_parts(fitted, NEW, {}, None, "cpu")
    monkeypatch.setattr(updating, "_new_parts", lambda *_: parts)
    either = [fitted.predict(), fitted.update(NEW).predict()]
    rename, outcomes = Path.replace, []
    for allowed in range(2 * len(parts) + 4):
        run, left = fitted.save(tmp_path / str(allowed)), iter(range(allowed))

        def dying(source, target, left=left):
            if next(left, None) is None:
                raise Killed
            return rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dying)
            try:
                sensorcast.update(run, NEW)
            except Killed:
                outcomes.append([sensorcast.predict(run).equals(one) for one in either].index(True))
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1}


def test_far_dates_and_code_of_ones_own_are_refused(fitted, tmp_path):
    with pytest.raises(sensorcast.UserError, match="Check its dates"):
        fitted.update(NEW.shift(365 * 50, freq="D"))
    (tmp_path / "mine.py").write_text(
        "def loss(prediction, targets):\n    return (prediction - targets).abs().mean()\n"
    )
    settings = BRIEF | {"TRAIN.LOSS": f"{tmp_path / 'mine.py'}:loss"}
    sensorcast.fit(OLD, 6, tmp_path / "run", model="STID", settings=settings)
    with pytest.raises(sensorcast.UserError, match="give its config with -c"):
        sensorcast.update(tmp_path / "run", NEW)
    updated = sensorcast.update(tmp_path / "run", NEW, config=tmp_path / "run" / "config.py")
    assert updated.predict()["timestamp"][0] > NEW.index[-1]


@pytest.mark.parametrize("partner", ["last", "climatology"])
def test_a_blend_is_the_weighted_mean_and_leans_to_the_better_model(partner, fitted, tmp_path):
    blend = sensorcast.fit(OLD, 6, tmp_path, settings=BRIEF, with_=partner)
    weight, alone = blend.partner_weight, sensorcast.fit(OLD, 6, model=partner)
    assert weight < 0.4 if partner == "last" else weight > 0.4  # the last value knows nothing of the daily peaks
    assert blend.scores.columns[0] == f"STID+ with {partner}"
    forecast = pickle.loads(pickle.dumps(sensorcast.load(tmp_path))).predict(threshold=100)
    expected = weight * alone.predict()["forecast"] + (1 - weight) * fitted.predict()["forecast"]
    np.testing.assert_allclose(forecast["forecast"], expected, rtol=1e-5)
    assert (forecast["q0.1"] < forecast["forecast"]).all() and (forecast["forecast"] < forecast["q0.9"]).all()
    assert ((forecast["chance_above_100"] > 0.5) == (forecast["forecast"] > 100)).all()
    assert blend.update(NEW).predict(NEW.assign(shed=1.0))["series"].nunique() == 3


def test_a_tuned_fit_uses_what_it_found_and_resumes_with_it(tmp_path):
    first = sensorcast.fit(OLD, 6, tmp_path, model="ridge", tune=2)
    tuned = first.run.read("fit.json")["tuned"]
    assert first.run.config.MODEL.PARAM.get("alpha") == tuned.get("MODEL.PARAM.alpha")
    pd.testing.assert_frame_equal(
        sensorcast.fit(OLD, 6, tmp_path, model="ridge", tune=0.001).predict(), first.predict()
    )
