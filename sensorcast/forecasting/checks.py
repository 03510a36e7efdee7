"""Which series can be forecast in a situation, and what the user must be told about the rest."""

import logging

import numpy as np

from sensorcast.data.joining import places_of
from sensorcast.data.opening_hours import week_slots
from sensorcast.errors import UserError
from sensorcast.forecasting.situation import Situation
from sensorcast.reading.names import count, listing

log = logging.getLogger("sensorcast")
MOST_HISTORY_MISSING = 0.25


def _named(situation: Situation, chosen: np.ndarray) -> str:
    """Some of the sites, or else of the series, that the (site, series) mask `chosen` has anything of."""
    schema = situation.schema
    names, axis = (schema.sites, 1) if schema.sites else (schema.series, 0)
    return listing([names[at] for at in np.flatnonzero(chosen.any(axis=axis))])


def _present(situation: Situation) -> np.ndarray:
    """(site, series): those that the recent data has, or all if it has no values."""
    schema, recent = situation.schema, situation.sources.recent
    if recent is None or not recent.observed.any():
        return np.ones((situation.sites, len(schema.series)), bool)
    has_site = places_of(schema.sites, recent.schema.sites) >= 0
    has_series = places_of(schema.series, recent.series) >= 0
    return has_site[:, None] & has_series


def require_lookback(situation: Situation) -> None:
    """Refuse recent data that is shorter than the look-back and does not follow on from the run's history."""
    recent, length = situation.sources.recent, situation.framing.lookback
    if recent is None or not recent.observed.any():
        return
    steps = np.arange(situation.step - length, situation.step)
    times = situation.times[steps]
    first_time = np.datetime64(situation.run.facts["data"]["first_time"])
    needed = (times >= first_time) & (times < recent.times[0])
    if not situation.reached(steps[needed]).all():
        given = int(((recent.times[0] <= times) & (times <= recent.times[-1])).sum())
        raise UserError(
            f"The data covers {count(given, 'step')}, and the run looks back over {length}. Give earlier rows too."
        )


def _alive(situation: Situation) -> np.ndarray:
    """(site, series): those with values that the model can forecast from."""
    measured = np.asarray(situation.panel.observed.any(axis=1))
    if "series" in situation.fields:  # such a model also forecasts from the earlier days and weeks alone
        return measured
    in_lookback = np.isfinite(situation.lookback).any(axis=1)
    return in_lookback.any(axis=1, keepdims=True) & measured if situation.schema.sites else in_lookback


def forecastable(situation: Situation) -> np.ndarray:
    """(site, series): which get a forecast. Any other is named in a warning."""
    schema = situation.schema
    present = _present(situation)
    kept = present & _alive(situation)
    span = f"the last {count(situation.framing.lookback, 'step')}"
    if not kept.any():
        raise UserError(f"The data has no values in {span} before {situation.origin_in_words}. Give those rows.")
    partly_kept = kept.any(axis=1, keepdims=True) & bool(schema.sites)  # stations that lack only some variables
    if (absent := ~present & ~partly_kept).any():
        noun = "stations" if schema.sites else "series"
        log.warning("No forecast for %s: the data lacks these %s.", _named(situation, absent), noun)
    if (empty := present & ~kept & ~partly_kept).any():
        log.warning("No forecast for %s: there are no values in %s.", _named(situation, empty), span)
    unmeasured = ~kept & partly_kept
    for series in np.flatnonzero(unmeasured.any(axis=0)):
        stations = _named(situation, unmeasured[:, [series]])
        log.warning("No forecast of %s for %s: it is not measured there.", schema.series[series], stations)
    return kept


def note_gaps(situation: Situation, kept: np.ndarray, closed: np.ndarray | None) -> None:
    """Warn of gaps in the look-back of the series that are `kept`, once they have begun and while they are open."""
    panel, lookback = situation.panel, situation.framing.lookback
    steps = slice(situation.step - lookback, situation.step)
    positions = panel.between(steps.start, steps.stop)
    missing = ~panel.observed[:, positions]
    if not missing.any():
        return
    begun = np.logical_or.accumulate(panel.observed, axis=1)[:, positions]
    expected = begun & kept[:, None] & open_at(situation, closed, situation.times[steps])
    gappy = (expected & missing).any(axis=1)
    if gappy.any():
        share = 100 * (expected & missing).sum() / (expected & gappy[:, None]).sum()
        names = _named(situation, gappy)
        log.warning("In the last %s, %.3g%% of the values of %s are missing.", count(lookback, "step"), share, names)


def open_at(situation: Situation, closed: np.ndarray | None, times: np.ndarray) -> np.ndarray:
    """(site, time, series): false at the slots of the week that the history never observed, nor the newer rows.

    `closed` is the history's `closed_slots`. A new series is taken to be closed when all the others are.
    """
    panel = situation.panel
    shape = (situation.sites, len(times), len(panel.series))
    if closed is None:
        return np.ones(shape, bool)
    slots = week_slots(panel.clock, times)
    shut = np.broadcast_to(closed[:, slots].all(axis=(0, 2), keepdims=True), shape).copy()
    sites, series = min(shape[0], closed.shape[0]), min(shape[2], closed.shape[2])
    shut[:sites, :, :series] = closed[:sites, slots, :series]
    assert panel.positions is not None
    steps = np.flatnonzero(np.asarray(panel.observed.any(axis=(0, 2)))[panel.positions])
    same_slot = slots[:, None] == week_slots(panel.clock, panel.times[steps])
    reopened = same_slot.astype(np.float32) @ panel.observed[:, panel.positions[steps]].astype(np.float32) > 0
    return ~shut | reopened


def require_known_inputs(situation: Situation, wanted: np.ndarray) -> None:
    """Refuse a known input that is absent over the steps that the (site, lead, series) mask `wanted` forecasts."""
    if "known" not in situation.fields:
        return
    panel, horizon = situation.panel, situation.horizon
    leads = np.flatnonzero(wanted.any(axis=(0, 2)))
    index = panel.clock.index(horizon[leads])
    for variable in situation.schema.inputs_of("known"):
        given = np.isfinite(panel.inputs[variable.name][:, panel.between(situation.step)]) & wanted
        has_lead = given.any(axis=(0, 2))[leads]
        rows_end = max(one.times[-1] for one in situation.sources.panels if variable.name in one.inputs)
        if not has_lead.any() or rows_end < horizon[leads[-1]]:
            first_absent = np.flatnonzero(has_lead).max(initial=-1) + 1
            raise UserError(
                f"The known input {variable.name!r} has no values from {index[first_absent]} to {index[-1]}. "
                "Give them as later rows with a blank target, or in a table of their own with --future."
            )
        if (gappy := (wanted & ~given).any(axis=1)).any():
            log.warning("The known input %r has gaps over the horizon of %s.", variable.name, _named(situation, gappy))


def note_absent_past(situation: Situation) -> None:
    """Warn of past inputs, and of past periods, that the model reads and neither the run nor the data has."""
    panel, framing = situation.panel, situation.framing
    lookback = panel.between(situation.step - framing.lookback, situation.step)
    for variable in situation.schema.inputs_of("past") if "past" in situation.fields else ():
        if np.isnan(panel.inputs[variable.name][:, lookback]).all():
            log.warning("The past input %r has no recent values, so the forecast does without it.", variable.name)
    if "history" not in situation.fields:
        return
    origin = np.array([situation.step])
    cells = situation.windows.cells(np.zeros(1, int), origin, ["history"], origin)["history"]
    first_time = np.datetime64(situation.run.facts["data"]["first_time"])
    wanted = cells.usable & (situation.times[cells.step.clip(0)] >= first_time)
    if (wanted & ~situation.reached(cells.step)).sum() > MOST_HISTORY_MISSING * wanted.sum():
        periods = " and ".join(count(rows, period) for period, rows in framing.fold.items())
        log.warning(
            "%s also reads the past %s, and much of that lies between the run's data and this. "
            "More rows would give a better forecast.",
            situation.run.facts["name"],
            periods,
        )
