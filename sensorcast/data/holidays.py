"""Public holidays as known inputs. The dates come from the `holidays` package."""

from functools import cache

import numpy as np

from sensorcast.data.clock import DAY, Clock
from sensorcast.errors import UserError, unknown

HOLIDAY_INPUTS = ("public holiday", "day before a holiday", "day after a holiday", "turn of the year")
DAYS_AROUND_NEW_YEAR = (-8, 1)  # 24 December to 2 January, when many stay off work without a public holiday
ONE_DAY = np.timedelta64(1, "D")


@cache
def holiday_code(code: str) -> str:
    """`code` as a run stores it: a country such as DE, or a country and its region such as AU-VIC."""
    import holidays  # slow to import

    country, _, region = str(code).strip().upper().replace("_", "-").partition("-")
    try:
        regions = holidays.country_holidays(country).subdivisions
    except NotImplementedError:
        raise UserError(
            f"No holidays are known for {code!r}. Give a country's two-letter ISO code, such as DE, or a country "
            "and region, such as AU-VIC."
        ) from None
    if not region:
        return country
    if not regions:
        raise UserError(f"The holidays of {country} are the same in all its regions. Give {country} alone.")
    spellings = {name.upper(): name for name in regions}
    if region not in spellings:
        raise unknown("holiday region", code, [f"{country}-{name}" for name in regions])
    return f"{country}-{spellings[region]}"


@cache
def _holidays_in(code: str, year: int) -> np.ndarray:
    import holidays

    country, _, region = holiday_code(code).partition("-")
    return np.array(sorted(holidays.country_holidays(country, subdiv=region or None, years=year)), "datetime64[D]")


def holiday_inputs(code: str, times: np.ndarray, clock: Clock) -> dict[str, np.ndarray]:
    """A (step,) float32 array for each of HOLIDAY_INPUTS: 1 on such a day, and 0 on any other.

    A step longer than a day gets the share of its days that are such.

    Args:
        code: A country, or a country and region, as for `holiday_code`.
        times: The steps' times, as a panel holds them.
        clock: Their clock. A holiday runs from midnight to midnight in its zone.
    """
    days_in_step = max(1, clock.seconds // DAY)
    first_days = clock.wall(times).astype("datetime64[D]")
    if clock.freq.lstrip("0123456789").startswith(("ME", "QE", "YE")):  # these steps are named by their last day
        first_days = first_days - (days_in_step - 1) * ONE_DAY
    days = np.arange(first_days.min(), first_days.max() + days_in_step * ONE_DAY)
    first_year, last_year = np.array([days[0] - ONE_DAY, days[-1] + ONE_DAY], "datetime64[Y]").astype(int) + 1970
    holidays = np.concatenate([_holidays_in(code, year) for year in range(first_year, last_year + 1)])

    nearest_new_year = (days + 183 * ONE_DAY).astype("datetime64[Y]")
    since_new_year = (days - nearest_new_year) // ONE_DAY
    flags = [
        np.isin(days, holidays),
        np.isin(days + ONE_DAY, holidays),
        np.isin(days - ONE_DAY, holidays),
        (since_new_year >= DAYS_AROUND_NEW_YEAR[0]) & (since_new_year <= DAYS_AROUND_NEW_YEAR[1]),
    ]
    days_of_steps = ((first_days - days[0]) // ONE_DAY)[:, None] + np.arange(days_in_step)
    shares = [flag[days_of_steps].mean(axis=1, dtype=np.float32) for flag in flags]
    return dict(zip(HOLIDAY_INPUTS, shares, strict=True))
