"""STID+ with its decoder, on synthetic batches. Its weights are random unless a test trains it."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sensorcast
from sensorcast.baselines.STID.arch import STIDPlus
from sensorcast.baselines.STID.arch.decoder import LEVELS

LOOKBACK, HORIZON, SERIES, WINDOWS = 24, 6, 3, 2
EVERY_PART = {
    "num_nodes": SERIES,
    "input_len": LOOKBACK,
    "output_len": HORIZON,
    "day_of_week_size": 7,
    "fold": {"day": 2, "week": 1},
    "neighbours": 2,
    "known": [0, 3, 0],
    "holidays": 1,
    "past": [2, 0],
    "static": [0, 2],
    "width": 8,
    "num_layer": 1,
    "decoder_width": 8,
    "members": 2,
    "window_dropout": 0.2,
    "identity_dropout": 0.1,
    "lead_noise": 0.1,
    "upsets": 0.5,
    "mixed": 0.5,
    "generated": 0.3,
    "training_leads": 4,
    "time_of_year": True,
}
OWN_VALUES = ("inputs", "history", "nearby")


def untrained(**changes):
    torch.manual_seed(0)
    return STIDPlus(EVERY_PART | changes).eval()


def scrambled(**changes):
    """The last layers start at zero, where they would hide what the others do."""
    model = untrained(**changes)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def make_batch(seed=0, gaps=0.0):
    torch.manual_seed(seed)
    rows = sum(EVERY_PART["fold"].values())
    shapes = {
        "inputs": (LOOKBACK, SERIES),
        "history": (rows, LOOKBACK + HORIZON, SERIES),
        "targets": (HORIZON, SERIES),
        "nearby": (LOOKBACK, SERIES, 2),
        "known": (LOOKBACK + HORIZON, SERIES, 3),
        "known_history": (rows, HORIZON, SERIES, 3),
        "past": (LOOKBACK, SERIES, 2),
        "static": (SERIES, 2),
    }
    batch = {}
    for name, shape in shapes.items():
        values = torch.randn(WINDOWS, *shape)
        for place, categories in enumerate(EVERY_PART.get(name.removesuffix("_history"), [])):
            if categories:
                values[..., place] = torch.randint(categories, values.shape[:-1])
        batch[f"{name}_mask"] = torch.rand(values.shape) >= gaps
        batch[name] = values * batch[f"{name}_mask"]
    return batch | {
        "inputs_timestamps": torch.rand(WINDOWS, LOOKBACK, 2),
        "times": 3600 * (torch.arange(LOOKBACK + HORIZON) + 50 * torch.arange(WINDOWS)[:, None]),
        "series": torch.arange(SERIES).expand(WINDOWS, -1),
        "zero": torch.full((WINDOWS, SERIES), -5.0),
        "nonnegative": torch.ones(WINDOWS, SERIES, dtype=torch.bool),
    }


def quantiles(model, batch):
    with torch.no_grad():
        return model(**batch)["quantiles"]


@settings(max_examples=25)
@given(seed=st.integers(0, 999), gaps=st.sampled_from([0, 0.5, 0.97, 1]), folds=st.booleans())
def test_any_gaps_give_rising_quantiles_and_finite_gradients(seed, gaps, folds):
    model = scrambled() if folds else scrambled(fold={})
    batch = make_batch(seed, gaps)
    found = quantiles(model, batch)
    assert found.shape == (len(LEVELS), WINDOWS, HORIZON, SERIES)
    assert found.isfinite().all() and (found.diff(dim=0) >= 0).all()
    model.train()(**batch)["loss"].backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@settings(max_examples=25)
@given(seed=st.integers(0, 999), power=st.floats(-1.5, 3), shift=st.floats(-10, 10), gaps=st.sampled_from([0, 0.3]))
def test_the_runs_scale_changes_no_forecast(seed, power, shift, gaps):
    model, batch, factor = scrambled(), make_batch(seed, gaps), 10**power
    moved = {name: (batch[name] + shift) * factor * batch[f"{name}_mask"] for name in OWN_VALUES}
    moved["zero"] = (batch["zero"] + shift) * factor
    found = quantiles(model, batch | moved) / factor - shift
    torch.testing.assert_close(found, quantiles(model, batch), rtol=0.01, atol=0.01)


def test_a_series_is_forecast_alone_as_it_is_among_others():
    model, batch = scrambled(), make_batch(gaps=0.2)
    last_axis = {"inputs", "history", "targets", "series", "zero", "nonnegative"}
    alone = {
        name: field.narrow(-1 if name.removesuffix("_mask") in last_axis else -2, 1, 1)
        for name, field in batch.items()
        if name not in ("times", "inputs_timestamps")
    }
    torch.testing.assert_close(quantiles(model, batch | alone), quantiles(model, batch)[..., 1:2])


def test_a_new_series_borrows_no_identity():
    model, batch = scrambled(), make_batch()
    new = batch | {"series": torch.full((WINDOWS, SERIES), -1)}
    before = quantiles(model, new)
    assert not torch.allclose(before, quantiles(model, batch))
    model.node_emb.data += 1
    assert torch.equal(quantiles(model, new), before)


@pytest.mark.parametrize("name", ["history", "nearby", "known", "known_history", "past", "static"])
def test_every_field_is_read(name):
    model, batch = scrambled(), make_batch()
    assert not torch.allclose(quantiles(model, batch | {name: make_batch(1)[name]}), quantiles(model, batch))


@pytest.mark.parametrize("lookback_seen", [True, False])
def test_a_season_is_repeated_before_any_training(lookback_seen):
    batch = make_batch()
    day = torch.sin(torch.arange(LOOKBACK + HORIZON) * torch.pi / 12)[:, None]
    batch["history"] = day.expand_as(batch["history"])
    batch["inputs"] = day[:LOOKBACK].expand_as(batch["inputs"]) * lookback_seen
    batch["inputs_mask"] &= lookback_seen
    found = untrained()(**batch)["prediction"]
    torch.testing.assert_close(found, day[LOOKBACK:].expand_as(found), rtol=0, atol=0.01 if lookback_seen else 0.2)


def test_it_exports_with_a_free_batch_size():
    model, batch = scrambled(), make_batch(gaps=0.2)
    free = {name: {0: torch.export.Dim("batch")} for name in batch}
    program = torch.export.export(model, (), {name: x.contiguous() for name, x in batch.items()}, dynamic_shapes=free)
    more = {name: torch.cat([field, field[:1]]) for name, field in batch.items()}
    torch.testing.assert_close(program.module()(**more)["quantiles"], quantiles(model, more))


def test_a_known_input_that_closes_a_shop_is_learnt():
    random = np.random.default_rng(0)
    days = pd.date_range("2022", periods=607, name="time")
    is_open = random.random(len(days)) > 0.2
    is_open[-7:] = [1, 0, 1, 1, 0, 1, 1]
    table = pd.DataFrame({"sales": random.poisson(100, len(days)) * is_open, "open": is_open.astype(int)}, days)
    short = {"TRAIN.NUM_EPOCHS": 2, "TRAIN.STEPS_PER_EPOCH": 50}
    forecaster = sensorcast.fit(table[:-7], 7, value_column="sales", known=["open"], settings=short)
    found = forecaster.predict(table[:-7], future=table[["open"]][-7:])
    np.testing.assert_allclose(found.forecast, 100 * is_open[-7:], atol=8)
