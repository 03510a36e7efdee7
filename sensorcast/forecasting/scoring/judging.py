"""Whether forecasts beat a reference, and whether an interval holds, in figures and in words."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel
from sensorcast.forecasting.scoring.saved import quantile_columns
from sensorcast.metrics.bootstrap import Interval, origins_in_a_week, paired_interval
from sensorcast.metrics.pooled import HIGH, LOW, Sums, Truth, differences, scores_by

TOLERATED_MISSES = 0.25  # an 80% interval holds if it misses within a quarter of 20%: it covers 75% to 85%
FEWEST_FOR_A_TREND = 8  # forecasts, of which the latest quarter are looked at apart


@dataclass(frozen=True)
class Pooler:
    """Sums up tables of forecasts against one `truth`. MASE divides by `scales`."""

    truth: Truth
    scales: np.ndarray

    def __call__(
        self, rows: pd.DataFrame, forecast: pd.Series, bounds: tuple[object, object] = (np.nan, np.nan)
    ) -> Sums:
        """The sums of `forecast`, and of the interval with `bounds`, over `rows`."""
        sums = Sums()
        table = rows[["actual"]].assign(**{"forecast": forecast, LOW: bounds[0], HIGH: bounds[1]})
        sums.add_fold(self.truth, table, self.scales)
        return sums


def overall(by_origin: pd.DataFrame, score: str) -> float:
    """One `score` over all of a `Sums.by_origin`."""
    return float(scores_by(by_origin, np.zeros(len(by_origin), int))[score].iloc[0])


def _span(index: pd.Index) -> tuple[np.ndarray, int]:
    """The origins in `index`, and its longest lead."""
    return np.unique(index.get_level_values("origin")), int(index.get_level_values("lead").max())


def against(rows: pd.DataFrame, reference: pd.Series, score: str, pool: Pooler) -> dict[str, object]:
    """The `score` of the forecasts in `rows` and of `reference`, where both exist, and which is ahead."""
    rows = rows[reference.notna()]
    origins, horizon = _span(rows.index)
    sums = {"own": pool(rows, rows["forecast"]), "reference": pool(rows, reference.dropna())}
    gap = differences(sums, "reference", score, pool.truth.panel, origins, horizon)["own"]
    by_origin = [one.by_origin for one in sums.values()]
    own, other = (overall(one, score) for one in by_origin)
    lately = np.nan
    if len(origins) >= FEWEST_FOR_A_TREND:
        since = origins[-(len(origins) // 4)]
        recent_own, recent_other = (overall(one.query(f"origin >= {since}"), score) for one in by_origin)
        lately = recent_own / recent_other if recent_other else np.nan
    return {
        "score": score,
        "forecast": own,
        "reference": other,
        "difference": gap.value,
        "low": np.nan if gap.low is None else gap.low,
        "high": np.nan if gap.high is None else gap.high,
        "latest_multiple": lately,
        "values": len(rows),
        "verdict": _ahead(gap),
    }


def _ahead(gap: Interval) -> str:
    if gap.low is None or gap.high is None or gap.low <= 0 <= gap.high:
        return "unclear"
    return "better" if gap.high < 0 else "worse"


def _intervals(rows: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """Levels by label. A quantile with no counterpart on the other side bounds an interval that is open there."""
    levels = sorted(quantile_columns(rows))
    found = {}
    for level in levels:
        opposite = [other for other in levels if math.isclose(level + other, 1)]
        if opposite and level < 0.5:
            found[f"{100 * (1 - 2 * level):g}% interval"] = level, opposite[0]
        elif not opposite:
            side = "above" if level < 0.5 else "below"
            found[f"range {side} q{level:g}"] = (level, 1.0) if level < 0.5 else (0.0, level)
    return found


def _holds(stated: float, share: Interval) -> str:
    slack = TOLERATED_MISSES * (1 - stated)
    if share.low is None or share.high is None:
        return "unclear"
    if abs(share.value - stated) <= slack:
        return "holds"
    if share.low <= stated <= share.high:
        return "unclear"
    return "too narrow" if share.value < stated else "too wide"


def _share(sums: Sums, index: pd.Index, panel: Panel) -> Interval:
    origins, horizon = _span(index)
    spacing = max(1, round(float(np.diff(origins).mean()))) if len(origins) > 1 else horizon
    covered, values = sums.by_origin.groupby("origin")[["covered", "interval_count"]].sum().to_numpy().T
    return paired_interval(covered, values, math.ceil(horizon / spacing), origins_in_a_week(panel.clock, spacing))


def coverage(rows: pd.DataFrame, pool: Pooler) -> pd.DataFrame:
    """For each interval in `rows`, the share that it states, the share that it covered, and whether that will do."""
    ends: dict[float, object] = {0.0: -np.inf, 1.0: np.inf}
    found = {}
    for label, levels in _intervals(rows).items():
        given = rows.dropna(subset=[f"q{level:g}" for level in levels if level not in ends])
        if given.empty:
            continue
        low, high = (ends[level] if level in ends else given[f"q{level:g}"] for level in levels)
        share = _share(pool(given, given["forecast"], (low, high)), given.index, pool.truth.panel)
        stated = round(levels[1] - levels[0], 9)
        found[label] = {
            "stated": stated,
            "covered": share.value,
            "low": np.nan if share.low is None else max(share.low, 0.0),
            "high": np.nan if share.high is None else min(share.high, 1.0),
            "values": len(given),
            "verdict": _holds(stated, share),
        }
    return pd.DataFrame.from_dict(found, orient="index")


def reference_in_words(name: str, row: pd.Series) -> str:
    """The `row` that `against` gave for the reference `name`, as a sentence."""
    if row["verdict"] != "unclear":
        lead = f"The forecasts {'beat' if row['verdict'] == 'better' else 'are worse than'} the {name}"
    elif row["difference"] == 0:
        lead = f"The forecasts are level with the {name}"
    else:
        side = "ahead of" if row["difference"] < 0 else "behind"
        lead = f"The forecasts are {side} the {name}, but that may be chance"
    figures = f"{row['score']} {row['forecast']:.4g} against {row['reference']:.4g}"
    if np.isnan(row["low"]):
        return f"{lead}: {figures}. There are too few forecasts for an interval."
    difference = f"a difference of {row['difference']:+.3g} (95% interval {row['low']:+.3g} to {row['high']:+.3g})"
    sentence = f"{lead}: {figures}, {difference}."
    if row["latest_multiple"] > 1 and row["difference"] < 0:
        sentence += f" But the latest quarter of them have {row['latest_multiple']:.2f} times its error."
    return sentence


def interval_in_words(label: str, row: pd.Series) -> str:
    """A `row` of `coverage`, as a sentence."""
    covered = f"{row['covered']:.1%} of the values"
    if np.isnan(row["low"]):
        return f"The {label} covered {covered}. There are too few forecasts to judge it."
    covered += f" (95% interval {row['low']:.0%} to {row['high']:.0%})"
    if row["verdict"] == "unclear":
        return f"The {label} covered {covered}, which may be chance."
    return f"The {label} {'holds' if row['verdict'] == 'holds' else 'is ' + row['verdict']}: it covered {covered}."
