import numpy as np
import pandas as pd
import pytest

from sensorcast.data.clock import Clock
from sensorcast.data.holidays import holiday_code, holiday_inputs
from sensorcast.errors import UserError


def inputs(code, start, periods, clock):
    times = pd.date_range(start, periods=periods, freq=clock.freq).to_numpy()
    return {name: values.tolist() for name, values in holiday_inputs(code, times, clock).items()}


def test_the_days_around_christmas():
    assert inputs("DE", "2023-12-23", 12, Clock("D")) == {
        "public holiday": [0, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0],
        "day before a holiday": [0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0],
        "day after a holiday": [0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0],
        "turn of the year": [0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0],
    }


def test_a_lone_day_knows_of_next_years_holiday():
    assert inputs("DE", "2023-12-31", 1, Clock("D"))["day before a holiday"] == [1]


def test_a_region_has_its_own_holidays_from_its_own_midnight():
    clock = Clock("h", "Australia/Melbourne")  # Melbourne Cup day began at 13:00 UTC
    assert inputs("au_vic", "2014-11-03 12:00", 2, clock)["public holiday"] == [0, 1]
    assert inputs("AU-NSW", "2014-11-03 12:00", 2, clock)["public holiday"] == [0, 0]


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_a_month_gets_its_share_of_holidays(freq):
    found = inputs("DE", "2023-05-01", 3, Clock(freq))["public holiday"]
    np.testing.assert_allclose(found, [3 / 31, 0, 0], atol=0.005)


@pytest.mark.parametrize(("code", "mend"), [("Germany", "such as DE"), ("AU-VICT", "AU-VIC"), ("", "such as DE")])
def test_an_unknown_code_is_refused_with_a_mend(code, mend):
    with pytest.raises(UserError, match=mend):
        holiday_code(code)
