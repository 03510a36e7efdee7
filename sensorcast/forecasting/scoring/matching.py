"""Finding each saved value's place in the actuals. A *column* is one series of one site, numbered site by site."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY
from sensorcast.data.panel import Panel
from sensorcast.data.schema import Schema
from sensorcast.errors import UserError
from sensorcast.forecasting.scoring.saved import Saved, quantile_columns
from sensorcast.forecasting.times import in_words
from sensorcast.reading.names import JOIN, count, listing, name_key, respell
from sensorcast.reading.steps import step_in_words

KEY = ["origin", "lead", "column"]
AS_FITTED = "Give the reading options that `fit` had, or its run with --run."


@dataclass(frozen=True)
class Matched:
    rows: pd.DataFrame  # by KEY, with `origin` as a step: `forecast`, any quantiles, and `actual`
    left_out: dict[str, int]  # how many values were not scored, by the reason
    strangers: list[str]  # the names that the actuals lack


def _names_of_columns(schema: Schema) -> list[str]:
    return [f"{site}{JOIN}{name}" for site in schema.sites for name in schema.series] or schema.series


def _without_zeros(name: str) -> str:
    """A spreadsheet turns the id 007 into 7."""
    return name_key(name).lstrip("0")


def _columns_of(names: list[str], schema: Schema) -> np.ndarray:
    """The column of each of `names`, or -1."""
    own = _names_of_columns(schema)
    if len(schema.sites) == 1 and len({name.rpartition(JOIN)[0] for name in names}) == 1:
        # A lone file's station is named after the file, which may be called anything.
        names = [f"{schema.sites[0]}{JOIN}{name.rpartition(JOIN)[2]}" for name in names]
    names = respell(names, own)
    places = {name: at for at, name in enumerate(own)}
    offered = Counter(map(_without_zeros, own))
    wanted = Counter(map(_without_zeros, names))
    loose = {key: at for at, key in enumerate(map(_without_zeros, own)) if offered[key] == wanted[key] == 1}
    found = np.array([places.get(name, loose.get(_without_zeros(name), -1)) for name in names])
    if (found < 0).all():
        raise UserError(
            f"The actuals have none of the forecasts' series: they have {listing(own)}, and the forecasts have "
            f"{listing(names)}. {AS_FITTED}"
        )
    return found


def _steps(seconds: np.ndarray, panel: Panel) -> np.ndarray:
    """Where times lie among the steps of `panel`, carried on at both ends. One between two steps is refused."""
    clock = panel.clock
    times = seconds.astype("datetime64[s]")
    if clock.seconds < DAY:
        steps, rest = np.divmod((times - panel.times[0]).astype(np.int64), clock.seconds)
        between = rest > 0
    else:
        reach = int(np.abs(times - panel.times[0]).max().astype(np.int64)) // clock.seconds
        reach += 2 + reach // 10  # months vary in length
        before = reach if times.min() < panel.times[0] else 0
        grid = clock.around(panel.times[0], before + 1, reach)
        places = np.searchsorted(grid, times)
        between = grid[places] != times
        steps = places - before
    if between.any():
        raise UserError(
            f"A forecast is for {in_words(times[between][0], clock)}, which lies between the steps of the actuals. "
            f"Those are {step_in_words(clock.freq, clock.seconds)} apart, from {in_words(panel.times[0], clock)}. "
            f"{AS_FITTED}"
        )
    return steps


def _require_same_step(rows: pd.DataFrame, panel: Panel) -> None:
    """Hourly sums must not be held against quarter-hourly readings, though each of their times has one."""
    offsets = np.unique(rows["step"] - rows["origin"])
    stride = np.gcd.reduce(offsets)
    if stride > 1 and len(offsets) > 2:  # two may have a closed step between them
        step = step_in_words(panel.clock.freq, panel.clock.seconds)
        raise UserError(
            f"The actuals are {step} apart, and the forecasts' steps are {stride} times as long. Gather the actuals "
            "with --freq and --resample, or give the run with --run."
        )


def _once_each(rows: pd.DataFrame, saved: Saved, panel: Panel, duplicates: str | None) -> pd.DataFrame:
    """A forecast that was saved twice counts once. Two that differ are settled as --duplicates says."""
    grouped = rows.groupby(KEY)["forecast"]
    differ = ~np.isclose(grouped.transform("min"), grouped.transform("max"), rtol=1e-6, atol=0)
    if differ.any() and duplicates not in ("first", "last"):
        first = rows[differ].iloc[0]
        sources = rows.loc[(rows[KEY] == first[KEY]).all(axis=1), "source"].unique()
        start = in_words(np.datetime64(int(first["start"]), "s"), panel.clock)
        raise UserError(
            f"There are different forecasts of {first['name']!r} from {start}, in "
            f"{listing([saved.labels[at] for at in sources])}. Score one model at a time, choose with --duplicates "
            "first or last, or add a column `origin` with the first time of each row's forecast."
        )
    return rows.drop_duplicates(KEY, keep="first" if duplicates == "first" else "last")


def beside_actuals(saved: Saved, panel: Panel, horizon: int | None, duplicates: str | None) -> Matched:
    """The rows of `saved` that `panel` has a value for.

    A forecast that is longer than `horizon` steps is taken for several, laid end to end. `duplicates` is the option.
    """
    codes, names = pd.factorize(saved.rows["name"])
    columns = _columns_of(list(names), panel.schema)
    rows = saved.rows.assign(column=columns[codes])
    rows["step"] = _steps(rows["time"].to_numpy(), panel)
    rows["origin"] = _steps(rows["start"].to_numpy(), panel)
    if (rows["step"] < rows["origin"]).any():
        raise UserError("A forecast has times before its `origin`. That column must hold the first time forecast.")
    _require_same_step(rows, panel)
    if horizon:
        rows["origin"] += (rows["step"] - rows["origin"]) // horizon * horizon
    rows["lead"] = rows["step"] - rows["origin"] + 1
    known = rows["column"] >= 0
    blank = known & ~np.isfinite(rows["forecast"])
    if (blank == known).all():
        raise UserError("The column `forecast` holds no numbers. Give the files as `predict` wrote them.")
    rows = _once_each(rows[known & ~blank], saved, panel, duplicates)

    site, series = np.divmod(rows["column"].to_numpy(), len(panel.series))
    step = rows["step"].to_numpy()
    inside = step.clip(0, panel.steps - 1)
    position = inside if panel.positions is None else panel.positions[inside]
    observed = panel.observed[site, position, series] & (step == inside)
    rows = rows.assign(actual=panel.values[site, position, series] + panel.schema.levels[series])
    reasons = {
        "have not come yet": int((step >= panel.end).sum()),
        "lie before the actuals begin": int((step < 0).sum()),
        "fall in gaps of the actuals": int((~observed & (step >= 0) & (step < panel.end)).sum()),
        "are blank in the forecasts": int(blank.sum()),
        "are of series that the actuals lack": int((~known).sum()),
    }
    if not observed.any():
        ahead = rows["time"].agg(["min", "max"]).to_numpy().astype("datetime64[s]")
        spans = [" to ".join(in_words(time, panel.clock) for time in ends) for ends in (ahead, panel.times[[0, -1]])]
        raise UserError(
            f"There is nothing to score yet: the actuals have none of the {count(len(rows), 'value')} forecast. The "
            f"forecasts are for {spans[0]}, and the actuals cover {spans[1]}. Give actuals of the forecasts' period."
        )
    scored = rows[observed].set_index(KEY).sort_index()[["forecast", *quantile_columns(rows).values(), "actual"]]
    return Matched(scored, {reason: size for reason, size in reasons.items() if size}, list(names[columns < 0]))
