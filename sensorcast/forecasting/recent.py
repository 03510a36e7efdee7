"""Reading recent data on a run's clock, and matching its series or stations to the run's by name."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading.names import listing, name_key
from sensorcast.reading.options import ReadOptions
from sensorcast.reading.reading import Known
from sensorcast.reading.table import read_table
from sensorcast.runs import Run

log = logging.getLogger("sensorcast")


@dataclass(frozen=True)
class Recent:
    """Axes are the source's own. `sites` says where each of the run's sites lies in them, or -1."""

    times: np.ndarray
    values: np.ndarray  # (site, position, series)
    sites: np.ndarray
    begins: np.ndarray  # (site,) the step from which it speaks for the site
    present: np.ndarray  # for each series of a table, or each station: whether the source has it
    positions: np.ndarray | None = None
    observed: np.ndarray | None = None

    def at(self, site: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values, with NaN in gaps, and whether the source speaks for each place."""
        own, within = self.sites[site], step.clip(0, len(self.times) - 1)
        where = own, within if self.positions is None else self.positions[within]
        values = self.values[where]
        if self.observed is not None:
            values[~self.observed[where]] = np.nan
        return values, (own >= 0) & (step >= self.begins[own])


def match(wanted: Sequence[str], given: Sequence[str], noun: str) -> np.ndarray:
    """Where each wanted name lies among those given, or -1. An exact name comes before one in another case."""
    if wanted == given:
        return np.arange(len(wanted))
    exact, own = {name: at for at, name in enumerate(given)}, set(wanted)
    loose = {name_key(name): at for at, name in enumerate(given) if name not in own}
    found = np.array([exact[name] if name in exact else loose.get(name_key(name), -1) for name in wanted])
    if (found < 0).all():
        raise UserError(
            f"The data has none of the run's {noun}: it has {listing(given)}, and the run has {listing(wanted)}. "
            "Rename them, or fit a run on this data."
        )
    if new := np.delete(np.array(given), found[found >= 0]).tolist():
        log.warning("No forecast for %s: the run was not trained on these %s.", listing(new), noun)
    if absent := np.array(wanted)[found < 0].tolist():
        log.warning("No forecast for %s: the data lacks these %s.", listing(absent), noun)
    return found


def recent_table(source: Path | pd.DataFrame, options: ReadOptions, known: Known) -> Recent:
    table = read_table(source, options, known)
    for note in table.notes:
        log.info("%s", note)
    columns = match(known.series, table.series, "series")
    values = table.values if table.series == known.series else np.where(columns < 0, np.nan, table.values[:, columns])
    return Recent(table.times, values[None], np.zeros(1, int), np.zeros(1, int), columns >= 0)


def recent_stations(source: Path | pd.DataFrame, options: ReadOptions, run: Run) -> Recent:
    from sensorcast.datasets.stations import VARIABLES, is_station_frame
    from sensorcast.reading.own import own_stations

    ids = run.station_ids or []
    if options != ReadOptions():
        raise UserError("This run forecasts weather stations, and the reading options are for tables. Leave them out.")
    if len(ids) == 1 and isinstance(source, pd.DataFrame) and not is_station_frame(source):
        source = source.assign(STATION=ids[0])
    panel = own_stations(source)
    if panel is None or not panel.schema.sites:
        if isinstance(source, Path) and not source.exists():
            raise UserError(f"{source} does not exist.")
        raise UserError(
            "This run forecasts weather stations. Give WEATHER-5K or ISD-Lite files, or a table with the columns "
            f"STATION, DATE, {', '.join(VARIABLES)}."
        )
    # A lone CSV's station is named after the file, which may be called anything.
    nameless = isinstance(source, Path) and ".csv" in source.name.lower() and list(panel.schema.sites) == [panel.name]
    sites = np.zeros(1, int) if nameless and len(ids) == 1 else match(ids, list(panel.schema.sites), "stations")
    observed = None if run.framing.filled else panel.observed
    return Recent(panel.times, panel.values, sites, panel.spans[:, 0], sites >= 0, panel.positions, observed)
