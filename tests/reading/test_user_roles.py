"""Inputs, stations, ids and levels: what a panel says it holds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from user_tables import assert_holds, clean, known_from, long, noted, read, save

from sensorcast.errors import UserError
from sensorcast.reading.panels import read_panel
from sensorcast.reading.writing import as_table

FRAME = clean(names=["hall", "roof"])
TIMES = FRAME.index
TEMPERATURE = np.arange(60) / 4
ROLES = {"known": ["temp", "offer"], "past": "volts", "static": ["kind", "area"]}


def shops():
    rows = long(FRAME)
    return rows.assign(
        temp=np.tile(TEMPERATURE, 2),
        offer=np.resize(["none", "half price", "none"], 120),
        volts=np.arange(120) + 0.5,
        kind=np.repeat(["indoor", "NA"], 60),
        area=np.repeat([40, 75], 60),
    )


@pytest.mark.parametrize("as_file", [False, True])
def test_a_long_table_gives_each_column_its_role(tmp_path, as_file):
    rows = shops().assign(remark="fine").sample(frac=1, random_state=0)
    rows.loc[3, ["temp", "volts", "offer", "area"]] = np.nan
    table = read(save(tmp_path, rows.to_csv(index=False)) if as_file else rows, **ROLES)
    assert_holds(table, FRAME)
    assert [target.quantity for target in table.schema.targets] == ["kw", "kw"]
    described = [(one.name, one.role, one.categories) for one in (*table.schema.inputs, *table.schema.static)]
    assert described == [
        ("temp", "known", ()),
        ("offer", "known", ("half price", "none")),
        ("volts", "past", ()),
        ("kind", "static", ("indoor", "NA")),
        ("area", "static", ()),
    ]
    np.testing.assert_array_equal(table.inputs["temp"], TEMPERATURE[None, :, None])
    np.testing.assert_array_equal(table.inputs["offer"][0, :3], [[1], [0], [1]])
    np.testing.assert_array_equal(table.inputs["volts"][0, 2:4], [[2.5, 62.5], [np.nan, 63.5]])
    assert (table.static["kind"].tolist(), table.static["area"].tolist()) == ([[0, 1]], [[40, 75]])
    for words in ("Known inputs: 'temp', 'offer' (2", "Past inputs: 'volts'", "Static inputs", "columns 'remark'"):
        assert noted(table, words)


@pytest.mark.parametrize("spelling", ["{}/volts", "volts/{}"])
def test_a_wide_table_shares_an_input_unless_each_series_has_a_column(spelling):
    own = {spelling.format("roof"): 2.0, spelling.format("hall"): 1.0}
    table = read(FRAME.assign(Temp=TEMPERATURE, open=TIMES.hour > 8, **own), known=["temp", "open"], past="volts")
    assert_holds(table, FRAME)
    assert table.inputs["Temp"].shape == (1, 60, 1)
    np.testing.assert_array_equal(table.inputs["open"].ravel(), TIMES.hour > 8)
    assert table.inputs["volts"][0, 0].tolist() == [1, 2]


def test_a_slip_of_case_is_no_category_of_its_own():
    kinds = read(FRAME.assign(kind=["SHOP", *["shop"] * 29, *"aA" * 15]), known="kind")
    assert kinds.schema.inputs[0].categories == ("A", "a", "shop")


def test_values_after_the_origin_do_not_decide_what_is_a_marker_before_it():
    frame = FRAME.assign(hall=TEMPERATURE, wind=TEMPERATURE)
    expected = known_from(read(frame, past="wind"), origin=TIMES[-1].to_datetime64())
    for later in (5, 1200):
        latest = read(frame[-2:].assign(hall=[999, later], wind=[999, later]), expected)
        assert np.isnan([latest.values[0, 0], latest.inputs["wind"][0, 0, 0]]).all()


def test_zero_stays_in_an_input_and_a_marker_does_not():
    temperature = np.where(np.arange(60) == 7, -9999, TEMPERATURE)
    table = read(FRAME.assign(temp=temperature), known="temp", missing=0)
    np.testing.assert_array_equal(table.inputs["temp"].ravel(), np.where(temperature < 0, np.nan, temperature))
    assert table.schema.inputs[0].markers == (-9999,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known": "temps"}, "Did you mean temp"),
        ({"known": "temp", "past": "temp"}, "'temp' has two roles"),
        ({"known": "kw", "value_column": "kw"}, "'kw' has two roles"),
        ({"static": "volts"}, "row 1: the static input 'volts' is '0.5' for 'hall', but changes"),
        ({"station_column": "meter", "series_column": "kind"}, "not both"),
    ],
)
def test_mistakes_in_roles_are_named(options, message):
    with pytest.raises(UserError, match=message):
        read(shops(), **options)


def stations():
    return shops()[["time", "meter", "kw", "volts", "temp"]].assign(Lat=np.repeat([52.1, 48.2], 60), lon=4.5)


def test_stations_have_any_variables_and_their_coordinates():
    rows = stations()
    rows.loc[rows.meter == "roof", "volts"] = np.nan
    table = read(rows, station_column="meter", known="temp")
    assert (table.schema.sites, table.series) == (("hall", "roof"), ["kw", "volts"])
    np.testing.assert_array_equal(table.panel.values[:, :, 0].T, FRAME.to_numpy(np.float32))
    assert table.observed[:, :, 1].all(axis=1).tolist() == [True, False]
    np.testing.assert_array_equal(table.coordinates, [[52.1, 4.5, np.nan], [48.2, 4.5, np.nan]])
    assert table.inputs["temp"].shape == (1, 60, 1)

    latest = read(rows[-2:].drop(columns=["volts", "temp"]).assign(meter="ROOF"), known_from(table))
    assert (latest.schema.sites, latest.schema.targets, latest.inputs) == (("roof",), table.schema.targets, {})
    np.testing.assert_array_equal(latest.values[:, 0], FRAME.roof[-2:].astype(np.float32))
    with pytest.raises(UserError, match="no values, and none of the run's"):
        read(rows.assign(meter="new", kw=np.nan, volts=np.nan, temp=1, Lat=1), known_from(table))
    ahead = read(pd.DataFrame({"time": TIMES[-2:], "temp": [1, 2]}), known_from(table, future=True))
    assert (ahead.schema.sites, ahead.inputs["temp"].ravel().tolist()) == (("hall", "roof"), [1, 2])


def test_a_long_table_has_coordinates_only_if_they_stay():
    rows = stations().drop(columns=["volts", "temp"])
    table = read(rows)
    assert_holds(table, FRAME)
    assert table.coordinates[:, 0].tolist() == [52.1, 48.2]
    assert "hall/Lat" in read(rows.assign(Lat=np.arange(120) + 0.5)).series


def test_new_rows_keep_the_runs_variables():
    table = read(shops().assign(offer=["none"] * 61 + ["half price"] * 59), **ROLES)
    rows = shops().groupby("meter").tail(2).drop(columns="volts").replace({"hall": "annexe"})
    rows = rows.assign(offer=["NONE", "free", "half price", "half price"], kw=[1, np.nan, 2, np.nan])
    latest = read(rows, known_from(table))
    assert (latest.series, latest.steps) == (["roof", "annexe"], 2)
    assert latest.schema.inputs == table.schema.inputs[:2]
    np.testing.assert_array_equal(latest.inputs["offer"][0], [[0, 1], [0, np.nan]])
    assert noted(latest, "never seen 'free'")


@pytest.mark.parametrize("values", ["kw", "kw+volts"])
def test_a_table_of_known_inputs_needs_no_target(values):
    table = read(shops(), known="temp", value_column=values)
    expected = known_from(table, future=True)
    ahead = pd.DataFrame({"time": TIMES[-1], "meter": ["roof", "hall"], "temp": [2, 1]})
    own = read(ahead, expected)
    assert (own.series, own.observed.any()) == (table.series, False)
    assert own.inputs["temp"][0, 0].tolist() == [1 if name.startswith("hall") else 2 for name in table.series]
    assert read(ahead[:1].drop(columns="meter"), expected).series == table.series
    with pytest.raises(UserError, match="no numbers to forecast"):
        read(ahead, known_from(table))


LARGE = long(clean(1500, names=["a", "b", "c"])).assign(temp=np.arange(4500) % 7)
FITTED = read(LARGE, known="temp")


@given(blank=st.integers(0, 400), marked=st.booleans(), back=st.none() | st.integers(0, 900), off=st.booleans())
def test_the_last_steps_are_what_a_whole_reading_ends_with(blank, marked, back, off):
    rows = LARGE.copy()
    rows.loc[rows.index % 1500 >= 1500 - blank, "kw"] = -9999 if marked else np.nan
    rows = rows[:3100] if off else rows
    whole = read(rows, known_from(FITTED))
    origin = None if back is None else whole.times[-1 - back]
    part = read(rows, known_from(FITTED, last_steps=30, origin=origin))
    assert part.series == ["a", "b", "c"]
    assert part.steps >= 30 + (blank if back is None else back + 1)
    assert part.steps < 200 or blank > 40 or back
    np.testing.assert_array_equal(part.values, whole.values[-part.steps :])
    np.testing.assert_array_equal(*np.broadcast_arrays(part.inputs["temp"], whole.inputs["temp"][:, -part.steps :]))


def test_skipping_rows_hides_no_mistyped_year():
    rows = LARGE.copy()
    rows.loc[700, "time"] = pd.Timestamp("2201-01-01")
    with pytest.raises(UserError, match="2201-01-01 00:00 lies far"):
        read(rows, known_from(FITTED, last_steps=30))


def test_ids_keep_their_case_and_type(tmp_path):
    cased = FRAME.set_axis(["AB3x", "aB3X"], axis=1)
    for source in (cased, long(cased)):
        table = read(source)
        assert_holds(table, cased)
        assert_holds(read(source, known_from(table)), cased)
    numbered = long(FRAME.set_axis([7, 12], axis=1)).astype({"meter": int})
    whole = [numbered, FRAME.set_axis([7, 12], axis=1), save(tmp_path, numbered.to_csv(index=False))]
    assert all(read(source).schema.whole_number_ids for source in whole)
    padded = save(tmp_path, numbered.astype({"meter": str}).replace("7", "007").to_csv(index=False))
    assert not any(read(source).schema.whole_number_ids for source in (padded, numbered.astype({"meter": str})))


def test_a_large_reading_keeps_its_digits(tmp_path):
    frame = FRAME.assign(hall=(123_456_789 + np.arange(60) * 0.01).round(2))
    frame.iloc[30, 0] = 0
    table = read(save(tmp_path, frame.to_csv()))
    np.testing.assert_allclose(table.panel.values[0, :, 0] + table.schema.levels[0], frame.hall, rtol=0, atol=1e-4)
    assert table.schema.levels[1] == 0
    assert read(frame[-2:], known_from(table)).schema.targets == table.schema.targets


def test_polars_and_arrow_frames_read_as_pandas_ones():
    polars = pytest.importorskip("polars")
    arrow = pa.Table.from_pandas(shops())
    right = read(shops(), **ROLES).fingerprint
    for frame in (arrow, polars.from_arrow(arrow), polars.from_arrow(arrow).lazy()):
        assert read(frame, **ROLES).fingerprint == right
    days = clean(20, "D", "2024-01-01", names=["a"])
    assert_holds(read(pa.table({"day": days.index.date, "a": pa.array(days.a).cast(pa.decimal128(9, 2))})), days)
    with pytest.raises(UserError, match="Cannot read a dict"):
        read({"a": [1]})


@pytest.mark.parametrize(
    "table",
    [
        read(FRAME.tz_localize("Europe/Berlin").assign(big=1e8 + TEMPERATURE), holidays="DE"),
        read(shops(), **ROLES),
        read(stations(), station_column="meter", known="temp"),
    ],
    ids=["wide", "inputs", "stations"],
)
def test_a_saved_panel_comes_back_the_same(tmp_path, table):
    as_table(replace(table.panel, graph=np.float32([[0, 0.3], [0, 0]]))).to_parquet(tmp_path / "data.parquet")
    again = read(tmp_path / "data.parquet")
    assert (again.schema, again.fingerprint) == (table.schema, table.fingerprint)
    assert again.graph[0, 1] == np.float32(0.3)


def test_a_saved_panel_that_was_edited_is_an_ordinary_table(tmp_path):
    as_table(read(FRAME).panel)[5:].to_parquet(tmp_path / "data.parquet")
    assert_holds(read(tmp_path / "data.parquet"), FRAME[5:])


def test_nothing_is_judged_by_rows_from_until_on():
    rows = shops()
    rows.loc[50, "offer"] = "new"
    options = read(rows, **ROLES).options
    cut = read_panel(rows, options, until=TIMES[40]).panel
    alone = read_panel(rows[rows.time < TIMES[40]], options).panel
    assert (cut.schema, cut.fingerprint) == (alone.schema, alone.fingerprint)
