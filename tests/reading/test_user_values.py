import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from user_tables import assert_holds, clean, known_from, long, noted, read, save

from sensorcast.errors import UserError

FRAME = clean()


def series(values):
    return pd.DataFrame({"a": values}, pd.date_range("2024-01-01", periods=len(values), freq="h", name="time"))


def temperature(rows=500):
    return np.random.default_rng(0).normal(10, 8, rows).round(1)


@pytest.mark.parametrize(
    ("cell", "missing"),
    [
        ("", ()),
        ("NA", ()),
        (" n/a ", ()),
        ("#DIV/0!", ()),
        ("inf", ()),
        ("err", ("ERR",)),
        ("-1.0", ("-1",)),
        ("0", "0"),
    ],
)
def test_gaps(tmp_path, cell, missing):
    written, expected = FRAME.astype(str), FRAME.copy()
    written.iloc[[0, 9], 1], expected.iloc[[0, 9], 1] = cell, np.nan
    assert_holds(read(save(tmp_path, written.to_csv()), missing=missing), expected)
    assert_holds(read(written, missing=missing), expected)


def test_constant_late_and_empty_series(tmp_path):
    frame = FRAME.assign(zero=0.0, steady=999.0, late=FRAME.north.where(FRAME.index > FRAME.index[50]))
    table = read(save(tmp_path, frame.assign(dead=np.nan, marked=-9999).to_csv()))
    assert_holds(table, frame)
    assert noted(table, "no values: 'dead', 'marked'")


@pytest.mark.parametrize("marker", [-9999, -999.9, 9999, 999.9, -32768, 65535, 9.96921e36, -5555, 12345678])
@pytest.mark.parametrize("share", [0.002, 0.7])
def test_an_undeclared_marker_is_set_aside_aloud(marker, share):
    values = temperature()
    marked = np.random.default_rng(1).permutation(len(values)) < share * len(values)
    frame = series(np.where(marked, marker, values))
    table = read(frame)
    assert_holds(table, series(np.where(marked, np.nan, values)))
    assert noted(table, "--keep-outliers")
    kept = read(frame, keep_outliers=True)
    assert_holds(kept, frame)
    assert noted(kept, "far outside")


@pytest.mark.parametrize("rest", [[0, 0, 0], [0, 0, 0.2, 0, 3], [20_000, 65_000, 41_000]])
def test_a_negative_marker_among_few_or_large_values(rest):
    assert_holds(read(series([*rest, -9999])), series([*rest, np.nan]))


REAL = {
    "rain": lambda rng: rng.exponential(1, 2000).round(1) ** 3 * (rng.random(2000) < 0.05),
    "one sale": lambda rng: np.eye(2000)[rng.integers(2000)] * 5000,
    "solar": lambda rng: np.sin(np.arange(2000) * np.pi / 12).clip(0) * rng.uniform(0, 5000, 2000),
    "price spikes": lambda rng: np.where(rng.random(2000) < 0.003, 9000, rng.normal(40, 8, 2000)),
    "heavy tail": lambda rng: rng.lognormal(0, 2, 2000),
    "pressure": lambda rng: np.append(rng.normal(1015, 2, 2000), [999, 999.9]),
    "outages": lambda rng: rng.normal(230, 0.01, 2000) * (rng.random(2000) > 0.01),
    "refunds": lambda rng: np.append(rng.poisson(3, 2000), -40),
}


@pytest.mark.parametrize("name", REAL)
@given(seed=st.integers(0, 10_000))
def test_real_spikes_and_sparse_series_are_untouched(name, seed):
    frame = series(REAL[name](np.random.default_rng(seed)))
    assert_holds(read(frame), frame)


def test_a_huge_spike_is_kept_aloud():
    frame = series([*temperature(), 5000])
    table = read(frame)
    assert_holds(table, frame)
    assert noted(table, "Kept 1 value (5000)")


def test_real_data_is_untouched(real_data):
    path = real_data / "ETTh1/ETTh1.csv"
    ett = read(path)
    assert_holds(ett, pd.read_csv(path, index_col=0, parse_dates=True))
    path = real_data / "PEMS08/PEMS08.npz"
    pems = read(path, start="2016-07-01", freq="5min")
    np.testing.assert_array_equal(pems.values, np.load(path)["data"][..., 0])
    assert not noted(ett, "outside") and not noted(pems, "outside")


def test_the_callers_frame_is_left_alone():
    frame = series([*temperature(), -9999]).astype(np.float32)
    read(frame)
    assert frame.a.iloc[-1] == -9999


@pytest.mark.parametrize("arrange", [lambda f: f, long], ids=["wide", "long"])
@pytest.mark.parametrize(("rule", "added"), [("first", 0), ("last", 2), ("mean", 1)])
def test_repeated_times_that_differ(arrange, rule, added):
    frame = FRAME.round()
    repeated = arrange(pd.concat([frame, frame[3:4] + 2]))
    with pytest.raises(UserError, match=r"2024-01-12 16:00.*'north'.*--duplicates"):
        read(repeated)
    frame.iloc[3] += added
    assert_holds(read(repeated, duplicates=rule), frame)


def test_a_marker_does_not_enter_a_mean():
    assert_holds(read(pd.concat([FRAME, FRAME[3:4] * 0 - 9999]), duplicates="mean"), FRAME)


def test_a_wide_table_written_twice_is_still_wide():
    frame = FRAME.round().astype(int)
    assert_holds(read(pd.concat([frame.assign(note="a"), frame.assign(note="a")])), frame)


def test_long_tables_with_several_ids_and_values():
    frame = clean(names=["1/2", "1/10", "2/2", "2/10"])
    rows = long(frame)
    rows[["shop", "article"]] = rows.pop("meter").str.split("/", expand=True).astype(int)
    assert_holds(read(rows), frame)
    rows["volts"] = rows.kw + 0.5
    assert read(rows).series[:3] == ["1/2/kw", "1/2/volts", "1/10/kw"]
    assert_holds(read(rows, series_column="Shop+Article", value_column="KW"), frame)


def test_ids_ignore_case_and_spaces():
    rows = long(FRAME)
    rows.loc[5, "meter"] = " NORTH "
    assert_holds(read(rows), FRAME)


def test_kinds_of_frames():
    stacked = FRAME.rename_axis(columns="meter").stack()
    for frame in (
        stacked.to_frame("kw"),
        FRAME.astype("Float64"),
        FRAME.to_period(),
        FRAME.set_axis(FRAME.index.astype(str)),
    ):
        assert_holds(read(frame), FRAME)


def test_a_misspelt_id_is_pointed_out():
    rows = long(FRAME)
    rows.loc[5, "meter"] = "north."
    assert noted(read(rows), "misspelt: 'north.'")


def test_columns_of_other_types():
    assert_holds(read(FRAME.assign(tags=[["a"]] * len(FRAME), open=True)), FRAME)
    assert_holds(read(long(FRAME).convert_dtypes(dtype_backend="pyarrow")), FRAME)


def test_a_marker_belongs_to_its_own_series():
    frame = series(temperature()).assign(hpa=1010 + np.round(temperature() / 8))
    frame.iloc[100, 0] = 999
    table = read(frame)
    assert [target.markers for target in table.schema.targets] == [(999,), ()]
    latest = read(frame[-2:] * 0 + 999, known_from(table))
    np.testing.assert_array_equal(latest.values, [[np.nan, 999]] * 2)


def test_new_rows_are_judged_by_the_history():
    frame = series(temperature()).assign(kw=np.append(np.arange(200, 2000, 6), [40] * 200))
    latest = frame[-3:].assign(a=[5, 6, 999], kw=[40, 55, 999])
    np.testing.assert_array_equal(read(latest, known_from(read(frame))).values[-1], [np.nan, 999])


@pytest.mark.parametrize(("held", "real"), [(999, True), (50_000, True), (-5000, True), (-9999, False), (999.9, False)])
def test_a_value_held_for_long_stretches_is_data_unless_it_is_a_loggers_marker(held, real):
    stretches = np.arange(500) % 100 < 30
    frame = series(np.where(stretches, held, temperature()))
    assert_holds(read(frame), frame if real else series(np.where(stretches, np.nan, temperature())))
