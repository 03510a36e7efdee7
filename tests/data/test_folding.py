import calendar
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sensorcast.data.clock import Clock
from sensorcast.data.folding import HOURS_PER_YEAR, counterparts, year_positions
from sensorcast.errors import UserError
from sensorcast.reading.stations import VARIABLES, read_stations

HOUR = timedelta(hours=1)
FIRST = datetime(2015, 3, 10, 5)
TIMES = np.arange(FIRST, datetime(2021, 3, 5), HOUR).astype("datetime64[s]")
LAGS = np.arange(7)
# Hours within three days of a leap day, of its absence, or of New Year.
EDGES = [datetime(year, month, 1) for year in (2016, 2017, 2020, 2021) for month in (1, 3)]
awkward = st.builds(lambda edge, hours: edge + hours * HOUR, st.sampled_from(EDGES), st.integers(-72, 72))
anywhere = st.integers(0, len(TIMES) - 1).map(lambda step: FIRST + step * HOUR)


def years_earlier(time, years):
    year = time.year - int(years)
    return time.replace(year=year, day=min(time.day, calendar.monthrange(year, time.month)[1]))


def step_of(time):
    return (time - FIRST) // HOUR


@pytest.fixture(scope="module")
def by_year():
    return counterparts(TIMES, Clock("h"), "year", LAGS)


@given(time=awkward | anywhere)
@example(time=datetime(2020, 2, 29, 12))
@example(time=datetime(2021, 2, 28, 23))
@example(time=datetime(2021, 3, 1))
@example(time=datetime(2020, 12, 31, 23))
def test_year_rows_start_at_the_same_month_day_and_hour(by_year, time):
    assert by_year[step_of(time)].tolist() == [step_of(years_earlier(time, lag)) for lag in LAGS]


def test_leap_day_pairs_with_28_february_and_with_an_earlier_leap_day(by_year):
    steps = by_year[step_of(datetime(2020, 2, 29, 6))]
    assert TIMES[steps[[1, 4]]].tolist() == [datetime(2019, 2, 28, 6), datetime(2016, 2, 29, 6)]
    assert (steps[5:] < 0).all()


@given(
    freq=st.sampled_from(["10min", "h", "D"]),
    period=st.sampled_from([("week", 7), ("day", 1)]),
    start=awkward,
    step=st.integers(0, 1199),
)
def test_weekly_and_daily_rows_agree_with_a_lookup(freq, period, start, step):
    index = pd.date_range(start, periods=1200, freq=freq)
    wanted = index.get_indexer([index[step] - timedelta(days=period[1] * int(lag)) for lag in LAGS])
    got = counterparts(index.to_numpy(), Clock(freq), period[0], LAGS)[step]
    assert np.maximum(got, -1).tolist() == wanted.tolist()


def test_weeks_follow_the_local_clock_when_it_changes():
    index = pd.date_range("2021-03-15", "2021-04-05", freq="h", tz="Europe/Amsterdam")
    steps = counterparts(index.tz_convert(None).to_numpy(), Clock("h", "Europe/Amsterdam"), "week", np.array([1]))
    morning = index.get_loc(datetime(2021, 3, 30, 8, tzinfo=ZoneInfo("Europe/Amsterdam")))
    assert morning - steps[morning, 0] == 167


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_months_fold_onto_the_same_month(freq):
    steps = counterparts(
        pd.date_range("2019-01-01", periods=40, freq=freq).to_numpy(), Clock(freq), "year", np.array([1])
    )
    assert steps[12:, 0].tolist() == list(range(28))
    assert (steps[:12] < 0).all()


@pytest.mark.parametrize(("freq", "period", "message"), [("h", "weak", "Did you mean week"), ("MS", "week", "longer")])
def test_impossible_periods_are_refused(freq, period, message):
    with pytest.raises(UserError, match=message):
        counterparts(TIMES[:5], Clock(freq), period, LAGS)


@given(time=awkward | anywhere | st.sampled_from([datetime(1900, 3, 1), datetime(2000, 3, 1), datetime(2100, 3, 1)]))
@example(time=datetime(2020, 2, 29))
@example(time=datetime(2019, 2, 28, 23))
@example(time=datetime(2019, 3, 1))
@example(time=datetime(2019, 12, 31, 23))
def test_a_date_has_its_leap_year_slot_in_every_year(time):
    slot = (time.replace(year=2000) - datetime(2000, 1, 1)) // HOUR
    assert year_positions(np.array([time], "datetime64[s]"), 1900)[0] == (time.year - 1900) * HOURS_PER_YEAR + slot


@pytest.fixture(scope="module")
def uneven():
    """Stations whose pressure tells the hour, as a panel and as a plain table to look things up in."""
    years = pd.DatetimeIndex(TIMES).year
    kept = {"full": years > 0, "gap": years != 2017, "late": np.datetime64("2019-12-31T22") <= TIMES}
    pressure = (900 + np.arange(len(TIMES)) / 512).astype(np.float32)
    common = dict.fromkeys(VARIABLES, 1.0)
    tables = [pd.DataFrame({"station": one, "DATE": TIMES, **common, "SLP": pressure})[on] for one, on in kept.items()]
    lookups = [dict(zip(table["DATE"].to_numpy().tolist(), table["SLP"], strict=True)) for table in tables]
    return read_stations(pd.concat(tables)), lookups


@given(time=awkward | anywhere)
@example(time=datetime(2020, 2, 28, 12))
@example(time=datetime(2020, 12, 30, 12))
def test_folded_windows_agree_with_a_lookup_for_late_and_broken_stations(uneven, by_year, time):
    panel, lookups = uneven
    for lag, start in zip(LAGS, by_year[step_of(time)], strict=True):
        if 0 <= start <= len(TIMES) - 48:
            for site, lookup in enumerate(lookups):
                wanted = [lookup.get(years_earlier(time, lag) + hour * HOUR, np.nan) for hour in range(48)]
                values, observed = panel.block(site, start, start + 48)
                np.testing.assert_array_equal(values[:, 4], wanted)
                np.testing.assert_array_equal(observed[:, 4], ~np.isnan(wanted))


def test_folding_drops_no_observation(uneven):
    panel, lookups = uneven
    assert panel.observed[:, :, 4].sum(axis=1).tolist() == [len(lookup) for lookup in lookups]
