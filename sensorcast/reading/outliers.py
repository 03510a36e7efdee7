"""Setting aside values that stand for a gap, declared or not, while leaving real spikes alone."""

import numpy as np

from sensorcast.reading.names import count, listing
from sensorcast.reading.numbers import numeric_markers
from sensorcast.reading.reading import Reading

_NINES = [float("9" * digits + tail) for digits in range(2, 10) for tail in ("", ".9", ".99", ".999")]
_OTHERS = [7777, 8888, 2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**32 - 1]
# 99 and 99.9 are left out as positives: they are too often a price or a percentage.
_MARKERS = np.unique(np.array([-size for size in _NINES + _OTHERS] + _NINES[4:] + _OTHERS, np.float32))
_FILL = 1e19  # NetCDF and GRIB fill gaps with 1e20 and more
_VARIED = 20  # distinct values that a series needs before its range says what is possible
_MOST_STRAYS = 5  # distinct values at one end of a series that can be far from "the rest"
# Distances from the rest of a series, in multiples of its `_scale`:
_REMARKABLE, _SUSPECT, _IMPOSSIBLE = 20, 50, 1000


def set_aside(values: np.ndarray, series: list[str], reading: Reading) -> None:
    """Turn markers in the (row, series) `values` into NaN, in place."""
    options = reading.options
    declared = np.isinf(values)
    with np.errstate(over="ignore"):
        for marker in numeric_markers(options.missing):
            declared |= values == np.float32(marker)
    if declared.any():
        values[declared] = np.nan
        reading.notes.append(f"Took {count(int(declared.sum()), 'infinite or declared value')} as missing.")

    taken: dict[str, np.ndarray] = {}
    kept: dict[str, np.ndarray] = {}
    for at in _worth_a_look(values) if reading.known else range(len(series)):
        column = values[:, at]
        false, remarkable = _judge(column)
        if options.keep_outliers:
            false, remarkable = false[:0], np.concatenate([false, remarkable])
        if len(false):
            where = np.isin(column, false)
            taken[series[at]] = column[where]
            column[where] = np.nan
        if len(remarkable):
            kept[series[at]] = column[np.isin(column, remarkable)]
    if taken:
        reading.notes.append(f"Set aside as missing {_describe(taken)}. If they are real, give --keep-outliers.")
        # A few recent rows may not show a marker for what it is, so the run remembers it.
        found = np.unique(np.concatenate(list(taken.values())))[:_VARIED]
        unreal = [_spell(marker) for marker in found if not (values == marker).any()]
        reading.settle(missing=(*options.missing, *unreal))
    if kept:
        reading.notes.append(f"Kept {_describe(kept)}. If they mark gaps, declare them with --missing.")


def _spell(value: np.float32) -> str:
    return str(value).removesuffix(".0")


def _describe(found: dict[str, np.ndarray]) -> str:
    values = np.concatenate(list(found.values()))
    spelt = listing([_spell(value) for value in np.unique(values)], 3).replace("'", "")
    return f"{count(len(values), 'value')} ({spelt}) far outside the rest of {listing(list(found))}"


def _is_marker(values: np.ndarray) -> np.ndarray:
    nearest = _MARKERS[np.searchsorted(_MARKERS, values).clip(max=len(_MARKERS) - 1)]
    return (nearest == values) | (abs(values) >= _FILL)


def _worth_a_look(values: np.ndarray) -> np.ndarray:
    """The series that `_judge` is likely to object to. A forecast has no time to sort them all."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    suspect = _is_marker(low) | _is_marker(high)
    if len(values) > _VARIED:
        sample = np.sort(values[np.linspace(0, len(values) - 1, _VARIED + 4).astype(int)], axis=0)
        seen, columns = np.isfinite(sample).sum(axis=0), np.arange(values.shape[1])
        middle = sample[3 * seen // 4, columns].astype(float) - sample[seen // 4, columns]
        suspect |= (high.astype(float) - low > _REMARKABLE * middle) | (seen < 8)
    return np.flatnonzero(suspect)


def _judge(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A series' values that are no readings, and those that may be but deserve a word."""
    levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    marked = _far_markers(levels)
    false, levels, counts = levels[marked], levels[~marked], counts[~marked]
    if np.count_nonzero(levels) < 2:
        return false, levels[:0]
    wide = levels.astype(float)
    low, high = _bulk(wide)
    distance = np.where(wide == 0, 0, np.maximum(low - wide, wide - high) / _scale(low, high))
    wrong = (wide < 0) & (distance > _SUSPECT)  # spikes go up
    # Rain or sales are mostly zero, and the size of their rare events says little about the next.
    if len(levels) < _VARIED or 2 * counts[levels == 0].sum() > counts.sum():
        wrong &= (wide < 0).sum() < (wide > 0).sum()
        remarkable = distance > _IMPOSSIBLE
    else:
        wrong |= distance > _IMPOSSIBLE
        remarkable = distance > 0
    return np.concatenate([false, levels[wrong]]), levels[remarkable & ~wrong]


def _scale(low: float, high: float) -> float:
    """The range of a series, or its size if that is more: 999 hPa is a reading among others near 1,010."""
    return max(high - low, abs(low), abs(high))


def _far_markers(levels: np.ndarray) -> np.ndarray:
    marked = _is_marker(levels)
    rest = levels[~marked].astype(float)
    if not len(rest):
        return (levels <= -999) | (levels >= 9999)
    reach = 1.5 * _scale(rest[0], rest[-1])
    return marked & ((levels < (0 if rest[0] >= 0 else rest[0] - reach)) | (levels > rest[-1] + reach))


def _bulk(levels: np.ndarray) -> tuple[float, float]:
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
