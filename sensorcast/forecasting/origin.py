"""All that is known at a forecast's origin: the recent data, and behind it the history that the run carries."""

import logging
from collections.abc import Collection

import numpy as np

from sensorcast.data.windows import Cells, Windows
from sensorcast.errors import UserError
from sensorcast.forecasting.recent import Recent
from sensorcast.reading.names import count, listing
from sensorcast.runs import Run

log = logging.getLogger("sensorcast")


class Origin:
    def __init__(self, run: Run, recent: Recent) -> None:
        self.run, self.recent, self.framing = run, recent, run.framing
        self.step = self.framing.reach(run.clock)
        self.times = run.clock.around(recent.times[-1], self.step, self.framing.output_len)
        self.windows = Windows(self.framing, self.times, run.clock, None, run.coordinates, 0, self.step)

    def _read(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Raw values, with NaN in gaps, and whether either source reaches each place."""
        site, step, usable = np.broadcast_arrays(*cells)
        values, reached = self.recent.at(site, step - self.step + len(self.recent.times))
        reached &= usable
        values[~reached] = np.nan
        if self.run.history is not None:
            kept_times, kept = self.run.history
            when = self.times[step.clip(0)]
            place = np.searchsorted(kept_times, when).clip(max=len(kept_times) - 1)
            older = usable & ~reached & (kept_times[place] == when)
            values[older], reached = kept[site[older], place[older]], reached | older
        return values, reached

    def lookback(self) -> np.ndarray:
        """(site, step, series). Too few rows are refused."""
        length, given = self.framing.lookback, len(self.recent.times)
        steps = np.arange(self.step - length, self.step)[None]
        values, reached = self._read(Cells(np.arange(len(self.recent.sites))[:, None], steps, steps >= 0))
        if given < length and not reached[:, : length - given].any(axis=0).all():
            raise UserError(
                f"The data covers {count(given, 'step')}, and the run looks back over {length}. Give earlier rows too."
            )
        return values

    def forecastable(self, lookback: np.ndarray) -> np.ndarray:
        """For each series of a table, or each station: whether it has any recent value. Gaps are reported."""
        stations, seen = self.run.station_ids, ~np.isnan(lookback)
        names, span = stations or self.run.series, f"the last {count(self.framing.lookback, 'step')}"
        share = seen.mean(axis=(1, 2) if stations else (0, 1))
        kept = self.recent.present & (share > 0)
        if not kept.any():
            raise UserError(f"The data has no values in {span}. Remove the empty rows at its end.")
        if empty := [names[at] for at in np.flatnonzero(self.recent.present & ~kept)]:
            log.warning("No forecast for %s: there are no values in %s.", listing(empty), span)
        if gappy := [names[at] for at in np.flatnonzero(kept & (share < 1))]:
            missing = 100 * (1 - share[kept & (share < 1)].mean())
            log.warning("In %s, %.3g%% of the values of %s are missing.", span, missing, listing(gappy))
        return kept

    def inputs(self, site: np.ndarray, fields: Collection[str], warn: bool = True) -> dict[str, np.ndarray]:
        """What a model that asks for `fields` is given, unscaled."""
        origin = np.full(len(site), self.step)
        found = self.windows.labels(site, origin, fields)
        for name, cells in self.windows.cells(site, origin, fields, origin).items():
            found[name], reached = self._read(cells)
            if warn and name == "history":
                self._note_history(reached, cells)
        return found

    def _note_history(self, reached: np.ndarray, cells: Cells) -> None:
        first = np.datetime64(self.run.facts["data"]["first_time"])
        wanted = cells.usable & (self.times[cells.step.clip(0)] >= first)
        if (wanted & ~reached).sum() > 0.25 * wanted.sum():
            periods = " and ".join(count(rows, period) for period, rows in self.framing.fold.items())
            log.warning(
                "%s also reads the past %s, and much of that lies between the run's data and this. "
                "More rows would give a better forecast.",
                self.run.facts["name"],
                periods,
            )
