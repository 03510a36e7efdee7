"""From a table's ids and value columns to a panel's sites and series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sensorcast.data.panel import Panel
from sensorcast.data.schema import FLOAT32_DIGITS_TO_SPARE, Variable, level_for
from sensorcast.errors import UserError
from sensorcast.reading.context import Reading
from sensorcast.reading.markers import Earlier, set_aside
from sensorcast.reading.names import JOIN, listing, natural_order, respell
from sensorcast.reading.slots import Slots

_GLANCED_STEPS = 100


@dataclass(frozen=True)
class Targets:
    """A *member* is what an input belongs to: a site if sites are named, and otherwise a series."""

    values: np.ndarray  # (step, site, series) float64
    variables: list[Variable]
    sites: list[str]
    member_ids: np.ndarray  # (member,) the place of each among the table's ids

    @property
    def members(self) -> list[str]:
        return self.sites or [variable.name for variable in self.variables]

    def without(self, sites: np.ndarray, series: np.ndarray) -> "Targets":
        """Less those that the masks `sites` and `series` mark."""
        return Targets(
            self.values[:, ~sites][:, :, ~series],
            [variable for variable, dropped in zip(self.variables, series, strict=True) if not dropped],
            [site for site, dropped in zip(self.sites, sites, strict=False) if not dropped],
            self.member_ids[~sites if self.sites else ~series],
        )


def places_in(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Where each of `names` stands in `among`, or -1."""
    places = {name: at for at, name in enumerate(among)}
    return np.array([places.get(name, -1) for name in names], np.int64)


def pick(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`values[..., places]`, with NaN for -1, and no copy where nothing moves."""
    if np.array_equal(places, np.arange(values.shape[-1])):
        return values
    if not values.shape[-1]:
        return np.full((*values.shape[:-1], len(places)), np.nan)
    picked = values.take(places, axis=-1)
    picked[..., places < 0] = np.nan
    return picked


def _in_run_order(names: list[str], in_run: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The `names` as the run spells and orders them, with new ones last, and where each came from."""
    if not in_run or names == in_run:
        return names, np.arange(len(names))
    spelt = respell(names, in_run)
    present = set(spelt)
    ordered = [name for name in in_run if name in present] + sorted(present.difference(in_run), key=natural_order)
    return ordered, places_in(ordered, spelt)


def table_targets(spread: np.ndarray, ids: list[str], columns: list[str], reading: Reading) -> Targets:
    """One site, from (slot, id, column) values. `ids` is empty for a wide table."""
    schema = reading.expected.schema if reading.expected else None
    names = columns
    quantities: list[str | None] = [None] * len(columns)
    if ids:
        names = [one + JOIN + column for one in ids for column in columns]
        quantities = [*columns] * len(ids)
        if len(columns) == 1 and not reading.share_known(names[:100]):
            names = ids
    if len(set(names)) < len(names):
        raise UserError(f"Two series would have one name, since ids and column names both hold {JOIN!r}. Rename one.")
    names, places = _in_run_order(names, schema.series if schema else ())
    if schema and names == schema.series:
        variables = list(schema.targets)
    else:
        in_run = {target.name: target for target in schema.targets} if schema else {}
        variables = [
            in_run.get(name) or Variable(name, quantity=quantities[at]) for name, at in zip(names, places, strict=True)
        ]
    values = pick(spread.reshape(len(spread), -1), places)
    return Targets(values[:, None], variables, [], places // len(columns))


def station_targets(spread: np.ndarray, ids: list[str], columns: list[str], reading: Reading) -> Targets:
    """A site for each id, from (slot, id, column) values."""
    if not reading.expected:
        return Targets(spread, [Variable(name, quantity=name) for name in columns], ids, np.arange(len(ids)))
    schema = reading.expected.schema
    sites, places = _in_run_order(ids, list(schema.sites))
    columns = respell(columns, schema.series)
    if others := [name for name in columns if name not in schema.series]:
        reading.note(f"Left out the variables that the run does not have: {listing(others, 20)}.")
    return Targets(pick(spread[:, places], places_in(schema.series, columns)), list(schema.targets), sites, places)


def settle_values(targets: Targets, slots: Slots, reading: Reading) -> Targets:
    """From a row for each slot to one for each step, without markers, and with the markers in the variables."""
    _, site_count, series_count = targets.values.shape
    values = targets.values.reshape(len(targets.values), -1)

    def name(at: int) -> str:
        site, series = divmod(at, series_count)
        return (targets.sites[site] + JOIN if targets.sites else "") + targets.variables[series].name

    remembered = {
        site * series_count + series: variable.markers
        for series, variable in enumerate(targets.variables)
        if variable.markers
        for site in range(site_count)
    }
    history = reading.expected.history if reading.expected else None
    earlier = _earlier(history, targets) if history else None
    # Markers go before repeated rows are merged, lest a mean hide one.
    origin = slots.before(reading.expected.origin if reading.expected else None)
    found = set_aside(values[:origin], name, reading, reading.gap_numbers, remembered, earlier)
    set_aside(values[origin:], name, reading, reading.gap_numbers, remembered, earlier)  # apart, lest it sway the past
    rule = reading.options.resample or reading.options.duplicates
    merged = slots.merge(values, rule, name, reading).reshape(-1, site_count, series_count)

    variables = list(targets.variables)
    for at, markers in found.items() if not reading.expected else ():
        series = at % series_count
        unreal = [marker for marker in markers if not (merged[:, :, series] == marker).any()]  # at any other station
        variables[series] = replace(variables[series], markers=tuple(sorted({*variables[series].markers, *unreal})))
    return replace(targets, values=merged, variables=variables)


def _earlier(history: Panel, targets: Targets) -> Earlier:
    def earlier(wanted: np.ndarray, steps: int | None) -> np.ndarray:
        own_sites, own_series = np.divmod(wanted, len(targets.variables))
        series = places_in([targets.variables[at].name for at in own_series], history.series)
        sites = places_in(targets.sites, history.schema.sites)[own_sites] if targets.sites else own_sites
        rows = np.arange(history.steps) if history.positions is None else history.positions
        where = sites, rows[-steps if steps else 0 :, None], series
        seen = history.observed[where] & (sites >= 0) & (series >= 0)
        return np.where(seen, history.values[where] + history.schema.levels[series], np.nan)

    return earlier


def without_empty(targets: Targets, reading: Reading) -> Targets:
    """Leave out the sites and series that have no values, unless the run has them."""
    schema = reading.expected.schema if reading.expected else None
    if schema and targets.members == list(schema.sites or schema.series):
        return targets
    seen = np.isfinite(targets.values).sum(axis=0)
    names = [variable.name for variable in targets.variables]
    if not schema and not seen.any():
        raise UserError(f"Every value of {listing(names)} is missing, so there is nothing to learn from.")
    no_series = ~seen.any(axis=0) & (places_in(names, schema.series if schema else ()) < 0)
    no_sites = np.zeros(1, bool)
    if targets.sites:
        no_sites = ~seen.any(axis=1) & (places_in(targets.sites, schema.sites if schema else ()) < 0)
    for noun, all_names, empty in (("series", names, no_series), ("stations", targets.sites, no_sites)):
        if empty.any():
            reading.note(f"Left out the {noun} with no values: {listing(np.array(all_names)[empty].tolist(), 20)}.")
    if no_series.any() or no_sites.any():
        targets = targets.without(no_sites, no_series)
    size = targets.values.size
    if not size:
        raise UserError("The data has no values, and none of the run's series or stations. Check its names.")
    if not schema and (gaps := size - int(seen.sum())):
        reading.note(f"Missing values: {gaps:,} of {size:,} ({gaps / size:.1%}).")
    return targets


def with_levels(targets: Targets, reading: Reading) -> Targets:
    """Give each series that the run does not have the level from which it is stored."""
    in_run = set(reading.expected.schema.series) if reading.expected else set()
    variables = list(targets.variables)
    if in_run.issuperset(variable.name for variable in variables):
        return targets
    # Most series are cleared at a glance, by changes that are large for their size all along.
    starts = np.arange(0, len(targets.values) - 1, max(1, len(targets.values) // _GLANCED_STEPS))
    changes = abs(targets.values[starts + 1] - targets.values[starts])
    large = changes * FLOAT32_DIGITS_TO_SPARE > np.fmax.reduce(abs(targets.values[starts]), axis=(0, 1), initial=0)
    cleared = large.sum(axis=(0, 1)) > 0.9 * (changes > 0).sum(axis=(0, 1))
    for at in np.flatnonzero(~cleared):
        variable = variables[at]
        if variable.name not in in_run and (level := level_for(targets.values[:, :, at].T.ravel())):
            variables[at] = replace(variable, level=float(np.float32(level)))  # so that a reading of 0 stays exactly 0
    return replace(targets, variables=variables)
