"""What the plain references would have forecast from the same origins."""

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel
from sensorcast.models.references import MOST_SEASONS


def reference_forecasts(panel: Panel, index: pd.Index) -> pd.DataFrame:
    """A column for each reference, at each (origin, lead, column) of `index`; NaN where `panel` begins too late.

    They read nothing from the origin on.
    """
    origin, lead, column = (index.get_level_values(level).to_numpy() for level in ("origin", "lead", "column"))
    used, place = np.unique(column, return_inverse=True)
    site, series = np.divmod(used, len(panel.series))
    values = panel.measured(0, max(int(origin.max()), 1))[site, :, series].T + panel.schema.levels[series]
    filled = pd.DataFrame(values).ffill().to_numpy()

    def at(table: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.where(step >= 0, table[step.clip(0), place], np.nan)

    found = {"last value": at(filled, origin - 1)}
    season = panel.clock.season
    if season > 1:
        latest = origin - season + (lead - 1) % season
        repeat = at(filled, latest)
        for age in reversed(range(MOST_SEASONS)):
            earlier = at(values, latest - age * season)
            repeat = np.where(np.isnan(earlier), repeat, earlier)
        found = {"seasonal repeat": repeat} | found
    table = pd.DataFrame(found, index)
    return table.dropna(axis=1, how="all")
