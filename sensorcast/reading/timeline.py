"""Placing rows on evenly spaced times.

Steps under a day are counted in real time and longer ones by the local calendar, as `Clock.around` counts them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY, HOUR, Clock
from sensorcast.errors import UserError
from sensorcast.reading.columns import commonest, sorted_distinct
from sensorcast.reading.context import Reading
from sensorcast.reading.limits import check_shape
from sensorcast.reading.names import count
from sensorcast.reading.ruler import Ruler, infer_freq, shortest_common
from sensorcast.reading.stamps import Stamps, show
from sensorcast.reading.steps import WEEK, anchored, parse_freq, step_in_words
from sensorcast.reading.zones import localise, own_zone, to_instants, to_wall, zone_name

_STEPS_PER_ROW = 20  # at most, once there are more steps than:
_FEW_STEPS = 10_000
_STRAY_STEPS, _STRAY_SECONDS = 5000, 2 * 366 * DAY  # a row or two further than either from the rest are a mistake


@dataclass(frozen=True)
class Timeline:
    clock: Clock
    times: np.ndarray  # (step,) datetime64[s]
    positions: np.ndarray  # (row,) the step of each row
    margins: np.ndarray | None = None  # (row, 2) seconds from its step's start and to its end, if rows are resampled

    def unfinished(self, rows: np.ndarray) -> list[int]:
        """The first and the last step of `rows`, if the data starts or stops part of the way through them."""
        if self.margins is None:
            return []
        spans = pd.DataFrame(self.margins[rows]).groupby(self.positions[rows]).min()
        if len(spans) < 2:
            return []
        before, after = spans.to_numpy().T
        ends = ((0, before[0], before[1:]), (-1, after[-1], after[:-1]))
        return [int(spans.index[end]) for end, own, others in ends if own > _longest_usual(others)]


def _longest_usual(silences: np.ndarray) -> int:
    usual = commonest(silences)
    return usual if 2 * np.count_nonzero(silences == usual) > len(silences) else int(silences.max())


def place_rows(stamps: Stamps, ids: np.ndarray | None, width: int, reading: Reading) -> Timeline:
    """The steps that rows at `stamps` fall on. `ids` is each row's series, and `width` the number of series."""
    stamps, zone = _in_one_zone(stamps, reading)
    clock = reading.expected.schema.clock if reading.expected else Clock(_freq(stamps.wall, ids, reading), zone)
    times = stamps.wall
    if clock.zone and clock.seconds < DAY:
        instants = localise(times, clock.zone, ids) if stamps.offsets is None else times - stamps.offsets
        may_choose = not reading.expected and not reading.options.resample
        if may_choose and _worst_miss(clock, times) + HOUR // 4 <= _worst_miss(clock, instants):
            reading.note(f"The rows keep to the wall clock of {clock.zone}, so times carry no zone.")
            reading.settle(timezone=clock.zone)
            clock = Clock(clock.freq)
        else:
            times = instants
    calendar_zone = clock.zone if clock.seconds >= DAY else None

    codes, moments = _distinct_times(times)
    wall = np.empty_like(moments)  # what messages show for each of the `moments`
    wall[codes] = stamps.wall
    ruler = _ruler(clock, moments, int(wall[0] - moments[0]), calendar_zone, reading)
    numbers = ruler.containing(moments) if reading.options.resample else ruler.number(moments)
    present = sorted_distinct(numbers)
    _refuse_strays(present, numbers, wall, clock)
    if not reading.options.resample:
        _check_fit(ruler, moments, wall, present, reading)

    check_shape(int(present[-1] - present[0]) + 1, width)
    grid = ruler.time(np.arange(present[0], present[-1] + 1))
    step = step_in_words(clock.freq, clock.seconds)
    in_zone = f" ({clock.zone})" if clock.zone else ""
    first, last = grid[[0, -1]] + (wall - moments)[[0, -1]]
    reading.note(f"{count(len(grid), 'step')} of {step}, from {show(first)} to {show(last)}{in_zone}.")
    if len(grid) > len(present):
        reading.note(f"Filled in {count(len(grid) - len(present), 'step')} with no row as missing.")
    positions = (numbers - present[0])[codes]
    margins = None
    if reading.options.resample:
        margins = np.stack([moments - ruler.start(numbers), ruler.start(numbers + 1) - moments], axis=1)[codes]
    grid = to_instants(grid, calendar_zone) if calendar_zone else grid
    return Timeline(clock, grid.astype("datetime64[s]"), positions, margins)


def rows_before(stamps: Stamps, until: pd.Timestamp, reading: Reading) -> np.ndarray:
    """Which rows come before `until`, which is local time unless it has a zone."""
    stamps, zone = _in_one_zone(stamps, reading)
    times = stamps.wall
    if until.tz and stamps.offsets is not None:
        times = times - stamps.offsets
    elif until.tz:
        until = (until.tz_convert(zone) if zone else until).tz_localize(None)
    earlier = times < until.timestamp()
    if not earlier.any():
        raise UserError(f"The data has no values before {until}. Choose a later time.")
    return earlier


def _distinct_times(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct times, and those times in order."""
    return (np.arange(len(times)), times) if (times[1:] > times[:-1]).all() else pd.factorize(times, sort=True)


def _in_one_zone(stamps: Stamps, reading: Reading) -> tuple[Stamps, str | None]:
    """The stamps with their wall times in the zone of the data or of the run, and that zone."""
    given = zone_name(reading.options.timezone) if reading.options.timezone else None
    if reading.expected:
        zone = reading.expected.schema.clock.zone
        if given and zone and given != zone and stamps.offsets is None:
            stamps = Stamps(stamps.wall, stamps.wall - localise(stamps.wall, given, None))
        local = zone or given or (reading.hints.timezone and zone_name(reading.hints.timezone))
        if not local and stamps.offsets is not None:
            reading.note("The run has no time zone, so times were taken as written, without their offsets.")
    else:
        local = zone = given or own_zone(stamps, reading)
    if local and stamps.offsets is not None and local != stamps.zone:
        instants = stamps.wall - stamps.offsets
        wall = to_wall(instants, local)
        stamps = Stamps(wall, wall - instants, local)
    return stamps, zone


def _freq(wall: np.ndarray, ids: np.ndarray | None, reading: Reading) -> str:
    options = reading.options
    if options.resample and not options.freq:
        raise UserError("--resample needs the step to bring the rows to. Give it, as in --freq h.")
    if not options.freq:
        return infer_freq(wall, ids)
    return parse_freq(options.freq) if options.resample else anchored(parse_freq(options.freq), sorted_distinct(wall))


def _worst_miss(clock: Clock, times: np.ndarray) -> int:
    times = sorted_distinct(times)
    return int(Ruler.through(clock, times).distance(times).max())


def _ruler(clock: Clock, moments: np.ndarray, offset: int, calendar_zone: str | None, reading: Reading) -> Ruler:
    if reading.expected and reading.expected.anchor is not None:
        anchor = np.array([reading.expected.anchor], "datetime64[s]").view(np.int64)
        return Ruler.through(clock, to_wall(anchor, calendar_zone) if calendar_zone else anchor)
    return Ruler.from_midnight(clock, offset) if reading.options.resample else Ruler.through(clock, moments)


def _refuse_strays(present: np.ndarray, numbers: np.ndarray, wall: np.ndarray, clock: Clock) -> None:
    """Refuse a timeline that would be mostly gaps, before it is made. `present` are the steps that have a row."""
    span = int(present[-1] - present[0])
    if span < 2 * len(present):
        return
    at = int(np.diff(present).argmax())
    gap = int(present[at + 1] - present[at])
    before, after = (show(wall[np.argmax(numbers == present[side])]) for side in (at, at + 1))
    few_beyond = min(at + 1, len(present) - at - 1) <= max(1, len(present) // 50)
    if few_beyond and 2 * gap > span and (gap > _STRAY_STEPS or gap * clock.seconds > _STRAY_SECONDS):
        stray, nearest = (before, after) if 2 * (at + 1) < len(present) else (after, before)
        raise UserError(
            f"The time {stray} lies far from the other rows, of which the nearest is {nearest}. Correct or remove it."
        )
    if span > _FEW_STEPS and span * _share_open(present, clock) > _STEPS_PER_ROW * len(present):
        raise UserError(
            f"Only {len(present):,} of the {span + 1:,} steps of {step_in_words(clock.freq, clock.seconds)} have a "
            f"row; the longest gap is from {before} to {after}. Correct those times, keep one period, "
            "or give --resample mean with a longer --freq."
        )


def _share_open(present: np.ndarray, clock: Clock) -> float:
    """The share of the week's slots that come round, as a shop's hours do. The others count as no gap."""
    if WEEK % clock.seconds:
        return 1.0
    slots = WEEK // clock.seconds
    open_slots = len(np.unique(present % slots))
    return open_slots / slots if len(present) >= 2 * open_slots else 1.0


def _check_fit(ruler: Ruler, moments: np.ndarray, wall: np.ndarray, present: np.ndarray, reading: Reading) -> None:
    """Refuse times that lie between steps or keep another step than the run's, and report those that moved."""
    clock = ruler.clock
    step = step_in_words(clock.freq, clock.seconds)
    moved = int(np.count_nonzero(ruler.distance(moments)))
    astray = np.flatnonzero(ruler.astray(moments) & (ruler.distance(moments) > 0)) if moved else np.zeros(0, int)
    if reading.expected and len(moments) > 1 and (len(astray) or _is_coarser(present)):
        apart = shortest_common(np.diff(moments))
        if not len(astray) or abs(apart / clock.seconds - 1) > 0.12:
            found = step_in_words("MS" if 28 * DAY <= apart <= 31 * DAY else "", apart)
            mend = "Give --resample mean or sum" if apart < clock.seconds else "Give rows at that step"
            raise UserError(
                f"The rows are {found} apart, but the run was trained on a step of {step}. "
                f"{mend}, or fit a run on this table."
            )
    if len(astray):
        first = astray[0]
        nearest = ruler.time(ruler.number(moments))[first] + wall[first] - moments[first]
        others = f", as do {len(astray) - 1:,} more" if len(astray) > 1 else ""
        owner, mend = ("run", "check --timezone") if reading.expected else ("table", "give the step with --freq")
        raise UserError(
            f"The time {show(wall[first])} falls between the {owner}'s steps of {step}{others}; a step falls on "
            f"{show(nearest)}. Correct such rows, {mend}, or gather the rows of each step with --resample mean."
        )
    if moved:
        by_calendar = clock.zone == "UTC" and clock.seconds >= DAY
        advice = " If the rows follow a local calendar, give --timezone." if by_calendar else ""
        reading.note(f"Moved {count(moved, 'time')} to the nearest step.{advice}")


def _is_coarser(present: np.ndarray) -> bool:
    """Whether three or more rows skip steps too evenly, or too widely, for gaps."""
    skips = np.diff(present)
    return len(skips) > 1 and skips.min() > 1 and (np.gcd.reduce(skips) > 1 or skips.min() > 6)
