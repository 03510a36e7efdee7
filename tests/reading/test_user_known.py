import numpy as np
import pytest
from user_tables import assert_holds, clean, known_from, long, read, save

from sensorcast.errors import UserError
from sensorcast.reading.names import name_key

FRAME = clean(600)
LATEST = FRAME["2024-02-01 05:00":"2024-02-01 06:00"]
KNOWN = known_from(read(FRAME))


@pytest.mark.parametrize("rows", [1, 2])
def test_remembered_options_do_not_break_another_way_of_saving(tmp_path, rows):
    text = long(FRAME).to_csv(sep=";", decimal=",", date_format="%d/%m/%Y %H:%M", index=False)
    options = {"decimal": ",", "encoding": "cp1252", "time_column": "time", "series_column": "meter"}
    known = known_from(read(save(tmp_path, text.encode("cp1252")), value_column="kw", **options))
    latest = (LATEST[:rows] / 1000).round(3)
    for content in (
        latest.rename_axis("when").to_csv(),
        latest.to_csv(sep="\t", date_format="%d/%m/%Y %H:%M").encode("cp1252"),
        long(latest).set_axis(["ds", "unique_id", "y"], axis=1).to_csv(index=False),
    ):
        assert_holds(read(save(tmp_path, content), known), latest)


def test_the_file_overrules_a_remembered_date_order(tmp_path):
    known = known_from(read(save(tmp_path, FRAME.to_csv(date_format="%d/%m/%Y %H:%M"))))
    assert_holds(read(save(tmp_path, FRAME[30:32].to_csv(date_format="%m/%d/%Y %H:%M")), known), FRAME[30:32])


def test_the_known_step_settles_the_date_order(tmp_path):
    days = clean(40, "D", "2024-01-01")
    path = save(tmp_path, days[:3].to_csv(date_format="%d/%m/%Y"))
    assert_holds(read(path, known_from(read(days))), days[:3])


def test_series_come_as_the_run_spells_and_orders_them_and_new_ones_last():
    latest = LATEST.assign(Zürich=np.nan, new=1.0)
    assert_holds(read(latest[latest.columns[::-1]].rename(columns={"north": "NORTH"}), KNOWN), latest)
    assert name_key("  Hall   B ") == name_key("hall b") != name_key("hallb")


def test_one_series_in_long_form():
    assert_holds(read(long(LATEST[["south"]]), KNOWN), LATEST[["south"]])


def test_markers_are_remembered():
    frame = FRAME.copy()
    frame.iloc[5, 0] = 9999
    known = known_from(read(frame, missing=["0"]))
    table = read(LATEST.assign(north=[9999, 8000], south=[0, 1]), known)
    np.testing.assert_array_equal(table.values[:, :2], [[np.nan, np.nan], [8000, 1]])


def test_times_are_brought_to_the_runs_zone(tmp_path):
    frame = FRAME.tz_localize("Europe/Berlin")
    known, latest = known_from(read(frame)), frame[-3:]
    assert_holds(read(save(tmp_path, latest.tz_convert("Asia/Tokyo").to_csv()), known), latest)
    assert_holds(read(latest.tz_localize(None), known), latest)
    assert_holds(read(latest.tz_convert("UTC").tz_localize(None), known, timezone="UTC"), latest)


def test_a_table_with_no_times_needs_only_a_start():
    known = known_from(read(FRAME.reset_index(drop=True), start="2024-01-12 13:00", freq="h"))
    with pytest.raises(UserError, match="--start"):
        read(LATEST.reset_index(drop=True), known)
    assert_holds(read(LATEST.reset_index(drop=True), known, start="2024-02-01 05:00"), LATEST)


def test_gaps_are_not_another_step():
    table = read(FRAME.iloc[[0, 2, 5]], KNOWN)
    assert np.isnan(table.values[:, 0]).tolist() == [False, True, False, True, True, False]


@pytest.mark.parametrize(
    ("trained", "latest", "message"),
    [
        ("h", clean(9, "15min"), "15 minutes apart.*1 hour"),
        ("h", clean(9, "2h"), "2 hours apart.*1 hour"),
        ("D", clean(9, "MS"), "1 month apart.*1 day"),
        ("MS", clean(9, "D"), "1 day apart.*1 month"),
        ("MS", clean(3, "7D", "2024-01-01 13:00"), "1 week apart.*1 month"),
        ("h", clean(9, "h", "2024-03-01 10:30"), "10:30 falls between the run's steps"),
        ("7D", clean(1, "7D", "2024-03-04 13:00"), "a step falls on 2024-03-01"),
        ("MS", clean(3, "ME"), "01-31 13:00 falls between"),
        ("B", clean(9, "D"), "2024-01-13 13:00 falls between"),
    ],
)
def test_another_step_or_grid_is_refused(trained, latest, message):
    with pytest.raises(UserError, match=message):
        read(latest, known_from(read(clean(freq=trained))))
