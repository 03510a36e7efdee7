"""Reading the rows that a run is given after its fit, and settling where a forecast from them starts."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.data.joining import places_of
from sensorcast.data.panel import Panel
from sensorcast.errors import UserError
from sensorcast.forecasting.any_data import read_any
from sensorcast.forecasting.situation import Sources
from sensorcast.forecasting.times import as_time, in_words, require_on_grid, step_after
from sensorcast.reading.expected import Expected
from sensorcast.reading.names import listing
from sensorcast.reading.options import read_options
from sensorcast.runs import Run, names

log = logging.getLogger("sensorcast")


class NewRows:
    """Reads data as the run's own was read. `files` gathers every file that it opens."""

    def __init__(self, run: Run, history: Panel) -> None:
        self.history = history
        self.files: list[Path] = []
        settled = run.get(names.FITTED, {"reading": run.config.DATASET.PARAM.read})["reading"]
        self.expected = Expected(history.schema, history.times[-1], read_options(settled), history)

    def read(self, data: Any, reading: Mapping[str, Any], **wanted: Any) -> Panel:
        """`data` as a panel. `wanted` are fields of `Expected`."""
        if isinstance(data, Panel):
            return data
        read = read_any(data, read_options(reading), expected=replace(self.expected, **wanted))
        self.files = [*dict.fromkeys([*self.files, *read.files])]
        for note in read.notes:
            log.info("%s", note)
        self._require_some_known(read.panel)
        return read.panel

    def _require_some_known(self, panel: Panel) -> None:
        own, given = self.history.schema, panel.schema
        wanted, found = (own.sites, given.sites) if own.sites else (own.series, given.series)
        if own.sites and not given.sites:
            raise UserError(
                "This run forecasts weather stations. Give station files, or a table with a column that names the "
                f"station, the time, and {listing(own.series)}."
            )
        if (places_of(wanted, found) < 0).all():
            noun = "stations" if own.sites else "series"
            raise UserError(
                f"The data has none of the run's {noun}: it has {listing(found)}, and the run has {listing(wanted)}. "
                "Rename them, or fit a run on this data."
            )

    def sources(self, data: Any, future: Any, origin: Any, reading: Mapping[str, Any], steps: int) -> Sources:
        """What `predict` forecasts from. Its arguments are `predict`'s, and `steps` before the origin are wanted."""
        history, clock = self.history, self.history.clock
        if origin is not None:
            origin = as_time(origin, clock, "origin")
            require_on_grid(origin, history.times[-1], clock)
        if data is None and not history.observed.any():
            raise UserError("This run carries no rows of its own, so give `predict` recent data.")
        if future is not None and not history.schema.inputs_of("known"):
            raise UserError("This run has no known inputs, so leave out --future. Or fit one with --known.")
        recent = None if data is None else self.read(data, reading, last_steps=steps, origin=origin)
        origin = self._usual_origin(recent) if origin is None else origin
        ahead = None if future is None else self.read(future, reading, future=True)
        return Sources(history, recent, ahead, origin)

    def _usual_origin(self, recent: Panel | None) -> np.datetime64:
        """The step after the last target value."""
        history, clock = self.history, self.history.clock
        if recent is not None and recent.observed.any():
            return step_after(recent.times[recent.end - 1], clock)
        last = history.times[history.end - 1]
        if recent is not None and not (recent.inputs and recent.times[0] > last):
            raise UserError(
                "The data has no values of the target. Give rows that have some, or leave the data out to go on from "
                f"the run's own end, {in_words(last, clock)}."
            )
        return step_after(last, clock)
