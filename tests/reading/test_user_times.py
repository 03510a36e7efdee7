import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from user_tables import assert_holds, clean, known_from, long, noted, read, save

from sensorcast.data.clock import Clock
from sensorcast.errors import UserError

FRAME = clean()
FREQS = ["min", "5min", "90min", "h", "6h", "D", "B", "7D", "14D", "MS", "ME"]
ZONES = ["Europe/Berlin", "America/New_York", "Australia/Sydney", "Asia/Kolkata"]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%d.%m.%y %H.%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %I %p",
        "%a %b %d %H:%M:%S %Y",
        "%Y-%m-%dT%H",
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H",
        "%Y%m%d%H%M",
        "%Y年%m月%d日 %H:%M",
    ],
)
def test_spellings_of_dates(tmp_path, spelling):
    table = read(save(tmp_path, FRAME.to_csv(date_format=spelling)))
    assert_holds(table, FRAME)
    assert table.clock == Clock("h")


TIMES = FRAME.index
COLUMNS = {
    "date and time": {"Date": TIMES.strftime("%d/%m/%Y"), "Time": TIMES.strftime("%H:%M")},
    "objects": {"Date": TIMES.date, "Time": TIMES.time},
    "date and hour": {"date": TIMES.strftime("%Y%m%d").astype(int), "hour": TIMES.hour},
    "parts": {"Year": TIMES.year, "Month": TIMES.month, "Day": TIMES.day, "Hour": TIMES.hour},
    "unix": {"timestamp": TIMES.as_unit("s").asi8},
    "unix milliseconds": {"ts": TIMES.as_unit("ms").asi8},
    "spreadsheet": {"date": np.round(TIMES.as_unit("s").asi8 / 86400 + 25569, 5)},
    "24:00": {"t": [f"{t - pd.Timedelta('1h'):%Y-%m-%d} {t.hour or 24}:00" for t in TIMES]},
    "beside another date": {"exported": ["2024-05-01"] * len(TIMES), "when": TIMES},
}


@pytest.mark.parametrize("how", COLUMNS)
def test_times_in_other_columns(tmp_path, how):
    frame = pd.concat([pd.DataFrame(COLUMNS[how]), FRAME.reset_index(drop=True)], axis=1)
    assert_holds(read(frame), FRAME)
    assert_holds(read(save(tmp_path, frame.to_csv(index=False))), FRAME)


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b %Y", "%b-%y", "%m/%Y", "%Y%m", "%d/%m/%Y", "%m/%d/%Y", "%Y-%m-15"])
def test_spellings_of_months(tmp_path, spelling):
    frame = clean(30, "MS", "2020-01-01")
    assert_holds(read(save(tmp_path, frame.to_csv(date_format=spelling))), frame)


def test_day_and_month_are_asked_about_only_when_both_fit(tmp_path):
    hours = clean(72, start="2024-02-01")
    for spelling in ("%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"):
        assert_holds(read(save(tmp_path, hours.to_csv(date_format=spelling))), hours)
    days = clean(10, "D", "2024-01-01")
    path = save(tmp_path, days.to_csv(date_format="%d/%m/%Y"))
    with pytest.raises(UserError, match=r"02/01/2024.*--date-order"):
        read(path)
    assert_holds(read(path, date_order="dmy"), days)
    assert read(path, date_order="mdy").clock.freq == "MS"
    with pytest.raises(UserError, match=r"13/01/2024.*--date-order"):
        read(save(tmp_path, clean(20, "D", "2024-01-01").to_csv(date_format="%d/%m/%Y")), date_order="mdy")


@pytest.mark.parametrize("freq", FREQS)
@given(
    zone=st.sampled_from([None, *ZONES]),
    day=st.integers(0, 800),
    absent=st.sets(st.integers(1, 58), max_size=12),
)
def test_the_step_is_found_despite_absent_rows_and_carries_on(freq, zone, day, absent):
    frame = clean(63, freq, pd.Timestamp("2022-01-01") + pd.Timedelta(days=day), zone)
    past = frame[:60].copy()
    table = read(past.drop(past.index[list(absent)]).sample(frac=1, random_state=day))
    past.iloc[list(absent)] = np.nan
    assert table.clock == Clock(freq, zone)
    assert_holds(table, past)
    np.testing.assert_array_equal(table.clock.around(table.times[-1], 0, 3), frame.index.to_numpy("datetime64[s]")[60:])
    assert_holds(read(frame[62:], known_from(table)), frame[62:])


@pytest.mark.parametrize("zone", ZONES[:3])
@pytest.mark.parametrize(("rows", "freq"), [(1500, "4h"), (400, "D")])
def test_offsets_that_change_keep_the_local_calendar(tmp_path, zone, rows, freq):
    frame = clean(rows, freq, "2023-01-01", zone)
    table = read(save(tmp_path, frame.to_csv()))
    assert_holds(table, frame)
    np.testing.assert_array_equal(table.clock.wall(table.times), frame.index.tz_localize(None))


def test_one_offset_is_a_fixed_zone(tmp_path):
    frame = clean(tz="Asia/Kolkata")
    table = read(save(tmp_path, frame.to_csv()))
    assert_holds(table, frame)
    assert table.clock.zone == "+05:30"
    assert str(table.clock.index(table.times)[0]) == "2024-01-12 13:00:00+05:30"


@pytest.mark.parametrize("arrange", [lambda f: f, lambda f: f[::-1], long], ids=["wide", "newest first", "long"])
def test_the_repeated_hour_needs_the_zone(arrange):
    frame = clean(100, "15min", "2023-10-28 20:00", "Europe/Berlin")
    local = arrange(frame.tz_localize(None))
    with pytest.raises(UserError, match=r"2023-10-29 02:00.*--timezone.*--duplicates"):
        read(local)
    assert_holds(read(local, timezone="europe/berlin"), frame)


def test_the_skipped_hour():
    frame = clean(30, "h", "2023-03-25 20:00", "Europe/Berlin")
    assert_holds(read(frame.tz_localize(None), timezone="Europe/Berlin"), frame)
    assert np.isnan(read(frame.tz_localize(None)).values[:, 0]).nonzero()[0].tolist() == [6]
    with pytest.raises(UserError, match="2023-03-26 02:00 never came"):
        read(clean(30, "h", "2023-03-25 20:00"), timezone="Europe/Berlin")


def test_steps_that_follow_the_wall_clock_across_a_change():
    frame = clean(40, "6h", "2023-03-20")
    table = read(frame.tz_localize("Europe/Berlin"))
    assert_holds(table, frame)
    assert_holds(read(frame.tz_localize("Europe/Berlin").tz_convert("UTC")[-2:], known_from(table)), frame[-2:])


def test_a_midnight_that_never_came():
    days = clean(20, "D", "2018-10-25")
    frame = days.tz_localize("America/Sao_Paulo", nonexistent="shift_forward")
    assert_holds(read(frame), frame)
    assert_holds(read(days, timezone="America/Sao_Paulo"), frame)


def test_counting_from_a_start_passes_a_clock_change_in_real_time():
    frame = clean(30, "h", "2023-10-28 20:00", "Europe/Berlin")
    table = read(frame.reset_index(drop=True), start="2023-10-28 20:00", freq="hourly", timezone="Europe/Berlin")
    assert_holds(table, frame)


@pytest.mark.parametrize(
    ("said", "freq"), [("15T", "15min"), ("2 hours", "2h"), ("W-WED", "7D"), ("M", "ME"), ("b", "B")]
)
def test_spellings_of_freq(said, freq):
    frame = clean(20, freq, "2024-01-31")
    assert_holds(read(frame.reset_index(drop=True), start="2024-01-31", freq=said), frame)


def test_a_logger_that_strays_by_seconds():
    jitter = pd.to_timedelta(np.random.default_rng(1).integers(-3, 4, len(FRAME)), "s")
    table = read(FRAME.set_axis(FRAME.index + jitter))
    assert_holds(table, FRAME)
    assert noted(table, "nearest step")


def moved(frame, time):
    return frame.rename(index={frame.index[7]: pd.Timestamp(time)})


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (moved(FRAME, "2201-01-12 20:00"), {}, "2201-01-12 20:00 lies far"),
        (moved(FRAME, "1970-01-01"), {}, "1970-01-01 00:00 lies far"),
        (moved(clean(60, "MS", "2020-01-01"), "2201-01-01"), {}, "2201-01-01 00:00 lies far"),
        (pd.concat([FRAME, clean(start="2030-01-01")]), {}, "longest gap is from 2024-01-15"),
        (moved(FRAME, "2024-01-12 20:17"), {}, "20:17 falls between .* 1 hour"),
        (clean(20, freq="2YS"), {}, "a second to a year"),
        (FRAME[:1], {}, "only one time"),
        (FRAME, {"freq": "fortnight"}, "--freq fortnight"),
        (FRAME, {"timezone": "Berlin"}, "Europe/Berlin"),
        (FRAME, {"start": "2024-01-01"}, "Leave out --start"),
        (FRAME.reset_index(), {"time_column": "tme"}, "Did you mean time"),
        (FRAME.reset_index(), {"time_column": "north"}, "holds no dates"),
        (FRAME.reset_index(drop=True), {"start": "soon", "freq": "h"}, "--start soon"),
        (FRAME.reset_index(drop=True), {"start": "2024-01-06", "freq": "B"}, "not on a step"),
    ],
)
def test_mistakes_are_named(frame, options, message):
    with pytest.raises(UserError, match=message):
        read(frame, **options)


def test_a_long_outage_is_a_gap():
    table = read(pd.concat([FRAME, clean(start="2024-04-01")]))
    assert np.isfinite(table.values).sum() == 2 * FRAME.size
    assert noted(table, "Filled in 1,847 steps")


def test_a_placeholder_date_is_refused_before_it_meets_a_zone(tmp_path):
    with pytest.raises(UserError, match="9999-12-31 23:00 lies far"):
        read(save(tmp_path, FRAME.to_csv() + "9999-12-31 23:00,1,2,3\n"), timezone="America/Chicago")


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_months_dated_by_a_business_day(freq):
    frame, dated = clean(30, freq, "2024-01-01"), clean(30, "B" + freq, "2024-01-01")
    table = read(dated)
    assert_holds(table, frame)
    assert_holds(read(dated[5:6], known_from(table)), frame[5:6])


def test_a_time_of_day_in_a_daily_table_is_not_its_clock():
    frame = clean(20, "D", "2024-01-01")
    assert_holds(read(frame.assign(sunrise="07:15").reset_index()), frame)


@pytest.mark.parametrize("freq", ["s", "15s", "2MS", "QS", "QE", "QS-FEB", "6ME", "YS", "YE-JUN", "28D", "91D"])
def test_steps_from_a_second_to_a_year(tmp_path, freq):
    frame = clean(40, freq, "1940-01-01")
    past = frame[:38].copy()
    table = read(save(tmp_path, past.drop(past.index[[3, 9]]).to_csv()))
    past.iloc[[3, 9]] = np.nan
    assert_holds(table, past)
    assert table.clock == Clock(freq)
    np.testing.assert_array_equal(table.clock.around(table.times[-1], 0, 2), frame.index.to_numpy("datetime64[s]")[38:])
    assert_holds(read(frame[39:], known_from(table)), frame[39:])


def test_spellings_of_weeks_quarters_and_years(tmp_path):
    quarters, years = clean(20, "QS", "2001-01-01"), clean(20, "YS", "1890-01-01")
    weeks = clean(60, "7D", "2020-10-05")
    year, quarter = quarters.index.year, quarters.index.quarter
    for frame, columns in (
        (quarters, {"when": quarters.index.to_period("Q")}),
        (quarters, {"when": [f"Q{q} {y}" for y, q in zip(year, quarter, strict=True)]}),
        (quarters, {"Year": year, "Quarter": quarter}),
        (weeks, {"year": weeks.index.isocalendar().year, "week": weeks.index.isocalendar().week}),
        (years, {"Year": years.index.year}),
    ):
        assert_holds(read(save(tmp_path, frame.assign(**columns).to_csv(index=False))), frame)


@pytest.mark.parametrize(("freq", "seconds"), [("20s", 20), ("5min", 300), ("h", 3600), ("D", 86400), ("7D", 604800)])
@given(seed=st.integers(0, 999), share=st.sampled_from([0.02, 0.1, 0.25]), late=st.booleans(), melted=st.booleans())
def test_times_that_jitter_by_a_quarter_of_a_step_fall_into_place(freq, seconds, seed, share, late, melted):
    frame = clean(200, freq, "2024-01-01")
    rows = long(frame) if melted else frame.reset_index()
    # A week is late from a day that nothing else names, so it strays to both sides.
    reach = int(share * seconds)
    earliest = 0 if late and freq != "7D" else -reach
    rows["time"] += pd.to_timedelta(np.random.default_rng(seed).integers(earliest, reach + 1, len(rows)), "s")
    assert_holds(read(rows), frame)


@pytest.mark.parametrize("ids", [{"where": ["a", "b", "c"]}, {"sensor": [1, 2, 3]}])
def test_sensors_that_report_at_their_own_moments_are_told_apart(ids):
    ((column, names),) = ids.items()
    frame = clean(100, "5min", names=names)
    rows = long(frame).rename(columns={"meter": column}).infer_objects()
    rows["time"] += pd.to_timedelta(np.random.default_rng(0).integers(0, 60, len(rows)), "s")
    assert_holds(read(rows), frame.rename(columns=str))
    assert_holds(read(FRAME.assign(name=np.random.default_rng(0).choice(["Ann", "Bo"], len(FRAME)))), FRAME)


@pytest.mark.parametrize("usual", [0, 300, 500, 700])
def test_a_logger_of_seconds_may_stamp_at_any_fraction(tmp_path, usual):
    frame = clean(freq="s")
    late = pd.to_timedelta(usual + np.random.default_rng(0).integers(-200, 200, len(frame)), "ms")
    stamped = frame.set_axis(frame.index + late)
    assert_holds(read(stamped), frame)
    assert_holds(read(save(tmp_path, stamped.to_csv())), frame)


def test_sales_are_summed_by_shop_and_not_by_their_size():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 21, 900), "D")
    sales = pd.DataFrame({"day": days, "shop": rng.choice(["x", "y"], 900), "items": rng.integers(1, 4, 900)})
    table = read(sales.assign(paid=0.5), resample="sum", freq="W")
    assert (table.series[:2], table.values[:, ::2].sum()) == (["x/items", "x/paid"], sales["items"].sum())


def test_months_that_stray_across_their_first_day():
    frame = clean(30, "MS", "2020-01-01")
    assert_holds(read(frame.set_axis(frame.index + pd.to_timedelta(np.resize([0, -2, 3], 30), "D"))), frame)


@pytest.mark.parametrize(
    ("frame", "spelling"),
    [
        (clean(800, "MS", "1950-01-01"), "%d/%m/%y"),
        (clean(800, "MS", "1950-01-01"), "%b-%y"),
        (clean(800, "D", "2021-01-01"), "%y-%m-%d"),
        (clean(100, "D", "2021-01-01"), "%y/%m/%d"),
        (clean(100, "D", "2021-01-01"), "%d-%m-%y"),
        (clean(40, "YS", "1985-01-01"), "%d.%m.%y"),
    ],
)
def test_short_years_never_scramble_a_file(tmp_path, frame, spelling):
    path = save(tmp_path, frame.to_csv(date_format=spelling))
    assert_holds(read(path), frame)
    assert_holds(read(path, date_format=spelling), frame)


def test_one_swapped_date_does_not_swap_the_others(tmp_path):
    days = clean(400, "D", "2024-01-01")
    text = days[days.index.day <= 12].to_csv(date_format="%d/%m/%Y").replace("05/03/2024", "03/25/2024")
    with pytest.raises(UserError, match="line 30 has '03/25/2024'"):
        read(save(tmp_path, text))


@pytest.mark.parametrize("spelling", ["%d%m%Y%H", "day %j of %Y, %Hh", "%H.%M %d|%m|%y %z"])
def test_a_date_format_reads_any_spelling_and_is_remembered(tmp_path, spelling):
    frame = clean(tz="+01:00" if "%z" in spelling else None)
    path = save(tmp_path, frame.to_csv(date_format=spelling))
    table = read(path, date_format=spelling)
    assert_holds(table, frame)
    assert_holds(read(path, known_from(table)), frame)
    assert_holds(read(save(tmp_path, frame.to_csv()), known_from(table)), frame)


@pytest.mark.parametrize("rule", ["mean", "sum"])
@pytest.mark.parametrize(("freq", "zone"), [("6h", None), ("h", "Asia/Kolkata"), ("D", "Europe/Berlin"), ("ME", None)])
def test_rows_of_any_spacing_are_resampled(rule, freq, zone):
    frame = clean(75 * 48, "30min", "2024-02-01", zone)[:"2024-03-31"].round()
    rows = long(frame)
    rows = rows[(np.random.default_rng(0).random(len(rows)) < 0.7) | (rows.time.isin(frame.index[[0, -1]]))]
    groups = rows.pivot(index="time", columns="meter", values="kw")[frame.columns].resample(freq)
    right = groups.mean() if rule == "mean" else groups.sum(min_count=1)
    table = read(rows, resample=rule, freq=freq)
    assert_holds(table, right)
    assert_holds(read(rows, known_from(table)), right)


def test_a_sum_over_part_of_a_step_is_a_gap():
    table = read(clean(100).assign(north=1.0), resample="sum", freq="D")
    np.testing.assert_array_equal(table.values[:, 0], [np.nan, 24, 24, 24, np.nan])
    with pytest.raises(UserError, match="--freq"):
        read(FRAME, resample="sum")


def test_hours_that_are_never_open_are_gaps():
    frame = clean(12 * 24 * 70, "5min", "2024-01-01", names=["a"])
    market = frame[(frame.index.day_of_week == 5) & (frame.index.hour == 9)]
    assert_holds(read(market), market.asfreq("5min"))
