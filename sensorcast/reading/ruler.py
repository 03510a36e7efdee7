"""Numbering the steps of a clock, and finding the clock that some times keep. Times are in seconds since 1970."""

from dataclasses import dataclass

import numpy as np

from sensorcast.data.clock import DAY, HOUR, Clock
from sensorcast.errors import UserError
from sensorcast.reading import steps
from sensorcast.reading.columns import commonest, sorted_distinct
from sensorcast.reading.steps import MONTH, WEEK

_FIRST_DAY = np.datetime64(0, "D")
_FIRST_MONDAY = 4 * DAY
_ROUND_SHARES = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)  # of a minute or of an hour
_ROUND_STEPS = (
    *_ROUND_SHARES,
    *(60 * minutes for minutes in _ROUND_SHARES),
    *(HOUR * hours for hours in (1, 2, 3, 4, 6, 8, 12)),
    *(DAY, WEEK, 2 * WEEK),
)
_SAMPLED_ROWS = 50_000  # of a long table, whose series show the step
_SHORTEST_MONTH = 26 * DAY  # between first business days


@dataclass(frozen=True)
class Ruler:
    clock: Clock
    phase: int  # seconds by which the steps lie after the start of 1970, or for months after midnight
    months: int = 0  # in a step that is counted in months
    first_month: int = 0  # of step 0, counted from January 1970

    @classmethod
    def through(cls, clock: Clock, times: np.ndarray) -> "Ruler":
        """The ruler whose steps lie nearest to `times`."""
        if months := steps.months_in(clock.freq):
            return cls(clock, _phase(times, DAY), months, commonest(steps.month_numbers(times) % months))
        return cls(clock, _phase(times, clock.seconds))

    @classmethod
    def from_midnight(cls, clock: Clock, offset: int) -> "Ruler":
        """The ruler whose steps start at midnight, on Monday or in January, `offset` seconds ahead of UTC."""
        if months := steps.months_in(clock.freq):
            return cls(clock, 0, months, months - 1 if steps.dated_by_end(clock.freq) else 0)
        return cls(clock, _FIRST_MONDAY if clock.seconds % WEEK == 0 else -offset % clock.seconds)

    @property
    def slack(self) -> int:
        """A quarter of a step, allowing for times that were rounded to the second."""
        return (self.clock.seconds + 2) // 4 if self.clock.seconds > 4 else self.clock.seconds // 4

    def number(self, times: np.ndarray) -> np.ndarray:
        """The nearest step."""
        if self.months:
            return (steps.month_numbers(times) - self.first_month) // self.months
        if self.clock.freq == "B":
            return np.busday_count(_FIRST_DAY, ((times - self.phase + DAY // 2) // DAY).astype("datetime64[D]"))
        return (times - self.phase + self.clock.seconds // 2) // self.clock.seconds

    def containing(self, times: np.ndarray) -> np.ndarray:
        """The step whose period each time falls in. A weekend belongs to its Friday."""
        if self.months:
            months = times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
            first = self.first_month - self.months + 1 if steps.dated_by_end(self.clock.freq) else self.first_month
            return (months - first) // self.months
        if self.clock.freq == "B":
            return np.busday_count(_FIRST_DAY, ((times - self.phase) // DAY + 1).astype("datetime64[D]")) - 1
        return (times - self.phase) // self.clock.seconds

    def time(self, numbers: np.ndarray) -> np.ndarray:
        if self.months:
            end = int(steps.dated_by_end(self.clock.freq))
            months = numbers * self.months + self.first_month + end
            days = months.astype("datetime64[M]").astype("datetime64[D]") - np.timedelta64(end, "D")
        elif self.clock.freq == "B":
            days = np.busday_offset(_FIRST_DAY, numbers)
        else:
            return numbers * self.clock.seconds + self.phase
        return days.astype(np.int64) * DAY + self.phase

    def start(self, numbers: np.ndarray) -> np.ndarray:
        """When each step's period begins."""
        return self.time(numbers - 1) + DAY if steps.dated_by_end(self.clock.freq) else self.time(numbers)

    def distance(self, times: np.ndarray) -> np.ndarray:
        return abs(times - self.time(self.number(times)))

    def astray(self, times: np.ndarray) -> np.ndarray:
        """Which of the sorted `times` are too far from any step to be moved there."""
        if not self.months:
            return self.distance(times) > self.slack
        # A month may be dated by any of its days, but by only one, and its end does not stand for its start.
        ends = steps.month_ends(times)
        wrong_side = ~ends if steps.dated_by_end(self.clock.freq) else ends.all()
        months = steps.month_numbers(times)
        after_first = times - times[np.searchsorted(months, months)]
        return wrong_side | (after_first > MONTH // 4) | ((months - self.first_month) % self.months != 0)


def _phase(times: np.ndarray, step: int) -> int:
    """Where in a `step` the times fall. If they jitter, it is the roundest place that they are all near."""
    phases = times % step
    if not np.ptp(phases):
        return int(phases[0])
    usual = commonest(phases)
    if 2 * np.count_nonzero(phases == usual) > len(phases) and (usual % 60 == 0 or step < 60):
        return usual
    mean = round(np.angle(np.exp(2j * np.pi * phases / step).mean()) * step / (2 * np.pi))
    around = mean + (phases - mean + step // 2) % step - step // 2
    middle = (around.min() + around.max()) / 2
    for unit in (min(step, DAY), HOUR, 15 * 60, 5 * 60, 60, 5, 1):
        rounded = round(middle / unit) * unit
        if unit <= step and abs(around - rounded).max() <= (step + 2) // 4:
            return rounded % step
    return round(np.median(around)) % step


def infer_freq(wall: np.ndarray, ids: np.ndarray | None = None) -> str:
    """The frequency of rows at the times `wall`, which belong to the series `ids`.

    It is the first likely one that every time keeps to. If none is, it is the likeliest, and placing the rows will
    say which of them miss it.
    """
    times = sorted_distinct(wall)
    if len(times) < 2:
        raise UserError("The table has only one time, so it shows no step. Give it more rows.")
    # Each series' own rows come first, since sensors that report a moment apart are still on one step.
    own = [] if ids is None else _likely_freqs(distances_within_series(wall, ids), times)
    likely = list(dict.fromkeys(own + _likely_freqs(np.diff(times), times)))
    if not likely:
        apart = steps.step_in_words("", int(np.diff(times).min()))
        raise UserError(f"The rows are at least {apart} apart. {steps.STEP_RANGE}")
    kept = (freq for freq in likely if not Ruler.through(Clock(freq), times).astray(times).any())
    return next(kept, likely[0])


def distances_within_series(wall: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Seconds between the times `wall` that follow each other in one of the first series of `ids`."""
    sampled = ids <= np.searchsorted(np.cumsum(np.bincount(ids)), _SAMPLED_ROWS)
    wall = wall[sampled]
    ids = ids[sampled]
    order = np.lexsort((wall, ids))
    distances = np.diff(wall[order])
    return distances[(np.diff(ids[order]) == 0) & (distances > 0)]


def shortest_common(distances: np.ndarray) -> int:
    """The shortest of the `distances` between rows that is common. Longer ones are gaps."""
    values, counts = np.unique(distances, return_counts=True)
    return int(values[np.argmax(counts >= counts.max() / 4)])


def _likely_freqs(distances: np.ndarray, times: np.ndarray) -> list[str]:
    if not len(distances):
        return []
    typical = float(np.median(distances))
    exact = shortest_common(distances)
    if typical >= _SHORTEST_MONTH and exact >= MONTH // 2 and (monthly := _monthly_freq(distances, times)):
        return [monthly]
    nearby = [step for step in _ROUND_STEPS if 3 / 4 <= typical / step <= 4 / 3]
    nearby.sort(key=lambda step: abs(np.log(typical / step)))
    unit = DAY if typical >= 22 * HOUR else 60 if typical >= 50 else 1
    rounded = [round(typical / unit) * unit, shortest_common(np.round(distances / unit) * unit)]
    is_plain = 2 * np.count_nonzero(distances == exact) > len(distances) or not (distances % exact).any()
    likely = [exact, *nearby, *rounded] if is_plain else [*nearby, *rounded, exact]
    days = (times // DAY).astype("datetime64[D]")
    # Two weekends without a row are no accident.
    weekdays_only = times[-1] - times[0] >= 2 * WEEK and DAY in likely and np.is_busday(days).all()
    usable = [step for step in likely if 1 <= step <= steps.LONGEST_STEP]
    return ["B" if step == DAY and weekdays_only else steps.fixed_freq(step) for step in usable]


def _monthly_freq(distances: np.ndarray, times: np.ndarray) -> str | None:
    """None if the rows keep to a count of days instead, such as 28."""
    days = np.round(distances / DAY)
    same_day = steps.month_ends(times).all() or not np.ptp(steps.days_into_month(times))
    months = shortest_common(np.round(distances / MONTH))
    if not 1 <= months <= 12 or (not same_day and not (days % shortest_common(days)).any()):
        return None
    return steps.anchored(steps.monthly_freq(months, "S"), times)
