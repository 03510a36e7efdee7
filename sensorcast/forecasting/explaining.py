"""What each input moved a forecast by: the forecast, less one in which that input is at its usual value."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import Tensor

from sensorcast.data.batches import Batches
from sensorcast.data.panel import Panel
from sensorcast.data.schema import Variable
from sensorcast.errors import UserError
from sensorcast.forecasting.member import Member
from sensorcast.forecasting.situation import Situation

EFFECT = "effect_"  # starts a column's name
HOLIDAYS = "holidays"
MOSTLY = 0.5  # an input that has one value for more than this share of the time is usually at that value


def _usual(variable: Variable, history: Panel, situation: Situation) -> np.ndarray:
    """(1 or series,): the commonest value of a category or a switch, and the training mean of any other number."""
    values = history.inputs[variable.name]
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) and (variable.categories or counts.max() > MOSTLY * counts.sum()):
        return distinct[[counts.argmax()]]
    return situation.profile.scalings[variable.name].mean


def _without_input(variable: Variable, situation: Situation) -> Batches:
    """A known input is changed over the horizon, and a past one over the look-back."""
    panel, step = situation.panel, situation.step
    changed = (
        panel.between(step) if variable.role == "known" else panel.between(step - situation.framing.lookback, step)
    )
    usual = _usual(variable, situation.sources.history, situation).astype(np.float32)
    values = panel.inputs[variable.name] + np.zeros_like(usual)
    values[:, changed] = np.where(np.isnan(values[:, changed]), np.nan, usual)
    return situation.batches_of(replace(panel, inputs={**panel.inputs, variable.name: values}))


def _without_holidays(situation: Situation) -> Batches:
    batches = situation.batches_of(situation.panel)
    ahead = (np.arange(len(situation.times)) >= situation.step)[:, None]
    batches.other_inputs.holidays = [np.where(ahead, 0, days) for days in batches.other_inputs.holidays]
    return batches


def effects(member: Member, situation: Situation) -> dict[str, Tensor]:
    """By column name, (site, lead, series) in the data's units. An input that the model does not read moves nothing."""
    schema = situation.schema
    variants: dict[str, Callable[[], Batches]] = {
        variable.name: lambda variable=variable: _without_input(variable, situation)  # type: ignore[misc]
        for variable in schema.inputs
    }
    if schema.holidays:
        name = f"public {HOLIDAYS}" if HOLIDAYS in variants else HOLIDAYS
        variants[name] = lambda: _without_holidays(situation)
    if not variants:
        raise UserError("This run has no inputs to explain a forecast by. Fit one with --known, --past or --holidays.")
    site = np.arange(situation.sites)
    origin = np.full(len(site), situation.step)
    whole = member.forecast(situation, situation.batches, site, origin).prediction
    return {
        f"{EFFECT}{name}": whole - member.forecast(situation, variant(), site, origin).prediction
        for name, variant in variants.items()
    }
