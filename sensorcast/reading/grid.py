"""Placing rows on a regular grid of times.

Steps under a day are counted in real time and longer ones by the local calendar, as `Clock.around` counts them.
"""

from dataclasses import dataclass

import numpy as np

from sensorcast.data.clock import DAY, Clock
from sensorcast.errors import UserError
from sensorcast.reading.dates import Stamps, show
from sensorcast.reading.limits import check_shape
from sensorcast.reading.names import count
from sensorcast.reading.reading import Reading
from sensorcast.reading.steps import (
    JITTER,
    MONTHLY,
    commonest,
    describe,
    infer_freq,
    month_ends,
    parse_freq,
    usual_step,
)
from sensorcast.reading.zones import localise, own_zone, to_instants, to_wall, zone_name

_THURSDAY = np.datetime64(0, "D")


@dataclass(frozen=True)
class Grid:
    clock: Clock
    times: np.ndarray  # (step,) datetime64[s]
    positions: np.ndarray  # (row,) the step of each row


@dataclass(frozen=True)
class Ruler:
    """Numbers the times of a grid."""

    clock: Clock
    phase: int  # seconds by which the grid lies after midnight, or for a fixed step after the start of 1970

    @classmethod
    def through(cls, clock: Clock, times: np.ndarray) -> "Ruler":
        period = DAY if clock.freq in MONTHLY else clock.seconds
        phases = times % period
        phase = commonest(phases)
        if np.ptp(phases) and min(phase % 60, -phase % 60) <= JITTER:
            phase = round(phase / 60) * 60
        return cls(clock, phase)

    def number(self, times: np.ndarray) -> np.ndarray:
        """The nearest step."""
        if self.clock.freq not in ("B", *MONTHLY):
            return (times - self.phase + self.clock.seconds // 2) // self.clock.seconds
        days = ((times - self.phase + DAY // 2) // DAY).astype("datetime64[D]")
        if self.clock.freq == "B":
            return np.busday_count(_THURSDAY, days)
        return days.astype("datetime64[M]").astype(np.int64)

    def time(self, numbers: np.ndarray) -> np.ndarray:
        if self.clock.freq == "B":
            days = np.busday_offset(_THURSDAY, numbers)
        elif self.clock.freq in MONTHLY:
            end = int(self.clock.freq == "ME")
            days = (numbers + end).astype("datetime64[M]").astype("datetime64[D]") - end
        else:
            return numbers * self.clock.seconds + self.phase
        return days.astype(np.int64) * DAY + self.phase

    def astray(self, times: np.ndarray) -> np.ndarray:
        """Which times are too far from any step to be moved there."""
        numbers = self.number(times)
        distance = abs(times - self.time(numbers))
        # Daily rows move by an hour when they were stamped in another zone than the one they follow.
        slack = 3600 if self.clock.seconds >= DAY else max(JITTER, min(self.clock.seconds // 50, 120))
        if self.clock.freq not in MONTHLY:
            return distance > slack
        # A month may be dated by any of its days, but by only one, and its end does not stand for its start.
        ends = month_ends(times // DAY)
        astray = ~ends if self.clock.freq == "ME" else np.full(len(times), ends.all())
        astray = (distance > slack) & (astray | ((distance + slack) % DAY > 2 * slack))
        order = np.argsort(times)
        astray[order[1:]] |= (np.diff(numbers[order]) == 0) & (np.diff(times[order]) > slack)
        return astray


def choose_clock(stamps: Stamps, reading: Reading) -> tuple[Clock, Stamps]:
    """The clock, and the stamps with their wall times in its zone."""
    options, known = reading.options, reading.known
    given = zone_name(options.timezone) if options.timezone else None
    if known:
        zone = known.clock.zone
        if given and zone and given != zone and stamps.offsets is None:
            stamps = Stamps(stamps.wall, stamps.wall - localise(stamps.wall, given, None))
        local = zone or given or (reading.hints.timezone and zone_name(reading.hints.timezone))
        if not local and stamps.offsets is not None:
            reading.notes.append("The run has no time zone, so times were taken as written, without their offsets.")
    else:
        local = zone = given or own_zone(stamps, reading)
    if local and stamps.offsets is not None and local != stamps.zone:
        instants = stamps.wall - stamps.offsets
        wall = to_wall(instants, local)
        stamps = Stamps(wall, wall - instants, local)
    if known:
        return known.clock, stamps
    freq = parse_freq(options.freq) if options.freq else infer_freq(np.unique(stamps.wall))
    if freq == "MS" and month_ends(stamps.wall // DAY).all():
        freq = "ME"
    return Clock(freq, zone), stamps


def place(stamps: Stamps, series: np.ndarray | None, width: int, reading: Reading) -> Grid:
    """`series` is each row's series in a long table, and `width` the number of series."""
    clock, stamps = choose_clock(stamps, reading)
    known = reading.known
    times = stamps.wall
    if clock.zone and clock.seconds < DAY:
        instants = localise(times, clock.zone, series) if stamps.offsets is None else times - stamps.offsets
        if not known and _keeps_to(clock, times) and not _keeps_to(clock, instants):
            reading.notes.append(f"The rows keep to the wall clock of {clock.zone}, so times carry no zone.")
            reading.settle(timezone=clock.zone)
            clock = Clock(clock.freq)
        else:
            times = instants
    by_calendar = clock.zone if clock.seconds >= DAY else None

    anchor = times
    if known and known.anchor is not None:
        anchor = np.array([known.anchor], "datetime64[s]").view(np.int64)
        anchor = to_wall(anchor, by_calendar) if by_calendar else anchor
    ruler = Ruler.through(clock, anchor)
    numbers = ruler.number(times)
    distinct = np.unique(numbers)
    _refuse_strays(distinct, numbers, stamps.wall, clock)
    moved = int(np.count_nonzero(ruler.time(numbers) != times))
    astray = ruler.astray(times) if moved else np.zeros(0, bool)
    if known and (astray.any() or _is_coarser(distinct)):
        _refuse_other_step(np.unique(stamps.wall), clock, bool(astray.any()))
    if astray.any():
        raise _off_grid(stamps.wall[astray], ruler, int(times[astray][0]), reading)
    if moved:
        advice = " If the rows follow a local calendar, give --timezone." if by_calendar == "UTC" else ""
        reading.notes.append(f"Moved {count(moved, 'time')} to the nearest step.{advice}")

    check_shape(int(distinct[-1] - distinct[0]) + 1, width)
    grid = ruler.time(np.arange(distinct[0], distinct[-1] + 1))
    grid = to_instants(grid, by_calendar) if by_calendar else grid
    zone = f" ({clock.zone})" if clock.zone else ""
    reading.notes.append(
        f"{count(len(grid), 'step')} of {describe(clock.freq, clock.seconds)}, "
        f"from {show(stamps.wall.min())} to {show(stamps.wall.max())}{zone}."
    )
    if len(grid) > len(distinct):
        reading.notes.append(f"Filled in {count(len(grid) - len(distinct), 'step')} with no row as missing.")
    return Grid(clock, grid.astype("datetime64[s]"), numbers - distinct[0])


def _keeps_to(clock: Clock, times: np.ndarray) -> bool:
    return not Ruler.through(clock, times).astray(times).any()


def _refuse_strays(distinct: np.ndarray, numbers: np.ndarray, wall: np.ndarray, clock: Clock) -> None:
    """Refuse a grid that would be mostly one gap, before it is made."""
    span = int(distinct[-1] - distinct[0])
    if span < 2 * len(distinct):
        return
    at = int(np.diff(distinct).argmax())
    gap = int(distinct[at + 1] - distinct[at])
    before, after = (show(wall[np.argmax(numbers == distinct[side])]) for side in (at, at + 1))
    few = min(at + 1, len(distinct) - at - 1) <= max(1, len(distinct) // 50)
    if few and 2 * gap > span and (gap > 5000 or gap * clock.seconds > 2 * 366 * DAY):
        stray, nearest = (before, after) if 2 * (at + 1) < len(distinct) else (after, before)
        raise UserError(
            f"The time {stray} lies far from the other rows, of which the nearest is {nearest}. Correct or remove it."
        )
    if span > max(10_000, 20 * len(distinct)):
        raise UserError(
            f"Only {len(distinct):,} of the {span + 1:,} steps of {describe(clock.freq, clock.seconds)} have a row; "
            f"the longest gap is from {before} to {after}. Correct those times or --freq, or keep one period."
        )


def _is_coarser(distinct: np.ndarray) -> bool:
    """Whether three or more rows skip steps too evenly, or too widely, for gaps."""
    skips = np.diff(distinct)
    return len(skips) > 1 and skips.min() > 1 and (np.gcd.reduce(skips) > 1 or skips.min() > 6)


def _refuse_other_step(wall: np.ndarray, clock: Clock, astray: bool) -> None:
    step = usual_step(wall) if len(wall) > 1 else clock.seconds
    if not astray or abs(step / clock.seconds - 1) > 0.12:
        found = describe("MS" if 28 * DAY <= step <= 31 * DAY else "", step)
        raise UserError(
            f"The rows are {found} apart, but the run was trained on a step of {describe(clock.freq, clock.seconds)}. "
            "Resample the table to that step, or fit a run on this one."
        )


def _off_grid(wall: np.ndarray, ruler: Ruler, time: int, reading: Reading) -> UserError:
    nearest = int(ruler.time(ruler.number(np.array([time])))[0]) + int(wall[0]) - time
    step = describe(ruler.clock.freq, ruler.clock.seconds)
    others = f", as do {len(wall) - 1:,} more" if len(wall) > 1 else ""
    mend = "check --timezone" if reading.known else "give the step with --freq"
    return UserError(
        f"The time {show(wall[0])} falls between the {'run' if reading.known else 'table'}'s steps of {step}{others}; "
        f"a step falls on {show(nearest)}. Correct such rows, resample the table, or {mend}."
    )
