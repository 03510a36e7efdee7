"""Setting aside the values that stand for a gap, series by series, while leaving real spikes alone."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sensorcast.reading.context import Reading
from sensorcast.reading.names import count, listing

# Gives (step, series) values from the run's history, for some series and its last so many steps, or all of them.
Earlier = Callable[[np.ndarray, int | None], np.ndarray]

_NINES = [float("9" * digits + tail) for digits in range(2, 10) for tail in ("", ".9", ".99", ".999")]
_OTHERS = [7777, 8888, 2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**32 - 1]
_FILL = 1e19  # NetCDF and GRIB fill gaps with 1e20 and more
_LARGEST = float(np.finfo(np.float32).max)
_VARIED = 20  # distinct values that a series needs before its range says what is possible
_MOST_STRAYS = 5  # distinct values at one end of a series that can be far from "the rest"
_MOST_REMEMBERED = 20
_SAMPLED = 64  # rows that clear most series of suspicion
_STRETCH = 12  # steps for which a value must stay, to count as held
# Distances from the rest of a series, in multiples of its `_scale`:
_MARKER_REACH, _REMARKABLE, _SUSPECT, _IMPOSSIBLE = 1.5, 20, 50, 1000


def _with_twins(markers: Sequence[float]) -> np.ndarray:
    """The markers, and what they become in a file of float32."""
    return np.unique([*markers, *(float(np.float32(one)) for one in markers if abs(one) < _LARGEST)])


# 99 and 99.9 are left out as positives: they are too often a price or a percentage.
_USUAL = _with_twins([-size for size in _NINES + _OTHERS] + _NINES[4:] + _OTHERS)


def set_aside(
    values: np.ndarray,
    name: Callable[[int], str],
    reading: Reading,
    declared: Sequence[float],
    remembered: Mapping[int, Sequence[float]],
    earlier: Earlier | None,
) -> dict[int, tuple[float, ...]]:
    """Turn markers into NaN, in place, and return those that were found for each series that had any.

    Args:
        values: (row, series) float64, in order of time.
        name: Gives a series' name from its place.
        reading: Takes the notes.
        declared: The numbers that mark a gap in every series.
        remembered: The markers that the run knows, for each series that has any.
        earlier: The run's history, by which a few new rows are judged.
    """
    if not values.size:
        return {}
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if declared or (np.fmax(-low, high) > _LARGEST).any():
        gaps = np.isin(values, _with_twins(declared)) | (abs(values) > _LARGEST)
        values[gaps] = np.nan
        if gaps.any():
            reading.note(f"Took {count(int(gaps.sum()), 'infinite or declared value')} as missing.")
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)

    taken: dict[int, np.ndarray] = {}
    kept: dict[int, np.ndarray] = {}
    for at in sorted({*_suspects(values, low, high, earlier).tolist(), *remembered}):
        column = values[:, at]
        past = earlier(np.array([at]), None)[:, 0] if earlier else column[:0]
        known = _with_twins(remembered.get(at, ()))
        false, remarkable = _judge(np.concatenate([past, column[~np.isin(column, known)]]))
        false = np.concatenate([known, false[~np.isin(false, past)]])
        if reading.options.keep_outliers:
            false, remarkable = false[:0], np.concatenate([false, remarkable])
        if (where := np.isin(column, remarkable)).any():
            kept[at] = column[where]
        if (where := np.isin(column, false)).any():
            taken[at] = column[where]
            column[where] = np.nan
    if taken:
        reading.note(f"Set aside as missing {_in_words(taken, name)}. If they are real, give --keep-outliers.")
    if kept:
        reading.note(f"Kept {_in_words(kept, name)}. If they mark gaps, declare them with --missing.")
    return {at: tuple(np.unique(found)[:_MOST_REMEMBERED].tolist()) for at, found in taken.items()}


def _in_words(found: dict[int, np.ndarray], name: Callable[[int], str]) -> str:
    values = np.concatenate(list(found.values()))
    spelt = listing([f"{value:.8g}" for value in np.unique(values)], 3).replace("'", "")
    return f"{count(len(values), 'value')} ({spelt}) far outside the rest of {listing(list(map(name, found)))}"


def _is_usual_marker(values: np.ndarray) -> np.ndarray:
    nearest = _USUAL[np.searchsorted(_USUAL, values).clip(max=len(_USUAL) - 1)]
    return (nearest == values) | (abs(values) >= _FILL)


def _suspects(values: np.ndarray, low: np.ndarray, high: np.ndarray, earlier: Earlier | None) -> np.ndarray:
    """The series, with extremes `low` and `high`, that `_judge` may object to. There is no time to sort them all."""
    marked = _is_usual_marker(low) | _is_usual_marker(high)
    # Nothing is far from the rest if more values than can be strays, or all values, are near the largest in size.
    near = np.fmax(-low, high) * 2 / _REMARKABLE
    sample = np.sort(values[:: max(1, len(values) // _SAMPLED)], axis=0)
    large = abs(sample) > near
    varied = (large[1:] & (sample[1:] != sample[:-1])).sum(axis=0) > 2 * _MOST_STRAYS
    close = varied | (low > near) | (high < -near) | ~(near > 0)
    if earlier is None:
        return np.flatnonzero(marked | ~close)
    suspects = np.flatnonzero((marked | ~varied) & np.isfinite(low))
    for steps in (_SAMPLED, None):
        if not len(suspects):
            break
        past = earlier(suspects, steps)
        past_low, past_high = np.fmin.reduce(past), np.fmax.reduce(past)
        beyond = np.maximum(past_low - low[suspects], high[suspects] - past_high)
        reach = np.where(marked[suspects], 0, _REMARKABLE * _scale(past_low, past_high))
        always_zero = (past_low == 0) & (past_high == 0) & (low[suspects] >= 0) & ~marked[suspects]
        suspects = suspects[~((beyond <= reach) | (always_zero & (steps is None)))]
    return suspects


def _judge(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A series' values that are no readings, and those that may be but deserve a word."""
    column = column[np.isfinite(column)]
    levels, counts = np.unique(column, return_counts=True)
    marked = _far_markers(levels)
    wrong = np.zeros_like(marked)
    remarkable = np.zeros_like(marked)
    if np.count_nonzero(levels[~marked]) > 1:
        wrong[~marked], remarkable[~marked] = _strays(levels[~marked], counts[~marked])
    few_valued = 0 < np.count_nonzero(~marked) < _VARIED
    for at in np.flatnonzero((marked | wrong) & (counts >= _STRETCH)):
        # A logger that is down also holds its marker, so a usual one must be a plausible setting, and come back.
        plausible = 0 < levels[at] < _FILL and (few_valued or (levels[at] < 9999 and levels[at] % 1 == 0))
        stretches = _stretches(column == levels[at])
        if (wrong[at] and stretches) or (plausible and stretches > 1):
            marked[at] = wrong[at] = False
            remarkable[at] = True
    return levels[marked | wrong], levels[remarkable & ~wrong]


def _stretches(held: np.ndarray) -> int:
    """The number of long runs in the mask `held`, or 0 if most of it is scattered."""
    starts, stops = np.flatnonzero(np.diff(held, prepend=False, append=False)).reshape(-1, 2).T
    long = (stops - starts)[stops - starts >= _STRETCH]
    return len(long) if 2 * long.sum() > held.sum() else 0


def _strays(levels: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of a series' distinct values are too far from the rest to be real, and which are only far."""
    low, high = _bulk(levels)
    distance = np.where(levels == 0, 0, np.maximum(low - levels, levels - high) / _scale(low, high))
    wrong = (levels < 0) & (distance > _SUSPECT)  # spikes go up
    # Rain or sales are mostly zero, and the size of their rare events says little about the next.
    if len(levels) < _VARIED or 2 * counts[levels == 0].sum() > counts.sum():
        return wrong & ((levels < 0).sum() < (levels > 0).sum()), distance > _IMPOSSIBLE
    return wrong | (distance > _IMPOSSIBLE), distance > 0


def _scale(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The range of a series, or its size if that is more: 999 hPa is a reading among others near 1,010."""
    return np.maximum(high - low, np.maximum(abs(low), abs(high)))


def _far_markers(levels: np.ndarray) -> np.ndarray:
    marked = _is_usual_marker(levels)
    rest = levels[~marked]
    if not len(rest):
        return (levels <= -999) | (levels >= 9999)
    reach = _MARKER_REACH * _scale(rest[0], rest[-1])
    floor = 0 if rest[0] >= 0 else rest[0] - reach
    return marked & ((levels < floor) | (levels > rest[-1] + reach))


def _bulk(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of a series' range, grown outwards from its middle until a wide gap."""
    levels = levels[levels != 0]
    if len(levels) >= _VARIED:
        low, high = _MOST_STRAYS, len(levels) - 1 - _MOST_STRAYS
    else:
        low = high = int(np.argsort(abs(levels))[(len(levels) - 1) // 2])
    while True:
        reach = _REMARKABLE * _scale(levels[low], levels[high])
        if low and levels[low] - levels[low - 1] <= reach:
            low -= 1
        elif high < len(levels) - 1 and levels[high + 1] - levels[high] <= reach:
            high += 1
        else:
            return levels[low], levels[high]
