"""The channels of a named table beside the one that is forecast, such as speed beside flow."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel, fingerprint
from sensorcast.data.schema import Variable
from sensorcast.datasets.descriptions import CALENDAR_CHANNELS, DAY_OF_MONTH, DAY_OF_YEAR

LONGEST_MONTH = 31
LONGEST_YEAR = 366


def date_channels(times: np.ndarray) -> dict[str, np.ndarray]:
    """The day of the month and of the year at `times`, each (step, 1), as the STID release's fractions."""
    dates = pd.DatetimeIndex(times)
    return {
        DAY_OF_MONTH: (dates.day.to_numpy()[:, None] - 1) / LONGEST_MONTH,
        DAY_OF_YEAR: (dates.day_of_year.to_numpy()[:, None] - 1) / LONGEST_YEAR,
    }


def with_channels(panel: Panel, channels: Mapping[str, np.ndarray]) -> Panel:
    """`panel` with `channels`, each (step, series) or (step, 1), as its inputs.

    What is measured is a past input, and a date is a known one. With no channels the fingerprint stays as it is.
    """
    if not channels:
        return panel
    variables = tuple(Variable(name, "known" if name in CALENDAR_CHANNELS else "past") for name in channels)
    inputs = {
        name: np.where(np.isfinite(array), array, np.nan).astype(np.float32)[None] for name, array in channels.items()
    }
    return replace(
        panel,
        schema=replace(panel.schema, inputs=variables),
        inputs=inputs,
        fingerprint=fingerprint(np.array([panel.fingerprint, *inputs]), *inputs.values()),
    )
