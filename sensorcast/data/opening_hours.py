"""The slots of the week at which a series is never observed, such as the hours when a shop is shut."""

import numpy as np

from sensorcast.data.clock import DAY, Clock
from sensorcast.data.panel import Panel, observed_spans

FEWEST_WEEKS = 2  # a slot must have come round this often without a value
BY_CHANCE = 1e-3  # how often a series' ordinary gaps may leave some slot empty


def week_slots(clock: Clock, times: np.ndarray) -> np.ndarray:
    slot, weekday = clock.calendar(times).T
    return weekday * clock.sizes[0] + slot


def closed_slots(panel: Panel) -> np.ndarray | None:
    """(site, slot of the week, series), true where closed; or None if nothing ever is."""
    slots = int(np.prod(panel.clock.sizes))
    if panel.clock.seconds > DAY or panel.steps < slots or panel.observed[:, panel.between(0, panel.end)].all():
        return None
    slot = week_slots(panel.clock, panel.times)
    closed = np.stack([_closed_at_site(panel.block(site)[1], slot, slots) for site in range(len(panel.values))])
    return closed if closed.any() else None


def _closed_at_site(observed: np.ndarray, slot: np.ndarray, slots: int) -> np.ndarray:
    closed = np.zeros((slots, observed.shape[1]), bool)
    for series, (first, stop) in enumerate(observed_spans(observed.T[..., None])):
        seen = observed[first:stop, series]
        if seen.all():
            continue
        chances = np.bincount(slot[first:stop], minlength=slots)
        values = np.bincount(slot[first:stop][seen], minlength=slots)
        gap_share = 1 - values.sum() / chances[values > 0].sum()
        unlikely = slots * gap_share**chances < BY_CHANCE
        closed[:, series] = (values == 0) & (chances >= FEWEST_WEEKS) & unlikely
    return closed
